import { integer, optionalSetting, setting, size } from './kinds.js';

export const quotaSettings = {
  maxTasks: setting(integer(1), {
    role: 'front end',
    value: 'n',
    default: '1000000',
    help: 'how many unfinished tasks there may be',
  }),
  maxTasksPerOwner: setting(integer(1), {
    role: 'front end',
    value: 'n',
    default: '10000',
    help: 'how many unfinished tasks an owner may have',
  }),
  maxChildrenPerOwner: setting(integer(1), {
    role: 'worker',
    value: 'n',
    default: '10000',
    help: 'how many unfinished child tasks an owner may have before maps wait',
  }),
  maxRedisBytesPerOwner: optionalSetting(size, {
    value: 'size',
    otherwise: "a quarter of Redis's `maxmemory`; no limit for `local`",
    help: "how much of Redis's memory an owner may use",
  }),
  maxStreamsPerOwner: setting(integer(1), {
    role: 'front end',
    value: 'n',
    default: '10000',
    help: 'how many streams and long waits an owner may have open',
  }),
  maxWebhooksPerOwner: setting(integer(0), {
    role: 'front end',
    value: 'n',
    default: '1000',
    help: 'how many webhooks an owner may have',
  }),
  maxSchedulesPerOwner: setting(integer(0), {
    role: 'front end',
    value: 'n',
    default: '1000',
    help: 'how many schedules an owner may have',
  }),
  rateLimit: setting(integer(0), {
    role: 'front end',
    value: 'n',
    default: '2000',
    help: 'requests per second from one owner; `0` for no limit',
  }),
  maxBodySize: setting(size, {
    role: 'front end',
    value: 'size',
    default: '4MiB',
    help: 'the size of one MCP message from a client',
  }),
  maxArgumentsSize: setting(size, {
    role: 'front end',
    value: 'size',
    default: '1MiB',
    help: "the size of a call's arguments, as JSON",
  }),
  maxRunningPerOwner: optionalSetting(integer(1), {
    role: 'worker',
    value: 'n',
    otherwise: 'no limit',
    help: 'how many tasks an owner may run at once in a pool, across all workers',
  }),
  maxResultSize: setting(size, {
    role: 'worker',
    value: 'size',
    default: '4MiB',
    help: 'the size of one result, as JSON',
  }),
  maxResultBytes: setting(size, {
    role: 'worker',
    value: 'size',
    default: '4GiB',
    help: 'the total size of all stored results',
  }),
  maxResultBytesPerOwner: setting(size, {
    role: 'worker',
    value: 'size',
    default: '1GiB',
    help: "the total size of an owner's stored results",
  }),
};

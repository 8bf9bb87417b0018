import { integer, optionalSetting, setting, size } from './kinds.js';

export const quotaSettings = {
  maxTasks: setting(integer(1), {
    role: 'front end',
    value: 'n',
    default: '1000000',
    help: 'live tasks in all',
  }),
  maxTasksPerOwner: setting(integer(1), {
    role: 'front end',
    value: 'n',
    default: '10000',
    help: 'live tasks of one owner',
  }),
  maxChildrenPerOwner: setting(integer(1), {
    role: 'worker',
    value: 'n',
    default: '10000',
    help: 'live child tasks of one owner; at the limit, a map waits',
  }),
  maxRedisBytesPerOwner: optionalSetting(size, {
    value: 'size',
    otherwise: "a quarter of Redis's `maxmemory`; no limit for `local`",
    help: 'all that one owner has in Redis, live and ended',
  }),
  maxStreamsPerOwner: setting(integer(1), {
    role: 'front end',
    value: 'n',
    default: '10000',
    help: 'open streams and long waits of one owner',
  }),
  maxWebhooksPerOwner: setting(integer(0), {
    role: 'front end',
    value: 'n',
    default: '1000',
    help: 'webhooks of one owner',
  }),
  maxSchedulesPerOwner: setting(integer(0), {
    role: 'front end',
    value: 'n',
    default: '1000',
    help: 'schedules of one owner',
  }),
  rateLimit: setting(integer(0), {
    role: 'front end',
    value: 'n',
    default: '2000',
    help: 'requests a second from one owner; `0` for no limit',
  }),
  maxBodySize: setting(size, {
    role: 'front end',
    value: 'size',
    default: '4MiB',
    help: 'one MCP message from a client',
  }),
  maxArgumentsSize: setting(size, {
    role: 'front end',
    value: 'size',
    default: '1MiB',
    help: "a call's arguments, as JSON",
  }),
  maxRunningPerOwner: optionalSetting(integer(1), {
    role: 'worker',
    value: 'n',
    otherwise: 'no limit',
    help: 'slots that one owner may hold in a pool, over all workers',
  }),
  maxResultSize: setting(size, {
    role: 'worker',
    value: 'size',
    default: '4MiB',
    help: 'one result, as JSON',
  }),
  maxResultBytes: setting(size, {
    role: 'worker',
    value: 'size',
    default: '4GiB',
    help: 'stored results in all',
  }),
  maxResultBytesPerOwner: setting(size, {
    role: 'worker',
    value: 'size',
    default: '1GiB',
    help: 'stored results of one owner',
  }),
};

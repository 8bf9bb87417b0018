import { MAX_SPAN, MIN_RETENTION } from '../task/timing.js';
import {
  duration,
  integer,
  optionalSetting,
  parsed,
  parseHttpUrl,
  setting,
  text,
  toggle,
} from './kinds.js';

const role = 'front end';

export const frontEndSettings = {
  host: setting(text, {
    role,
    value: 'address',
    default: '127.0.0.1',
    help: 'the address that serves `/mcp` and file links',
  }),
  port: setting(integer(0, 65535), {
    role,
    value: 'port',
    default: '8420',
    help: 'the port for `--host`; `0` picks a free one',
  }),
  publicUrl: optionalSetting(
    parsed(text, (url) => parseHttpUrl(url).replace(/\/mcp$/, '')),
    {
      role,
      value: 'url',
      otherwise: 'required beyond loopback',
      help: 'the address that clients use, without `/mcp`',
    },
  ),
  inlineWait: setting(duration(), {
    role,
    value: 'duration',
    default: '20s',
    help: 'how long a client without Tasks waits for a result before it gets a handle',
  }),
  taskAfter: setting(duration(), {
    role,
    value: 'duration',
    default: '0s',
    help: 'how long a 2026 client with Tasks waits for a result before it gets a task',
  }),
  keepAlive: setting(duration(10), {
    role,
    value: 'duration',
    default: '15s',
    help: 'the time between keep-alives on an idle stream',
  }),
  maxRetention: setting(duration(MIN_RETENTION, MAX_SPAN), {
    role,
    value: 'duration',
    default: '30d',
    help: 'the longest retention that a 2025 client may ask for with `task.ttl`',
  }),
  keepFailed: setting(toggle, {
    role,
    default: 'false',
    help: 'keep the arguments and steps of a task that does not succeed, so that it can be retried',
  }),
  taskLogs: setting(toggle, {
    role,
    default: 'false',
    help: "keep the last messages of each task's `ctx.log`, for its owner to read",
  }),
};

import { resolve } from 'node:path';
import { parseRedisUrl } from '../base/net/redis-address.js';
import {
  choice,
  duration,
  integer,
  list,
  optionalSetting,
  parsed,
  setting,
  text,
  toggle,
} from './kinds.js';

const MIN_SECRET_LENGTH = 16;

function checkSecret(secret: string): string {
  if (secret.length >= MIN_SECRET_LENGTH) return secret;
  throw new RangeError(`needs ${MIN_SECRET_LENGTH} characters or more; try "openssl rand -hex 32"`);
}

function checkNamespace(name: string): string {
  if (/^[\w.-]{1,64}$/.test(name)) return name;
  throw new RangeError('use 1 to 64 letters, digits, "_", "-" or "."');
}

/** What every process of one deployment needs, and mostly must agree on. */
export const deploymentSettings = {
  redisUrl: optionalSetting(parsed(text, parseRedisUrl), {
    variable: 'REDIS_URL',
    value: 'url',
    otherwise: 'a private Redis for `start` and `stdio`',
    help: 'Redis 7 or later, or Valkey: one server, Sentinel or Cluster',
  }),
  redisWait: setting(duration(), {
    value: 'duration',
    default: '10s',
    help: 'how long a starting process waits for Redis before it gives up',
  }),
  redisReplicas: optionalSetting(integer(0), {
    value: 'n',
    otherwise: '`1` while Redis has a replica',
    help: 'how many replicas must confirm that a task was created or claimed',
  }),
  allowVolatileRedis: setting(toggle, {
    default: 'false',
    help: 'start even if Redis may lose its data',
  }),
  namespace: setting(parsed(text, checkNamespace), {
    value: 'name',
    default: 'longhaul',
    help: 'the prefix of every key in Redis',
  }),
  dataDir: setting(
    parsed(text, (path) => resolve(path)),
    {
      value: 'path',
      default: '.longhaul',
      help: 'the directory for files, the private Redis and the generated secret',
    },
  ),
  secret: optionalSetting(list(checkSecret), {
    value: 'list',
    otherwise: 'generated into the data directory',
    help: 'the keys that encrypt and sign; the first is used for new data',
  }),
  lockDuration: setting(duration(500), {
    value: 'duration',
    default: '15s',
    help: 'how long an unresponsive worker keeps its task',
  }),
  adminHost: setting(text, {
    value: 'address',
    default: '127.0.0.1',
    help: 'the address that serves `/metrics`, `/healthz` and `/readyz`',
  }),
  adminPort: optionalSetting(integer(0, 65535), {
    value: 'port',
    otherwise: '`9420` for a front end, any free port for a worker',
    help: 'the port for `--admin-host`',
  }),
  logLevel: setting(choice('debug', 'info', 'warn', 'error', 'silent'), {
    value: 'level',
    default: 'info',
    help: 'debug, info, warn, error or silent',
  }),
};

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
    help: 'replicas that must have a creation or a claim before it counts',
  }),
  allowVolatileRedis: setting(toggle, {
    default: 'false',
    help: 'start on a Redis that does not show that it keeps its data',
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
      help: 'holds files, the private Redis and the generated secret',
    },
  ),
  secret: optionalSetting(list(checkSecret), {
    value: 'list',
    otherwise: 'generated into the data directory',
    help: 'encrypts and signs; the first of the list writes, and all of them read',
  }),
  lockDuration: setting(duration(500), {
    value: 'duration',
    default: '15s',
    help: 'how long a silent worker keeps its task',
  }),
  adminHost: setting(text, {
    value: 'address',
    default: '127.0.0.1',
    help: 'where `/metrics`, `/healthz` and `/readyz` are served',
  }),
  adminPort: optionalSetting(integer(0, 65535), {
    value: 'port',
    otherwise: '`9420` for a front end, any free port for a worker',
    help: 'the port for those',
  }),
  logLevel: setting(choice('debug', 'info', 'warn', 'error', 'silent'), {
    value: 'level',
    default: 'info',
    help: 'debug, info, warn, error or silent',
  }),
};

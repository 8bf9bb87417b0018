import { serverOf } from './connection.js';
import type { Namespace } from './namespace.js';

/** What `INFO` says of the server that holds the namespace. Managed services leave fields out. */
export interface ServerInfo {
  version?: string;
  dragonfly?: boolean;
  usedMemory?: number;
  /** Zero if there is no limit. */
  maxMemory?: number;
  evictionPolicy?: string;
  appendOnly?: boolean;
  /** Those that have finished their first sync, and still answer. */
  replicas?: number;
  /** It has a replica, or had or was one within `repl-backlog-ttl`, which is an hour by default. */
  replicatedLately?: boolean;
}

export interface Finding {
  severity: 'fatal' | 'warning';
  problem: string;
  fix: string;
}

export function fatal(problem: string, fix: string): Finding {
  return { severity: 'fatal', problem, fix };
}

export function warning(problem: string, fix: string): Finding {
  return { severity: 'warning', problem, fix };
}

/** New tasks are refused past this share of `maxmemory`, so that running ones can finish. */
const FULL = 0.8;
/** In seconds. A replica answers every second, but Redis lists a silent one for a minute. */
const MAX_REPLICA_LAG = 2;

export async function readServerInfo(namespace: Namespace): Promise<ServerInfo> {
  const text = await namespace.command(async (redis) =>
    (await serverOf(redis, namespace.key(''))).info(),
  );
  const field = <T>(name: string, parse: (value: string) => T): T | undefined => {
    const value = new RegExp(`^${name}:(.+)$`, 'm').exec(text)?.[1];
    return value === undefined ? undefined : parse(value);
  };
  const listed = [...text.matchAll(/^slave\d+:.*state=(\w+).*lag=(\d+)/gm)];
  const answering = listed.filter(
    ([, state, lag]) => state === 'online' && Number(lag) <= MAX_REPLICA_LAG,
  );
  return {
    version: field('redis_version', String),
    dragonfly: field('dragonfly_version', Boolean),
    usedMemory: field('used_memory', Number),
    maxMemory: field('maxmemory', Number),
    evictionPolicy: field('maxmemory_policy', String),
    appendOnly: field('aof_enabled', (value) => value !== '0'),
    replicas: listed.length > 0 ? answering.length : field('connected_slaves', Number),
    replicatedLately: field('repl_backlog_active', (value) => value !== '0'),
  };
}

export function isNearlyFull({ usedMemory = 0, maxMemory = 0 }: ServerInfo): boolean {
  return maxMemory > 0 && usedMemory >= maxMemory * FULL;
}

/** Why this server cannot run the scripts, if it cannot. */
export function incompatibility({ dragonfly, version = '' }: ServerInfo): Finding | undefined {
  const fix = 'Use Redis 7 or later, or Valkey.';
  // It does not take Redis's `#!lua` flags, and by default keeps a script to its declared keys.
  if (dragonfly) return fatal("Dragonfly cannot run Longhaul's scripts.", fix);
  return Number.parseInt(version) < 7 ? fatal(`Redis ${version} is too old.`, fix) : undefined;
}

/** The ways in which this server could lose tasks, but for those that `allowVolatile` accepts. */
export function checkServer(info: ServerInfo, allowVolatile: boolean): Finding[] {
  const unfit = incompatibility(info);
  if (unfit) return [unfit];
  return [
    checkEviction(info, allowVolatile),
    allowVolatile ? undefined : checkPersistence(info),
    checkMemory(info),
  ].filter((found) => !!found);
}

function checkEviction(
  { evictionPolicy }: ServerInfo,
  allowVolatile: boolean,
): Finding | undefined {
  if (evictionPolicy === 'noeviction') return undefined;
  if (evictionPolicy === undefined) {
    if (allowVolatile) return undefined;
    return fatal(
      "Redis's eviction policy is unknown, since INFO leaves it out, and most managed services evict by default.",
      'Make sure that it is "noeviction", and then pass --allow-volatile-redis.',
    );
  }
  return fatal(
    `Redis has the eviction policy ${evictionPolicy}, and would drop tasks when full.`,
    'Set "maxmemory-policy noeviction" in its configuration.',
  );
}

function checkPersistence({
  appendOnly,
  replicas,
  replicatedLately,
}: ServerInfo): Finding | undefined {
  if (appendOnly || replicas) return undefined;
  // Processes must be able to start after a failover, while the old primary is still away.
  if (replicatedLately) {
    return warning(
      'Redis has lost its replica, and shows no append-only file.',
      'Bring a replica back before Redis restarts.',
    );
  }
  if (appendOnly === undefined) {
    return fatal(
      "Redis's persistence is unknown, since INFO leaves it out, and it shows no replica.",
      'Make sure that the service keeps its data through a restart, and then pass --allow-volatile-redis.',
    );
  }
  return fatal(
    'Redis has no append-only file and no replica, and would lose tasks in a restart.',
    'Run "redis-cli config set appendonly yes" against it, and put "appendonly yes" in its configuration. If tasks may be lost, pass --allow-volatile-redis.',
  );
}

function checkMemory({ usedMemory, maxMemory }: ServerInfo): Finding | undefined {
  if (usedMemory !== undefined && maxMemory !== undefined) return undefined;
  const what = maxMemory === undefined ? 'limit' : 'use';
  return warning(
    `Redis's memory ${what} is unknown, since INFO leaves it out, so new tasks are not refused as it fills.`,
    "Set an alert on the service's own memory metric, and keep --max-tasks within its size.",
  );
}

import type { WaitKind } from '../task/wait.js';
import type { Namespace } from './namespace.js';
import type { Processes, ProcessInfo } from './processes.js';

/**
 * A pool's work by state. `waiting` is ready for a slot, `held` is over a cap or a rate limit,
 * and `delayed` waits for a time. A cleanup counts like any other job.
 */
export type PoolDepth = Record<'waiting' | 'active' | 'delayed' | 'held', number>;

export interface PoolStatus {
  pool: string;
  depth: PoolDepth;
  /** How long the longest-waiting job has been ready; 0 if none is. */
  oldestWait: number;
  /** Set while it is paused. */
  pausedAt?: number;
  /** A stopping worker counts in `used` alone. */
  workers: number;
  slots: number;
  used: number;
}

export interface Statistics {
  pools: PoolStatus[];
  /** Tasks with an open wait, parked or not. A task counts once under each kind that it has. */
  waits: Record<WaitKind, number>;
  /** Each is in one state. A `failing` one is not paused, and its last run did not succeed. */
  schedules: Record<'active' | 'paused' | 'failing', number>;
  /** What scripts have counted, such as `['finished', tool, outcome]`, with each total. */
  counters: [labels: string[], total: number][];
}

/** Costs the same however many tasks there are. It also refreshes `processes`. */
export async function readStatistics(
  namespace: Namespace,
  processes: Processes,
): Promise<Statistics> {
  const [names, paused] = await Promise.all([
    readPoolNames(namespace, processes),
    readPaused(namespace),
  ]);
  const { running } = processes;
  const [gauges, counters, schedules, queues] = await namespace.command((redis) =>
    Promise.all([
      redis.hgetall(namespace.key('gauges')),
      redis.hgetall(namespace.key('counters')),
      Promise.all([
        redis.zcard(namespace.key('schedules')),
        redis.zcard(namespace.key('schedules', 'paused')),
        redis.zcard(namespace.key('schedules', 'failing')),
      ]),
      Promise.all(
        names.map(async (pool) => {
          const ready = namespace.key('ready', pool);
          const [waiting, [, readyAt]] = await Promise.all([
            redis.zcard(ready),
            redis.zrange(ready, '0', '0', 'WITHSCORES'),
          ]);
          return { pool, waiting, readyAt };
        }),
      ),
    ]),
  );
  const gauge = (name: string): number => Number(gauges[name] ?? 0);
  const pools = queues.map(({ pool, waiting, readyAt }) => ({
    pool,
    depth: {
      waiting,
      active: gauge(`running ${pool}`),
      delayed: gauge(`delayed ${pool}`),
      held: gauge(`held ${pool}`),
    },
    oldestWait: readyAt === undefined ? 0 : Math.max(0, processes.now() - Number(readyAt)),
    pausedAt: paused.get(pool),
    ...capacityOf(pool, running),
  }));
  return {
    pools,
    waits: {
      question: gauge('asking'),
      sleep: gauge('waiting sleep'),
      callback: gauge('waiting callback'),
      children: gauge('waiting children'),
    },
    schedules: byState(...schedules),
    counters: Object.entries(counters).map(([field, total]) => [field.split(' '), Number(total)]),
  };
}

/** The pools that have had work, and those that a running process names. It refreshes `processes`. */
export async function readPoolNames(namespace: Namespace, processes: Processes): Promise<string[]> {
  const [used] = await Promise.all([
    namespace.command((redis) => redis.smembers(namespace.key('pools'))),
    processes.refresh(),
  ]);
  const named = processes.running.flatMap(({ pools }) => Object.keys(pools));
  return [...new Set([...used, ...named])].toSorted();
}

/** The pools that are paused, each with the time at which it was. */
export async function readPaused(namespace: Namespace): Promise<Map<string, number>> {
  const json = await namespace.command((redis) => redis.hget(namespace.key('upkeep'), 'paused'));
  return new Map(Object.entries(JSON.parse(json ?? '{}') as Record<string, number>));
}

/** The three counts are not of one instant. */
function byState(all: number, paused: number, failing: number): Statistics['schedules'] {
  return { active: Math.max(0, all - paused - failing), paused, failing };
}

function capacityOf(
  pool: string,
  running: readonly ProcessInfo[],
): Pick<PoolStatus, 'workers' | 'slots' | 'used'> {
  const loads = running.flatMap(({ pools }) => (Object.hasOwn(pools, pool) ? pools[pool]! : []));
  return {
    workers: loads.filter(({ slots }) => slots > 0).length,
    slots: loads.reduce((sum, { slots }) => sum + slots, 0),
    used: loads.reduce((sum, { used }) => sum + used, 0),
  };
}

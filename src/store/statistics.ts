import type { Database } from './database.js';

/**
 * A pool's work by state. `waiting` is ready for a slot, `held` is over a cap on running tasks,
 * and `delayed` is in backoff. A cleanup counts like any other job.
 */
export type PoolDepth = Record<'waiting' | 'active' | 'delayed' | 'held', number>;

export interface Statistics {
  /** `oldestReadyAt` is when the longest-waiting job became ready. */
  pools: Map<string, { depth: PoolDepth; oldestReadyAt?: number }>;
  /** Tasks with open questions. */
  asking: number;
  /** What scripts have counted, such as `['finished', tool, outcome]`, with each total. */
  counters: [labels: string[], total: number][];
}

/** Costs the same however many tasks there are. Pools that have had work are added to those named. */
export function readStatistics(db: Database, pools: Iterable<string>): Promise<Statistics> {
  return db.ask(async (redis) => {
    const [gauges, counters, known] = await Promise.all([
      redis.hgetall(db.key('gauges')),
      redis.hgetall(db.key('counters')),
      redis.smembers(db.key('pools')),
    ]);
    const gauge = (name: string): number => Number(gauges[name] ?? 0);
    const depths = [...new Set([...pools, ...known])].toSorted().map(async (pool) => {
      const ready = db.key('ready', pool);
      const [waiting, [, oldest]] = await Promise.all([
        redis.zcard(ready),
        redis.zrange(ready, '0', '0', 'WITHSCORES'),
      ]);
      const [active, delayed, held] = ['running', 'delayed', 'held'].map((state) =>
        gauge(`${state} ${pool}`),
      ) as [number, number, number];
      const oldestReadyAt = oldest === undefined ? undefined : Number(oldest);
      return [pool, { depth: { waiting, active, delayed, held }, oldestReadyAt }] as const;
    });
    return {
      pools: new Map(await Promise.all(depths)),
      asking: gauge('asking'),
      counters: Object.entries(counters).map(([field, total]) => [field.split(' '), Number(total)]),
    };
  });
}

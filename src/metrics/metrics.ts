import { Counter, Gauge, Registry } from 'prom-client';
import type { Database } from '../store/database.js';
import { readStatistics } from '../store/statistics.js';
import { OUTCOMES } from '../task/states.js';
import { poolsOf, type Registry as Tools } from '../tool/registry.js';

export interface Metrics {
  contentType: string;
  scrape(): Promise<string>;
}

/** A front end's metrics. They are read from Redis, so every front end shows the same. */
export function createMetrics(db: Database, tools: Tools, role: 'front end' | 'worker'): Metrics {
  const registry = new Registry();
  const registers = [registry];
  const jobs = new Gauge({
    name: 'longhaul_queue_jobs',
    help: 'Jobs in each pool, by state.',
    labelNames: ['pool', 'state'],
    registers,
  });
  const finished = new Counter({
    name: 'longhaul_tasks_finished_total',
    help: 'Tasks that have ended, by tool and outcome.',
    labelNames: ['tool', 'outcome'],
    registers,
  });

  async function scrape(): Promise<string> {
    const statistics =
      role === 'front end' && (await readStatistics(db, poolsOf(tools)).catch(() => undefined));
    registry.resetMetrics();
    if (!statistics) return registry.metrics();
    for (const [pool, { depth }] of statistics.pools) {
      for (const [state, count] of Object.entries(depth)) jobs.set({ pool, state }, count);
    }
    // A series that first appears at 1 is invisible to increase().
    for (const tool of tools.keys()) {
      for (const outcome of OUTCOMES) finished.inc({ tool, outcome }, 0);
    }
    for (const [[kind, tool, outcome], total] of statistics.counters) {
      if (kind === 'finished') finished.inc({ tool, outcome }, total);
    }
    return registry.metrics();
  }

  return { contentType: registry.contentType, scrape };
}

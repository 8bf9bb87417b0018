import { REPAIRS } from '../../redis/maintenance.js';
import type { ServerInfo } from '../../redis/server-info.js';
import type { Statistics } from '../../redis/statistics.js';
import { DELIVERY_ERRORS, DELIVERY_OUTCOMES } from '../../redis/webhooks.js';
import { ATTEMPT_ENDINGS, CLIENT_PATHS, OUTCOMES } from '../../task/states.js';
import type { Registry } from '../../tool/registry.js';
import { type Metric, METRICS } from './definitions.js';
import type { Instruments } from './instruments.js';

export const CLEANUP_OUTCOMES = ['succeeded', 'retried', 'failed'];

/** The counters that scripts keep, each beside the write that it counts. */
export function reportCounters(on: Instruments, { counters }: Statistics, tools: Registry): void {
  const report = <L extends string>(
    kind: string,
    metric: Metric<L>,
    expected: Record<NoInfer<L>, readonly string[]>,
  ): void => {
    const counter = on.counter(metric, expected);
    for (const [[counted, ...labels], total] of counters) {
      if (counted === kind) counter.labels(...labels).inc(total);
    }
  };
  const tool = [...tools.keys()];
  const withCleanup = tool.filter((name) => tools.get(name)?.cleanup !== undefined);
  report('created', METRICS.tasksCreated, { tool, path: CLIENT_PATHS });
  report('retried', METRICS.tasksRetried, { tool });
  report('finished', METRICS.tasksFinished, { tool, outcome: OUTCOMES });
  report('attempts', METRICS.attempts, { tool, outcome: ATTEMPT_ENDINGS });
  report('cleanups', METRICS.cleanups, { tool: withCleanup, outcome: CLEANUP_OUTCOMES });
  report('repairs', METRICS.repairs, { kind: REPAIRS });
  report('deliveries', METRICS.webhookDeliveries, { outcome: DELIVERY_OUTCOMES });
  report('delivery-failures', METRICS.webhookFailures, { reason: DELIVERY_ERRORS });
}

export function reportPools(on: Instruments, { pools }: Statistics): void {
  const jobs = on.gauge(METRICS.queueJobs);
  const age = on.gauge(METRICS.oldestJobAge);
  const workers = on.gauge(METRICS.poolWorkers);
  const slots = on.gauge(METRICS.poolSlots);
  const used = on.gauge(METRICS.poolSlotsUsed);
  const paused = on.gauge(METRICS.poolPaused);
  for (const status of pools) {
    const { pool, depth, pausedAt } = status;
    // So that no alert or autoscaler takes a paused pool's jobs for a backlog.
    const states = pausedAt
      ? { ...depth, waiting: 0, paused: depth.waiting }
      : { ...depth, paused: 0 };
    for (const [state, count] of Object.entries(states)) jobs.set({ pool, state }, count);
    age.set({ pool }, pausedAt ? 0 : status.oldestWait / 1000);
    paused.set({ pool }, pausedAt ? 1 : 0);
    workers.set({ pool }, status.workers);
    slots.set({ pool }, status.slots);
    used.set({ pool }, status.used);
  }
}

export function reportWaits(on: Instruments, { waits }: Statistics): void {
  const waiting = on.gauge(METRICS.tasksWaiting);
  for (const [kind, count] of Object.entries(waits)) waiting.set({ kind }, count);
  on.gauge(METRICS.awaitingInput).set(waits.question);
}

export function reportSchedules(on: Instruments, { schedules }: Statistics): void {
  const gauge = on.gauge(METRICS.schedules);
  for (const [state, count] of Object.entries(schedules)) gauge.set({ state }, count);
}

/** What is not known is left out: a 0 would read as a measurement. */
export function reportSpace(
  on: Instruments,
  redis: ServerInfo | undefined,
  store: { used: number; free?: number } | undefined,
): void {
  const readings: [Metric<never>, number | undefined][] = [
    [METRICS.redisMemory, redis?.usedMemory],
    [METRICS.redisMemoryLimit, redis?.maxMemory],
    [METRICS.storeUsed, store?.used],
    [METRICS.storeFree, store?.free],
  ];
  for (const [metric, value] of readings) if (value !== undefined) on.gauge(metric).set(value);
}

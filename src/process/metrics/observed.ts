import { subscribe } from 'node:diagnostics_channel';
import { REFUSAL_REASONS } from '../../base/errors.js';
import type { Telemetry } from '../../task/telemetry.js';
import type { Registry } from '../../tool/registry.js';
import { METRICS } from './definitions.js';
import type { Instruments } from './instruments.js';

const SECOND = 1000;
export const DIRECTIONS = ['download', 'upload'] as const;
type Direction = (typeof DIRECTIONS)[number];
export const FILE_STATUSES = ['copied', 'skipped', 'failed', 'deleted', 'kept'] as const;
type FileStatus = (typeof FILE_STATUSES)[number];

/** One subscription for the process, so a closed worker leaves none. A chunk costs one addition. */
const transferred: Record<Direction | FileStatus, number> = {
  download: 0,
  upload: 0,
  copied: 0,
  skipped: 0,
  failed: 0,
  deleted: 0,
  kept: 0,
};
subscribe('longhaul:transfer', (message) => {
  const { direction, bytes } = message as { direction: Direction; bytes: number };
  transferred[direction] += bytes;
});
subscribe('longhaul:transfer-file', (message) => {
  transferred[(message as { status: FileStatus }).status] += 1;
});

/** Gives the bytes or files counted from now on. The process may have had workers before this one. */
export function observeTransfers(): (of: Direction | FileStatus) => number {
  const before = { ...transferred };
  return (of) => transferred[of] - before[of];
}

/** Any process may write a task's end: a front end cancels, and every reconciler times out. */
export function observeEndings(on: Instruments, telemetry: Telemetry, tools: Registry): void {
  const durations = on.histogram(METRICS.taskDuration, { tool: [...tools.keys()] });
  telemetry.on('ended', ({ tool, duration }) => durations.observe({ tool }, duration / SECOND));
}

export function observeRequests(
  on: Instruments,
  telemetry: Telemetry,
  methods: readonly string[],
): void {
  const durations = on.histogram(METRICS.requestDuration, { method: [...methods, 'unknown'] });
  const rejected = on.counter(METRICS.tasksRejected, { reason: REFUSAL_REASONS });
  const dropped = on.counter(METRICS.notificationsDropped, {});
  telemetry.on('request', ({ method, duration }) =>
    durations.observe({ method }, duration / SECOND),
  );
  telemetry.on('rejected', ({ reason }) => rejected.inc({ reason }));
  telemetry.on('dropped', ({ count }) => dropped.inc(count));
}

export function observeAttempts(
  on: Instruments,
  telemetry: Telemetry,
  tools: Registry,
  pools: readonly string[],
): void {
  const own = {
    tool: [...tools.values()].flatMap(({ name, pool }) => (pools.includes(pool) ? name : [])),
  };
  const waits = on.histogram(METRICS.queueWait, { pool: pools });
  const durations = on.histogram(METRICS.attemptDuration, own);
  const stops = on.histogram(METRICS.cancelToStop, own);
  const abandoned = on.counter(METRICS.attemptsAbandoned, own);
  telemetry.on('attemptStarted', ({ pool, queueWait }) =>
    waits.observe({ pool }, queueWait / SECOND),
  );
  telemetry.on('attemptEnded', ({ tool, duration }) =>
    durations.observe({ tool }, duration / SECOND),
  );
  telemetry.on('stopped', ({ tool, duration }) => stops.observe({ tool }, duration / SECOND));
  telemetry.on('abandoned', ({ tool }) => abandoned.inc({ tool }));
}

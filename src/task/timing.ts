import type { TaskRecord } from './record.js';

export const SECOND = 1000;
export const DAY = 86_400_000;

export const DEFAULT_TIMEOUT = DAY;
export const DEFAULT_RETENTION = DAY;
export const MIN_RETENTION = SECOND;
/** The longest timeout, retention, postponement or wait for a start time. */
export const MAX_SPAN = 365 * DAY;

export const DEFAULT_MAX_ATTEMPTS = 5;
/** Worker deaths in a row, with no new step or checkpoint, that end a resumable task. */
export const MAX_DEATHS = 5;
export const MAX_CLEANUP_ATTEMPTS = 5;
/** How long after its end a task waits for a worker to run its cleanup. */
export const CLEANUP_DEADLINE = 7 * DAY;

/** The longest delay that a JavaScript timer takes, about 25 days. A longer one fires at once. */
export const MAX_TIMER = 2 ** 31 - 1;

/**
 * The TTL to advertise, counted from creation. A live task promises the longest that it could
 * exist, because some hosts give up at the first TTL that they saw. Those set a timer for it, so
 * it is capped until the task is within a day of the cap, unless it will not even start by then.
 */
export function timeToLive(task: TaskRecord, now: number): number {
  const ttl = (task.endedAt ?? task.deadline) - task.createdAt + task.retention;
  const capped = !task.outcome && Math.max(now, startOf(task)) - task.createdAt < MAX_TIMER - DAY;
  return capped ? Math.min(ttl, MAX_TIMER) : ttl;
}

/** The time from which a task's timeout counts. */
export function startOf(task: Pick<TaskRecord, 'createdAt' | 'startAt'>): number {
  return task.startAt ?? task.createdAt;
}

/** 1 s at a task's start, and 1 s more for each 30 s before or after that, up to 5 s. */
export function pollInterval(sinceStart: number): number {
  return SECOND * Math.min(5, 1 + Math.floor(Math.abs(sinceStart) / (30 * SECOND)));
}

/** The wait after `failures` throws in a row: doubling from 1 s to 5 min, plus up to a quarter. */
export function backoff(failures: number): number {
  return Math.round(Math.min(SECOND * 2 ** (failures - 1), 300 * SECOND) * (1 + Math.random() / 4));
}

/** The longest time between two passes of a process's reconciler. */
export const RECONCILE_INTERVAL = 1000;

import type { Progress } from './attempt.js';
import type { TaskRecord } from './record.js';

const STALLED_AFTER = 30_000;
/** A tool that counts slowly is not stalled until it has missed this many units. */
const MISSED_UNITS = 3;

/** Progress as it is shown. */
export interface ShownProgress extends Progress {
  /** How long the count has stood still, if that is too long. It takes the place of `rate`. */
  stalledMs?: number;
}

/** A task's progress at the time `now`, without its message, which is sealed. */
export function progressOf(task: TaskRecord, now: number): ShownProgress | undefined {
  if (!task.progress) return undefined;
  const { done, total, unit, bytes, rate } = task.progress;
  const shown = { done, total, unit, bytes };
  if (!isWorking(task)) return shown;
  const stall = stallOf(task);
  if (stall && now >= stall.shownAt) return { ...shown, stalledMs: now - stall.since };
  return { ...shown, rate: rate && (rate < 100 ? Number(rate.toPrecision(3)) : Math.round(rate)) };
}

/** Since when a task's count has stood still, and from when that is a stall. */
export function stallOf(task: TaskRecord): { since: number; shownAt: number } | undefined {
  const { progress, lock } = task;
  if (!progress || !isWorking(task)) return undefined;
  const { done, total, rate } = progress;
  // A tool that has counted to the end may still have work to do, such as checking a file.
  if (total && done >= total) return undefined;
  const since = Math.max(progress.movedAt, lock?.since ?? 0);
  const usualGap = rate ? 1000 / rate : 0;
  return { since, shownAt: since + Math.max(STALLED_AFTER, MISSED_UNITS * usualGap) };
}

/** A task with a `goal` works through its children, so to wait for them is its work. */
function isWorking({ state, outcome, questions, waits, goal, children }: TaskRecord): boolean {
  if (outcome || questions) return false;
  return waits ? Boolean(goal && waits.children && !children?.queued) : state === 'running';
}

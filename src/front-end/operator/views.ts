import { formatDuration } from '../../base/quantity.js';
import { placeOf, type ProcessInfo } from '../../redis/processes.js';
import type { ErrorLabel } from '../../task/error-label.js';
import { progressOf } from '../../task/progress.js';
import type { TaskRecord } from '../../task/record.js';
import { type RetryObstacle, retryObstacle } from '../../task/retry.js';
import type { AttemptEnding, Outcome } from '../../task/states.js';
import {
  describeEnding,
  describeFailures,
  describeProgress,
  describeStatus,
  describeWaits,
  itemOf,
} from '../../task/status-message.js';

/** The time and the live processes when a view is made. */
export interface ViewContext {
  now: number;
  running: readonly ProcessInfo[];
  serves(pool: string): boolean;
  paused: string[];
}

/**
 * A task as an operator sees it. Nothing here is decrypted, so no argument, question, message
 * or result can reach the page.
 */
export interface TaskView {
  id: string;
  tool: string;
  pool: string;
  owner: string;
  parent?: string;
  item?: number;
  batch?: true;
  /** `asking` is any live task with an open question, and `parked` one that has only other waits. */
  status: 'running' | 'worker_gone' | 'asking' | 'parked' | 'delayed' | 'held' | 'queued' | Outcome;
  /** What it is doing, or waiting for. */
  detail: string;
  /** From 0 to 1, if the tool has named a total. */
  fraction?: number;
  /** The error that ended it, or for which it is delayed. */
  error?: ErrorLabel;
  attempt: number;
  retryOf?: string;
  retriedAs?: string;
  recovered?: true;
  retryObstacle?: RetryObstacle;
  createdAt: number;
  startAt?: number;
  endedAt?: number;
  /** From its creation to its end, or to now. */
  age: string;
  live: boolean;
}

/** A period of a task's life: an attempt, or the wait before one. */
export interface TimelineEntry {
  kind: 'waiting' | 'running' | 'worker_gone' | 'omitted' | AttemptEnding;
  attempt?: number;
  worker?: string;
  /** What a task that is parked now waits for. The record does not keep this for earlier waits. */
  awaited?: string;
  from: number;
  to: number;
  duration: string;
}

export function viewOf(record: TaskRecord, context: ViewContext): TaskView {
  const { id, tool, pool, owner, parent, attempt, createdAt, progress, outcome, endedAt } = record;
  return {
    id,
    tool,
    pool,
    owner,
    parent,
    item: itemOf(record),
    batch: record.batch,
    status: statusOf(record, context),
    detail: detailOf(record, context),
    fraction: progress?.total ? Math.min(progress.done / progress.total, 1) : undefined,
    error: outcome ? record.error : record.delay?.error,
    attempt,
    retryOf: record.retryOf,
    retriedAs: record.retriedAs,
    recovered: record.recovered,
    retryObstacle: retryObstacle(record),
    createdAt,
    startAt: record.startAt,
    endedAt,
    age: formatDuration((endedAt ?? context.now) - createdAt),
    live: outcome === undefined,
  };
}

/** From the task's creation to its end, or to now, with no gaps. */
export function timelineOf(record: TaskRecord, context: ViewContext): TimelineEntry[] {
  const { history = [], lock, outcome, endedAt = context.now } = record;
  const ending: TimelineEntry['kind'] = hasLostWorker(record, context) ? 'worker_gone' : 'running';
  const running =
    lock && !outcome ? [{ worker: lock.worker, startedAt: lock.since, endedAt, ending }] : [];
  const attempts = [...history, ...running];
  // A record keeps only its latest attempts.
  const omitted = Math.max(0, record.attempt - attempts.length);
  const entries: TimelineEntry[] = [];
  let from = record.createdAt;
  const extend = (to: number, entry: Omit<TimelineEntry, 'from' | 'to' | 'duration'>): void => {
    entries.push({ ...entry, from, to, duration: formatDuration(to - from) });
    from = to;
  };
  for (const [index, past] of attempts.entries()) {
    extend(past.startedAt, { kind: index === 0 && omitted > 0 ? 'omitted' : 'waiting' });
    extend(Math.max(past.endedAt, from), {
      kind: past.ending,
      attempt: omitted + index + 1,
      worker: describeWorker(past.worker, context),
    });
  }
  const awaited = record.state === 'parked' ? awaitedBy(record) : undefined;
  if (endedAt > from) extend(endedAt, { kind: 'waiting', awaited });
  return entries;
}

function describeWorker(id: string, { running }: ViewContext): string {
  const alive = running.find((process) => process.id === id);
  const place = alive ?? placeOf(id);
  if (!place) return 'a worker that has gone';
  return `${place.host}, pid ${place.pid}${alive ? '' : ' (gone)'}`;
}

/** The record says `running` until the lock of a worker that has died runs out. */
function hasLostWorker({ lock, outcome }: TaskRecord, { running }: ViewContext): boolean {
  return lock !== undefined && !outcome && !running.some(({ id }) => id === lock.worker);
}

function statusOf(record: TaskRecord, context: ViewContext): TaskView['status'] {
  const { outcome, questions, state } = record;
  if (hasLostWorker(record, context)) return 'worker_gone';
  return outcome ?? (questions || state === 'done' ? 'asking' : state);
}

function detailOf(record: TaskRecord, context: ViewContext): string {
  const { outcome, state, questions } = record;
  const failures = describeFailures(record);
  if (failures) return failures;
  if (outcome && state !== 'done') return 'Ended; stopping or cleaning up.';
  if (outcome === 'failed') return "The worker's log has the error, under the task's id.";
  if (outcome) return describeEnding(record, outcome);
  const progress = progressOf(record, context.now);
  if (hasLostWorker(record, context)) {
    const soFar = progress ? ` So far: ${describeProgress({ ...progress, rate: undefined })}` : '';
    return `Its worker has gone. Waiting for its lock to expire.${soFar}`;
  }
  if (!questions) {
    return describeStatus(record, {
      progress,
      questions: [],
      served: context.serves(record.pool),
      paused: context.paused.includes(record.pool),
    });
  }
  const waiting = awaitedBy(record);
  return progress ? `${waiting} So far: ${describeProgress(progress)}` : waiting;
}

function awaitedBy(record: TaskRecord): string {
  const count = Object.keys(record.questions ?? {}).length;
  const questions = count === 1 ? 'a question' : `${count} questions`;
  const sentences = [
    count > 0 && `Waiting for its client to answer ${questions}.`,
    record.waits && describeWaits(record),
  ];
  return sentences.filter(Boolean).join(' ');
}

import { formatDuration, formatSize } from '../base/quantity.js';
import { describeCounts } from './error-label.js';
import type { ShownProgress } from './progress.js';
import type { Question } from './question.js';
import type { Delay, TaskRecord } from './record.js';
import {
  asMessage,
  DEFAULT_NEXT_STEP,
  type Diagnostics,
  TOOL_ERROR,
  withNextStep,
} from './result.js';
import type { Outcome } from './states.js';
import { startOf } from './timing.js';

/** The decrypted parts of a record, and how its pool stands. */
export interface StatusDetails {
  progress?: ShownProgress;
  questions: Question[];
  reason?: string;
  /** The latest line of its output. */
  line?: string;
  /** Whether any worker serves its pool. */
  served: boolean;
  paused?: boolean;
  answerCommand?: string;
}

export const RUNNING = 'Running.';
const NOT_UNDONE = 'Effects already made are not undone.';

/** One line for a person or a model. Some hosts show nothing else of a task. */
export function describeStatus(task: TaskRecord, known: StatusDetails): string {
  if (task.outcome) {
    const { message, nextStep } = diagnosticsOf(task, task.outcome, known.reason);
    // A tool error's reason already ends with the tool's own next step.
    const complete = ['succeeded', 'cancelled', 'tool_error'].includes(task.outcome);
    return complete ? message : withNextStep(message, nextStep);
  }
  if (known.questions.length > 0) return describeQuestions(task, known);

  const progress = known.progress && describeProgress(known.progress);
  if (task.state === 'running') return progress ?? known.line ?? RUNNING;
  const pause = known.paused && `An operator has paused the pool "${task.pool}".`;
  const sentences =
    task.state === 'parked' && task.goal && !task.children?.queued
      ? [pause, progress]
      : [describeWait(task, known), pause, progress && `So far: ${progress}`];
  return sentences.filter(Boolean).join(' ');
}

export function describeProgress(progress: ShownProgress): string {
  const { done, total, rate, stalledMs, unit, message, bytes } = progress;
  const amount = unit === 'bytes' ? formatSize : formatCount;
  const bounded = total !== undefined && total > 0;
  const figures = [
    bounded
      ? `${amount(done)} of ${amount(total)} (${Math.floor((100 * done) / total)}%)`
      : amount(done),
    bytes && `${formatSize(bytes.done)} of ${formatSize(bytes.total)}`,
    stalledMs && `no progress for ${formatDuration(stalledMs)}`,
    rate && `${amount(rate)}/s`,
    rate &&
      bounded &&
      done < total &&
      `${formatDuration(Math.ceil((total - done) / rate) * 1000)} left`,
  ];
  return (message ? `${message}: ` : '') + figures.filter(Boolean).join(', ');
}

function formatCount(count: number): string {
  return String(Number.isInteger(count) ? count : Number(count.toFixed(count < 10 ? 2 : 0)));
}

function describeQuestions(task: TaskRecord, { questions, answerCommand }: StatusDetails): string {
  const texts = questions.map(({ params }) =>
    typeof params.message === 'string' ? params.message : "a reply from the client's model",
  );
  const dismissed = Object.values(task.questions ?? {}).some(({ dismissedAt }) => dismissedAt);
  const how = dismissed && answerCommand ? ` (${answerCommand})` : '';
  return asMessage(`Waiting for input${how}: ${texts.join(' / ')}`);
}

function describeWait(task: TaskRecord, known: StatusDetails): string {
  if (task.delay) return describeDelay(task, task.delay, known.reason);
  if (task.state === 'parked' && task.waits && !task.children?.queued) return describeWaits(task);
  if (task.heldBy?.startsWith('rate '))
    return `Queued behind the rate limit of the tool "${task.tool}".`;
  if (task.state === 'held') return 'Queued behind a limit on running tasks.';
  const queued = task.attempt > 0 && task.state !== 'parked' ? 'Queued to continue' : 'Queued';
  return known.served || known.paused
    ? `${queued}.`
    : `${queued}, but no worker serves the pool "${task.pool}".`;
}

/** What a task waits for, questions aside. It holds none of a user's text. */
export function describeWaits(task: TaskRecord): string {
  const { waits = {}, sleepsUntil } = task;
  const until = sleepsUntil ? ` at ${new Date(sleepsUntil).toISOString()}` : '';
  const awaited = [
    waits.children && (hasBatches(task) ? 'its batches' : 'child tasks'),
    waits.callback && 'a callback',
    waits.sleep && `the end of a sleep${until}`,
  ];
  return `Waiting for ${new Intl.ListFormat('en-GB').format(awaited.filter((part) => typeof part === 'string'))}.`;
}

function hasBatches({ goal, batch }: TaskRecord): boolean {
  return Boolean(goal ?? batch);
}

/**
 * How far a parent's children have got. The counts stop when the parent ends. A batch succeeds
 * even if its files fail, so batches that have succeeded are not mentioned.
 */
export function describeChildren(task: TaskRecord): { children?: string; batches?: string } {
  if (!task.children) return {};
  const { total, ended, failed, live } = task.children;
  const rest = task.outcome
    ? { unfinished: total - ended }
    : { live, 'not started': total - ended - live };
  const listed = (counts: object): string =>
    Object.entries(counts)
      .flatMap(([name, count]) => (count > 0 ? `${count} ${name}` : []))
      .join(', ');
  if (hasBatches(task)) return { batches: listed({ failed, ...rest }) || undefined };
  const counts = listed({ succeeded: ended - failed, failed, ...rest });
  return { children: counts ? `${total} in all: ${counts}` : 'none' };
}

/** How much of an ended task's work has failed, if that is known. It holds none of a user's text. */
export function describeFailures(task: TaskRecord): string | undefined {
  const { error, outcome, children } = task;
  if (error?.counts) return describeCounts(error.counts);
  if (outcome !== 'succeeded' || !children?.failed || hasBatches(task)) return undefined;
  return `${children.failed} of ${children.total} ${children.total === 1 ? 'child' : 'children'} failed`;
}

/** Which of its map's inputs a child was given, from 0. */
export function itemOf({ item, batch }: TaskRecord): number | undefined {
  return item && !item.only && !batch ? Number(item.index) : undefined;
}

function describeDelay(task: TaskRecord, delay: Delay, reason = ''): string {
  const when = new Date(delay.until).toISOString();
  if (delay.until === task.startAt) return `Scheduled to start at ${when}.`;
  const messages: Record<Delay['cause'], string> = {
    retried: `Attempt ${task.attempt} failed; retrying at ${when}.`,
    postponed: `Waiting until ${when}. ${reason}`.trim(),
    no_tool: `Queued, waiting for a worker that has the tool "${task.tool}".`,
    no_key: 'Queued, waiting for a worker whose LONGHAUL_SECRET can read the task.',
  };
  return messages[delay.cause];
}

/** The part of a record that says how a task ended. */
export type EndedTask = Pick<
  TaskRecord,
  'id' | 'attempt' | 'resumable' | 'createdAt' | 'startAt' | 'deadline'
>;

/** Whether a task was stopped partway, so that no one knows how much of its work was done. */
export function wasCutShort({ attempt }: Pick<TaskRecord, 'attempt'>, outcome: Outcome): boolean {
  return attempt > 0 && ['cancelled', 'timed_out', 'interrupted'].includes(outcome);
}

/** An ending other than success, in the form of a tool error. */
export function diagnosticsOf(task: EndedTask, outcome: Outcome, reason?: string): Diagnostics {
  const cutShort = wasCutShort(task, outcome);
  return {
    kind: outcome,
    outcome: cutShort ? 'unknown' : 'failed',
    message: describeEnding(task, outcome, reason),
    nextStep:
      task.attempt > 0
        ? 'Do NOT repeat the call without checking: some or all of its work may have been done. If you cannot check, tell the user.'
        : DEFAULT_NEXT_STEP,
  };
}

export function describeEnding(task: EndedTask, outcome: Outcome, reason?: string): string {
  const started = task.attempt > 0;
  switch (outcome) {
    case 'succeeded':
      return 'Completed.';
    case 'tool_error':
      return reason || TOOL_ERROR;
    case 'cancelled':
      return `Cancelled${started ? '' : ' before it started'}. ${NOT_UNDONE}`;
    case 'failed':
      return `${reason ?? 'The tool failed unexpectedly.'} Look up task ${task.id} in the worker's log.`;
    case 'timed_out': {
      const timedOut = `Timed out after ${formatDuration(task.deadline - startOf(task))}`;
      return started ? `${timedOut}. ${NOT_UNDONE}` : `${timedOut}, before any worker started it.`;
    }
    case 'interrupted':
      if (reason) return `Interrupted: ${reason} Outcome unknown, not run again.`;
      return task.resumable
        ? 'Interrupted: worker after worker died while running it. Outcome unknown, not run again.'
        : 'Interrupted: its worker stopped. Outcome unknown, not run again.';
  }
}

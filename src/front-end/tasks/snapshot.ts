import type { TaskSeal } from '../../redis/sealing.js';
import type { OutputPage } from '../../task/output.js';
import { progressOf, type ShownProgress } from '../../task/progress.js';
import { type Ability, ASK_AGAIN_AFTER, canAsk, type Question } from '../../task/question.js';
import type { TaskRecord } from '../../task/record.js';
import type { ToolResult } from '../../task/result.js';
import { describeStatus, type StatusDetails } from '../../task/status-message.js';
import { pollInterval, startOf, timeToLive } from '../../task/timing.js';

export interface OpenQuestion extends Question {
  waitId: string;
  /** A client has replied `cancel` to it lately, and it has stayed open. */
  dismissed: boolean;
}

/** Whether to send the question to a client that has not asked to see it. */
export function shouldAsk(askable: Ability[], question: OpenQuestion): boolean {
  return canAsk(askable, question) && !question.dismissed;
}

/** A task at one moment, decrypted. What a client sees is derived from this. */
export interface TaskSnapshot {
  id: string;
  record: TaskRecord;
  statusMessage: string;
  ttl: number;
  pollInterval: number;
  progress?: ShownProgress;
  /** In the order asked. Empty once the task has ended. */
  questions: OpenQuestion[];
  /** While it has questions, what its user runs to answer them. */
  answerCommand?: string;
  /** Present only where it was asked for, and the task has one. */
  result?: ToolResult;
  /** The latest line of its output, while it runs. */
  line?: string;
  /** Present only where it was asked for, and the task has printed something. */
  output?: OutputPage;
  seal: TaskSeal;
}

/** Only questions that have been read are shown. */
export function snapshotOf(
  record: TaskRecord,
  seal: TaskSeal,
  now: number,
  details: Pick<StatusDetails, 'served' | 'paused' | 'answerCommand'>,
): TaskSnapshot {
  const progress = progressOf(record, now);
  if (progress) progress.message = seal.message(record.progress?.message);
  const questions = Object.entries(record.outcome ? {} : (record.questions ?? {}))
    .toSorted(([, a], [, b]) => a.order - b.order)
    .flatMap(([waitId, { sealed, dismissedAt = -Infinity }]) => {
      const dismissed = now < dismissedAt + ASK_AGAIN_AFTER;
      return sealed ? { ...seal.open('question', sealed, waitId), waitId, dismissed } : [];
    });
  const reason = seal.message(record.outcome ? record.reason : record.delay?.message);
  const line = record.state === 'running' ? seal.message(record.output?.line) : undefined;
  return {
    id: record.id,
    record,
    statusMessage: describeStatus(record, { progress, questions, reason, line, ...details }),
    ttl: timeToLive(record, now),
    pollInterval: pollInterval(now - startOf(record)),
    progress,
    questions,
    line,
    answerCommand: details.answerCommand,
    seal,
  };
}

/** Unknown, malformed, expired, or another owner's: the caller is never told which. */
export class TaskNotFound extends Error {
  override readonly name = 'TaskNotFound';

  constructor() {
    super('Task not found. It may have expired.');
  }
}

/** The wait ids of a task's open questions, in the order asked. */
export function openQuestionIds({ questions = {} }: TaskRecord): string[] {
  return Object.keys(questions).toSorted((a, b) => questions[a]!.order - questions[b]!.order);
}

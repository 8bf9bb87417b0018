import { questionWaitId } from '../../task/question.js';
import { waitIdOf } from '../../task/wait.js';
import { memoIdOf } from '../attempt/memos.js';

/**
 * A point in a task's life. A number is the task's nth stored step or checkpoint save. A string is
 * the key of a step that has been stored, a checkpoint that has been saved, or a question or other
 * wait that has been begun. `{ progress }` is the first report of that much done, or more.
 */
export type Moment = number | string | { progress: number };

/** What has just happened. `write` counts the task's steps and checkpoint saves from 1. */
export type Occurrence = { id: string; write?: number } | { done: number };

/** The moments that one option names. Each comes once. */
export class Moments {
  readonly #ahead: Moment[];

  constructor(
    private readonly option: string,
    moments: Moment | Moment[] = [],
  ) {
    this.#ahead = [moments].flat();
  }

  /** Whether this is one of them. */
  take(event: Occurrence): boolean {
    const index = this.#ahead.findIndex((moment) => matches(moment, event));
    if (index >= 0) this.#ahead.splice(index, 1);
    return index >= 0;
  }

  /** A test of a crash that never happened would pass, and prove nothing. */
  assertAllCame(ending: string, cause: unknown): void {
    if (this.#ahead.length === 0) return;
    const missed = this.#ahead.map((moment) => JSON.stringify(moment)).join(', ');
    throw new Error(`${this.option}: ${missed} never came. Before that, ${ending}.`, { cause });
  }
}

function matches(moment: Moment, event: Occurrence): boolean {
  if ('done' in event) return typeof moment === 'object' && event.done >= moment.progress;
  if (typeof moment !== 'string') return moment === event.write;
  const memoIds = [
    memoIdOf('step', moment),
    memoIdOf('checkpoint', moment),
    questionWaitId(moment),
    waitIdOf(moment),
  ];
  return memoIds.includes(event.id);
}

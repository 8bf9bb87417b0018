import type { Progress } from '../task/attempt.js';
import type { Output as TaskOutput } from '../task/output.js';
import { failureIn, type ToolResult } from '../task/result.js';
import { type Outcome, type Status, STATUS_OF } from '../task/states.js';
import { DIAGNOSTICS_META, outcomeOf, PROGRESS_META, type WireTask } from '../task/wire.js';
import { ToolError, toolErrorOf } from '../tool/errors.js';
import type { Connection, LogLine } from './connection.js';
import {
  type Answer,
  type OnQuestion,
  type Question,
  questionsIn,
  unanswered,
} from './questions.js';

export interface Abortable {
  /** Stops the waiting, which then throws the signal's reason. The task goes on. */
  signal?: AbortSignal;
}

export interface WaitOptions extends Abortable {
  onQuestion?: OnQuestion;
}

/** How a task stands at one moment. */
export interface TaskUpdate {
  status: Status;
  /** One line for a person. */
  statusMessage: string;
  progress?: Omit<Progress, 'ofChildren'>;
  /** The open ones. */
  questions: Question[];
  /** Set once the task has ended. */
  outcome?: Outcome;
}

/** A task, from `client.start` or `client.task`. It holds no state but its id. */
export interface Task<Output = unknown> {
  readonly id: string;
  /**
   * Waits for the end, and returns the tool's output. Throws a `ToolError` unless the task
   * succeeded, and a `ClientError` if it asks a question and there is no `onQuestion`.
   */
  result(options?: WaitOptions): Promise<Output>;
  /** How the task stands now, and after each change. The last update has its `outcome`. */
  watch(options?: Abortable): AsyncIterable<TaskUpdate>;
  /** What the tool prints with `ctx.output` or `ctx.exec`: what is kept so far, then the rest as it comes. */
  output(options?: Abortable): AsyncIterable<TaskOutput>;
  /** Does nothing if the question is not open. */
  answer(key: string, answer: Answer, options?: Abortable): Promise<void>;
  /** Returns how the task stands afterwards: it may have ended in another way before. */
  cancel(options?: Abortable): Promise<TaskUpdate>;
  /** Runs a task that did not succeed again, as a new one. `force` if its outcome is unknown. */
  retry(options?: Abortable & { force?: boolean }): Promise<Task<Output>>;
  /** What the tool has written with `ctx.log`, if the deployment has `--task-logs`. */
  logs(options?: Abortable): Promise<LogLine[]>;
}

/** `onQuestion` is the one that the task was started with. */
export function taskOn<Output>(
  connection: Connection,
  id: string,
  onQuestion?: OnQuestion,
): Task<Output> {
  const until = ({ signal }: Abortable = {}): Connection => connection.with({ signal });
  return {
    id,
    async result(options = {}) {
      const ended = await awaitEnd(
        connection,
        id,
        options.signal,
        options.onQuestion ?? onQuestion,
      );
      if (ended.result) return outputOf(ended.result) as Output;
      const diagnostics = ended._meta?.[DIAGNOSTICS_META];
      throw new ToolError(diagnostics?.message ?? ended.statusMessage, diagnostics);
    },
    async *watch(options) {
      let last: string | undefined;
      for await (const task of until(options).follow(id)) {
        const update = updateOf(task);
        const json = JSON.stringify(update);
        if (json !== last) yield update;
        last = json;
      }
    },
    async *output(options) {
      const readNew = until(options).outputReader();
      for await (const task of until(options).follow(id)) {
        const output = await readNew(task);
        if (output) yield output;
      }
    },
    answer: (key, answer, options) => until(options).answer(id, key, answer),
    cancel: async (options) => updateOf(await until(options).cancel(id)),
    retry: async (options) =>
      taskOn(connection, await until(options).retry(id, options?.force), onQuestion),
    logs: (options) => until(options).logs(id),
  };
}

/** A result's `structuredContent`, or else its text, or else all of it. Throws a tool error. */
export function outputOf(result: ToolResult): unknown {
  if (result.isError) throw toolErrorOf(failureIn(result));
  const { structuredContent, content } = result;
  if (structuredContent || content.length === 0) return structuredContent;
  return content.length === 1 && content[0]?.type === 'text' ? content[0].text : { content };
}

function updateOf(task: WireTask): TaskUpdate {
  const outcome = outcomeOf(task);
  return {
    status: outcome ? STATUS_OF[outcome] : task.status,
    statusMessage: task.statusMessage,
    progress: task._meta?.[PROGRESS_META],
    questions: questionsIn(task),
    outcome,
  };
}

/** Questions are answered beside the wait, so that the task's end is seen while a person thinks. */
async function awaitEnd(
  connection: Connection,
  id: string,
  signal: AbortSignal | undefined,
  onQuestion: OnQuestion | undefined,
): Promise<WireTask> {
  const failure = new AbortController();
  const waiting = connection.with({
    signal: signal ? AbortSignal.any([signal, failure.signal]) : failure.signal,
  });
  const asked = new Map<string, AbortController>();

  async function ask(question: Question): Promise<void> {
    const closed = new AbortController();
    asked.set(question.key, closed);
    try {
      if (!onQuestion) {
        const fix = `Pass "onQuestion", or answer it with client.task("${id}").answer().`;
        throw Object.assign(unanswered(question, fix), { taskId: id });
      }
      const answer = await onQuestion(question, { signal: closed.signal });
      if (answer && !closed.signal.aborted) await waiting.answer(id, question.key, answer);
    } catch (error) {
      if (!closed.signal.aborted) failure.abort(error);
    }
  }

  let last: WireTask | undefined;
  try {
    for await (last of waiting.follow(id)) {
      const open = questionsIn(last);
      for (const [key, closed] of asked)
        if (!open.some((question) => question.key === key)) closed.abort();
      for (const question of open) if (!asked.has(question.key)) void ask(question);
    }
    return last!;
  } finally {
    for (const closed of asked.values()) closed.abort();
  }
}

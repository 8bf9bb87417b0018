import { ignore, InvalidRequest } from '../../base/errors.js';
import { isId } from '../../base/id.js';
import { traceCreation } from '../../process/tracing.js';
import type { Processes } from '../../redis/processes.js';
import type { LogLine } from '../../task/attempt.js';
import { LIMITS } from '../../task/limits.js';
import type { OutputPage } from '../../task/output.js';
import { mayUse } from '../../task/owner.js';
import type { Answer } from '../../task/question.js';
import type { TaskRecord } from '../../task/record.js';
import { checkAnswer, leavesOpen, type RawAnswer } from '../../tool/answers.js';
import type { Caller } from './caller.js';
import { type Call, createTask } from './create-task.js';
import { listTasks, type ListTasksDeps, type OwnerFilter } from './list-tasks.js';
import { Results } from './results.js';
import { type Retried, retryTask, type RetryTaskDeps } from './retry-task.js';
import {
  type OpenQuestion,
  openQuestionIds,
  snapshotOf,
  TaskNotFound,
  type TaskSnapshot,
} from './snapshot.js';

export interface TaskServiceDeps extends RetryTaskDeps, ListTasksDeps {
  processes: Processes;
}

export interface TaskPage {
  tasks: TaskSnapshot[];
  nextCursor?: string;
}

/** How old the list of processes may be before a client is told that a pool has no worker. */
const PROCESS_LIST_AGE = 100;
const LISTED_QUESTION_BYTES = 4096;

/** What a caller can do to tasks. Anything that is not the caller's is `TaskNotFound`. */
export class TaskService {
  /** Set where a plain `longhaul` would not reach this front end. Gives a whole command. */
  commandWith?: (args: string) => string | undefined;
  readonly #results: Results;

  constructor(private readonly deps: TaskServiceDeps) {
    this.#results = new Results(deps.records);
  }

  async create(call: Call): Promise<TaskSnapshot> {
    const record = await traceCreation(call, (trace) =>
      createTask(this.deps, trace === call.trace ? call : { ...call, trace }),
    );
    return this.#openFresh(record);
  }

  /** With its result, if it has one. */
  async get(caller: Caller, taskId: unknown): Promise<TaskSnapshot> {
    const record = await this.#read(caller, taskId);
    this.deps.telemetry.emit('read', record);
    const task = await this.#openFresh(record);
    task.result = await this.#results.of(record);
    return task;
  }

  /** The same task, with its result if it should have one. */
  async withResult(caller: Caller, task: TaskSnapshot): Promise<TaskSnapshot> {
    const { outcome } = task.record;
    const lacking = !task.result && (outcome === 'succeeded' || outcome === 'tool_error');
    if (!lacking) return task;
    // The result is missing if the task has expired since, or a failover has lost its ending.
    task.result = await this.#results.of(task.record).catch(() => undefined);
    return task.result ? task : this.get(caller, task.id);
  }

  /** Those of the ids that are the caller's. */
  async findAll(caller: Caller, taskIds: unknown[]): Promise<TaskRecord[]> {
    const records = await this.deps.records.readMany([...new Set(taskIds.filter(isId))]);
    return records.filter((record) => mayUse(caller.owner, record.owner));
  }

  /** `cancelled` is false if the task had ended already. */
  async cancel(
    caller: Caller,
    taskId: unknown,
    by: 'owner' | 'operator' = 'owner',
  ): Promise<{ task: TaskSnapshot; cancelled: boolean }> {
    const found = isId(taskId) ? await this.deps.records.cancel(caller.owner, taskId) : undefined;
    if (!found) throw new TaskNotFound();
    const { id, owner, tool } = found.task;
    if (found.cancelled) this.deps.telemetry.emit('cancelled', { taskId: id, owner, tool, by });
    return { task: this.open(found.task), cancelled: found.cancelled ?? false };
  }

  /** `retryObstacle` says from a record alone whether this would refuse it. */
  retry(by: Caller | 'operator', taskId: unknown, force = false): Promise<Retried> {
    return retryTask(this.deps, by, taskId, force);
  }

  async logs(caller: Caller, taskId: unknown): Promise<LogLine[]> {
    const { id, taskLogs } = await this.#read(caller, taskId);
    if (taskLogs) return this.deps.records.readLog(id);
    throw new InvalidRequest(
      "The task's messages were not kept. A server that is started with --task-logs keeps those of the tasks that it makes from then on.",
    );
  }

  /** All that is kept of what the task has printed since `cursor`. */
  async output(caller: Caller, taskId: unknown, cursor: number): Promise<OutputPage> {
    return this.deps.records.readOutput(await this.#read(caller, taskId), cursor, Infinity);
  }

  /** The same task, with as much of its output since `cursor` as a handle shows. */
  async withOutput(task: TaskSnapshot, cursor = 0): Promise<TaskSnapshot> {
    if (!task.record.output || task.result) return task;
    // A handle without its output is better than none: the client may not have the task's id yet.
    const output = await this.deps.records
      .readOutput(task.record, cursor, LIMITS.outputPerHandle)
      .catch(() => undefined);
    return { ...task, output };
  }

  /**
   * Answers those of `waitIds` that are open questions, with what `answerFor` gives: all of them or,
   * if any answer is invalid, none.
   */
  async answer(
    caller: Caller,
    taskId: unknown,
    waitIds: string[],
    answerFor: (question: OpenQuestion) => RawAnswer | undefined,
  ): Promise<void> {
    const { records, telemetry } = this.deps;
    const record = await this.#read(caller, taskId);
    const task = this.open(await records.withQuestions(record, waitIds));
    const answers = new Map<string, Answer>();
    const dismissed: string[] = [];
    for (const question of task.questions.filter(({ waitId }) => waitIds.includes(waitId))) {
      const raw = answerFor(question);
      if (!raw) continue;
      const answer = checkAnswer(question, raw);
      if (!leavesOpen(question, answer)) answers.set(question.waitId, answer);
      // Marking it again would notify a client that dismisses whatever it is notified of, for ever.
      else if (!question.dismissed) dismissed.push(question.waitId);
    }
    if (answers.size + dismissed.length === 0) return;

    const found = await records.answer(caller.owner, task.id, answers, dismissed);
    if (!found) throw new TaskNotFound();
    const { owner, tool } = found.task;
    if (found.applied > 0)
      telemetry.emit('answered', { taskId: task.id, owner, tool, questions: found.applied });
  }

  /** Without results. */
  async list({ owner }: Caller, cursor: unknown, filter: OwnerFilter = {}): Promise<TaskPage> {
    const { records, nextCursor } = await listTasks(this.deps, owner, cursor, filter);
    const tasks: TaskSnapshot[] = [];
    for (const record of records) {
      // Of large questions a list shows only the first, which the status message needs.
      let room = LISTED_QUESTION_BYTES;
      const first = openQuestionIds(record).filter(
        (waitId, at) => (room -= record.questions![waitId]!.bytes) >= 0 || at === 0,
      );
      const task = this.tryOpen(await this.deps.records.withQuestions(record, first));
      if (task) tasks.push(task);
    }
    return { tasks, nextCursor };
  }

  /** The caller's tasks from that time on, or `undefined` if they are more than a page. */
  async createdSince({ owner }: Caller, since: number): Promise<TaskRecord[] | undefined> {
    const { records, nextCursor } = await listTasks(this.deps, owner, undefined, {});
    const recent = records.filter(({ createdAt }) => createdAt >= since);
    return nextCursor && recent.length === records.length ? undefined : recent;
  }

  /** Subscribes a 2025 session to the task's changes. */
  async follow(caller: Caller, { record }: TaskSnapshot, session: string): Promise<void> {
    if (record.outcome || record.sessions?.[session]) return;
    await this.deps.records.follow({ owner: caller.owner, taskId: record.id, session });
  }

  /** Records the id of the task that a client has created on its side to answer a question. */
  recordHostedTask(
    caller: Caller,
    question: { taskId: string; waitId: string; session: string },
    hostedTaskId: string,
  ): Promise<void> {
    const { waitId, ...follower } = question;
    return this.deps.records.follow(
      { ...follower, owner: caller.owner },
      { waitId, taskId: hostedTaskId },
    );
  }

  open(record: TaskRecord): TaskSnapshot {
    const { records, processes } = this.deps;
    return snapshotOf(record, records.sealOf(record.id), processes.now(), {
      answerCommand: record.questions && this.answerCommand(record.id),
      served: processes.serves(record.pool),
      paused: processes.paused.includes(record.pool),
    });
  }

  /** Skips a task that cannot be decrypted, so that it does not fail a whole listing or stream. */
  tryOpen(record: TaskRecord): TaskSnapshot | undefined {
    try {
      return this.open(record);
    } catch {
      return undefined;
    }
  }

  async #read(caller: Caller, taskId: unknown): Promise<TaskRecord> {
    const record = isId(taskId) ? await this.deps.records.read(taskId) : undefined;
    if (!record || !mayUse(caller.owner, record.owner)) throw new TaskNotFound();
    return record;
  }

  answerCommand(taskId: string): string {
    const args = `tasks answer ${taskId}`;
    return this.commandWith?.(args) ?? `longhaul ${args}`;
  }

  async #openFresh(record: TaskRecord): Promise<TaskSnapshot> {
    const { processes, records } = this.deps;
    if (record.state === 'queued' && !processes.serves(record.pool)) {
      await processes.refresh(PROCESS_LIST_AGE).catch(ignore);
    }
    return this.open(
      record.questions ? await records.withQuestions(record, openQuestionIds(record)) : record,
    );
  }
}

import { Refusal, Unavailable } from '../base/errors.js';
import { digest, newId } from '../base/id.js';
import { canonicalJson, isJsonObject, type JsonObject } from '../base/json.js';
import type { Keyring, Sealed } from '../base/secret/keyring.js';
import type { LogLine } from '../task/attempt.js';
import { LIMITS } from '../task/limits.js';
import { type OutputEntry, type OutputPage, pageOf } from '../task/output.js';
import type { Answer } from '../task/question.js';
import { FORMAT, type TaskRecord } from '../task/record.js';
import type { ToolResult } from '../task/result.js';
import type { Firing } from '../task/schedule.js';
import type { Namespace } from './namespace.js';
import { PagedReader } from './paged-reader.js';
import { OUTPUT_MARK, type TaskInput, TaskSeal } from './sealing.js';

export interface NewTask {
  task: Pick<
    TaskRecord,
    'owner' | 'tool' | 'pool' | 'path' | 'resumable' | 'cleanup' | 'retention'
  > &
    Pick<TaskRecord, 'keepFailed' | 'taskLogs' | 'card' | 'retryOf' | 'original'> & {
      /** Its tool is internal. The record has `partOf` instead. */
      internal?: true;
    };
  timeout: number;
  startAt?: number;
  input: TaskInput;
  idempotencyKey?: string;
  firing?: Firing;
  session?: string;
  progressToken?: string | number;
  maxTasks: number;
  maxTasksPerOwner: number;
  /** Redis is near its memory limit. */
  full?: boolean;
}

export type Written = { task: TaskRecord; repeated?: true; refused?: undefined };

export type Creation =
  | Written
  | {
      refused:
        | 'idempotency_conflict'
        | 'redis_memory'
        | 'max_tasks'
        | 'max_tasks_per_owner'
        | 'max_redis_bytes_per_owner'
        // Only for a retry, and for a schedule.
        | 'expired'
        | 'run_not_due';
    };

type Found<Extra> =
  ({ task: TaskRecord } & Extra) | { problem: 'missing' | 'unreadable' | 'over_quota' };

const NEWEST_ENTRIES = 4;

/** What a front end does to task records. Another owner's task is `undefined`, like no task. */
export class TaskRecords {
  readonly #reader: PagedReader;

  constructor(
    private readonly namespace: Namespace,
    private readonly keyring: Keyring,
  ) {
    this.#reader = new PagedReader(namespace);
  }

  sealOf(taskId: string): TaskSeal {
    return new TaskSeal(this.keyring, taskId);
  }

  /** `written` is called if the task exists. Its job is added once that has settled. */
  async create(
    call: NewTask,
    written?: (creation: Written) => Promise<void> | undefined,
  ): Promise<Creation> {
    const { task, input, idempotencyKey, progressToken, session } = call;
    const id = newId();
    const seal = this.sealOf(id);
    const token =
      session === undefined || progressToken === undefined
        ? undefined
        : seal.seal('progressToken', { session, token: progressToken });
    const idempotency =
      idempotencyKey === undefined
        ? undefined
        : {
            key: digest(task.owner, idempotencyKey),
            fingerprints: this.keyring.signatures(
              canonicalJson([task.tool, input.arguments]),
              'idempotency',
            ),
          };
    const args = {
      task: Object.assign({ id, progressToken: token }, task),
      timeout: call.timeout,
      startAt: call.startAt,
      maxTasks: call.maxTasks,
      maxTasksPerOwner: call.maxTasksPerOwner,
      full: call.full,
      firing: call.firing,
      quota: this.namespace.quotaOf(task.owner),
      session,
      keyId: seal.keyId,
      idempotency,
    };
    // A new task comes as a field, since the script has its JSON already.
    type Reply = Creation | { unreadable: string } | undefined;
    return this.namespace.runThen(
      'create',
      args,
      seal.seal('input', input),
      async (reply: Reply, fields) => {
        const creation = reply ?? { task: JSON.parse(fields.get('record')!) as TaskRecord };
        if ('unreadable' in creation) throw unreadable(creation.unreadable);
        await ('task' in creation && written?.(creation));
        return creation;
      },
    );
  }

  /** Whoever owns it: the caller checks. Throws `Unavailable` if the record cannot be read. */
  async read(taskId: string): Promise<TaskRecord | undefined> {
    const json = await this.#field(taskId, 'record');
    return json ? parseRecord(json, taskId) : undefined;
  }

  /** The same, with the input as it was at that moment: a retry takes it away. */
  async readWithInput(taskId: string): Promise<{ task: TaskRecord; input?: Sealed } | undefined> {
    const key = this.namespace.key('task', taskId);
    const [json, input] = await this.namespace.command((redis) =>
      redis.hmget(key, 'record', 'input'),
    );
    return json ? { task: parseRecord(json, taskId), input: input ?? undefined } : undefined;
  }

  /** The messages of `ctx.log`, oldest first. */
  async readLog(taskId: string): Promise<LogLine[]> {
    const entries = await this.#logEntries(taskId, -LIMITS.logLines, -1);
    return entries
      .filter((entry) => !entry.startsWith(OUTPUT_MARK))
      .map((entry) => this.sealOf(taskId).open('log', entry));
  }

  /** At most `max` characters of what the task has printed since `given`. */
  async readOutput({ id, output }: TaskRecord, given: number, max: number): Promise<OutputPage> {
    const end = output?.position ?? 0;
    // A cursor past the end is another task's, or from before a failover that lost some output.
    const cursor = given > end ? 0 : given;
    if (cursor === end) return { text: '', dropped: 0, cursor };
    const seal = this.sealOf(id);
    function* opened(entries: string[]): Generator<OutputEntry> {
      for (const entry of entries)
        if (entry.startsWith(OUTPUT_MARK)) yield seal.open('output', entry.slice(1));
    }
    const read = async (count: number): Promise<OutputPage> =>
      pageOf(opened(await this.#logEntries(id, 0, count - 1)), { cursor, end, max });
    // A reader that keeps up needs only the newest few.
    const page = await read(NEWEST_ENTRIES);
    return page.dropped > 0 && output!.entries > NEWEST_ENTRIES ? read(LIMITS.outputEntries) : page;
  }

  #logEntries(taskId: string, from: number, to: number): Promise<string[]> {
    const key = this.namespace.key('log', taskId);
    return this.namespace.command((redis) => redis.lrange(key, from, to));
  }

  async readResult(taskId: string): Promise<ToolResult | undefined> {
    const sealed = await this.#field(taskId, 'result');
    return sealed ? this.sealOf(taskId).open('result', sealed) : undefined;
  }

  #field(taskId: string, field: 'record' | 'result'): Promise<string | null> {
    return this.namespace.command((redis) => redis.hget(this.namespace.key('task', taskId), field));
  }

  /** The records that exist and can be read, in the order given. */
  async readMany(taskIds: string[]): Promise<TaskRecord[]> {
    const found = await this.namespace.command((redis) =>
      Promise.all(taskIds.map((id) => redis.hget(this.namespace.key('task', id), 'record'))),
    );
    return found.flatMap((json) => (json ? (tryParseRecord(json) ?? []) : []));
  }

  /**
   * A copy of the record in which these of its open questions have their `sealed` text. One that has
   * been answered since is left without.
   */
  async withQuestions(record: TaskRecord, waitIds: string[]): Promise<TaskRecord> {
    const absent = waitIds.filter(
      (waitId) => record.questions?.[waitId] && !record.questions[waitId].sealed,
    );
    if (absent.length === 0 || record.outcome) return record;
    const texts = await this.#reader.read(this.namespace.key('questions', record.id), absent);
    const questions = { ...record.questions };
    absent.forEach(
      (waitId, at) =>
        (questions[waitId] = { ...questions[waitId]!, sealed: texts[at] ?? undefined }),
    );
    return { ...record, questions };
  }

  /** The ids of a session's tasks that have changed since a time, or have open questions. */
  changedSince(session: string, since: number): Promise<string[]> {
    const key = this.namespace.key('feed', session);
    return this.namespace.command((redis) => redis.zrangebyscore(key, since, '+inf'));
  }

  cancel(
    owner: string,
    taskId: string,
  ): Promise<{ task: TaskRecord; cancelled?: true } | undefined> {
    return this.#change('cancel', { owner, taskId });
  }

  /** `answers` are by wait id. */
  answer(
    owner: string,
    taskId: string,
    answers: Map<string, Answer>,
    dismissed: string[] = [],
  ): Promise<{ task: TaskRecord; applied: number } | undefined> {
    const seal = this.sealOf(taskId);
    const sealed = [...answers].map(([waitId, answer]) => [
      waitId,
      seal.seal('answer', answer, waitId),
    ]);
    return this.#change('answer', {
      owner,
      taskId,
      answers: Object.fromEntries(sealed),
      dismissed,
      quota: this.namespace.quotaOf(owner),
      keyId: seal.keyId,
    });
  }

  /** A callback's schema. `undefined` once it has been resolved, or its task is done. */
  async readCallback(taskId: string, waitId: string): Promise<{ schema?: JsonObject } | undefined> {
    const key = this.namespace.key('task', taskId);
    const json = await this.namespace.command((redis) => redis.hget(key, `wait:${waitId}`));
    const wait = JSON.parse(json ?? '{}') as { sealed?: Sealed; resolved?: true };
    return wait.sealed && !wait.resolved
      ? this.sealOf(taskId).open('wait', wait.sealed, waitId)
      : undefined;
  }

  /** `taken` is false if the callback had been resolved, or its task has ended. */
  resolveCallback(
    { id: taskId, owner }: TaskRecord,
    waitId: string,
    value: unknown,
  ): Promise<{ taken: boolean } | undefined> {
    const seal = this.sealOf(taskId);
    const quota = this.namespace.quotaOf(owner);
    return this.#change('callback', {
      taskId,
      waitId,
      value: seal.seal('callback', { value }, waitId),
      keyId: seal.keyId,
      quota,
    });
  }

  follow(
    follower: { owner: string; taskId: string; session: string },
    hosted?: { waitId: string; taskId: string },
  ): Promise<void> {
    const seal = this.sealOf(follower.taskId);
    return this.namespace.run('follow', {
      ...follower,
      hosted: hosted && {
        waitId: hosted.waitId,
        sealed: seal.seal('hostedTaskId', hosted.taskId, hosted.waitId),
      },
      keyId: seal.keyId,
    });
  }

  async #change<Extra>(
    script: string,
    args: { taskId: string; [more: string]: unknown },
  ): Promise<({ task: TaskRecord } & Extra) | undefined> {
    const found = await this.namespace.run<Found<Extra>>(script, args);
    if (!('problem' in found)) return found;
    if (found.problem === 'missing') return undefined;
    if (found.problem === 'unreadable') throw unreadable(args.taskId);
    const message = 'Your tasks take too much room in Redis (--max-redis-bytes-per-owner).';
    throw new Refusal(
      'max_redis_bytes_per_owner',
      `${message} Try again when some have expired.`,
      5000,
    );
  }
}

export function tryParseRecord(json: string): TaskRecord | undefined {
  try {
    const record: unknown = JSON.parse(json);
    const whole = isJsonObject(record) && record.format === FORMAT && 'owner' in record;
    return whole ? (record as unknown as TaskRecord) : undefined;
  } catch {
    return undefined;
  }
}

function parseRecord(json: string, taskId: string): TaskRecord {
  const record = tryParseRecord(json);
  if (!record) throw unreadable(taskId);
  return record;
}

function unreadable(taskId: string): Unavailable {
  return new Unavailable(
    `The record of task ${taskId} is corrupt, or of another format than ${FORMAT}, which this release reads.`,
    'It has been left as it is.',
  );
}

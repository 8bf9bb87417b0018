import { retry } from '../../base/retry.js';
import { RedisUnavailable } from '../../redis/namespace.js';
import type { TaskRecords } from '../../redis/tasks.js';
import type { Telemetry } from '../../task/telemetry.js';
import { stallOf } from '../../task/progress.js';
import type { TaskRecord } from '../../task/record.js';
import type { Caller } from './caller.js';
import { type PubSub, sessionTopic, type Subscription, taskTopic } from './pub-sub.js';
import { openQuestionIds, type TaskSnapshot } from './snapshot.js';
import type { TaskService } from './task-service.js';

/** Past this many waiting changes, only the latest of each task is kept. */
const MAX_BACKLOG = 256;
/** How many tasks' last revisions are remembered, to keep their changes in order. */
const MAX_REVISIONS = 10_000;

const MAX_STALL_CHECK_DELAY = 3_600_000;

/** Reads the present state of whatever may have changed at or after `since`. */
type CatchUp = (since: number) => Promise<TaskRecord[]>;

/** Returns `true` to stop watching. The next change waits for it, which is the back-pressure. */
export type OnChange = (task: TaskSnapshot) => Promise<boolean | void> | boolean | void;

export interface WatchesDeps {
  tasks: TaskService;
  records: TaskRecords;
  pubSub: PubSub;
  now(): number;
  telemetry: Telemetry;
}

/**
 * Follows tasks as they change. A stall is no change to the record, so a stalled task is given again,
 * at doubling intervals. Each method resolves when `signal` fires or `onChange` says so.
 */
export class Watches {
  constructor(private readonly deps: WatchesDeps) {}

  /** Begins with the task's present state. Throws `TaskNotFound` if it should vanish. */
  task(caller: Caller, taskId: string, signal: AbortSignal, onChange: OnChange): Promise<void> {
    const read: CatchUp = async () => [(await this.deps.tasks.get(caller, taskId)).record];
    return this.#run(caller, [taskTopic(taskId)], this.#watch(read, 0), signal, onChange);
  }

  /** Begins with the present state of each. */
  tasks(caller: Caller, ids: string[], signal: AbortSignal, onChange: OnChange): Promise<void> {
    const read: CatchUp = () => this.deps.tasks.findAll(caller, ids);
    return this.#run(caller, ids.map(taskTopic), this.#watch(read, 0), signal, onChange);
  }

  /** The tasks that a session follows, from those that changed at `since` or have questions. */
  session(
    caller: Caller,
    from: { session: string; since: number },
    signal: AbortSignal,
    onChange: OnChange,
  ): Promise<void> {
    const { tasks, records } = this.deps;
    const read: CatchUp = async (since) =>
      tasks.findAll(caller, await records.changedSince(from.session, since));
    const watch = this.#watch(read, from.since);
    return this.#run(caller, [sessionTopic(from.session)], watch, signal, onChange);
  }

  #watch(read: CatchUp, since: number): Watch {
    return new Watch(read, since, (count) => this.deps.telemetry.emit('dropped', { count }));
  }

  /** Reads only the questions that the task's `last` record did not have. */
  #withQuestions(
    record: TaskRecord,
    last: TaskRecord | undefined,
    signal: AbortSignal,
  ): Promise<TaskRecord> {
    const questions = Object.entries(record.questions ?? {}).map(([waitId, question]) => [
      waitId,
      { sealed: last?.questions?.[waitId]?.sealed, ...question },
    ]);
    const known = {
      ...record,
      questions: Object.fromEntries(questions) as TaskRecord['questions'],
    };
    return retry(
      async () =>
        signal.aborted ? known : this.deps.records.withQuestions(known, openQuestionIds(record)),
      {
        when: (error) => error instanceof RedisUnavailable,
      },
    );
  }

  async #run(
    caller: Caller,
    topics: string[],
    watch: Watch,
    signal: AbortSignal,
    onChange: OnChange,
  ): Promise<void> {
    const unsubscribe = await this.deps.pubSub.subscribe(caller.owner, topics, watch);
    const close = (): void => watch.close();
    /** The last record of each task that has open questions. */
    const asking = new Map<string, TaskRecord>();
    signal.addEventListener('abort', close);
    try {
      if (signal.aborted) return;
      for (let record = await watch.next(); record; record = await watch.next()) {
        const whole = record.questions
          ? await this.#withQuestions(record, asking.get(record.id), signal)
          : record;
        if (whole.questions && !whole.outcome) asking.set(record.id, whole);
        else asking.delete(record.id);
        watch.repeat(record, stallCheckDelay(record, this.deps.now()));
        const task = this.deps.tasks.tryOpen(whole);
        if (task && (await onChange(task))) return;
      }
    } finally {
      signal.removeEventListener('abort', close);
      close();
      unsubscribe();
    }
  }
}

function stallCheckDelay(record: TaskRecord, now: number): number | undefined {
  const stall = stallOf(record);
  if (!stall) return undefined;
  const delay = now < stall.shownAt ? stall.shownAt - now : now - stall.since;
  return Math.min(delay, MAX_STALL_CHECK_DELAY);
}

/**
 * The changes to some tasks, in order, for one listener.
 *
 * It must be subscribed before it first reads, and it reads again after every gap, so a lost
 * message delays a state but never loses it. A slow listener skips to each task's latest state.
 */
export class Watch implements Subscription {
  #queue: TaskRecord[] = [];
  #compactAt = MAX_BACKLOG;
  readonly #revisions = new Map<string, number>();
  /** The time of the latest change received, and the time from which a read must catch up. */
  #receivedAt: number;
  #catchUpSince?: number;
  readonly #repeats = new Map<string, NodeJS.Timeout>();
  #wake?: () => void;
  #closed = false;

  constructor(
    private readonly catchUp: CatchUp,
    since: number,
    private readonly onSkipped: (count: number) => void,
  ) {
    this.#receivedAt = this.#catchUpSince = since;
  }

  record(record: TaskRecord): void {
    this.#receivedAt = Math.max(this.#receivedAt, record.updatedAt);
    this.#enqueue(record);
    this.#wake?.();
  }

  gap(): void {
    this.#catchUpSince ??= this.#receivedAt;
    this.#wake?.();
  }

  /** Gives the record again after `delay`, unless a newer one has come. Replaces the task's last repeat. */
  repeat(record: TaskRecord, delay: number | undefined): void {
    const { id, revision } = record;
    clearTimeout(this.#repeats.get(id));
    this.#repeats.delete(id);
    if (delay === undefined) return;
    const again = (): void => {
      if (this.#revisions.get(id) !== revision) return;
      this.#revisions.set(id, revision - 1);
      this.record(record);
    };
    this.#repeats.set(id, setTimeout(again, delay));
  }

  close(): void {
    this.#closed = true;
    for (const timer of this.#repeats.values()) clearTimeout(timer);
    this.#wake?.();
  }

  /** The next change, or `undefined` once closed. */
  async next(): Promise<TaskRecord | undefined> {
    while (!this.#closed) {
      if (this.#catchUpSince !== undefined) {
        await this.#read(this.#catchUpSince);
        continue;
      }
      const record = this.#queue.shift();
      if (!record) await new Promise<void>((resolve) => (this.#wake = resolve));
      else if (this.#isNew(record)) return record;
    }
    return undefined;
  }

  async #read(since: number): Promise<void> {
    this.#catchUpSince = undefined;
    const records = await retry(async () => (this.#closed ? [] : this.catchUp(since)), {
      when: (error) => error instanceof RedisUnavailable,
    });
    // These do not advance `#receivedAt`. A read is not atomic: it may show a late change and miss
    // an earlier one whose message was lost in a gap.
    for (const record of records) this.#enqueue(record);
    // A stream's event id is the time of its last change, so no older one may come after.
    this.#queue.sort((a, b) => a.updatedAt - b.updatedAt || a.revision - b.revision);
  }

  #enqueue(record: TaskRecord): void {
    if (this.#queue.push(record) > this.#compactAt) this.#compact();
  }

  #isNew({ id, revision }: TaskRecord): boolean {
    if (revision <= (this.#revisions.get(id) ?? 0)) return false;
    this.#revisions.delete(id);
    this.#revisions.set(id, revision);
    if (this.#revisions.size > MAX_REVISIONS)
      this.#revisions.delete(this.#revisions.keys().next().value!);
    return true;
  }

  #compact(): void {
    const latest = new Map<string, TaskRecord>();
    for (const record of this.#queue) {
      if (record.revision >= (latest.get(record.id)?.revision ?? 0)) latest.set(record.id, record);
    }
    const kept = this.#queue.filter((record) => latest.get(record.id) === record);
    if (kept.length < this.#queue.length) this.onSkipped(this.#queue.length - kept.length);
    this.#queue = kept;
    this.#compactAt = Math.max(MAX_BACKLOG, 2 * kept.length);
  }
}

import { newId } from '../base/id.js';
import type { Sealed } from '../base/secret/keyring.js';
import type { Ending, LogLine, Progress, Stop, StoredMemo } from '../task/attempt.js';
import { type Output, statusLineOf } from '../task/output.js';
import type { TaskRecord } from '../task/record.js';
import { diagnosticsIn } from '../task/result.js';
import type { Outcome } from '../task/states.js';
import type { Namespace } from './namespace.js';
import { type PagedReader, pagesOf } from './paged-reader.js';
import { OUTPUT_MARK, type TaskInput, type TaskSeal } from './sealing.js';

/** What every write from a worker must show. Scripts check it with `load_locked`. */
export interface Fence {
  taskId: string;
  generation: number;
  token: string;
}

/** What claim.lua returns. */
export interface Grant {
  queueWait: number;
  /** The task's record, and all else that it has stored if that is little. */
  fields: Map<string, string>;
}

export interface FinishOptions {
  /** A cleanup is to be queued for another worker. */
  leaving: boolean;
  /** Without one, any result is let in. */
  budget?: { all: number; owner: number };
  /** How many of the task's waits the attempt knew to be resolved. With more, it is not parked. */
  seen?: number;
}

export interface Finished {
  lost?: true;
  /** Set if the task has ended, by this write or an earlier one. */
  outcome?: Outcome;
  /** The lock is still held, for the cleanup. */
  cleanUp?: boolean;
  overBudget?: 'all' | 'owner' | 'quota';
}

const NOT_A_WAIT = /^(record|input|result|memo:)/;
const FORGET_PAGE = 200;
/** Memos are ordered by their claim's time, in these to a millisecond, plus one for each write. */
const TICKS = 1000;

/** A worker's lock on one task, and the fenced writes that it allows. */
export class Claim {
  readonly task: TaskRecord;
  readonly queueWait: number;
  /** The fields of the task's hash, as `load` found them and `remember` has changed them. */
  fields: Map<string, string>;
  /** A retry's memos stay bound to the first task that had them, so none is sealed again. */
  readonly #memoSeal: TaskSeal;
  #writes = 0;
  /** The position in the task's output, once this attempt has added to it. */
  #printed?: number;

  constructor(
    private readonly namespace: Namespace,
    private readonly reader: PagedReader,
    readonly seal: TaskSeal,
    readonly fence: Fence,
    { queueWait, fields }: Grant,
  ) {
    const task = (this.task = JSON.parse(fields.get('record')!) as TaskRecord);
    this.queueWait = queueWait;
    this.#memoSeal = task.retryOf && task.original ? seal.of(task.original) : seal;
    this.fields = fields;
  }

  /** Reads what the task has stored, less the waits that a retry has taken over. It must come before `input` and `memos`. */
  async load(): Promise<void> {
    const key = this.namespace.key('task', this.task.id);
    if (this.fields.size === 1)
      this.fields = await this.namespace.untilAnswered(() => this.reader.readAll(key));
    if (!this.task.oldWaits) return;
    await this.forget([...this.fields.keys()].filter((field) => !NOT_A_WAIT.test(field)));
    await this.run('forget', { fields: [], lastOfWaits: true });
  }

  /** Reads fields of one of the task's hashes anew. */
  read(hash: 'task' | 'items', fields: string[]): Promise<(string | null)[]> {
    const key = this.namespace.key(hash, this.task.id);
    return this.namespace.untilAnswered(() => this.reader.read(key, fields));
  }

  input(): TaskInput {
    const [own = '', caller] = (this.fields.get('input') ?? '').split(' ');
    const input = this.seal.open('input', own);
    return caller ? { ...input, ...this.seal.of(this.task.parent!).open('caller', caller) } : input;
  }

  /** The steps and checkpoints so far. */
  memos(): StoredMemo[] {
    const { createdAt, retryOf } = this.task;
    return [...this.fields]
      .filter(([field]) => field.startsWith('memo:'))
      .map(([memoId, sealed]) => {
        const { value, at } = this.#memoSeal.open('memo', sealed, memoId);
        if (!retryOf || (at ?? 0) > createdAt * TICKS) return [memoId, value];
        // A memo without a time may be of any.
        return [memoId, value, at ?? Number.MAX_SAFE_INTEGER];
      });
  }

  progress({ message, transferred, ...numbers }: Progress): Promise<Stop | undefined> {
    const progress = { ...numbers, message: this.#sealed(message) };
    return this.run('progress', { progress, transferred });
  }

  idle(waited?: number): Promise<void> {
    return this.run('idle', { waited });
  }

  async remember(
    memoId: string,
    value: unknown,
    mayStop?: boolean,
  ): Promise<Stop | 'over_quota' | undefined> {
    const { keepFailed, retryOf, lock } = this.task;
    const at = (keepFailed ?? retryOf) ? lock!.since * TICKS + ++this.#writes : undefined;
    const sealed = this.#memoSeal.seal('memo', { value, at }, memoId);
    const reply = await this.run<Stop | 'over_quota' | undefined>(
      'remember',
      { memoId, mayStop },
      sealed,
    );
    if (reply === 'over_quota') return reply;
    this.fields.set(memoId, sealed);
    this.advanced();
    return reply;
  }

  async forget(fields: string[]): Promise<Stop | undefined> {
    let stop: Stop | undefined;
    for (const page of pagesOf(fields, FORGET_PAGE, () => 1)) {
      stop = await this.run('forget', { fields: page });
      for (const field of page) this.fields.delete(field);
    }
    return stop;
  }

  /** One call at a time. */
  log(lines: LogLine[], output?: Output): Promise<void> {
    const sealed = lines.map((line) => this.seal.seal('log', line));
    return this.run('log', {
      lines: sealed,
      output: output && this.#sealedOutput(output),
      batch: newId().slice(0, 12),
    });
  }

  #sealedOutput({ text, dropped }: Output): { entry: string; position: number; line?: Sealed } {
    const end = (this.#printed ?? this.task.output?.position ?? 0) + dropped + text.length;
    this.#printed = end;
    const entry = OUTPUT_MARK + this.seal.seal('output', { text, end });
    return { entry, position: end, line: this.#sealed(statusLineOf(text)) };
  }

  /** A script has stored something new, and so has reset the count of errors in the record. */
  advanced(): void {
    if (!this.task.outcome) this.task.failures = 0;
  }

  finish(ending: Ending, { leaving, budget, seen = 0 }: FinishOptions): Promise<Finished> {
    const result = 'result' in ending ? ending.result : undefined;
    const args = {
      leaving,
      budget,
      seen,
      ending: ending.kind,
      final: ending.final,
      error: ending.label,
      delay: 'delay' in ending ? ending.delay : undefined,
      message: this.#sealed('message' in ending ? ending.message : undefined),
      outcomeUnknown: (result?.isError && diagnosticsIn(result).outcome === 'unknown') || undefined,
      resultBytes: 'bytes' in ending ? ending.bytes : undefined,
    };
    return this.run('finish', args, result && this.seal.seal('result', result));
  }

  /** Puts the task back in its queue, as if it had not been claimed. */
  release(): Promise<void> {
    return this.run('release', {});
  }

  cleaned(ending: 'succeeded' | 'failed' | 'handed_off', delay?: number): Promise<void> {
    return this.run('cleaned', { ending, delay });
  }

  /** Runs a script under this claim's fence. */
  run<Reply>(script: string, args: object, payload?: string): Promise<Reply> {
    const { fence, seal } = this;
    const quota = this.namespace.quotaOf(this.task.owner);
    return this.namespace.runWithRetry(
      script,
      Object.assign(args, { fence, keyId: seal.keyId, quota }),
      payload,
    );
  }

  #sealed(message: string | undefined): Sealed | undefined {
    return message === undefined ? undefined : this.seal.seal('message', message);
  }
}

import { messageOf } from '../../base/errors.js';
import { digest } from '../../base/id.js';
import { fromJson, toJson } from '../../base/json.js';
import { formatSize } from '../../base/quantity.js';
import type { Journal, StoredMemo } from '../../task/attempt.js';
import { LIMITS } from '../../task/limits.js';
import type { InternalCheckpoint } from '../../tool/context.js';
import { AbortReason, overRedisQuota, ToolContractError, wrongCall } from '../../tool/errors.js';
import { checkNow, type Schema } from '../../tool/schema.js';
import type { Control } from './control.js';

/** An `order` names the waits that gave their results while a step ran. For `given`, see `retrace`. */
export type MemoKind = 'step' | 'checkpoint' | 'order' | 'given';

/** `--keep-failed` adds these, at most one for each wait, so they do not count towards the tool's limits. */
const GIVEN = 'memo:given:';

interface Memo {
  json: string | undefined;
  durable?: Promise<void>;
}

/** What a task remembers from one attempt to the next: its steps' results and its checkpoints. */
export class Memos {
  /** Whether steps are running, other than those around the present code. */
  besideSteps = (): boolean => false;
  readonly #memos = new Map<string, Memo>();
  /** The inherited memos that this attempt has neither read nor written, each with its order. */
  readonly #unreached = new Map<string, number>();
  #dropping?: Promise<void>;
  #count = 0;
  #bytes = 0;

  constructor(
    stored: Iterable<StoredMemo>,
    private readonly journal: Pick<Journal, 'remember'>,
    private readonly control: Control,
    private readonly lenient: boolean = false,
  ) {
    for (const [memoId, value, inherited] of stored) {
      const json = toJson(value);
      this.#memos.set(memoId, { json });
      if (inherited) this.#unreached.set(memoId, inherited);
      if (memoId.startsWith(GIVEN)) continue;
      this.#count++;
      this.#bytes += bytesOf(json);
    }
  }

  /** A fresh copy, so that a tool which changes it does not change what it would be given again. */
  recall(kind: MemoKind, key: string): { value: unknown } | undefined {
    const memo = this.#reach(memoIdOf(kind, key));
    return memo && { value: fromJson(memo.json) };
  }

  async store(kind: MemoKind, key: string, value: unknown, mayStop = false): Promise<void> {
    this.control.assertCurrent();
    const memoId = memoIdOf(kind, key);
    const json = this.#encode(kind, key, value);
    const before = this.#reach(memoId);
    // Saving the same thing again is not progress, and must not keep a failing task alive.
    if (before && before.json === json) return before.durable;

    if (kind !== 'given') this.#checkLimits(kind, bytesOf(json), before);
    const durable = this.#write(memoId, fromJson(json), mayStop && !this.control.tracking);
    this.#memos.set(memoId, { json, durable });
    return durable;
  }

  /** Whether this is what is stored. Unlike `recall`, it does not count as reaching the memo. */
  holds(kind: MemoKind, key: string, value: unknown): boolean {
    return this.#memos.get(memoIdOf(kind, key))?.json === toJson(value);
  }

  /**
   * Drops the unreached memos from the first unreached `given` on. That one goes last, so that if
   * the worker dies partway, the next attempt drops the rest.
   */
  async dropUnreached(journal: Pick<Journal, 'forget'>): Promise<void> {
    const unreached = [...this.#unreached];
    const givens = unreached.flatMap(([memoId, order]) => (memoId.startsWith(GIVEN) ? order : []));
    const from = Math.min(Number.MAX_SAFE_INTEGER, ...givens);
    const stale = unreached.filter(([, order]) => order >= from);
    const memoIds = stale.toSorted(([, a], [, b]) => b - a).map(([memoId]) => memoId);
    if (memoIds.length === 0) return;
    for (const memoId of memoIds) this.#remove(memoId);
    await (this.#dropping = journal.forget(memoIds).then((stop) => this.control.applyStop(stop)));
  }

  checkpoint<T>(key: string, schema: Schema<unknown, T>): InternalCheckpoint<T> {
    if (!isKey(key) || typeof schema?.['~standard']?.validate !== 'function') {
      const mistake =
        "ctx.checkpoint needs a key and a schema, as in ctx.checkpoint('rows', z.number()).";
      throw this.control.recordMisuse(wrongCall(mistake));
    }
    const read = (value: unknown, problem: string, shown?: string): T => {
      const checked = checkNow(schema, value);
      if (checked.ok) return checked.value;
      throw this.control.recordMisuse(
        new ToolContractError(`${problem} "${key}": ${checked.problems}.`, shown),
      );
    };
    const memoId = memoIdOf('checkpoint', key);
    const stored = this.#memos.get(memoId);
    const stale = 'A checkpoint that an earlier attempt saved no longer fits its schema.';
    let last = stored && read(fromJson(stored.json), `${stale} It is`, stale);
    // The first save may only record that work is about to start, so the task is not preempted there.
    let advancing = false;
    const dropped = (): boolean => !this.#reach(memoId) && this.#dropping !== undefined;
    return {
      // Reading counts as reaching the memo. Until then a retry may drop it: see `retrace`.
      get value() {
        return dropped() ? undefined : last;
      },
      save: async (value: T, mayStop = advancing): Promise<void> => {
        advancing = true;
        // Checked as the next attempt will see it, so that a mismatch shows now and not after a crash.
        const restored = fromJson(this.#encode('checkpoint', key, value));
        const checked = read(restored, 'The value does not fit the schema of the checkpoint');
        await this.store('checkpoint', key, restored, mayStop && !this.besideSteps());
        last = checked;
      },
    };
  }

  #reach(memoId: string): Memo | undefined {
    this.#unreached.delete(memoId);
    return this.#memos.get(memoId);
  }

  #remove(memoId: string): void {
    if (!memoId.startsWith(GIVEN) && this.#memos.has(memoId)) {
      this.#count--;
      this.#bytes -= bytesOf(this.#memos.get(memoId)!.json);
    }
    this.#memos.delete(memoId);
    this.#unreached.delete(memoId);
  }

  async #write(memoId: string, value: unknown, mayStop: boolean): Promise<void> {
    // The removal runs in pages, and a later one could delete what is written here.
    if (this.#dropping) await this.#dropping;
    const stop = await this.journal.remember(memoId, value, mayStop);
    if (stop === 'over_quota') {
      this.#remove(memoId);
      throw overRedisQuota();
    }
    this.control.applyStop(stop);
    if (stop === 'lock_lost') throw new AbortReason(stop);
  }

  #encode(kind: MemoKind, key: string, value: unknown): string | undefined {
    try {
      return toJson(value, { whole: !this.lenient });
    } catch (error) {
      throw this.control.recordMisuse(
        new ToolContractError(
          `The ${kind} "${key}" is not JSON: ${messageOf(error)}.`,
          `The tool stopped partway, because a ${kind}'s value is not JSON. Effects already made are not undone.`,
        ),
      );
    }
  }

  #checkLimits(kind: MemoKind, bytes: number, replaced: Memo | undefined): void {
    const total = this.#bytes + bytes - bytesOf(replaced?.json);
    const over =
      (bytes > LIMITS.memoBytes && `${formatSize(LIMITS.memoBytes)} for one`) ||
      (total > LIMITS.memoBytesPerTask && `${formatSize(LIMITS.memoBytesPerTask)} a task`) ||
      (!replaced && this.#count >= LIMITS.memosPerTask && `${LIMITS.memosPerTask} a task`);
    if (over) {
      const message = `A ${kind} is over the limit of ${over}. Keep large data in ctx.files.`;
      throw this.control.recordMisuse(new ToolContractError(message, message));
    }
    this.#bytes = total;
    if (!replaced) this.#count++;
  }
}

/** In JavaScript any JSON value serves as a key, such as a loop's index. */
export function isKey(key: unknown): boolean {
  return key !== undefined && typeof key !== 'function';
}

export function memoIdOf(kind: MemoKind, key: string): string {
  return kind === 'given' ? GIVEN + key : `memo:${digest(kind, key)}`;
}

function bytesOf(json = ''): number {
  return Buffer.byteLength(json);
}

import { AsyncLocalStorage } from 'node:async_hooks';
import { ignore } from '../../base/errors.js';
import { ToolContractError, wrongCall } from '../../tool/errors.js';
import type { Control } from './control.js';
import { isKey, type Memos } from './memos.js';

/** The keys of the steps inside which the present code runs. */
const enclosing = new AsyncLocalStorage<{ steps: Steps; keys: string[] }>();

/** A step records at most this many of the waits that gave their results while it ran. */
const MAX_EARLIER_WAITS = 100;

/** The results that waits have given the tool. */
export interface Deliveries {
  /** Their ids, in order. Those of waits inside steps are left out, since no replay begins them. */
  readonly delivered: readonly string[];
  after(waitIds: string[]): Promise<void>;
}

/** `ctx.step`, and which steps are running. */
export class Steps {
  /** Called whenever a step begins or ends. */
  onChange?: () => void;
  /** Set if the task may be replayed, so that a race of a step and a wait keeps its winner. */
  deliveries?: Deliveries;
  readonly #used = new Set<string>();
  /** The steps that are running, each with how many waits it is awaiting. */
  readonly #working = new Map<string, { waits: number }>();

  constructor(
    private readonly memos: Memos,
    private readonly control: Control,
  ) {
    memos.besideSteps = () => this.#working.size > this.#enclosingKeys().length;
  }

  /** A task must not be parked now: an effect would be made and not be recorded. */
  get busy(): boolean {
    return [...this.#working.values()].some(({ waits }) => waits === 0);
  }

  async run(key: string, work: () => unknown): Promise<unknown> {
    this.control.assertCurrent();
    if (!isKey(key) || typeof work !== 'function') {
      // A promise in place of the function has no one else to handle its rejection.
      Promise.resolve(work).catch(ignore);
      const mistake = "ctx.step needs a key and a function, as in ctx.step('send', () => send()).";
      throw this.control.recordMisuse(wrongCall(mistake));
    }
    if (this.#used.has(key)) {
      const message = `Two steps have the key "${key}". In a loop, put the index in the key.`;
      throw this.control.recordMisuse(new ToolContractError(message));
    }
    if (!this.memos.recall('step', key) && this.control.reason) throw this.control.reason;
    this.#used.add(key);
    const earlierWaits = this.memos.recall('order', key)?.value as string[] | undefined;
    if (!this.memos.recall('step', key)) await this.#whileBusy(key, () => this.#perform(key, work));
    else if (earlierWaits) await this.#whileBusy(key, () => this.deliveries?.after(earlierWaits));
    return this.memos.recall('step', key)?.value;
  }

  /** Whether the present code runs inside a step. */
  get inside(): boolean {
    return this.#enclosingKeys().length > 0;
  }

  /** The steps around the present code do not count as busy, until the returned function is called. */
  suspendEnclosing(): () => void {
    const steps = this.#enclosingKeys().flatMap((key) => this.#working.get(key) ?? []);
    for (const step of steps) step.waits++;
    return () => steps.forEach((step) => step.waits--);
  }

  async #perform(key: string, work: () => unknown): Promise<void> {
    const delivered = this.deliveries?.delivered ?? [];
    const before = delivered.length;
    const value = await enclosing.run({ steps: this, keys: [...this.#enclosingKeys(), key] }, work);
    let noted = before;
    const noteOrder = async (): Promise<void> => {
      while (noted < delivered.length) {
        noted = delivered.length;
        await this.memos.store('order', key, delivered.slice(before, before + MAX_EARLIER_WAITS));
      }
    };
    await noteOrder();
    await this.memos.store('step', key, value, this.#working.size === 1);
    // The tool has not been given the value yet, so a result that came during that write is earlier too.
    await noteOrder();
  }

  async #whileBusy(key: string, work: () => Promise<void> | undefined): Promise<void> {
    this.#working.set(key, { waits: 0 });
    this.onChange?.();
    try {
      await work();
    } catch (error) {
      // The tool may try a failed step again.
      this.#used.delete(key);
      throw error;
    } finally {
      this.#working.delete(key);
      this.onChange?.();
    }
  }

  #enclosingKeys(): string[] {
    const store = enclosing.getStore();
    return store?.steps === this ? store.keys : [];
  }
}

import { LIMITS } from '../../task/limits.js';
import type { Answer, Question } from '../../task/question.js';
import type { ChildResult, Wait, WaitUpdate } from '../../task/wait.js';
import type { Clock } from './clock.js';

type ChildrenWait = Extract<Wait, { kind: 'children' }>;
type Resolve = (value?: unknown) => void;

/** A child that is ready to start, or the result that says why it cannot. */
export type Item = (() => Promise<ChildResult>) | ChildResult;

/** The world outside a simulated task. */
export interface Outside {
  clock: Clock;
  /** These two throw a `MissingScript` if the test has none, and any other error if it is wrong. */
  answer(question: Question): Answer;
  callback(wait: Extract<Wait, { kind: 'callback' }>): unknown;
  admit(tool: string, input: unknown): Promise<Item>;
}

/** The test has no answer or body for a key. That is a fault only if nothing else lets the task go on. */
export class MissingScript extends Error {}

/**
 * Plays the part of Redis for one task's waits. Answers, bodies and children come by a timer, so the
 * task is parked first, as it would be by anything that takes time.
 */
export class SimulatedWaits {
  /** How many have been resolved. */
  resolved = 0;
  /** By wait id, the open waits that the test has no script for. */
  readonly missing = new Map<string, MissingScript>();
  readonly #known = new Map<string, WaitUpdate>();
  readonly #timers: (() => void)[] = [];
  #opened = 0;
  #closed = false;

  constructor(
    private readonly outside: Outside,
    private readonly task: { id: string; deadline: number; resumable: boolean },
    private readonly onResolved: () => void,
  ) {}

  has(waitId: string): boolean {
    return this.#known.has(waitId);
  }

  /** `Journal.sync` for one attempt, which has been given the results of all but `open`. */
  async sync(waits: Wait[], open: Set<string>): Promise<WaitUpdate[]> {
    const updates: WaitUpdate[] = [];
    for (const wait of waits) {
      if (!this.has(wait.waitId)) await this.#open(wait);
      updates.push({ ...this.#known.get(wait.waitId)!, order: undefined, value: undefined });
      open.add(wait.waitId);
    }
    for (const waitId of open) {
      const known = this.#known.get(waitId)!;
      if (known.order !== undefined && open.delete(waitId)) updates.push(structuredClone(known));
    }
    return updates;
  }

  close(): void {
    this.#closed = true;
    for (const cancel of this.#timers) cancel();
  }

  async #open(wait: Wait): Promise<void> {
    const { outside, task } = this;
    const { waitId, fingerprint } = wait;
    const known: WaitUpdate = { waitId, fingerprint };
    this.#known.set(waitId, known);
    const resolve: Resolve = (value) => {
      if (this.#closed || known.order !== undefined) return;
      Object.assign(known, { order: ++this.resolved, value });
      this.missing.delete(waitId);
      this.onResolved();
    };

    if (wait.kind === 'question') {
      if (task.resumable) this.#play(waitId, () => outside.answer(wait.question), resolve);
      else resolve(outside.answer(wait.question));
    } else if (++this.#opened > LIMITS.waitsPerTask) {
      known.refused = 'too_many';
    } else if (wait.kind === 'sleep') {
      const { now } = outside.clock;
      const delay = wait.delay ?? wait.due! - Date.now() - now;
      if (now + delay >= task.deadline) known.refused = 'past_deadline';
      else this.#alarm(delay, resolve);
    } else if (wait.kind === 'callback') {
      known.url = `https://longhaul.invalid/callbacks/${task.id}.${waitId}`;
      this.#play(waitId, () => ({ ok: true, value: outside.callback(wait) }), resolve);
      if (wait.delay !== undefined) this.#alarm(wait.delay, () => resolve({ ok: false }));
    } else {
      await this.#openChildren(wait, known, resolve);
    }
  }

  #after(delay: number, fire: () => void): void {
    if (!this.#closed) this.#timers.push(this.outside.clock.after(delay, fire));
  }

  /** A time in the past fires at once, so the task is not parked. */
  #alarm(delay: number, fire: () => void): void {
    if (delay > 0) this.#after(delay, fire);
    else fire();
  }

  #play(waitId: string, script: () => unknown, resolve: Resolve): void {
    try {
      const value = script();
      this.#after(0, () => resolve(value));
    } catch (error) {
      if (!(error instanceof MissingScript)) throw error;
      this.missing.set(waitId, error);
    }
  }

  async #openChildren(wait: ChildrenWait, known: WaitUpdate, resolve: Resolve): Promise<void> {
    const results: ChildResult[] = [];
    const queue: [index: number, start: () => Promise<ChildResult>][] = [];
    let [left, bytes] = [wait.inputs.length, 0];
    const end = (index: number, result: ChildResult): void => {
      results[index] = result;
      bytes += Buffer.byteLength(JSON.stringify(result.ok ? result.value : result.error) ?? '') + 1;
      if (bytes > LIMITS.mapBytes) known.refused = 'results_too_large';
      if (--left === 0 || known.refused) resolve(results);
    };
    if (left === 0) resolve(results);
    for (const [index, input] of wait.inputs.entries()) {
      const item = await this.outside.admit(wait.tool, input);
      if (typeof item === 'function') queue.push([index, item]);
      else end(index, item);
    }

    const shared = queue.values();
    const runSome = async (): Promise<void> => {
      for (const [index, start] of shared) {
        if (this.#closed || known.refused) return;
        end(index, await start());
      }
    };
    this.#after(0, () => {
      for (let n = Math.min(wait.concurrency, queue.length); n > 0; n--) void runSome();
    });
  }
}

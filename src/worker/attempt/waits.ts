import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignore } from '../../base/errors.js';
import type { Journal } from '../../task/attempt.js';
import type { Wait, WaitUpdate } from '../../task/wait.js';
import type { Control } from './control.js';
import type { Deliveries, Steps } from './steps.js';
import { keyReused, waitChanged, waitRefused } from './wait-errors.js';
import { WatchedPromise } from './watched-promise.js';

/** A wait that the tool has begun. Each of these gives a new promise for the tool to await. */
export interface Begun {
  /** For when the wait has been stored. */
  opened<T>(read: (update: WaitUpdate) => T): Promise<T>;
  /** For when it has been resolved. */
  result<T>(read: (value: unknown) => T | Promise<T>): Promise<T>;
}

interface Entry {
  wait: Wait;
  opened: Deferred<WaitUpdate>;
  result: Deferred<unknown>;
  /** Whether the tool awaits its result. */
  awaited?: boolean;
  inStep: boolean;
  update?: WaitUpdate;
}

/** A replay of up to this many results costs too little to avoid. */
const CHEAP_REPLAY = 10;
/** For each result beyond those, a task waits this many milliseconds in its worker before it parks. */
const STAY_PER_RESULT = 20;

/**
 * An attempt's waits, of every kind. It gives the tool their results, in the order in which they
 * were first resolved, and parks the task when it has nothing left to do but wait.
 *
 * Only steps show that a tool is busy, so a tool that awaits a wait while no step runs is taken to
 * be idle. The exception is just after a result, while earlier waits are still open: the tool may
 * be waiting for the rest of a `Promise.all`, or may have gone on after a `Promise.race`. Nothing
 * tells which, and to park it would stop its work until the race's loser came. So it lingers: it
 * stays in its worker without a slot, and is parked once it has shown no sign of work for a while.
 *
 * A task with much to replay lingers for any wait. Otherwise a loop of n calls or short sleeps would be
 * parked n times, and would read n squared results.
 */
export class Waits implements Deliveries {
  readonly delivered: string[] = [];
  /** Awaited before the tool is given a wait's result, or a callback's URL. */
  beforeGiving?: (wait: Wait, update: WaitUpdate) => Promise<void>;
  readonly #all = new Map<string, Entry>();
  readonly #open = new Set<Entry>();
  #unsent: Wait[] = [];
  /** Resolved, and not yet given to the tool, in order. */
  readonly #resolved: Entry[] = [];
  /** Whether the tool has awaited a wait since it was last given a result. */
  #blocked = false;
  #stale = false;
  #running = false;
  #activeAt = 0;
  #deliveredCount = 0;
  #wake?: () => void;

  /** `linger` is in milliseconds. Without it the task is never parked, and waits in place. */
  constructor(
    private readonly steps: Steps,
    private readonly journal: Pick<Journal, 'sync'>,
    private readonly control: Control,
    private readonly linger?: (open: Wait[]) => number,
  ) {}

  /** A question may be asked twice under one key. Any other wait may not: in a loop, it would spin. */
  begin(wait: Wait): Begun {
    this.control.assertCurrent();
    this.control.signal.throwIfAborted();
    const known = this.#all.get(wait.waitId);
    if (known && wait.kind !== 'question') {
      throw keyReused(this.control, wait);
    }
    if (known && known.wait.fingerprint !== wait.fingerprint) throw waitChanged(this.control, wait);
    const entry = known ?? this.#add(wait);
    return {
      opened: (read) => this.#watched(entry.opened.promise, read),
      result: (read) => this.#watched(entry.result.promise, read, entry),
    };
  }

  /** Resolves once the tool has had the results of those of these waits that it awaits. */
  async after(waitIds: string[]): Promise<void> {
    await nextTurn();
    const awaited = waitIds
      .flatMap((waitId) => this.#all.get(waitId) ?? [])
      .filter((entry) => entry.awaited);
    await Promise.allSettled(awaited.map(({ result }) => result.promise));
    await nextTurn();
  }

  /** The tool has shown a sign of work outside a step. */
  noteActivity(): void {
    this.#activeAt = performance.now();
  }

  #add(wait: Wait): Entry {
    const entry: Entry = {
      wait,
      inStep: this.steps.inside,
      opened: deferred(),
      result: deferred(),
    };
    this.#all.set(wait.waitId, entry);
    this.#open.add(entry);
    this.#unsent.push(wait);
    this.#wake?.();
    if (!this.#running) void this.#run();
    return entry;
  }

  /** A wait that the tool has begun but does not await yet, or never will, must not park it. */
  #watched<In, Out>(
    source: Promise<In>,
    read: (value: In) => Out | Promise<Out>,
    entry?: Entry,
  ): Promise<Out> {
    return WatchedPromise.of(source.then(read), () => {
      // A step that itself waits cannot be waited for. If the task parks, the step is run again.
      const resume = this.steps.suspendEnclosing();
      source.then(resume, resume);
      if (entry && this.#open.has(entry)) entry.awaited = this.#blocked = true;
      this.#wake?.();
    });
  }

  async #run(): Promise<void> {
    const { control, steps } = this;
    const wake = (): void => this.#wake?.();
    // At once, even while a large map is still being stored.
    const abort = (): void => this.#rejectAll(control.reason);
    this.#running = true;
    control.onWake = () => {
      this.#stale = true;
      wake();
    };
    steps.onChange = () => {
      this.noteActivity();
      wake();
    };
    control.signal.addEventListener('abort', abort);
    try {
      // Each round first lets the tool run on, so that waits begun together are opened together.
      for (await nextTurn(); this.#open.size > 0 && !control.over; await nextTurn()) {
        if (this.#stale || this.#unsent.length > 0) await this.#sync();
        else await (this.#deliverNext() ?? this.#idle());
      }
    } catch (error) {
      this.#rejectAll(error);
    } finally {
      this.#running = false;
      control.signal.removeEventListener('abort', abort);
    }
  }

  async #sync(): Promise<void> {
    const waits = this.#unsent;
    [this.#unsent, this.#stale] = [[], false];
    const updates = await this.journal.sync(waits);
    if (typeof updates === 'string') return this.control.applyStop(updates);

    for (const update of updates) {
      const entry = this.#all.get(update.waitId)!;
      const { wait } = entry;
      if (!this.#open.has(entry)) continue;
      if (update.refused) this.#reject(entry, waitRefused(this.control, wait, update.refused));
      else if ((update.fingerprint ?? wait.fingerprint) !== wait.fingerprint)
        this.#reject(entry, waitChanged(this.control, wait));
      else if (update.order === undefined) await this.#announce(entry, update);
      else this.#resolved.push(Object.assign(entry, { update }));
    }
    this.#resolved.sort((a, b) => a.update!.order! - b.update!.order!);
  }

  async #announce(entry: Entry, update: WaitUpdate): Promise<void> {
    if (update.url) await this.beforeGiving?.(entry.wait, update);
    entry.opened.resolve(update);
  }

  /** One a turn, so that a race has the same winner on every replay. `undefined` if there is none. */
  #deliverNext(): Promise<void> | undefined {
    const index = this.#resolved.findIndex(({ awaited }) => awaited);
    return index < 0 ? undefined : this.#deliver(this.#resolved.splice(index, 1)[0]!);
  }

  async #deliver(entry: Entry): Promise<void> {
    if (this.beforeGiving) await this.beforeGiving(entry.wait, entry.update!);
    this.#close(entry);
    this.#deliveredCount++;
    if (!entry.inStep) this.delivered.push(entry.wait.waitId);
    entry.result.resolve(entry.update!.value);
  }

  /** Parks the task if it may, and otherwise waits for something to change. */
  async #idle(): Promise<void> {
    const { control, steps, linger } = this;
    const open = [...this.#open];
    const idle = !steps.busy && open.some(({ awaited }) => awaited);
    let timer: NodeJS.Timeout | undefined;
    if (idle && linger) {
      const waits = open.map(({ wait }) => wait);
      const stay = Math.min(linger(waits), this.#blocked ? this.#stayFor(waits) : Infinity);
      const left = this.#activeAt + stay - performance.now();
      if (left <= 0) return control.stop('parked');
      timer = setTimeout(() => this.#wake?.(), left).unref();
    }
    control.onWaiting?.(idle);
    await new Promise<void>((resolve) => (this.#wake = resolve));
    clearTimeout(timer);
  }

  #stayFor(open: Wait[]): number {
    const stay = Math.max(0, this.#deliveredCount - CHEAP_REPLAY) * STAY_PER_RESULT;
    const mayEndSoon = (wait: Wait): boolean => wait.kind !== 'sleep' || (wait.delay ?? 0) < stay;
    return open.some(mayEndSoon) ? stay : 0;
  }

  #close(entry: Entry): void {
    this.#open.delete(entry);
    this.#blocked = false;
    this.noteActivity();
    this.control.onWaiting?.(false);
  }

  #reject(entry: Entry, error: unknown): void {
    this.#close(entry);
    entry.opened.reject(error);
    entry.result.reject(error);
  }

  #rejectAll(error: unknown): void {
    for (const entry of this.#open) this.#reject(entry, error);
    this.#wake?.();
  }
}

interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

function deferred<T>(): Deferred<T> {
  const made = {} as Deferred<T>;
  made.promise = new Promise((resolve, reject) => Object.assign(made, { resolve, reject }));
  made.promise.catch(ignore);
  return made;
}

import { MAX_TIMER } from '../../task/timing.js';

interface Timer {
  due: number;
  fire(): void;
  /** It waits until no attempt is under way at all, and not only until all of them are idle. */
  last: boolean;
  real: NodeJS.Timeout;
}

/** Leaves a task time to park before what it waits for comes by the real clock. */
const MIN_TIMER = 100;

/**
 * The time of one `runTool`. Whenever no tool has anything to do, it jumps to the next timer, so a
 * week's sleep takes no time. Timers also fire by the real clock, for a tool that is never idle.
 */
export class Clock {
  /** In milliseconds from the start. */
  now = 0;
  readonly #timers = new Set<Timer>();
  /** Each attempt that is under way, and whether it is idle. */
  readonly #attempts = new Map<object, boolean>();
  #checking = false;

  /** Returns the way to cancel it. */
  after(delay: number, fire: () => void, last = false): () => void {
    const fireInOrder = (): void => {
      while (this.#timers.has(timer)) this.#fire(this.#next()!);
    };
    const realDelay = Math.min(Math.max(delay, MIN_TIMER), MAX_TIMER);
    const real = setTimeout(() => afterTwoTurns(fireInOrder), realDelay);
    const timer: Timer = { due: this.now + delay, fire, last, real };
    this.#timers.add(timer);
    this.#checkSoon();
    return () => {
      clearTimeout(real);
      this.#timers.delete(timer);
    };
  }

  report(attempt: object, state: 'busy' | 'idle' | 'over'): void {
    if (state === 'over') this.#attempts.delete(attempt);
    else this.#attempts.set(attempt, state === 'idle');
    this.#checkSoon();
  }

  #checkSoon(): void {
    if (this.#checking) return;
    this.#checking = true;
    afterTwoTurns(() => this.#check());
  }

  #check(): void {
    this.#checking = false;
    if ([...this.#attempts.values()].includes(false)) return;
    const next = this.#next();
    if (next && !(next.last && this.#attempts.size > 0)) this.#fire(next);
  }

  #next(): Timer | undefined {
    let next: Timer | undefined;
    for (const timer of this.#timers) if (!next || timer.due < next.due) next = timer;
    return next;
  }

  #fire(timer: Timer): void {
    clearTimeout(timer.real);
    this.#timers.delete(timer);
    this.now = Math.max(this.now, timer.due);
    timer.fire();
    this.#checkSoon();
  }
}

/** By then an attempt has had its own turn: to say that it has been woken, or to park. */
function afterTwoTurns(act: () => void): void {
  setImmediate(() => setImmediate(act));
}

import { ignore } from '../../base/errors.js';
import type { Stop } from '../../task/attempt.js';
import { AbortReason, type ToolContractError } from '../../tool/errors.js';

/** Lets whoever runs an attempt stop it, and learn when it is waiting. It owns `ctx.signal`. */
export class Control {
  /** Why the tool was told to stop, and when. The first reason stands. */
  reason?: AbortReason;
  stoppedAt = 0;
  /** A rule that the tool broke. It fails the task even if the tool catches it. */
  misuse?: ToolContractError;
  /** Called when one of the tool's waits may have been resolved. */
  onWake?: () => void;
  /** Called as the tool begins and ends a wait in its worker, for which it needs no slot. */
  onWaiting?: (waiting: boolean) => void;
  /** Whether the tool was still running when the attempt ended without it. */
  abandoned = false;

  #controller?: AbortController;
  #timer?: NodeJS.Timeout;
  #giveUp?: () => void;
  #over = false;
  #ending?: AbortController;
  #tracked?: Set<Promise<unknown>>;

  /** `timeoutMs` is how long a tool may run on after its signal. */
  constructor(private timeoutMs: number) {}

  /** Made on first use: many tools never look at it, and an AbortController is slow to make. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.reason) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  /** Fires the signal. A later call can still shorten the timeout. */
  stop(kind: AbortReason['kind'], timeoutMs = this.timeoutMs): void {
    if (this.#over || (this.reason && timeoutMs >= this.timeoutMs)) return;
    this.timeoutMs = timeoutMs;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#giveUp?.(), timeoutMs);
    if (this.reason) return;
    this.reason = new AbortReason(kind);
    this.stoppedAt = performance.now();
    this.#controller?.abort(this.reason);
  }

  /** Acts on Redis's reply to a write. */
  applyStop(stop: Stop | undefined): void {
    const known = stop === 'cancelled' || stop === 'timed_out' || stop === 'preempted';
    if (stop) this.stop(known ? stop : 'lock_lost');
  }

  /** Records the misuse and returns it, to be thrown. */
  recordMisuse(misuse: ToolContractError): ToolContractError {
    this.misuse ??= misuse;
    return misuse;
  }

  /** What a tool left running must not write into a later attempt, or into the cleanup. */
  assertCurrent(): void {
    if (this.#over) throw this.reason ?? new Error('The attempt has ended; await all of its work.');
  }

  get over(): boolean {
    return this.#over;
  }

  /** Whether any work that `track` was given is under way. */
  get tracking(): boolean {
    return Boolean(this.#tracked?.size);
  }

  /** For work that must not outlive the attempt. Its signal also fires when the tool returns. */
  track<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.assertCurrent();
    this.#ending ??= new AbortController();
    const working = work(AbortSignal.any([this.signal, this.#ending.signal]));
    const settled: Promise<unknown> = working
      .catch(ignore)
      .then(() => this.#tracked!.delete(settled));
    (this.#tracked ??= new Set()).add(settled);
    return working;
  }

  /** Settles as `work` does, unless it outlasts its signal by more than the timeout. */
  async supervise<T>(work: () => Promise<T>): Promise<T> {
    try {
      if (this.reason) throw this.reason;
      return await new Promise<T>((resolve, reject) => {
        this.#giveUp = () => {
          this.abandoned = true;
          reject(this.reason);
        };
        work().then(resolve, reject);
      });
    } finally {
      this.#over = true;
      clearTimeout(this.#timer);
      this.#ending?.abort();
      if (this.#tracked && !this.abandoned) await Promise.all(this.#tracked);
    }
  }
}

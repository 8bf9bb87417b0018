import type { InternalDetail, Progress, Transferred } from '../../task/attempt.js';
import { asMessage } from '../../task/result.js';
import type { ToolContext } from '../../tool/context.js';

const BURST = 5;
const INTERVAL = 250;
/** The rate is taken over about this long, and not over less than the minimum. */
const RATE_WINDOW = 10_000;
const MIN_RATE_WINDOW = 400;

/** Turns any number of `ctx.progress` calls into a few writes a second, the latest always last. */
export class ProgressThrottle {
  #pending?: Progress;
  /** Kept apart from `#pending`, which a report about something else replaces. */
  readonly #transferred = new Map<string, Transferred>();
  #tokens = BURST;
  #refilledAt = performance.now();
  #inFlight = 0;
  #timer?: NodeJS.Timeout;
  #samples: { at: number; done: number }[] = [];
  #closed = false;

  constructor(private readonly write: (progress: Progress) => Promise<void>) {}

  readonly report: ToolContext['progress'] = (done, total, detail) => {
    // A division by zero in a tool's arithmetic is no reason to lose hours of its work.
    if (this.#closed || !Number.isFinite(done)) return;
    const { message, unit, bytes, ofChildren, transfer }: InternalDetail =
      typeof detail === 'object' ? (detail ?? {}) : { message: detail };
    this.#pending = {
      done,
      total: Number.isFinite(total) ? total : undefined,
      message,
      unit,
      bytes,
      ofChildren,
    };
    if (Number.isSafeInteger(transfer?.bytes)) this.#transferred.set(transfer!.id, transfer!);
    if (transfer?.final) this.#send();
    else if (!this.#timer) this.#sendIfAllowed();
  };

  /** Writes what is pending, ahead of whatever the caller writes next. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#send();
  }

  #sendIfAllowed(): void {
    const now = performance.now();
    this.#tokens = Math.min(BURST, this.#tokens + (now - this.#refilledAt) / INTERVAL);
    this.#refilledAt = now;
    this.#timer = undefined;
    // While Redis is away, writes go unanswered, and must not pile up.
    if (this.#tokens >= 1 && this.#inFlight < BURST) {
      this.#tokens--;
      this.#send();
    } else {
      const wait = this.#tokens < 1 ? (1 - this.#tokens) * INTERVAL : INTERVAL;
      this.#timer = setTimeout(() => this.#sendIfAllowed(), Math.ceil(wait));
    }
  }

  #send(): void {
    const progress = this.#pending;
    if (!progress) return;
    this.#pending = undefined;
    this.#inFlight++;
    const message = typeof progress.message === 'string' ? asMessage(progress.message) : undefined;
    const transferred = this.#transferred.size > 0 ? [...this.#transferred.values()] : undefined;
    this.#transferred.clear();
    void this.write({
      ...progress,
      message,
      transferred,
      rate: this.#rateAt(progress.done),
    }).finally(() => this.#inFlight--);
  }

  #rateAt(done: number): number | undefined {
    const at = performance.now();
    if (done < (this.#samples.at(-1)?.done ?? 0)) this.#samples = [];
    this.#samples.push({ at, done });
    while (this.#samples.length > 2 && at - this.#samples[0]!.at > RATE_WINDOW) {
      this.#samples.shift();
    }
    const first = this.#samples[0]!;
    const rate = ((done - first.done) * 1000) / (at - first.at);
    return at - first.at >= MIN_RATE_WINDOW && Number.isFinite(rate) ? rate : undefined;
  }
}

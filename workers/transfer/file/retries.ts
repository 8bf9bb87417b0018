import { z } from 'zod';
import { RetryLater, type ToolContext, ToolError } from '../../../src/index.js';
import { classified, failure, TransientError } from '../failures.js';

const MAX_WAIT = 15 * 60_000;
const MAX_BACKOFF = 60_000;
/** A host that has never answered is more likely wrong than down. */
const RETRIES_WITHOUT_CONTACT = 2;
/** How long others wait for the one file that finds out whether a host is back. */
const PROBE_TIME = 1000;
const SHORT_PAUSES = 3;
const MAX_HOSTS = 1000;

/** How one file's tries have gone. */
export const TRIES = z.object({
  /** Failures since it last got further. */
  inARow: z.number(),
  furthest: z.number(),
  restarts: z.number().default(0),
});
export type Tries = z.infer<typeof TRIES>;

export function firstTry(): Tries {
  return { inARow: 0, furthest: 0, restarts: 0 };
}

/** Progress counts from the last time that the file had to start again from zero. */
export function advance(tries: Tries, bytes: number, restarts = 0): void {
  if (bytes > tries.furthest || restarts > tries.restarts)
    Object.assign(tries, { inARow: 0, furthest: bytes, restarts });
}

/** Returns the error if a retry may help, and otherwise throws it. */
export function asTransient(
  thrown: unknown,
  ctx: Pick<ToolContext, 'signal' | 'log' | 'taskId'>,
): TransientError {
  ctx.signal.throwIfAborted();
  const error = classified(thrown);
  if (error instanceof TransientError) return error;
  if (error instanceof ToolError || (error as Error | undefined)?.name === 'AbortError')
    throw error;
  ctx.log.error({ err: error }, 'A transfer failed on this side');
  const message = `The worker or its file store failed; its log has the cause under task ${ctx.taskId}.`;
  return new TransientError('store_error', message);
}

/** Counts a failure, and returns how long to wait. After too many in a row, it throws a tool error. */
export function waitAfter(
  error: TransientError,
  tries: Tries,
  retries: number,
  contacted: boolean,
): number {
  const neverAnswered =
    !contacted && tries.furthest === 0 && /^(unknown_host|unreachable)$/.test(error.kind);
  if (tries.inARow >= Math.min(retries, neverAnswered ? RETRIES_WITHOUT_CONTACT : Infinity))
    throw givenUp(error, tries.inARow + 1);
  const wait = error.retryAfter || backoff(tries.inARow);
  tries.inARow++;
  return Math.min(wait, MAX_WAIT);
}

function backoff(failures: number): number {
  return Math.ceil(Math.min(1000 * 2 ** failures, MAX_BACKOFF) * (1 + Math.random() / 4));
}

function givenUp({ kind, message }: TransientError, tries: number): ToolError {
  const count = tries > 1 ? ` Gave up after ${tries} tries.` : '';
  return failure(kind, message + count, 'Check the address, or try again later.');
}

/**
 * Runs one attempt at a transfer, which calls `advanced` as it gets further. After a transient error
 * it throws `RetryLater`, so the task waits without a slot. `contacted` says that its hosts have answered before.
 */
export async function retried<T>(
  ctx: ToolContext,
  key: string,
  retries: number,
  attempt: (advanced: (bytes: number, restarts?: number) => void) => Promise<T>,
  contacted = false,
): Promise<T> {
  const saved = ctx.checkpoint(`setbacks ${key}`, TRIES);
  const tries = { ...(saved.value ?? firstTry()) };
  try {
    return await attempt((bytes, restarts) => advance(tries, bytes, restarts));
  } catch (thrown) {
    const error = asTransient(thrown, ctx);
    const wait = waitAfter(error, tries, retries, contacted);
    await saved.save(tries);
    throw new RetryLater(wait, error.message, { kind: error.kind });
  }
}

interface Outage {
  /** The files that have failed since any succeeded. */
  failures: number;
  /** How often requests to the host have been paused. */
  pauses: number;
  pausedAt: number;
  until: number;
  error: TransientError;
  /** By batch, when it may next try a host that has been given up on: never, once that has failed. */
  lastTries: Map<string, number>;
}

/**
 * What one worker knows of the hosts of one copy. A host that says 429, or fails several files in a
 * row, is paused. One file then finds out whether it is back, and the others spend no tries.
 */
export class Hosts {
  readonly #outages = new Map<string, Outage>();
  readonly #answered = new Set<string | undefined>();

  constructor(private readonly retries: number) {}

  /** How long a file is to wait for this host, and why. It throws once the host has been given up on. */
  waitFor(
    host: string,
    batch: string,
    now: number,
  ): { wait: number; error: TransientError } | undefined {
    const outage = this.#outages.get(host);
    if (!outage?.pauses) return undefined;
    const { until, pauses, error, lastTries } = outage;
    if (pauses <= this.retries) {
      if (now >= until) return void (outage.until = now + PROBE_TIME);
      return { wait: Math.ceil(until - now), error };
    }
    // The fault may be in neighbouring files and not in the host, so each batch tries one of its own.
    const next = lastTries.get(batch) ?? now;
    if (next === Infinity) throw givenUp(error, pauses);
    if (now >= next) return void lastTries.set(batch, now + PROBE_TIME);
    return { wait: Math.ceil(next - now), error };
  }

  /** `startedAt` is when the file was asked for. A request from before the pause does not end it. */
  answered(host: string, startedAt: number): void {
    if (this.#answered.size < MAX_HOSTS) this.#answered.add(host);
    if (startedAt >= (this.#outages.get(host)?.pausedAt ?? Infinity)) this.#outages.delete(host);
  }

  hasAnswered(host: string | undefined): boolean {
    return this.#answered.has(host);
  }

  failed(host: string, batch: string, error: TransientError, startedAt: number, now: number): void {
    const outage = this.#outages.get(host) ?? {
      failures: 0,
      pauses: 0,
      pausedAt: 0,
      until: 0,
      lastTries: new Map<string, number>(),
      error,
    };
    this.#outages.set(host, outage);
    if (outage.pauses > this.retries) return void outage.lastTries.set(batch, Infinity);
    const limited = error.kind === 'rate_limited';
    if (startedAt < outage.pausedAt || (++outage.failures < 3 && !limited)) return;
    // A Retry-After may apply to only one file, so the first pauses are short.
    const asked = Math.min(error.retryAfter || Infinity, MAX_WAIT);
    const obeyed = outage.pauses >= SHORT_PAUSES && error.retryAfter;
    const wait = obeyed ? asked : Math.min(asked, backoff(outage.pauses));
    Object.assign(outage, { pauses: outage.pauses + 1, pausedAt: now, until: now + wait, error });
  }
}

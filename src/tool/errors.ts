import type { JsonObject } from '../base/json.js';
import { type Duration, formatDuration, parseDuration } from '../base/quantity.js';
import { sourceLine } from '../base/source-line.js';
import { countsOf, type FailureCounts } from '../task/error-label.js';
import { DEFAULT_NEXT_STEP, type Diagnostics, type Failure } from '../task/result.js';

// A tools module may have loaded its own copy of this package, so `instanceof` goes by a mark.
const TOOL_ERROR = Symbol.for('longhaul.ToolError');
const RETRY_LATER = Symbol.for('longhaul.RetryLater');
const CONTRACT_ERROR = Symbol.for('longhaul.ToolContractError');

function isMarked(value: unknown, mark: symbol): boolean {
  return typeof value === 'object' && value !== null && mark in value;
}

export interface ToolErrorOptions {
  /** A stable word for the kind of failure, such as `not_found`. Default `tool_error`. */
  kind?: string;
  /** `unknown` if the effect may have happened all the same. Default `failed`. */
  outcome?: 'failed' | 'unknown';
  /** What the model or its user can do about it. */
  nextStep?: string;
  /** How many of its files, rows or the like have failed, by kind. An operator sees these. */
  counts?: FailureCounts;
  /** Never shown to the client. */
  cause?: unknown;
}

/**
 * Ends the task with an error that the model is shown. It is never retried.
 * The text of any other exception stays in the worker's log.
 */
export class ToolError extends Error {
  override readonly name: string = 'ToolError';
  readonly diagnostics: Diagnostics;
  /** From `ctx.call` or the client: the tool's `structuredContent`, if it has more than `diagnostics`. */
  declare readonly result?: JsonObject;

  constructor(message: string, options: ToolErrorOptions = {}) {
    super(message, 'cause' in options ? { cause: options.cause } : undefined);
    const { kind = 'tool_error', outcome = 'failed' } = options;
    const { nextStep = DEFAULT_NEXT_STEP } = options;
    const counts = countsOf(options.counts);
    this.diagnostics = { kind, outcome, message, nextStep, ...(counts && { counts }) };
    Object.defineProperty(this, TOOL_ERROR, { value: true });
  }
}

/** What the caller of a tool that has failed throws. */
export function toolErrorOf({ result, ...diagnostics }: Failure): ToolError {
  return Object.assign(new ToolError(diagnostics.message, diagnostics), result && { result });
}

/** Puts a resumable task back for a while, and frees its slot. It spends no attempt. */
export class RetryLater extends Error {
  override readonly name: string = 'RetryLater';
  /** In milliseconds. */
  readonly delay: number;
  readonly kind?: string;

  /**
   * `when` is how long to wait, or until when. The client is shown `message` meanwhile, and an
   * operator `kind`: a stable word for the cause, such as `rate_limited`.
   */
  constructor(when: Duration | Date, message?: string, options: { kind?: string } = {}) {
    const ms = delayOf(when);
    super(message ?? `The tool asked to wait ${formatDuration(ms)}.`);
    this.delay = ms;
    this.kind = options.kind;
    Object.defineProperty(this, RETRY_LATER, { value: true });
  }
}

function delayOf(when: Duration | Date): number {
  try {
    return parseDuration(when instanceof Date ? Math.max(when.getTime() - Date.now(), 0) : when);
  } catch {
    throw wrongCall('RetryLater needs a duration, such as "30s", or a valid Date.');
  }
}

export function isToolError(error: unknown): error is ToolError {
  return isMarked(error, TOOL_ERROR);
}

export function isRetryLater(error: unknown): error is RetryLater {
  return isMarked(error, RETRY_LATER);
}

/** `problems` ends with its own full stop or question mark. */
export function invalidArguments(problems: string): ToolError {
  return new ToolError(`Invalid arguments: ${problems}`, {
    kind: 'invalid_arguments',
    nextStep: 'Correct the arguments and call the tool again.',
  });
}

/** For a write that would take the owner past its share of Redis. */
export function overRedisQuota(): ToolError {
  return new ToolError('Your tasks take too much room in Redis (--max-redis-bytes-per-owner).', {
    kind: 'quota_exceeded',
    outcome: 'unknown',
    nextStep: 'Let tasks end and expire, or ask the operator to raise the limit.',
  });
}

/** A tool broke a rule of its context. Trying again cannot help, so the task fails at once. */
export class ToolContractError extends Error {
  override readonly name = 'ToolContractError';

  /** `shown` tells the client why; it must hold nothing of the task's data. */
  constructor(
    message: string,
    readonly shown?: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    Object.defineProperty(this, CONTRACT_ERROR, { value: true });
  }
}

export function isContractError(error: unknown): error is ToolContractError {
  return isMarked(error, CONTRACT_ERROR);
}

/** For wrong arguments. Call it before any `await`, while the tool's line is still on the stack. */
export function wrongCall(mistake: string): ToolContractError {
  const line = sourceLine(new Error());
  return new ToolContractError(
    line ? `${mistake} The call is at ${line}.` : mistake,
    `The tool has a mistake: ${mistake}`,
  );
}

/** An error that a tool's function returns means what it would if it had been thrown. */
export function throwIfError<T>(returned: T): T {
  if (returned instanceof Error) throw returned;
  return returned;
}

/**
 * The process that did a tool's work has died, and its worker has not. The task is `interrupted`,
 * unless it may be run again. The message is shown to the client.
 */
export class WorkLost extends Error {
  override readonly name = 'WorkLost';
}

const ABORT_MESSAGES = {
  cancelled: 'The task was cancelled.',
  timed_out: 'The task timed out.',
  shutdown: 'The worker is shutting down.',
  lock_lost: 'This worker has lost its lock on the task.',
  preempted: 'The task gives its slot to another call, and will continue later.',
  parked: 'The task is parked until what it waits for has come.',
} as const;

/** `signal.reason` when Longhaul stops a tool. */
export class AbortReason extends Error {
  override readonly name = 'AbortError';

  constructor(readonly kind: keyof typeof ABORT_MESSAGES) {
    super(ABORT_MESSAGES[kind]);
  }
}

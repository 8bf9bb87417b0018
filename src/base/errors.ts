/** Why a request was turned away; the `reason` label of the rejection counter. */
export const REFUSAL_REASONS = [
  'invalid_arguments',
  'idempotency_conflict',
  'too_large',
  'max_tasks',
  'max_tasks_per_owner',
  'max_streams_per_owner',
  'max_schedules_per_owner',
  'max_redis_bytes_per_owner',
  'rate_limit',
  'redis_memory',
  'scope',
] as const;
export type RefusalReason = (typeof REFUSAL_REASONS)[number];

/** A request that was turned away, having changed nothing. The message is for the caller. */
export class Refusal extends Error {
  override readonly name = 'Refusal';

  constructor(
    readonly reason: RefusalReason,
    message: string,
    /** Set where the same request may be admitted later. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

/** An error for a person: what is wrong, then what to do about it. The message is both. */
class ExplainedError extends Error {
  constructor(
    readonly reason: string,
    readonly fix: string = '',
    options?: ErrorOptions,
  ) {
    super(fix ? `${reason} ${fix}` : reason, options);
  }
}

/** Redis, or a record in it, cannot be read now. The message is safe to show a caller. */
export class Unavailable extends ExplainedError {
  override readonly name = 'Unavailable';
  /** Set when the cause is a Redis outage. Clients get it as the error's `data.reason`. */
  readonly outage?: 'redis_unavailable';
}

/** Something in a request is wrong, and nothing has changed. The message is for the caller. */
export class InvalidRequest extends Error {
  override readonly name = 'InvalidRequest';
}

/** A mistake in how Longhaul was set up. */
export class SetupError extends ExplainedError {
  override readonly name = 'SetupError';
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): unknown {
  return typeof error === 'object' && error !== null && 'code' in error ? error.code : undefined;
}

/** For `.catch(ignore)`, where dropping the error is meant. */
export function ignore(): void {}

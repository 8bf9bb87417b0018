import { InvalidRequest, Refusal, Unavailable } from '../../base/errors.js';
import { newId } from '../../base/id.js';
import type { Log } from '../../base/log/logger.js';
import { CODES, objectAt, RpcError } from '../../base/net/json-rpc.js';
import type { Telemetry } from '../../task/telemetry.js';
import { errorResult, type ToolResult } from '../../task/result.js';
import { MissingScopes } from '../../tool/admit.js';
import { isToolError } from '../../tool/errors.js';
import { ScheduleNotFound } from '../tasks/schedule-service.js';
import { NotRetryable } from '../tasks/retry-task.js';
import { TaskNotFound, type TaskSnapshot } from '../tasks/snapshot.js';

/** What a client is told of an exception. The text of an unexpected one goes to the log alone. */
export function toRpcError(
  error: unknown,
  { log, telemetry }: { log: Log; telemetry: Telemetry },
): RpcError {
  if (error instanceof RpcError) {
    const tooLarge = objectAt(error.detail.data)?.reason === 'too_large';
    if (tooLarge) telemetry.emit('rejected', { reason: 'too_large' });
    return error;
  }
  if (error instanceof TaskNotFound || error instanceof ScheduleNotFound) {
    return new RpcError(CODES.invalidParams, error.message, { data: { reason: 'not_found' } });
  }
  if (error instanceof NotRetryable) {
    return new RpcError(CODES.invalidParams, error.message, { data: { reason: error.reason } });
  }
  if (error instanceof InvalidRequest) return new RpcError(CODES.invalidParams, error.message);
  // This must not look like "not found": on -32602 a host stops asking for the task.
  if (error instanceof Unavailable) {
    const data = error.outage && { reason: error.outage };
    return new RpcError(CODES.internalError, error.message, { data });
  }
  if (error instanceof Refusal) {
    telemetry.emit('rejected', { reason: error.reason });
    return fromRefusal(error);
  }
  const reference = newId();
  log.error({ err: error, reference }, 'A request failed unexpectedly');
  return new RpcError(CODES.internalError, `Internal error. Look up ${reference} in the log.`);
}

function fromRefusal(refusal: Refusal): RpcError {
  const { reason, message, retryAfterMs } = refusal;
  if (refusal instanceof MissingScopes) {
    const data = { reason, scopes: refusal.required };
    return new RpcError(CODES.refused, message, { status: 403, data });
  }
  if (retryAfterMs === undefined) {
    return new RpcError(CODES.invalidParams, message, { data: { reason } });
  }
  // Clients show a JSON-RPC error to their model, and treat an HTTP error as a broken server.
  return new RpcError(CODES.refused, message, {
    status: reason === 'rate_limit' ? 429 : undefined,
    headers: { 'retry-after': String(Math.ceil(retryAfterMs / 1000)) },
    data: { reason, retryAfterMs },
  });
}

/** The error of a task that has ended without a result. A host shows its model only the message. */
export function errorOfTask({ id: taskId, record, statusMessage }: TaskSnapshot): RpcError {
  const data = { taskId, outcome: record.outcome };
  return new RpcError(CODES.internalError, statusMessage, { data });
}

/** A `ToolError` from before any task exists is a result like any other tool error. */
export async function orToolError<T>(work: Promise<T>): Promise<T | ToolResult> {
  try {
    return await work;
  } catch (error) {
    if (isToolError(error)) return errorResult(error.diagnostics);
    throw error;
  }
}

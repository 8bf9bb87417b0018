import { isJsonObject } from '../base/json.js';
import { CODES, type RpcErrorBody } from '../base/net/json-rpc.js';

/** The kinds that may pass by themselves, and after which a request is sent again. */
const TRANSIENT = ['unreachable', 'unavailable', 'redis_unavailable', 'rate_limit', 'cleaning_up'];

/** A request that did not succeed. It says nothing of how a task ended: that is a `ToolError`. */
export class ClientError extends Error {
  override readonly name = 'ClientError';
  /** The task that the request was about. It goes on, and `client.task` finds it again. */
  taskId?: string;
  /** The milliseconds that a `Retry-After` header has asked to wait. */
  retryAfter?: number;

  /** `kind` is a stable word, such as `unreachable` or `not_found`. */
  constructor(
    readonly kind: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function isTransient(error: unknown): error is ClientError {
  return error instanceof ClientError && TRANSIENT.includes(error.kind);
}

export function fromRpcError({ code, message, data }: RpcErrorBody): ClientError {
  const kinds: Partial<Record<number, string>> = {
    [CODES.methodNotFound]: 'unsupported',
    [CODES.invalidParams]: 'invalid_request',
    [CODES.headerMismatch]: 'header_mismatch',
  };
  const reason = isJsonObject(data) && data.reason;
  return new ClientError(typeof reason === 'string' ? reason : (kinds[code] ?? 'failed'), message);
}

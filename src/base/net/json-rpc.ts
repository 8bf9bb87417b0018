import { isJsonObject, type JsonObject } from '../json.js';
import { VERSION } from '../version.js';

export type RequestId = string | number;

export interface RpcNotification {
  jsonrpc: '2.0';
  method: string;
  params?: JsonObject;
}

export interface RpcRequest extends RpcNotification {
  id: RequestId;
}

export interface RpcErrorBody {
  code: number;
  message: string;
  data?: unknown;
}

/** An error has no `id` if its request's could not be read: MCP's schema does not admit `null`. */
export type RpcResponse = { jsonrpc: '2.0'; id?: RequestId } & (
  { result: object } | { error: RpcErrorBody }
);

export type RpcMessage = RpcRequest | RpcNotification | RpcResponse;

export const CODES = {
  parseError: -32700,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internalError: -32603,
  /** Turned away by the server: a limit, a credential, a session. */
  refused: -32000,
  /** Until 2025-11-25. Later versions use `invalidParams`. */
  resourceNotFound: -32002,
  headerMismatch: -32020,
  missingCapability: -32021,
  unsupportedVersion: -32022,
  notFound: -32023,
  forbidden: -32024,
  resourceExhausted: -32025,
  callbackEndpointError: -32027,
  requestCancelled: -32800,
} as const;

export const SERVER_INFO = { name: 'longhaul', version: VERSION };

/** An error as a client is to see it. `status` is for HTTP, where it is not 200. */
export class RpcError extends Error {
  override readonly name = 'RpcError';

  constructor(
    readonly code: number,
    message: string,
    readonly detail: { data?: unknown; status?: number; headers?: Record<string, string> } = {},
  ) {
    super(message);
  }

  responseTo(id?: RequestId): RpcResponse {
    const { code, message, detail } = this;
    return { jsonrpc: '2.0', id, error: { code, message, data: detail.data } };
  }
}

export function notification(method: string, params: JsonObject): RpcNotification {
  return { jsonrpc: '2.0', method, params };
}

export function isRequest(message: RpcMessage): message is RpcRequest {
  return 'method' in message && 'id' in message;
}

/** The id to answer under, for a body that may be anything. */
export function idOf(body: unknown): RequestId | undefined {
  const id = isJsonObject(body) && 'method' in body ? body.id : undefined;
  return typeof id === 'string' || typeof id === 'number' ? id : undefined;
}

export function metaOf({ params }: RpcNotification): JsonObject {
  return isJsonObject(params?._meta) ? params._meta : {};
}

/** The object at a path of objects, if there is one. A capability declared as `true` is none. */
export function objectAt(root: unknown, ...path: string[]): JsonObject | undefined {
  const found = path.reduce((at, name) => (isJsonObject(at) ? at[name] : undefined), root);
  return isJsonObject(found) ? found : undefined;
}

import { type JSONRPCMessage, parseJSONRPCMessage } from '@modelcontextprotocol/client';
import { isJsonObject, type JsonObject } from '../../src/base/json.js';
import { CODES, type RpcErrorBody } from '../../src/base/net/json-rpc.js';

/** Far above any result that is kept, so that a large one is refused with its reason. */
export const MAX_MESSAGE: number = 256 * 1024 * 1024;

const MESSAGE_START = /\{\s*"(?:jsonrpc|id|result|error|method)"/;

/** Splits text that comes in pieces into lines, each with the character that ends it. */
export class Lines {
  #unended = '';

  push(text: string): string[] {
    const lines = text.match(/[^\r\n]*[\r\n]|[^\r\n]+/g) ?? [];
    const rest = /[\r\n]/.test(text.at(-1) ?? '') ? '' : (lines.pop() ?? '');
    if (lines.length > 0) [lines[0], this.#unended] = [this.#unended + lines[0], ''];
    this.#unended += rest;
    if (this.#unended.length > MAX_MESSAGE) throw new RangeError('A message is over 256 MiB.');
    return lines;
  }
}

/**
 * The message in what a server wrote, if there is one, in the strict form that the SDK wants. The
 * SDK drops any other form, and a call whose response is dropped waits for ever. An error that has
 * no id is taken to be about `callId`.
 */
export function readMessage(text: string, callId?: unknown): JSONRPCMessage | undefined {
  // What was printed without a line break stands before the message.
  const given = parseObject(text) ?? parseObject(text.slice(text.search(MESSAGE_START)));
  if (!given || !('jsonrpc' in given)) return undefined;
  const { id, method, params, result, error } = given;
  if (typeof method === 'string' && !('result' in given) && !error) {
    return strict({ method, ...withoutNulls({ id, params }) });
  }
  if (error) return strict({ id: id ?? callId ?? null, error: asErrorBody(error) });
  const message = 'Its response is not an MCP result';
  return (
    strict({ id, result: isJsonObject(result) ? withoutNulls(result) : (result ?? {}) }) ??
    strict({ id: id ?? null, error: { code: CODES.internalError, message, data: result } })
  );
}

/** Many servers write `null` for a field that they mean to leave out. */
export function withoutNulls(fields: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => (value ?? null) !== null));
}

export function parseObject(text: string): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isJsonObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function asErrorBody(error: unknown): RpcErrorBody {
  const { code, message = error, data } = isJsonObject(error) ? error : ({} as JsonObject);
  return {
    code: Number.isSafeInteger(code) ? Number(code) : CODES.internalError,
    message: typeof message === 'string' ? message : JSON.stringify(message),
    data,
  };
}

function strict(fields: JsonObject): JSONRPCMessage | undefined {
  try {
    return parseJSONRPCMessage({ jsonrpc: '2.0', ...fields });
  } catch {
    return undefined;
  }
}

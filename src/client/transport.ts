import { createParser } from 'eventsource-parser';
import { messageOf } from '../base/errors.js';
import { isJsonObject, type JsonObject } from '../base/json.js';
import type { RpcNotification, RpcRequest, RpcResponse } from '../base/net/json-rpc.js';
import { retryAfterOf } from '../base/net/retry-after.js';
import { VERSION_2026 } from '../task/wire.js';
import { ClientError } from './errors.js';

export interface SendOptions {
  /** Makes the transport give up the request, and reject. */
  signal: AbortSignal;
  /** The tool's arguments that HTTP repeats as `Mcp-Param-…` headers, by the rest of the name. */
  mirrored?: Record<string, string>;
  /** Set for a request that listens. If a transport refuses such a request, the client polls. */
  onNotification?: (notification: RpcNotification) => void;
}

/**
 * Carries one MCP 2026 request to a front end. If it cannot, it throws a `ClientError` of the kind
 * `unreachable`, and the request may be sent again.
 */
export type Transport = (request: RpcRequest, options: SendOptions) => Promise<RpcResponse>;

export interface HttpOptions {
  url: URL;
  token?: string | (() => string | undefined | Promise<string | undefined>);
  /** What to tell the user to do. A program has options where a terminal has flags. */
  fixes: Record<'unreachable' | 'unauthorized' | 'url' | 'token', string>;
  /** In place of the global one. */
  fetch?: (
    url: URL,
    init: { method: string; body: string; headers: Record<string, string>; signal: AbortSignal },
  ) => Promise<Response>;
  /** What errors call the front end. Default: `url`. */
  name?: string;
}

export function httpTransport({ url, token, fixes, ...more }: HttpOptions): Transport {
  const { name = url.href } = more;
  async function authorization(): Promise<object> {
    const bearer = (typeof token === 'function' ? await token() : token)?.trim();
    if (!bearer) return {};
    if (/^[!-~]+$/.test(bearer)) return { authorization: `Bearer ${bearer}` };
    const message = `The token has characters that no token can have. ${fixes.token}`;
    throw new ClientError('unauthorized', message);
  }

  return async (request, options) => {
    const headers = { ...headersFor(request, options), ...(await authorization()) };
    const body = JSON.stringify(request);
    let response: Response;
    let reply: RpcResponse | undefined;
    try {
      response = await (more.fetch ?? fetch)(url, {
        method: 'POST',
        body,
        headers,
        signal: options.signal,
      });
      reply = await readReply(response, options);
    } catch (cause) {
      const why = messageOf((cause as Error).cause ?? cause);
      const message = `Cannot reach ${name} (${why}). ${fixes.unreachable}`;
      throw new ClientError('unreachable', message, { cause });
    }
    const { status } = response;
    const error = reply && 'error' in reply ? reply.error : undefined;
    const { reason, nextStep } = isJsonObject(error?.data) ? error.data : ({} as JsonObject);
    if (status === 401) {
      const fix = typeof nextStep === 'string' ? nextStep : fixes.unauthorized;
      throw new ClientError('unauthorized', `${name} needs a valid token. ${fix}`);
    }
    const fail = (kind: string, message: string): never => {
      const retryAfter = retryAfterOf(Object.fromEntries(response.headers));
      throw Object.assign(new ClientError(kind, message), { retryAfter });
    };
    // A front end's own 429 gives its reason, which may be a quota that waiting does not lift.
    if (status === 429 && !reason)
      fail('rate_limit', `${name} answered HTTP 429: too many requests. Try again later.`);
    if (error && status === 503) fail('unavailable', error.message);
    if (reply) return reply;
    return fail(
      // A load balancer answers with a page of its own while no front end is up.
      status >= 500 || status === 408 ? 'unreachable' : 'not_mcp',
      `${name} answered HTTP ${status}, and not as MCP. ${fixes.url}`,
    );
  };
}

/** Accepts a bare host, and adds `/mcp` if there is no path. `undefined` unless it is plain http(s). */
export function parseMcpUrl(given: string): URL | undefined {
  const text = given.includes('://') ? given.trim() : `http://${given.trim()}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) return undefined;
  if (url.pathname === '/') url.pathname = '/mcp';
  return url;
}

function headersFor(
  { method, params }: RpcRequest,
  { mirrored = {}, onNotification }: SendOptions,
): Record<string, string> {
  const name = params?.name ?? params?.taskId;
  return {
    'content-type': 'application/json',
    accept: onNotification ? 'application/json, text/event-stream' : 'application/json',
    'mcp-protocol-version': VERSION_2026,
    'mcp-method': method,
    ...(typeof name === 'string' && { 'mcp-name': encodeHeader(name) }),
    ...Object.fromEntries(
      Object.entries(mirrored).map(([name, text]) => [`mcp-param-${name}`, encodeHeader(text)]),
    ),
  };
}

export function encodeHeader(text: string): string {
  const plain = /^[!-~]+$/.test(text) && !text.startsWith('=?');
  return plain ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
}

async function readReply(
  response: Response,
  { onNotification }: SendOptions,
): Promise<RpcResponse | undefined> {
  if (!response.body || !response.headers.get('content-type')?.startsWith('text/event-stream'))
    return asResponse(parseJson(await response.text()));
  for await (const data of eventData(response.body.pipeThrough(new TextDecoderStream()))) {
    const message = parseJson(data);
    if (!isJsonObject(message) || !('method' in message)) return asResponse(message);
    onNotification?.(message as unknown as RpcNotification);
  }
  return undefined;
}

/** The data of each server-sent event. */
export async function* eventData(
  chunks: AsyncIterable<string> | Iterable<string>,
): AsyncGenerator<string> {
  const events: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => events.push(data) });
  for await (const chunk of chunks) {
    parser.feed(chunk);
    yield* events.splice(0);
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function asResponse(reply: unknown): RpcResponse | undefined {
  const whole =
    isJsonObject(reply) && reply.jsonrpc === '2.0' && isJsonObject(reply.result ?? reply.error);
  return whole ? (reply as RpcResponse) : undefined;
}

import {
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import type { ProxyDispatcher } from '../../src/base/net/dispatcher.js';
import { retryAfterOf } from '../../src/base/net/retry-after.js';
import { retry } from '../../src/base/retry.js';
import type { Address } from './address.js';
import { Lines, parseObject, readMessage } from './messages.js';

export interface HttpEvents {
  /** The server has asked for a wait before a request is sent again. */
  throttled(ms: number): void;
  /** No response will come, though the transport has not closed. */
  lost(): void;
  /** Once it is aborted, nothing is sent again. */
  closing: AbortSignal;
}

/** The server turned a request away with an HTTP status, and so has not acted on it. */
export class HttpRefusal extends Error {
  override readonly name = 'HttpRefusal';

  constructor(
    readonly status: number,
    readonly body: string,
    /** Set if the same request may be accepted later. */
    readonly retryAfterMs?: number,
  ) {
    super(`HTTP ${status}`);
  }
}

/** How long one request waits, in all, for a server that is limiting its rate. */
const MAX_THROTTLED = 90_000;
const MIN_RETRY_AFTER = 1000;
const CONNECT_TIMEOUT = 10_000;

export async function httpTransport(
  address: Extract<Address, { url: string }>,
  events: HttpEvents,
): Promise<Transport> {
  const { ProxyDispatcher } = await import('../../src/base/net/dispatcher.js');
  const dispatcher = new ProxyDispatcher(address.proxies ?? {}, CONNECT_TIMEOUT);
  const url = new URL(address.url);
  const options = {
    requestInit: { headers: address.headers },
    fetch: (to: string | URL, init?: RequestInit) => send(dispatcher, to, init, events),
  };
  if (address.type === 'http') {
    return watchExchanges(new StreamableHTTPClientTransport(url, options), events);
  }
  // Every response of the older transport comes on its one stream.
  const transport = new SSEClientTransport(url, options);
  transport.onerror = (error) => error instanceof SseError && setImmediate(() => events.lost());
  return watchExchanges(transport, events);
}

/** Reports a stream that ends unanswered, and an answer that cannot be sent. The SDK would wait. */
function watchExchanges(transport: Transport, events: HttpEvents): Transport {
  const unanswered = new Set<unknown>();
  const post = transport.send.bind(transport);
  transport.onmessage = (message) => 'method' in message || unanswered.delete(message.id);
  transport.send = (message, options) => {
    if (!('method' in message)) return post(message, options).catch(() => events.lost());
    if (!('id' in message)) return post(message, options);
    unanswered.add(message.id);
    const onRequestStreamEnd = (): void => {
      if (unanswered.delete(message.id)) events.lost();
    };
    return post(message, { ...options, onRequestStreamEnd });
  };
  return transport;
}

async function send(
  dispatcher: ProxyDispatcher,
  url: string | URL,
  init: RequestInit | undefined,
  events: HttpEvents,
): Promise<Response> {
  const giveUpAt = Date.now() + MAX_THROTTLED;
  let wait = 0;
  const sendOnce = async (): Promise<Response> => {
    const response = await dispatcher.fetch(url, init);
    const refusal = init?.method === 'POST' && (await refusalIn(response));
    if (refusal) throw refusal;
    return response;
  };
  const response = await retry(sendOnce, {
    when(error, failures) {
      if (!(error instanceof HttpRefusal) || error.retryAfterMs === undefined) return false;
      wait = Math.max(error.retryAfterMs, MIN_RETRY_AFTER * 2 ** (failures - 1));
      if (Date.now() + wait > giveUpAt) return false;
      events.throttled(wait);
      return true;
    },
    delay: () => wait,
    signal: events.closing,
  });
  return withStrictMessages(response, init?.body);
}

async function refusalIn(response: Response): Promise<HttpRefusal | undefined> {
  const { status, headers } = response;
  // A bare 503 may come from a proxy that lost the server in the middle of the call.
  const later = status === 429 || (status === 503 && Boolean(headers.get('retry-after')));
  if (!later && (status < 400 || status >= 500)) return undefined;
  const ms = retryAfterOf(Object.fromEntries(headers)) ?? 0;
  const body = await response.text().catch(() => '');
  return new HttpRefusal(status, body, later ? Math.max(ms, MIN_RETRY_AFTER) : undefined);
}

/** The same response, with each message in it as `readMessage` gives it. */
async function withStrictMessages(response: Response, request: unknown): Promise<Response> {
  if (response.status !== 200 || !response.body) return response;
  const requestId = typeof request === 'string' ? parseObject(request)?.id : undefined;
  const strict = (text: string): string | undefined => JSON.stringify(readMessage(text, requestId));
  if (!/^text\/event-stream/i.test(response.headers.get('content-type') ?? '')) {
    const text = await response.text();
    return new Response((parseObject(text) && strict(text)) ?? text, response);
  }
  const lines = new Lines();
  const rewrite = new TransformStream<string, string>({
    transform(text, stream) {
      for (const line of lines.push(text)) {
        const message = line.startsWith('data:') && strict(line.slice('data:'.length));
        stream.enqueue(message ? `data: ${message}${line.at(-1)}` : line);
      }
    },
  });
  const body = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(rewrite);
  return new Response(body.pipeThrough(new TextEncoderStream()), response);
}

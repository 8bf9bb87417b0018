import type { IncomingMessage, ServerResponse } from 'node:http';
import { newId } from '../../base/id.js';
import type { RpcMessage } from '../../base/net/json-rpc.js';
import type { Answered } from '../mcp/dispatcher.js';
import { Exchange } from '../mcp/exchange.js';
import type { Caller } from '../tasks/caller.js';
import { jsonChunks } from '../tasks/shared-json.js';

const ACCEPTS_STREAM = /text\/(event-stream|\*)|\*\/\*/i;
/** A client that reads nothing for this many keep-alive periods is dropped. */
const MAX_UNREAD_PERIODS = 2;
/** The SDKs reconnect only twice, so two of these must outlast the restart of a lone front end. */
const RECONNECT_AFTER = 5000;
const RECONNECT_ELSEWHERE_AFTER = 500;

const STREAM_HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
};

export interface StreamOptions {
  keepAlive: number;
  /** A client was too slow, and has been cut off. */
  onDropped(): void;
}

/** One HTTP request. Its reply is plain JSON unless something has to be sent before it. */
export class HttpExchange extends Exchange {
  readonly streams: boolean;
  override readonly trace: Record<string, unknown>;
  /** What the stream's event ids begin with, once it can be resumed. */
  eventId?: string;
  #streamId?: string;
  #events = 0;
  #keepAlive?: NodeJS.Timeout;
  #draining?: Promise<void>;

  constructor(
    caller: Caller,
    request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly options: StreamOptions,
    /** False in a batch, whose requests share one response. */
    private readonly alone = true,
  ) {
    super(caller);
    this.streams = alone && ACCEPTS_STREAM.test(request.headers.accept ?? '');
    this.trace = request.headers;
    if (response.destroyed) this.interrupt('gone');
    response.once('close', () => {
      clearInterval(this.#keepAlive);
      if (!response.writableEnded) this.interrupt('gone');
    });
  }

  /** Only a request that waits reads the signal, so this is where keep-alives start. */
  override get signal(): AbortSignal {
    if (this.streams && !this.#ended) {
      this.#keepAlive ??= setInterval(() => this.#sendKeepAlive(), this.options.keepAlive);
    }
    return super.signal;
  }

  override async delivered(): Promise<void> {
    const { response, alone } = this;
    if (alone && !response.destroyed) await new Promise((done) => response.once('close', done));
  }

  open(eventId?: string, withData = true): void {
    if (!this.streams || this.#ended) return;
    this.#begin();
    if (!eventId) return this.response.flushHeaders();
    const data = withData ? 'data: \n' : '';
    this.response.write(`${this.#eventId(eventId)}retry: ${RECONNECT_AFTER}\n${data}\n`);
  }

  async send(message: RpcMessage, eventId?: string): Promise<void> {
    if (!this.streams || this.#ended) return;
    this.#begin();
    this.#keepAlive?.refresh();
    if (!this.#writeEvent(message, eventId)) await this.#drained();
  }

  /** Tells a client whose stream is about to end that another front end can resume it at once. */
  hastenReconnect(): void {
    if (!this.eventId || this.#ended) return;
    this.response.write(`retry: ${RECONNECT_ELSEWHERE_AFTER}\n\n`);
  }

  /** Sends the response, if any, and ends the exchange. */
  finish(answered?: Answered, headers?: Record<string, string>): void {
    clearInterval(this.#keepAlive);
    if (this.#ended) return;
    if (answered && !this.response.headersSent) sendAnswer(this.response, answered, headers);
    else {
      this.#begin();
      if (answered) this.#writeEvent(answered.response);
      this.response.end();
    }
    dropIfUnread(this.response, this.options);
  }

  get #ended(): boolean {
    return this.response.destroyed || this.response.writableEnded;
  }

  #begin(): void {
    if (!this.response.headersSent) this.response.writeHead(200, STREAM_HEADERS);
  }

  #sendKeepAlive(): void {
    this.#begin();
    if (!this.#ended && !this.#draining) this.response.write(': keep-alive\n\n');
  }

  #writeEvent(message: RpcMessage, eventId?: string): boolean {
    const head = `event: message\n${this.#eventId(eventId)}data: `;
    return writeAll(this.response, [head, ...jsonChunks(message), '\n\n']);
  }

  #eventId(eventId = this.eventId): string {
    if (!eventId) return '';
    this.eventId = eventId;
    this.#streamId ??= newId().slice(0, 8);
    return `id: ${eventId}.${this.#streamId}.${this.#events++}\n`;
  }

  #drained(): Promise<void> {
    const { response, options } = this;
    this.#draining ??= new Promise((resolve) => {
      const timer = setTimeout(() => {
        options.onDropped();
        response.destroy();
      }, options.keepAlive * MAX_UNREAD_PERIODS);
      const done = (): void => {
        clearTimeout(timer);
        response.off('drain', done).off('close', done);
        this.#draining = undefined;
        resolve();
      };
      response.on('drain', done).on('close', done);
    });
    return this.#draining;
  }
}

/** Drops a client that does not read an ended response, which would otherwise stay in memory. */
export function dropIfUnread(response: ServerResponse, options: StreamOptions): void {
  if (response.writableLength <= response.writableHighWaterMark) return;
  // The socket's own timer, since only that sees the progress of a single large write.
  response.setTimeout(options.keepAlive * MAX_UNREAD_PERIODS, () => {
    options.onDropped();
    response.destroy();
  });
}

/** The encoded `EventId` in a `Last-Event-ID`, without the stream's suffix. */
export function eventIdIn(eventId: string): string {
  return eventId.split('.', 1)[0]!;
}

export function sendAnswer(
  response: ServerResponse,
  { response: body, failure }: Answered,
  headers?: Record<string, string>,
): void {
  sendJson(response, failure?.detail.status ?? 200, body, {
    ...failure?.detail.headers,
    ...headers,
  });
}

export function sendJson(
  response: ServerResponse,
  status: number,
  body: unknown,
  headers?: Record<string, string>,
): void {
  const chunks = beginJson(response, status, body, headers);
  // Most bodies are one chunk, which `end` sends together with the head.
  const last = chunks.pop();
  writeAll(response, chunks);
  response.end(last);
}

/** Writes the head, and returns the body that it announces. */
export function beginJson(
  response: ServerResponse,
  status: number,
  body: unknown,
  headers?: Record<string, string>,
): (string | Buffer)[] {
  const chunks = jsonChunks(body);
  response.writeHead(status, {
    'content-type': 'application/json',
    'content-length': chunks.reduce((sum, chunk) => sum + Buffer.byteLength(chunk), 0),
    ...headers,
  });
  return chunks;
}

/** Returns whether the client has room for more. */
export function writeAll(response: ServerResponse, chunks: (string | Buffer)[]): boolean {
  return chunks.map((chunk) => response.write(chunk)).every(Boolean);
}

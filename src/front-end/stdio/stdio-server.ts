import type { Readable } from 'node:stream';
import { ignore, Unavailable } from '../../base/errors.js';
import {
  CODES,
  idOf,
  isRequest,
  RpcError,
  type RpcMessage,
  type RpcRequest,
} from '../../base/net/json-rpc.js';
import type { Session } from '../../redis/sessions.js';
import { LIMITS } from '../../task/limits.js';
import { LOCAL_OWNER } from '../../task/owner.js';
import { classify, ConnectionDispatcher, type Endpoint } from '../mcp/dispatcher.js';
import { ConnectionExchange } from '../mcp/exchange.js';
import { parseMessage, tooLarge } from '../mcp/parse.js';
import { RESOURCE_LISTS } from '../mcp/resources.js';
import {
  initializeResult,
  readClient,
  VERSION_WITH_BATCHES,
  withoutSession,
} from '../mcp/v2025/handshake.js';

/** Writes one line, and resolves when there is room for another. */
export type WriteLine = (line: string) => Promise<void>;

/** What goes on behind a server that is answering already. A rejection is each waiter's error. */
export interface Startup {
  /** Every tool is known. */
  listed: Promise<unknown>;
  /** Redis and the workers are up too. */
  started: Promise<unknown>;
}

const CALLER = { owner: LOCAL_OWNER };
const CLOSE_TIMEOUT = 2000;
const NEWLINE = 0x0a;

/**
 * MCP's stdio transport, for both MCP versions: one host, whose owner is `local`. Hosts give a new
 * server about a second to say what it is and has, so that much is answered without Redis.
 */
export class StdioServer {
  readonly #dispatcher: ConnectionDispatcher;
  readonly #send: (message: unknown) => Promise<void>;
  #client = withoutSession(VERSION_WITH_BATCHES);
  /** The stages of the start that some request has needed. */
  readonly #awaited = new Set<Promise<unknown>>();

  constructor(
    private readonly endpoint: Endpoint,
    write: WriteLine,
    private readonly startup: Startup,
  ) {
    this.#dispatcher = new ConnectionDispatcher(endpoint);
    this.#send = (message) => write(JSON.stringify(message));
  }

  /** Serves until the host closes its end. Its tasks go on. */
  async serve(input: Readable): Promise<void> {
    try {
      for await (const line of readLines(input, this.endpoint.api.settings.maxBodySize)) {
        if (line && line.length < 16 && !line.toString().trim()) continue;
        void this.#dispatcher.track(undefined, () => this.#receive(line));
      }
    } finally {
      // Requests that wait for the start get the whole timeout once it is over.
      await Promise.allSettled(this.#awaited);
      await this.#dispatcher.session;
      await this.#dispatcher.close(CLOSE_TIMEOUT);
    }
  }

  async #receive(line: Buffer | undefined): Promise<void> {
    let body: unknown;
    let reply: unknown;
    try {
      if (!line) throw tooLarge(this.endpoint.api.settings.maxBodySize);
      body = parseMessage(line);
      const version = classify(body);
      reply = await (Array.isArray(body)
        ? this.#handleBatch(body as RpcMessage[])
        : this.#handle(body as RpcMessage, version));
    } catch (error) {
      reply = this.#dispatcher.refuse(idOf(body), error).response;
    }
    if (reply) await this.#send(reply);
  }

  async #handleBatch(messages: RpcMessage[]): Promise<unknown> {
    if (messages.length > LIMITS.messagesPerBatch) {
      const message = `A batch holds up to ${LIMITS.messagesPerBatch} messages.`;
      throw new RpcError(CODES.invalidRequest, message);
    }
    const replies = await Promise.all(messages.map((message) => this.#handle(message, 2025)));
    return replies.some(Boolean) && replies.filter(Boolean);
  }

  async #handle(message: RpcMessage, version: 2025 | 2026): Promise<RpcMessage | void> {
    const dispatcher = this.#dispatcher;
    if (!('method' in message)) return dispatcher.acceptReply(message, CALLER);
    if (!isRequest(message)) {
      if (message.method !== 'notifications/cancelled') return;
      return dispatcher.cancel(message.params?.requestId);
    }
    if (version === 2025 && message.method === 'initialize') {
      return (await dispatcher.answer(message, async () => this.#initialize(message))).response;
    }
    const exchange = new ConnectionExchange(CALLER, this.#send, message.id);
    return dispatcher.respond(message, exchange, async () => {
      const session = await this.#readyFor(message);
      // Cancelled while it waited. It gets no response, and must make no task.
      if (exchange.interruption === 'cancelled') return {};
      const client = version === 2025 ? (session ?? this.#client) : undefined;
      return dispatcher.route(message, exchange, client);
    });
  }

  /** Answers at once, and opens the session when Redis is there. */
  #initialize(request: RpcRequest): object {
    const dispatcher = this.#dispatcher;
    this.#client = readClient(request);
    const open = async (): Promise<void> =>
      this.#stream(await dispatcher.openSession(request, CALLER));
    this.startup.started.then(
      () => dispatcher.retryReply(open).catch((error) => this.#report(error, 'No session opened')),
      ignore,
    );
    return initializeResult(
      { ...this.#client, owner: LOCAL_OWNER },
      this.endpoint.toolList.changes,
    );
  }

  /** Waits for as much of the start as the request needs. Returns the session, if it needs that. */
  async #readyFor({ method }: RpcRequest): Promise<Session | undefined> {
    const { listed, started } = this.startup;
    if (method === 'server/discover' || method === 'ping' || RESOURCE_LISTS.has(method))
      return undefined;
    const stage = method === 'tools/list' ? listed : started;
    this.#awaited.add(stage);
    await stage;
    return stage === started ? this.#dispatcher.session : undefined;
  }

  #stream(session: Session): void {
    const exchange = new ConnectionExchange(CALLER, this.#send);
    void this.#dispatcher.keepStreaming(exchange, session, (error) =>
      this.#report(error, 'The stream failed'),
    );
  }

  #report(err: unknown, what: string): void {
    if (!(err instanceof Unavailable)) this.endpoint.api.log.error({ err }, what);
  }
}

/** Splits bytes into lines. A line over `limit` comes out as `undefined`, and is not kept. */
export async function* readLines(
  input: AsyncIterable<Buffer> | Iterable<Buffer>,
  limit: number,
): AsyncGenerator<Buffer | undefined> {
  let parts: Buffer[] = [];
  let size = 0;
  const add = (part: Buffer): void => {
    size += part.length;
    if (size > limit) parts = [];
    else parts.push(part);
  };
  const take = (): Buffer | undefined => {
    const line = size > limit ? undefined : Buffer.concat(parts);
    [parts, size] = [[], 0];
    return line;
  };

  for await (const chunk of input) {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      add(chunk.subarray(start, end));
      start = end + 1;
      yield take();
    }
    add(chunk.subarray(start));
  }
  if (size > 0) yield take();
}

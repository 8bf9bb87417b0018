import type { IncomingHttpHeaders } from 'node:http';
import { classifyInboundRequest } from '@modelcontextprotocol/server';
import { ignore, Refusal } from '../../base/errors.js';
import {
  type RequestId,
  RpcError,
  type RpcRequest,
  type RpcResponse,
} from '../../base/net/json-rpc.js';
import { retry } from '../../base/retry.js';
import { withTimeout } from '../../base/timeout.js';
import { RedisUnavailable } from '../../redis/namespace.js';
import type { Session } from '../../redis/sessions.js';
import type { QuickTool } from '../../tool/quick-tool.js';
import type { Registry } from '../../tool/registry.js';
import type { FrontEndApi } from '../tasks/api.js';
import type { Caller } from '../tasks/caller.js';
import { EVENTS_METHODS } from './events/methods.js';
import type { Exchange } from './exchange.js';
import { toRpcError } from './failure.js';
import { Handles } from './handles/handles.js';
import { LONGHAUL_METHODS } from './longhaul-methods.js';
import { RESOURCE_METHODS } from './resources.js';
import { ToolList } from './tool-list.js';
import { type Client, initializeResult } from './v2025/handshake.js';
import { Mcp2025 } from './v2025/methods.js';
import { streamSession } from './v2025/session-stream.js';
import { Mcp2026 } from './v2026/methods.js';

/** The methods that requests are timed by. Any other is `unknown`. */
export const METHODS: readonly string[] = [
  'initialize',
  'ping',
  'server/discover',
  'subscriptions/listen',
  'tasks/cancel',
  'tasks/get',
  'tasks/list',
  'tasks/result',
  'tasks/update',
  'tools/call',
  'tools/list',
  ...EVENTS_METHODS,
  ...RESOURCE_METHODS,
  ...LONGHAUL_METHODS.keys(),
];

const STREAM_RETRY_DELAY = 1000;

/** Both MCP versions. A front end has one, which all its transports share. */
export interface Endpoint {
  api: FrontEndApi;
  toolList: ToolList;
  v2025: Mcp2025;
  v2026: Mcp2026;
}

export function createEndpoint(
  api: FrontEndApi,
  tools: Registry,
  quickTools: QuickTool[],
): Endpoint {
  const handles = new Handles(api, tools, quickTools);
  const toolList = new ToolList(tools, handles);
  const v2025 = new Mcp2025(api, toolList, handles);
  return {
    api,
    toolList,
    v2025,
    v2026: new Mcp2026(api, toolList, handles),
  };
}

/** A response, with the exception behind it if it is an error. */
export interface Answered {
  response: RpcResponse;
  failure?: RpcError;
  cause?: unknown;
}

/** Which MCP version a message belongs to. Throws if it is not a JSON-RPC message. */
export function classify(body: unknown, headers: IncomingHttpHeaders = {}): 2025 | 2026 {
  const verdict = classifyInboundRequest({
    httpMethod: 'POST',
    body,
    protocolVersionHeader: headers['mcp-protocol-version'] as string | undefined,
    mcpMethodHeader: headers['mcp-method'] as string | undefined,
  });
  if (verdict.kind !== 'reject') return verdict.kind === 'modern' ? 2026 : 2025;
  const { code, message, data, httpStatus: status } = verdict;
  throw new RpcError(code, message, { data, status });
}

/** What every transport does with a request: route it, answer it, and track it until closing. */
export class Dispatcher {
  readonly #inFlight = new Map<Promise<unknown>, Exchange | undefined>();
  #closing = false;

  constructor(protected readonly endpoint: Endpoint) {}

  get idle(): boolean {
    return this.#inFlight.size === 0;
  }

  /** Passes a request to its MCP version. `client` is absent in 2026, which has no sessions. */
  route(
    request: RpcRequest,
    exchange: Exchange,
    client?: Client,
    headers?: IncomingHttpHeaders,
  ): Promise<object> {
    const { v2025, v2026 } = this.endpoint;
    return client
      ? v2025.request(request, exchange, client)
      : v2026.request(request, exchange, headers);
  }

  /** Runs and times a request's work, and makes the response of its result or error. Never rejects. */
  async answer(
    { id, method }: { id: RequestId; method: string },
    work: () => Promise<object>,
  ): Promise<Answered> {
    const startedAt = performance.now();
    try {
      return { response: { jsonrpc: '2.0', id, result: await work() } };
    } catch (cause) {
      return this.refuse(id, cause);
    } finally {
      this.endpoint.api.telemetry.emit('request', {
        method: METHODS.includes(method) ? method : 'unknown',
        duration: performance.now() - startedAt,
      });
    }
  }

  refuse(id: RequestId | undefined, cause: unknown): Answered {
    const failure = toRpcError(cause, this.endpoint.api);
    return { response: failure.responseTo(id), failure, cause };
  }

  /** Answers `initialize`. `session` is absent if the response is an error. */
  async initialize(request: RpcRequest, caller: Caller): Promise<Answered & { session?: Session }> {
    let session: Session | undefined;
    const answered = await this.answer(request, async () => {
      session = await this.openSession(request, caller);
      return initializeResult(session, this.endpoint.toolList.changes);
    });
    return { ...answered, session };
  }

  openSession(initialize: RpcRequest, caller: Caller): Promise<Session> {
    return this.endpoint.v2025.openSession(initialize, caller);
  }

  /**
   * Retries applying a client's reply while Redis is unavailable or the owner is over a limit.
   * Clients never resend a reply, so if it were dropped the task would wait until it timed out.
   */
  retryReply(apply: () => Promise<void>, disconnected?: () => boolean): Promise<void> {
    return retry(apply, {
      when: (error) =>
        (error instanceof RedisUnavailable || error instanceof Refusal) &&
        !this.#closing &&
        !disconnected?.(),
    });
  }

  /** Runs `work` so that `cancel` and `close` can interrupt its exchange, and `close` waits for it. */
  async track<T>(exchange: Exchange | undefined, work: () => Promise<T>): Promise<T> {
    if (this.#closing) exchange?.interrupt('closing');
    const working = work();
    this.#inFlight.set(working, exchange);
    try {
      return await working;
    } finally {
      this.#inFlight.delete(working);
    }
  }

  cancel(requestId: unknown): void {
    if (requestId === undefined) return;
    for (const exchange of this.#inFlight.values()) {
      if (exchange?.requestId === requestId) exchange.interrupt('cancelled');
    }
  }

  /** Ends every wait and stream, and gives them `timeoutMs` to respond. Tasks go on. */
  async close(timeoutMs: number, why: 'closing' | 'gone' = 'closing'): Promise<void> {
    this.#closing = true;
    for (const exchange of this.#inFlight.values()) exchange?.interrupt(why);
    await withTimeout(timeoutMs, Promise.allSettled(this.#inFlight.keys()));
  }
}

/** The dispatcher of a connection with one client, stdio or embedded. It also keeps the session. */
export class ConnectionDispatcher extends Dispatcher {
  /** A promise, since the next message may arrive before the session is open. It never rejects. */
  session?: Promise<Session | undefined>;

  override openSession(initialize: RpcRequest, caller: Caller): Promise<Session> {
    const before = this.session;
    const opening = super.openSession(initialize, caller);
    this.session = opening.catch(() => before);
    return opening;
  }

  /** The response to send. A request that its client has cancelled gets none. */
  async respond(
    request: RpcRequest,
    exchange: Exchange,
    work: () => Promise<object>,
  ): Promise<RpcResponse | undefined> {
    const { response } = await this.track(exchange, () => this.answer(request, work));
    return exchange.interruption === 'cancelled' ? undefined : response;
  }

  /** Applies the client's reply to one of our requests. Never rejects. */
  async acceptReply(reply: RpcResponse, caller: Caller): Promise<void> {
    const session = await this.session;
    if (!session) return;
    await this.retryReply(() => this.endpoint.v2025.accept(reply, caller, session)).catch(ignore);
  }

  /**
   * Runs the session's stream until `exchange` is interrupted. An HTTP client reconnects when its
   * stream fails, but this client cannot, so the stream is restarted here. Never rejects.
   */
  keepStreaming(
    exchange: Exchange,
    session: Session,
    onError: (error: unknown) => void,
    since?: number,
  ): Promise<void> {
    const stream = (): Promise<void> => streamSession(this.endpoint, exchange, session, since);
    const when = (error: unknown): boolean => {
      onError(error);
      return true;
    };
    return this.track(exchange, async () => {
      if (exchange.interruption) return;
      const { signal } = exchange;
      await retry(stream, { when, delay: STREAM_RETRY_DELAY, signal, ref: false }).catch(ignore);
    });
  }

  override async close(timeoutMs: number, why?: 'closing' | 'gone'): Promise<void> {
    const opening = this.session;
    this.session = undefined;
    await super.close(timeoutMs, why);
    const session = await opening;
    if (session) await this.endpoint.v2025.endSession(session).catch(ignore);
  }
}

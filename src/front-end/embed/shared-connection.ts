import { InvalidRequest } from '../../base/errors.js';
import { isId } from '../../base/id.js';
import type { JsonObject } from '../../base/json.js';
import { CODES, isRequest, objectAt, RpcError } from '../../base/net/json-rpc.js';
import type { RpcMessage, RpcRequest } from '../../base/net/json-rpc.js';
import type { Session } from '../../redis/sessions.js';
import { classify, ConnectionDispatcher, type Endpoint } from '../mcp/dispatcher.js';
import { ConnectionExchange, type Exchange, type Interruption } from '../mcp/exchange.js';
import { EVENTS_METHODS } from '../mcp/events/methods.js';
import { isEventName } from '../mcp/events/params.js';
import { showsApps } from '../mcp/handles/card-tools.js';
import { LONGHAUL_METHODS } from '../mcp/longhaul-methods.js';
import { checkParsed } from '../mcp/parse.js';
import { isOwnResource, RESOURCE_LISTS, serveResources } from '../mcp/resources.js';
import { VERSION_2025, VERSION_WITH_BATCHES, withoutSession } from '../mcp/v2025/handshake.js';
import { purposeOf } from '../mcp/v2025/outbound-id.js';
import { capabilitiesOf, SERVER_META } from '../mcp/v2026/envelope.js';
import type { Caller } from '../tasks/caller.js';
import { TaskNotFound } from '../tasks/snapshot.js';
import {
  headerOf,
  isOverHttp,
  type MessageInfo,
  type Transport,
  TransportInterceptor,
} from './interceptor.js';
import { withCapabilities, withTools } from './merge.js';
import { SessionNotifier } from './session-notifier.js';

export const CLOSE_TIMEOUT = 2000;

export interface SharedConnectionDeps {
  endpoint: Endpoint;
  caller: Caller;
  /** The names of the tools that are Longhaul's on this connection. */
  offered: ReadonlySet<unknown>;
  /** The front end's connections that it must end when it closes. */
  connections: Set<SharedConnection>;
}

type RequestHandler = (incoming: IncomingRequest) => Promise<object>;

interface IncomingRequest {
  request: RpcRequest;
  exchange: Exchange;
  info?: MessageInfo;
}

/** A request that did not come over HTTP, where a closed connection does not mean "cancel". */
class NonHttpExchange extends ConnectionExchange {
  override interrupt(why: Interruption): void {
    super.interrupt(why === 'gone' ? 'closing' : why);
  }
}

/** One connection of an `McpServer`. Longhaul answers its own requests, the application the rest. */
export class SharedConnection {
  readonly #dispatcher: ConnectionDispatcher;
  readonly #interceptor: TransportInterceptor;
  readonly #notifier: SessionNotifier;
  /** The client's `initialize`, with the version that the application agreed to. */
  #handshake?: RpcRequest;
  #opening?: Promise<Session>;

  constructor(
    transport: Transport,
    private readonly deps: SharedConnectionDeps,
  ) {
    const { endpoint, caller } = deps;
    this.#dispatcher = new ConnectionDispatcher(endpoint);
    this.#interceptor = new TransportInterceptor(transport, {
      intercept: (message, info) => this.#intercept(message, info),
      closed: () => void this.close('gone'),
    });
    this.#notifier = new SessionNotifier(
      this.#dispatcher,
      this.#interceptor,
      caller,
      endpoint.api.log,
    );
  }

  close(why: 'gone' | 'closing'): Promise<void> {
    this.#opening = this.#handshake = undefined;
    this.deps.connections.delete(this);
    return this.#dispatcher.close(CLOSE_TIMEOUT, why);
  }

  #intercept(message: RpcMessage, info?: MessageInfo): boolean {
    if (!('method' in message)) {
      if (!purposeOf(message.id) && !isId(message.id)) return false;
      void this.#dispatcher.acceptReply(message, this.deps.caller);
      return true;
    }
    if (!isRequest(message)) {
      if (message.method === 'notifications/cancelled') {
        this.#dispatcher.cancel(message.params?.requestId);
      }
      return false;
    }
    const handler = this.#handlerFor(message);
    if (handler) void this.#respond(message, info, handler);
    return handler !== undefined;
  }

  #handlerFor({ method, params }: RpcRequest): RequestHandler | undefined {
    switch (method) {
      case 'initialize':
      case 'server/discover':
        return (incoming) => this.#initialize(incoming);
      case 'tools/list':
        return (incoming) => this.#listTools(incoming);
      case 'tools/call':
        return this.deps.offered.has(params?.name)
          ? (incoming) => this.#serve(incoming)
          : undefined;
      case 'tasks/list':
        return (incoming) => this.#listTasks(incoming);
      case 'events/list':
        return (incoming) => this.#listEvents(incoming);
      case 'resources/read':
        return isOwnResource(params?.uri)
          ? (incoming) => this.#serve(incoming)
          : async (incoming) => (await this.#forward(incoming)) ?? this.#serve(incoming);
      default:
        if (RESOURCE_LISTS.has(method)) return (incoming) => this.#listResources(incoming);
        if (EVENTS_METHODS.includes(method) && isEventName(params?.name))
          return (incoming) => this.#serve(incoming);
        if (LONGHAUL_METHODS.has(method)) return (incoming) => this.#serve(incoming);
        return method.startsWith('tasks/') ? (incoming) => this.#serveTask(incoming) : undefined;
    }
  }

  async #respond(
    request: RpcRequest,
    info: MessageInfo | undefined,
    handler: RequestHandler,
  ): Promise<void> {
    const { caller, connections } = this.deps;
    const dispatcher = this.#dispatcher;
    const exchange = new (isOverHttp(info) ? ConnectionExchange : NonHttpExchange)(
      caller,
      (message) => this.#interceptor.send(message, request.id),
      request.id,
    );
    connections.add(this);
    await dispatcher.track(undefined, async () => {
      const response = await dispatcher.respond(request, exchange, () =>
        handler({ request, exchange, info }),
      );
      if (response) await this.#interceptor.send(response);
    });
    if (dispatcher.idle && !this.#opening) connections.delete(this);
  }

  async #initialize(incoming: IncomingRequest): Promise<object> {
    const { request } = incoming;
    const result = await this.#forward(incoming);
    if (!result) throw new RpcError(CODES.methodNotFound, 'Method not found');
    const { protocolVersion } = result;
    if (protocolVersion)
      this.#handshake = { ...request, params: { ...request.params, protocolVersion } };
    return withCapabilities(result);
  }

  async #listTools(incoming: IncomingRequest): Promise<object> {
    const { endpoint, caller, offered } = this.deps;
    const withExecution =
      classify(incoming.request) === 2025 && this.#versionOf(incoming) === VERSION_2025;
    const capabilities = capabilitiesOf(incoming.request) ?? this.#handshake?.params?.capabilities;
    const ours = endpoint.toolList.list(caller, withExecution, showsApps(capabilities));
    const page = (await this.#forward(incoming)) ?? { ...(await this.#serve(incoming)), tools: [] };
    return withTools(
      page,
      ours.filter(({ name }) => offered.has(name)),
    );
  }

  /** Longhaul's go on the last page of the application's, if it has events too. */
  async #listEvents(incoming: IncomingRequest): Promise<object> {
    const theirs = await this.#forward(incoming);
    if (theirs?.nextCursor) return theirs;
    const ours = await this.#serve(incoming);
    return { ...ours, ...theirs, events: [theirs?.events ?? [], ours.events].flat() };
  }

  /** Longhaul lists none. It answers for an application that has no resources, without Redis. */
  async #listResources(incoming: IncomingRequest): Promise<object> {
    const { request, exchange } = incoming;
    const theirs = await this.#forward(incoming);
    if (theirs) return theirs;
    const version = classify(request);
    const ours = await serveResources(this.deps.endpoint.api, request, exchange, version);
    return version === 2026 ? { ...ours, resultType: 'complete' } : ours;
  }

  /** Longhaul's pages come first, and then the application's, if it keeps tasks too. */
  async #listTasks(incoming: IncomingRequest): Promise<object> {
    let ours: JsonObject;
    try {
      ours = await this.#serve(incoming);
    } catch (error) {
      return this.#forwardIfForeign(incoming, error, error instanceof InvalidRequest);
    }
    if (ours.nextCursor) return ours;
    const params = { ...incoming.request.params, cursor: undefined };
    const theirs = await this.#forward({ ...incoming, request: { ...incoming.request, params } });
    return { ...theirs, tasks: [ours.tasks, theirs?.tasks ?? []].flat() };
  }

  #serveTask(incoming: IncomingRequest): Promise<object> {
    return this.#serve(incoming).catch((error: unknown) =>
      this.#forwardIfForeign(incoming, error, error instanceof TaskNotFound),
    );
  }

  /** An id or a cursor that means nothing to Longhaul may be one of the application's own. */
  async #forwardIfForeign(
    incoming: IncomingRequest,
    error: unknown,
    foreign: boolean,
  ): Promise<JsonObject> {
    const result = foreign ? await this.#forward(incoming) : undefined;
    if (result) return result;
    throw error;
  }

  /** The application's result, or `undefined` if it has no such method. Its other errors are thrown. */
  async #forward({ request, info, exchange }: IncomingRequest): Promise<JsonObject | undefined> {
    const response = await this.#interceptor.forward(request, info, exchange.signal);
    if ('result' in response) return response.result as JsonObject;
    const { code, message, data } = response.error;
    if (code === CODES.methodNotFound) return undefined;
    throw new RpcError(code, message, { data });
  }

  async #serve(incoming: IncomingRequest): Promise<JsonObject> {
    const { endpoint, caller } = this.deps;
    const { request, exchange } = incoming;
    checkParsed(request);
    await endpoint.api.rate.take(caller.owner);
    if (classify(request) === 2026) {
      const result = await this.#dispatcher.route(request, exchange);
      // The server that the client is speaking to is the application's.
      const { [SERVER_META]: _longhaul, ..._meta } = objectAt(result, '_meta') ?? {};
      return { ...result, _meta };
    }
    const since = endpoint.api.now();
    const session = await this.#openSession();
    const client = session ?? withoutSession(this.#versionOf(incoming));
    const result = (await this.#dispatcher.route(request, exchange, client)) as JsonObject;
    const task = request.method === 'tasks/get' ? result : objectAt(result, 'task');
    // Deferred, because the client must get the response before any notification about the task.
    if (session && task) {
      setImmediate(() => this.#opening && this.#notifier.follow(session, task, since));
    }
    return result;
  }

  /** Opened on first need, so that the application's own work never depends on Redis. */
  async #openSession(): Promise<Session | undefined> {
    if (!this.#handshake) return undefined;
    this.#opening ??= this.#dispatcher.openSession(this.#handshake, this.deps.caller);
    return this.#opening.catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    });
  }

  /** A stateless application has a connection for each request, and none but the first saw `initialize`. */
  #versionOf({ info }: IncomingRequest): string {
    const agreed = this.#handshake?.params?.protocolVersion as string | undefined;
    return agreed ?? headerOf(info, 'mcp-protocol-version') ?? VERSION_WITH_BATCHES;
  }
}

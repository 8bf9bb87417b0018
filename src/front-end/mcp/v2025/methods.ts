import { ignore, InvalidRequest } from '../../../base/errors.js';
import {
  CODES,
  objectAt,
  type RequestId,
  RpcError,
  type RpcNotification,
  type RpcRequest,
  type RpcResponse,
} from '../../../base/net/json-rpc.js';
import type { Session } from '../../../redis/sessions.js';
import { isAnonymous } from '../../../task/owner.js';
import { cannotAsk } from '../../../tool/asking.js';
import type { AskClient } from '../../../tool/prepare.js';
import type { FrontEndApi } from '../../tasks/api.js';
import type { Caller } from '../../tasks/caller.js';
import { readCallParams } from '../call-params.js';
import { EVENTS_METHODS, serveEvents } from '../events/methods.js';
import { cancelIfAbandoned, type Exchange } from '../exchange.js';
import { orToolError } from '../failure.js';
import type { Handles } from '../handles/handles.js';
import { LONGHAUL_METHODS } from '../longhaul-methods.js';
import { RESOURCE_METHODS, serveResources } from '../resources.js';
import type { ToolList } from '../tool-list.js';
import type { EventId } from './event-id.js';
import { type Client, readClient, VERSION_2025 } from './handshake.js';
import { createdTask, resultFor, wireTask } from './messages.js';
import { topics } from './outbound-id.js';
import { applyReply, askClientOn } from './replies.js';
import { catchUp, firstPollInterval, isVsCode } from './vscode.js';
import {
  awaitPlainCall,
  awaitResult,
  cancellable,
  reachableSession,
  type RequestContext,
} from './waits.js';

/** MCP 2025-11-25 with its tasks, and the versions before it without. */
export class Mcp2025 {
  constructor(
    private readonly api: FrontEndApi,
    private readonly toolList: ToolList,
    private readonly handles: Handles,
  ) {}

  async openSession(initialize: RpcRequest, { owner }: Caller): Promise<Session> {
    const vscode = isVsCode(initialize) || undefined;
    return this.api.sessions.open({ ...readClient(initialize), vscode, owner });
  }

  async request(request: RpcRequest, exchange: Exchange, client: Client): Promise<object> {
    const { api, toolList } = this;
    const { caller } = exchange;
    const context = this.#contextOf(exchange, client, request.id);
    const { taskId, cursor } = request.params ?? {};
    const own = LONGHAUL_METHODS.get(request.method);
    if (own) return own(api, caller, request.params ?? {});
    if (RESOURCE_METHODS.includes(request.method))
      return serveResources(api, request, exchange, 2025);
    if (EVENTS_METHODS.includes(request.method)) {
      return serveEvents({ api, toolList }, request, exchange, { version: 2025, draft: true });
    }
    switch (request.method) {
      case 'ping':
        return {};
      case 'tools/list':
        return {
          tools: toolList.list(caller, client.protocolVersion === VERSION_2025, client.apps),
        };
      case 'tools/call':
        return resultFor(client, await orToolError(this.#callTool(request, context)));
      case 'tasks/get': {
        const task = await api.tasks.get(caller, taskId);
        // A session that polls a task gets its questions, even if another session created it.
        if (client.id) await api.tasks.follow(caller, task, client.id);
        return wireTask(task);
      }
      case 'tasks/result':
        return resultFor(client, await awaitResult(context, this.handles, taskId));
      case 'tasks/cancel': {
        const { task, cancelled } = await api.tasks.cancel(caller, taskId);
        if (cancelled) return wireTask(task);
        throw new InvalidRequest('The task has already ended, and cannot be cancelled.');
      }
      case 'tasks/list': {
        if (isAnonymous(caller.owner)) break;
        const page = await api.tasks.list(caller, cursor);
        return { ...page, tasks: page.tasks.map(wireTask) };
      }
    }
    throw new RpcError(CODES.methodNotFound, 'Method not found.');
  }

  /** Handles a message that needs no response: a notification, or the reply to a request of ours. */
  async accept(
    message: RpcNotification | RpcResponse,
    caller: Caller,
    client: Client,
  ): Promise<void> {
    const { api } = this;
    if (client.id === undefined) return;
    if (!('method' in message)) return applyReply(api, caller, client as Session, message);
    if (message.method !== 'notifications/cancelled') return;
    const topic = topics.cancelled(client.id, message.params?.requestId);
    await api.pubSub.publish(caller.owner, topic);
  }

  /** Continues a request whose stream was lost, and returns its result. */
  async resume(
    exchange: Exchange,
    client: Session,
    from: Exclude<EventId, { of: 'session' }>,
  ): Promise<object> {
    const { api, handles } = this;
    const { requestId, taskId } = from;
    const context: RequestContext = {
      ...this.#contextOf(exchange, client, requestId),
      resumed: true,
    };
    if (from.of === 'result') return resultFor(client, await awaitResult(context, handles, taskId));
    const resumedAt = api.now();
    const result = await cancellable(context, async () => {
      const wait = await handles.resume(exchange.caller, taskId, from.first);
      return awaitPlainCall(context, handles, wait, from.progressToken, resumedAt);
    });
    return resultFor(client, result);
  }

  async endSession(session: Session): Promise<void> {
    const { sessions, pubSub } = this.api;
    await sessions.close(session);
    await pubSub.publish(session.owner, topics.listening(session.id));
  }

  #contextOf(exchange: Exchange, client: Client, requestId: RequestId): RequestContext {
    const shown = client.apps && this.handles.offersCard(exchange.caller);
    const card = shown ? { session: client.id, requestId } : undefined;
    return { api: this.api, exchange, client, requestId, card };
  }

  /** Answers with a task if the client asks for one, else waits. */
  async #callTool(request: RpcRequest, context: RequestContext): Promise<object> {
    const { api, handles } = this;
    const { exchange, client, card } = context;
    const { caller } = exchange;
    const params = readCallParams(request, exchange);
    const tool = this.toolList.durable(params.name);
    const session = reachableSession(context);
    const askClient = session ? askClientOn(api, exchange, session) : cannotAskClient;
    const asTask = objectAt(request.params, 'task');

    if (!asTask) {
      // Older clients cannot ask for a task, so they get a handle instead.
      if (tool?.taskSupport === 'required' && client.protocolVersion === VERSION_2025) {
        throw wrongKindOfCall(`The tool "${tool.name}" must be called as a task.`);
      }
      return cancellable(context, async () => {
        const askable = session?.askable ?? [];
        const started = await handles.start({ caller, askable, askClient, card, ...params });
        if (session?.vscode) await catchUp(api, exchange, session.id, request);
        if ('content' in started) return started;
        return awaitPlainCall(context, handles, started, params.progressToken);
      });
    }

    if (!tool || tool.taskSupport === 'forbidden') {
      const known = tool ?? handles.listBuiltIn(false).find(({ name }) => name === params.name);
      if (!known) throw handles.unknownTool(params.name, caller);
      throw wrongKindOfCall(`The tool "${params.name}" cannot be called as a task.`);
    }
    const create = async (): Promise<object> => {
      const pollInterval = client.vscode && (await firstPollInterval(api, client.id!));
      const task = await api.tasks.create({
        caller,
        tool,
        path: 'tasks_2025',
        askable: client.askable,
        askClient,
        retention: readTtl(asTask.ttl),
        session: client.id,
        card,
        ...params,
      });
      await cancelIfAbandoned(api, exchange, task.id, false);
      // An idempotency key may have found another session's task. It is followed after the reply
      // has been sent, so that no notification overtakes the reply.
      const { id } = client;
      if (id && params.idempotencyKey) {
        setImmediate(() => void api.tasks.follow(caller, task, id).catch(ignore));
      }
      return createdTask(pollInterval ? { ...task, pollInterval } : task);
    };
    return tool.prepare ? cancellable(context, create) : create();
  }
}

const cannotAskClient: AskClient = ([question]) => Promise.reject(cannotAsk(question!));

function wrongKindOfCall(message: string): RpcError {
  return new RpcError(CODES.methodNotFound, message);
}

function readTtl(ttl: unknown): number | undefined {
  if (ttl === undefined || ttl === null) return undefined;
  if (typeof ttl === 'number' && ttl >= 0) return ttl;
  throw new InvalidRequest('"task.ttl" must be a number of milliseconds.');
}

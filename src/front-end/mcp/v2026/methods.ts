import type { IncomingHttpHeaders } from 'node:http';
import { InvalidRequest, Unavailable } from '../../../base/errors.js';
import { CODES, metaOf, objectAt, RpcError, type RpcRequest } from '../../../base/net/json-rpc.js';
import { questionWaitId } from '../../../task/question.js';
import { AS_TASK, VERSION_2026 } from '../../../task/wire.js';
import type { FrontEndApi } from '../../tasks/api.js';
import type { CardRequest } from '../../tasks/call-signature.js';
import type { Caller } from '../../tasks/caller.js';
import type { Call } from '../../tasks/create-task.js';
import { shouldAsk } from '../../tasks/snapshot.js';
import { askableBy, readCallParams } from '../call-params.js';
import { draftCapability, EVENTS_METHODS, serveEvents } from '../events/methods.js';
import { cancelIfAbandoned, type Exchange, waitOn } from '../exchange.js';
import { orToolError } from '../failure.js';
import { showsApps } from '../handles/card-tools.js';
import { resultOf } from '../handles/handle.js';
import type { Handles } from '../handles/handles.js';
import { LONGHAUL_METHODS } from '../longhaul-methods.js';
import { RESOURCE_METHODS, serveResources } from '../resources.js';
import { INSTRUCTIONS, type ToolList } from '../tool-list.js';
import {
  capabilitiesOf,
  declaresEvents,
  declaresTasks,
  EXTENSIONS,
  requireTasks,
  requireVersion,
  withEnvelope,
} from './envelope.js';
import { checkHeaders } from './headers.js';
import { listen } from './listen.js';
import { answersIn, InputNeeded, RoundTrip } from './round-trip.js';
import { detailedTask, wireTask } from './wire-task.js';

/** Tools change with a deploy, and differ from caller to caller. */
const CACHING = { ttlMs: 60_000, cacheScope: 'private' };

/** MCP 2026-07-28 with the Tasks extension. It has no sessions: each request stands alone. */
export class Mcp2026 {
  constructor(
    private readonly api: FrontEndApi,
    private readonly toolList: ToolList,
    private readonly handles: Handles,
  ) {}

  /** `headers` are absent over stdio. */
  async request(
    request: RpcRequest,
    exchange: Exchange,
    headers?: IncomingHttpHeaders,
  ): Promise<object> {
    requireVersion(request);
    if (headers) checkHeaders(request, headers, (tool) => this.toolList.inputSchemaOf(tool));
    return withEnvelope(await this.#dispatch(request, exchange));
  }

  async #dispatch(request: RpcRequest, exchange: Exchange): Promise<object> {
    const { api, toolList } = this;
    const { method, params = {} } = request;
    const { caller } = exchange;
    const own = LONGHAUL_METHODS.get(method);
    if (own) return own(api, caller, params);
    if (RESOURCE_METHODS.includes(method)) return serveResources(api, request, exchange, 2026);
    if (EVENTS_METHODS.includes(method)) {
      return serveEvents({ api, toolList }, request, exchange, {
        version: 2026,
        draft: !declaresEvents(request),
      });
    }
    switch (method) {
      case 'server/discover':
        return {
          supportedVersions: [VERSION_2026],
          capabilities: {
            tools: {},
            resources: {},
            ...draftCapability(caller.owner),
            extensions: EXTENSIONS,
          },
          instructions: INSTRUCTIONS,
          ...CACHING,
        };
      case 'tools/list':
        return {
          tools: toolList.list(caller, false, showsApps(capabilitiesOf(request))),
          ...CACHING,
          ...(toolList.changes && { ttlMs: 0 }),
        };
      case 'tools/call':
        return orToolError(this.#callTool(request, exchange));
      case 'subscriptions/listen':
        return listen(api, request, exchange);
      case 'tasks/get': {
        requireTasks(request, method);
        const task = await api.tasks.get(caller, params.taskId);
        if (task.result && this.#cardOf(request, caller))
          task.result = this.handles.forCard(task.result, task);
        return detailedTask(task, askableBy(capabilitiesOf(request)));
      }
      case 'tasks/update':
        requireTasks(request, method);
        if (!params.inputResponses)
          throw new InvalidRequest('tasks/update needs "inputResponses".');
        await this.#answer(caller, params.taskId, request);
        return {};
      case 'tasks/cancel':
        requireTasks(request, method);
        await api.tasks.cancel(caller, params.taskId);
        return {};
      default:
        throw new RpcError(CODES.methodNotFound, 'Method not found.', { status: 404 });
    }
  }

  #cardOf(request: RpcRequest, caller: Caller): CardRequest | undefined {
    const shown = showsApps(capabilitiesOf(request)) && this.handles.offersCard(caller);
    return shown ? { requestId: request.id } : undefined;
  }

  #answer(caller: Caller, taskId: unknown, request: RpcRequest): Promise<void> {
    const waitIds = Object.keys(objectAt(request.params, 'inputResponses') ?? {}).map(
      questionWaitId,
    );
    return this.api.tasks.answer(caller, taskId, waitIds, answersIn(request));
  }

  /** Answers with a task if the client has the extension and the tool allows it, else waits. */
  async #callTool(request: RpcRequest, exchange: Exchange): Promise<object> {
    const { api, handles } = this;
    const { caller } = exchange;
    const params = readCallParams(request, exchange);
    const tool = this.toolList.durable(params.name);
    if (tool?.taskSupport === 'required') requireTasks(request, `The tool "${tool.name}"`);

    const askable = askableBy(capabilitiesOf(request));
    const card = this.#cardOf(request, caller);
    const trip = new RoundTrip(request, { ...params, owner: caller.owner }, api);
    const { askClient, waiting } = trip;
    const insists = metaOf(request)[AS_TASK] === true;
    const asTask = tool?.taskSupport !== 'forbidden' || insists;
    try {
      if (tool && asTask && declaresTasks(request) && !waiting) {
        const call = {
          ...params,
          caller,
          tool,
          askable,
          askClient,
          card,
          path: 'tasks_2026',
        } as const;
        return await this.#createTask(call, exchange, insists);
      }

      if (waiting) await this.#answer(caller, waiting.taskId, request);
      const started = await (waiting
        ? handles.resume(caller, waiting.taskId, waiting.first)
        : handles.start({ ...params, caller, askable, askClient, card }));
      const reply =
        'content' in started
          ? started
          : await handles.wait(exchange, started, {
              askable,
              card,
              progressToken: params.progressToken,
              disconnectCancels: true,
              // A 2026 client is asked by ending its call. It calls again with the answers.
              onChange: ({ questions }) =>
                questions.some((question) => shouldAsk(askable, question)),
            });
      if ('content' in reply) return { ...reply, resultType: 'complete' };
      const questions = reply.questions.filter((question) => shouldAsk(askable, question));
      return trip.askFor(questions, askable, { taskId: reply.id, first: tool !== undefined });
    } catch (error) {
      if (error instanceof InputNeeded) return trip.askFor(error.questions, askable);
      throw error;
    }
  }

  /** Answers with the task, or with its result if it ends within `--task-after`. */
  async #createTask(call: Call, exchange: Exchange, insists: boolean): Promise<object> {
    const { api } = this;
    const created = await api.tasks.create(call);
    // A caller with an idempotency key keeps track of its task: it wants the id, and calls again
    // for it after a lost connection.
    const tracked = call.idempotencyKey !== undefined;
    const wantsTask =
      insists || tracked || call.startAt !== undefined || call.tool.taskSupport === 'required';
    const ms = wantsTask ? 0 : api.settings.taskAfter;
    let task = created;
    try {
      if (ms > 0) {
        task = await waitOn(api, exchange, created, {
          ms,
          onChange: ({ questions }) => questions.length > 0,
        });
      }
    } catch (error) {
      // The task exists even if Redis has failed since, and the client must not lose its id.
      if (!(error instanceof Unavailable)) throw error;
    }
    await cancelIfAbandoned(api, exchange, task.id, !tracked);
    const { outcome } = task.record;
    if (ms === 0 || !outcome || outcome === 'cancelled')
      return { resultType: 'task', ...wireTask(task) };
    const result = resultOf(task, call);
    return { ...(call.card ? this.handles.forCard(result, task) : result), resultType: 'complete' };
  }
}

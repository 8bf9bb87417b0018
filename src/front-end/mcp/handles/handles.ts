import { InvalidRequest, SetupError, Unavailable } from '../../../base/errors.js';
import type { JsonObject } from '../../../base/json.js';
import { didYouMean } from '../../../base/suggestion.js';
import { isAnonymous } from '../../../task/owner.js';
import type { ToolResult } from '../../../task/result.js';
import { CARD_META, START_AT } from '../../../task/wire.js';
import { readArguments } from '../../../tool/admit.js';
import { describeTool } from '../../../tool/describe.js';
import { ToolError } from '../../../tool/errors.js';
import type { QuickTool } from '../../../tool/quick-tool.js';
import type { Registry } from '../../../tool/registry.js';
import { viewOf } from '../../card/view.js';
import type { FrontEndApi } from '../../tasks/api.js';
import type { Caller } from '../../tasks/caller.js';
import { argumentChecks, type Call } from '../../tasks/create-task.js';
import { shouldAsk, TaskNotFound, type TaskSnapshot } from '../../tasks/snapshot.js';
import type { OnChange } from '../../tasks/watch.js';
import type { CallParams } from '../call-params.js';
import { cancelIfAbandoned, type Exchange, waitOn } from '../exchange.js';
import { ProgressFeed } from '../projection.js';
import { APP_ONLY, CARD_TOOLS, cardTools } from './card-tools.js';
import { type BuiltInTool, DEFAULT_WAIT_SECONDS, handleTools, type Wait } from './handle-tools.js';
import { handleResult, type Host, resultOf } from './handle.js';

/** A `tools/call` that is answered with an ordinary tool result, not with an MCP task. */
export type PlainCall = CallParams & Pick<Call, 'caller' | 'askable' | 'askClient' | 'card'>;

/** What differs between the MCP versions while a plain call waits. */
export interface WaitOptions extends Host {
  progressToken?: string | number;
  /** Progress up to this time was sent on an earlier stream. */
  progressSince?: number;
  /** Whether closing the connection cancels the request. */
  disconnectCancels: boolean;
  /** Sees each state of the task. If it returns `true`, `wait` returns that task at once. */
  onChange: OnChange;
}

/**
 * Plain calls, for both MCP versions: calls from clients without Tasks, and everyone's calls of the
 * built-in tools that make no task. A version calls `start` or `resume`, and then `wait`.
 */
export class Handles {
  readonly #builtIn = new Map<string, { tool: BuiltInTool; described: JsonObject }>();

  constructor(
    private readonly api: FrontEndApi,
    private readonly tools: Registry,
    quickTools: QuickTool[],
  ) {
    const quick = quickTools.map((tool): BuiltInTool => ({
      ...tool,
      serve: (input, caller) => tool.call(input, caller),
    }));
    // A user's tool takes the place of any other built-in one, but a handle is of no use without these.
    const needed = handleTools(api.tasks);
    const clash = needed.find(({ name }) => tools.has(name));
    if (clash)
      throw new SetupError(`"${clash.name}" is the name of a built-in tool.`, 'Rename yours.');
    for (const tool of [...quick, ...needed, ...cardTools(api, tools)]) {
      const described = { ...describeTool(tool, false), ...(tool.forCard && { _meta: APP_ONLY }) };
      this.#builtIn.set(tool.name, { tool, described });
    }
  }

  /** False if a tool that the card calls is left out, or a user's tool has taken its place. */
  offersCard({ except }: Caller): boolean {
    return !CARD_TOOLS.some((name) => this.tools.has(name) || except?.includes(name));
  }

  /** A call's result with what its card needs: the task's id, and the ending if there is one. */
  forCard(result: ToolResult, task: TaskSnapshot): ToolResult {
    const { tool, outcome } = task.record;
    const card = outcome ? viewOf(task, this.tools.get(tool)?.title) : { taskId: task.id };
    return { ...result, _meta: { ...result._meta, [CARD_META]: card } };
  }

  /** The tools that the front end answers itself, as `tools/list` shows them. */
  listBuiltIn(anonymous: boolean, card = false): JsonObject[] {
    const offered = [...this.#builtIn.values()].filter(
      ({ tool }) =>
        !(anonymous && tool.lists) && (card || !tool.forCard) && !this.tools.has(tool.name),
    );
    return offered.map(({ described }) => described);
  }

  /** Creates the task, or runs the built-in tool. Returns the result, or what to wait for. */
  async start(call: PlainCall): Promise<ToolResult | Wait> {
    const tool = this.tools.get(call.name);
    if (!tool) return this.#callBuiltIn(call);
    const task = await this.api.tasks.create({ ...call, tool, path: 'handle' });
    const { inlineWait } = this.api.settings;
    const startsLater = (task.record.startAt ?? 0) > this.api.now() + inlineWait;
    return { task, ms: startsLater ? 0 : inlineWait, first: true };
  }

  /** Continues a wait that was interrupted, by a lost stream or to ask a question. */
  async resume(caller: Caller, taskId: string, first: boolean): Promise<Wait> {
    const ms = first ? this.api.settings.inlineWait : DEFAULT_WAIT_SECONDS * 1000;
    return { task: await this.api.tasks.get(caller, taskId), ms, first };
  }

  /** Sends progress until the task ends, and returns its result, or a handle if time runs out. */
  async wait(
    exchange: Exchange,
    { task, ms, first, awaited = [], cursor, errorsForModel }: Wait,
    options: WaitOptions,
  ): Promise<ToolResult | TaskSnapshot> {
    const { api } = this;
    const { askable, progressToken } = options;
    const reply = (result: ToolResult): ToolResult =>
      first && options.card ? this.forCard(result, latest) : result;
    const progress = new ProgressFeed(options.progressSince);
    let stopped = false;
    let latest = task;
    // Some hosts give up on a call that sends no progress, whatever else keeps the stream alive.
    const keepAlive = setInterval(() => {
      const update = progress.repeat(api.tasks.open(latest.record), progressToken, api.now());
      if (update) void exchange.send(update);
    }, api.settings.keepAlive);
    try {
      latest = await waitOn(api, exchange, task, {
        ms,
        onChange: async (change) => {
          latest = change;
          const update = progress.next(change, progressToken);
          if (update) {
            keepAlive.refresh();
            await exchange.send(update);
          }
          stopped = (await options.onChange(change)) === true;
          // If this client can be asked none of the questions, they go to the model in a handle.
          const { questions } = change;
          const news = questions.some(({ waitId }) => !awaited.includes(waitId));
          return stopped || (news && !questions.some((q) => shouldAsk(askable, q)));
        },
      });
    } catch (error) {
      // The task exists even if Redis has failed since, and the client must not lose its id.
      if (first && error instanceof Unavailable) return reply(handleResult(latest, options));
      throw errorsForModel ? forModel(error, isAnonymous(exchange.caller.owner)) : error;
    } finally {
      clearInterval(keepAlive);
    }

    if (first) await cancelIfAbandoned(api, exchange, task.id, options.disconnectCancels);
    return stopped ? latest : reply(resultOf(await api.tasks.withOutput(latest, cursor), options));
  }

  /** The error for a name that is no tool's, with the nearest name that the caller may use. */
  unknownTool(name: string, { owner }: Caller): InvalidRequest {
    const builtIn = this.listBuiltIn(isAnonymous(owner)).map((tool) => String(tool.name));
    const shown = name.slice(0, 128);
    const hint = didYouMean(shown, [...this.tools.keys(), ...builtIn]);
    return new InvalidRequest(`Unknown tool ${JSON.stringify(shown)}.${hint}`);
  }

  async #callBuiltIn(call: PlainCall): Promise<ToolResult | Wait> {
    const { name, caller } = call;
    const anonymous = isAnonymous(caller.owner);
    const tool = this.#builtIn.get(name)?.tool;
    if (!tool || (anonymous && tool.lists) || (tool.forCard && !call.card))
      throw this.unknownTool(name, caller);
    if (call.startAt !== undefined)
      throw new InvalidRequest(`"${name}" makes no task, so it cannot take ${START_AT}.`);
    try {
      const { input } = await readArguments(
        tool.inputSchema,
        call.arguments,
        argumentChecks(this.api),
      );
      return await tool.serve(input, caller, call);
    } catch (error) {
      throw forModel(error, anonymous);
    }
  }
}

/** A model sees a tool error and can act on it; a protocol error may never reach it. */
function forModel(error: unknown, anonymous: boolean): unknown {
  if (error instanceof TaskNotFound) {
    const nextStep = anonymous ? 'Check the taskId.' : 'Call list_tasks to see your tasks.';
    return new ToolError(error.message, { kind: 'not_found', nextStep });
  }
  if (error instanceof InvalidRequest) {
    const nextStep = 'Correct the arguments and call the tool again.';
    return new ToolError(error.message, { kind: 'invalid_arguments', nextStep });
  }
  return error;
}

import type { JsonObject } from '../../base/json.js';
import { isAnonymous } from '../../task/owner.js';
import { descriptionFor, type Tool } from '../../tool/define-tool.js';
import { describeTool } from '../../tool/describe.js';
import { GrowingRegistry, type Registry } from '../../tool/registry.js';
import type { Caller } from '../tasks/caller.js';
import { WITH_CARD } from './handles/card-tools.js';
import type { Handles } from './handles/handles.js';

export const INSTRUCTIONS =
  'Tools here may run for a long time. If a call answers with a taskId in place of a result, the work goes on: do not call the tool again, but call wait_task with that taskId.';

/** The tools that a front end offers, described once. */
export class ToolList {
  readonly #described = new Map<Tool, JsonObject>();
  readonly #sizeAtStart: number;
  #reloads = false;
  #reloaded = false;

  constructor(
    private readonly tools: Registry,
    private readonly handles: Handles,
  ) {
    this.#sizeAtStart = tools.size;
    // A tool that cannot be described stops the start.
    for (const tool of tools.values()) this.#describe(tool);
  }

  /** For a front end that is replaced whenever its tools are edited, and may have replaced another. */
  expectReloads(reloaded: boolean): void {
    this.#reloads = true;
    this.#reloaded = reloaded;
  }

  /** Whether the list may change under a client, or has: tools are added or reloaded. */
  get changes(): boolean {
    return (
      this.#reloads || (this.tools instanceof GrowingRegistry && this.tools.expectedPools.size > 0)
    );
  }

  /**
   * Calls `watcher` when tools are added, until the returned function is called; and at once if
   * the list has changed, since the client may have listed them just before.
   */
  watch(watcher: () => void): (() => void) | undefined {
    if (this.#reloaded || this.tools.size > this.#sizeAtStart) watcher();
    return this.tools instanceof GrowingRegistry ? this.tools.watch(watcher) : undefined;
  }

  /** `undefined` for the built-in tools that make no task, and for unknown names. */
  durable(name: string): Tool | undefined {
    return this.tools.get(name);
  }

  inputSchemaOf(name: string): unknown {
    const tool = this.tools.get(name);
    return tool && this.#describe(tool).inputSchema;
  }

  /** `withExecution` adds `execution.taskSupport`, which only 2025-11-25 has. */
  list(caller: Caller, withExecution: boolean, showsApps = false): JsonObject[] {
    const card = showsApps && this.handles.offersCard(caller);
    const durable = [...this.tools.values()].map((tool) => ({
      ...this.#describe(tool),
      description: descriptionFor(caller.owner, tool),
      execution: withExecution ? { taskSupport: tool.taskSupport } : undefined,
      ...(card && { _meta: WITH_CARD }),
    }));
    return [...durable, ...this.handles.listBuiltIn(isAnonymous(caller.owner), card)];
  }

  #describe(tool: Tool): JsonObject {
    if (!this.#described.has(tool)) this.#described.set(tool, describeTool(tool, true));
    return this.#described.get(tool)!;
  }
}

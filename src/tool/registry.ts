import { SetupError } from '../base/errors.js';
import { isReplaceable, isTool, type Tool } from './define-tool.js';

/** The tools that one process knows, by name. */
export type Registry = ReadonlyMap<string, Tool>;

/** A registry that gains tools after the start, as when a wrapped server comes up late. */
export class GrowingRegistry extends Map<string, Tool> {
  /** The pools of the tools that are to come. A worker serves them from its start. */
  readonly expectedPools: Set<string> = new Set();
  readonly #watchers = new Set<() => void>();

  expect(pool: string): void {
    this.expectedPools.add(pool);
  }

  add(tools: Tool[]): void {
    for (const tool of tools) this.set(tool.name, tool);
    for (const watcher of this.#watchers) watcher();
  }

  /** Calls `watcher` after each addition, until the returned function is called. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }
}

export function createRegistry(tools: readonly unknown[]): Registry {
  const registry = new Map<string, Tool>();
  for (const tool of tools) {
    if (!isTool(tool)) throw new SetupError('Every tool must be made with defineTool().');
    const known = registry.get(tool.name) ?? tool;
    if (known !== tool && isReplaceable(known) === isReplaceable(tool)) {
      throw new SetupError(`Two tools are named "${tool.name}".`, 'Rename one of them.');
    }
    registry.set(tool.name, isReplaceable(tool) ? known : tool);
  }
  return registry;
}

/** `undefined` if it is absent, or a user's tool has taken its place. */
export function builtInTool(registry: Registry, name: string): Tool | undefined {
  const tool = registry.get(name);
  return tool && isReplaceable(tool) ? tool : undefined;
}

export function poolsOf(registry: Registry): string[] {
  const expected = expectedPoolsOf(registry);
  return [...new Set([...[...registry.values()].map((tool) => tool.pool), ...expected])].toSorted();
}

/** `@<project>` if some of these pools are a `stdio` project's own, as `in_project` in lua/shared/base.lua has it. */
export function projectOf(pools: string[]): string {
  const [project] = pools.flatMap((pool) => /--([\da-f]{8})[\da-f]{8}$/.exec(pool)?.[1] ?? []);
  return project ? `@${project}` : '';
}

/** What `change` makes of each tool, also of those that are added later. It may leave one out. */
function mapRegistry(registry: Registry, change: (tool: Tool) => Tool | []): GrowingRegistry {
  const mapped = new GrowingRegistry();
  const catchUp = (): void => mapped.add([...registry.values()].flatMap(change));
  catchUp();
  if (registry instanceof GrowingRegistry) registry.watch(catchUp);
  return mapped;
}

export function withPoolsRenamed(registry: Registry, rename: (pool: string) => string): Registry {
  const renamed = mapRegistry(registry, (tool) =>
    Object.freeze({ ...tool, pool: rename(tool.pool) }),
  );
  for (const pool of expectedPoolsOf(registry)) renamed.expect(rename(pool));
  return renamed;
}

/** The tools that clients may see and call. */
export function withoutInternal(registry: Registry): Registry {
  const visible = mapRegistry(registry, (tool) => (tool.internal ? [] : tool));
  for (const pool of expectedPoolsOf(registry)) visible.expect(pool);
  return visible;
}

function expectedPoolsOf(registry: Registry): Iterable<string> {
  return registry instanceof GrowingRegistry ? registry.expectedPools : [];
}

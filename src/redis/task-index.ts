import { LIVE_STAGES, type Stage, STAGES, type TaskFilter } from '../task/filter.js';
import { listOf, type LuaList, type Namespace } from './namespace.js';

const RECOVERED = '+recovered';

export interface PageOptions {
  size: number;
  /** The `next` of the page before. */
  before?: string;
  /** Orders live tasks by stage first. One that moves on between two pages may then be missed. */
  byStage?: boolean;
  counts?: boolean;
}

export interface StageCount {
  stage: Stage;
  tool: string;
  /** Tasks whose retry has succeeded are counted apart, even if the filter hides them. */
  recovered: boolean;
  count: number;
}

export interface IndexPage {
  ids: string[];
  next?: string;
  /** If asked for: the tasks of every stage and tool that meet the rest of the filter. */
  counts: StageCount[];
}

/**
 * Finds the ids of tasks: see lua/shared/index.lua. A task may have changed or expired by the time
 * that its record is read, so the caller checks each one.
 */
export class TaskIndex {
  constructor(private readonly namespace: Namespace) {}

  /**
   * Live tasks, newest first, and then ended ones, the last to end first. So a task that ends
   * between two pages may come twice, but is not missed.
   */
  async page(filter: TaskFilter, options: PageOptions): Promise<IndexPage> {
    const { stages = STAGES, tool, owner, parent, since } = filter;
    const rankOf = (stage: Stage): number => {
      const at = LIVE_STAGES.findIndex((live) => live === stage);
      if (at < 0) return 0;
      return options.byStage ? LIVE_STAGES.length - at : 1;
    };
    const ranks = Object.fromEntries(stages.map((stage) => [stage, String(rankOf(stage))]));
    if (!filter.hideRecovered) for (const stage of stages) ranks[stage + RECOVERED] = ranks[stage]!;
    return this.#list({ stages: ranks, tool, owner, parent, since }, options);
  }

  /** All of an owner's tasks, the last to be created first. */
  byCreation(owner: string, options: PageOptions): Promise<IndexPage> {
    return this.#list({ byCreation: true, stages: { '-': '0' }, owner }, options);
  }

  /** Of children, it finds only those that have ended without success. */
  async idsBeginning(prefix: string, size: number): Promise<string[]> {
    const key = this.namespace.key('index');
    const entries = await this.namespace.command((redis) =>
      redis.zrangebylex(key, `[=${prefix}`, `(=${prefix}~`, 'LIMIT', 0, size),
    );
    return entries.map((entry) => entry.slice(1));
  }

  async #list(which: object, { size, before, counts }: PageOptions): Promise<IndexPage> {
    type Reply = { found: LuaList<string>; counts: LuaList<Omit<StageCount, 'recovered'>> };
    const args = { ...which, size: size + 1, before, counts };
    const reply = await this.namespace.run<Reply>('list', args);
    const found = listOf(reply.found);
    return {
      ids: found.slice(0, size).map((entry) => entry.split(' ')[1]!),
      next: found.length > size ? found[size - 1] : undefined,
      counts: listOf(reply.counts)
        .filter(({ count }) => count > 0)
        .map(({ stage, ...rest }) => ({
          ...rest,
          stage: stage.replace(RECOVERED, '') as Stage,
          recovered: stage.endsWith(RECOVERED),
        })),
    };
  }
}

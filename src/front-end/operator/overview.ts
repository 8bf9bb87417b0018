import { formatDuration } from '../../base/quantity.js';
import { VERSION } from '../../base/version.js';
import type { Namespace } from '../../redis/namespace.js';
import type { Processes } from '../../redis/processes.js';
import { readStatistics } from '../../redis/statistics.js';
import { LIVE_STAGES } from '../../task/filter.js';
import { OUTCOMES } from '../../task/states.js';
import { describeChildren, describeWaits } from '../../task/status-message.js';
import { findTask, type Query, search, type SearchDeps } from './search.js';
import { type ViewContext, type TaskView, timelineOf, viewOf } from './views.js';

export interface OverviewDeps extends SearchDeps {
  namespace: Namespace;
  processes: Processes;
  keepFailed: boolean;
}

const PAGE_SIZE = 200;
/** Of a parent's live children, and again of those that have ended. */
const MAX_CHILDREN = 10;

/** What an operator can see, over every owner's tasks. Each method gives JSON. */
export class Overview {
  constructor(private readonly deps: OverviewDeps) {}

  async read(query: Query): Promise<object> {
    const { namespace, processes } = this.deps;
    const [statistics, { records, ...found }] = await Promise.all([
      readStatistics(namespace, processes),
      search(this.deps, query, processes.now(), { size: PAGE_SIZE, byStage: true }),
    ]);
    const context = this.#context();
    const finished = OUTCOMES.map((outcome) => ({
      outcome,
      count: statistics.counters
        .filter(([[kind, , counted]]) => kind === 'finished' && counted === outcome)
        .reduce((sum, [, count]) => sum + count, 0),
    }));
    return {
      namespace: namespace.name,
      version: VERSION,
      keepFailed: this.deps.keepFailed,
      frontEnds: context.running.filter(({ role }) => role === 'front end').length,
      workers: context.running.filter(({ role }) => role === 'worker').length,
      pools: statistics.pools.map((pool) => ({
        ...pool,
        oldestWait: formatDuration(pool.oldestWait),
        draining: drainingIn(pool.pool, context),
      })),
      waits: statistics.waits,
      schedules: statistics.schedules,
      finished,
      tasks: records.map((record) => viewOf(record, context)),
      ...found,
    };
  }

  async task(taskId: string): Promise<object> {
    const record = await findTask(this.deps, taskId);
    // After the record, or a worker that has just started would seem to have gone.
    if (record.lock) await this.deps.processes.refresh();
    const context = this.#context();
    return {
      ...viewOf(record, context),
      timeline: timelineOf(record, context),
      waits: record.waits && describeWaits(record),
      ...describeChildren(record),
      kept: record.children && (await this.#children(record.id, context)),
    };
  }

  /** Every admin port, as Prometheus's HTTP service discovery wants them. */
  async targets(): Promise<object> {
    const { processes } = this.deps;
    await processes.refresh();
    return [{ targets: processes.running.flatMap(({ admin }) => admin ?? []).toSorted() }];
  }

  /** Ended children have room of their own, or a large map's queue would hide its failures. */
  async #children(
    parent: string,
    context: ViewContext,
  ): Promise<{ tasks: TaskView[]; total: number }> {
    const { index, records } = this.deps;
    const pages = await Promise.all(
      [LIVE_STAGES, OUTCOMES].map((stages) =>
        index.page({ parent, stages }, { size: MAX_CHILDREN, counts: stages === OUTCOMES }),
      ),
    );
    const children = await records.readMany([...new Set(pages.flatMap(({ ids }) => ids))]);
    return {
      tasks: children.map((child) => viewOf(child, context)),
      total: pages.flatMap(({ counts }) => counts).reduce((sum, { count }) => sum + count, 0),
    };
  }

  #context(): ViewContext {
    const { processes } = this.deps;
    return {
      now: processes.now(),
      running: processes.running,
      serves: (pool) => processes.serves(pool),
      paused: processes.paused,
    };
  }
}

/** How many of a pool's tasks run on workers that are stopping, and so offer no slots. */
function drainingIn(pool: string, { running }: ViewContext): number {
  return running.reduce(
    (sum, { pools }) => sum + (pools[pool]?.slots === 0 ? pools[pool].used : 0),
    0,
  );
}

import { z } from 'zod';
import { isId } from '../../base/id.js';
import { parseDuration } from '../../base/quantity.js';
import type { PageOptions, StageCount, TaskIndex } from '../../redis/task-index.js';
import type { TaskRecords } from '../../redis/tasks.js';
import { LIVE_STAGES, matches, type Stage, STAGES, type TaskFilter } from '../../task/filter.js';
import type { TaskRecord } from '../../task/record.js';
import { OUTCOMES, STATUS_OF } from '../../task/states.js';
import { OperatorError } from './access.js';

/** What the page can ask for as a `status`: one stage, or a group of them. */
const STATUSES: Record<string, readonly Stage[]> = {
  ...Object.fromEntries(STAGES.map((stage) => [stage, [stage]])),
  all: STAGES,
  live: LIVE_STAGES,
  ended: OUTCOMES,
  failures: OUTCOMES.filter((outcome) => STATUS_OF[outcome] === 'failed'),
};

/** The page's filter, as its URL and the API's have it. */
export const QUERY = z.object({
  status: z
    .enum(Object.keys(STATUSES), `use one of ${Object.keys(STATUSES).toSorted().join(', ')}`)
    .default('live'),
  tool: z.string().optional(),
  owner: z.string().optional(),
  /** How far back to look. */
  since: z
    .string()
    .regex(/^\d{1,4}[smhd]$/, 'use a duration such as 30m, 12h or 7d')
    .transform(parseDuration)
    .optional(),
  parent: z.string().refine(isId, "use a task's whole id").optional(),
  /** Leaves out the tasks whose retry has succeeded. */
  recovered: z.literal('hide', 'use "hide", or leave it out').optional(),
  /** The start of an id. It overrides the rest. */
  id: z
    .string()
    .regex(/^[\da-f]{1,32}$/, "use the start of a task's id, which has only 0-9 and a-f")
    .optional(),
  before: z.string().optional(),
});
export type Query = z.output<typeof QUERY>;

export interface SearchDeps {
  index: TaskIndex;
  records: TaskRecords;
}

export interface Found {
  records: TaskRecord[];
  next?: string;
  /** How many tasks match, on all pages. */
  total: number;
  /** How many would match under each status. */
  counts: Record<string, number>;
  /** How many tasks of the status have had a retry that succeeded, hidden or not. */
  recovered: number;
  /** The tools that have tasks under the rest of the filter. */
  tools: string[];
}

/** One page of the tasks of all owners that match. */
export async function search(
  { index, records }: SearchDeps,
  query: Query,
  now: number,
  options: Pick<PageOptions, 'size' | 'byStage'>,
): Promise<Found> {
  const { id, before } = query;
  if (id) {
    const found = await records.readMany(
      isId(id) ? [id] : await index.idsBeginning(id, options.size),
    );
    return { records: found, total: found.length, counts: {}, recovered: 0, tools: [] };
  }

  const filter = filterOf(query, now);
  const { ids, next, counts } = await index.page(filter, {
    ...options,
    before,
    counts: true,
  });
  const ofTool = counts.filter(({ tool }) => tool === (filter.tool ?? tool));
  const shown = ofTool.filter(({ recovered }) => !(recovered && filter.hideRecovered));
  const byStatus = Object.fromEntries(
    Object.entries(STATUSES).map(([status, stages]) => [status, sumOf(shown, stages)]),
  );
  return {
    records: (await records.readMany(ids)).filter((record) => matches(record, filter)),
    next,
    total: byStatus[query.status]!,
    counts: byStatus,
    recovered: sumOf(
      ofTool.filter(({ recovered }) => recovered),
      STATUSES[query.status]!,
    ),
    tools: [...new Set(counts.map(({ tool }) => tool))].toSorted(),
  };
}

export async function findTask({ records }: SearchDeps, taskId: string): Promise<TaskRecord> {
  const [record] = isId(taskId) ? await records.readMany([taskId]) : [];
  if (record) return record;
  throw new OperatorError(404, 'No readable task has this id. It may have expired.');
}

/** Whether a task that was found is still of the status that was asked for. */
export function stillMatches(record: TaskRecord, { id, status }: Query): boolean {
  return id !== undefined || matches(record, { stages: STATUSES[status] });
}

function filterOf(
  { status, tool, owner, since, parent, recovered }: Query,
  now: number,
): TaskFilter {
  return {
    stages: STATUSES[status],
    tool,
    since: since === undefined ? undefined : now - since,
    hideRecovered: recovered === 'hide',
    ...(parent ? { parent } : { owner }),
  };
}

function sumOf(counts: StageCount[], stages: readonly Stage[]): number {
  return counts.reduce((sum, { stage, count }) => sum + (stages.includes(stage) ? count : 0), 0);
}

import type { TaskRecord } from './record.js';
import { OUTCOMES, type Status, STATUS_OF } from './states.js';

/** Those that hold a slot come first. A child is only ever `working` or `asking`. */
export const LIVE_STAGES = [
  'running',
  'asking',
  'working',
  'parked',
  'delayed',
  'held',
  'queued',
] as const;

/** What the index files a task under: its outcome, an open question, or else its state. */
export const STAGES = [...LIVE_STAGES, ...OUTCOMES] as const;
export type Stage = (typeof STAGES)[number];

/** Which tasks to list. A task must meet every condition. */
export interface TaskFilter {
  stages?: readonly Stage[];
  tool?: string;
  owner?: string;
  /** Lists this task's children, which are otherwise left out. */
  parent?: string;
  /** Keeps tasks that ended at this time or later, and live ones that were created then or later. */
  since?: number;
  /** Leaves out the tasks whose retry has succeeded. */
  hideRecovered?: boolean;
}

/** To save writes, the index does not track a child's state. `stage_of` in Lua does the same. */
export function stageOf({ outcome, questions, parent, state }: TaskRecord): Stage {
  if (outcome) return outcome;
  if (questions) return 'asking';
  return parent || state === 'done' ? 'working' : state;
}

export function statusOfStage(stage: Stage): Status {
  const statuses: Partial<Record<Stage, Status>> = { ...STATUS_OF, asking: 'input_required' };
  return statuses[stage] ?? 'working';
}

export function matches(record: TaskRecord, filter: TaskFilter): boolean {
  const { stages = STAGES, tool = record.tool, owner = record.owner, since = 0 } = filter;
  const { parent = record.parent } = filter;
  return (
    stages.includes(stageOf(record)) &&
    record.tool === tool &&
    record.owner === owner &&
    record.parent === parent &&
    !(filter.hideRecovered && record.recovered) &&
    (record.endedAt ?? record.createdAt) >= since
  );
}

/** Where a task is in the machinery. What became of it is its outcome, which is kept apart. */
export type State = 'queued' | 'held' | 'running' | 'delayed' | 'parked' | 'done';

/**
 * Every move that a task can make. The Redis scripts are given this table and refuse any other.
 *
 * A task that has an outcome but still owes its cleanup makes the same moves, so a cleanup is
 * queued, locked and retried just as the work was. It is `done` once nothing is owed.
 */
export const TRANSITIONS = {
  queued: { claim: 'running', hold: 'held', defer: 'delayed', settle: 'done' },
  held: { wake: 'queued', settle: 'done' },
  running: { requeue: 'queued', defer: 'delayed', park: 'parked', settle: 'done' },
  delayed: { wake: 'queued', settle: 'done' },
  parked: { wake: 'queued', settle: 'done' },
  done: {},
} as const satisfies Record<State, Record<string, State>>;

/** What became of a task. The first one written stands for good. */
export const OUTCOMES = [
  'succeeded',
  'tool_error',
  'cancelled',
  'failed',
  'timed_out',
  'interrupted',
] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** How an attempt ended: with the task's outcome, or in a way that leaves the task live. */
export const ATTEMPT_ENDINGS = [
  ...OUTCOMES,
  'retried',
  'postponed',
  'parked',
  'handed_off',
  'died',
] as const;
export type AttemptEnding = (typeof ATTEMPT_ENDINGS)[number];

/** How the client that made a task follows it. A `child` was made by another task. */
export const CLIENT_PATHS = ['tasks_2026', 'tasks_2025', 'handle', 'child', 'schedule'] as const;
export type ClientPath = (typeof CLIENT_PATHS)[number];

/** MCP's words for how a task stands. */
export const STATUSES = ['working', 'input_required', 'completed', 'failed', 'cancelled'] as const;
export type Status = (typeof STATUSES)[number];

/** The status of 2025 tasks and of handles. 2026 differs in calling a tool error `completed`. */
export const STATUS_OF: Record<Outcome, Status> = {
  succeeded: 'completed',
  tool_error: 'failed',
  cancelled: 'cancelled',
  failed: 'failed',
  timed_out: 'failed',
  interrupted: 'failed',
};

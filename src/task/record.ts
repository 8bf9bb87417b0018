import type { Sealed } from '../base/secret/keyring.js';
import type { ErrorLabel } from './error-label.js';
import {
  type AttemptEnding,
  type ClientPath,
  type Outcome,
  type State,
  type Status,
  STATUS_OF,
} from './states.js';
import type { WaitKind } from './wait.js';

/** The format of what is stored. lua/migrate.lua brings older ones up to it. */
export const FORMAT = 3;

/**
 * The truth about a task, as the scripts keep it. Times are Redis's, in milliseconds.
 * Collections are maps where they can be empty, since Lua cannot tell `[]` from `{}`. What is
 * false or zero for most tasks is left out, since every change decodes and encodes each field.
 */
export interface TaskRecord {
  format: number;
  id: string;
  owner: string;
  tool: string;
  pool: string;
  path: ClientPath;
  resumable?: boolean;
  /** Whether the tool has a `cleanup`. */
  cleanup?: boolean;
  createdAt: number;
  /** Set if its client asked for a later start. Its timeout counts from then. */
  startAt?: number;
  deadline: number;
  retention: number;
  /** The settings of the front end that made it: `--keep-failed` and `--task-logs`. */
  keepFailed?: true;
  taskLogs?: true;
  /** Set if its host shows a card: signatures of the call, by which the card finds the task. */
  card?: { call: string; request: string };
  /** The id of the schedule whose run it is. */
  schedule?: string;
  /** For a retry: the task that it retries and, if it inherited steps, the task that first stored them. */
  retryOf?: string;
  original?: string;
  /** Its hash still holds the waits of the task that it retries. */
  oldWaits?: true;

  state: State;
  /** Rises each time the task is queued. A job of an older generation is stale. */
  generation: number;
  /** Rises, with `updatedAt`, on each change that a client can see. */
  version: number;
  updatedAt: number;
  /** Rises, by any amount, on each published change, visible or not, so that listeners can order them. */
  revision: number;

  /** How many times the tool has been started. */
  attempt: number;
  /** Throws and worker deaths since the last new step or checkpoint. */
  failures?: number;
  deaths?: number;
  history?: PastAttempt[];
  /** For how long its past attempts held a slot, and how many bytes its own transfers have moved. */
  slotTime?: number;
  moved?: number;
  /** For a child whose tool is internal: the tool whose usage it adds to. */
  partOf?: string;

  /** The round of its pool in which a queued or held task is due. */
  turn?: number;
  readyAt?: number;
  lock?: Lock;
  /** The caps on running tasks that it counts towards. */
  caps?: Record<string, true>;
  /** The cap or rate limit that it is held by, such as `tool <name>`. */
  heldBy?: string;
  delay?: Delay;
  progress?: StoredProgress;
  /** Absent until the tool prints something. The text is in the list `log:<id>`. */
  output?: StoredOutput;
  /** The open questions, by wait id. Their text is in the hash `questions:<id>`. */
  questions?: Record<string, StoredQuestion>;
  /** How many other waits are open, by kind. Absent if none is. */
  waits?: Partial<Record<Exclude<WaitKind, 'question'>, number>>;
  /** The end of the sleep that began last, while it lasts. */
  sleepsUntil?: number;
  /** How many waits have been resolved, questions included. */
  resolved?: number;
  /**
   * Counts of the items of all its calls and maps. `live` of them are tasks that have not ended.
   * `queued` is set while a task with a `goal` waits for the first to start.
   */
  children?: { total: number; ended: number; failed: number; live: number; queued?: true };
  /** Set if its progress is what it has done itself plus what its descendants count, out of these totals. */
  goal?: Partial<Pick<StoredProgress, 'done' | 'total' | 'bytes' | 'message'>>;
  /** For a child: its parent, the task at the top of its tree, and how many levels down it is. */
  parent?: string;
  root?: string;
  depth?: number;
  /** For a child: its place among the inputs of its map. `only` if it is alone, as a call's is. */
  item?: { waitId: string; index: string; only?: true };
  /** A child that does a share of its parent's `goal`. Its user did not ask for it. */
  batch?: true;
  /** The 2025 sessions that follow the task, with the time at which each began to. */
  sessions?: Record<string, number>;
  /** The creating session and its progress token. */
  progressToken?: Sealed;

  outcome?: Outcome;
  endedAt?: number;
  /** The size of the result's JSON, if there is a result. */
  resultBytes?: number;
  /** Why it ended as it did, where the outcome alone does not say. */
  reason?: Sealed;
  error?: ErrorLabel;
  /** Its tool error says that the work may have been done. Noted only with `keepFailed`. */
  outcomeUnknown?: true;
  /** What it holds for a retry, once it is done: its arguments, or its steps as well. */
  kept?: 'arguments' | 'steps';
  /** The retry that has taken that over. */
  retriedAs?: string;
  /** That retry, or a retry of it, has succeeded. */
  recovered?: true;
}

export interface StoredQuestion {
  order: number;
  /** The length of `sealed`, which is here only once it has been read: see `withQuestions`. */
  bytes: number;
  sealed?: Sealed;
  hosted?: Record<string, Sealed>;
  /** When a client last replied `cancel` to it, if it has `keepOpen`. */
  dismissedAt?: number;
}

export interface Lock {
  token: string;
  worker: string;
  duration: number;
  since: number;
  /** For how long the tool has waited without a slot, and since when it does so now. */
  idle?: number;
  idleSince?: number;
}

export interface Delay {
  until: number;
  cause: 'retried' | 'postponed' | 'no_tool' | 'no_key';
  message?: Sealed;
  error?: ErrorLabel;
  /** What a worker must have to wake it, such as `tool <pool> <name>`. */
  need?: string;
}

export interface PastAttempt {
  worker: string;
  startedAt: number;
  endedAt: number;
  ending: AttemptEnding;
}

export interface StoredOutput {
  /** How much has been printed, over all attempts. */
  position: number;
  /** The latest line, cut short. */
  line?: Sealed;
  /** What the log holds of it. */
  entries: number;
  bytes: number;
}

export interface StoredProgress {
  done: number;
  total?: number;
  /** Units a second. */
  rate?: number;
  unit?: 'bytes';
  message?: Sealed;
  bytes?: { done: number; total: number };
  /** The highest `done` so far, and when it was reached: `done` falls if work starts again. */
  peak: number;
  peakAt: number;
  /** When `done` or `bytes` last changed. */
  movedAt: number;
}

export function statusOf({ outcome, questions }: TaskRecord): Status {
  if (outcome) return STATUS_OF[outcome];
  return questions ? 'input_required' : 'working';
}

// The names and shapes of MCP 2026 that both the front end and Longhaul's own client use.
import type { JsonObject } from '../base/json.js';
import type { ShownProgress } from './progress.js';
import type { Diagnostics, ToolResult } from './result.js';
import type { Outcome, Status } from './states.js';

export const VERSION_2026 = '2026-07-28';
export const TASKS_EXTENSION = 'io.modelcontextprotocol/tasks';

/** Keys of a request's `_meta`. */
export const PROTOCOL_VERSION = 'io.modelcontextprotocol/protocolVersion';
export const CLIENT_CAPABILITIES = 'io.modelcontextprotocol/clientCapabilities';
export const IDEMPOTENCY_KEY = 'longhaul/idempotencyKey';
export const START_AT = 'longhaul/startAt';
export const AS_TASK = 'longhaul/asTask';
/** Any other `longhaul/…` key in a call is refused. */
export const REQUEST_META_KEYS = [IDEMPOTENCY_KEY, START_AT, AS_TASK];

/** Keys of a task's `_meta`. */
export const TOOL_META = 'longhaul/tool';
export const PROGRESS_META = 'longhaul/progress';
export const OUTPUT_META = 'longhaul/output';
export const WORKFLOW_META = 'longhaul/workflow';
export const DIAGNOSTICS_META = 'longhaul/diagnostics';

/** The key of a result's `_meta` that the task card reads. */
export const CARD_META = 'longhaul/card';

export type InputRequests = Record<string, { method: string; params: JsonObject }>;

/** The Tasks extension's `DetailedTask`. */
export interface WireTask {
  taskId: string;
  /** A tool error is `completed` here. */
  status: Status;
  statusMessage: string;
  createdAt: string;
  lastUpdatedAt: string;
  inputRequests?: InputRequests;
  result?: ToolResult;
  error?: { data: { outcome: Outcome } };
  _meta?: {
    [TOOL_META]?: string;
    /** As numbers, for clients that draw a bar. Others have it in `statusMessage`. */
    [PROGRESS_META]?: ShownProgress;
    /** Only on a task that has printed something. `inStatus` if `statusMessage` is its latest line. */
    [OUTPUT_META]?: { cursor: number; inStatus?: true };
    /** Only on a task that is linked to others, has counts of failures, or has waits other than questions. */
    [WORKFLOW_META]?: Partial<
      Record<
        'parent' | 'children' | 'batches' | 'failures' | 'waits' | 'retryOf' | 'retriedAs',
        string
      >
    > & { item?: number };
    /** Only on a task that has ended without a result. */
    [DIAGNOSTICS_META]?: Diagnostics;
  };
}

/** `undefined` while the task is live. */
export function outcomeOf({ status, result, error }: WireTask): Outcome | undefined {
  if (result) return result.isError ? 'tool_error' : 'succeeded';
  return status === 'cancelled' ? status : error?.data.outcome;
}

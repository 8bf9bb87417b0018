import type { ErrorLabel } from './error-label.js';
import type { ToolResult } from './result.js';
import type { Outcome } from './states.js';
import type { Wait, WaitUpdate } from './wait.js';

/** Why Redis tells an attempt to stop: the task has ended, is another worker's now, or must give up its slot. */
export type Stop = Outcome | 'lock_lost' | 'preempted';

export interface Progress {
  done: number;
  total?: number;
  /** Units a second. */
  rate?: number;
  unit?: 'bytes';
  message?: string;
  /** What a parent's children have moved, where they count bytes. */
  bytes?: { done: number; total: number };
  /** The totals are the task's own, and what its descendants report is added to what it has done. */
  ofChildren?: true;
  transferred?: Transferred[];
}

/** What one of a task's transfers has moved, over all attempts. The highest figure stands, until a `final` one. */
export interface Transferred {
  id: string;
  bytes: number;
  /** It is not throttled, so it is stored before whatever the tool saves next. */
  final?: boolean;
}

/** What only the built-in tools pass to `ctx.progress`. */
export type InternalDetail = Pick<Progress, 'message' | 'unit' | 'bytes' | 'ofChildren'> & {
  transfer?: Transferred;
};

/** `inherited` is set in a retry if an earlier task stored it. It is higher for one stored later. */
export type StoredMemo = [memoId: string, value: unknown, inherited?: number];

/** A message of `ctx.log`. */
export interface LogLine {
  time: number;
  level: 'debug' | 'info' | 'warn' | 'error';
  message: string;
}

/** Where an attempt writes while it runs. Arguments and replies are plain JSON. */
export interface Journal {
  /**
   * The value is stored unless the reply is `lock_lost` or `over_quota`. `mayStop` says that the attempt
   * would lose nothing if it stopped now.
   */
  remember(
    memoId: string,
    value: unknown,
    mayStop?: boolean,
  ): Promise<Stop | 'over_quota' | undefined>;
  /** Removes memos that a retry has taken over. */
  forget(memoIds: string[]): Promise<Stop | undefined>;
  /**
   * Opens those of the waits that are new. Returns what has become known since the last call, of
   * these and of all the waits that earlier calls gave.
   */
  sync(waits: Wait[]): Promise<Stop | WaitUpdate[]>;
}

/** How an attempt ended. A `final` ending becomes the task's outcome, if it has none yet. */
export type Ending = { label?: ErrorLabel } & (
  | {
      kind: 'succeeded' | 'tool_error';
      final: true;
      result: ToolResult;
      /** The size of the result's JSON. */
      bytes: number;
      message?: string;
    }
  | { kind: 'failed' | 'interrupted'; final: true; message?: string }
  | { kind: 'retried' | 'postponed'; final: false; delay: number; message?: string }
  | { kind: 'parked' | 'handed_off'; final: false }
);

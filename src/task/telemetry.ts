import type { EventEmitter } from 'node:events';
import type { RefusalReason } from '../base/errors.js';
import type { ErrorLabel } from './error-label.js';
import type { TaskRecord } from './record.js';
import type { ClientPath, Outcome } from './states.js';

interface AboutTask {
  taskId: string;
  owner: string;
  tool: string;
  parent?: string;
}

export interface PoolChange {
  pool: string;
  /** The operator page, or the command line. */
  by: 'operator' | 'command';
}

export interface ScheduleChange {
  schedule: string;
  owner: string;
  tool: string;
  change: 'put' | 'pause' | 'resume' | 'remove' | 'run';
  by: 'owner' | 'operator';
}

/** What happens in one process, for the audit log and the metrics. Durations are milliseconds. */
export interface TelemetryMap {
  /** `method` is one that Longhaul knows, or `unknown`: never the client's own text. */
  request: [{ method: string; duration: number }];
  rejected: [{ reason: RefusalReason }];
  created: [AboutTask & { path: ClientPath }];
  /** A caller has asked for this task by its id. */
  read: [TaskRecord];
  answered: [AboutTask & { questions: number }];
  cancelled: [AboutTask & { by: 'owner' | 'operator' }];
  /** `retriedAs` is the new task, which has a `created` of its own. */
  retried: [AboutTask & { by: 'owner' | 'operator'; retriedAs: string }];
  /** Emitted by the one process whose write ended the task. */
  ended: [AboutTask & { outcome: Outcome; error?: ErrorLabel; duration: number; bytes?: number }];
  /** `longhaul tasks why` has read its failure. Emitted by one of the deployment's processes. */
  inspected: [AboutTask & { by: 'command' }];
  attemptStarted: [AboutTask & { pool: string; queueWait: number }];
  attemptEnded: [AboutTask & { duration: number }];
  /** A cancelled tool has stopped, this long after its worker was told. */
  stopped: [AboutTask & { duration: number }];
  /** A tool ignored its signal for so long that its slot was given to another task. */
  abandoned: [AboutTask];
  /** A cleanup has been given up for good. */
  cleanupFailed: [AboutTask];
  /** Emitted by one process, which need not be the one that was asked. */
  paused: [PoolChange];
  resumed: [PoolChange];
  scheduled: [ScheduleChange];
  /** Notifications that a listener was too slow to be sent. */
  dropped: [{ count: number }];
}

export type Telemetry = EventEmitter<TelemetryMap>;

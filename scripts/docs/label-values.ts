import { REFUSAL_REASONS } from '../../src/base/errors.js';
import type { METRICS } from '../../src/process/metrics/definitions.js';
import { DIRECTIONS, FILE_STATUSES } from '../../src/process/metrics/observed.js';
import { CLEANUP_OUTCOMES } from '../../src/process/metrics/shared.js';
import { REPAIRS } from '../../src/redis/maintenance.js';
import { DELIVERY_ERRORS, DELIVERY_OUTCOMES } from '../../src/redis/webhooks.js';
import { ATTEMPT_ENDINGS, CLIENT_PATHS, OUTCOMES } from '../../src/task/states.js';
import { WAIT_KINDS } from '../../src/task/wait.js';

type Metrics = typeof METRICS;
type Fixed<Key extends keyof Metrics> = Exclude<
  Metrics[Key]['labels'][number],
  'tool' | 'pool' | 'method' | 'version' | 'node'
>;

/** The values of each label that has a fixed list. The type asks for those of a new label. */
export const LABEL_VALUES: {
  [Key in keyof Metrics as [Fixed<Key>] extends [never] ? never : Key]: Record<
    Fixed<Key>,
    readonly string[]
  >;
} = {
  tasksCreated: { path: CLIENT_PATHS },
  tasksRejected: { reason: REFUSAL_REASONS },
  tasksFinished: { outcome: OUTCOMES },
  attempts: { outcome: ATTEMPT_ENDINGS },
  cleanups: { outcome: CLEANUP_OUTCOMES },
  repairs: { kind: REPAIRS },
  webhookDeliveries: { outcome: DELIVERY_OUTCOMES },
  webhookFailures: { reason: DELIVERY_ERRORS },
  transferBytes: { direction: DIRECTIONS },
  transferFiles: { status: FILE_STATUSES },
  queueJobs: { state: ['waiting', 'active', 'delayed', 'held', 'paused'] },
  tasksWaiting: { kind: WAIT_KINDS },
  schedules: { state: ['active', 'paused', 'failing'] },
  buildInfo: { role: ['front_end', 'worker'] },
};

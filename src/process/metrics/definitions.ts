/**
 * Who reports a metric. A `shared` one describes the whole deployment, and every front end reports
 * the same: combine its series with `max`. The others count what one process has seen: use `sum`.
 */
export type Source = 'shared' | 'front end' | 'worker' | 'every process';

export interface Metric<Label extends string = string> {
  name: string;
  type: 'counter' | 'gauge' | 'histogram';
  source: Source;
  /** Their values come from the operator's tools or from a fixed list, never from a client. */
  labels: readonly Label[];
  help: string;
  /** A histogram's upper bounds, in seconds. */
  buckets?: number[];
}

function metricOf(type: Metric['type'], buckets?: number[]) {
  return <const Label extends string = never>(
    name: string,
    source: Source,
    labels: Label[],
    help: string,
  ): Metric<Label> => ({ name: `longhaul_${name}`, type, source, labels, help, buckets });
}

const counter = metricOf('counter');
const gauge = metricOf('gauge');
const shortTimes = metricOf(
  'histogram',
  [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30],
);
const longTimes = metricOf(
  'histogram',
  [0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 14_400, 86_400],
);

/** Every metric. The dashboards and the table in docs/reference.md are made from this. */
export const METRICS = {
  tasksCreated: counter(
    'tasks_created_total',
    'shared',
    ['tool', 'path'],
    'Tasks created, by how their client follows them.',
  ),
  tasksRetried: counter(
    'tasks_retried_total',
    'shared',
    ['tool'],
    'Tasks that an owner or an operator has run again as new tasks.',
  ),
  tasksRejected: counter(
    'tasks_rejected_total',
    'front end',
    ['reason'],
    'Calls and other requests that were turned away.',
  ),
  tasksFinished: counter(
    'tasks_finished_total',
    'shared',
    ['tool', 'outcome'],
    'Tasks that have ended.',
  ),
  attempts: counter(
    'attempts_total',
    'shared',
    ['tool', 'outcome'],
    'Runs of a tool that have ended.',
  ),
  attemptsAbandoned: counter(
    'attempts_abandoned_total',
    'worker',
    ['tool'],
    'Runs that ignored their signal for so long that they lost their slot.',
  ),
  cleanups: counter(
    'cleanups_total',
    'shared',
    ['tool', 'outcome'],
    "Runs of a tool's cleanup that have ended.",
  ),
  repairs: counter(
    'reconciler_repairs_total',
    'shared',
    ['kind'],
    'Lost jobs, misplaced jobs and expired locks that were repaired.',
  ),
  webhookDeliveries: counter(
    'webhook_deliveries_total',
    'shared',
    ['outcome'],
    'Attempts to deliver to a webhook.',
  ),
  webhookFailures: counter(
    'webhook_failures_total',
    'shared',
    ['reason'],
    'Failed attempts to deliver to a webhook.',
  ),
  notificationsDropped: counter(
    'notifications_dropped_total',
    'front end',
    [],
    'Notifications dropped because a listener was too slow.',
  ),
  transferBytes: counter(
    'transfer_bytes_total',
    'worker',
    ['direction'],
    'Bytes that transfers have moved, repeats included.',
  ),
  transferFiles: counter(
    'transfer_files_total',
    'worker',
    ['status'],
    'Files that copy_files has processed.',
  ),

  requestDuration: shortTimes(
    'request_duration_seconds',
    'front end',
    ['method'],
    'Time to answer an MCP request, with any wait that it asked for.',
  ),
  queueWait: longTimes(
    'queue_wait_seconds',
    'worker',
    ['pool'],
    'Time from ready to started, without backoff or time spent parked.',
  ),
  attemptDuration: longTimes(
    'attempt_duration_seconds',
    'worker',
    ['tool'],
    'Time that one run of a tool took.',
  ),
  taskDuration: longTimes(
    'task_duration_seconds',
    'every process',
    ['tool'],
    "Time from a task's creation, or its start time, to its end.",
  ),
  cancelToStop: shortTimes(
    'cancel_to_stop_seconds',
    'worker',
    ['tool'],
    'Time from a cancel reaching the worker until the tool stopped.',
  ),

  queueJobs: gauge(
    'queue_jobs',
    'shared',
    ['pool', 'state'],
    'Jobs that are waiting, active, delayed, held or paused.',
  ),
  oldestJobAge: gauge(
    'queue_oldest_job_age_seconds',
    'shared',
    ['pool'],
    'How long the oldest waiting job has been ready; 0 if there is none, or the pool is paused.',
  ),
  awaitingInput: gauge('tasks_awaiting_input', 'shared', [], 'Tasks with an open question.'),
  tasksWaiting: gauge(
    'tasks_waiting',
    'shared',
    ['kind'],
    'Tasks with an open wait; one with several kinds counts under each.',
  ),
  schedules: gauge(
    'schedules',
    'shared',
    ['state'],
    'Schedules that are active, paused or failing.',
  ),
  poolPaused: gauge('pool_paused', 'shared', ['pool'], '1 while the pool is paused, else 0.'),
  poolWorkers: gauge('pool_workers', 'shared', ['pool'], 'Workers that are taking jobs.'),
  poolSlots: gauge('pool_slots', 'shared', ['pool'], 'Slots of the workers that are taking jobs.'),
  poolSlotsUsed: gauge(
    'pool_slots_used',
    'shared',
    ['pool'],
    'Slots in use, including those of stopping workers.',
  ),
  workerSlots: gauge(
    'worker_slots',
    'worker',
    ['pool'],
    "This worker's slots; 0 once it is stopping.",
  ),
  workerSlotsUsed: gauge(
    'worker_slots_used',
    'worker',
    ['pool'],
    "This worker's slots that are in use.",
  ),
  redisUp: gauge('redis_up', 'every process', [], '1 if this process can reach Redis, else 0.'),
  redisMemory: gauge('redis_memory_used_bytes', 'shared', [], 'Memory that Redis uses.'),
  redisMemoryLimit: gauge(
    'redis_memory_limit_bytes',
    'shared',
    [],
    "Redis's maxmemory; 0 if it has none.",
  ),
  storeUsed: gauge(
    'store_used_bytes',
    'shared',
    [],
    'Bytes of stored files, including space reserved for partial ones.',
  ),
  storeFree: gauge(
    'store_free_bytes',
    'shared',
    [],
    "Room on the file store's disk; absent for S3.",
  ),

  buildInfo: gauge('build_info', 'every process', ['role', 'version', 'node'], 'Always 1.'),
  processMemory: gauge(
    'process_resident_memory_bytes',
    'every process',
    [],
    'Resident memory of this process.',
  ),
  processCpu: counter(
    'process_cpu_seconds_total',
    'every process',
    [],
    'Processor time of this process.',
  ),
  eventLoopBusy: counter(
    'event_loop_busy_seconds_total',
    'every process',
    [],
    'Time that the event loop was not idle.',
  ),
} as const;

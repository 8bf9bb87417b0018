import { ignore, InvalidRequest, Refusal, Unavailable } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import type { Log } from '../../base/log/logger.js';
import type { Keyring } from '../../base/secret/keyring.js';
import { RedisUnavailable } from '../../redis/namespace.js';
import type { Creation, NewTask, TaskRecords, Written } from '../../redis/tasks.js';
import type { Settings } from '../../settings/settings.js';
import type { Telemetry } from '../../task/telemetry.js';
import type { Ability } from '../../task/question.js';
import type { TaskRecord } from '../../task/record.js';
import type { Firing } from '../../task/schedule.js';
import type { ClientPath } from '../../task/states.js';
import { MIN_RETENTION } from '../../task/timing.js';
import { admit, type ArgumentChecks } from '../../tool/admit.js';
import type { Tool } from '../../tool/define-tool.js';
import type { AskClient } from '../../tool/prepare.js';
import { type CardRequest, signCall } from './call-signature.js';
import { baseUrlForTask, type Caller } from './caller.js';
import { TaskNotFound } from './snapshot.js';

/** A call that is to become a task. */
export interface Call {
  caller: Caller;
  tool: Tool;
  arguments: JsonObject;
  path: ClientPath;
  askable: Ability[];
  askClient: AskClient;
  idempotencyKey?: string;
  /** The time before which the task must not start. */
  startAt?: number;
  /** The retention that the client asks for. */
  retention?: number;
  /** The 2025 session to notify of the task's changes. */
  session?: string;
  /** Set if its client shows a card for the call. */
  card?: CardRequest;
  progressToken?: string | number;
  trace?: Record<string, string>;
  /** Set if it is a schedule's run. */
  firing?: Firing;
}

export interface CreateTaskDeps {
  records: TaskRecords;
  keyring: Keyring;
  settings: Settings;
  telemetry: Telemetry;
  log: Log;
  redisIsFull(): boolean;
  replicated(replicas: number | undefined): Promise<boolean>;
}

type AdmittedTask = Omit<NewTask, 'maxTasks' | 'maxTasksPerOwner' | 'full'>;

/** A suggested delay. There is no way to know when a limit will have room again. */
const RETRY_AFTER = 5000;
const RETRY = `Try again in ${RETRY_AFTER / 1000} s`;

/** The write may or may not have happened, so the caller must check before calling again. */
class OutcomeUnknown extends Unavailable {
  override readonly outage = 'redis_unavailable';

  constructor(why: string, options?: ErrorOptions) {
    super(
      `${why}, so the outcome is unknown: the task may have been created.`,
      'Look for it with list_tasks, or call again with the same idempotency key.',
      options,
    );
  }
}

/** A schedule's last run is live, or this one has been made already. */
export class RunNotMade extends InvalidRequest {
  constructor() {
    super("The schedule's last run has not ended. Wait for it, or cancel its task.");
  }
}

/**
 * Checks a call and writes its record. The job is added after the write has been confirmed.
 * Throws a `ToolError` for what the model should correct, and a `Refusal` past a limit.
 */
export async function createTask(deps: CreateTaskDeps, call: Call): Promise<TaskRecord> {
  let newTask: AdmittedTask;
  try {
    newTask = await admitCall(deps, call, argumentChecks(deps));
  } catch (error) {
    const first = await findFirst(deps, call);
    if (first) return first;
    throw error;
  }
  return (await writeTask(deps, newTask)).task;
}

export async function admitCall(
  { settings, log, keyring }: CreateTaskDeps,
  call: Call,
  checks: ArgumentChecks,
): Promise<AdmittedTask> {
  const { caller, tool, askable, askClient } = call;
  const { owner, scopes = 'all', claims } = caller;
  const { task, timeout, args, defaults, prepared } = await admit(tool, call.arguments, {
    owner,
    scopes,
    claims: claims ?? {},
    askable,
    askClient,
    log,
    ...checks,
  });
  return {
    task: Object.assign(task, {
      path: call.path,
      retention: retentionOf(call, settings),
      card: call.card && signCall(keyring, call.card, call.arguments),
    }),
    timeout,
    startAt: call.startAt,
    input: {
      arguments: args,
      defaults,
      strict: true,
      prepared,
      scopes,
      claims,
      baseUrl: baseUrlForTask(caller),
      askable,
      trace: call.trace,
    },
    idempotencyKey: call.idempotencyKey,
    firing: call.firing,
    session: call.session,
    progressToken: call.progressToken,
  };
}

/**
 * The task that this call has made before, if it is a repeat. Its `prepare` may now refuse it, even
 * because of what that task has done, and the caller must not take that to mean that there is none.
 * An earlier release may also have accepted arguments that this one refuses.
 */
async function findFirst(deps: CreateTaskDeps, call: Call): Promise<TaskRecord | undefined> {
  if (call.idempotencyKey === undefined) return undefined;
  const unprepared = { ...call, tool: { ...call.tool, prepare: undefined } };
  const { maxArgumentsSize } = deps.settings;
  const repeat = await admitCall(deps, unprepared, { maxArgumentsSize, lenient: true }).catch(
    ignore,
  );
  if (!repeat) return undefined;
  // With no room, the script finds a task but makes none.
  const found = await deps.records.create(
    { ...repeat, maxTasks: 0, maxTasksPerOwner: 0, full: true },
    (written) => confirm(deps, written),
  );
  return found.refused ? undefined : found.task;
}

/** Writes the record of a task that has been admitted, within the quotas. */
export async function writeTask(deps: CreateTaskDeps, admitted: AdmittedTask): Promise<Written> {
  const { settings } = deps;
  const full = deps.redisIsFull();
  // With a key, Redis is still asked: a repeated call must find the task that it has made.
  if (full && admitted.idempotencyKey === undefined) throw refusal('redis_memory', settings);
  const newTask: NewTask = {
    maxTasks: settings.maxTasks,
    maxTasksPerOwner: settings.maxTasksPerOwner,
    full,
    ...admitted,
  };
  newTask.task.keepFailed = settings.keepFailed || undefined;
  newTask.task.taskLogs = settings.taskLogs || undefined;
  try {
    const creation = await deps.records.create(newTask, (written) => confirm(deps, written));
    if (creation.refused) throw refusal(creation.refused, settings);
    return creation;
  } catch (cause) {
    if (!(cause instanceof RedisUnavailable)) throw cause;
    if (cause.sent) throw new OutcomeUnknown('Redis did not answer in time', { cause });
    // At `maxmemory` itself, Redis refuses the whole script.
    throw full ? refusal('redis_memory', settings) : cause;
  }
}

export function argumentChecks({
  settings,
  telemetry,
}: Pick<CreateTaskDeps, 'settings' | 'telemetry'>): ArgumentChecks {
  const onInvalid = (): void => void telemetry.emit('rejected', { reason: 'invalid_arguments' });
  return { maxArgumentsSize: settings.maxArgumentsSize, onInvalid };
}

/** Runs after the record is written and before the job is added, and waits for the replicas. */
async function confirm(deps: CreateTaskDeps, { task, repeated }: Written): Promise<void> {
  const { id: taskId, owner, tool, path } = task;
  if (!repeated) deps.telemetry.emit('created', { taskId, owner, tool, path });
  if (await deps.replicated(deps.settings.redisReplicas)) return;
  throw new OutcomeUnknown('Too few Redis replicas answered (--redis-replicas)');
}

function retentionOf({ retention, tool }: Call, { maxRetention }: Settings): number {
  if (retention === undefined) return tool.retention;
  const most = Math.max(maxRetention, tool.retention);
  return Math.round(Math.min(Math.max(retention, MIN_RETENTION), most));
}

function refusal(reason: NonNullable<Creation['refused']>, settings: Settings): Error {
  if (reason === 'expired') return new TaskNotFound();
  if (reason === 'run_not_due') return new RunNotMade();
  if (reason === 'redis_memory') {
    const message = `Redis is near its memory limit, so no new task is admitted. ${RETRY}.`;
    return new Refusal(reason, message, RETRY_AFTER);
  }
  if (reason === 'idempotency_conflict') {
    const message = 'This idempotency key was used with another tool or other arguments.';
    return new Refusal(reason, `${message} Use a new key.`);
  }
  if (reason === 'max_redis_bytes_per_owner') {
    const message =
      'Your tasks, including those that have ended, fill your quota of Redis memory (--max-redis-bytes-per-owner).';
    return new Refusal(reason, `${message} ${RETRY}, or when some have expired.`, RETRY_AFTER);
  }
  const limit =
    reason === 'max_tasks'
      ? `The server is at its limit of ${settings.maxTasks} live tasks (--max-tasks).`
      : `You are at the limit of ${settings.maxTasksPerOwner} live tasks per owner (--max-tasks-per-owner).`;
  return new Refusal(reason, `${limit} ${RETRY}, or when a task has ended.`, RETRY_AFTER);
}

import { InvalidRequest, Refusal, Unavailable } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import { didYouMean } from '../../base/suggestion.js';
import { traceCreation } from '../../process/tracing.js';
import type { Processes } from '../../redis/processes.js';
import type { ScheduledCall, ScheduleRecords } from '../../redis/schedules.js';
import { checkTimes, timesAfter } from '../../task/cron.js';
import { isAnonymous } from '../../task/owner.js';
import type { TaskRecord } from '../../task/record.js';
import type { Firing, ScheduleRecord, Times } from '../../task/schedule.js';
import type { ScheduleChange } from '../../task/telemetry.js';
import { checkScopes } from '../../tool/admit.js';
import type { Registry } from '../../tool/registry.js';
import { baseUrlForTask, type Caller } from './caller.js';
import {
  admitCall,
  argumentChecks,
  type Call,
  createTask,
  type CreateTaskDeps,
} from './create-task.js';

export interface ScheduleServiceDeps extends CreateTaskDeps {
  schedules: ScheduleRecords;
  processes: Processes;
  tools: Registry;
}

type By = ScheduleChange['by'];

/** The call of a schedule cannot be made. `kind` goes into its run. */
export class Unschedulable extends InvalidRequest {
  constructor(
    readonly kind: 'unknown_tool' | 'prepare_asks',
    message: string,
  ) {
    super(message);
  }
}

export class ScheduleNotFound extends InvalidRequest {
  constructor() {
    super('There is no schedule of that name.');
  }
}

/** What can be done to schedules. They are named by id, which `idOf` gives only to their owner. */
export class ScheduleService {
  readonly records: ScheduleRecords;

  constructor(private readonly deps: ScheduleServiceDeps) {
    this.records = deps.schedules;
  }

  idOf({ owner }: Caller, name: string): string {
    // Strangers may share an address.
    if (isAnonymous(owner))
      throw new InvalidRequest('Anonymous callers cannot have schedules. Use a token.');
    return this.records.idOf(owner, name);
  }

  /** Checks the call as if it were made now. */
  async put(
    caller: Caller,
    times: Times,
    tool: string,
    input: JsonObject,
  ): Promise<ScheduleRecord> {
    const { deps } = this;
    const { owner, scopes = 'all', claims, except } = caller;
    const now = deps.processes.now();
    // Refuses an anonymous caller.
    this.idOf(caller, times.name);
    checkTimes(times, now);
    const stored: ScheduledCall = {
      arguments: input,
      scopes,
      claims,
      baseUrl: baseUrlForTask(caller),
    };
    await admitCall(deps, this.#callOf(owner, tool, stored, except), argumentChecks(deps));

    const { maxSchedulesPerOwner: max, redisReplicas } = deps.settings;
    if (deps.redisIsFull())
      throw new Refusal(
        'redis_memory',
        'Redis is near its memory limit, so the schedule was not saved.',
      );
    const next = timesAfter(times, now, 1)[0]!;
    const put = await this.records.put({ ...times, owner, tool, next }, stored, max);
    if ('refused' in put) {
      const limit =
        put.refused === 'max_schedules_per_owner'
          ? `You are at the limit of ${max} schedules (--max-schedules-per-owner).`
          : 'The schedule would exceed your quota of Redis memory (--max-redis-bytes-per-owner).';
      throw new Refusal(put.refused, `${limit} Remove one first.`);
    }
    const schedule = this.#changed('put', 'owner', put.schedule);
    if (await deps.replicated(redisReplicas)) return schedule;
    throw new Unavailable(
      'Too few Redis replicas answered, so the schedule may be lost.',
      'Add it again.',
    );
  }

  async read(id: string): Promise<{ schedule: ScheduleRecord; call: ScheduledCall }> {
    const found = await this.records.read(id);
    if (!found) throw new ScheduleNotFound();
    return found;
  }

  async pause(id: string, by: By): Promise<ScheduleRecord> {
    return this.#changed('pause', by, await this.records.pause(id));
  }

  /** The times that have passed meanwhile make no run. */
  async resume(id: string, by: By): Promise<ScheduleRecord> {
    const { schedule } = await this.read(id);
    // This process's idea of the time may be behind a run that has just been made.
    const from = Math.max(this.deps.processes.now(), schedule.next - 1);
    const [next] = timesAfter(schedule, from, 1);
    const resumed = await this.records.resume(schedule, next!);
    return resumed ? this.#changed('resume', by, resumed) : this.resume(id, by);
  }

  /** A live run goes on. */
  async remove(id: string, by: By): Promise<ScheduleRecord> {
    return this.#changed('remove', by, await this.records.remove(id));
  }

  /** Makes a run now, even if it is paused, and leaves its times as they are. */
  async run(id: string, by: By, caller?: Caller): Promise<TaskRecord> {
    const { schedule, call } = await this.read(id);
    if (schedule.project !== this.records.project)
      throw new InvalidRequest('The schedule belongs to a stdio project, and runs only there.');
    // The stored scopes must not serve a weaker credential of the same owner.
    const { tool } = this.#callOf(schedule.owner, schedule.tool, call, caller?.except);
    checkScopes(tool, caller?.scopes ?? 'all');
    const run = { at: Math.round(this.deps.processes.now()), manual: true } as const;
    const task = await this.fire(schedule, call, { id, run });
    this.#changed('run', by, schedule);
    return task;
  }

  /** Makes the task of a run, and records the run, in one write. */
  async fire(
    { owner, tool }: ScheduleRecord,
    stored: ScheduledCall,
    firing: Firing,
  ): Promise<TaskRecord> {
    const call = { ...this.#callOf(owner, tool, stored), firing };
    return traceCreation(call, (trace) => createTask(this.deps, { ...call, trace }));
  }

  #callOf(owner: string, name: string, stored: ScheduledCall, except: Caller['except'] = []): Call {
    const { tools } = this.deps;
    const tool = except.includes(name) ? undefined : tools.get(name);
    if (!tool) {
      const names = [...tools.keys()].filter((one) => !except.includes(one));
      throw new Unschedulable(
        'unknown_tool',
        `There is no tool ${JSON.stringify(name)} that makes a task.${didYouMean(name, names)}`,
      );
    }
    const { scopes, claims, baseUrl } = stored;
    const asks = `The tool ${name} asks a question before it starts, and no one would be there to answer.`;
    return {
      caller: { owner, scopes: scopes === 'all' ? undefined : scopes, claims, baseUrl },
      tool,
      arguments: stored.arguments,
      path: 'schedule',
      // Its owner can answer a running task from the command line.
      askable: ['form', 'url'],
      askClient: () => Promise.reject(new Unschedulable('prepare_asks', asks)),
    };
  }

  #changed(change: ScheduleChange['change'], by: By, schedule?: ScheduleRecord): ScheduleRecord {
    if (!schedule) throw new ScheduleNotFound();
    const { name, owner, tool } = schedule;
    this.deps.telemetry.emit('scheduled', { schedule: name, owner, tool, change, by });
    return schedule;
  }
}

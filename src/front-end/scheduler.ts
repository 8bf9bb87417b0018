import { Refusal, Unavailable } from '../base/errors.js';
import { withTimeout } from '../base/timeout.js';
import type { Periodic } from '../process/periodic.js';
import type { Process } from '../process/process.js';
import type { Due } from '../redis/schedules.js';
import { firingOf } from '../task/cron.js';
import { type ErrorLabel, labelOf } from '../task/error-label.js';
import { isToolError } from '../tool/errors.js';
import { GrowingRegistry } from '../tool/registry.js';
import { RunNotMade } from './tasks/create-task.js';
import { type ScheduleService, Unschedulable } from './tasks/schedule-service.js';

/** Only a fallback: the reconciler asks for a pass whenever a schedule is due. */
const HOUR = 3_600_000;
/** During a deploy, a run is left this long for another front end, which may have its tool. */
const WAIT_FOR_PEER = 10_000;
/** Wrapped servers have this long after the start to list their tools. */
const WAIT_FOR_WRAPPED = 60_000;
/** A `prepare` that takes longer than this has its run refused. */
const PREPARE_TIMEOUT = 60_000;
/** How long a slow `prepare` may hold up the next batch. */
const BATCH_WAIT = 500;

/** Makes the runs of the schedules that are due. Every front end does, and none leads. */
export class Scheduler {
  readonly #firing = new Set<string>();
  readonly #startedAt = performance.now();
  #passes?: Periodic;

  constructor(
    private readonly process: Process,
    private readonly schedules: ScheduleService,
  ) {}

  start(): void {
    this.#passes = this.process.every(HOUR, 'firing of schedules', () => this.#pass());
    this.process.every(HOUR, 'resealing of schedules', () => this.schedules.records.reseal());
  }

  wake(): void {
    this.#passes?.runIn(0);
  }

  async #pass(): Promise<boolean> {
    const { id, tools, processes, log } = this.process;
    const hasPeers = processes.running.some((peer) => peer.role === 'front end' && peer.id !== id);
    const wraps = tools instanceof GrowingRegistry && tools.expectedPools.size > 0;
    const starting = wraps && performance.now() < this.#startedAt + WAIT_FOR_WRAPPED;
    const toolWait = starting ? Number.MAX_SAFE_INTEGER : Number(hasPeers) * WAIT_FOR_PEER;
    const { due, now, more } = await this.schedules.records.lease([...tools.keys()], toolWait);
    const fire = async (one: Due): Promise<void> => {
      const { id: scheduleId, name, owner } = one.schedule;
      if (this.#firing.has(scheduleId)) return;
      this.#firing.add(scheduleId);
      await this.#fire(one, now).catch((err: unknown) =>
        log.warn(
          { err, schedule: name, owner },
          'A schedule could not be fired, and will be tried again',
        ),
      );
      this.#firing.delete(scheduleId);
    };
    await withTimeout(BATCH_WAIT, Promise.all(due.map(fire)));
    return more;
  }

  async #fire({ schedule, running }: Due, now: number): Promise<void> {
    const { records } = this.schedules;
    const firing = firingOf(schedule, now);
    if (running) return void (await records.recordRun(firing, { outcome: 'skipped' }));
    const found = await records.read(schedule.id);
    if (!found) return;
    try {
      const creating = this.schedules.fire(schedule, found.call, firing);
      if (!(await withTimeout(PREPARE_TIMEOUT, creating)))
        throw new Error(`The tool's prepare took over ${PREPARE_TIMEOUT / 1000} s.`);
    } catch (err) {
      if (err instanceof Unavailable) throw err;
      // If another front end has been quicker, the version has moved on, and this records nothing.
      if (err instanceof RunNotMade)
        return void (await records.recordRun(firing, { outcome: 'skipped' }));
      const error = labelFor(err);
      const { name, owner, tool } = schedule;
      // Only an unexpected error is sure not to quote the arguments.
      const about = { schedule: name, owner, tool, error, err: error?.class && err };
      if (await records.recordRun(firing, { outcome: 'refused', error }))
        this.process.log.warn(about, 'A scheduled call was refused');
    }
  }
}

function labelFor(error: unknown): ErrorLabel | undefined {
  if (error instanceof Unschedulable) return { kind: error.kind };
  if (error instanceof Refusal) return { kind: error.reason };
  if (isToolError(error)) return labelOf('kind', error.diagnostics.kind);
  return labelOf('class', error instanceof Error ? error.name : 'Error');
}

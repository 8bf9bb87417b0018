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

/** The reconciler asks for a pass whenever one is needed, so it hardly has an interval of its own. */
const HOUR = 3_600_000;
/** During a deploy, another front end may have a tool that this one lacks. It gets this long. */
const PATIENCE = 10_000;
const STARTING = 60_000;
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
    // A wrapped server's tools come some time after the start.
    const awaited = tools instanceof GrowingRegistry && tools.expectedPools.size > 0;
    const starting = awaited && performance.now() < this.#startedAt + STARTING;
    const patience = starting ? Number.MAX_SAFE_INTEGER : Number(hasPeers) * PATIENCE;
    const { due, now, more } = await this.schedules.records.lease([...tools.keys()], patience);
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
    if (running) return void (await records.pass(firing, { outcome: 'skipped' }));
    const found = await records.read(schedule.id);
    try {
      if (
        found &&
        !(await withTimeout(PREPARE_TIMEOUT, this.schedules.fire(schedule, found.call, firing)))
      )
        throw new Error(`The tool's prepare took over ${PREPARE_TIMEOUT / 1000} s.`);
    } catch (err) {
      if (err instanceof Unavailable) throw err;
      // If another front end has been quicker, the version has moved on, and this records nothing.
      if (err instanceof RunNotMade)
        return void (await records.pass(firing, { outcome: 'skipped' }));
      const error = labelFor(err);
      const { name, owner, tool } = schedule;
      // Only an unexpected error is sure not to quote the arguments.
      const about = { schedule: name, owner, tool, error, err: error?.class && err };
      if (await records.pass(firing, { outcome: 'refused', error }))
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

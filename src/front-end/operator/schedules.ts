import { z } from 'zod';
import { InvalidRequest, Refusal, Unavailable } from '../../base/errors.js';
import type { Log } from '../../base/log/logger.js';
import type { TaskRecords } from '../../redis/tasks.js';
import { isToolError } from '../../tool/errors.js';
import {
  ScheduleNotFound,
  type ScheduleService,
  Unschedulable,
} from '../tasks/schedule-service.js';
import { RunNotMade } from '../tasks/create-task.js';

export const SCHEDULE_QUERY = z.object({
  schedules: z.enum(['paused', 'failing'], 'use paused or failing').optional(),
  after: z.string().optional(),
});
export const SCHEDULE_ID = z.object({ id: z.string() });

/** The page reads them every second, with the task of each run. */
const PAGE_SIZE = 20;
const RUNS_SHOWN = 10;

/** What an operator can see of every owner's schedules, and do to them. It never sees their arguments. */
export class OperatorSchedules {
  constructor(
    private readonly service: ScheduleService,
    private readonly tasks: TaskRecords,
    private readonly log: Log,
  ) {}

  async page({ schedules: state, after }: z.output<typeof SCHEDULE_QUERY>): Promise<object> {
    const { records } = this.service;
    const page = await records.page({ state, after, size: PAGE_SIZE });
    const runs = page.schedules.flatMap((schedule) => schedule.runs.slice(0, RUNS_SHOWN));
    const tasks = await this.tasks.readMany(runs.flatMap(({ taskId }) => taskId ?? []));
    const kept = new Set<string | undefined>(tasks.map(({ id }) => id));
    const rows = page.schedules.map((schedule) => {
      const { id, name, owner, tool, cron, timeZone, next, paused, failing } = schedule;
      return {
        id,
        name,
        owner,
        tool,
        cron,
        timeZone,
        next,
        paused,
        failing,
        // A `stdio` project's tools are served only there.
        runnable: schedule.project === records.project,
        runs: schedule.runs
          .slice(0, RUNS_SHOWN)
          .map((run) => (kept.has(run.taskId) ? run : { ...run, taskId: undefined })),
      };
    });
    return { rows, next: page.next };
  }

  async change(change: 'pause' | 'resume' | 'remove', id: string): Promise<object> {
    await this.service[change](id, 'operator');
    return {};
  }

  async run(id: string): Promise<{ taskId?: string; obstacle?: string }> {
    try {
      return { taskId: (await this.service.run(id, 'operator')).id };
    } catch (error) {
      return { obstacle: this.#obstacleOf(error) };
    }
  }

  /** A refusal's message may quote the arguments, so only its reason is passed on. */
  #obstacleOf(error: unknown): string {
    if (error instanceof Unavailable || error instanceof ScheduleNotFound) throw error;
    if (error instanceof RunNotMade) return 'last_run_live';
    if (error instanceof Unschedulable) return error.kind;
    if (error instanceof Refusal) return error.reason;
    if (error instanceof InvalidRequest || isToolError(error)) return 'call_refused';
    this.log.error({ err: error }, 'The operator page could not run a schedule');
    return 'error';
  }
}

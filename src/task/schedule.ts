import type { JsonObject } from '../base/json.js';
import type { ErrorLabel } from './error-label.js';
import type { Outcome } from './states.js';

/** How many of its runs a schedule remembers. */
export const MAX_RUNS = 20;

export interface Times {
  name: string;
  cron: string;
  timeZone: string;
}

/** Times are Redis's, in milliseconds. Its arguments are sealed, beside it. */
export interface ScheduleRecord extends Times {
  id: string;
  owner: string;
  tool: string;
  /** The `stdio` project whose front ends fire it, as in lua/shared/base.lua. Empty for all others. */
  project: string;
  next: number;
  paused?: true;
  /** Since when it has been due, and seen only by front ends that lack its tool. */
  lackedSince?: number;
  /** Its last run that was not skipped, and has ended, did not succeed. */
  failing?: true;
  /** Newest first. */
  runs: Run[];
  /** Rises with each due time and each change, so that only one write can follow from what was read. */
  version: number;
  keyId: string;
}

export interface Run<Time = number> {
  at: Time;
  /** `skipped`: the run before was still live. `refused`: the call was, and `error` says why. */
  outcome: Outcome | 'working' | 'skipped' | 'refused';
  taskId?: string;
  error?: ErrorLabel;
  /** It stands for all the due times from this one on, at which no front end was running. */
  missedSince?: Time;
  /** Someone asked for it. */
  manual?: true;
}

/** A run that is to be recorded. A due one has the schedule's `version`, and moves it on to `next`. */
export interface Firing {
  id: string;
  run: Omit<Run, 'outcome'>;
  version?: number;
  next?: number;
}

/** A schedule as clients and operators see it. Times are ISO 8601. */
export interface Schedule extends Times {
  tool: string;
  /** Absent while it is paused. */
  next?: string;
  paused: boolean;
  /** The last 20, newest first. */
  runs: Run<string>[];
}

export interface ScheduleDetail extends Schedule {
  input: JsonObject;
  /** Its next three times. */
  upcoming: string[];
}

export function shownSchedule(schedule: ScheduleRecord): Schedule {
  const { name, cron, timeZone, tool, paused = false } = schedule;
  const iso = (time: number): string => new Date(time).toISOString();
  const runs = schedule.runs.map(({ at, missedSince, ...rest }) => ({
    at: iso(at),
    ...rest,
    missedSince: missedSince === undefined ? undefined : iso(missedSince),
  }));
  return {
    name,
    cron,
    timeZone,
    tool,
    next: paused ? undefined : iso(schedule.next),
    paused,
    runs,
  };
}

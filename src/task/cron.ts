// The times at which a schedule is due.
import { CronExpressionParser } from 'cron-parser';
import { InvalidRequest, messageOf } from '../base/errors.js';
import type { Firing, ScheduleRecord, Times } from './schedule.js';
import { DAY, SECOND } from './timing.js';

/** Throws an `InvalidRequest` that says what is wrong. */
export function checkTimes(times: Times, now: number): void {
  const { cron, timeZone } = times;
  try {
    Intl.DateTimeFormat('en', { timeZone });
  } catch {
    const example = 'Write one such as Europe/Berlin, America/New_York or UTC.';
    throw new InvalidRequest(`There is no time zone ${JSON.stringify(timeZone)}. ${example}`);
  }
  try {
    // The parser would fill in missing fields, and so take a slip for "every minute".
    if (!/^(@[a-z]+|(\S+\s+){4,5}\S+)$/.test(cron))
      throw new Error('it needs five fields, or six with the seconds first');
    timesAfter(times, now, 3);
  } catch (error) {
    const never = /explicit day of month|loop limit/.test(messageOf(error));
    const cause = never ? 'that date never comes' : messageOf(error).replace(/\.$/, '');
    throw new InvalidRequest(
      `The cron expression ${JSON.stringify(cron)} is wrong: ${cause}. "0 2 * * *" is each day at 02:00.`,
    );
  }
}

export function timesAfter(times: Times, time: number, count: number): number[] {
  const after = timeAfter(times);
  return Array.from({ length: count }, () => (time = after(time)));
}

/** The run that a due schedule makes now: one, however many times have passed. */
export function firingOf(schedule: ScheduleRecord, now: number): Firing {
  const { id, version, next: due } = schedule;
  const after = timeAfter(schedule);
  const following = after(due);
  if (following > now) return { id, version, run: { at: due }, next: following };
  const at = firstSecond(due, now, (time) => after(time) > now);
  return { id, version, run: { at, missedSince: due }, next: after(now) };
}

/**
 * A time that the clocks skip is due as if they had not changed yet. One that they repeat is due
 * once, unless the expression names every hour. The parser sees only what the clocks read, since
 * near a change its own answer depends on the time from which it is asked.
 */
function timeAfter({ name, cron, timeZone }: Times): (time: number) => number {
  // The name seeds `H`, which would otherwise be another time on each reading.
  const expression = CronExpressionParser.parse(cron, { tz: 'UTC', hashSeed: name });
  const hourly = expression.fields.hour.values.length === 24;
  const offsetAt = offsetsIn(timeZone);

  function timesOfReadingAfter(start: number): number[] {
    expression.reset(new Date(start));
    const reading = expression.next().getTime();
    const both = [reading - offsetAt(reading - DAY), reading - offsetAt(reading + DAY)];
    const real = both.filter((time) => time + offsetAt(time) === reading);
    return hourly && real.length > 0 ? real : [real[0] ?? both[0]!];
  }

  return (time) => {
    const [before, after] = [offsetAt(time - DAY), offsetAt(time + DAY)];
    const starts = [time + before];
    if (before !== after) {
      const change = firstSecond(time - DAY, time + DAY, (one) => offsetAt(one) !== before);
      const repeated = hourly ? 0 : Math.max(0, before - after);
      starts.push(Math.max(time, change + repeated - SECOND) + after);
    }
    return Math.min(...starts.flatMap(timesOfReadingAfter).filter((one) => one > time));
  };
}

/** How far a zone's clocks are ahead of UTC. */
function offsetsIn(timeZone: string): (time: number) => number {
  const format = Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  return (time) => {
    const offset = /[+-]\d\d:\d\d$/.exec(format.format(time))?.[0] ?? 'Z';
    return -Date.parse(`1970-01-01T00:00${offset}`);
  };
}

/** The first whole second that passes a test, which `from` fails and `to` passes. */
function firstSecond(from: number, to: number, test: (time: number) => boolean): number {
  let [low, high] = [Math.floor(from / SECOND), Math.floor(to / SECOND)];
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (test(middle * SECOND)) high = middle;
    else low = middle;
  }
  return high * SECOND;
}

// The times at which a schedule is due.
import { type CronExpression, CronExpressionParser } from 'cron-parser';
import { InvalidRequest, messageOf } from '../base/errors.js';
import type { Firing, ScheduleRecord, Times } from './schedule.js';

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
  const expression = expressionAt(times, time);
  return Array.from({ length: count }, () => expression.next().getTime());
}

/** The run that a due schedule makes now: one, however many times have passed. */
export function firingOf(schedule: ScheduleRecord, now: number): Firing {
  const { id, version, next: due } = schedule;
  // From the due time, or a late run in the hour that a clock repeats would be followed by another.
  const [following] = timesAfter(schedule, due, 1);
  if (following! > now) return { id, version, run: { at: due }, next: following };
  const second = now - (now % 1000);
  const latest = expressionAt(schedule, second + 1000)
    .prev()
    .getTime();
  const run = { at: Math.max(latest, following!), missedSince: due };
  return { id, version, run, next: timesAfter(schedule, second, 1)[0] };
}

/** The name seeds `H`, which would otherwise be another time on each reading. */
function expressionAt({ name, cron, timeZone }: Times, time: number): CronExpression {
  return CronExpressionParser.parse(cron, { currentDate: time, tz: timeZone, hashSeed: name });
}

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { firingOf, timesAfter } from '../../src/task/cron.js';

const MINUTE = 60_000;
const DAY = 86_400_000;
const short = (time: number) => new Date(time).toISOString().slice(5, 16);

test.each([
  ['Europe/Berlin', '30 2 * * *', '03-27', '03-27T01:30 03-28T01:30 03-29T00:30'],
  ['Europe/Berlin', '30 2 * * *', '10-30', '10-30T00:30 10-31T00:30 11-01T01:30'],
  ['Europe/Berlin', '30 * * * *', '10-31', '10-31T00:30 10-31T01:30 10-31T02:30'],
  ['America/New_York', '30 1 * * 0', '11-01', '11-07T05:30 11-14T06:30'],
  ['Australia/Lord_Howe', '15 2 * * *', '10-01', '10-01T15:45 10-02T15:45 10-03T15:15'],
  ['Australia/Lord_Howe', '45 1 * * *', '04-02', '04-02T14:45 04-03T14:45 04-04T15:15'],
  ['America/Santiago', '0 0 * * *', '09-04', '09-04T04:00 09-05T04:00 09-06T03:00'],
  ['America/Santiago', '30 23 * * *', '04-03', '04-03T02:30 04-04T02:30 04-05T03:30'],
  ['America/Havana', '0 0 * * *', '11-06', '11-06T04:00 11-07T04:00 11-08T05:00'],
  ['Asia/Kathmandu', '@monthly', '01-01', '01-31T18:15 02-28T18:15'],
])('in %s, "%s" from %s is due at %s', (timeZone, cron, day, due) => {
  const expected = due.split(' ');
  const times = timesAfter(
    { name: 'a', cron, timeZone },
    Date.parse(`2027-${day}`),
    expected.length,
  );
  expect(times.map(short)).toEqual(expected);
});

/** The moments at which some clocks change, with their offsets in minutes before and after. */
const CHANGES = [
  ['Europe/Berlin', '2027-03-28T01:00Z', 60, 120],
  ['Europe/Berlin', '2027-10-31T01:00Z', 120, 60],
  ['Australia/Lord_Howe', '2027-04-03T15:00Z', 660, 630],
  ['Australia/Lord_Howe', '2027-10-02T15:30Z', 630, 660],
  ['America/Santiago', '2027-04-04T03:00Z', -180, -240],
  ['America/Santiago', '2027-09-05T04:00Z', -240, -180],
  ['America/Havana', '2027-11-07T05:00Z', -240, -300],
  ['Antarctica/Troll', '2027-03-28T01:00Z', 0, 120],
  ['Antarctica/Troll', '2027-10-31T01:00Z', 120, 0],
] as const;

test('near a change of the clocks, times and late runs are those of a search by minutes', () => {
  const some = (values: number[]) => fc.subarray(values, { minLength: 1 });
  const inputs = fc.record({
    zone: fc.constantFrom(...CHANGES),
    minutes: some([0, 10, 30, 45, 59]),
    hours: fc.option(some([0, 1, 2, 3, 23]), { freq: 3 }),
    from: fc.integer({ min: -180 * MINUTE, max: 120 * MINUTE }),
    late: fc.oneof(fc.nat(120 * MINUTE), fc.nat(DAY)),
  });
  const property = fc.property(inputs, ({ zone, minutes, hours, from, late }) => {
    const [timeZone, moment, before, after] = zone;
    const change = Date.parse(moment);
    const matches = (time: number, offset: number) => {
      const clock = new Date(time + offset * MINUTE);
      return (
        minutes.includes(clock.getUTCMinutes()) && (hours?.includes(clock.getUTCHours()) ?? true)
      );
    };
    const isDue = (time: number) => {
      if (time < change) return matches(time, before);
      if (time >= change + Math.abs(after - before) * MINUTE) return matches(time, after);
      return after > before
        ? matches(time, before) || matches(time, after)
        : !hours && matches(time, after);
    };
    const all = Array.from({ length: 5 * 1440 }, (_, n) => change - DAY + n * MINUTE)
      .filter((time) => time > change + from)
      .filter(isDue);

    const times = { name: 'a', timeZone, cron: `${minutes.join()} ${hours?.join() ?? '*'} * * *` };
    expect(timesAfter(times, change + from, 3)).toEqual(all.slice(0, 3));
    const passed = all.filter((time) => time <= all[0]! + late);
    expect(firingOf({ ...times, next: all[0] } as never, all[0]! + late)).toEqual({
      run: { at: passed.at(-1), missedSince: passed.length > 1 ? all[0] : undefined },
      next: all[passed.length],
    });
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

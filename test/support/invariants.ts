import { expect } from 'vitest';
import type { Deployment } from './deployment.js';
import { until } from './until.js';

/** Keys that a namespace keeps for good, and indexes that the sweep empties as tasks expire. */
const FIXED = /^\{[^}]+\}:(counters|pools|sequence|upkeep)$|:(id|meta|events|marker|pc)$/;
const SWEPT =
  /^\{[^:}]+\}:(task-expiries|tombstones|keys|results|index|bytes|feed:.*|file.*|(idle-)?webhook.*)$/;
/** Indexes that last for as long as there is a schedule. */
const OF_SCHEDULES = /^\{[^:}]+\}:schedule(s|s:\w+|-timers.*)$/;

/**
 * What must hold after any fault: these tasks exist and have ended, nothing is still counted as
 * live, running or waiting, the outcome counters add up, and no key is left that will never go.
 */
export async function expectSettled(deployment: Deployment, taskIds: string[]) {
  const { client } = deployment.redis;
  for (const taskId of taskIds)
    expect((await deployment.reaches(taskId, 'done')).outcome).toBeDefined();

  const schedules = await client.zrange(deployment.key('schedules'), '0', '-1');
  const isOfSchedules = (key: string) =>
    schedules.some((id) => key === deployment.key(`schedule:${id}`) || OF_SCHEDULES.test(key));
  const leftovers = async () => {
    const keys = (await client.keys('*')).filter(
      (key) => !FIXED.test(key) && !SWEPT.test(key) && !isOfSchedules(key),
    );
    const ttls = await Promise.all(keys.map((key) => client.pttl(key)));
    return keys.filter((_, index) => ttls[index] === -1);
  };
  // A dead worker's job stays until BullMQ finds it stalled.
  await until(async () => (await leftovers()).length === 0).catch(() => {});
  expect(await leftovers()).toEqual([]);

  const counters = Object.entries(await client.hgetall(deployment.key('counters')));
  const total = (kind: string) =>
    counters.reduce(
      (sum, [name, count]) => sum + (name.startsWith(`${kind} `) ? Number(count) : 0),
      0,
    );
  expect(total('finished')).toBe(total('created'));
}

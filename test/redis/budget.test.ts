import { expect, test, vi } from 'vitest';
import { loadBullMQ } from '../../src/redis/queue/bullmq.js';
import { countCommands } from '../support/commands-sent.js';
import { deploy } from '../support/deployment.js';
import { Wire2026 } from '../support/wire.js';

const TASKS = 10;
/** These run by the clock, so how often depends on the machine. */
const PERIODIC =
  /^(announce|audit|confirm|heartbeat|reconcile|migrate|sweep|file-|webhook-|info|ping)/;

// One at a time, which is the most that a task costs: a batch shares about a third of these.
test('a task takes no more Redis commands than its budget', async () => {
  await using longhaul = await deploy({ env: { LONGHAUL_RATE_LIMIT: '0' } });
  const client = new Wire2026(longhaul.url);
  const run = async () => {
    const taskId = await client.create('echo', { text: '' });
    await longhaul.workers[0]!.logged(/Task ended/, { taskId });
    await client.get(taskId);
  };
  // A schedule that is not due adds nothing.
  await client.request('longhaul/schedules/put', { name: 'a', cron: '0 0 29 2 *', tool: 'once' });
  await run();
  const stop = await countCommands(longhaul.redis);
  for (let task = 0; task < TASKS; task++) await run();
  const { BullMQ: _, ...counts } = await stop();

  const each = Object.entries(counts)
    .filter(([sender]) => !PERIODIC.test(sender))
    .map(([sender, count]) => [sender, Math.round(count / TASKS)])
    .filter(([, count]) => count !== 0);
  expect(Object.fromEntries(each)).toEqual({ create: 19, claim: 18, finish: 31, hget: 2 });
});

test('a worker takes a backlog as it completes jobs, and not by a round trip for each', async () => {
  const slots = 64;
  await using longhaul = await deploy({ workers: 0, env: { LONGHAUL_RATE_LIMIT: '0' } });
  const client = new Wire2026(longhaul.url);
  const ids = await Promise.all(
    Array.from({ length: 3 * slots }, () => client.create('echo', { text: '' })),
  );
  using fetches = vi.spyOn(loadBullMQ().Worker.prototype, 'getNextJob');
  await longhaul.addWorker({ LONGHAUL_POOL: 'default', LONGHAUL_CONCURRENCY: String(slots) });
  for (const id of ids) await client.ended(id);

  const taken = fetches.mock.settledResults.filter(({ value }) => value).length;
  expect(taken).toBeGreaterThan(0);
  expect(taken).toBeLessThanOrEqual(slots);
});

import { expect, test } from 'vitest';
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
  expect(Object.fromEntries(each)).toEqual({ create: 18, claim: 18, finish: 31, hget: 2 });
});

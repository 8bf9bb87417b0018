import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { KEYED, restore, STORED_ENV } from '../fixtures/stored/state.js';
import { Deployment } from '../support/deployment.js';
import { expectSettled } from '../support/invariants.js';
import { startRedis } from '../support/redis.js';
import { Wire2026 } from '../support/wire.js';

const state = JSON.parse(
  readFileSync(new URL('../fixtures/stored/format-1.json', import.meta.url), 'utf8'),
);
const KEPT = 'Kept since the first release.\n';

test('what a deployment stored in format 1 is read, and its tasks are finished', async () => {
  await using longhaul = new Deployment(await startRedis(), STORED_ENV);
  await restore(longhaul, state);
  await longhaul.start({ workers: 0 });
  const client = new Wire2026(longhaul.url);
  const { ended, parked, checkpointed, cancelled, queued } = state.tasks;

  const { file } = (await client.get(ended)).result.structuredContent;
  expect(await client.create('keep', { text: KEPT }, KEYED)).toBe(ended);
  const { files } = (await client.call('list_files')).structuredContent;
  expect(files).toMatchObject([{ file, name: 'kept.txt', size: KEPT.length }]);
  expect(await (await fetch(files[0].url)).text()).toBe(KEPT);
  expect((await client.get(parked)).inputRequests.name.params.message).toBe('Your name?');
  expect((await client.get(checkpointed)).statusMessage).toContain('Counting: 3 of 5');
  expect((await client.get(cancelled)).status).toBe('cancelled');
  expect((await client.call('list_tasks')).structuredContent.tasks).toHaveLength(5);

  const listed = async (status: string) =>
    (await client.call('list_tasks', { status })).structuredContent.tasks.map(
      ({ taskId }: any) => taskId,
    );
  expect(await listed('working')).toEqual([queued, checkpointed]);

  await longhaul.addWorker();
  await client.answer(parked, { name: { name: 'Ada' } });
  expect((await client.ended(parked)).result.content[0].text).toBe('Hello from attempt 1, Ada');
  expect((await client.ended(checkpointed)).result.structuredContent).toEqual({ from: 3 });
  const { url } = (await client.ended(queued)).result.structuredContent;
  // Its link is on the address at which the task was made.
  const { pathname, search } = new URL(url);
  expect(await (await fetch(new URL(pathname + search, longhaul.url))).text()).toBe('Queued.\n');
  expect(await longhaul.effect(cancelled, 'cleanup')).toMatchObject({
    outcome: 'cancelled',
    at: 3,
  });
  await expectSettled(longhaul, Object.values(state.tasks));
});

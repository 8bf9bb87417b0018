import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Namespace } from '../../src/redis/namespace.js';
import { TaskIndex } from '../../src/redis/task-index.js';
import { matches, stageOf, STAGES, type TaskFilter } from '../../src/task/filter.js';
import { startRedis, type TestRedis } from '../support/redis.js';
import { recordsOf } from './model/indexes.js';
import { loadScripts, PREFIX, Scripts } from './model/scripts.js';

/** Each owner's and tool's name begins with the one before it. */
const OWNERS = ['ann', 'ann queued', 'ann queued é'];
const TOOLS = ['get', 'get-all', 'get.all'];
const WORKER = { worker: 'w', lockDuration: 60_000, replicas: 0, hasTool: true, resumable: true };

let redis: TestRedis;
let index: TaskIndex;
beforeAll(async () => {
  redis = await startRedis();
  loadScripts(redis.client);
  index = new TaskIndex(new Namespace(redis.client, 'model', () => {}));
});
afterAll(() => redis.close());

async function create(scripts: Scripts, owner = 'ann', tool = 'get') {
  const kind = { pool: 'one', resumable: true, cleanup: false, retention: 60_000 };
  const creation: any = await scripts.tasks.create({
    task: { ...kind, owner, tool, path: 'tasks_2025' },
    timeout: 60_000,
    input: { arguments: {}, askable: [] },
    maxTasks: 1e6,
    maxTasksPerOwner: 1e6,
  });
  return creation.task.id as string;
}

/** The commands that Redis runs for the work, those of scripts included. */
async function commandsOf(work: () => Promise<unknown>) {
  await redis.client.config('RESETSTAT');
  await work();
  const calls = (await redis.client.info('commandstats')).matchAll(/:calls=(\d+)/g);
  return [...calls].reduce((sum, [, count]) => sum + Number(count), 0);
}

test('the pages and counts of any filter are those that the records give', async () => {
  const scripts = await Scripts.on(redis.client);
  const start = scripts.now;
  const ids: string[] = [];
  // Some are made in one script, and others in one millisecond.
  for (let at = 0; at < 60; at += 3) {
    await redis.client.hincrby('clock', 'us', 10);
    const batch = OWNERS.map((owner, nth) => create(scripts, owner, TOOLS[((at + nth) % 7) % 3]));
    ids.push(...(await Promise.all(batch)));
  }
  for (const [at, taskId] of ids.toReversed().entries()) {
    if (at % 8 === 0) await scripts.wait(1);
    if (at % 5 === 0) continue;
    const claim = await scripts.attempts.claim({ taskId, generation: 1, token: taskId }, WORKER);
    const options = { leaving: false };
    if (at % 5 === 1) await claim!.finish({ kind: 'failed', final: true }, options);
    if (at % 5 === 2) await claim!.finish({ kind: 'retried', final: false, delay: 999 }, options);
    if (at % 5 === 3) await scripts.tasks.cancel(claim!.task.owner, taskId);
  }
  const newestFirst = [...recordsOf(await scripts.read()).values()].toSorted(
    (a, b) =>
      Number('outcome' in a) - Number('outcome' in b) ||
      (b.endedAt ?? b.createdAt) - (a.endedAt ?? a.createdAt) ||
      ids.indexOf(b.id) - ids.indexOf(a.id),
  );

  const filters = fc.record(
    {
      stages: fc.subarray([...STAGES]),
      tool: fc.constantFrom(...TOOLS),
      owner: fc.constantFrom(...OWNERS),
      since: fc.integer({ min: start, max: start + 9 }),
    },
    { requiredKeys: [] },
  );
  const check = async (filter: TaskFilter, size: number) => {
    const listed: string[] = [];
    let page;
    do {
      page = await index.page(filter, { size, before: page?.next, counts: true });
      listed.push(...page.ids);
    } while (page.next);
    expect(listed).toEqual(newestFirst.filter((task) => matches(task, filter)).map(({ id }) => id));
    const counted = newestFirst.filter((task) =>
      matches(task, { owner: filter.owner, since: filter.since }),
    );
    expect(
      page.counts
        .flatMap(({ stage, tool, count }) => Array<string>(count).fill(`${stage} ${tool}`))
        .toSorted(),
    ).toEqual(counted.map((task) => `${stageOf(task)} ${task.tool}`).toSorted());
  };
  await fc.assert(fc.asyncProperty(filters, fc.integer({ min: 3, max: 20 }), check), {
    seed: 1,
    numRuns: 40,
  });
  expect(await index.idsBeginning(ids[7]!.slice(0, 8), 10)).toEqual([ids[7]]);
});

test('a page takes no more commands among many tasks than among few', async () => {
  const scripts = await Scripts.on(redis.client);
  const wanted = await create(scripts, 'ann', 'rare');
  await scripts.tasks.cancel('ann', wanted);
  const page = async () => {
    const filter = { owner: 'ann', stages: ['cancelled'] } as const;
    expect((await index.page(filter, { size: 50, counts: true })).ids).toEqual([wanted]);
  };
  await create(scripts);
  const amongFew = await commandsOf(page);
  await Promise.all(Array.from({ length: 500 }, () => create(scripts)));
  expect(await commandsOf(page)).toBe(amongFew);
});

test('nothing of a task is left in the index once it has expired', async () => {
  const scripts = await Scripts.on(redis.client);
  await scripts.tasks.cancel('ann', await create(scripts));
  await scripts.wait(60_002);
  await scripts.maintenance.sweep();
  expect(await redis.client.exists(`${PREFIX}index`, `${PREFIX}bytes`)).toBe(0);
});

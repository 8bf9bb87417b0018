// On the scripts alone, with a clock that the test moves.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { newId } from '../../src/base/id.js';
import type { ClaimOptions } from '../../src/redis/attempts.js';
import type { Claim } from '../../src/redis/claim.js';
import { startRedis, type TestRedis } from '../support/redis.js';
import { loadScripts, Scripts } from './model/scripts.js';

const DAY = 86_400_000;
const WORKER = { worker: 'worker', lockDuration: DAY, replicas: 0, hasTool: true, resumable: true };
let redis: TestRedis;
let scripts: Scripts;
let options: Partial<ClaimOptions>;
let taken: number;
let running: Claim[];

beforeAll(async () => {
  redis = await startRedis({ config: { appendonly: 'no' } });
  loadScripts(redis.client);
});
afterAll(() => redis.close());
beforeEach(async () => {
  scripts = await Scripts.on(redis.client);
  [options, taken, running] = [{ rateLimit: { max: 3, per: 1000 } }, 0, []];
});

async function create(owner: string, count: number, tool = 'paced') {
  const task = { owner, tool, pool: 'one', resumable: true, cleanup: true, retention: DAY };
  const made = Array.from({ length: count }, () =>
    scripts.tasks.create({
      task: { ...task, path: 'tasks_2026' },
      timeout: DAY,
      input: { arguments: {}, askable: [] },
      maxTasks: 1000,
      maxTasksPerOwner: 1000,
    }),
  );
  return (await Promise.all(made)).map((creation: any): string => creation.task.id);
}

/** Claims every job, and those that follow from that. Returns the tasks that have started. */
async function work() {
  const before = running.length;
  while (taken < scripts.jobs.length) {
    const claims = scripts.jobs.slice(taken).map(({ taskId, generation, tool }) =>
      scripts.attempts.claim(
        { taskId, generation, token: newId() },
        {
          ...WORKER,
          ...options,
          ...(tool !== 'paced' && { rateLimit: undefined }),
        },
      ),
    );
    taken += claims.length;
    running.push(...(await Promise.all(claims)).filter((claim) => claim !== undefined));
  }
  return running.slice(before).map(({ task }) => task);
}

async function pass(ms: number, rateLimits = {}) {
  await scripts.advance(ms);
  return scripts.maintenance.reconcile(Number.MAX_SAFE_INTEGER, [], rateLimits);
}

const after = (ms: number, rateLimits = {}) => pass(ms, rateLimits).then(work);
const owners = (tasks: { owner: string }[]) => tasks.map(({ owner }) => owner).join(' ');

async function finishAll() {
  for (const claim of running.splice(0)) {
    await claim.finish({ kind: 'failed', final: true }, { leaving: false });
    await claim.cleaned('succeeded', 0);
  }
}

test('the window slides, and a pass is asked for when it next has room', async () => {
  await create('ada', 1);
  expect(await work()).toHaveLength(1);
  await pass(600);
  await create('ada', 9);
  expect(await work()).toHaveLength(2);
  expect(scripts.passIn).toBe(401);
  expect(await after(400)).toHaveLength(0);
  expect(await after(1)).toHaveLength(1);
  expect(await after(599)).toHaveLength(0);
  expect(await after(1)).toHaveLength(2);
});

test('owners take turns, their tasks start in order, and a new task does not push in', async () => {
  const hers = await create('ada', 20);
  const started = await work();
  await create('bob', 2);
  await work();
  await scripts.advance(1001);
  await create('eve', 1);
  started.push(...(await work()), ...(await after(1001)));
  expect(owners(started)).toBe('ada ada ada ada bob eve ada bob ada');
  expect(started.flatMap(({ id, owner }) => (owner === 'ada' ? id : []))).toEqual(hers.slice(0, 6));
});

test('a retry counts, and a cleanup neither counts nor waits', async () => {
  options = { rateLimit: { max: 2, per: 1000 } };
  await create('ada', 1);
  await work();
  await running[0]!.finish({ kind: 'handed_off', final: false }, { leaving: true });
  expect(await work()).toHaveLength(1);
  await running[1]!.finish({ kind: 'failed', final: true }, { leaving: true });
  await create('ada', 1);
  expect(await work()).toMatchObject([{ outcome: 'failed' }]);
});

test('room that was meant for a cancelled task goes to the next', async () => {
  const ids = await create('ada', 9);
  await work();
  await pass(1001);
  for (const id of ids.slice(3, 6)) await scripts.tasks.cancel('ada', id);
  expect((await after(0)).map(({ id }) => id)).toEqual(ids.slice(6));
});

test('one pass leaves nothing of a gate whose tasks have all been cancelled', async () => {
  const ids = await create('ada', 4);
  await work();
  await scripts.tasks.cancel('ada', ids[3]!);
  await pass(1001);
  expect(Object.keys(await scripts.read()).join()).not.toMatch(/rates|lanes:|woken:/);
});

test('no more are woken than there is room for, however long no worker comes', async () => {
  await create('ada', 20);
  await work();
  for (let passes = 0; passes < 5; passes++) await pass(1001);
  expect(scripts.jobs.length - taken).toBe(3);
});

test("an owner at its cap holds up no other owner, nor a rate limit the owner's other tools", async () => {
  options.maxRunningPerOwner = 1;
  await create('bob', 3);
  for (let round = 0; round < 3; round++) await work().then(finishAll);
  await create('ada', 20);
  await create('eve', 1);
  await create('joe', 1);
  await create('kim', 1);
  await work();
  expect(owners(await after(1001))).toBe('ada eve joe');
  await create('ada', 1, 'free');
  await create('lee', 1);
  await create('max', 1);
  await work();
  expect(owners(await after(1001))).toBe('kim lee max');
  await finishAll();
  expect(await work()).toMatchObject([{ owner: 'ada', tool: 'free' }]);
});

test.each([{}, { maxRunning: 2 }, { maxRunningPerOwner: 2 }])(
  'a backlog takes a few jobs for each task, though it meets the limit and %j by turns',
  async (cap) => {
    Object.assign(options, cap);
    await Promise.all([create('ada', 60), create('bob', 30)]);
    let started = (await work()).length;
    for (let round = 1; started < 90; round++) {
      expect(round).toBeLessThan(100);
      started += (await after(round % 3 ? 0 : 1001)).length;
      await finishAll();
      started += (await work()).length;
    }
    expect(scripts.jobs.length).toBeLessThanOrEqual(4 * 90);
  },
);

test.each([
  [{ max: 5, per: DAY }, 2],
  [false, 147],
] as const)('those that wait go on once the limit has become %j', async (rateLimit, started) => {
  options = { rateLimit: { max: 3, per: DAY } };
  await create('ada', 150);
  await work();
  options = { rateLimit: rateLimit || undefined };
  const known = { 'one paced': rateLimit };
  expect([...(await after(0, known)), ...(await after(0, known))]).toHaveLength(started);
});

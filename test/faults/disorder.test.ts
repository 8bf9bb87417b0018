import { describe, expect, test } from 'vitest';
import { FORMAT } from '../../src/task/record.js';
import { Link } from '../support/link.js';
import { until } from '../support/until.js';
import { Wire2025, Wire2026 } from '../support/wire.js';
import { expectDone, textOf, useLanes } from './lanes.js';

const nextLane = useLanes(9);
const MINUTE = 60_000;

describe.concurrent('a queue', () => {
  test('gets back the jobs that it has lost, whole or from its list alone', async () => {
    const lane = nextLane();
    const { longhaul } = lane;
    const redis = longhaul.redis.client;
    // More than the audit looks at in one page.
    const taskIds = await Promise.all(Array.from({ length: 120 }, () => lane.create('once')));
    for (const taskId of taskIds) await until(async () => (await longhaul.record(taskId)).enqueued);
    const hashes = taskIds.slice(10).map((taskId) => lane.queueKey(`${taskId}-1`));
    expect(await redis.del(lane.queueKey('prioritized'), ...hashes)).toBe(111);
    await lane.addWorker();
    for (const taskId of taskIds) await expectDone(longhaul, taskId, 'succeeded', 1);
  });

  test("keeps its order when the pool's round passes a step of the priority base", async () => {
    const lane = nextLane();
    const { longhaul } = lane;
    const redis = longhaul.redis.client;
    const priorityOf = async (taskId: string) =>
      Number(await redis.hget(lane.queueKey(`${taskId}-1`), 'priority'));
    await redis.hset(longhaul.key(`line:${lane.pool}`), 'round', 999_999);
    const first = await lane.create('once', [{ gate: 'self' }]);
    const earlier = [await lane.create('once'), await lane.create('once')];
    await until(async () => (await priorityOf(earlier[1]!)) === 1_000_003);

    await lane.addWorker({ LONGHAUL_CONCURRENCY: '1' });
    await longhaul.effect(first, 'started');
    const later = await lane.create('once');
    const all = [...earlier, later];
    await until(async () => (await Promise.all(all.map(priorityOf))).join() === '2,3,4');
    longhaul.openGate(first);
    for (const taskId of all) await expectDone(longhaul, taskId, 'succeeded', 1);
    const started = longhaul.effects(undefined, 'started').map(({ taskId }) => taskId);
    expect(started.filter((taskId) => all.includes(taskId))).toEqual(all);
  });
});

describe.concurrent('time', () => {
  test('runs out for a task although no worker is alive', async () => {
    const lane = nextLane();
    const taskId = await lane.create('hasty');
    await expectDone(lane.longhaul, taskId, 'timed_out', 0);
    expect((await lane.client.get(taskId)).statusMessage).toMatch(/before any worker started it/);
  });

  test.each([10, -10])(
    "is Redis's, with a worker %i minutes ahead and a front end as far behind",
    async (minutes) => {
      const lane = nextLane();
      const { longhaul } = lane;
      const skewed = (by: number) => ({
        NODE_OPTIONS: `--import=${new URL('skewed-clock.mjs', import.meta.url).href}`,
        TEST_SKEW: String(by * MINUTE),
      });
      const [worker, frontEnd] = await Promise.all([
        lane.addWorker(skewed(minutes)),
        longhaul.addFrontEnd(skewed(-minutes)),
      ]);
      const loggedAt = new Date((await worker.logged(/Worker ready/)).time).getTime();
      expect(Math.abs(loggedAt - Date.now())).toBeGreaterThan(5 * MINUTE);

      const client = new Wire2026(frontEnd.url);
      const before = Date.now();
      const steps = [{ early: [1, { later: '1s' }] }, { write: ['a.txt', 'on time'] }];
      const task = await client.run(`${lane.pool}.resumable`, { steps });
      const [postponed, resumed] = (await longhaul.record(task.taskId)).history;
      expect(resumed.startedAt - postponed.endedAt).toBeGreaterThanOrEqual(1000);
      expect(Date.parse(task.createdAt)).toBeGreaterThanOrEqual(before);
      expect(Date.parse(task.lastUpdatedAt)).toBeLessThanOrEqual(Date.now());
      expect(await (await fetch(task.result.structuredContent.url)).text()).toBe('on time');
      await expectDone(longhaul, task.taskId, 'succeeded', 2);

      const hasty = await client.run(`${lane.pool}.hasty`, { steps: [{ gate: 'never' }] });
      expect(hasty.error.data.outcome).toBe('timed_out');
      expect(Date.parse(hasty.lastUpdatedAt) - Date.parse(hasty.createdAt)).toBeGreaterThanOrEqual(
        2000,
      );
    },
  );
});

describe.concurrent('a task', () => {
  test.each([
    ['corrupt', (json: string) => json.slice(0, 40)],
    [
      'of a newer format',
      (json: string) => JSON.stringify({ ...JSON.parse(json), format: FORMAT + 1 }),
    ],
  ])('whose record is %s gets a clear error and is left alone; others go on', async (_, spoil) => {
    const lane = nextLane();
    const { longhaul, client } = lane;
    const redis = longhaul.redis.client;
    const keyed = { _meta: { 'longhaul/idempotencyKey': lane.pool } };
    const create = () => client.create(`${lane.pool}.once`, {}, keyed);
    const taskId = await create();
    await until(async () => (await longhaul.record(taskId)).enqueued);
    const key = longhaul.key(`task:${taskId}`);
    const sound = (await redis.hget(key, 'record'))!;
    await redis.hset(key, 'record', spoil(sound));
    await redis.zadd(longhaul.key('task-timers'), 0, taskId);

    const clear = { code: -32603, message: expect.stringMatching(/corrupt, or of another format/) };
    for (const request of [() => client.get(taskId), () => client.cancel(taskId), create]) {
      await expect(request()).rejects.toMatchObject(clear);
    }
    await until(() =>
      [...longhaul.frontEnds, ...longhaul.workers].some(({ logs }) =>
        logs.some((line) => line.taskId === taskId && /left as it is/.test(line.msg)),
      ),
    );
    await lane.addWorker();
    const other = await lane.create('once');
    await expectDone(longhaul, other, 'succeeded', 1);
    await expect(
      (await Wire2025.connect(client.url)).request('tasks/list'),
    ).resolves.toHaveProperty('tasks');
    expect(await redis.hget(key, 'record')).toBe(spoil(sound));

    // As when a release that can read it comes.
    await redis.hset(key, 'record', sound);
    await expectDone(longhaul, taskId, 'succeeded', 1);
  });

  test('waits through a deploy for a worker that has its tool', async () => {
    const lane = nextLane();
    const older = await lane.addWorker({ TEST_WITHOUT: 'once' });
    const taskId = await lane.create('once');
    await lane.client.until(taskId, (task) =>
      /a worker that has the tool/.test(task.statusMessage),
    );
    await expectDone(lane.longhaul, await lane.create('resumable'), 'succeeded', 1);
    await Promise.all([older.kill('SIGTERM'), lane.addWorker()]);
    await expectDone(lane.longhaul, taskId, 'succeeded', 1);
  });

  test('that ends while its listeners are cut off from Redis is still announced', async () => {
    const lane = nextLane();
    const { longhaul } = lane;
    const link = await Link.to(longhaul.redis);
    const [{ url }] = await Promise.all([
      longhaul.addFrontEnd({ REDIS_URL: link.url }),
      lane.addWorker(),
    ]);
    const older = await Wire2025.connect(url);
    const stream = await older.stream();
    const steps = [{ gate: 'self' }, { value: 'heard' }];
    const taskId = await older.create(`${lane.pool}.once`, { steps });
    const listening = await new Wire2026(url).listen(taskId);
    await listening.next('notifications/tasks');
    await stream.next('notifications/tasks/status');

    link.cut();
    longhaul.openGate(taskId);
    await longhaul.reaches(taskId, 'done');
    link.mend();
    const completed = ({ status }: any) => status === 'completed';
    await stream.next('notifications/tasks/status', completed);
    expect(textOf((await listening.next('notifications/tasks', completed)).params)).toBe('heard');
    stream.abort();
    listening.abort();
  });
});

import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { until } from '../support/until.js';
import { Wire2025, Wire2026 } from '../support/wire.js';
import { expectDone, type Lane, textOf, useLanes } from './lanes.js';
import { Link } from '../support/link.js';

const nextLane = useLanes(10);

describe.concurrent('kill -9', () => {
  test('of one worker after another by a task ends it interrupted, and the pool goes on', async () => {
    const lane = nextLane();
    const workers = await Promise.all(Array.from({ length: 6 }, () => lane.addWorker()));
    const poison = await lane.create('resumable', [{ die: true }]);
    await expectDone(lane.longhaul, poison, 'interrupted', 5);
    expect(workers.filter(({ alive }) => alive)).toHaveLength(1);
    const next = await lane.create('once');
    await expectDone(lane.longhaul, next, 'succeeded', 1);
    expect((await lane.client.get(poison)).statusMessage).toMatch(/worker after worker died/);
  });

  test('of a front end before it enqueues a new or an answered task loses neither', async () => {
    const lane = nextLane();
    const { longhaul } = lane;
    await lane.addWorker();
    const asking = await lane.create('resumable', [{ ask: 'name' }]);
    await longhaul.reaches(asking, 'parked');

    const [created] = await Promise.all([
      dyingBeforeJob(lane, 1, (client) => client.create(`${lane.pool}.once`)),
      dyingBeforeJob(lane, 2, (client) => client.answer(asking, { name: { value: 'Ada' } })),
    ]);
    await expectDone(longhaul, created, 'succeeded', 1);
    await expectDone(longhaul, asking, 'succeeded', 2);
    expect(textOf(await lane.client.get(asking))).toContain('Ada');
  });

  test('of a worker that has a job but no claim leaves the task to run once', async () => {
    const lane = nextLane();
    const { worker, link } = await lane.addLinkedWorker();
    const claiming = link.stallCall('claim');
    const taskId = await lane.create('once');
    await claiming;
    await worker.kill();
    await lane.addWorker();
    await expectDone(lane.longhaul, taskId, 'succeeded', 1);
  });

  test('of a busy worker resumes what may be resumed, and keeps what was written', async () => {
    const lane = nextLane();
    const { longhaul, client } = lane;
    const victim = await lane.addWorker();
    const wait = { gate: `${lane.pool}-heir` };
    const resumable = await lane.start(
      'resumable',
      [{ step: ['a'] }, { early: [1, { save: 7 }] }],
      [wait, { load: true }],
    );
    const once = await lane.start('once', [{ save: 3 }], [wait]);
    const cleaning = await lane.create('once', [{ value: 'kept' }], [wait]);
    await longhaul.effect(cleaning, 'cleanup');
    const written = await client.get(cleaning);

    await victim.kill();
    longhaul.openGate(wait.gate);
    const heir = await lane.addWorker();

    await expectDone(longhaul, resumable, 'succeeded', 2);
    expect(textOf(await client.get(resumable))).toBe('7');
    expect(longhaul.effects(resumable, 'step a')).toHaveLength(1);

    await expectDone(longhaul, once, 'interrupted', 1);
    expect((await client.get(once)).statusMessage).toMatch(/Outcome unknown, not run again/);
    expect(longhaul.effects(once, 'cleanup')).toMatchObject([{ at: 3, pid: heir.pid }]);

    await expectDone(longhaul, cleaning, 'succeeded', 1);
    expect(await client.get(cleaning)).toEqual({ ...written, pollIntervalMs: expect.any(Number) });
    expect(longhaul.effects(cleaning, 'cleanup')).toMatchObject([
      { pid: victim.pid },
      { pid: heir.pid },
    ]);
  });

  test('of a worker is noticed although new sessions keep following its task', async () => {
    const lane = nextLane();
    const victim = await lane.addWorker();
    const taskId = await lane.start('once', [], [{ gate: 'never' }]);
    await victim.kill();
    const ended = await until(async () => {
      const task = await (await Wire2025.connect(lane.client.url)).get(taskId);
      return task.status !== 'working' && task;
    });
    expect(ended.statusMessage).toMatch(/^Interrupted/);
  });
});

describe.concurrent('a worker that is silent past its lock', () => {
  const stale = [{ progress: [99] }, { save: 'stale' }, { value: 'stale' }];
  const script = [
    { early: [1, { deafGate: 'self-stale' }, ...stale] },
    { save: 'fresh' },
    { note: 'saved' },
    { gate: 'self' },
    { load: true },
  ];

  test.each(['another worker', 'the same worker'])(
    'is aborted as it wakes, and changes nothing of the new run on %s',
    async (heir) => {
      const lane = nextLane();
      const { longhaul } = lane;
      const frozen = await lane.addWorker({ LONGHAUL_ABORT_GRACE: '1m' });
      const taskId = await lane.start('resumable', [], script);
      frozen.signal('SIGSTOP');
      await longhaul.reaches(taskId, 'queued');
      if (heir === 'another worker') await lane.addWorker();
      else frozen.signal('SIGCONT');
      const { pid } = await longhaul.effect(taskId, 'saved');
      expect(pid === frozen.pid).toBe(heir === 'the same worker');
      const before = await longhaul.record(taskId);

      frozen.signal('SIGCONT');
      expect(await longhaul.effect(taskId, 'aborted')).toMatchObject({
        kind: 'lock_lost',
        pid: frozen.pid,
      });
      longhaul.openGate(`${taskId}-stale`);
      await frozen.logged(/counts for nothing/, { taskId });
      expect(await longhaul.record(taskId)).toEqual(before);
      expect(longhaul.effects(taskId, 'cleanup')).toEqual([]);

      longhaul.openGate(taskId);
      await expectDone(longhaul, taskId, 'succeeded', 2);
      expect(longhaul.effects(taskId, 'aborted')).toHaveLength(1);
      expect(longhaul.effects(taskId, 'cleanup')).toMatchObject([{ at: 'fresh', pid }]);
    },
  );

  test('because a tool blocks its event loop gives one result, and logs the cause', async () => {
    const lane = nextLane();
    const { longhaul } = lane;
    const worker = await lane.addWorker();
    const taskId = await lane.client.create(`${lane.pool}.blocking`);
    await longhaul.effect(taskId, 'started');
    await longhaul.reaches(taskId, 'queued');
    longhaul.openGate(taskId);
    await expectDone(longhaul, taskId, 'succeeded', 2);
    expect(textOf(await lane.client.get(taskId))).toBe('attempt 2');
    const { tasks } = await worker.logged(/event loop was blocked/);
    expect(tasks).toContainEqual({ taskId, tool: `${lane.pool}.blocking` });
  });

  test('stays its holder for as long as it is heard from', async () => {
    const lane = nextLane();
    const { longhaul } = lane;
    await lane.addWorker();
    const taskId = await lane.start('once', [], [{ gate: 'self' }]);
    const lapsesAt = async () =>
      Number(await longhaul.redis.client.zscore(longhaul.key('task-timers'), taskId));
    const first = await lapsesAt();
    await until(async () => (await lapsesAt()) > first + 6000, 'the lock to outlast two durations');
    longhaul.openGate(taskId);
    await expectDone(longhaul, taskId, 'succeeded', 1);
  });
});

test('a cleanup runs though its lock is renewed while its task is being loaded', async () => {
  const lane = nextLane();
  const first = await lane.addWorker();
  // Too large to come with the claim.
  const taskId = await lane.start('once', [{ value: 'x'.repeat(20_000) }], [{ gate: 'never' }]);
  await first.kill();
  await until(async () => (await lane.longhaul.record(taskId)).outcome);

  const link = await Link.to(lane.longhaul.redis);
  const loading = link.stall('requests', /hscan/i);
  await lane.addWorker({ REDIS_URL: link.url, LONGHAUL_LOCK_DURATION: '12s' });
  await loading;
  // A lock is renewed four times in its duration.
  await sleep(3500);
  link.mend();
  const { outcome, deaths } = await lane.longhaul.reaches(taskId, 'done');
  expect([outcome, deaths]).toEqual(['interrupted', undefined]);
  expect(lane.longhaul.effects(taskId, 'cleanup')).toHaveLength(1);
});

/** Acts through a front end of its own, which is killed as it adds a job of this generation. */
async function dyingBeforeJob<T>(
  lane: Lane,
  generation: number,
  act: (client: Wire2026) => Promise<T>,
) {
  const link = await Link.to(lane.longhaul.redis);
  const frontEnd = await lane.longhaul.addFrontEnd({ REDIS_URL: link.url });
  const job = new RegExp(`\\{longhaul:${lane.pool}\\}[^]*\\w{32}-${generation}`);
  const adding = link.stall('requests', job);
  const acknowledged = await act(new Wire2026(frontEnd.url));
  await adding;
  await frontEnd.kill();
  return acknowledged;
}

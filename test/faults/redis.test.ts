import { describe, expect, test } from 'vitest';
import { deployProcesses, ProcessDeployment } from '../support/deployment.js';
import { freePort } from '../support/ports.js';
import { longhaul as launch, runCli } from '../support/process.js';
import { startRedis, TestRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';
import { expectAllSettled, expectDone, LOCK } from './lanes.js';
import { Link } from '../support/link.js';

/** With "everysec", Redis may answer before it has written, while an earlier sync is under way. */
const DURABLE = { config: { appendfsync: 'always' } };
const UNAVAILABLE = {
  code: -32603,
  message: expect.stringMatching(/^Redis is unavailable/),
  data: { reason: 'redis_unavailable' },
};

const readiness = async ({ adminUrl }: { adminUrl: string }) =>
  (await fetch(`${adminUrl}/readyz`)).status;

function everyProcessSays(longhaul: ProcessDeployment, status: number) {
  const all = [...longhaul.frontEnds, ...longhaul.workers];
  return until(async () =>
    (await Promise.all(all.map(readiness))).every((said) => said === status),
  );
}

describe.concurrent('at the start, a process', () => {
  test('waits for a Redis that is down, and says that it is not ready', async () => {
    await using longhaul = new ProcessDeployment(new TestRedis());
    const port = await freePort();
    const worker = longhaul.addWorker({ LONGHAUL_ADMIN_PORT: String(port) });
    const admin = { adminUrl: `http://127.0.0.1:${port}` };
    expect(await until(() => readiness(admin))).toBe(503);
    await longhaul.redis.start();
    expect(await readiness(await worker)).toBe(200);
  });

  test('gives up after --redis-wait, with one line', async () => {
    const { env } = new ProcessDeployment(new TestRedis());
    const { code, stderr } = await runCli(['serve', '--redis-wait', '300ms'], { env });
    expect(code).toBe(1);
    expect(stderr).toMatch(
      /^longhaul: Cannot reach Redis at .+ Start it, or correct REDIS_URL\.\n$/,
    );
  });

  test('refuses a Redis that evicts or is too old, and one that forgets unless that is allowed', async () => {
    const config = { 'maxmemory-policy': 'allkeys-lru', appendonly: 'no' };
    await using longhaul = new ProcessDeployment(await startRedis({ config }), {
      LONGHAUL_TOOLS: '',
    });
    const aged = await Link.to(longhaul.redis);
    aged.rewrite = (reply) => reply.replace(/redis_version:\d/, 'redis_version:6');
    const [evicting, old] = await Promise.all(
      [longhaul.redis, aged].map(({ url }) =>
        runCli(['worker'], { env: { ...longhaul.env, REDIS_URL: url } }),
      ),
    );
    expect([evicting!.code, old!.code]).toEqual([1, 1]);
    expect(evicting!.stderr).toMatch(
      /^longhaul: .*allkeys-lru.*"maxmemory-policy noeviction".*\n$/,
    );
    expect(old!.stderr).toMatch(/^longhaul: Redis 6\S+ is too old\. Use Redis 7 or later.*\n$/);

    await longhaul.redis.client.config('SET', 'maxmemory-policy', 'noeviction');
    const forgetting = await runCli(['worker'], { env: longhaul.env });
    expect(forgetting.stderr).toMatch(/^longhaul: .*no append-only file.*"appendonly yes".*\n$/);
    const worker = launch(['worker', '--allow-volatile-redis'], { env: longhaul.env });
    await worker.logged(/Worker ready/);
  });
});

describe.concurrent('when Redis', () => {
  test('is killed and stays down past the lock, requests say so, and all goes on after', async () => {
    await using longhaul = await deployProcesses({
      redis: DURABLE,
      env: { ...LOCK, LONGHAUL_CONCURRENCY: '2' },
    });
    const client = new Wire2026(longhaul.url);
    const gated = { steps: [{ gate: 'self' }] };
    const [running, finishing] = [
      await client.create('once', gated),
      await client.create('once', gated),
    ];
    for (const taskId of [running, finishing]) await longhaul.effect(taskId, 'started');
    const queued = await client.create('once');
    const listening = await client.listen(running);
    await listening.next('notifications/tasks');

    await longhaul.redis.process.kill();
    const locksLapseAt = Date.now() + 3000;
    await everyProcessSays(longhaul, 503);
    await expect(client.get(running)).rejects.toMatchObject(UNAVAILABLE);
    await expect(client.create('once')).rejects.toMatchObject(UNAVAILABLE);
    longhaul.openGate(finishing);
    await longhaul.effect(finishing, 'left');
    await until(() => Date.now() > locksLapseAt);

    await longhaul.redis.start();
    await everyProcessSays(longhaul, 200);
    for (const taskId of [finishing, queued, await client.create('once')]) {
      await expectDone(longhaul, taskId, 'succeeded', 1);
    }
    longhaul.openGate(running);
    await listening.next('notifications/tasks', ({ status }) => status === 'completed');
    await expectDone(longhaul, running, 'succeeded', 1);
    await expectAllSettled(longhaul);
  });

  test('is frozen during a create, the outcome is called unknown, and a retry is safe', async () => {
    await using longhaul = await deployProcesses({ frontEnds: 0 });
    const link = await Link.to(longhaul.redis);
    const client = new Wire2026((await longhaul.addFrontEnd({ REDIS_URL: link.url })).url);
    const create = () => client.create('once', {}, { _meta: { 'longhaul/idempotencyKey': 'k' } });
    const sent = link.stallCall('create');
    const failure = create().catch((error) => error);
    await sent;
    longhaul.redis.process.signal('SIGSTOP');
    link.mend();
    expect((await failure).message).toMatch(/outcome is unknown.*same idempotency key/);
    await everyProcessSays(longhaul, 503);

    longhaul.redis.process.signal('SIGCONT');
    await everyProcessSays(longhaul, 200);
    await expectDone(longhaul, await create(), 'succeeded', 1);
    expect(await longhaul.taskIds()).toHaveLength(1);
    await expectAllSettled(longhaul);
  });

  test('vanishes without a word, a worker connects anew and commits its result', async () => {
    await using longhaul = await deployProcesses({
      workers: 0,
      env: { LONGHAUL_LOCK_DURATION: '1m' },
    });
    const link = await Link.to(longhaul.redis);
    await longhaul.addWorker({ REDIS_URL: link.url });
    const committing = link.stallCall('finish');
    const taskId = await new Wire2026(longhaul.url).create('once');
    await committing;
    await expectDone(longhaul, taskId, 'succeeded', 1);
  });

  test('comes back without its latest writes, a listener still hears of the end', async () => {
    await using longhaul = await deployProcesses();
    const client = new Wire2026(longhaul.url);
    const steps = [{ gate: 'self-1' }, { count: { to: 4 } }, { gate: 'self-2' }];
    const taskId = await client.create('once', { steps });
    const earlier = await longhaul.reaches(taskId, 'running');
    const listening = await client.listen(taskId);
    longhaul.openGate(`${taskId}-1`);
    await listening.next('notifications/tasks', ({ statusMessage }) => /100%/.test(statusMessage));
    await longhaul.redis.client.hset(
      longhaul.key(`task:${taskId}`),
      'record',
      JSON.stringify(earlier),
    );
    longhaul.openGate(`${taskId}-2`);
    await listening.next('notifications/tasks', ({ status }) => status === 'completed');
    await expectAllSettled(longhaul);
  });

  test('nears its memory limit, new tasks are refused; at the limit, running ones finish', async () => {
    await using longhaul = await deployProcesses({ env: LOCK });
    const redis = longhaul.redis.client;
    const client = new Wire2026(longhaul.url);
    const steps = [{ gate: 'self' }, { progress: [1] }, { saveBytes: 1000 }, { bytes: 10_000 }];
    const keyed = (key: string) =>
      client.create('once', { steps }, { _meta: { 'longhaul/idempotencyKey': key } });
    const running = await keyed('first');
    await longhaul.effect(running, 'started');

    await redis.setrange('ballast', 17_000_000, 'x');
    const used = Number(/used_memory:(\d+)/.exec(await redis.info('memory'))![1]);
    await redis.config('SET', 'maxmemory', Math.round(used / 0.85));
    const refusal = await until(() =>
      client.create('echo', { text: '' }).then(
        () => undefined,
        (error) => error,
      ),
    );
    expect(refusal.data).toMatchObject({ reason: 'redis_memory', retryAfterMs: 5000 });
    expect(await keyed('first')).toBe(running);
    await expect(keyed('second')).rejects.toMatchObject({ data: { reason: 'redis_memory' } });

    await redis.config('SET', 'maxmemory', Math.round(used / 2));
    await expect(keyed('third')).rejects.toMatchObject({ data: { reason: 'redis_memory' } });
    longhaul.openGate(running);
    expect((await client.ended(running)).status).toBe('completed');
    await expectDone(longhaul, running, 'succeeded', 1);

    await redis.del('ballast');
    await redis.config('SET', 'maxmemory', 0);
    await expectDone(longhaul, await until(() => client.create('once')), 'succeeded', 1);
    await expectAllSettled(longhaul);
  });
});

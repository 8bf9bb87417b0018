// What Redis does for a task must not grow with its size, nor go on while it only waits.
import { expect, test } from 'vitest';
import { deploy, type Deployment } from '../support/deployment.js';
import { until } from '../support/until.js';
import { Wire2025, Wire2026 } from '../support/wire.js';

/** Records every command from now on, those within scripts too. */
async function monitor(longhaul: Deployment) {
  const commands: string[][] = [];
  const connection = await longhaul.redis.client.monitor();
  connection.on('monitor', (_time, [name, ...args]: string[]) =>
    commands.push([name!.toLowerCase(), ...args]),
  );
  const on = (key: string, ...names: string[]) =>
    commands.filter(([name, first]) => first === longhaul.key(key) && names.includes(name!));
  return { on, [Symbol.dispose]: () => connection.disconnect() };
}

test('steps are read in pages when a task is handed on, and all of them are there', async () => {
  await using longhaul = await deploy();
  const client = new Wire2026(longhaul.url);
  const steps = Array.from({ length: 300 }, (_, at) => ({ step: [`s${at}`] }));
  const taskId = await client.create('resumable', {
    steps: [...steps, { note: 'there' }, { gate: 'self' }],
  });
  await longhaul.effect(taskId, 'there');

  using seen = await monitor(longhaul);
  await longhaul.workers[0]!.stop();
  longhaul.openGate(taskId);
  await longhaul.addWorker();
  await longhaul.reaches(taskId, 'done');
  expect(longhaul.effects(taskId).filter(({ event }) => event.startsWith('step'))).toHaveLength(
    300,
  );
  expect(seen.on(`task:${taskId}`, 'hscan').length).toBeGreaterThan(1);
  expect(seen.on(`task:${taskId}`, 'hgetall', 'hkeys')).toEqual([]);
});

test('tasks whose tool no worker has are left alone, and start when one has it', async () => {
  await using longhaul = await deploy({ workers: 0 });
  await longhaul.addWorker({ LONGHAUL_TOOLS: '', LONGHAUL_POOL: 'default' });
  const client = new Wire2026(longhaul.url);
  const ids = await Promise.all(
    Array.from({ length: 120 }, () => client.create('echo', { text: 'x' })),
  );
  for (const id of ids) {
    const { delay, updatedAt } = await longhaul.reaches(id, 'delayed');
    expect(delay.until - updatedAt).toBeGreaterThanOrEqual(3_600_000);
  }
  await client.cancel(ids.pop()!);
  await longhaul.workers[0]!.stop();
  await longhaul.addWorker();
  for (const id of ids) expect((await longhaul.reaches(id, 'done')).outcome).toBe('succeeded');
  expect(await longhaul.redis.client.keys(longhaul.key('needs*'))).toEqual([]);
});

test('a heartbeat renews the lock of a task that waits in place, and writes nothing else', async () => {
  await using longhaul = await deploy({ env: { LONGHAUL_LOCK_DURATION: '2s' } });
  const client = new Wire2026(longhaul.url);
  const taskId = await client.create('once', { steps: [{ ask: 'name' }] });
  await until(async () => (await longhaul.record(taskId)).lock?.idleSince);

  using seen = await monitor(longhaul);
  await until(() => seen.on('task-timers', 'zadd').length >= 3);
  expect(seen.on(`task:${taskId}`, 'hset')).toEqual([]);
  await client.answer(taskId, { name: { value: 'Ada' } });
  expect((await client.ended(taskId)).status).toBe('completed');
});

test.each(['once', 'resumable'])(
  'large questions of %s are kept out of the record, and each is written once',
  async (tool) => {
    await using longhaul = await deploy();
    const client = new Wire2026(longhaul.url);
    const keys = Array.from({ length: 50 }, (_, at) => `q${at}`);
    const message = 'x'.repeat(15_000);
    using seen = await monitor(longhaul);
    const taskId = await client.create(tool, {
      steps: [{ together: keys.map((key) => ({ ask: { key, message } })) }],
    });
    const { inputRequests } = await client.until(
      taskId,
      (task) => Object.keys(task.inputRequests ?? {}).length === 50,
    );
    expect(Object.keys(inputRequests)).toEqual(keys);
    expect(inputRequests.q49.params.message).toBe(message);
    expect(JSON.stringify(await longhaul.record(taskId)).length).toBeLessThan(5000);
    expect((await client.call('list_tasks')).structuredContent.tasks).toMatchObject([
      { status: 'input_required' },
    ]);

    const read = () =>
      seen.on(`questions:${taskId}`, 'hmget').flatMap((command) => command.slice(2)).length;
    await until(() => seen.on(`questions:${taskId}`, 'hset').length === 50 && read() > 50);
    const before = read();
    for (const key of keys) await client.answer(taskId, { [key]: { value: key } });
    expect((await longhaul.reaches(taskId, 'done')).outcome).toBe('succeeded');
    expect(seen.on(`questions:${taskId}`, 'hset')).toHaveLength(50);
    expect(read() - before).toBeLessThanOrEqual(100);
  },
);

test('a 2025 session is asked a large question', async () => {
  await using longhaul = await deploy();
  const client = await Wire2025.connect(longhaul.url, { capabilities: { elicitation: {} } });
  const stream = await client.stream();
  const message = 'x'.repeat(15_000);
  const taskId = await client.create('resumable', { steps: [{ ask: { key: 'q', message } }] });
  const request = await stream.next('elicitation/create');
  expect(request.params.message).toBe(message);
  await client.respond(request, { action: 'accept', content: { value: 'yes' } });
  expect((await longhaul.reaches(taskId, 'done')).outcome).toBe('succeeded');
});

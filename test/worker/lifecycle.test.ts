import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../support/deployment.js';
import { expectSettled } from '../support/invariants.js';
import { until } from '../support/until.js';
import { Wire2025, Wire2026 } from '../support/wire.js';

let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  longhaul = await deploy({ frontEnds: 2, env: { LONGHAUL_CONCURRENCY: '32' } });
  client = new Wire2026(longhaul.url);
});
afterAll(async () => {
  await expectSettled(longhaul, []);
  await longhaul.close();
});

const events = (taskId: string) => longhaul.effects(taskId).map(({ event }) => event);
const textOf = (task: any) => task.result.content[0].text;

describe.concurrent('results', () => {
  test('an object becomes structured content and its text', async () => {
    const { status, result } = await client.run('echo', { text: 'héllo ✓' });
    expect(status).toBe('completed');
    expect(result.structuredContent).toEqual({ text: 'héllo ✓' });
    expect(result.content).toEqual([{ type: 'text', text: '{"text":"héllo ✓"}' }]);
  });

  test.each([
    ['plain', 'plain'],
    [[1, 2], '[1,2]'],
    [null, 'null'],
  ])('other JSON, such as %j, becomes text', async (value, text) => {
    const { result } = await client.run('once', { steps: [{ value }] });
    expect(result).toEqual({ resultType: 'complete', content: [{ type: 'text', text }] });
  });

  test('a raw result with several blocks, an image and _meta is delivered intact', async () => {
    const raw = {
      content: [
        { type: 'text', text: 'a' },
        { type: 'image', data: 'AAAA', mimeType: 'image/png' },
      ],
      _meta: { 'example/key': 1 },
    };
    const args = { steps: [{ raw }] };
    expect((await client.run('once', args)).result).toEqual({ ...raw, resultType: 'complete' });
    const older = await Wire2025.connect(longhaul.url);
    expect(await older.call('once', args)).toEqual(raw);
    const taskId = await older.create('once', args);
    expect(await older.request('tasks/result', { taskId })).toMatchObject(raw);
  });

  test('data that looks like a raw result is only data', async () => {
    const value = { 'longhaul.rawResult': { content: [], isError: true } };
    const { result } = await client.run('once', { steps: [{ value }] });
    expect(result.structuredContent).toEqual(value);
  });

  test.each([
    [
      'does not match the output schema',
      'typed',
      { value: { rows: 'many' } },
      /outputSchema: rows/,
    ],
    ['is not JSON', 'resumable', { notJson: true }, /not JSON/],
  ])('a result that %s fails the task, and the log says why', async (_, tool, step, why) => {
    const { taskId, status, error } = await client.run(tool, { steps: [step] });
    expect([status, error.code]).toEqual(['failed', -32603]);
    expect(error.message).toContain('The tool ran to its end');
    expect((await longhaul.workers[0]!.logged(/tool failed/, { taskId })).err.message).toMatch(why);
    expect(longhaul.effects(taskId, 'started')).toHaveLength(1);
  });

  test('a ToolError is final, and shown with its diagnostics', async () => {
    const task = await client.run('resumable', { steps: [{ toolError: 'No such month.' }] });
    expect(task).toMatchObject({ status: 'completed', result: { isError: true } });
    expect(task.result.structuredContent.diagnostics).toMatchObject({
      kind: 'scripted',
      outcome: 'failed',
      message: 'No such month.',
    });
    expect(longhaul.effects(task.taskId, 'started')).toHaveLength(1);
  });

  test("an exception's text reaches the log, and the client gets the id to look up", async () => {
    const task = await client.run('once', { steps: [{ throw: 'password=hunter2' }] });
    expect(task.error).toMatchObject({ code: -32603, data: { outcome: 'failed' } });
    expect(task.error.message).toContain(task.taskId);
    expect(task.error.message).toContain('Do NOT repeat the call without checking');
    expect(JSON.stringify(task)).not.toContain('hunter2');
    const line = await longhaul.workers[0]!.logged(/tool failed/, { taskId: task.taskId });
    expect(line.err.message).toBe('password=hunter2');
    expect(longhaul.effects(task.taskId, 'started')).toHaveLength(1);
  });
});

describe.concurrent('a resumable tool', () => {
  test('is retried after a throw, with its steps', async () => {
    const steps = [{ step: ['a'] }, { early: [1, { throw: 'flaky' }] }, { step: ['b'] }];
    const task = await client.run('resumable', { steps });
    expect(textOf(task)).toBe('b by attempt 2');
    expect(longhaul.effects(task.taskId, 'step a')).toHaveLength(1);
    const [first, second] = (await longhaul.record(task.taskId)).history;
    expect(second.startedAt - first.endedAt).toBeGreaterThanOrEqual(1000);
  });

  test('fails once its attempts are spent; saving the same checkpoint again is no progress', async () => {
    const task = await client.run('resumable', { steps: [{ save: 1 }, { throw: 'always' }] });
    expect(task.status).toBe('failed');
    expect(longhaul.effects(task.taskId, 'started')).toHaveLength(2);
  });

  test('has its attempts counted from its last new checkpoint', async () => {
    const steps = [{ saveAttempt: true }, { early: [3, { throw: 'flaky' }] }, { load: true }];
    expect(textOf(await client.run('resumable', { steps }))).toBe('4');
  });

  test('can put itself back without spending an attempt', async () => {
    const task = await client.run('resumable', { steps: [{ early: [3, { later: '50ms' }] }] });
    expect(task.status).toBe('completed');
    expect(longhaul.effects(task.taskId, 'started')).toHaveLength(4);
  });

  test('fails if two steps share a key, even if it catches that', async () => {
    const task = await client.run('resumable', {
      steps: [{ step: ['a'] }, { catching: [{ step: ['a'] }] }],
    });
    expect(task.status).toBe('failed');
  });

  test('fails clearly if a checkpoint no longer fits its schema', async () => {
    const steps = [{ early: [1, { save: 'text' }, { later: 0 }] }, { loadNumber: true }];
    const task = await client.run('resumable', { steps });
    expect(task.statusMessage).toMatch(/checkpoint .* no longer fits its schema/);
    expect(longhaul.effects(task.taskId, 'started')).toHaveLength(2);
  });
});

describe.concurrent('cancel', () => {
  test('fires the signal, and cleans up after the tool has left, with its last checkpoint', async () => {
    const taskId = await client.create('once', {
      steps: [{ save: 7 }, { note: 'saved' }, { gate: 'never' }],
    });
    await longhaul.effect(taskId, 'saved');
    await client.cancel(taskId);
    expect(await client.get(taskId)).toMatchObject({
      status: 'cancelled',
      statusMessage: expect.stringContaining('not undone'),
    });
    expect(await longhaul.effect(taskId, 'cleanup')).toMatchObject({
      outcome: 'cancelled',
      aborted: false,
      at: 7,
    });
    expect(longhaul.effects(taskId, 'aborted')).toMatchObject([{ kind: 'cancelled' }]);
    expect(events(taskId)).toEqual(['started', 'saved', 'aborted', 'left', 'cleanup']);
  });

  test('stands when the tool returns anyway, and its late checkpoint reaches the cleanup', async () => {
    const steps = [{ deafGate: 'self' }, { progress: [1] }, { save: 'late' }, { value: 'done' }];
    const taskId = await client.create('once', { steps });
    await longhaul.effect(taskId, 'started');
    await client.cancel(taskId);
    const cancelled = await client.get(taskId);
    longhaul.openGate(taskId);
    await longhaul.reaches(taskId, 'done');
    expect(await client.get(taskId)).toEqual({ ...cancelled, pollIntervalMs: expect.any(Number) });
    expect(longhaul.effects(taskId, 'cleanup')).toMatchObject([{ at: 'late' }]);
  });

  test('comes too late for a task that has finished', async () => {
    const task = await client.run('echo', { text: 'kept' });
    await client.cancel(task.taskId);
    expect((await client.get(task.taskId)).result).toEqual(task.result);
  });

  test.each([
    ['delayed', { later: '1h' }],
    ['parked', { ask: 'name' }],
  ])('of a %s task runs its cleanup, and never the tool again', async (state, step) => {
    const taskId = await client.create('resumable', { steps: [step] });
    await longhaul.reaches(taskId, state);
    await client.cancel(taskId);
    expect((await longhaul.reaches(taskId, 'done')).outcome).toBe('cancelled');
    expect(longhaul.effects(taskId, 'started')).toHaveLength(1);
    expect(longhaul.effects(taskId, 'cleanup')).toHaveLength(1);
  });
});

describe.concurrent('time', () => {
  test('a timeout ends a running task and fires its signal', async () => {
    // On a slow machine the time can pass before the tool starts, which is another case.
    const task = await until(async () => {
      const ended = await client.run('hasty', { steps: [{ gate: 'never' }] });
      return (await longhaul.record(ended.taskId)).attempt > 0 && ended;
    });
    expect(task).toMatchObject({ status: 'failed', error: { data: { outcome: 'timed_out' } } });
    expect(await longhaul.effect(task.taskId, 'aborted')).toMatchObject({ kind: 'timed_out' });
    expect(await longhaul.effect(task.taskId, 'cleanup')).toMatchObject({ outcome: 'timed_out' });
  });

  test('the TTL is timeout plus retention, and then age plus retention', async () => {
    const day = 86_400_000;
    const created = await client.call('once', { steps: [{ gate: 'self' }] });
    expect(created).toMatchObject({ ttlMs: 2 * day, pollIntervalMs: 1000 });
    longhaul.openGate(created.taskId);
    const ended = await client.ended(created.taskId);
    expect(ended.ttlMs).toBe(Date.parse(ended.lastUpdatedAt) - Date.parse(ended.createdAt) + day);
  });

  test('lastUpdatedAt is ISO 8601, and moves only with a change', async () => {
    const taskId = await client.create('once', {
      steps: [{ gate: 'self' }, { save: 1 }, { note: 'saved' }, { gate: 'self-2' }],
    });
    await longhaul.effect(taskId, 'started');
    const before = await client.get(taskId);
    expect(new Date(before.lastUpdatedAt).toISOString()).toBe(before.lastUpdatedAt);
    longhaul.openGate(taskId);
    await longhaul.effect(taskId, 'saved');
    expect((await client.get(taskId)).lastUpdatedAt).toBe(before.lastUpdatedAt);
    longhaul.openGate(`${taskId}-2`);
    expect((await client.ended(taskId)).lastUpdatedAt > before.lastUpdatedAt).toBe(true);
  });

  test('a task expires after its retention, and then looks like any unknown id', async () => {
    const taskId = await client.create('fleeting');
    const expired = await until(() =>
      client.get(taskId).then(
        () => undefined,
        (error) => error,
      ),
    );
    expect(expired.code).toBe(-32602);
    for (const unknown of ['0'.repeat(32), '../x']) {
      await expect(client.get(unknown)).rejects.toMatchObject({
        code: -32602,
        message: expired.message,
      });
    }
  });
});

describe.concurrent('progress', () => {
  test('is in the status message, with its rate and the time left', async () => {
    const at = (done: number) => ({
      progress: [done * 2 ** 20, 2 ** 30, { unit: 'bytes', message: 'Copying' }],
    });
    const taskId = await client.create('once', {
      steps: [at(1), { sleep: 500 }, at(256), { gate: 'self' }],
    });
    const task = await client.until(taskId, ({ statusMessage }) => statusMessage.includes('25%'));
    expect(task.statusMessage).toMatch(
      /^Copying: 256 MiB of 1 GiB \(25%\), [\d.]+ MiB\/s, .+ left$/,
    );
    longhaul.openGate(taskId);
  });

  test('is throttled after a burst of five, and flushed before the result', async () => {
    const older = await Wire2025.connect(longhaul.url);
    const params = {
      name: 'once',
      arguments: { steps: [{ count: { to: 10_000 } }] },
      _meta: { progressToken: 'p' },
    };
    const reply = await older.start('tools/call', params);
    await reply.result();
    const values = reply.of('notifications/progress').map(({ params }) => params.progress);
    expect(values.length).toBeLessThan(50);
    expect(values.at(-1)).toBe(10_000);
    expect(reply.messages.at(-1)).toHaveProperty('result');
  });
});

describe.concurrent('cleanup', () => {
  test('runs after success too, and then all but the result is erased', async () => {
    const { taskId } = await client.run('resumable', { steps: [{ step: ['a'] }, { save: 1 }] });
    await longhaul.reaches(taskId, 'done');
    expect(longhaul.effects(taskId, 'cleanup')).toMatchObject([{ outcome: 'succeeded', at: 1 }]);
    const fields = await longhaul.redis.client.hkeys(longhaul.key(`task:${taskId}`));
    expect(fields.toSorted()).toEqual(['record', 'result']);
  });

  test('is retried, and a final failure is logged and counted', async () => {
    const { taskId, status } = await client.run('required', { cleanup: [{ throw: 'stuck' }] });
    await longhaul.workers[0]!.logged(/cleanup has been given up/, { taskId });
    expect(longhaul.effects(taskId, 'cleanup')).toHaveLength(5);
    expect(
      await longhaul.redis.client.hget(longhaul.key('counters'), 'cleanups required failed'),
    ).toBe('1');
    expect((await client.get(taskId)).status).toBe(status);
  });
});

test('arguments that fail the schema are a tool error that names the field; no task is made', async () => {
  const before = await longhaul.taskIds();
  const older = await Wire2025.connect(longhaul.url);
  for (const reply of [
    await client.call('echo', { text: 5 }),
    await older.call('echo', { text: 5 }),
    await older.call('echo', { text: 5 }, { task: {} }),
  ]) {
    expect(reply.isError).toBe(true);
    expect(reply.content[0].text).toMatch(/^Invalid arguments: text: /);
  }
  expect(await longhaul.taskIds()).toEqual(before);
});

test('every front end shows the same queue depth and outcomes', async () => {
  const finished = 'longhaul_tasks_finished_total{tool="capped",outcome="succeeded"}';
  const active = 'longhaul_queue_jobs{pool="other",state="active"}';
  expect(await longhaul.metric(finished)).toBe(0);
  await client.run('capped');
  const taskId = await client.create('elsewhere', { steps: [{ gate: 'self' }] });
  await longhaul.effect(taskId, 'started');
  for (const frontEnd of longhaul.frontEnds) {
    expect([
      await longhaul.metric(finished, frontEnd),
      await longhaul.metric(active, frontEnd),
    ]).toEqual([1, 1]);
  }
  longhaul.openGate(taskId);
});

import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { Deployment } from '../../support/deployment.js';
import { expectSettled } from '../../support/invariants.js';
import { until } from '../../support/until.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';
import { calling, childrenOf, deployWorkflows, script, valueOf } from './workflows.js';

let longhaul: Deployment;
let client: Wire2026;
const run = (...steps: object[]) => client.run('resumable', { steps });
const start = (...steps: object[]) => client.create('resumable', { steps });
const created = async (deployment: Deployment, tool: string) =>
  Number(await deployment.redis.client.hget(deployment.key('counters'), `created ${tool} child`));

beforeAll(async () => {
  longhaul = await deployWorkflows({ LONGHAUL_CONCURRENCY: '32' });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

describe('ctx.call', () => {
  test.each([
    ['its structured content', ['echo', { text: 'hi' }], { text: 'hi' }],
    ['a list', ['once', script({ value: [1, 'two'] })], [1, 'two']],
    ['text that looks like JSON', ['once', script({ value: '{"a":1}' })], '{"a":1}'],
    ['null', ['once', script({ value: null })], null],
    ['nothing', ['once', script()], undefined],
    ['what its prepare made', ['stamped', { how: 'stamp' }], 'for local'],
    ["an internal tool's value", ['hidden', script({ value: 7 })], 7],
  ])('gives %s', async (_, [tool, input], value) => {
    const { taskId } = await run({ noting: [{ call: ['child', tool, input] }] });
    expect((await longhaul.effect(taskId, 'gave')).value).toEqual(value);
  });

  test('clients neither see nor call an internal tool', async () => {
    const { tools } = await client.request('tools/list');
    expect(tools.map(({ name }: any) => name)).not.toContain('hidden');
    await expect(client.call('hidden')).rejects.toThrow(/Unknown tool/);
  });

  test('a 2025 task and a handle get the same result', async () => {
    const args = script(
      calling('once', { value: 'from the child' }),
      { park: ['nap', 1] },
      calling('resumable', { value: 'done' }),
    );
    const tasks = await Wire2025.connect(longhaul.url);
    const taskId = await tasks.create('resumable', args);
    expect(valueOf({ result: await tasks.request('tasks/result', { taskId }) })).toBe('done');
    const host = await Wire2025.connect(longhaul.url, { capabilities: {} });
    expect(valueOf({ result: await host.call('resumable', args) })).toBe('done');
  });

  test.each([
    [
      'tool_error',
      'once',
      { toolError: 'No such scene.' },
      { kind: 'scripted', message: 'No such scene.' },
    ],
    ['failed', 'once', { throw: 'a secret' }, { kind: 'failed', outcome: 'failed' }],
    ['timed_out', 'hasty', { gate: 'never' }, { kind: 'timed_out', outcome: 'unknown' }],
    ['a question', 'resumable', { ask: 'name' }, { kind: 'cannot_ask' }],
  ])("throws a ToolError for a child's %s", async (_, tool, step, diagnostics) => {
    const task = await run({ diagnosing: [calling(tool, step)] });
    expect(valueOf(task)).toMatchObject(diagnostics);
    expect(JSON.stringify(task)).not.toContain('a secret');
  });

  test("an error that the parent does not catch is the parent's own", async () => {
    const { result } = await run(calling('once', { toolError: 'No such scene.' }));
    expect(result).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('No such scene.') }],
    });
  });

  test('the parent hears of a child that an operator cancels', async () => {
    const taskId = await start({ diagnosing: [calling('once', { gate: 'never' })] });
    const [child] = await childrenOf(longhaul, taskId);
    await longhaul.effect(child, 'started');
    const cancel = `${longhaul.frontEnds[0]!.adminUrl}/operator/tasks/${child}/cancel`;
    expect((await fetch(cancel, { method: 'POST' })).ok).toBe(true);
    expect(valueOf(await client.ended(taskId))).toMatchObject({
      kind: 'cancelled',
      outcome: 'unknown',
    });
  });

  test('the parent hears of a child that is interrupted', async () => {
    await using own = await deployWorkflows({ LONGHAUL_GRACE: '0s' });
    const caller = new Wire2026(own.url);
    const taskId = await caller.create(
      'resumable',
      script({ diagnosing: [calling('once', { gate: 'never' })] }),
    );
    await own.effect((await childrenOf(own, taskId))[0], 'started');
    await own.workers[0]!.stop();
    await own.addWorker();
    expect(valueOf(await caller.ended(taskId))).toMatchObject({
      kind: 'interrupted',
      outcome: 'unknown',
    });
  });
});

test('a long loop of calls is not replayed for each of them', async () => {
  const calls = Array.from({ length: 80 }, (_, at) => ({
    call: [`${at}`, 'echo', { text: `${at}` }],
  }));
  const task = await run(...calls);
  expect(valueOf(task)).toEqual({ text: '79' });
  expect((await longhaul.record(task.taskId)).attempt).toBeLessThan(60);
});

describe('a parent wakes once', () => {
  test('for a child that ends before it parks', async () => {
    const taskId = await start({
      together: [calling('once'), { step: ['busy', { gate: 'self' }] }],
    });
    await until(async () => (await longhaul.record(taskId)).children.ended === 1);
    longhaul.openGate(taskId);
    expect(await longhaul.reaches(taskId, 'done')).toMatchObject({
      outcome: 'succeeded',
      attempt: 1,
    });
  });

  test('for a child that ends while it is parking', async () => {
    const taskId = await start(
      { catching: [calling('once', { gate: 'self' })] },
      { early: [1, { deafGate: 'self' }] },
    );
    const [child] = await childrenOf(longhaul, taskId);
    expect((await longhaul.effect(taskId, 'aborted')).kind).toBe('parked');
    longhaul.openGate(child);
    await until(async () => (await longhaul.record(taskId)).children.ended === 1);
    longhaul.openGate(taskId);
    expect(await longhaul.reaches(taskId, 'done')).toMatchObject({
      outcome: 'succeeded',
      attempt: 2,
    });
  });

  test('for all the children of a map, and shows their progress meanwhile', async () => {
    const moving = script({ progress: [1024, 4096, { unit: 'bytes' }] }, { gate: 'self' });
    const taskId = await start({ map: ['all', 'once', [moving, moving, moving]] });
    const [first, ...rest] = await childrenOf(longhaul, taskId, 3);
    await longhaul.reaches(taskId, 'parked');
    await client.until(taskId, ({ statusMessage }) => statusMessage.includes('3 KiB of 12 KiB'));
    longhaul.openGate(first);
    const task = await client.until(taskId, ({ statusMessage }) =>
      statusMessage.includes('1 of 3'),
    );
    expect(task).toMatchObject({
      status: 'working',
      statusMessage: expect.stringMatching(/^Waiting for child tasks/),
    });
    for (const child of rest) longhaul.openGate(child);
    expect(await longhaul.reaches(taskId, 'done')).toMatchObject({
      outcome: 'succeeded',
      attempt: 2,
    });
  });
});

describe('ctx.map', () => {
  test('gives results in input order, and one failure stops nothing', async () => {
    const inputs = [
      script({ sleep: 100 }, { value: 'slow' }),
      script({ toolError: 'No.' }),
      { steps: 'wrong' },
      script({ value: 'quick' }),
    ];
    expect(valueOf(await run({ map: ['all', 'once', inputs] }))).toEqual([
      { ok: true, value: 'slow' },
      { ok: false, error: { kind: 'scripted', outcome: 'failed', message: 'No.' } },
      {
        ok: false,
        error: {
          kind: 'invalid_arguments',
          outcome: 'failed',
          message: expect.stringContaining('steps'),
        },
      },
      { ok: true, value: 'quick' },
    ]);
  });

  test.each([0, 1, 450])('of %i inputs makes that many children', async (count) => {
    const before = await created(longhaul, 'echo');
    const inputs = Array.from({ length: count }, (_, n) => ({ text: `${n}` }));
    expect(valueOf(await run({ map: ['all', 'echo', inputs] }))).toEqual(
      inputs.map((value) => ({ ok: true, value })),
    );
    expect((await created(longhaul, 'echo')) - before).toBe(count);
  });

  test('keeps to its concurrency', async () => {
    const taskId = await start({
      mapMany: ['all', 'once', 5, script({ gate: 'self' }), { concurrency: 2 }],
    });
    await longhaul.reaches(taskId, 'parked');
    expect((await longhaul.record(taskId)).children).toMatchObject({ total: 5, live: 2 });
    longhaul.openGate((await childrenOf(longhaul, taskId, 2))[0]);
    await until(async () => (await longhaul.record(taskId)).children.ended === 1);
    expect((await longhaul.record(taskId)).children.live).toBe(2);
    await client.cancel(taskId);
  });

  test.each([
    ['an unknown tool', 'ecko', {}, 'unknown_tool', /Did you mean "echo"/],
    ['an input that is no object', 'echo', 7, 'invalid_arguments', /expected an object/],
    ['a prepare that refuses', 'stamped', { how: 'refuse' }, 'closed', /^Not today/],
    [
      'a prepare that breaks',
      'stamped',
      { how: 'break' },
      'failed',
      /^The prepare of "stamped" failed/,
    ],
    ['a prepare that asks', 'stamped', { how: 'ask' }, 'cannot_ask', /./],
  ])(
    '%s is an error for its item, with no child and no parking',
    async (_, tool, input, kind, message) => {
      const task = await run({ map: ['all', tool, [input]] });
      expect(valueOf(task)).toMatchObject([
        { ok: false, error: { kind, message: expect.stringMatching(message) } },
      ]);
      expect(await longhaul.record(task.taskId)).toMatchObject({
        attempt: 1,
        children: { failed: 1 },
      });
    },
  );
});

describe('misuse fails the task at once, and says why', () => {
  const nested = (depth: number): object =>
    calling('resumable', ...(depth > 1 ? [nested(depth - 1)] : [{ value: 'deep' }]));

  test.each([
    [
      'a key used twice',
      'resumable',
      [{ park: ['once', 1] }, calling('once')],
      /one key for two waits/,
    ],
    ['a tool that is not resumable', 'once', [calling('once')], /ctx.call needs "resumable: true"/],
    ['too many inputs', 'resumable', [{ mapMany: ['all', 'echo', 100_001, {}] }], /100000 inputs/],
    [
      'too large inputs',
      'resumable',
      [{ mapMany: ['all', 'echo', 170, { text: 'x'.repeat(100_000) }] }],
      /16 MiB/,
    ],
    [
      'too large results',
      'resumable',
      [{ mapMany: ['all', 'once', 8, script({ bytes: 3_000_000 }), { concurrency: 1 }] }],
      /results of a map .* 16 MiB/,
    ],
    [
      'no concurrency',
      'resumable',
      [{ map: ['all', 'echo', [], { concurrency: 0 }] }],
      /1 or more/,
    ],
    ['inputs that are no array', 'resumable', [{ map: ['all', 'echo', {}] }], /array of inputs/],
  ])('%s', async (_, tool, steps, message) => {
    const task = await client.run(tool, script({ catching: steps }));
    expect(task).toMatchObject({ status: 'failed', statusMessage: expect.stringMatching(message) });
    expect(
      (await longhaul.record(task.taskId)).history.map(({ ending }: any) => ending),
    ).not.toContain('retried');
  });

  test.each([
    ['another tool', ['key', 'resumable', {}]],
    ['other inputs', ['key', 'once', script({ value: 1 })]],
  ])('a replay that gives a key %s', async (_, call) => {
    const task = await run({ early: [1, { call: ['key', 'once', {}] }, { later: 1 }] }, { call });
    expect(task).toMatchObject({
      status: 'failed',
      statusMessage: expect.stringMatching(/a different tool, different inputs/),
    });
  });

  test('a tree deeper than eight', async () => {
    expect(valueOf(await run(nested(8)))).toBe('deep');
    expect((await run(nested(9))).result.content[0].text).toMatch(/depth of 8/);
  });
});

describe('no descendant outlives its parent', () => {
  async function passDeadline(taskId: string) {
    const record = await longhaul.reaches(taskId, 'parked');
    const late = JSON.stringify({ ...record, deadline: record.createdAt });
    await longhaul.redis.client.hset(longhaul.key(`task:${taskId}`), 'record', late);
    await longhaul.redis.client.zadd(longhaul.key('task-timers'), 0, taskId);
  }

  const tree = calling('resumable', {
    mapMany: ['leaves', 'once', 3, script({ gate: 'never' }), { concurrency: 2 }],
  });

  test.each([
    ['is cancelled', tree, 'cancelled'],
    ['times out', tree, 'timed_out'],
    [
      'fails',
      { together: [tree, { step: ['fail', { gate: 'self' }, { toolError: 'No.' }] }] },
      'tool_error',
    ],
    ['returns without awaiting its child', { unawaited: tree, gate: 'self' }, 'succeeded'],
  ])('that %s', async (_, step, outcome) => {
    const taskId = await start(step);
    const [child] = await childrenOf(longhaul, taskId);
    const leaves = await childrenOf(longhaul, child, 2);
    for (const leaf of leaves) await longhaul.effect(leaf, 'started');
    if (outcome === 'cancelled') await client.cancel(taskId);
    if (outcome === 'timed_out') await passDeadline(taskId);
    longhaul.openGate(taskId);

    expect((await longhaul.reaches(taskId, 'done')).outcome).toBe(outcome);
    for (const id of [child, ...leaves]) {
      expect((await longhaul.reaches(id, 'done')).outcome).toBe('cancelled');
      expect(longhaul.effects(id, 'cleanup')).toHaveLength(1);
    }
    expect(await childrenOf(longhaul, child)).toEqual(leaves);
  });

  test('that is cancelled while it is still making children', async () => {
    await using own = await deployWorkflows();
    const caller = new Wire2026(own.url);
    const taskId = await caller.create(
      'resumable',
      script({
        mapMany: ['all', 'once', 50_000, script({ gate: 'never' }), { concurrency: 50_000 }],
      }),
    );
    await childrenOf(own, taskId);
    await caller.cancel(taskId);
    await own.reaches(taskId, 'done');
    await expectSettled(own, await childrenOf(own, taskId));
    expect(await created(own, 'once')).toBeLessThan(50_000);
  });
});

test('children are listed only under their parent', async () => {
  const host = await Wire2025.connect(longhaul.url, { capabilities: {} });
  const taskId = await start(calling('once', { gate: 'never' }));
  const [child] = await childrenOf(longhaul, taskId);
  const listed = async (args: object) =>
    (await host.call('list_tasks', args)).structuredContent.tasks.map((task: any) => task.taskId);
  expect(await listed({})).toContain(taskId);
  expect(await listed({})).not.toContain(child);
  expect(await listed({ parent: taskId })).toEqual([child]);
  await client.cancel(taskId);
});

test("a child's file outlasts the child, for as long as the parent's result", async () => {
  const taskId = await start({
    reading: [calling('fleeting', { write: ['a.txt', 'hello'] }), { callback: {} }],
  });
  const { url } = await longhaul.effect(taskId, 'callback');
  // A later task of the same tool, as a sign that the child's own retention is over.
  const control = await client.create('fleeting');
  await until(async () => !(await longhaul.record(control)), 'the later task to expire');
  await fetch(url as string, { method: 'POST' });
  const { file, text } = valueOf(await client.ended(taskId));
  expect(text).toBe('hello');
  expect(await (await fetch(file.url)).text()).toBe('hello');
});

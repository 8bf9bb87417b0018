// Schedules in a deployment that changes under them.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { Keyring } from '../../../src/base/secret/keyring.js';
import { ToolError } from '../../../src/index.js';
import { echo, scripted } from '../../fixtures/tools.js';
import { countCommands } from '../../support/commands-sent.js';
import { deploy, SECRET } from '../../support/deployment.js';
import { expectSettled } from '../../support/invariants.js';
import { until } from '../../support/until.js';
import { frontEndWith, schedulesOf } from './schedules.js';

test.concurrent(
  'a run that can no longer be made is refused, and the schedule goes on',
  async () => {
    await using longhaul = await deploy();
    const failing = () => longhaul.redis.client.zcard(longhaul.key('schedules:failing'));
    const after = {
      unknown_tool: undefined,
      invalid_arguments: { inputSchema: z.object({ added: z.string() }) },
      closed: { prepare: () => Promise.reject(new ToolError('No.', { kind: 'closed' })) },
      TypeError: { prepare: () => Promise.reject(new TypeError('A bug.')) },
      prepare_asks: {
        prepare: (_: never, ctx: any) => ctx.ask('sure', { message: '?', schema: z.object({}) }),
      },
    };
    const names = Object.keys(after);
    await longhaul.frontEnds[0]!.stop();
    {
      await using old = await frontEndWith(longhaul, ...names.map((name) => scripted(name)));
      for (const name of names) await schedulesOf(longhaul, old).put(name, { tool: name });
    }
    const changed = Object.entries(after).flatMap(([name, options]) =>
      options ? scripted(name, options) : [],
    );
    await using fresh = await frontEndWith(longhaul, echo, ...changed);
    const { ask, put, runs, makeDue } = schedulesOf(longhaul, fresh);
    for (const name of names) await makeDue(name);
    for (const name of names) {
      const [{ error }] = await runs(name, 'refused');
      expect(error.kind ?? error.class).toBe(name);
      expect(Date.parse((await ask('get', name)).next)).toBeGreaterThan(Date.now());
    }
    expect(await failing()).toBe(5);
    await put('closed', { tool: 'echo', input: { text: '' } });
    await makeDue('closed');
    await runs('closed', 'refused', 'succeeded');
    expect(await failing()).toBe(4);
  },
);

test.concurrent('quotas refuse a schedule and a run, and removing leaves nothing', async () => {
  const env = { LONGHAUL_MAX_SCHEDULES_PER_OWNER: '2', LONGHAUL_MAX_TASKS_PER_OWNER: '1' };
  await using longhaul = await deploy({ env });
  const { ask, put, runs, makeDue, client } = schedulesOf(longhaul);
  await put('a', { tool: 'fleeting', input: { steps: [{ gate: 'self' }] } });
  await put('b');
  await expect(put('c')).rejects.toThrow('limit of 2 schedules');
  await put('b', { input: { steps: [{ value: 'x'.repeat(5000) }] } });
  const { taskId } = await ask('run', 'a');
  await makeDue('b');
  expect(await runs('b', 'refused')).toMatchObject([{ error: { kind: 'max_tasks_per_owner' } }]);
  await client.cancel(taskId);
  await until(async () => !(await longhaul.record(taskId)));
  expect(await runs('a', 'cancelled')).toMatchObject([{ taskId }]);

  await ask('pause', 'a');
  for (const name of ['a', 'b']) await ask('remove', name);
  await expectSettled(longhaul, []);
  await until(async () => Object.keys(await longhaul.keysInUse()).length === 0);
  expect(await longhaul.redis.client.hgetall(longhaul.key('bytes'))).toEqual({});
});

test.concurrent(
  'a prepare that outlasts its lease makes one task, and holds up no other',
  async () => {
    await using longhaul = await deploy({ frontEnds: 0 });
    let [hold, held] = [false, 0];
    const slow = scripted('once', {
      async prepare() {
        for (held += Number(hold); hold;) await sleep(10);
      },
    });
    await using one = await frontEndWith(longhaul, slow, echo);
    await using _other = await frontEndWith(longhaul, slow, echo);
    const { put, runs, makeDue } = schedulesOf(longhaul, one);
    await Promise.all([put('slow'), put('quick', { tool: 'echo', input: { text: '' } })]);
    hold = true;
    await makeDue('slow');
    await until(() => held === 1);
    await makeDue('quick');
    await runs('quick', 'succeeded');
    // As the end of the lease would, until the other front end is the one to see it.
    const timers = longhaul.key('schedule-timers');
    await until(
      async () => held === 2 || void (await longhaul.redis.client.zadd(timers, 0, '/5:local/slow')),
    );
    hold = false;
    await runs('slow', 'succeeded');
    expect(await longhaul.taskIds()).toHaveLength(2);
  },
);

test.concurrent(
  'a front end that lacks the tool leaves a late run to one that has it',
  async () => {
    await using longhaul = await deploy();
    const { put, runs, makeDue } = schedulesOf(longhaul);
    await put('new');
    await using _peer = await frontEndWith(longhaul, echo);
    await using _lacking = await frontEndWith(longhaul, echo);
    await longhaul.frontEnds[0]!.stop();
    await makeDue('new', Date.now() - 60_000);
    const record = () =>
      longhaul.redis.client.hget(longhaul.key('schedule:/5:local/new'), 'record');
    await until(async () => /lackedSince|refused/.test((await record())!));
    await longhaul.addFrontEnd();
    await runs('new', 'succeeded');
    expect(await longhaul.taskIds()).toHaveLength(1);
  },
);

test.concurrent('anonymous callers have none', async () => {
  const env = {
    LONGHAUL_NO_AUTH: undefined,
    LONGHAUL_ALLOW_ANONYMOUS: 'true',
    LONGHAUL_PUBLIC_URL: 'http://longhaul.example',
  };
  await using longhaul = await deploy({ workers: 0, env });
  const { ask, put } = schedulesOf(longhaul, { url: longhaul.frontEnds[0]!.url });
  await expect(put('mine')).rejects.toThrow('Anonymous');
  await expect(ask('list')).rejects.toThrow('Anonymous');
});

test.concurrent('two stdio projects each have their own schedules', async () => {
  await using longhaul = await deploy({ frontEnds: 0, workers: 0 });
  const pools = ['default--aaaaaaaa11111111', 'default--bbbbbbbb11111111'];
  await using first = await frontEndWith(longhaul, scripted('once', { pool: pools[0] }));
  await using second = await frontEndWith(longhaul, scripted('once', { pool: pools[1] }));
  const a = schedulesOf(longhaul, { ...first, project: '@aaaaaaaa' });
  const b = schedulesOf(longhaul, { ...second, project: '@bbbbbbbb' });
  await a.put('job');
  expect((await b.ask('list')).schedules).toEqual([]);
  await b.put('job');
  await Promise.all([a.makeDue('job'), b.makeDue('job')]);
  for (const [nth, { runs }] of [a, b].entries()) {
    const [{ taskId }] = await runs('job', 'working');
    expect(await longhaul.record(taskId)).toMatchObject({ pool: pools[nth] });
  }
});

test.concurrent('after a rotation, no schedule keeps the old secret in use', async () => {
  const NEW = 'another-secret-for-tests';
  await using longhaul = await deploy({ workers: 0, env: { LONGHAUL_RATE_LIMIT: '0' } });
  const { ask, put, runs } = schedulesOf(longhaul);
  await Promise.all(Array.from({ length: 101 }, (_, n) => put(`s${n}`)));
  await ask('pause', 's0');
  await longhaul.frontEnds[0]!.stop();
  const both = await longhaul.addFrontEnd({ LONGHAUL_SECRET: `${NEW},${SECRET}` });
  const { currentId } = new Keyring([NEW]);
  await until(async () => (await longhaul.keysInUse())[currentId] === '101');
  expect(Object.keys(await longhaul.keysInUse())).toEqual([currentId]);
  await both.stop();

  await longhaul.addWorker({ LONGHAUL_SECRET: NEW });
  await longhaul.addFrontEnd({ LONGHAUL_SECRET: NEW });
  await ask('run', 's0');
  await runs('s0', 'succeeded');
  const { schedules, nextCursor: cursor } = await ask('list');
  expect(schedules).toHaveLength(100);
  expect((await ask('list', undefined, { cursor })).schedules).toMatchObject([{ name: 's99' }]);
});

test.concurrent('10,000 schedules that are not due cost no commands', async () => {
  await using longhaul = await deploy({ workers: 0 });
  const { client } = longhaul.redis;
  await schedulesOf(longhaul).put('first');
  const copy = `for n = 1, 10000 do
    redis.call('COPY', KEYS[1], KEYS[1] .. n)
    redis.call('ZADD', KEYS[2], 0, ARGV[1] .. n)
    redis.call('ZADD', KEYS[3], ARGV[2], ARGV[1] .. n)
  end`;
  const keys = ['schedule:/5:local/first', 'schedules', 'schedule-timers'].map((key) =>
    longhaul.key(key),
  );
  await client.eval(copy, 3, ...keys, '/5:local/first', Date.now() + 86_400_000);

  const stop = await countCommands(longhaul.redis);
  const upkeep = () => client.hvals(longhaul.key('upkeep')).then(String);
  for (let pass = 0; pass < 3; pass++) {
    const before = await upkeep();
    await until(async () => (await upkeep()) !== before);
  }
  const { hvals: _, ...counts } = await stop();
  expect(Object.keys(counts).filter((sender) => sender.startsWith('schedule'))).toEqual([]);
  expect(counts.reconcile).toBeGreaterThan(0);
  expect(Object.values(counts).reduce((sum, count) => sum + count)).toBeLessThan(1000);
});

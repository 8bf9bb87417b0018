import { afterAll, beforeAll, expect, test } from 'vitest';
import { waitIdOf } from '../../../src/task/wait.js';
import type { Deployment } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { callbackOf, calling, deployWorkflows, post, script, valueOf } from './workflows.js';

let longhaul: Deployment;
let client: Wire2026;
const start = (...steps: object[]) => client.create('resumable', { steps });
const ANSWER = { action: 'accept', content: { value: 'yes' } };

beforeAll(async () => {
  longhaul = await deployWorkflows();
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

test('a sleeping task is parked, says until when, and has no job and no timer before that', async () => {
  const date = new Date(Date.now() + 600_000).toISOString();
  const taskId = await start({ park: ['nap', { date }] });
  const { deadline } = await longhaul.reaches(taskId, 'parked');
  expect(await client.get(taskId)).toMatchObject({
    status: 'working',
    statusMessage: `Waiting for the end of a sleep at ${date}.`,
  });
  const due = (index: string) =>
    longhaul.redis.client.zscore(longhaul.key(index), taskId).then(Number);
  expect([await due('alarms'), await due('task-timers')]).toEqual([Date.parse(date), deadline]);
  await client.cancel(taskId);
  expect(await due('alarms')).toBe(0);
});

test('it wakes no earlier than asked, and at once for a date that has passed', async () => {
  const slept = await longhaul.reaches(await start({ park: ['nap', '700ms'] }), 'done');
  expect(slept.endedAt - slept.createdAt).toBeGreaterThanOrEqual(700);
  const late = await start({ park: ['nap', { date: '2001-01-01' }] });
  expect(await longhaul.reaches(late, 'done')).toMatchObject({ outcome: 'succeeded', attempt: 1 });
});

test('the time that was first stored stands on replay', async () => {
  const taskId = await start({ together: [{ park: ['nap', '10m'] }, { ask: 'name' }] });
  const { sleepsUntil } = await longhaul.reaches(taskId, 'parked');
  await client.answer(taskId, { name: ANSWER.content });
  await longhaul.effect(taskId, 'started', 2);
  expect(await longhaul.redis.client.zscore(longhaul.key('alarms'), taskId)).toBe(`${sleepsUntil}`);
  await client.cancel(taskId);
});

test.each([
  ['past the deadline', '30d', /timeout/],
  ['for no duration', 'soon', /a duration such as/],
  ['until an invalid date', { date: 'never' }, /valid Date/],
])('a sleep %s fails at once', async (_, until_, message) => {
  const task = await client.run('resumable', script({ park: ['nap', until_] }));
  expect(task).toMatchObject({ status: 'failed', statusMessage: expect.stringMatching(message) });
  expect((await longhaul.record(task.taskId)).attempt).toBe(1);
});

test('a call, a sleep, a question and a running step go together, and the step runs once', async () => {
  const taskId = await start({
    together: [
      calling('once', { value: 'child' }),
      { park: ['nap', 50] },
      { ask: 'name' },
      { step: ['work', { gate: 'self' }] },
    ],
  });
  await until(async () => (await longhaul.record(taskId)).resolved === 2);
  longhaul.openGate(taskId);
  await longhaul.effect(taskId, 'step work');
  await client.answer(taskId, { name: ANSWER.content });
  expect(valueOf(await client.ended(taskId))).toEqual(['child', null, ANSWER, 'work by attempt 1']);
  expect(longhaul.effects(taskId, 'step work')).toHaveLength(1);
});

test.each([
  ['the question', ANSWER],
  ['the sleep', undefined],
])(
  'a race that %s wins has that winner on every replay, after the loser has come too',
  async (_, winner) => {
    const racers = [{ ask: 'name' }, { park: ['nap', '10m'] }];
    // The loser comes first in the array, where it would win if both were given at once.
    const race = winner ? racers.toReversed() : racers;
    const taskId = await start(
      { noting: [{ race }] },
      { callback: {} },
      { early: [5, { later: 1 }] },
    );
    const answer = () => client.answer(taskId, { name: ANSWER.content });
    const endSleep = async () => {
      await longhaul.redis.client.zadd(longhaul.key(`alarms:${taskId}`), 0, waitIdOf('nap'));
      await longhaul.redis.client.zadd(longhaul.key('alarms'), 0, taskId);
    };
    await longhaul.reaches(taskId, 'parked');
    await (winner ? answer : endSleep)();
    const url = await callbackOf(longhaul, taskId);
    await (winner ? endSleep : answer)();
    await until(async () => (await longhaul.record(taskId)).resolved === 2);
    await post(url, {});
    await client.ended(taskId);
    expect(longhaul.effects(taskId, 'gave').map(({ value }) => value)).toEqual(
      Array(5).fill(winner),
    );
  },
);

test('a wait that has won a race against a step wins on replay, though the step has ended since', async () => {
  const race = [{ step: ['slow', { gate: 'self' }] }, { park: ['nap', 1], value: 'timed out' }];
  const taskId = await start({ noting: [{ race }] }, { callback: {} });
  const url = await callbackOf(longhaul, taskId);
  longhaul.openGate(taskId);
  await longhaul.reaches(taskId, 'parked');
  await post(url, {});
  await client.ended(taskId);
  expect(longhaul.effects(taskId, 'gave').map(({ value }) => value)).toEqual([
    'timed out',
    'timed out',
  ]);
  expect(longhaul.effects(taskId, 'step slow')).toHaveLength(1);
});

test("a race's loser stops no work, ends with the task, and keeps nothing alive", async () => {
  const taskId = await start(
    { race: [{ ask: 'name' }, { park: ['nap', '10m'] }] },
    { sleep: 200 },
    { value: 'done' },
  );
  await longhaul.reaches(taskId, 'parked');
  await client.answer(taskId, { name: ANSWER.content });
  expect(await longhaul.reaches(taskId, 'done')).toMatchObject({
    outcome: 'succeeded',
    attempt: 2,
  });
  expect(await longhaul.redis.client.zscore(longhaul.key('alarms'), taskId)).toBeNull();
});

test('work beside a wait is stopped by parking unless it is in a step, and its checkpoint is kept', async () => {
  const loop = [{ early: [1, { save: 'half' }] }, { noteSaved: true }, { gate: 'self' }];
  const bare = await start(
    { save: 'half' },
    { together: [{ ask: 'name' }, { early: [9, ...loop] }] },
  );
  await longhaul.reaches(bare, 'parked');
  expect((await longhaul.effect(bare, 'aborted')).kind).toBe('parked');
  longhaul.openGate(bare);
  await client.answer(bare, { name: ANSWER.content });
  expect((await client.ended(bare)).status).toBe('completed');
  expect(longhaul.effects(bare, 'saved half')).not.toEqual([]);

  const inStep = await start({ together: [{ ask: 'name' }, { step: ['loop', ...loop] }] });
  await client.asking(inStep);
  await client.answer(inStep, { name: ANSWER.content });
  longhaul.openGate(inStep);
  expect(await longhaul.reaches(inStep, 'done')).toMatchObject({
    outcome: 'succeeded',
    attempt: 1,
  });
});

test('an isolated tool calls, maps, sleeps and takes a callback', async () => {
  const together = [
    calling('once', { value: 'child' }),
    { mapMany: ['all', 'echo', 2, { text: '' }] },
    { park: ['nap', 1] },
    { caller: true },
  ];
  const busy = { step: ['busy', { gate: 'self' }] };
  const taskId = await client.create(
    'isolated',
    script({ together: [...together, { callback: { typed: true } }, busy] }),
  );
  await until(async () => (await longhaul.record(taskId)).resolved === 3);
  await post(await callbackOf(longhaul, taskId), { ok: true });
  longhaul.openGate(taskId);
  expect(valueOf(await client.ended(taskId)).slice(0, 5)).toEqual([
    'child',
    2,
    null,
    { owner: 'local', scopes: 'all', claims: {} },
    { ok: true, value: { ok: true } },
  ]);
  expect((await longhaul.effect(taskId, 'started')).pid).not.toBe(process.pid);
});

test('an isolated tool is parked, and goes on in a new process', async () => {
  const taskId = await client.create('isolated', script({ callback: {} }));
  await longhaul.reaches(taskId, 'parked');
  await post(await callbackOf(longhaul, taskId), 'late');
  expect(valueOf(await client.ended(taskId))).toEqual({ ok: true, value: 'late' });
});

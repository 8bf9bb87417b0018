import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { FrontEnd } from '../../../../src/front-end/front-end.js';
import { readOptions } from '../../../../src/process/options.js';
import { scripted } from '../../../fixtures/tools.js';
import { type Deployment, SECRET } from '../../../support/deployment.js';
import { readKeyspace } from '../../../support/keyspace.js';
import { until } from '../../../support/until.js';
import { Wire2025, Wire2026 } from '../../../support/wire.js';
import { childrenOf, script, valueOf } from '../../../worker/waits/workflows.js';
import { deployKeeping, messages, retry } from './retrying.js';

const FAIL = { toolError: 'No.' };
const UNKNOWN = 'f'.repeat(32);
const TOKENS = 'ada:all refunds,ada:few reading,eve:eves refunds,max:maxs reading';

let longhaul: Deployment;
let ada: Wire2026;
const as = (token: string, url = longhaul.url) => new Wire2026(url, { token });
const done = async (taskId: Promise<string>): Promise<string> =>
  (await longhaul.reaches(await taskId, 'done')).id;
const failed = (tool = 'plain', client = ada) => done(client.create(tool, script(FAIL)));
const refusalOf = (request: Promise<unknown>) =>
  request.then(
    () => ({}) as never,
    ({ code, message, data }) => ({ code, message, ...data }),
  );

beforeAll(async () => {
  longhaul = await deployKeeping({ LONGHAUL_TOKENS: TOKENS, LONGHAUL_MAX_TASKS_PER_OWNER: '3' });
  ada = as('all');
});
afterAll(() => longhaul.close());

describe('longhaul/tasks/retry', () => {
  test('requests at once and later, in both versions, make one task and one audit line', async () => {
    const old = await failed('required');
    const older = await Wire2025.connect(longhaul.url, { token: 'all' });
    const ids = await Promise.all([ada, older, ada, older].map((client) => retry(client, old)));
    expect(new Set([...ids, await retry(ada, old)]).size).toBe(1);
    expect(await longhaul.metric('longhaul_tasks_retried_total{tool="required"}')).toBe(1);
    expect(longhaul.frontEnds[0]!.logs.filter(({ audit }) => audit === 'retried')).toMatchObject([
      { taskId: old, retriedAs: ids[0], owner: 'ada', tool: 'required', by: 'owner' },
    ]);
  });

  test('keeps to a start time that has not come', async () => {
    const startAt = Date.now() + 3_600_000;
    const _meta = { 'longhaul/startAt': new Date(startAt).toISOString() };
    const old = await ada.create('plain', {}, { _meta });
    await ada.cancel(old);
    const next = await retry(ada, old);
    const record = await longhaul.record(next);
    await ada.cancel(next);
    expect(record).toMatchObject({ state: 'delayed', startAt });
  });

  test('says why it cannot, as a task goes through its life', async () => {
    const reason = async (taskId: string) => (await refusalOf(retry(ada, taskId))).reason;
    const steps = [{ gate: 'never' }];
    const taskId = await ada.create('once', { steps, cleanup: [{ gate: 'self' }] });
    await longhaul.effect(taskId, 'started');
    expect(await reason(taskId)).toBe('live');
    await ada.cancel(taskId);
    expect(await reason(taskId)).toBe('cleaning_up');
    longhaul.openGate(taskId);
    await longhaul.reaches(taskId, 'done');
    expect(await refusalOf(retry(ada, taskId))).toMatchObject({
      code: -32602,
      reason: 'outcome_unknown',
      message: expect.stringContaining('--force'),
    });
    await expect(retry(ada, taskId, { force: 'yes' })).rejects.toThrow(/true or false/);
    const next = await retry(ada, taskId, { force: true });
    longhaul.openGate(next);
    await ada.cancel(next);

    expect(await reason(await done(ada.create('plain')))).toBe('succeeded');
    expect(await reason(await done(ada.create('unsure')))).toBe('outcome_unknown');
    const parent = await done(
      ada.create('replayable', script({ call: ['a', 'plain', script(FAIL)] })),
    );
    const [child] = await childrenOf(longhaul, parent);
    expect(await reason(child)).toBe('child');
  });

  test("the caller's scopes are checked, and are the new task's", async () => {
    const old = await failed('guarded');
    expect(await refusalOf(retry(as('few'), old))).toMatchObject({ reason: 'scope' });
    const asking = await done(ada.create('plain', script({ failUntil: old }, { caller: 1 })));
    longhaul.openGate(old);
    const next = await retry(as('few'), asking);
    expect(valueOf(await ada.ended(next)).scopes).toEqual(['reading']);
  });

  test("an operator's has the stored scopes, checked against the tool as it is now", async () => {
    const steps = script({ failUntil: 'operator' }, { caller: 1 });
    const [adas, few] = await Promise.all(
      [ada, as('few')].map((client) => done(client.create('plain', steps))),
    );
    const options = {
      redisUrl: longhaul.redis.url,
      secret: SECRET,
      dataDir: longhaul.env.LONGHAUL_DATA_DIR,
      logLevel: 'silent' as const,
      tools: [scripted('plain', { scopes: ['refunds'] })],
    };
    const frontEnd = await FrontEnd.open(...readOptions(options, 'front end'));
    onTestFinished(() => frontEnd.close());
    await frontEnd.start();
    const { tasks } = frontEnd.endpoint.api;
    longhaul.openGate('operator');
    await expect(tasks.retry('operator', few)).rejects.toMatchObject({ reason: 'scope' });
    const { taskId } = await tasks.retry('operator', adas);
    expect(valueOf(await ada.ended(taskId))).toMatchObject({ owner: 'ada', scopes: ['refunds'] });
  });

  test('a quota refuses it and loses nothing', async () => {
    const max = as('maxs');
    const old = await failed('plain', max);
    const live = await Promise.all(
      [1, 2, 3].map(() => max.create('plain', script({ gate: 'never' }))),
    );
    expect(await refusalOf(retry(max, old))).toMatchObject({ reason: 'max_tasks_per_owner' });
    await max.cancel(live[0]!);
    expect(await retry(max, old)).not.toBe(old);
    for (const taskId of live) await max.cancel(taskId);
  });
});

describe('longhaul/tasks/logs', () => {
  test("has the tool's and the cleanup's messages, and no field or line of the runner's", async () => {
    const taskId = await ada.create('once', {
      steps: [
        { log: ['info', 'Starting'] },
        { log: ['warn', { card: 'CLEAR-card' }, 'Declined: %s', 'CLEAR-reason'] },
        { log: ['info', { only: 'fields' }] },
        { log: ['error', `CLEAR${'x'.repeat(5000)}`] },
        { throw: 'CLEAR-exception' },
      ],
      cleanup: [{ gate: 'self' }, { log: ['debug', 'Cleaned'] }],
    });
    await ada.ended(taskId);
    const time = expect.stringMatching(/^\d{4}-.*Z$/);
    expect((await ada.request('longhaul/tasks/logs', { taskId })).lines).toEqual([
      { time, level: 'info', message: 'Starting' },
      { time, level: 'warn', message: 'Declined: %s' },
      { time, level: 'error', message: `CLEAR${'x'.repeat(995)}` },
    ]);
    longhaul.openGate(taskId);
    await longhaul.reaches(taskId, 'done');
    expect((await messages(ada, taskId)).at(-1)).toBe('Cleaned');
    expect(JSON.stringify(await readKeyspace(longhaul.redis.client))).not.toContain('CLEAR');
    await longhaul.workers[0]!.logged(/^Starting/);
  });

  test('keeps the last 200', async () => {
    const taskId = await done(ada.create('chatty'));
    expect(await messages(ada, taskId)).toEqual(
      Array.from({ length: 200 }, (_, at) => `line ${4801 + at}`),
    );
  });

  test('shows a running task, and a child', async () => {
    const child = script({ log: ['info', 'One'] }, { log: ['info', 'Two'] }, { gate: 'never' });
    const parent = await ada.create('replayable', script({ call: ['a', 'plain', child] }));
    await longhaul.reaches(parent, 'parked');
    const [id] = await childrenOf(longhaul, parent);
    await until(async () => (await messages(ada, id)).join() === 'One,Two');
    expect(await messages(ada, parent)).toEqual([]);
    await ada.cancel(parent);
  });
});

test.each(['retry', 'logs'])("to %s, another owner's task is like none", async (name) => {
  const old = await failed();
  const older = await Wire2025.connect(longhaul.url, { token: 'eves' });
  const ask = (client: Wire2025 | Wire2026, taskId: unknown) =>
    refusalOf(client.request(`longhaul/tasks/${name}`, { taskId, force: true }));
  const none = await ask(as('eves'), UNKNOWN);
  expect(none.message).toMatch(/not found/);
  expect([await ask(as('eves'), old), await ask(older, old), await ask(older, {})]).toEqual([
    none,
    none,
    none,
  ]);
  await done(retry(ada, old));
  expect(await ask(older, old)).toEqual(none);
});

test("an anonymous caller has what it can name, if that is no owner's", async () => {
  const open = await longhaul.addFrontEnd({
    LONGHAUL_TOKENS: '',
    LONGHAUL_ALLOW_ANONYMOUS: 'true',
    LONGHAUL_TRUSTED_PROXIES: '127.0.0.1',
  });
  const from = (address: string) =>
    new Wire2026(open.url, { headers: { 'x-forwarded-for': address } });
  const [one, other] = [from('192.0.2.1'), from('192.0.2.2')];
  const old = await done(one.create('plain', script({ log: ['info', 'Hi'] }, FAIL)));
  expect(await messages(other, old)).toEqual(['Hi']);
  expect(await longhaul.record(await retry(other, old))).toMatchObject({
    owner: 'anonymous:192.0.2.2',
  });
  const adas = await failed('plain', as('all', longhaul.frontEnds[0]!.url));
  await expect(retry(one, adas)).rejects.toThrow(/not found/);
  await expect(messages(one, adas)).rejects.toThrow(/not found/);
  await open.stop();
});

test('the front end that made a task decides what is kept, and by default nothing is', async () => {
  const plain = await longhaul.addFrontEnd({ LONGHAUL_KEEP_FAILED: '', LONGHAUL_TASK_LOGS: '' });
  const old = await done(
    as('all', plain.url).create(
      'replayable',
      script({ step: ['a'] }, { log: ['info', 'Hi'] }, FAIL),
    ),
  );
  await plain.stop();
  await expect(retry(ada, old)).rejects.toThrow(/not kept.*--keep-failed/);
  await expect(messages(ada, old)).rejects.toThrow(/not kept.*--task-logs/);
  expect(await longhaul.redis.client.keys(`*${old}`)).toEqual([longhaul.key(`task:${old}`)]);
  expect(await longhaul.redis.client.hlen(longhaul.key(`task:${old}`))).toBe(2);
});

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment, SECRET } from '../../support/deployment.js';
import { runCli } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';

const UNKNOWN = 'f'.repeat(32);
const ADA = { token: 'CLEAR-ada-token' };
const EVE = { token: 'CLEAR-eve-token' };
const ANSWER = { action: 'accept', content: { value: 'x' } };

let longhaul: Deployment;
let ada: Wire2026;
let eve: Wire2026;
beforeAll(async () => {
  longhaul = await deploy({
    frontEnds: 2,
    env: { LONGHAUL_TOKENS: `ada:${ADA.token},eve:${EVE.token}`, LONGHAUL_LOG_LEVEL: 'debug' },
  });
  [ada, eve] = [ADA, EVE].map((options) => new Wire2026(longhaul.url, options)) as [
    Wire2026,
    Wire2026,
  ];
});
afterAll(() => longhaul.close());

/** Everything that a caller can learn from a request, less the id that it asked about. */
async function outcome(id: string, request: (id: string) => Promise<unknown>) {
  const seen = await request(id).catch(({ code, message, status, data }) => ({
    code,
    message,
    status,
    data,
  }));
  return JSON.stringify(seen).replaceAll(id, '<id>');
}

describe.each([0, 1])("another owner's things look unknown on replica %d", (replica) => {
  const url = () => longhaul.frontEnds[replica]!.url;

  test('a task, on every method and tool', async () => {
    const taskId = await ada.create('resumable', { steps: [{ ask: 'name' }] });
    const before = await longhaul.reaches(taskId, 'parked');
    const newer = new Wire2026(url(), EVE);
    const older = await Wire2025.connect(url(), EVE);
    const waitId = Object.keys(before.questions)[0];
    const resume = (id: string) =>
      Buffer.from(JSON.stringify({ of: 'result', requestId: 1, taskId: id })).toString('base64url');

    const requests: ((id: string) => Promise<unknown>)[] = [
      (id) => newer.get(id),
      (id) => newer.cancel(id),
      (id) => newer.answer(id, { name: { value: 'x' } }),
      async (id) =>
        (await (await newer.listen(id)).next('notifications/subscriptions/acknowledged')).params
          .notifications,
      (id) => older.get(id),
      (id) => older.cancel(id),
      (id) => older.request('tasks/result', { taskId: id }),
      async (id) => (await older.stream(resume(id))).result(),
      async (id) => (await older.respond({ id: `question.${id}.${waitId}.0` }, ANSWER)).http.status,
      async (id) =>
        (await older.respond({ id: `question.${id}.${waitId}.0` }, { task: { taskId: 'x' } })).http
          .status,
      ...[newer, older].flatMap((client) => [
        (id: string) => client.call('wait_task', { taskId: id }),
        (id: string) => client.call('cancel_task', { taskId: id }),
        (id: string) => client.call('answer_task', { taskId: id, answers: { name: ANSWER } }),
      ]),
    ];
    for (const request of requests)
      expect(await outcome(taskId, request), String(request)).toBe(await outcome(UNKNOWN, request));
    expect(
      JSON.stringify([await older.request('tasks/list'), await newer.call('list_tasks')]),
    ).not.toContain(taskId);
    expect(await longhaul.record(taskId)).toEqual(before);
  });

  test('a session, a cursor and a request state', async () => {
    const hers = await Wire2025.connect(url(), ADA);
    const inSession = (session: string) => Object.assign(hers.at(url(), EVE), { session });
    for (const request of [
      (id: string) => inSession(id).request('ping'),
      async (id: string) => (await inSession(id).stream()).result(),
      async (id: string) => (await inSession(id).http('DELETE', undefined)).result(),
    ]) {
      expect(await outcome(hers.session!, request)).toBe(await outcome(UNKNOWN, request));
    }
    expect(await hers.request('ping')).toEqual({});

    await Promise.all(Array.from({ length: 51 }, () => ada.create('echo', { text: 'x' })));
    const { nextCursor } = await hers.request('tasks/list');
    const { requestState } = await ada.call('prepared');
    const older = await Wire2025.connect(url(), EVE);
    for (const [value, request] of [
      [nextCursor, (cursor: string) => older.request('tasks/list', { cursor })],
      [nextCursor, (cursor: string) => older.call('list_tasks', { cursor })],
      [requestState, (state: string) => eve.call('prepared', {}, { requestState: state })],
    ] as const) {
      expect(await outcome(value, request)).toBe(await outcome(UNKNOWN, request));
    }
  });

  test('a file, on every tool and route', async () => {
    const { file, url: link } = (await ada.run('once', { steps: [{ write: ['a.txt', 'hers'] }] }))
      .result.structuredContent;
    const hostile = new Wire2026(url(), EVE);
    const own = (await hostile.run('once', { steps: [{ write: ['b.txt', 'own'] }] })).result
      .structuredContent;
    const slot = (await hostile.call('create_upload', { name: 'c.txt' })).structuredContent;
    const route = (method: string, address: string) =>
      fetch(address, { method, headers: { authorization: `Bearer ${EVE.token}` } }).then(
        async (reply) => [reply.status, await reply.text()],
      );
    for (const request of [
      (id: string) => hostile.call('delete_file', { file: id }),
      async (id: string) => (await hostile.run('upload', { file: id, to: url() })).result,
      (id: string) => route('GET', new URL(`/files/${id}`, url()).href),
      (id: string) => route('GET', own.url.replace(own.file, id)),
      ...['PUT', 'PATCH', 'POST', 'DELETE'].map(
        (method) => (id: string) => route(method, slot.url.replace(slot.file, id)),
      ),
    ]) {
      expect(await outcome(file, request), String(request)).toBe(await outcome(UNKNOWN, request));
    }
    expect(JSON.stringify(await hostile.call('list_files'))).not.toContain(file);
    expect(await (await fetch(link)).text()).toBe('hers');
  });
});

describe('idempotency keys', () => {
  const keyed = (key: string) => ({ _meta: { 'longhaul/idempotencyKey': key } });

  test('one key sent 20 times at once, across replicas, makes one task', async () => {
    const calls = Array.from({ length: 20 }, (_, index) =>
      ada.create(
        'once',
        index % 2 ? { steps: [], cleanup: [] } : { cleanup: [], steps: [] },
        keyed('twenty'),
      ),
    );
    const [taskId, ...others] = new Set(await Promise.all(calls));
    expect(others).toEqual([]);
    await longhaul.reaches(taskId!, 'done');
    expect(await ada.call('once', { steps: [], cleanup: [] }, keyed('twenty'))).toMatchObject({
      taskId,
      status: 'completed',
    });
    expect(longhaul.effects(taskId, 'started')).toHaveLength(1);
  });

  test('with other arguments it is an error, and from another owner another task', async () => {
    const taskId = await ada.create('echo', { text: 'a' }, keyed('shared'));
    await expect(ada.call('echo', { text: 'b' }, keyed('shared'))).rejects.toMatchObject({
      code: -32602,
      data: { reason: 'idempotency_conflict' },
    });
    expect(await eve.create('echo', { text: 'a' }, keyed('shared'))).not.toBe(taskId);
    const older = await Wire2025.connect(longhaul.url, ADA);
    expect((await older.call('echo', { text: 'a' }, keyed('shared'))).structuredContent).toEqual({
      text: 'a',
    });
  });
});

test('each creation, answer, cancel and ending has one audit line', async () => {
  const taskId = await ada.create('resumable', { steps: [{ ask: 'name' }, { gate: 'never' }] });
  await ada.asking(taskId);
  for (const _twice of [1, 2]) await ada.answer(taskId, { name: { value: 'x' } });
  for (const _twice of [1, 2]) await ada.cancel(taskId);
  const audited = () =>
    [...longhaul.frontEnds, ...longhaul.workers]
      .flatMap(({ logs }) => logs)
      .filter((line) => line.audit && line.taskId === taskId);
  await until(() => audited().length >= 4);
  expect(
    audited()
      .map(({ audit, owner }) => `${audit} ${owner}`)
      .toSorted(),
  ).toEqual(['answered ada', 'cancelled ada', 'created ada', 'ended ada']);
});

test('all that Redis was ever sent, the logs and the metrics hold no token, header or argument in clear', async () => {
  const older = await Wire2025.connect(longhaul.url, ADA);
  const stream = await older.stream();
  const monitor = await longhaul.redis.client.monitor();
  const commands: string[] = [];
  monitor.on('monitor', (_time, args: string[]) => commands.push(args.join(' ')));

  const steps = [
    { step: ['CLEAR-step'] },
    { save: 'CLEAR-checkpoint' },
    { progress: [1, 2, 'CLEAR-progress'] },
    { ask: { key: 'CLEAR-key', message: 'CLEAR-question' } },
    { early: [2, { later: 0 }] },
    { write: ['CLEAR-name.txt', 'bytes'] },
    { toolError: 'CLEAR-result' },
  ];
  const _meta = {
    'longhaul/idempotencyKey': 'CLEAR-idempotency',
    progressToken: 'CLEAR-progress-token',
  };
  const taskId = await older.create('resumable', { steps }, { _meta });
  await older.respond(await stream.next('elicitation/create'), {
    action: 'accept',
    content: { value: 'CLEAR-answer' },
  });
  expect((await older.ended(taskId)).statusMessage).toContain('CLEAR-result');
  const download = {
    url: `${longhaul.url}/CLEAR-path?CLEAR-query`,
    headers: { authorization: 'CLEAR-header' },
  };
  expect((await ada.run('download', download)).result.isError).toBe(true);
  await ada.call('CLEAR-tool').catch(() => {});
  await ada.request('CLEAR-method').catch(() => {});
  await new Wire2026(longhaul.url, { token: 'CLEAR-wrong-token' }).call('echo').catch(() => {});
  monitor.disconnect();

  const processes = [...longhaul.frontEnds, ...longhaul.workers];
  const aof = join(longhaul.redis.directory, 'appendonlydir');
  const places = {
    commands: commands.join('\n'),
    redis: readdirSync(aof)
      .map((name) => readFileSync(join(aof, name), 'latin1'))
      .join(),
    logs: processes.map(({ stderr }) => stderr).join(),
    metrics: (
      await Promise.all(
        processes.map(async ({ adminUrl }) => (await fetch(`${adminUrl}/metrics`)).text()),
      )
    ).join(),
  };
  for (const place of ['commands', 'redis', 'logs'] as const)
    expect(places[place]).toContain(taskId);
  for (const [place, text] of Object.entries(places))
    expect(text.match(new RegExp(`CLEAR-\\S*|${SECRET}`, 'g')), place).toBeNull();
});

test('rotating the secret loses no live task, and a process without a key in use refuses to start', async () => {
  const NEW = 'the-next-secret-for-tests';
  await using old = await deploy();
  const client = new Wire2026(old.url);
  const args = { steps: [{ step: ['a'] }, { ask: 'name' }] };
  const once = { _meta: { 'longhaul/idempotencyKey': 'k' } };
  const taskId = await client.create('resumable', args, once);
  await old.reaches(taskId, 'parked');
  await Promise.all([...old.frontEnds, ...old.workers].map((child) => child.stop()));

  const refused = await runCli(['worker'], { env: { ...old.env, LONGHAUL_SECRET: NEW } });
  expect([refused.code, refused.stderr]).toEqual([
    1,
    expect.stringContaining('a secret that this process lacks'),
  ]);

  const LONGHAUL_SECRET = `${NEW},${SECRET}`;
  await Promise.all([old.addFrontEnd({ LONGHAUL_SECRET }), old.addWorker({ LONGHAUL_SECRET })]);
  expect(await client.create('resumable', args, once)).toBe(taskId);
  await client.answer(taskId, { name: { value: 'x' } });
  expect((await client.ended(taskId)).result.structuredContent).toEqual(ANSWER);
  expect(old.effects(taskId, 'step a')).toHaveLength(1);
});

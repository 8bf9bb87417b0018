import { createServer, request } from 'node:http';
import { json } from 'node:stream/consumers';
import express from 'express';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createLog } from '../../../src/base/log/logger.js';
import { Keyring } from '../../../src/base/secret/keyring.js';
import { operatorAccess } from '../../../src/front-end/operator/access.js';
import { operatorRoutes } from '../../../src/front-end/operator/routes.js';
import { timelineOf } from '../../../src/front-end/operator/views.js';
import { parseSettings, SETTINGS } from '../../../src/settings/settings.js';
import { deploy, type Deployment, type FrontEnd } from '../../support/deployment.js';
import { listenOnLoopback } from '../../support/ports.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';

const TOKEN = 'an-admin-token-for-tests';
let longhaul: Deployment;
let client: Wire2026;
let open: FrontEnd;
let guarded: FrontEnd;
beforeAll(async () => {
  longhaul = await deploy({
    frontEnds: 0,
    env: { LONGHAUL_TOKENS: 'agent:client-token', LONGHAUL_POOL: 'default' },
  });
  [open, guarded] = await Promise.all([
    longhaul.addFrontEnd(),
    longhaul.addFrontEnd({ LONGHAUL_ADMIN_TOKEN: TOKEN }),
  ]);
  client = new Wire2026(open.url, { token: 'client-token' });
});
afterAll(() => longhaul.close());

/** By `node:http`, since `fetch` will not send a Host of the test's choosing. */
function ask(
  path: string,
  { at = open, method = 'GET', headers = {}, body = undefined as object | undefined } = {},
) {
  return new Promise<{ status?: number; body: any }>((resolve, reject) => {
    request(
      `${at.adminUrl}/operator/${path}`,
      { method, headers: { 'content-type': 'application/json', ...headers } },
      async (response) => resolve({ status: response.statusCode, body: await json(response) }),
    )
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}

describe('access', () => {
  test.each([
    [{ host: 'admin.example' }, /LONGHAUL_ADMIN_TOKEN/],
    [{ 'x-forwarded-for': '192.0.2.1' }, /LONGHAUL_ADMIN_TOKEN/],
    [{ origin: 'http://other.example' }, /another site/],
    [{ origin: 'http://127.0.0.1:1' }, /another site/],
    [{ origin: 'null' }, /another site/],
    [{ 'sec-fetch-site': 'same-site' }, /another site/],
  ])('without a token, a request with %j can neither see nor cancel', async (headers, why) => {
    const taskId = await client.create('elsewhere');
    const refusal = { status: 403, body: { error: expect.stringMatching(why) } };
    expect(await ask('overview', { headers })).toEqual(refusal);
    expect(await ask(`tasks/${taskId}/cancel`, { method: 'POST', headers })).toEqual(refusal);
    for (const path of ['cancel/preview', 'retry/preview'])
      expect(await ask(path, { headers })).toEqual(refusal);
    for (const path of ['cancel', 'retry', 'pools/other/pause', 'pools/other/resume'])
      expect(await ask(path, { method: 'POST', headers, body: { ids: [taskId] } })).toEqual(
        refusal,
      );
    expect((await client.get(taskId)).status).toBe('working');
    await client.cancel(taskId);
  });

  test('a remote peer that says it is calling localhost is refused', async () => {
    const from = (remoteAddress: string) =>
      operatorAccess(
        { noAuth: true },
        new Keyring(['unused']),
      )({
        headers: { host: 'localhost:9420' },
        socket: { remoteAddress },
      } as never);
    await expect(from('192.0.2.1')).rejects.toThrow(/LONGHAUL_ADMIN_TOKEN/);
    await expect(from('::ffff:127.0.0.1')).resolves.toBeUndefined();
  });

  test("a token is needed even on loopback, works under any name, and is not a client's", async () => {
    const status = async (headers: object) =>
      (await ask('overview', { at: guarded, headers })).status;
    expect(await status({})).toBe(401);
    const asClient = { authorization: 'Bearer client-token' };
    expect(await status(asClient)).toBe(401);
    for (const path of ['cancel/preview', 'cancel', 'retry', 'pools/other/pause'])
      expect((await ask(path, { at: guarded, headers: asClient })).status).toBe(401);
    expect(await status({ authorization: `Bearer ${TOKEN}`, host: 'admin.example' })).toBe(200);
    expect((await fetch(`${guarded.adminUrl}/metrics`)).status).toBe(200);
  });

  test('a weak token is refused with its fix, and is not repeated', () => {
    expect(() => parseSettings(SETTINGS, { adminToken: 'hunter2' })).toThrow(
      /^(?!.*hunter2).*openssl rand/,
    );
  });

  test('the page is only on the admin port of a front end', async () => {
    expect((await fetch(open.adminUrl)).headers.get('content-type')).toMatch(/html/);
    expect((await fetch(longhaul.workers[0]!.adminUrl)).status).toBe(404);
    expect((await fetch(new URL('/operator/overview', open.url))).status).toBe(404);
  });

  test("mounted under an application's path, the page finds its files", async () => {
    const routes = operatorRoutes(
      {} as never,
      operatorAccess({ noAuth: true }, new Keyring(['unused'])),
      createLog('test', 'silent'),
    );
    const server = createServer(express().use('/ops/admin', routes));
    onTestFinished(() => server.close().closeAllConnections());
    const page = await fetch(`http://127.0.0.1:${await listenOnLoopback(server)}/ops/admin`);
    const script = /src="(.*\.js)"/.exec(await page.text())![1]!;
    expect((await fetch(new URL(script, page.url))).headers.get('content-type')).toMatch(
      /javascript/,
    );
  });
});

test('no argument, message, question or result is shown', async () => {
  const scripts = [
    [{ progress: [1, 4, 'private progress'] }, { gate: 'self' }],
    [{ ask: { key: 'private key', message: 'private question' } }],
    [{ toolError: 'private reason' }],
    [{ value: 'private result' }],
  ];
  const ids = await Promise.all(scripts.map((steps) => client.create('resumable', { steps })));
  await client.until(ids[0]!, ({ statusMessage }) => statusMessage.includes('private'));
  await client.asking(ids[1]!);
  await Promise.all(ids.slice(2).map((taskId) => longhaul.reaches(taskId, 'done')));

  const { body: overview } = await ask('overview');
  const tasks = await Promise.all(ids.map(async (taskId) => (await ask(`tasks/${taskId}`)).body));
  expect(JSON.stringify([overview, tasks])).not.toContain('private');
  expect(tasks.map(({ status }) => status)).toEqual([
    'running',
    'asking',
    'tool_error',
    'succeeded',
  ]);
  expect(overview.tasks).toMatchObject([
    { id: ids[0], owner: 'agent', fraction: 0.25, detail: expect.stringContaining('1 of 4 (25%)') },
    { id: ids[1] },
  ]);
});

test('a parent shows its waits and some of its children, which link back to it', async () => {
  const failing = { steps: [{ toolError: 'private reason' }] };
  const first = {
    map: ['private key', 'once', [failing, { steps: [{ value: 'private result' }] }]],
  };
  const together = [
    { mapMany: ['private map', 'elsewhere', 15, {}, { concurrency: 12 }] },
    { park: ['private sleep', '10m'] },
    { callback: { key: 'private hook' } },
  ];
  const taskId = await client.create('resumable', { steps: [first, { together }] });
  const counts = '17 in all: 1 succeeded, 1 failed, 12 live, 3 not started';
  const parent = await until(async () => {
    const { body } = await ask(`tasks/${taskId}`);
    const settled = body.children === counts && body.kept.tasks.length === 11;
    return settled && body.status === 'parked' && body.timeline.at(-1).awaited && body;
  });
  const awaited = /^Waiting for child tasks, a callback and the end of a sleep at 2/;
  expect(parent.detail).toMatch(awaited);
  expect(parent.timeline.at(-1).awaited).toMatch(awaited);
  expect(parent.kept.tasks).toMatchObject([
    ...Array.from({ length: 10 }, () => ({ parent: taskId, status: 'queued' })),
    { parent: taskId, status: 'tool_error' },
  ]);
  const { body: overview } = await ask('overview');
  expect(overview.waits).toMatchObject({ sleep: 1, callback: 1, children: 1 });
  const { body: under } = await ask(`overview?parent=${taskId}&status=all`);
  expect(under).toMatchObject({ total: 13, counts: { live: 12, failures: 1 } });
  expect(JSON.stringify([overview, parent])).not.toContain('private');

  await client.cancel(taskId);
  expect((await ask(`tasks/${taskId}`)).body.children).toBe(
    '17 in all: 1 succeeded, 1 failed, 15 unfinished',
  );
});

test('a task with a question and another wait is asking, and names both', async () => {
  const together = [{ ask: 'name' }, { callback: {} }];
  const taskId = await client.create('resumable', { steps: [{ together }] });
  await longhaul.reaches(taskId, 'parked');
  expect((await ask(`tasks/${taskId}`)).body).toMatchObject({
    status: 'asking',
    detail: 'Waiting for its client to answer a question. Waiting for a callback.',
  });
});

test('a running task shows the waits that it has open', async () => {
  const steps = [{ callback: { meanwhile: [{ gate: 'never' }] } }];
  const taskId = await client.create('resumable', { steps });
  await longhaul.effect(taskId, 'callback');
  expect((await ask(`tasks/${taskId}`)).body).toMatchObject({
    status: 'running',
    waits: 'Waiting for a callback.',
  });
});

test("an operator cancels any owner's task, by POST alone, and is audited", async () => {
  const taskId = await client.create('once', { steps: [{ gate: 'never' }] });
  await longhaul.effect(taskId, 'started');
  const path = `tasks/${taskId}/cancel`;
  expect((await ask(path)).status).toBe(405);
  expect((await ask(path, { method: 'POST' })).body).toEqual({ cancelled: true });
  expect((await ask(path, { method: 'POST' })).body).toEqual({ cancelled: false });
  expect(await longhaul.effect(taskId, 'aborted')).toMatchObject({ kind: 'cancelled' });
  await open.logged(/Task cancelled/, { taskId, owner: 'agent', by: 'operator' });
});

test.each(['0'.repeat(32), 'not-an-id'])('the task %s is not found', async (taskId) => {
  expect((await ask(`tasks/${taskId}`)).status).toBe(404);
  expect((await ask(`tasks/${taskId}/cancel`, { method: 'POST' })).status).toBe(404);
});

test('behind a long backlog, the list is bounded and still has the running tasks', async () => {
  const running = await client.create('once', { steps: [{ gate: 'never' }] });
  await longhaul.effect(running, 'started');
  await Promise.all(Array.from({ length: 210 }, () => client.create('elsewhere')));
  const { body } = await ask('overview');
  expect(body.total).toBeGreaterThan(210);
  expect(body.tasks).toHaveLength(200);
  expect(body.tasks).toContainEqual(expect.objectContaining({ id: running }));
  expect(body.tasks.at(-1).detail).toContain('no worker serves the pool "other"');
  const { body: rest } = await ask(`overview?before=${encodeURIComponent(body.next)}`);
  expect(rest.tasks).toHaveLength(body.total - 200);
});

test('an action leaves a task that no longer matches, and says why of each that it leaves', async () => {
  const queued = await client.create('elsewhere');
  const running = await client.create('once', { steps: [{ gate: 'never' }] });
  await longhaul.effect(running, 'started');
  const apply = async (path: string, ids: string[]) =>
    (await ask(path, { method: 'POST', body: { ids } })).body.tasks.map(
      ({ obstacle }: any) => obstacle,
    );

  const ids = [queued, running, '0'.repeat(32)];
  expect(await apply('cancel?status=queued', ids)).toEqual([undefined, 'moved_on', 'expired']);
  expect((await client.get(running)).status).toBe('working');
  expect(await apply('retry?status=all', ids)).toEqual(['not_kept', 'live', 'expired']);
});

test.each([
  ['overview?status=broken', undefined, 400, /status cannot be "broken": .* failures,/],
  ['overview?since=yesterday', undefined, 400, /since cannot be "yesterday": use a duration/],
  ['overview?parent=abc', undefined, 400, /parent cannot be "abc": use a task's whole id/],
  ['cancel', { ids: Array(51).fill('0'.repeat(32)) }, 400, /ids: .*50/],
  ['cancel', {}, 400, /ids/],
  ['pools/missing/pause', {}, 404, /no pool "missing"/],
])('%s names what is wrong with the request', async (path, body, status, error) => {
  expect(await ask(path, { method: body ? 'POST' : 'GET', body })).toEqual({
    status,
    body: { error: expect.stringMatching(error) },
  });
});

test('a timeline has no gaps, and numbers attempts rightly when early ones are forgotten', () => {
  const record = {
    createdAt: 0,
    attempt: 30,
    history: [{ worker: 'old-box/6/abc', startedAt: 50, endedAt: 60, ending: 'died' }],
    lock: { worker: 'w', since: 70 },
  };
  const context = { now: 100, running: [{ id: 'w', host: 'box', pid: 7 }] };
  expect(timelineOf(record as never, context as never)).toMatchObject([
    { kind: 'omitted', from: 0, to: 50 },
    { kind: 'died', attempt: 29, worker: 'old-box, pid 6 (gone)', from: 50, to: 60 },
    { kind: 'waiting', from: 60, to: 70 },
    { kind: 'running', attempt: 30, worker: 'box, pid 7', from: 70, to: 100 },
  ]);
});

test('a schedule is not run beside its last run, and one that is gone is not found', async () => {
  await client.request('longhaul/schedules/put', {
    name: 'a',
    cron: '0 2 29 2 *',
    tool: 'elsewhere',
  });
  const [{ id }] = (await ask('schedules')).body.rows;
  const post = (change: string) => ask(`schedules/${change}`, { method: 'POST', body: { id } });
  const { taskId } = (await post('run')).body;
  expect((await post('run')).body).toEqual({ obstacle: 'last_run_live' });

  await client.cancel(taskId);
  await longhaul.redis.client.pexpire(longhaul.key(`task:${taskId}`), 0);
  const [{ runs }] = (await ask('schedules?schedules=failing')).body.rows;
  expect(runs).toEqual([{ at: expect.any(Number), manual: true, outcome: 'cancelled' }]);

  expect((await post('remove')).status).toBe(200);
  for (const change of ['run', 'pause', 'resume', 'remove'])
    expect((await post(change)).status).toBe(404);
});

import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { JSONRPCMessageSchema } from '@modelcontextprotocol/sdk/types.js';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createServer, defineTool } from '../../../src/index.js';
import { Keyring } from '../../../src/base/secret/keyring.js';
import { TaskSeal } from '../../../src/redis/sealing.js';
import { deploy, type Deployment, SECRET } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { TASKS, Wire2025, Wire2026 } from '../../support/wire.js';

let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  longhaul = await deploy({ env: { LONGHAUL_TASK_AFTER: '10m' } });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
});
afterAll(() => longhaul.close());

const keyed = (key: string) => ({ _meta: { 'longhaul/idempotencyKey': key } });

describe.concurrent('with --task-after', () => {
  test('a task that ends in time is answered inline, however it ends', async () => {
    expect(await client.call('echo', { text: 'a' })).toMatchObject({
      resultType: 'complete',
      structuredContent: { text: 'a' },
    });
    expect(await client.call('once', { steps: [{ throw: 'No.' }] })).toMatchObject({
      resultType: 'complete',
      structuredContent: { diagnostics: { kind: 'failed' } },
    });
  });

  test('a slow one becomes a task', async () => {
    const { url } = await longhaul.addFrontEnd({ LONGHAUL_TASK_AFTER: '50ms' });
    const reply = await new Wire2026(url).call('once', { steps: [{ gate: 'never' }] });
    expect(reply).toMatchObject({ resultType: 'task', status: 'working' });
  });

  test.each([
    ['a question', 'resumable', { steps: [{ ask: 'name' }] }, {}],
    ['a tool that requires a task', 'required', {}, {}],
    ['a call with an idempotency key', 'once', {}, keyed('inline')],
  ])('%s gets its task at once', async (_, tool, args, more) => {
    expect((await client.call(tool, args, more)).resultType).toBe('task');
  });

  test('a disconnect cancels the task whose id the client never had', async () => {
    const steps = [{ note: 'left early' }, { gate: 'never' }];
    const { url } = await longhaul.addFrontEnd({ LONGHAUL_KEEP_ALIVE: '50ms' });
    const reply = await new Wire2026(url).start('tools/call', {
      name: 'once',
      arguments: { steps },
    });
    const { taskId } = await until(() => longhaul.effects(undefined, 'left early')[0]);
    reply.abort();
    expect((await client.ended(taskId)).status).toBe('cancelled');
  });
});

test.concurrent.each([
  ['2025', { task: {} }],
  [
    '2026',
    {
      _meta: {
        'io.modelcontextprotocol/protocolVersion': '2026-07-28',
        'io.modelcontextprotocol/clientCapabilities': { extensions: { [TASKS]: {} } },
      },
    },
  ],
])('a %s call that is cancelled while it makes its task cancels the task', async (name, more) => {
  const [host, transport] = InMemoryTransport.createLinkedPair();
  const cancel = { method: 'notifications/cancelled', params: { requestId: 1 } };
  const tool = defineTool({
    name,
    description: 'Is called off before its task exists.',
    prepare: () => host.send({ jsonrpc: '2.0', ...cancel }),
    run() {},
  });
  const namespace = `cancelled-${name}`;
  const logger = pino({ enabled: false });
  const { REDIS_URL: redisUrl, LONGHAUL_DATA_DIR: dataDir } = longhaul.env;
  const options = { redisUrl: redisUrl!, dataDir, secret: SECRET, namespace, logger };
  const server = await createServer({ ...options, tools: [tool] });
  await using _closing = { [Symbol.asyncDispose]: () => server.close() };
  const application = new McpServer({ name: 'application', version: '0' });
  server.registerOn(application, { owner: 'ada' });
  await application.connect(transport);

  await host.send({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, ...more } });
  const { client: redis } = longhaul.redis;
  const key = await until(async () => (await redis.keys(`{${namespace}}:task:*`))[0]);
  const outcome = await until(async () => JSON.parse((await redis.hget(key, 'record'))!).outcome);
  expect(outcome).toBe('cancelled');
});

test.concurrent('a stall is told to those who poll, wait or only listen', async () => {
  const session = await Wire2025.connect(client.url);
  const taskId = await session.create('once', { steps: [{ progress: [1, 4] }, { gate: 'never' }] });
  await client.until(taskId, ({ statusMessage }) => statusMessage === '1 of 4 (25%)');
  await longhaul.amend(taskId, (record) => {
    record.lock.since = record.progress.movedAt = Date.now() - 29_000;
  });
  const stalled = ({ statusMessage }: any) =>
    statusMessage.startsWith('1 of 4 (25%), no progress for');
  const [listening, stream] = [await client.listen(taskId), await session.stream()];
  const handle = await client.call('wait_task', { taskId, seconds: 1.1 });
  expect(stalled(handle.structuredContent)).toBe(true);
  await listening.next('notifications/tasks', stalled);
  await stream.next('notifications/tasks/status', stalled);
  expect((await client.get(taskId))._meta['longhaul/progress'].stalledMs).toBeGreaterThan(30_000);
});

test.concurrent('a report that repeats the count is no progress', async () => {
  const steps = [{ progress: [1, 4] }, { gate: 'self' }, { progress: [1, 4, 'again'] }];
  const taskId = await client.create('once', { steps }, keyed('repeat'));
  const { movedAt } = await until(async () => (await longhaul.record(taskId)).progress);
  longhaul.openGate(taskId);
  expect((await longhaul.reaches(taskId, 'done')).progress).toMatchObject({
    movedAt,
    message: expect.any(String),
  });
});

test.concurrent(
  'blank optional arguments reach a worker, or a built-in tool, as absent',
  async () => {
    expect((await client.call('once', { steps: null, cleanup: '' })).content).toEqual([]);
    const upload = await client.call('create_upload', { name: 'a', size: null, sha256: '' });
    expect(upload.structuredContent).toHaveProperty('url');
    const list = await client.call('list_tasks', { cursor: null, status: '', parent: '' });
    expect(list.structuredContent).toHaveProperty('tasks');
  },
);

test.concurrent(
  'an error that answers no request has no id, so that SDK 1.x can read it',
  async () => {
    const reply = await client.http('POST', '{"jsonrpc":');
    await reply.ended;
    expect(JSONRPCMessageSchema.parse(reply.messages[0])).not.toHaveProperty('id');
  },
);

test.concurrent.each([
  ['longhaul/startat', 'Did you mean "longhaul/startAt"?'],
  ['Longhaul/idempotency_key', 'Did you mean "longhaul/idempotencyKey"?'],
  ['longhaul/priority', 'Leave it out.'],
])('a call with %s in _meta is refused', async (key, advice) => {
  const call = (name: string) => client.call('echo', { text: 'x' }, { _meta: { [name]: 'x' } });
  await expect(call(key)).rejects.toThrow(advice);
  await expect(call('other/key')).resolves.toMatchObject({ structuredContent: { text: 'x' } });
});

test.concurrent(
  'a computed default is one value for a task, and its key still matches',
  async () => {
    const stamp = async (key: string) => (await client.call('stamp', {}, keyed(key))).taskId;
    const taskId = await stamp('stamp');
    expect(await stamp('stamp')).toBe(taskId);
    const resultOf = async (id: string) =>
      (await until(async () => (await client.request('tasks/get', { taskId: id })).result))
        .structuredContent;
    const { id, prepared } = await resultOf(taskId);
    expect(id).toBe(prepared);
    expect((await resultOf(await stamp('other stamp'))).id).not.toBe(id);
  },
);

test.concurrent.each([
  ['echo', { text: 'x', Text: 'y' }, 'Did you mean "text"?'],
  ['list_files', { curser: 'x' }, 'Did you mean "cursor"?'],
  ['wait_task', { taskId: 'x', second: 1 }, 'Did you mean "seconds"?'],
])('%s refuses an undeclared argument', async (name, args, advice) => {
  const { isError, content } = await client.call(name, args);
  expect([isError, content[0].text]).toEqual([true, expect.stringContaining(advice)]);
});

test.concurrent.each([
  ['an earlier release', undefined, false],
  ['this release', true, true],
] as const)('a task of %s passes its child an undeclared argument', async (_, strict, refused) => {
  const steps = [{ ask: 'go' }, { call: ['child', 'echo', { text: 'x', extra: 1 }] }];
  const { taskId } = await client.call('resumable', { steps });
  await until(async () => (await longhaul.record(taskId)).state === 'parked');
  const [redis, key] = [longhaul.redis.client, longhaul.key(`task:${taskId}`)];
  const seal = new TaskSeal(new Keyring([SECRET]), taskId);
  const input = seal.open('input', (await redis.hget(key, 'input')) as never);
  expect(input.strict).toBe(true);
  await redis.hset(key, 'input', seal.seal('input', { ...input, strict }));
  await client.request('tasks/update', { taskId, inputResponses: { go: { action: 'decline' } } });
  const result = await until(async () => (await client.request('tasks/get', { taskId })).result);
  expect(result.isError ?? false).toBe(refused);
});

import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { type Reply, Wire2025 } from '../../support/wire.js';

const STATUS = 'notifications/tasks/status';
const DAY = 86_400_000;
const GATED = { steps: [{ gate: 'self' }] };
const TASKS = { list: {}, cancel: {}, requests: { elicitation: { create: {} } } };
const VSCODE = {
  roots: { listChanged: true },
  elicitation: { form: {}, url: {} },
  tasks: TASKS,
  extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } },
};

let longhaul: Deployment;
beforeAll(async () => {
  longhaul = await deploy({ env: { LONGHAUL_CONCURRENCY: '32' } });
});
afterAll(() => longhaul.close());

const connect = (capabilities: object = VSCODE) =>
  Wire2025.connect(longhaul.frontEnds[0]!.url, { capabilities });
const firstPoll = async (client: Wire2025) =>
  (await client.call('echo', { text: '' }, { task: {} })).task.pollInterval;
const expectTold = (stream: Reply, taskId: string, status: string, times = 1) =>
  until(
    () =>
      stream.of(STATUS).filter(({ params }) => params.taskId === taskId && params.status === status)
        .length >= times,
  );

describe.concurrent('VS Code', () => {
  test('is told to poll rarely, but only while its stream is open', async () => {
    const client = await connect();
    expect(await firstPoll(client)).toBe(1000);
    const stream = await client.stream();
    await until(async () => (await firstPoll(client)) === 30_000);
    stream.abort();
    await until(async () => (await firstPoll(client)) === 1000, 'the usual interval', 20_000);
  });

  test('is not confused with another client that has tasks', async () => {
    const client = await connect({ roots: { listChanged: true }, tasks: TASKS });
    const stream = await client.stream();
    await expectTold(stream, await client.create('echo', { text: '' }), 'completed');
    expect(await firstPoll(client)).toBe(1000);
  });

  test('hears again and again of an idle task on a resumed stream, and of an ending that it missed', async () => {
    const client = await connect();
    const first = await client.stream();
    const idle = await client.create('once', GATED);
    await first.next(STATUS, ({ statusMessage }) => statusMessage === 'Running.');
    const ending = await client.create('once', GATED);
    await expectTold(first, ending, 'working');
    first.abort();
    longhaul.openGate(ending);
    await longhaul.reaches(ending, 'done');

    const second = await client.stream(first.lastEventId);
    await expectTold(second, ending, 'completed');
    await expectTold(second, idle, 'working', 2);
    await client.cancel(idle);
  });

  test("hears twice of a quick task's ending, which may overtake the reply", async () => {
    const client = await connect();
    const stream = await client.stream();
    await expectTold(stream, await client.create('echo', { text: '' }), 'completed', 2);
  });

  test("hears of an earlier session's task once a call names it", async () => {
    const taskId = await (await connect()).create('once', GATED);
    const client = await connect();
    const stream = await client.stream();
    await client.call('wait_task', { taskId, seconds: 0 });
    await expectTold(stream, taskId, 'working');
    await client.cancel(taskId);

    const params = { name: 'wait_task', arguments: { taskId } };
    await expectTold(await (await connect()).start('tools/call', params), taskId, 'cancelled');
  });

  test.each([
    ['Visual Studio Code - Insiders/1.115.0', 204],
    ['code-server/1.114.0', 204],
    ['node', 405],
  ])('as %s gets %d for a stream with no session', async (agent, status) => {
    const headers = { 'user-agent': agent, accept: 'text/event-stream' };
    expect((await fetch(longhaul.frontEnds[0]!.url, { headers })).status).toBe(status);
  });
});

test('a TTL fits a timer until the task nears that age, and always in a question', async () => {
  const client = await connect();
  const task = { ttl: 30 * DAY };
  const taskId = await client.create('resumable', { steps: [{ ask: 'name' }] }, { task });
  await longhaul.reaches(taskId, 'parked');
  expect((await client.get(taskId)).ttl).toBe(2 ** 31 - 1);

  await longhaul.amend(taskId, (record) => (record.createdAt -= 24 * DAY));
  expect((await client.get(taskId)).ttl).toBe(55 * DAY);
  const question = await (await client.stream()).next('elicitation/create');
  expect(question.params.task.ttl).toBe(2 ** 31 - 1);
});

describe.concurrent("a failed task's status message", () => {
  const NEXT = 'Deal with the cause before calling the tool again.';
  const raw = (text: string, diagnostics?: object) => ({
    raw: {
      isError: true,
      content: [{ type: 'text', text }],
      ...(diagnostics && { structuredContent: { diagnostics } }),
    },
  });

  test.each([
    ['diagnostics', raw('{"a":1}', { message: 'No room', nextStep: 'Wait.' }), 'No room. Wait.'],
    ['plain text', raw('[db] It broke.\nBadly'), `[db] It broke. Badly. ${NEXT}`],
    ['no text', raw(''), `The tool reported an error. ${NEXT}`],
    [
      'JSON',
      raw('[{"code":7,"why":"full"}]'),
      `The tool reported an error. code: 7, why: full. ${NEXT}`,
    ],
    ['a long cause', { toolError: 'x'.repeat(5000) }, `${'x'.repeat(948)}… ${NEXT}`],
  ])('is a cause and a next step for a tool error with %s', async (_, step, message) => {
    const client = await connect({});
    const task = await client.ended(await client.create('once', { steps: [step] }));
    expect(task).toMatchObject({ status: 'failed', statusMessage: message });
  });

  test('has the next step once, as has the error', async () => {
    const client = await connect({});
    const taskId = await client.create('once', { steps: [{ throw: 'x' }] });
    const { statusMessage: message } = await client.ended(taskId);
    expect(message.match(/Do NOT repeat/g)).toHaveLength(1);
    await expect(client.request('tasks/result', { taskId })).rejects.toMatchObject({ message });
  });
});

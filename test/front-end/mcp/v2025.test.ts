import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { type Reply, Wire2025 } from '../../support/wire.js';

const STATUS = 'notifications/tasks/status';
const RELATED = 'io.modelcontextprotocol/related-task';
const ADA = { action: 'accept', content: { value: 'Ada' } };

let longhaul: Deployment;
beforeAll(async () => {
  longhaul = await deploy({ frontEnds: 2, env: { LONGHAUL_CONCURRENCY: '32' } });
});
afterAll(() => longhaul.close());

/** One session, at each of the two replicas. */
async function connect(options = {}) {
  const a = await Wire2025.connect(longhaul.frontEnds[0]!.url, options);
  return [a, a.at(longhaul.frontEnds[1]!.url)] as const;
}
const told = (stream: Reply, taskId: string, status: string) =>
  stream.next(STATUS, (task) => task.taskId === taskId && task.status === status);

describe.concurrent('creating', () => {
  test('a forbidden tool called as a task, or a required one called plainly, is -32601', async () => {
    const [client] = await connect();
    await expect(client.create('forbidden')).rejects.toMatchObject({ code: -32601 });
    await expect(client.create('list_tasks')).rejects.toMatchObject({ code: -32601 });
    await expect(client.call('required')).rejects.toMatchObject({ code: -32601 });
    await expect(client.create('nope')).rejects.toMatchObject({ code: -32602 });
  });

  test('the reply has something for the model to say meanwhile', async () => {
    const [client] = await connect();
    const { task, _meta } = await client.call('echo', { text: 'x' }, { task: {} });
    expect(task).toMatchObject({ status: 'working', statusMessage: 'Queued.', pollInterval: 1000 });
    expect(_meta['io.modelcontextprotocol/model-immediate-response']).toContain(task.taskId);
  });

  test.each([
    [60_000, 60_000],
    [0, 1000],
    [1e300, 30 * 86_400_000],
  ])('task.ttl %d asks for a retention of %d', async (ttl, retention) => {
    const [client] = await connect();
    const { task } = await client.call('echo', { text: 'x' }, { task: { ttl } });
    expect((await longhaul.record(task.taskId)).retention).toBe(retention);
    expect(task.ttl).toBe(Math.min(86_400_000 + retention, 2 ** 31 - 1));
  });
});

describe.concurrent('the GET stream', () => {
  test('on one replica carries, in order, each whole state of a task made on another', async () => {
    const [a, b] = await connect();
    const stream = await a.stream();
    const steps = [{ count: { to: 3, every: 5 } }];
    const taskId = await b.create('once', { steps }, { _meta: { progressToken: 'tok' } });
    const { params: last } = await told(stream, taskId, 'completed');

    expect(last).toEqual({ ...(await a.get(taskId)), pollInterval: last.pollInterval });
    expect(stream.of(STATUS).map(({ params }) => params.statusMessage)).toEqual([
      'Running.',
      '1 of 3 (33%)',
      '2 of 3 (66%)',
      '3 of 3 (100%)',
      'Completed.',
    ]);
    expect(stream.of('notifications/progress').map(({ params }) => params)).toMatchObject(
      [1, 2, 3].map((progress) => ({
        progressToken: 'tok',
        progress,
        total: 3,
        _meta: { [RELATED]: { taskId } },
      })),
    );
  });

  test('sends only rising progress, even when the work starts again', async () => {
    const [client] = await connect();
    const stream = await client.stream();
    const steps = [
      { early: [1, { progress: [5] }, { later: 0 }] },
      ...[1, 5, 6].map((n) => ({ progress: [n] })),
    ];
    await told(
      stream,
      await client.create('resumable', { steps }, { _meta: { progressToken: 1 } }),
      'completed',
    );
    expect(stream.of('notifications/progress').map(({ params }) => params.progress)).toEqual([
      5, 6,
    ]);
  });

  test('resumes on another replica with the latest state of what changed meanwhile', async () => {
    const [a, b] = await connect();
    const first = await a.stream();
    const seen = await a.create('echo', { text: 'x' });
    await told(first, seen, 'completed');
    const missed = await Promise.all(
      [1, 2].map(() => a.create('once', { steps: [{ gate: 'self' }] })),
    );
    for (const taskId of missed) await first.next(STATUS, (task) => task.taskId === taskId);
    first.abort();
    for (const taskId of missed) longhaul.openGate(taskId);
    for (const taskId of missed) await a.ended(taskId);

    const second = await b.stream(first.lastEventId);
    for (const taskId of missed) await told(second, taskId, 'completed');
    expect(second.of(STATUS)).toHaveLength(2);
  });

  test('tells a session nothing of tasks that it neither made nor polls', async () => {
    const [[mine], [theirs]] = [await connect(), await connect()];
    const stream = await mine.stream();
    await theirs.ended(await theirs.create('echo', { text: 'x' }));
    const taskId = await mine.create('echo', { text: 'x' });
    await told(stream, taskId, 'completed');
    expect(new Set(stream.of(STATUS).map(({ params }) => params.taskId))).toEqual(
      new Set([taskId]),
    );
  });

  test('ends when the session opens another, or is deleted', async () => {
    const [a, b] = await connect();
    const first = await a.stream();
    const second = await b.stream();
    await first.ended;
    expect((await a.http('DELETE', undefined)).http.status).toBe(200);
    await second.ended;
    await expect(b.request('ping')).rejects.toMatchObject({ status: 404 });
  });
});

describe.concurrent('tasks/result', () => {
  test('blocks until the end, and is tied to its task', async () => {
    const [a, b] = await connect();
    const taskId = await a.create('once', { steps: [{ gate: 'self' }, { value: 'late' }] });
    const reply = await b.start('tasks/result', { taskId });
    await longhaul.effect(taskId, 'started');
    expect(reply.messages).toEqual([]);
    longhaul.openGate(taskId);
    expect(await reply.result()).toEqual({
      content: [{ type: 'text', text: 'late' }],
      _meta: { [RELATED]: { taskId } },
    });
  });

  test('when cancelled, ends only the wait', async () => {
    const [a, b] = await connect();
    const taskId = await a.create('once', { steps: [{ gate: 'self' }] });
    const reply = await a.start('tasks/result', { taskId }, 'waiting');
    await b.notify('notifications/cancelled', { requestId: 'waiting' });
    await expect(reply.result()).rejects.toMatchObject({ code: -32800 });
    longhaul.openGate(taskId);
    expect((await a.ended(taskId)).status).toBe('completed');
  });

  test('a tool error makes the task failed, with the reason in its status message', async () => {
    const [client] = await connect();
    const taskId = await client.create('once', { steps: [{ toolError: 'The disk is full.' }] });
    expect(await client.ended(taskId)).toMatchObject({
      status: 'failed',
      statusMessage: expect.stringContaining('The disk is full.'),
    });
    expect((await client.request('tasks/result', { taskId })).isError).toBe(true);
  });
});

describe.concurrent('questions', () => {
  test('are asked on the GET stream of a client that only polls, and answered at any replica', async () => {
    const [a, b] = await connect();
    const stream = await a.stream();
    const taskId = await a.create('resumable', { steps: [{ ask: 'name' }] });
    const request = await stream.next('elicitation/create');
    expect(request.params).toMatchObject({
      message: 'What is name?',
      _meta: { [RELATED]: { taskId } },
    });
    expect((await b.respond(request, ADA)).http.status).toBe(202);
    expect((await a.request('tasks/result', { taskId })).structuredContent).toEqual(ADA);
  });

  test('stay open after a bad answer, and are asked again', async () => {
    const [a, b] = await connect();
    const stream = await a.stream();
    const taskId = await a.create('resumable', { steps: [{ ask: 'name' }] });
    const first = await stream.next('elicitation/create');
    const refusal = await b.respond(first, { action: 'accept', content: { value: 5 } });
    await expect(refusal.result()).rejects.toMatchObject({ code: -32602 });
    const second = await until(() => stream.of('elicitation/create')[1]);
    expect(second.id).not.toBe(first.id);
    await b.respond(second, ADA);
    expect((await a.ended(taskId)).status).toBe('completed');
  });

  test('count as dismissed when the client replies with an error', async () => {
    const [client] = await connect();
    const stream = await client.stream();
    const taskId = await client.create('once', { steps: [{ ask: 'name' }] });
    const { id } = await stream.next('elicitation/create');
    await client.http('POST', { jsonrpc: '2.0', id, error: { code: -1, message: 'No.' } });
    expect((await client.request('tasks/result', { taskId })).structuredContent).toEqual({
      action: 'cancel',
    });
  });

  test('are withdrawn when their task is cancelled; a URL question has its elicitationId', async () => {
    const [client] = await connect();
    const stream = await client.stream();
    const taskId = await client.create('resumable', {
      steps: [{ ask: { key: 'login', url: 'https://example.com/' } }],
    });
    const { id, params } = await stream.next('elicitation/create');
    expect(params).toMatchObject({
      mode: 'url',
      url: 'https://example.com/',
      elicitationId: expect.any(String),
    });
    await client.cancel(taskId);
    expect((await stream.next('notifications/cancelled')).params).toMatchObject({
      requestId: id,
      _meta: { [RELATED]: { taskId } },
    });
  });

  test('move to a resumed stream, though the lost one still looks alive', async () => {
    const [a, b] = await connect();
    const taskId = await a.create('resumable', { steps: [{ ask: 'name' }] });
    const lost = await a.start('tasks/result', { taskId });
    await lost.next('elicitation/create');
    const resumed = await b.stream(lost.lastEventId);
    await b.respond(await resumed.next('elicitation/create'), ADA);
    expect((await resumed.result()).structuredContent).toEqual(ADA);
    await lost.ended;
    expect(lost.messages).toHaveLength(1);
  });

  test('reach a new session that repeats the call with its idempotency key', async () => {
    const [[old], [client]] = [await connect(), await connect()];
    const args = { steps: [{ ask: 'name' }] };
    const keyed = { _meta: { 'longhaul/idempotencyKey': 'repeated' } };
    const taskId = await old.create('resumable', args, keyed);
    const stream = await client.stream();
    expect(await client.create('resumable', args, keyed)).toBe(taskId);
    await client.respond(await stream.next('elicitation/create'), ADA);
    await told(stream, taskId, 'completed');
  });

  test('from prepare are asked on the call, and answered at any replica', async () => {
    const [a, b] = await connect();
    const reply = await a.start('tools/call', { name: 'prepared', task: {} });
    await b.respond(await reply.next('elicitation/create'), ADA);
    await b.respond(
      await reply.next('elicitation/create', ({ message }) => message === 'After Ada?'),
      { action: 'decline' },
    );
    const { taskId } = (await reply.result()).task;
    expect((await a.request('tasks/result', { taskId })).structuredContent).toEqual({
      prepared: ['Ada', 'decline'],
    });
  });
});

describe.concurrent('other sessions and listing', () => {
  test("a new session sees, follows and cancels the old one's tasks", async () => {
    const [old] = await connect();
    const taskId = await old.create('resumable', { steps: [{ ask: 'name' }, { gate: 'never' }] });
    await old.asking(taskId);
    await old.http('DELETE', undefined);

    const [client, elsewhere] = await connect();
    const stream = await client.stream();
    expect((await elsewhere.get(taskId)).status).toBe('input_required');
    await client.respond(await stream.next('elicitation/create'), ADA);
    expect(await client.cancel(taskId)).toMatchObject({ taskId, status: 'cancelled' });
    await told(stream, taskId, 'cancelled');
    await expect(client.cancel(taskId)).rejects.toMatchObject({ code: -32602 });
    await expect(client.request('tasks/result', { taskId })).rejects.toMatchObject({
      data: { outcome: 'cancelled' },
    });
  });

  test('tasks/list is paged, stable while tasks come and go, and has no results', async () => {
    const [a, b] = await connect();
    const made: string[] = [];
    for (let index = 0; index < 120; index++) {
      const taskId = await a.create(
        'echo',
        { text: 'listed' },
        { task: { ttl: index % 4 ? 600_000 : 0 } },
      );
      if (index % 4) made.push(taskId);
    }
    const listed = [];
    let pages = 0;
    for (let cursor; pages === 0 || cursor; pages++) {
      const page: any = await (pages % 2 ? a : b).request('tasks/list', { cursor });
      listed.push(...page.tasks);
      cursor = page.nextCursor;
      await a.create('echo', { text: 'newer' });
    }
    expect(pages).toBeGreaterThan(1);
    expect(listed.map(({ taskId }) => taskId).filter((id) => made.includes(id))).toEqual(
      made.toReversed(),
    );
    expect(JSON.stringify(listed)).not.toContain('listed');
    await expect(a.request('tasks/list', { cursor: 'nonsense' })).rejects.toMatchObject({
      code: -32602,
    });
  });
});

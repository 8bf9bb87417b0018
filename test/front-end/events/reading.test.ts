// Events by poll and by stream.
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { MAX_EVENTS } from '../../../src/task/event.js';
import { countCommands } from '../../support/commands-sent.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { EVENTS, Wire2026 } from '../../support/wire.js';
import { calling, script } from '../../worker/waits/workflows.js';

const OWNERS = ['ada', 'bob', 'cy', 'di', 'ed', 'flo', 'gus', 'hal', 'ida', 'jo'];
const ENDED = 'task.ended';
const ASKED = 'task.input_required';

let longhaul: Deployment;
beforeAll(async () => {
  const env = { LONGHAUL_TOKENS: OWNERS.map((owner) => `${owner}:${owner}`).join() };
  longhaul = await deploy({ env });
});
afterAll(() => longhaul.close());

const as = (token: string) => new Wire2026(longhaul.url, { token });

/** Polls once, and returns the function that polls on from there. */
async function poller(client: Wire2026, name: string, args = {}) {
  let cursor: string | null = null;
  const poll = async (more = {}) => {
    const page = await client.request('events/poll', { name, arguments: args, cursor, ...more });
    cursor = page.cursor;
    return page;
  };
  expect((await poll()).events).toEqual([]);
  return poll;
}

const dataOf = ({ events }: any) => events.map(({ data }: any) => data);
const idsOf = (page: any) => dataOf(page).map(({ taskId }: any) => taskId);

test('the extension and its two events are offered', async () => {
  const client = as('ada');
  expect((await client.request('server/discover')).capabilities.extensions[EVENTS]).toEqual({});
  expect((await client.request('events/list')).events).toMatchObject(
    [ENDED, ASKED].map((name) => ({ name, delivery: ['poll', 'push', 'webhook'] })),
  );
});

describe('a poll', () => {
  test("gives each ending once, in order, with no result and none of a child's", async () => {
    const client = as('ada');
    await client.run('echo', { text: 'earlier' });
    const [all, ofEcho] = [
      await poller(client, ENDED),
      await poller(client, ENDED, { tool: 'echo' }),
    ];
    const echo = await client.run('echo', { text: 'private' });
    const parent = await client.run('resumable', script(calling('once', { value: 1 })));
    const failed = await client.run('once', script({ toolError: 'private' }));
    const cancelled = await client.create('once', script({ gate: 'never' }));
    await client.cancel(cancelled);

    const first = await all({ maxEvents: 1 });
    expect(first).toMatchObject({ hasMore: true, truncated: false });
    expect([...dataOf(first), ...dataOf(await all())]).toEqual([
      { taskId: echo.taskId, tool: 'echo', status: 'completed', outcome: 'succeeded' },
      { taskId: parent.taskId, tool: 'resumable', status: 'completed', outcome: 'succeeded' },
      { taskId: failed.taskId, tool: 'once', status: 'failed', outcome: 'tool_error' },
      { taskId: cancelled, tool: 'once', status: 'cancelled', outcome: 'cancelled' },
    ]);
    expect(await all()).toMatchObject({ events: [], hasMore: false, truncated: false });
    expect((await ofEcho()).events).toEqual(first.events);
    expect(await longhaul.redis.client.pttl(longhaul.key('events:ada'))).toBeGreaterThan(0);
  });

  test('gives an event for each new question', async () => {
    const client = as('bob');
    const poll = await poller(client, ASKED);
    const taskId = await client.create('resumable', script({ ask: 'a' }, { ask: 'b' }));
    await client.asking(taskId);
    const late = await poller(client, ASKED, { taskId });
    await client.answer(taskId, { a: { value: 'x' } });
    await client.until(taskId, ({ inputRequests }) => inputRequests?.b);
    const { events } = await poll();
    const data = { taskId, tool: 'resumable', status: 'input_required' };
    expect(events).toMatchObject([{ name: ASKED, data }, { data }]);
    expect(events[0].eventId).not.toBe(events[1].eventId);
    expect((await late()).events).toEqual([events[1]]);
    expect((await late()).events).toEqual([]);
  });

  test('that names a task which has just ended gets that ending, once', async () => {
    const client = as('cy');
    const all = await poller(client, ENDED);
    const { taskId } = await client.run('echo', { text: '' });
    const poll = await poller(client, ENDED, { taskId });
    const [{ eventId, data }] = (await all()).events;
    expect((await poll()).events).toMatchObject([{ eventId, data }]);
    expect((await poll()).events).toEqual([]);
  });

  test("never shows another owner's tasks, even with that owner's cursor", async () => {
    const [owner, other] = [as('di'), as('ed')];
    const { cursor } = await owner.request('events/poll', { name: ENDED });
    const { taskId } = await owner.run('echo', { text: '' });
    const poll = (client: Wire2026, more: object) =>
      client.request('events/poll', { name: ENDED, ...more });
    expect(idsOf(await poll(owner, { cursor }))).toEqual([taskId]);
    expect(idsOf(await poll(other, { cursor }))).toEqual([]);
    expect(idsOf(await poll(other, { cursor, arguments: { taskId } }))).toEqual([]);
    const [theirs, unknown] = await Promise.all(
      [taskId, '0'.repeat(32)].map((id) =>
        poll(other, { arguments: { taskId: id } }).catch(({ code, message }) => [code, message]),
      ),
    );
    expect(theirs).toEqual([-32602, unknown[1]]);
  });

  test('is truncated if the log has dropped what followed its cursor', async () => {
    const client = as('flo');
    const poll = await poller(client, ENDED);
    const log = longhaul.key('events:flo');
    const fill = `for i = 1, ARGV[1] do
      redis.call('XADD', KEYS[1], '*', 'task', 'x', 'tool', 'x', 'outcome', 'failed', 'ordinal', 1) end`;
    await longhaul.redis.client.eval(fill, 1, log, MAX_EVENTS + 500);
    await client.run('echo', { text: '' });
    expect(await longhaul.redis.client.xlen(log)).toBeLessThanOrEqual(MAX_EVENTS + 100);
    expect(await poll()).toMatchObject({ truncated: true, hasMore: true });
    expect(await poll()).toMatchObject({ truncated: false, hasMore: true });
  });

  test('is truncated if its cursor is older than the log, or than maxAgeMs', async () => {
    const client = as('gus');
    const old = { name: ENDED, cursor: `${Date.now() - 2 * 86_400_000}-0-0` };
    const fresh = await client.request('events/poll', old);
    expect(fresh.truncated).toBe(true);
    const { taskId } = await client.run('echo', { text: '' });
    expect(await client.request('events/poll', old)).toMatchObject({
      truncated: true,
      events: [{ data: { taskId } }],
    });
    const since = (maxAgeMs: number) =>
      client.request('events/poll', { name: ENDED, cursor: fresh.cursor, maxAgeMs });
    expect(await since(600_000)).toMatchObject({ truncated: false, events: [{}] });
    expect(await since(0)).toMatchObject({ truncated: true, events: [] });
  });

  test.each([
    [{ name: 'task.started' }, -32023, 'task.ended or task.input_required'],
    [{ name: ENDED, arguments: { task: 'x' } }, -32602, '"arguments"'],
    [{ name: ENDED, arguments: { tool: 'ecko' } }, -32602, 'ecko'],
    [{ name: ENDED, cursor: '5' }, -32602, '"cursor"'],
    [{ name: ENDED, maxEvents: 0 }, -32602, '"maxEvents"'],
  ])('refuses %j', async (params, code, text) => {
    await expect(as('ada').request('events/poll', params)).rejects.toMatchObject({
      code,
      message: expect.stringContaining(text),
    });
  });

  test('takes any cursor, or refuses it as invalid', async () => {
    const cursors = fc.oneof(fc.string(), fc.stringMatching(/^\d{1,16}-\d{1,11}-\d{1,11}$/));
    const polled = fc.asyncProperty(cursors, async (cursor) => {
      const reply = await as('ada')
        .request('events/poll', { name: ENDED, cursor })
        .catch(({ code }) => code);
      expect(reply === -32602 || /^\d+-\d+-\d+$/.test(reply.cursor)).toBe(true);
    });
    await fc.assert(polled, { seed: 1, numRuns: 25 });
  });
});

test('a stream sends events and heartbeats, and resumes from its cursor', async () => {
  const client = as('hal');
  const stream = await client.start('events/stream', { name: ENDED, heartbeatMs: 1 }, 'mine');
  expect((await stream.next('notifications/events/active')).params).toMatchObject({
    truncated: false,
    heartbeatMs: 1000,
    _meta: { 'io.modelcontextprotocol/subscriptionId': 'mine' },
  });
  await as('ed').run('echo', { text: '' });
  const first = await client.run('echo', { text: '' });
  const { params: event } = await stream.next('notifications/events/event');
  expect(event.data.taskId).toBe(first.taskId);
  await stream.next('notifications/events/heartbeat', ({ cursor }) => cursor === event.cursor);
  stream.abort();

  const second = await client.run('echo', { text: '' });
  const resumed = await client.start('events/stream', { name: ENDED, cursor: event.cursor });
  expect((await resumed.next('notifications/events/event')).params.data.taskId).toBe(second.taskId);
  resumed.abort();
});

test("an owner's streams share one read of the log, and each gets what a poll would", async () => {
  const client = as('ida');
  const taskId = await client.create('resumable', script({ gate: 'self' }, { ask: 'name' }));
  const filters = [ENDED, ASKED].flatMap((name) =>
    [{}, { tool: 'resumable' }, { taskId }].map((args) => ({ name, arguments: args })),
  );
  const streams = await Promise.all(
    Array.from({ length: 60 }, async (_, at) => {
      const params = filters[at % filters.length]!;
      const stream = await client.start('events/stream', params);
      return { stream, params, ...(await stream.next('notifications/events/active')).params };
    }),
  );
  const stop = await countCommands(longhaul.redis);
  for (let task = 0; task < 3; task++) await client.run('echo', { text: '' });
  longhaul.openGate(taskId);
  await streams[3]!.stream.next('notifications/events/event');
  await client.answer(taskId, { name: { value: 'Ada' } });
  await streams[2]!.stream.next('notifications/events/event');
  // A read takes four commands and its own EVALSHA. Of the five events, some are published twice.
  expect((await stop())['read-events']).toBeLessThanOrEqual(5 * 10);

  for (const { stream, params, cursor } of streams.slice(-filters.length)) {
    let from = cursor;
    const { events } = await client.request('events/poll', { ...params, cursor });
    expect(events.length).toBeGreaterThan(0);
    for (const event of events) {
      const same = ({ eventId }: any) => eventId === event.eventId;
      const sent = (await stream.next('notifications/events/event', same)).params;
      expect(sent).toMatchObject(event);
      from = sent.cursor;
    }
    expect((await client.request('events/poll', { ...params, cursor: from })).events).toEqual([]);
    expect(stream.of('notifications/events/event')).toHaveLength(events.length);
  }
  for (const { stream } of streams) stream.abort();
});

test('a stream misses nothing of a burst that is longer than a page, and repeats nothing', async () => {
  const client = as('jo');
  const stream = await client.start('events/stream', { name: ENDED });
  await stream.next('notifications/events/active');
  const fill = `for i = 1, 1500 do redis.call('XADD', KEYS[1], '*',
    'task', i, 'tool', 'x', 'outcome', 'failed', 'ordinal', 1) end`;
  await longhaul.redis.client.eval(fill, 1, longhaul.key('events:jo'));
  const { taskId } = await client.run('echo', { text: '' });
  await stream.next('notifications/events/event', ({ data }) => data.taskId === taskId);
  expect(
    stream.of('notifications/events/event').map(({ params }: any) => params.data.taskId),
  ).toEqual([...Array.from({ length: 1500 }, (_, at) => `${at + 1}`), taskId]);
  stream.abort();
});

test('an anonymous caller must name a task, and has no webhooks', async () => {
  await using open = await deploy({
    env: { LONGHAUL_ALLOW_ANONYMOUS: 'yes', LONGHAUL_TRUSTED_PROXIES: '127.0.0.1' },
  });
  const client = new Wire2026(open.url, { headers: { 'x-forwarded-for': '192.0.2.1' } });
  const [listed] = (await client.request('events/list')).events;
  expect(listed).toMatchObject({
    delivery: ['poll', 'push'],
    inputSchema: { required: ['taskId'] },
  });
  const forbidden = { code: -32024 };
  for (const method of ['events/poll', 'events/stream'])
    await expect(client.request(method, { name: ENDED })).rejects.toMatchObject(forbidden);

  const taskId = await client.create('once', script({ gate: 'self' }));
  const params = { name: ENDED, arguments: { taskId } };
  await expect(client.request('events/subscribe', params)).rejects.toMatchObject(forbidden);
  const stream = await client.start('events/stream', params);
  await client.run('echo', { text: '' });
  open.openGate(taskId);
  expect((await stream.next('notifications/events/event')).params.data.taskId).toBe(taskId);
  stream.abort();
});

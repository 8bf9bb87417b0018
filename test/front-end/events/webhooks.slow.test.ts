import { generateWebhookSecret } from '@modelcontextprotocol/client/ext/events';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { MAX_EVENTS } from '../../../src/task/event.js';
import { deploy, type Deployment, SECRET } from '../../support/deployment.js';
import { readKeyspace } from '../../support/keyspace.js';
import { ALLOW_RECEIVER, serveFetch, startReceiver } from '../../support/receiver.js';
import { until } from '../../support/until.js';
import { TASKS, Wire2025, Wire2026 } from '../../support/wire.js';
import { script } from '../../worker/waits/workflows.js';

const ENDED = 'task.ended';
const OWNERS = Array.from({ length: 30 }, (_, index) => `owner${index}`);

let longhaul: Deployment;
beforeAll(async () => {
  const LONGHAUL_TOKENS = OWNERS.map((owner) => `${owner}:${owner}`).join();
  const env = { ...ALLOW_RECEIVER, LONGHAUL_TOKENS, LONGHAUL_MAX_WEBHOOKS_PER_OWNER: '3' };
  longhaul = await deploy({ frontEnds: 2, env });
});
afterAll(() => longhaul.close());

let owners = 0;
const newOwner = (options = {}) =>
  new Wire2026(longhaul.url, { token: OWNERS[owners++]!, ...options });
const echo = async (client: Wire2026) => (await client.run('echo', { text: '' })).taskId as string;
const about = (taskId: string) => (message: any) => message.body.data?.taskId === taskId;
const stored = async (id: string, on = longhaul) =>
  JSON.parse((await on.redis.client.hget(on.key(`webhook:${id}`), 'json')) ?? 'null');
const finished = (id: string) =>
  until(async () => {
    const { idle, pending } = await stored(id);
    return idle && !pending.length;
  });

/** Ends the backoff of a webhook's deliveries, as the passing of time would. */
async function hurry(id: string) {
  const forward = `local webhook = cjson.decode(redis.call('HGET', KEYS[1], 'json'))
    for _, delivery in ipairs(webhook.pending) do delivery.due = 0 end
    redis.call('HSET', KEYS[1], 'json', cjson.encode(webhook))
    redis.call('ZADD', KEYS[2] .. ':' .. webhook.filter.owner, 0, webhook.id)
    redis.call('ZADD', KEYS[3], 0, webhook.filter.owner)
    redis.call('PUBLISH', KEYS[2], '')`;
  const keys = [
    longhaul.key(`webhook:${id}`),
    longhaul.key('webhooks-due'),
    longhaul.key('webhook-turns'),
  ];
  await longhaul.redis.client.eval(forward, 3, ...keys);
}

describe.concurrent('a webhook', () => {
  test("gets its owner's events, signed, after one challenge for its URL", async () => {
    await using receiver = await startReceiver();
    const client = newOwner();
    const ended = await receiver.subscribe(client, ENDED);
    const asked = await receiver.subscribe(client, 'task.input_required');
    expect(receiver.challenges).toEqual([ended.id]);
    await echo(newOwner());
    const taskId = await client.create('resumable', script({ ask: 'name' }));
    await receiver.next();
    await client.answer(taskId, { name: { value: 'Ada' } });
    const last = await receiver.next(about(taskId), 2);
    expect(receiver.received).toMatchObject([
      { subscriptionId: asked.id, body: { name: 'task.input_required' } },
      { subscriptionId: ended.id, body: { name: ENDED, data: { outcome: 'succeeded' } } },
    ]);
    await finished(ended.id);
    expect(await receiver.subscribe(client, ENDED, { cursor: ended.cursor })).toMatchObject({
      id: ended.id,
      cursor: last.body.cursor,
      deliveryStatus: { active: true, lastError: null, lastDeliveryAt: expect.any(String) },
    });
    const delivered = 'longhaul_webhook_deliveries_total{outcome="delivered"}';
    expect(await longhaul.metric(delivered)).toBeGreaterThanOrEqual(2);
  });

  test('for a task that has just ended gets that ending', async () => {
    await using receiver = await startReceiver();
    const client = newOwner();
    const taskId = await echo(client);
    const { id } = await receiver.subscribe(client, ENDED, { arguments: { taskId } });
    await receiver.next(about(taskId));
    await finished(id);
    await receiver.subscribe(client, ENDED, { arguments: { taskId } });
    expect((await stored(id)).pending).toEqual({});
    expect(receiver.received).toHaveLength(1);
    await expect(
      receiver.subscribe(newOwner(), ENDED, { arguments: { taskId } }),
    ).rejects.toMatchObject({ code: -32602 });
  });

  test('is tried ten times under one id, while later events pass it, and then told of a gap', async () => {
    let failing = '';
    await using receiver = await startReceiver((message) => (about(failing)(message) ? 503 : 200));
    const client = newOwner();
    const { id, cursor } = await receiver.subscribe(client, ENDED);
    longhaul.openGate((failing = await client.create('once', script({ gate: 'self' }))));
    await receiver.next(about(failing), 2);

    // The cursor that comes with a later event must not pass the one that is still owed.
    const later = await receiver.next(about(await echo(client)));
    const replay = await client.request('events/poll', { name: ENDED, cursor: later.body.cursor });
    expect(replay.events[0].data.taskId).toBe(failing);

    await hurry(id);
    await until(async () => (await stored(id)).pending[0].failures === 3);
    expect((await receiver.subscribe(client, ENDED, { cursor })).deliveryStatus).toMatchObject({
      lastError: 'http_5xx',
      failedSince: expect.any(String),
    });
    for (const failures of [3, 4, 5, 6, 7, 8, 9]) {
      await until(async () => (await stored(id)).pending[0].failures === failures);
      await hurry(id);
    }
    await finished(id);
    const attempts = receiver.received.filter(about(failing));
    expect(attempts.map((attempt) => attempt.id)).toEqual(Array(10).fill(attempts[0]!.id));
    expect(receiver.received.at(-1)!.body.type).toBe('gap');
    const abandoned = 'longhaul_webhook_deliveries_total{outcome="abandoned"}';
    expect(await longhaul.metric(abandoned)).toBeGreaterThanOrEqual(1);
    expect(await longhaul.metric('longhaul_webhook_failures_total{reason="http_5xx"}')).toBe(10);
  });

  test('that is down for hours is told of a gap when it is back, and gets the later events', async () => {
    let status = 404;
    await using receiver = await startReceiver(() => status);
    const client = newOwner();
    const { id } = await receiver.subscribe(client, ENDED);
    for (let task = 0; task < 3; task++) await receiver.next(about(await echo(client)));
    await until(async () => {
      await hurry(id);
      const { pending } = await stored(id);
      return pending.every(({ event, failures }: any) => !event && failures > 10);
    });
    const last = await echo(client);
    await receiver.next(about(last));
    const before = receiver.received.length;
    status = 200;
    await hurry(id);
    await finished(id);
    const since = receiver.received.slice(before);
    expect([since.some(about(last)), since.some(({ body }) => body.type === 'gap')]).toEqual([
      true,
      true,
    ]);
  });

  test.for(['3600', new Date(Date.now() + 3_600_000).toUTCString()])(
    'is sent nothing until Retry-After: %s',
    async (wait) => {
      let requests = 0;
      await using signer = await startReceiver();
      await using endpoint = await serveFetch(async (request) => {
        const body: any = await request.json();
        if (body.challenge) return Response.json(body);
        requests++;
        return new Response(null, { status: 429, headers: { 'retry-after': wait } });
      });
      const client = newOwner();
      const delivery = { ...signer.delivery, url: endpoint.url };
      const { id } = await signer.subscribe(client, ENDED, { delivery });
      await echo(client);
      const pausedUntil = await until(async () => (await stored(id)).pausedUntil);
      expect(Math.round((pausedUntil - Date.now()) / 1_200_000)).toBe(3);
      await hurry(id);
      await echo(client);
      await until(async () => (await stored(id)).pending.length === 2);
      const due = longhaul.key(`webhooks-due:${client.options.token}`);
      expect(Number(await longhaul.redis.client.zscore(due, id))).toBe(pausedUntil);
      expect([requests, (await stored(id)).pending[0].due]).toEqual([1, 0]);
    },
  );

  test.for([410, 413])(
    'that answers %i is not sent that event again, but lives on',
    async (status) => {
      await using receiver = await startReceiver(() => status);
      const client = newOwner();
      const { id } = await receiver.subscribe(client, ENDED);
      await receiver.next(about(await echo(client)));
      await finished(id);
      await receiver.next(about(await echo(client)));
      expect(receiver.received).toHaveLength(2);
    },
  );

  test('is not followed through a redirect', async () => {
    await using elsewhere = await startReceiver();
    let redirecting = true;
    await using endpoint = await serveFetch(async (request) =>
      redirecting ? Response.redirect(elsewhere.url, 307) : Response.json(await request.json()),
    );
    const client = newOwner();
    const delivery = { ...elsewhere.delivery, url: endpoint.url };
    const subscribe = () => elsewhere.subscribe(client, ENDED, { delivery });
    await expect(subscribe()).rejects.toMatchObject({ data: { reason: 'challenge_failed' } });
    redirecting = false;
    await subscribe();
    redirecting = true;
    await echo(client);
    await until(async () => (await subscribe()).deliveryStatus.lastError === 'http_4xx');
    expect([elsewhere.challenges, elsewhere.received]).toEqual([[], []]);
  });

  test('that hangs holds up no task and no other webhook', async () => {
    await using hanging = await startReceiver(() => new Promise(() => {}));
    await using sound = await startReceiver();
    const client = newOwner();
    const { id } = await hanging.subscribe(client, ENDED);
    await sound.subscribe(client, ENDED);
    const taskIds = await Promise.all(Array.from({ length: 20 }, () => echo(client)));
    for (const taskId of taskIds) await sound.next(about(taskId));
    await until(() => new Set(hanging.received.map((message) => message.id)).size === 16);
    expect((await stored(id)).pending).toHaveLength(16);
  });

  test('gets nothing once it has expired, and then the rest from its cursor', async () => {
    await using receiver = await startReceiver();
    const client = newOwner();
    const { id, cursor, refreshBefore } = await receiver.subscribe(client, ENDED, { ttlMs: 0 });
    expect(Date.parse(refreshBefore)).toBeLessThan(Date.now() + 2000);
    await until(async () => !(await stored(id)), 'the webhook to expire');
    const missed = await echo(client);
    const unsubscribe = { name: ENDED, delivery: { url: receiver.url } };
    await expect(client.request('events/unsubscribe', unsubscribe)).rejects.toMatchObject({
      code: -32023,
      data: { kind: 'subscription' },
    });
    expect(receiver.received).toEqual([]);
    expect(await receiver.subscribe(client, ENDED, { cursor })).toMatchObject({ truncated: false });
    await receiver.next(about(missed));
  });

  test('is told of a gap only if the log has dropped events that were for it', async () => {
    let answer!: (status: number) => void;
    const answered = new Promise<number>((resolve) => (answer = resolve));
    await using slow = await startReceiver(() => answered);
    await using idle = await startReceiver();
    const client = newOwner();
    await slow.subscribe(client, ENDED, { arguments: { tool: 'echo' } });
    await idle.subscribe(client, ENDED, { arguments: { tool: 'once' } });
    await Promise.all(Array.from({ length: 17 }, () => echo(client)));
    await slow.next(() => true, 16);
    const fill = `for i = 1, ARGV[1] do redis.call('XADD', KEYS[1], 'MAXLEN', ARGV[1], '*',
      'task', 'x', 'tool', 'x', 'outcome', 'failed', 'ordinal', 1) end`;
    const log = longhaul.key(`events:${client.options.token}`);
    await longhaul.redis.client.eval(fill, 1, log, MAX_EVENTS);
    answer(200);
    expect((await slow.next(({ body }) => body.type === 'gap')).id).toMatch(/^msg_gap_/);
    const { taskId } = await client.run('once');
    expect((await idle.next()).body.data.taskId).toBe(taskId);
  });

  test('is signed with the old secret too, just after a change', async () => {
    await using receiver = await startReceiver();
    const client = newOwner();
    await receiver.subscribe(client, ENDED);
    const delivery = { ...receiver.delivery, secret: generateWebhookSecret() };
    await receiver.subscribe(client, ENDED, { delivery });
    expect(await receiver.next(about(await echo(client)))).toBeDefined();
  });

  test.for([2025, 2026])(
    'of the draft is served in %i, as ChatGPT asks for it',
    async (version) => {
      await using receiver = await startReceiver();
      const owner = newOwner({ capabilities: { extensions: { [TASKS]: {} } } });
      const old = await Wire2025.connect(owner.url, { ...owner.options, version: '2025-03-26' });
      const client = version === 2025 ? old : owner;
      const welcome = version === 2025 ? old.welcome : await owner.request('server/discover');
      expect(welcome.capabilities.events).toEqual({});
      expect((await client.request('events/list')).events[0].delivery).toContain('webhook');
      await receiver.subscribe(client, ENDED, { cursor: null, arguments: {} });
      const { id, body } = await receiver.next(about(await echo(owner)));
      expect(body.eventId).toBe(id);
      const params = { name: ENDED, delivery: { mode: 'webhook', url: receiver.url } };
      await client.request('events/unsubscribe', params);
      await client.request('events/unsubscribe', params);
    },
  );
});

describe('a subscription', () => {
  const secret = generateWebhookSecret();
  const subscribe = (client: Wire2026, url: string, more = {}) =>
    client.request('events/subscribe', {
      name: ENDED,
      delivery: { mode: 'webhook', url, secret, ...more },
    });

  test('is refused if the challenge fails, with nothing of the reply', async () => {
    const client = newOwner();
    const endpoint = await serveFetch(async () => Response.json({ challenge: 'inside' }));
    await expect(subscribe(client, endpoint.url)).rejects.toMatchObject({
      code: -32027,
      message: expect.not.stringContaining('inside'),
      data: { reason: 'challenge_failed' },
    });
    await expect(subscribe(client, endpoint.url.replace('http', 'https'))).rejects.toMatchObject({
      data: { reason: 'tls_error' },
    });
    endpoint.close();
    await expect(subscribe(client, endpoint.url)).rejects.toMatchObject({
      data: { reason: 'connection_refused' },
    });
    const key = longhaul.key(`webhooks:${client.options.token}`);
    expect(await longhaul.redis.client.exists(key)).toBe(0);
  });

  test('is refused for a private address that is not allowed, by number or by name', async () => {
    const { url } = await longhaul.addFrontEnd({ LONGHAUL_ALLOW_WEBHOOK_HOSTS: '' });
    await using receiver = await startReceiver();
    const client = new Wire2026(url, newOwner().options);
    await expect(subscribe(client, receiver.url)).rejects.toThrow('must be https');
    for (const host of ['127.0.0.1', 'localhost']) {
      const secure = receiver.url.replace('http://127.0.0.1', `https://${host}`);
      await expect(subscribe(client, secure)).rejects.toMatchObject({
        code: -32027,
        message: expect.stringContaining(`--allow-webhook-hosts ${host}`),
      });
    }
    await longhaul.frontEnds.pop()!.stop();
  });

  test('is refused for a bad secret or URL, and past the limits', async () => {
    await using receiver = await startReceiver();
    const client = newOwner();
    for (const bad of ['', 'whsec_c2hvcnQ=', `${secret}!`, secret.slice(1)])
      await expect(subscribe(client, receiver.url, { secret: bad })).rejects.toThrow('whsec_');
    await expect(subscribe(client, 'hook')).rejects.toThrow('not a URL');
    await expect(subscribe(client, receiver.url.replace('//', '//a:b@'))).rejects.toThrow('user');

    const at = (path: number) =>
      subscribe(client, `${receiver.url}/${path}`, { secret: receiver.delivery.secret });
    const challenges = longhaul.key(`challenges:${client.options.token}`);
    await longhaul.redis.client.set(challenges, 100);
    await expect(at(1)).rejects.toMatchObject({ code: -32025, data: { limit: 'verification' } });
    await longhaul.redis.client.del(challenges);
    for (const path of [1, 2, 3, 1]) await at(path);
    await expect(at(4)).rejects.toMatchObject({
      code: -32025,
      data: { limit: 'subscriptions', max: 3 },
    });
  });
});

test('many webhooks to an origin that hangs take only its share of a front end', async () => {
  await using own = await deploy({ workers: 0, env: ALLOW_RECEIVER });
  await using hanging = await startReceiver(() => new Promise(() => {}));
  await using sound = await startReceiver();
  const client = new Wire2026(own.url);
  const { cursor } = await client.request('events/poll', { name: ENDED });
  for (let task = 0; task < 16; task++) await client.cancel(await client.create('once'));
  const subscribing = [1, 2, 3, 4, 5].map((path) => {
    const delivery = { ...hanging.delivery, url: `${hanging.url}/${path}` };
    return hanging.subscribe(client, ENDED, { delivery, cursor });
  });
  await Promise.all(subscribing);
  await sound.subscribe(client, ENDED, { cursor });
  await sound.next(() => true, 16);
  await hanging.next(() => true, 65);
  // Only a timeout can have made room for that one.
  const timeouts = own.frontEnds[0]!.logs.filter(({ reason }) => reason === 'timeout');
  expect(timeouts.length).toBeGreaterThan(0);
});

test("a webhook's URL and secret are sealed, under the newest key after a refresh", async () => {
  await using own = await deploy({ workers: 0, env: ALLOW_RECEIVER });
  await using receiver = await startReceiver(() => 410);
  const delivery = { ...receiver.delivery, url: `${receiver.url}/hidden?token=hidden` };
  const client = new Wire2026(own.url);
  const { id } = await receiver.subscribe(client, ENDED, { delivery });
  const keys = () => own.keysInUse();
  const old = (await stored(id, own)).keyId;
  expect(await keys()).toEqual({ [old]: '1' });

  await own.frontEnds[0]!.stop();
  const rotated = await own.addFrontEnd({ LONGHAUL_SECRET: `a-newer-secret-for-tests,${SECRET}` });
  await receiver.subscribe(client, ENDED, { delivery });
  expect(Object.entries(await keys())).toEqual([[expect.not.stringMatching(old), '1']]);

  await client.cancel(await client.create('once'));
  await rotated.logged(/delivery to a webhook failed/, { webhookId: id, outcome: 'rejected' });
  const kept = JSON.stringify([await readKeyspace(own.redis.client), rotated.logs]);
  expect(kept).not.toContain('hidden');
  expect(kept).not.toContain(delivery.secret.slice(6));

  await client.request('events/unsubscribe', { name: ENDED, delivery });
  expect(Object.values(await keys())).toEqual(['1']);
  expect(await own.redis.client.keys('*webhook*')).toEqual([]);
});

test('an event that finds its front end full is delivered once there is room', async () => {
  await using own = await deploy({ workers: 0, env: ALLOW_RECEIVER });
  let answer!: (status: number) => void;
  const answered = new Promise<number>((resolve) => (answer = resolve));
  const client = new Wire2026(own.url);
  const { cursor } = await client.request('events/poll', { name: ENDED });
  for (let task = 0; task < 16; task++) await client.cancel(await client.create('once'));
  await using sound = await startReceiver();
  await sound.subscribe(client, ENDED);

  // 16 origins with 4 webhooks of 16 deliveries each.
  const slow = await Promise.all(Array.from({ length: 16 }, () => startReceiver(() => answered)));
  const webhooks = slow.flatMap((receiver) => {
    onTestFinished(receiver.close);
    return [1, 2, 3, 4].map((path) => ({
      name: ENDED,
      cursor,
      delivery: { ...receiver.delivery, url: `${receiver.url}/${path}` },
    }));
  });
  // Each URL is verified first, so that no challenge has to outrun the deliveries.
  for (const { name, delivery } of webhooks) {
    await client.request('events/subscribe', { name, delivery });
    await client.request('events/unsubscribe', { name, delivery });
  }
  await Promise.all(webhooks.map((params) => client.request('events/subscribe', params)));
  await until(() => slow.every(({ received }) => received.length >= 64));
  const taskId = await client.create('once');
  await client.cancel(taskId);
  // So no report of these asks for a pass.
  await Promise.all(webhooks.map((params) => client.request('events/unsubscribe', params)));
  answer(204);
  expect((await sound.next(about(taskId))).body.data.outcome).toBe('cancelled');
});

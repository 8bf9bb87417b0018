// On the scripts alone, with a clock that stands still: no lease runs out.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { ignore } from '../../src/base/errors.js';
import { Keyring } from '../../src/base/secret/keyring.js';
import { migratePage } from '../../src/redis/migration.js';
import { Namespace } from '../../src/redis/namespace.js';
import { WebhookRecords } from '../../src/redis/webhooks.js';
import { SECRET } from '../support/deployment.js';
import { startRedis, type TestRedis } from '../support/redis.js';
import { loadScripts, PREFIX, Scripts } from './model/scripts.js';

const DAY = 86_400_000;

let redis: TestRedis;
let scripts: Scripts;
let namespace: Namespace;
let webhooks: WebhookRecords;
let sending: Record<'origins' | 'owners', Record<string, number>>;
beforeAll(async () => {
  redis = await startRedis();
  loadScripts(redis.client);
  namespace = new Namespace(redis.client, 'model', ignore);
  webhooks = new WebhookRecords(namespace, new Keyring([SECRET]));
});
beforeEach(async () => {
  scripts = await Scripts.on(redis.client);
  sending = { origins: {}, owners: {} };
});
afterAll(() => redis.close());

/** Gives the owner webhooks, four to an origin, each with 16 events to deliver. */
async function subscribe(owner: string, count: number) {
  for (let seq = 0; seq < 16; seq++) {
    const fields = ['task', `t${seq}`, 'tool', 'x', 'outcome', 'failed', 'ordinal', 1];
    await redis.client.xadd(`${PREFIX}events:${owner}`, `${scripts.now}-${seq}`, ...fields);
  }
  const options = { ttl: DAY, maxWebhooks: count, maxChallenges: 0, verified: true };
  for (let at = 0; at < count; at++) {
    const target = { url: `http://127.0.0.1:${1 + (at >> 2)}/${at}`, secret: '', draft: false };
    const from = { ...options, cursor: `${scripts.now}-0-0` };
    await webhooks.subscribe({ owner, name: 'task.ended' }, target, from);
  }
  await scripts.advance(1);
}

/** One pass of a front end whose every request hangs. Returns whether more is due now. */
async function pass() {
  const options = { lease: DAY, sending, maxSending: 1024, maxPerOrigin: 64 };
  const { leased, nextIn } = await webhooks.lease(options);
  for (const { owner, origin } of leased) {
    sending.owners[owner] = (sending.owners[owner] ?? 0) + 1;
    sending.origins[origin] = (sending.origins[origin] ?? 0) + 1;
  }
  return nextIn! <= 0;
}

test('a lone owner has all of the room, and others get their shares at once', async () => {
  await subscribe('ada', 100);
  while (await pass());
  expect(sending.owners).toEqual({ ada: 1024 });
  await subscribe('bob', 100);
  while (await pass());
  await subscribe('cy', 1);
  await pass();
  expect(sending.owners).toEqual({ ada: 1024, bob: 512, cy: 16 });
});

test("an owner's webhook does not wait behind all of another's", async () => {
  await subscribe('ada', 100);
  await subscribe('bob', 1);
  await pass();
  expect(sending.owners).toEqual({ ada: 160, bob: 16 });
});

test('a webhook that format 2 had due is still delivered', async () => {
  await subscribe('ada', 1);
  await redis.client.rename(`${PREFIX}webhooks-due:ada`, `${PREFIX}webhooks-due`);
  await redis.client.del(`${PREFIX}webhook-turns`);
  while (await migratePage(namespace, console));
  await pass();
  expect(sending.owners).toEqual({ ada: 16 });
});

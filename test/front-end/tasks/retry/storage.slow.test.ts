import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { expectSettled } from '../../../support/invariants.js';
import { bytes, sha256, startOrigin } from '../../../support/origin.js';
import { temporaryDirectory } from '../../../support/process.js';
import { until } from '../../../support/until.js';
import { Wire2026 } from '../../../support/wire.js';
import { script, valueOf } from '../../../worker/waits/workflows.js';
import { deployKeeping, messages, retry } from './retrying.js';

const FAIL = { toolError: 'No.' };

test('what is kept is charged once, holds its key, and goes with no process running', async () => {
  await using longhaul = await deployKeeping();
  const client = new Wire2026(longhaul.url);
  const redis = longhaul.redis.client;
  const charged = async () => Number(await redis.hget(longhaul.key('bytes'), 'local'));
  const call = { call: ['a', 'echo', { text: 'x'.repeat(30_000) }] };
  const steps = [{ step: ['big', { saveBytes: 300_000 }] }, call, { log: ['info', 'Hi'] }, FAIL];
  const old = await client.create('brief', { steps });
  await longhaul.reaches(old, 'done');
  expect(await charged()).toBeGreaterThan(480_000);
  const next = await retry(client, old);
  await longhaul.reaches(next, 'done');
  expect(await charged()).toBeGreaterThan(480_000);
  expect(await charged()).toBeLessThan(560_000);
  expect(Object.keys(await longhaul.keysInUse())).toHaveLength(1);

  await Promise.all([longhaul.frontEnds[0]!.stop(), longhaul.workers[0]!.stop()]);
  await until(async () => (await redis.keys('*:task:*')).length === 0);
  expect((await redis.keys('*')).filter((key) => /:(items|log|latest):/.test(key))).toEqual([]);
  await longhaul.addWorker();
  await until(async () => (await redis.exists(longhaul.key('bytes'))) === 0);
  expect(await longhaul.keysInUse()).toEqual({});
});

test('a map of 1,000 with 3 failures runs 3 children, and 500 stale steps are dropped', async () => {
  await using longhaul = await deployKeeping({ LONGHAUL_CONCURRENCY: '32' });
  const client = new Wire2026(longhaul.url);
  const inputs = Array.from({ length: 1000 }, (_, at) =>
    at % 400 === 199 ? script({ failUntil: 'thousand' }) : script(),
  );
  const later = Array.from({ length: 500 }, (_, at) => ({ step: [at] }));
  const map = { map: ['all', 'plain', inputs] };
  const old = await client.create('replayable', script(map, ...later, { failUntil: 'thousand' }));
  await longhaul.reaches(old, 'done');
  longhaul.openGate('thousand');
  const next = await retry(client, old);
  expect(valueOf(await client.ended(next))).toBe('true');
  expect(await longhaul.metric('longhaul_tasks_created_total{tool="plain",path="child"}')).toBe(
    1003,
  );
  expect(longhaul.effects(next).filter(({ event }) => event.startsWith('step'))).toHaveLength(500);
  await expectSettled(longhaul, [old, next]);
});

test('an isolated tool keeps its messages and its steps, and drops stale ones', async () => {
  await using longhaul = await deployKeeping();
  const client = new Wire2026(longhaul.url);
  const hook = { callback: { timeout: 0, meanwhile: [{ step: ['b'] }] } };
  const steps = [{ step: ['a'] }, hook, { log: ['warn', { a: 1 }, 'Last words'] }, { die: 1 }];
  const old = await client.create('isolated', { steps });
  await client.ended(old);
  expect(await messages(client, old)).toEqual(['Last words']);
  const next = await retry(client, old, { force: true });
  await client.ended(next);
  expect(['step a', 'step b'].map((step) => longhaul.effects(next, step).length)).toEqual([0, 1]);
});

test('a download and a copy finish right, and the copy skips what is in place', async () => {
  const root = temporaryDirectory();
  await using longhaul = await deployKeeping({ LONGHAUL_DOWNLOAD_ROOT: root });
  const client = new Wire2026(longhaul.url);
  const content = bytes(200_000);
  let mended = false;
  const origin = await startOrigin((hit) =>
    mended || hit.request.url === '/good' ? hit.serve(content) : hit.reply(404),
  );
  const files = ['good', 'bad'].map((path) => ({
    url: new URL(`/${path}`, origin.url).href,
    path,
  }));
  const ids = await Promise.all([
    client.create('download', { url: files[1]!.url }),
    client.create('copy_files', { files, to: 'set' }),
  ]);
  for (const taskId of ids) await longhaul.reaches(taskId, 'done');
  mended = true;
  const [download, copy] = await Promise.all(
    ids.map(async (taskId) => (await client.ended(await retry(client, taskId))).result),
  );
  expect(download.structuredContent.sha256).toBe(sha256(content));
  expect(copy.structuredContent).toMatchObject({ copied: 1, skipped: 1, failed: 0 });
  expect(readFileSync(join(root, 'set/bad')).equals(content)).toBe(true);
});

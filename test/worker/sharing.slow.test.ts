// One owner's work, however long or large, leaves room for other calls.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { expectSettled } from '../support/invariants.js';
import { bytes, KiB, MiB, startOrigin } from '../support/origin.js';
import { temporaryDirectory } from '../support/process.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';
import { expectFile } from '../workers/transfer/outcomes.js';
import { script, valueOf } from './waits/workflows.js';

async function shared(slots: number, env = {}) {
  const longhaul = await deploy({
    env: {
      LONGHAUL_TOKENS: 'ada:ada,bob:bob',
      LONGHAUL_CONCURRENCY: String(slots),
      LONGHAUL_DOWNLOAD_ROOT: temporaryDirectory(),
      ...env,
    },
  });
  const [ada, bob] = ['ada', 'bob'].map((token) => new Wire2026(longhaul.url, { token }));
  return Object.assign(longhaul, { ada: ada!, bob: bob! });
}

const running = ({ redis }: Deployment, pool: string, count: number) =>
  until(async () => +(await redis.client.hget('{longhaul}:gauges', `running ${pool}`))! === count);
const attemptsOf = (longhaul: Deployment, ids: string[]) =>
  Promise.all(ids.map(async (id) => (await longhaul.record(id)).attempt));

/** Waits until a queued task has been passed over by many saves of a running one. */
async function passedOver(longhaul: Deployment, waiter: string, saver: string) {
  await until(async () => (await longhaul.record(waiter)).enqueued);
  const [before] = await longhaul.memos(saver);
  await until(async () => (await longhaul.memos(saver))[0] > before + 25);
}

describe.concurrent('long resumable work', () => {
  test.each(['saveUntil', 'stepUntil'])('gives another owner a slot, at a %s', async (loop) => {
    await using longhaul = await shared(3);
    const gate = `other owner ${loop}`;
    const start = () => longhaul.ada.create('resumable', script({ [loop]: gate }));
    const long = [await start(), await start(), await start()];
    await running(longhaul, 'default', 3);
    const backlog = [await start(), await start()];

    expect(valueOf(await longhaul.bob.run('once', script({ value: 'mine' })))).toBe('mine');
    await running(longhaul, 'default', 3);
    longhaul.openGate(gate);
    await expectSettled(longhaul, [...long, ...backlog]);
    expect(await attemptsOf(longhaul, long)).toContain(2);
    for (const id of long) {
      const turns = longhaul.effects(id).filter(({ event }) => event.startsWith('turn'));
      expect(new Set(turns.map(({ event }) => event)).size).toBe(turns.length);
    }
  });

  test("gives way to its owner's one new call, and not to a backlog or in a paused pool", async () => {
    await using longhaul = await shared(1);
    const { ada, env } = longhaul;
    const long = await ada.create('resumable', script({ saveUntil: 'own calls' }));
    await running(longhaul, 'default', 1);
    expect((await ada.run('echo', { text: '' })).status).toBe('completed');
    await until(async () => (await longhaul.record(long)).attempt === 2);

    const backlog = [await ada.create('once'), await ada.create('once')];
    await passedOver(longhaul, backlog[1]!, long);
    await runCommand(['pools', 'pause', 'default'], { env });
    await ada.cancel(backlog[0]!);
    await passedOver(longhaul, backlog[1]!, long);
    expect(await longhaul.record(long)).toMatchObject({ state: 'running', attempt: 2 });
    await ada.cancel(long);
  });

  test('keeps its slot if it is not resumable, or while another of its steps runs', async () => {
    await using longhaul = await shared(2);
    const { ada, bob } = longhaul;
    const loop = { saveUntil: 'kept' };
    const long = [
      await ada.create('once', script(loop)),
      await ada.create(
        'resumable',
        script({ together: [loop, { step: ['a', { gate: 'kept' }] }] }),
      ),
    ];
    await running(longhaul, 'default', 2);
    const waiter = await bob.create('once');
    await passedOver(longhaul, waiter, long[1]!);
    expect(await attemptsOf(longhaul, [...long, waiter])).toEqual([1, 1, 0]);
    longhaul.openGate('kept');
    await expectSettled(longhaul, [...long, waiter]);
  });
});

describe.concurrent('a copy that fills the pool', () => {
  const small = () => startOrigin((hit) => hit.serve(Buffer.from('small')));
  const filesAt = (url: string, count: number) =>
    Array.from({ length: count }, (_, at) => ({ url: `${url}/${at}.bin` }));

  test("of slow large files lets another owner's download start", async () => {
    await using longhaul = await shared(4);
    const content = bytes(6 * MiB);
    let slow = true;
    const origin = await startOrigin(async ({ request, response, start }) => {
      const range =
        request.headers.range && `bytes ${start}-${content.length - 1}/${content.length}`;
      const headers = { etag: '"1"', 'content-length': content.length - start };
      response.writeHead(
        range ? 206 : 200,
        range ? { ...headers, 'content-range': range } : headers,
      );
      let at = start;
      for (; slow && !response.destroyed && at < 5 * MiB; await sleep(100))
        response.write(content.subarray(at, (at += KiB)));
      response.end(content.subarray(at));
    });
    const copy = await longhaul.ada.create('copy_files', {
      files: filesAt(origin.url, 6),
      to: 'a',
    });
    await until(() => origin.hits.length >= 4);
    await running(longhaul, 'transfers', 4);

    await expectFile(await longhaul.bob.run('download', { url: (await small()).url }), 'small');
    await running(longhaul, 'transfers', 4);
    slow = false;
    expect((await longhaul.ada.ended(copy)).result.structuredContent).toMatchObject({ copied: 6 });
    // The file that gave way went on from where it was.
    expect(origin.hits.filter(({ start }) => start === 0).length).toBeLessThanOrEqual(7);
  });

  test("of many slow files lets its owner's next copy start", async () => {
    await using longhaul = await shared(2);
    const { ada } = longhaul;
    const origin = await startOrigin((hit) => sleep(1500).then(() => hit.serve(Buffer.from('x'))));
    const first = await ada.create('copy_files', { files: filesAt(origin.url, 3000), to: 'a' });
    await until(async () => (await longhaul.record(first)).progress.done > 0);

    const second = await ada.create('copy_files', {
      files: filesAt((await small()).url, 1),
      to: 'b',
    });
    expect((await ada.ended(second)).result.structuredContent).toMatchObject({ copied: 1 });
    expect((await longhaul.record(first)).progress.done).toBeLessThan(1000);
    await ada.cancel(first);
  });
});

test("by default a download replaces its owner's earlier copy, and not another's", async () => {
  await using longhaul = await shared(1);
  const origin = await startOrigin((hit) => hit.serve(Buffer.from(`version ${hit.index}`)));
  const download = async (client: Wire2026) =>
    (await client.run('download', { url: origin.url, to: 'a.txt' })).result.structuredContent;
  await download(longhaul.ada);
  expect(await download(longhaul.bob)).toMatchObject({ diagnostics: { kind: 'conflict' } });
  expect(await download(longhaul.ada)).toMatchObject({ replaced: true });
});

test('a copy says that it is queued until one of its batches starts', async () => {
  await using longhaul = await shared(1);
  const { ada, bob } = longhaul;
  const origin = await startOrigin((hit) => hit.serve(bytes(KiB), { holdAfter: 1 }));
  await longhaul.workers[0]!.stop();
  const copy = await ada.create('copy_files', { files: [{ url: `${origin.url}/a.bin` }], to: 'a' });
  const ahead = await bob.create('download', { url: `${origin.url}/b.bin` });
  await until(async () => (await longhaul.record(ahead)).enqueued);
  await longhaul.addWorker();

  await longhaul.reaches(copy, 'parked');
  const status = async () => (await ada.get(copy)).statusMessage;
  await expect.poll(status, { timeout: 30_000 }).toMatch(/^Queued\. So far: Files: 0 of 1/);
  await bob.cancel(ahead);
  await ada.until(copy, ({ statusMessage }) => statusMessage.startsWith('Files: 0 of 1'));
  await ada.cancel(copy);
});

test("an owner's calls take turns with their children, and tasks that keep waking starve no one", async () => {
  await using longhaul = await shared(1);
  const { ada, bob } = longhaul;
  const map = (count: number) =>
    ada.create('resumable', script({ mapMany: ['all', 'once', count, script({ sleep: 30 })] }));
  const large = await map(100);
  await until(async () => (await longhaul.record(large)).children.ended > 0);
  await ada.ended(await map(2));
  expect((await longhaul.record(large)).children.ended).toBeLessThan(50);
  await ada.cancel(large);

  const later = [{ sleep: 20 }, { naps: [9, 1] }];
  const waking = await Promise.all(
    Array.from({ length: 20 }, () => ada.create('resumable', script(...later))),
  );
  await until(async () => Math.min(...(await attemptsOf(longhaul, waking))) > 1);
  await bob.run('once');
  expect(Math.min(...(await attemptsOf(longhaul, waking)))).toBeLessThan(8);
  for (const id of waking) await ada.cancel(id);
});

describe('under a limit of 400 KiB in Redis', () => {
  const LIMIT = 400 * KiB;
  async function mapFailing(count: number, failure: object) {
    await using longhaul = await shared(16, { LONGHAUL_MAX_REDIS_BYTES_PER_OWNER: `${LIMIT}B` });
    const mapMany = ['all', 'once', count, script(failure)];
    const parent = await longhaul.ada.create('resumable', script({ mapMany }));
    let most = 0;
    await until(async () => {
      most = Math.max(most, +(await longhaul.redis.client.hget(longhaul.key('bytes'), 'ada'))!);
      return (await longhaul.record(parent)).state === 'done';
    });
    expect(most).toBeLessThanOrEqual(2 * LIMIT + 4 * KiB);
    expect((await longhaul.ada.run('echo', { text: '' })).status).toBe('completed');
    return await longhaul.record(parent);
  }

  test('a map whose children all throw ends, and leaves its owner room', async () => {
    expect(await mapFailing(400, { throw: 'No.' })).toMatchObject({
      outcome: 'succeeded',
      children: { failed: 400 },
    });
  });

  test('one whose results alone would pass the limit fails', async () => {
    expect(await mapFailing(1000, { bytes: 2000 })).toMatchObject({
      error: { kind: 'quota_exceeded' },
    });
  });
});

test('a loop of short sleeps is replayed a few times, however long it is', async () => {
  await using longhaul = await shared(1);
  const taskId = await longhaul.ada.create('resumable', script({ naps: [100, 5] }));
  expect((await longhaul.reaches(taskId, 'done')).attempt).toBeLessThan(30);
});

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DAY } from '../../src/task/timing.js';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { bytes, KiB, MiB, startOrigin } from '../support/origin.js';
import { temporaryDirectory } from '../support/process.js';
import { ROOT } from '../support/programs.js';
import { until } from '../support/until.js';
import { endingOf, usageOf } from '../support/usage.js';
import { Wire2026 } from '../support/wire.js';
import { serveTree, smallFiles } from '../workers/transfer/sets.js';

async function start(env = {}) {
  const root = temporaryDirectory();
  const longhaul = await deploy({
    env: {
      LONGHAUL_TOKENS: 'ada:a,bob:b',
      LONGHAUL_RATE_LIMIT: '0',
      LONGHAUL_DOWNLOAD_ROOT: root,
      LONGHAUL_UPLOAD_ROOT: root,
      ...env,
    },
  });
  const [ada, bob] = ['a', 'b'].map((token) => new Wire2026(longhaul.url, { token }));
  return { longhaul, ada: ada!, bob: bob!, [Symbol.asyncDispose]: () => longhaul.close() };
}

const keyOf = (longhaul: Deployment, daysAgo = 0) =>
  longhaul.key(`usage:${Math.floor(Date.now() / DAY) - daysAgo}`);

test('tasks count once, under their own tool, and the command groups them', async () => {
  await using site = await start();
  const { longhaul, ada, bob } = site;
  await ada.run('resumable', { steps: [{ map: ['m', 'echo', [{ text: 'a' }, { text: 'b' }]] }] });
  await ada.run('resumable', { steps: [{ toolError: 'No.' }] });
  await bob.cancel(await bob.create('once', { steps: [{ gate: 'never' }] }));
  await longhaul.redis.client.hset(keyOf(longhaul, 20), 'echo anonymous:', '5 1 90000 2048');
  const usage = (...args: string[]) => runCommand(['usage', ...args], { env: longhaul.env });
  const rows = async (...args: string[]) =>
    JSON.parse((await usage('--json', ...args)).stdout).rows;

  expect(await rows()).toEqual([
    { owner: 'ada', tool: 'echo', tasks: 2, failed: 0, seconds: expect.any(Number), bytes: 0 },
    { owner: 'ada', tool: 'resumable', tasks: 2, failed: 1, seconds: expect.any(Number), bytes: 0 },
    { owner: 'bob', tool: 'once', tasks: 1, failed: 0, seconds: expect.any(Number), bytes: 0 },
  ]);
  expect(await rows('--since', '1000d', '--by', 'tool')).toMatchObject([
    { tool: 'echo', tasks: 7, failed: 1, bytes: 2048 },
    { tool: 'once', tasks: 1, failed: 0 },
    { tool: 'resumable', tasks: 2, failed: 1 },
  ]);
  expect((await usage('--since', '30d', '--by', 'day, Owner')).stdout).toMatch(
    /^DAY +OWNER +TASKS +FAILED +TIME +BYTES\n\d{4}-\d\d-\d\d +\(anonymous\) +5 +1 +1m 30s +2 KiB\n/,
  );
  expect((await usage('--by', 'pool')).stderr).toMatch(/"pool" is not one of day, owner, tool/);
  expect(await longhaul.redis.client.pttl(keyOf(longhaul))).toBeGreaterThan(89 * DAY);
});

test('a wait is free, in a worker or parked, however the task ends', async () => {
  await using site = await start();
  const { longhaul, ada, bob } = site;
  const ask = { steps: [{ ask: 'a' }] };
  const [idle, parked] = [await ada.create('once', ask), await bob.create('resumable', ask)];
  await longhaul.reaches(parked, 'parked');
  await until(async () => (await longhaul.record(idle)).lock.idleSince);
  // It worked for a minute, and has waited for an hour.
  await longhaul.amend(idle, ({ lock }) => {
    lock.idleSince -= 3_600_000;
    lock.since = lock.idleSince - 60_000;
  });
  const [{ startedAt, endedAt }] = (await longhaul.record(parked)).history;
  await Promise.all([ada.cancel(idle), bob.cancel(parked)]);
  expect(await usageOf(longhaul)).toMatchObject({
    'ada once': { seconds: 60 },
    'bob resumable': { seconds: (endedAt - startedAt) / 1000 },
  });
});

test('a day has a bounded number of rows, and loses no task', async () => {
  await using site = await start();
  const { longhaul, ada, bob } = site;
  const filler = Array.from({ length: 1999 }, (_, n) => [`echo owner ${n}`, '1 0 0 0']);
  await longhaul.redis.client.hset(keyOf(longhaul), Object.fromEntries(filler));
  await ada.run('echo', { text: '' });
  await Promise.all([ada, bob, bob, bob].map((client) => client.run('echo', { text: '' })));
  const usage = await usageOf(longhaul);
  expect(Object.keys(usage)).toHaveLength(2001);
  expect(usage).toMatchObject({ 'ada echo': { tasks: 2 }, '(others) echo': { tasks: 3 } });
});

test('bytes are those that transfers moved, and batches are the work of their copy', async () => {
  await using site = await start();
  const { longhaul, ada, bob } = site;
  const origin = await serveTree(smallFiles(6), (hit, path) =>
    path === 'd2/f5.bin' ? (hit.reply(404), true) : undefined,
  );
  const put = await startOrigin((hit) => hit.received().then(() => hit.reply(200)));
  const moved = async (tool: string, args: object) =>
    (await endingOf(longhaul, (await ada.run(tool, args)).taskId)).bytes;
  const copy = { manifest: origin.sums, to: 'set' };
  const download = { url: `${origin.url}/d0/f0.bin`, to: 'one' };

  expect(await moved('copy_files', { ...copy, dryRun: true })).toBeUndefined();
  expect(await moved('copy_files', copy)).toBe(500);
  expect(await moved('copy_files', copy)).toBeUndefined();
  expect(await moved('download', download)).toBe(100);
  expect(await moved('download', download)).toBeUndefined();
  expect(await moved('upload', { path: 'one', to: `${put.url}/one` })).toBe(100);
  await bob.run('once', { steps: [{ progress: [7, 7, { unit: 'bytes' }] }] });
  const usage = await usageOf(longhaul);
  expect(Object.keys(usage)).toHaveLength(4);
  expect(usage).toMatchObject({
    'ada copy_files': { tasks: 3, bytes: 500 },
    'ada download': { tasks: 2, failed: 0, bytes: 100 },
    'ada upload': { tasks: 1, bytes: 100 },
    'bob once': { bytes: 0 },
  });
});

test("a task's transfers add up, without making its record grow", async () => {
  await using site = await start();
  const { longhaul, ada } = site;
  const report = (id: string, moved: number, final: boolean) => ({
    progress: [0, 0, { transfer: { id, bytes: moved, final } }],
  });
  const many = Array.from({ length: 50 }, (_, n) => report(`small ${n}`, 1, true));
  const steps = [report('large', 500, false), ...many, many.at(-1), report('large', 900, true)];
  const taskId = await ada.create('once', { steps: [...steps, { gate: 'self' }] });
  await until(async () => (await longhaul.record(taskId)).moved === 950);
  expect((await longhaul.record(taskId)).transfers).toHaveLength(32);
  longhaul.openGate(taskId);
});

test("a command's downloaded inputs count for its own tool", async () => {
  await using site = await start({ LONGHAUL_TOOLS: join(ROOT, 'test/worker/exec/tools.ts') });
  const { url } = await serveTree({ a: bytes(100), b: bytes(20) });
  await site.ada.run('sh', { script: 'true', inputs: { a: `${url}/a`, b: `${url}/b` } });
  expect(await usageOf(site.longhaul)).toMatchObject({ 'ada sh': { failed: 0, bytes: 120 } });
});

test('a running batch shows its true total, and a cancelled copy counts the part so far', async () => {
  await using site = await start();
  const { longhaul, ada } = site;
  const origin = await serveTree({ large: bytes(MiB) }, (_hit, path) =>
    path === 'large' ? { holdAfter: 300 * KiB } : undefined,
  );
  const taskId = await ada.create('copy_files', { manifest: origin.list, to: 'set' });
  const shown = /300 KiB of 1 MiB/;
  await ada.until(taskId, ({ statusMessage }) => shown.test(statusMessage));
  await ada.cancel(taskId);
  expect((await endingOf(longhaul, taskId)).bytes).toBe(300 * KiB);
  await expect
    .poll(() => usageOf(longhaul), { timeout: 20_000 })
    .toEqual({
      'ada copy_files': { tasks: 1, failed: 0, seconds: expect.any(Number), bytes: 300 * KiB },
    });
});

import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { bytes, MiB, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure } from './outcomes.js';
import { holds, resultOf, serveTree, smallFiles } from './sets.js';

const root = temporaryDirectory();
const env = { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root };
let longhaul: Deployment;
let client: Wire2026;

beforeAll(async () => {
  longhaul = await deploy({ env });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

test.concurrent.each(['refuses connections', 'drops them', 'says 502', 'says 500'])(
  'all of 2,000 files arrive from an origin that, after 400, %s for 6 s',
  async (how) => {
    const [tree, to] = [smallFiles(2000), join(root, how)];
    let upAt = 0;
    const origin = await serveTree(tree, (hit) => {
      if (hit.index === 400) upAt = performance.now() + 6000;
      if (performance.now() >= upAt) return undefined;
      if (how.startsWith('says')) hit.reply(Number(how.slice(5)));
      else hit.request.socket.destroy();
      if (how === 'refuses connections' && hit.index === 400) {
        origin.server.close().closeAllConnections();
        setTimeout(() => origin.server.listen(origin.port, '127.0.0.1'), 6000);
      }
      return true;
    });
    const task = await client.run('copy_files', { manifest: origin.sums, to });
    expect(await resultOf(task)).toMatchObject({ copied: 2000, failed: 0 });
    await holds(to, tree);
  },
);

test('several files in a row that are told 429 and Retry-After: 600 hold up no other', async () => {
  const tree = smallFiles(250);
  const refused = Object.keys(tree).slice(0, 3);
  await using own = await deploy({ env: { ...env, LONGHAUL_CONCURRENCY: '1' } });
  const origin = await serveTree(tree, (hit, path) => {
    if (refused.includes(path)) return (hit.reply(429, { 'retry-after': 600 }), true);
  });
  const caller = new Wire2026(own.url);
  const taskId = await caller.create('copy_files', { manifest: origin.sums, to: 'limited' });
  await caller.until(taskId, ({ _meta }) => _meta['longhaul/progress'].done === 247);
  expect(origin.served()).toHaveLength(247);
});

test('a call that has timed out goes on from its partial file when it is made again', async () => {
  await using own = await deploy({ env: { ...env, LONGHAUL_TRANSFER_TIMEOUT: '5s' } });
  const caller = new Wire2026(own.url);
  const content = bytes(3 * MiB);
  async function resumedAt(tool: string, to?: string) {
    const origin = await startOrigin((hit) =>
      hit.serve(content, hit.index === 0 ? { holdAfter: MiB } : {}),
    );
    const args = { [tool === 'download' ? 'url' : 'from']: `${origin.url}/a`, to };
    const taskId = await caller.create(tool, args);
    expect(await own.reaches(taskId, 'done')).toMatchObject({ outcome: 'timed_out' });
    await until(
      async () => (await own.redis.client.keys(own.key('left:*'))).length === 4,
      'the partial files to be kept',
      15_000,
    );
    return async () => {
      const task = await caller.run(tool, args);
      const file =
        tool === 'download' ? task.result.structuredContent : (await resultOf(task)).lines[0];
      expect(file.sha256).toBe(sha256(content));
      return Math.max(...origin.hits.map(({ start }) => start));
    };
  }
  const calls = ['download', 'copy_files'].flatMap((tool) => [
    resumedAt(tool),
    resumedAt(tool, `${tool}/`),
  ]);
  const repeats = await Promise.all(calls);
  expect(await Promise.all(repeats.map((repeat) => repeat()))).toEqual([MiB, MiB, MiB, MiB]);
});

/** Runs a copy of a list of paths, and measures the CPU that it takes in this process. */
async function copyListed(count: number, pathOf: (n: number) => string, args: object) {
  const list = Array.from({ length: count }, (_, n) => `${'0'.repeat(32)}  ${pathOf(n)}\n`).join(
    '',
  );
  const origin = await startOrigin((hit) => hit.serve(Buffer.from(list)));
  const before = process.cpuUsage();
  const task = await client.run('copy_files', {
    manifest: `${origin.url}/MD5SUMS`,
    to: 'listed',
    ...args,
  });
  expect(origin.hits).toHaveLength(1);
  return { task, seconds: process.cpuUsage(before).user / 1e6 };
}

test('a set of 1,000,001 files is refused quickly', async () => {
  const { task, seconds } = await copyListed(1_000_001, (n) => `f${n}`, {});
  expectFailure(task, 'too_many_files');
  expect(seconds).toBeLessThan(15);
});

test('40,000 paths that are 490 folders deep are planned quickly', async () => {
  const { task, seconds } = await copyListed(40_000, (n) => `${n}/${'d/'.repeat(489)}f`, {
    dryRun: true,
  });
  expect(task.result.structuredContent).toMatchObject({ copied: 40_000, failed: 0 });
  expect(seconds).toBeLessThan(15);
});

test('a file that is 490 folders deep is copied, and then known', async () => {
  const tree = { [`${'d/'.repeat(490)}f`]: 'deep' };
  const args = { manifest: (await serveTree(tree)).sums, to: 'deep' };
  expect(await resultOf(await client.run('copy_files', args))).toMatchObject({ copied: 1 });
  expect(await resultOf(await client.run('copy_files', args))).toMatchObject({ skipped: 1 });
});

test.concurrent('a stretch of files that always fail does not fail the rest', async () => {
  await using own = await deploy({
    env: {
      ...BUILT_IN,
      LONGHAUL_DOWNLOAD_ROOT: root,
      LONGHAUL_CONCURRENCY: '8',
      LONGHAUL_TRANSFER_RETRIES: '1',
    },
  });
  const origin = await serveTree(smallFiles(400), (hit, path) =>
    Number(/f(\d+)/.exec(path)?.[1]) < 96 ? (hit.reply(503), true) : undefined,
  );
  const task = await new Wire2026(own.url).run('copy_files', {
    manifest: origin.sums,
    to: 'stretch',
  });
  expect(await resultOf(task)).toMatchObject({ copied: 304, failed: 96 });
});

test.concurrent('files whose report lines meet a full quota are reported as copied', async () => {
  await using own = await deploy({
    env: { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_MAX_FILES_PER_OWNER: '6' },
  });
  const folder = `${'x'.repeat(240)}/`.repeat(4);
  const tree = Object.fromEntries(Array.from({ length: 1600 }, (_, n) => [folder + n, '']));
  const manifest = (await serveTree(tree)).sums;
  const task = await new Wire2026(own.url).run('copy_files', { manifest, to: 'long' });
  expect(await resultOf(task)).toMatchObject({ copied: 1600, failed: 0 });
});

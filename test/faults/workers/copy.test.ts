import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { bytes, type Hit, MiB } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN } from '../../workers/transfer/outcomes.js';
import {
  hashesIn,
  hashesOf,
  holds,
  resultOf,
  serveTree,
  smallFiles,
  writeTree,
} from '../../workers/transfer/sets.js';

test('a worker that wakes after its copy was finished by another changes nothing there', async () => {
  const root = temporaryDirectory();
  const env = { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root };
  await using longhaul = await deploy({ workers: 0, env });
  const frozen = await longhaul.spawnWorker({ LONGHAUL_LOCK_DURATION: '3s' });
  const tree = { small: 'new', large: bytes(3 * MiB) };
  const held: Hit[] = [];
  const origin = await serveTree(tree, (hit, path) => {
    if (path in tree && held.length < 2) return (held.push(hit), true);
  });
  const client = new Wire2026(longhaul.url);
  const taskId = await client.create('copy_files', { manifest: origin.list, to: 'set' });
  await until(() => held.length === 2);
  frozen.signal('SIGSTOP');
  for (const hit of held)
    void hit.serve(hit.request.url === '/small' ? Buffer.from('old') : bytes(3 * MiB, 7));

  await longhaul.addWorker();
  expect(await resultOf(await client.ended(taskId))).toMatchObject({ copied: 2 });
  frozen.signal('SIGCONT');
  await frozen.stop();
  await expect.poll(() => hashesIn(join(root, 'set')), { timeout: 10_000 }).toEqual(hashesOf(tree));
});

test.each(['a folder', 'the store'])(
  'after kill -9 in mid-batch, a copy to %s counts each file as what it was',
  async (kind) => {
    const root = temporaryDirectory();
    const env = { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_LOCK_DURATION: '3s' };
    await using longhaul = await deploy({ workers: 0, env });
    const worker = await longhaul.spawnWorker();
    // Batches have four files, and the last of each is held.
    const [tree, to] = [smallFiles(100), kind === 'a folder' ? root : undefined];
    const paths = Object.keys(tree);
    writeTree(root, { [paths[0]!]: tree[paths[0]!]!, [paths[1]!]: 'older' });
    const origin = await serveTree(
      tree,
      (hit, path) =>
        (worker.alive &&
          paths.indexOf(path) % 4 === 3 &&
          hit.request.headers.range !== 'bytes=0-0') ||
        undefined,
    );
    const client = new Wire2026(longhaul.url);
    const taskId = await client.create('copy_files', {
      manifest: origin.sums,
      to,
      overwrite: 'changed',
    });
    await client.until(taskId, ({ _meta }) => _meta['longhaul/progress'].done === 75);
    await worker.kill();
    origin.served();
    await longhaul.addWorker();

    expect(await resultOf(await client.ended(taskId))).toMatchObject(
      to
        ? { copied: 99, replaced: 1, skipped: 1, bytes: 9900 }
        : { copied: 100, replaced: 0, skipped: 0, bytes: 10_000 },
    );
    expect(origin.served()).toHaveLength(25);
    if (to) await holds(to, tree);
  },
);

test.concurrent.each(['SIGKILL', 'SIGSTOP'])(
  'after %s while deleting, the rest is deleted once, and what is written since stays',
  async (signal) => {
    const root = temporaryDirectory();
    const env = { ...BUILT_IN, LONGHAUL_UPLOAD_ROOT: root, LONGHAUL_DOWNLOAD_ROOT: root };
    await using longhaul = await deploy({ workers: 0, env });
    const hook = new URL('signal-at-rename.mjs', import.meta.url).href;
    const worker = await longhaul.spawnWorker({
      LONGHAUL_LOCK_DURATION: '3s',
      NODE_OPTIONS: `--import=${hook}`,
      TEST_SIGNAL: signal,
    });
    const to = join(root, 'to');
    writeTree(root, { 'from/stays': '1', 'to/d0/trap': '2' });
    writeTree(to, smallFiles(99));
    const client = new Wire2026(longhaul.url);
    const args = { from: 'from', to, delete: true, maxDelete: 100, overwrite: 'changed' };
    const taskId = await client.create('copy_files', args);
    await until(() => worker.stdout.includes('trapped'));
    if (signal === 'SIGSTOP') writeTree(to, { 'd0/trap': 'written since' });

    await longhaul.addWorker();
    const kept = Number(signal === 'SIGSTOP');
    const result = await resultOf(await client.ended(taskId));
    expect(result).toMatchObject({ copied: 1, deleted: 100 - kept, kept, failed: 0 });
    const since = { 'd0/trap': 'written since', ...smallFiles(99) };
    writeTree(to, since);
    worker.signal('SIGCONT');
    await worker.stop();
    await holds(to, { stays: '1', ...since });
  },
);

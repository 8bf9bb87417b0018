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

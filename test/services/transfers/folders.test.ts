// Folders that are full or closed. A user namespace lets any user mount, and takes root's rights away.
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { bytes, MiB, startOrigin } from '../../support/origin.js';
import { CLI, Process, temporaryDirectory } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure } from '../../workers/transfer/outcomes.js';
import { holds, resultOf, serveTree, smallFiles, writeTree } from '../../workers/transfer/sets.js';

/** A deployment whose worker is started by `unshare`, with these arguments before its own. */
async function deployUnder(root: string, ...args: string[]) {
  const env = { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_UPLOAD_ROOT: root };
  const longhaul = await deploy({ workers: 0, env });
  const worker = new Process('unshare', [...args, process.execPath, CLI, 'worker'], {
    env: longhaul.env,
  });
  onTestFinished(() => worker.kill().then(() => longhaul.close()));
  await worker.logged(/^Worker ready/);
  return new Wire2026(longhaul.url);
}

test('a full download root is named, fails only the files that do not fit, and is freed again', async () => {
  const root = temporaryDirectory();
  const script = 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"';
  const client = await deployUnder(root, '-Urm', 'sh', '-c', script, root);
  const tooLarge = bytes(20 * MiB);
  for (const how of [{}, { ranges: false, headers: { 'content-length': undefined } }]) {
    const { url } = await startOrigin((hit) => hit.serve(tooLarge, how));
    const task = await client.run('download', { url, to: 'a' });
    expect(expectFailure(task, 'disk_full').message).toMatch(/download root/);
  }

  const full = { kind: 'disk_full', message: expect.stringMatching(/download root/) };
  const copy = async (tree: Parameters<typeof serveTree>[0], to: string) =>
    resultOf(await client.run('copy_files', { manifest: (await serveTree(tree)).sums, to }));
  expect(await copy({ tooLarge, fits: bytes(3 * MiB) }, 'large')).toMatchObject({
    copied: 1,
    failures: [{ path: 'tooLarge', ...full }],
  });
  const { failed, failures } = await copy(smallFiles(20, MiB), 'small');
  expect(failed).toBeGreaterThan(5);
  expect(failures).toMatchObject(failures.map(() => full));
});

test('"to" is left out of a "from" that holds it under another name', async () => {
  const root = temporaryDirectory();
  writeTree(root, { 'in/a': 'a', 'out/hidden': '' });
  const script = 'mount --bind "$0/in" "$0/out" && exec "$@"';
  const client = await deployUnder(root, '-Urm', 'sh', '-c', script, root);
  const copy = async () =>
    resultOf(await client.run('copy_files', { from: 'in', to: 'out/backup' }));
  expect(await copy()).toMatchObject({ copied: 1 });
  expect(await copy()).toMatchObject({ copied: 0, skipped: 1 });
});

test('an entry that may not be read or written fails by name, unless it is excluded', async () => {
  const root = temporaryDirectory();
  writeTree(root, {
    'from/a': 'a',
    'from/lost+found/b': '',
    'from/secret': '',
    'from/shut/c': 'c',
    'from/unsearchable/d': '',
    'to/shut/mine': 'mine',
  });
  const modes = {
    'from/lost+found': 0,
    'from/secret': 0,
    'from/unsearchable': 0o400,
    'to/shut': 0o500,
  };
  for (const [path, mode] of Object.entries(modes)) {
    chmodSync(join(root, path), mode);
    onTestFinished(() => chmodSync(join(root, path), 0o700));
  }
  const client = await deployUnder(root, '-U');
  const copy = async (args: object) =>
    resultOf(await client.run('copy_files', { from: 'from', to: 'to', ...args }));

  const exclude = ['lost+found', 'secret', 'shut/', 'unsearchable/**'];
  expect(await copy({ exclude })).toMatchObject({ copied: 1, failed: 0 });
  expect(
    (await copy({})).failures.map(({ path, kind }: any) => `${path} ${kind}`).toSorted(),
  ).toEqual([
    'lost+found/ unreadable',
    'secret unreadable',
    'shut/c not_writable',
    'unsearchable/d unreadable',
  ]);
  expectFailure(await client.run('copy_files', { from: 'from', to: 'to/shut' }), 'not_writable');
  await holds(join(root, 'to'), { a: 'a', 'shut/mine': 'mine' });
});

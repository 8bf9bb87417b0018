// A download root on a network share. test/files/shared-disks.test.ts has the file store's side.
import fs, { mkdirSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { newId } from '../../../../src/base/id.js';
import { OWN_FOLDER } from '../../../../workers/transfer/address.js';
import { Folder } from '../../../../workers/transfer/backends/folder/folder.js';
import { Root } from '../../../../workers/transfer/backends/folder/root.js';
import { bytes, MiB } from '../../../support/origin.js';
import { temporaryDirectory } from '../../../support/process.js';
import { worker } from '../calls.js';
import { hashesIn, hashesOf, writeTree } from '../sets.js';

afterEach(() => {
  vi.restoreAllMocks();
  syncBuiltinESMExports();
});

test('a share that refuses to set modes and times takes the files', async () => {
  const { root, call } = worker();
  const tree = { small: 'small', large: bytes(3 * MiB) };
  writeTree(join(root, 'from'), tree);
  const refusal = Object.assign(new Error('EPERM'), { code: 'EPERM' });
  const refusing = [
    vi.spyOn(fs.promises, 'chmod').mockRejectedValue(refusal),
    vi.spyOn(fs.promises, 'utimes').mockRejectedValue(refusal),
    vi.spyOn(fs, 'futimes').mockImplementation((_fd, _read, _written, done) => done(refusal)),
  ];
  syncBuiltinESMExports();
  expect(await call('copy_files', { from: 'from', to: 'to' })).toMatchObject({ copied: 2 });
  expect(hashesIn(join(root, 'to'))).toEqual(hashesOf(tree));
  for (const spy of refusing) expect(spy).toHaveBeenCalled();
});

test("the parent task's folder is found although this machine remembers that it was missing", async () => {
  const [directory, parent] = [temporaryDirectory(), newId()];
  const made = join(directory, 'to', OWN_FOLDER, parent);
  mkdirSync(made, { recursive: true });
  const [{ lstat }, opendir] = [fs, vi.spyOn(fs.promises, 'opendir')];
  const revalidated = () => opendir.mock.calls.some(([path]) => path === `${directory}/`);
  vi.spyOn(fs, 'lstat').mockImplementation(((path: string, options: never, done: never) =>
    lstat(path === made && !revalidated() ? `${made}.missing` : path, options, done)) as never);
  syncBuiltinESMExports();

  const { signal } = new AbortController();
  const task = { taskId: newId(), folder: 'to/', signal, confirm: async () => {} };
  const folder = new Folder(await Root.open('download', directory, []), task);
  await folder.prepare('to/', parent);
  expect(revalidated()).toBe(true);
  await expect(folder.prepare('to/', newId())).rejects.toMatchObject({
    diagnostics: { kind: 'store_mismatch' },
  });
});

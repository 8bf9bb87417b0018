import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { afterEach, expect, test, vi } from 'vitest';
import { newId } from '../../src/base/id.js';
import { checkHeadroom } from '../../src/files/blobs/disk/space.js';
import { DiskStore } from '../../src/files/blobs/disk/store.js';
import { MiB } from '../support/origin.js';
import { temporaryDirectory } from '../support/process.js';

afterEach(() => {
  vi.restoreAllMocks();
  syncBuiltinESMExports();
  vi.unstubAllEnvs();
});

let device = 0;

/** A disk of 2^20 blocks, half of them free, with a `bsize` of 1 MiB and this `df`. */
function pretend(df: string) {
  const directory = temporaryDirectory();
  writeFileSync(join(directory, 'df'), `#!/bin/sh\necho >> "$0.calls"\n${df}\n`, { mode: 0o700 });
  vi.stubEnv('PATH', directory);
  vi.spyOn(fs, 'statfs').mockResolvedValue({
    bsize: MiB,
    blocks: 2 ** 20,
    bavail: 2 ** 19,
  } as never);
  vi.spyOn(fs, 'stat').mockResolvedValue({ dev: --device } as never);
  syncBuiltinESMExports();
  return directory;
}

const sized = (kibibytes: number) =>
  `echo 'Filesystem 1024-blocks Used Available Capacity Mounted on'; echo 'my 2 disks ${kibibytes} 1 1 50% /a b'`;

test.each([
  ['Docker Desktop', sized(2 ** 22), 2048 * MiB],
  ['NFS or ZFS', sized(2 ** 30 + 12_345), 2 ** 19 * MiB],
  ['a machine whose df fails', 'exit 1', 2 ** 19 * MiB],
])('free space on %s, with one call of df', async (_, df, free) => {
  const directory = pretend(df);
  const folder = join(directory, 'draft');
  mkdirSync(folder);
  expect(await (await DiskStore.open(directory)).free()).toBe(free);
  await checkHeadroom(folder, free - 256 * MiB);
  await expect(checkHeadroom(folder, free - 255 * MiB)).rejects.toMatchObject({ code: 'ENOSPC' });
  expect(readFileSync(join(directory, 'df.calls'), 'utf8')).toBe('\n');
});

test('a blob is found although this machine remembers that its folder was missing', async () => {
  const [directory, file] = [temporaryDirectory(), newId()];
  const store = await DiskStore.open(directory);
  const draft = await store.begin(file, { maxSize: 100, confirm: async () => {} });
  await draft.write(Readable.from([Buffer.from('text')]), 0);
  const { blob } = await draft.finish();

  const [{ open }, opendir] = [fs, vi.spyOn(fs, 'opendir')];
  const revalidated = () => opendir.mock.calls.some(([path]) => path === directory);
  vi.spyOn(fs, 'open').mockImplementation((path) =>
    open(revalidated() ? path : join(directory, 'missing')),
  );
  syncBuiltinESMExports();
  expect(await text((await store.read({ file, blob }, { start: 0, end: 4 }))!)).toBe('text');
  expect(revalidated()).toBe(true);
  expect(await store.read({ file: newId(), blob }, { start: 0, end: 4 })).toBeUndefined();
});

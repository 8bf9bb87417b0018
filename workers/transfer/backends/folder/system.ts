// The calls that are made for every small file. They cost half of what those of fs/promises do.
import fs, { type BigIntStats } from 'node:fs';
import { promisify } from 'node:util';
import { writeFully } from '../../../../src/files/blobs/local-file.js';

const open = promisify(fs.open);
const write = promisify(fs.write);
const futimes = promisify(fs.futimes);
const fsync = promisify(fs.fsync);
const close = promisify(fs.close);
export const link = promisify(fs.link);
export const unlink = promisify(fs.unlink);

/** `undefined` if there is nothing. */
export function lstat(path: string): Promise<BigIntStats | undefined> {
  return new Promise((resolve, reject) =>
    fs.lstat(path, { bigint: true }, (error, found) =>
      error && error.code !== 'ENOENT' ? reject(error) : resolve(found),
    ),
  );
}

/** Writes and syncs a new file. `time` is in seconds. */
export async function writeNew(
  path: string,
  bytes: Buffer,
  { mode, time }: { mode: number; time?: number },
): Promise<void> {
  const fd = await open(path, 'wx', mode);
  try {
    await writeFully({ write: write.bind(null, fd) as never }, bytes, 0);
    // Some shares refuse to set a time or a mode, and the file is no worse for it.
    if (time !== undefined) await futimes(fd, time, time).catch(() => {});
    await fsync(fd);
  } finally {
    await close(fd);
  }
}

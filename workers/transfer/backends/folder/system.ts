// The calls that are made for every small file. They cost half of what those of fs/promises do.
import fs, { type BigIntStats } from 'node:fs';
import { promisify } from 'node:util';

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

export function isSameFile(a: BigIntStats, b: BigIntStats): boolean {
  return a.ino === b.ino && a.dev === b.dev;
}

/** Writes and syncs a new file. `time` is in seconds. */
export function writeNew(
  path: string,
  bytes: Buffer,
  { mode, time }: { mode: number; time?: number },
): Promise<void> {
  return new Promise((resolve, reject) =>
    fs.open(path, 'wx', mode, (unopened, fd) => {
      if (unopened) return reject(unopened);
      const close = (error: Error | null): void =>
        fs.close(fd, (unclosed) => ((error ?? unclosed) ? reject(error ?? unclosed!) : resolve()));
      const sync = (): void => fs.fsync(fd, close);
      fs.writeFile(fd, bytes, (error) => {
        if (error) close(error);
        // Some shares refuse to set a time, and the file is no worse for it.
        else if (time !== undefined) fs.futimes(fd, time, time, sync);
        else sync();
      });
    }),
  );
}

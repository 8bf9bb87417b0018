import { execFile } from 'node:child_process';
import { stat, statfs } from 'node:fs/promises';
import { resolve } from 'node:path';
import { promisify } from 'node:util';

const PAGE = 4096;
const DF_TIMEOUT = 5000;
const DF_RETRY = 60_000;

/** By device, since every draft has a directory of its own. */
const units = new Map<number, Promise<number | undefined>>();

/** The size of a directory's file system and what is free of it, in bytes. */
export async function capacityOf(directory: string): Promise<{ total: number; free: number }> {
  const { bavail, blocks, bsize } = await statfs(directory);
  // Blocks are counted in `f_frsize`, which Node does not give. A large `bsize` is the same on NFS
  // and ZFS, but 256 times as much in a folder that Docker Desktop shares.
  const unit = (bsize > PAGE && blocks > 0 && (await unitOf(directory, blocks))) || bsize;
  return { total: blocks * unit, free: bavail * unit };
}

async function unitOf(directory: string, blocks: number): Promise<number | undefined> {
  const { dev } = await stat(directory);
  let unit = units.get(dev);
  if (!unit) {
    unit = askDf(directory, blocks).catch(() => {
      setTimeout(() => units.delete(dev), DF_RETRY).unref();
      return undefined;
    });
    units.set(dev, unit);
  }
  return unit;
}

async function askDf(directory: string, blocks: number): Promise<number> {
  const { stdout } = await promisify(execFile)('df', ['-Pk', resolve(directory)], {
    timeout: DF_TIMEOUT,
  });
  const kibibytes = Number(/\s(\d+)\s+\d+\s+-?\d+\s+\d+%\s/.exec(stdout)?.[1]);
  if (!kibibytes) throw new Error('df gave no size.');
  // Rounded, since the size of a ZFS dataset changes between the two readings.
  return 2 ** Math.round(Math.log2((kibibytes * 1024) / blocks));
}

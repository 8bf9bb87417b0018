import { mkdir, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isId } from '../../../base/id.js';
import { retry } from '../../../base/retry.js';
import { unlessMissing } from '../local-file.js';
import { capacityOf } from './capacity.js';

const MiB = 1024 * 1024;
const MAX_HEADROOM = 256 * MiB;
/** A draft that is written no more, such as an abandoned upload, must not keep others out. */
const ALLOTMENT_LIFETIME = 10 * 60_000;
const RETRY_DELAY = 50;
/** Writes and removals that are under way skew a count for a moment. */
const TRIES = 3;
const TRIES_WHILE_OLDER = 60;

interface Allotment {
  /** What the draft's folder will hold. */
  bytes: number;
  since: number;
}

class NoRoom extends Error {
  readonly code = 'ENOSPC';

  /** `contested` if a later draft may yet be refused, and so make room. */
  constructor(readonly contested = false) {
    super('The disk has too little free space.');
  }
}

/** Throws as a full disk does, if `bytes` more would use the headroom that is kept for Redis. */
export async function checkHeadroom(directory: string, bytes: number): Promise<void> {
  if (bytes > (await usableBytes(directory))) throw new NoRoom();
}

async function usableBytes(directory: string): Promise<number> {
  const { total, free } = await capacityOf(directory);
  // Some FUSE file systems report no size.
  if (total === 0) return Infinity;
  return free - Math.min(MAX_HEADROOM, total / 8);
}

/**
 * Shares out a disk's free space among the drafts of every process. Node cannot allocate a file's
 * blocks ahead, so each draft notes what it will need in `.allotments/<file id>`.
 */
export class DiskSpace {
  readonly #notes: string;

  constructor(private readonly directory: string) {
    this.#notes = join(directory, '.allotments');
  }

  /** Sets `bytes` aside for a draft, or throws as a full disk does. Of two drafts, the older wins. */
  async allot(file: string, bytes: number): Promise<void> {
    const since = (await this.#read(file))?.since ?? Date.now();
    // Noted before the count, so that of two drafts that ask at once, at least one sees the other.
    await mkdir(this.#notes, { recursive: true, mode: 0o700 });
    await writeFile(join(this.#notes, file), `${bytes} ${since}`, { mode: 0o600 });
    await retry(() => this.#checkAllFit(file, since), {
      when: (error, failures) =>
        error instanceof NoRoom && failures < (error.contested ? TRIES_WHILE_OLDER : TRIES),
      delay: RETRY_DELAY,
    });
  }

  release(file: string): Promise<void> {
    return rm(join(this.#notes, file), { force: true });
  }

  async #checkAllFit(file: string, since: number): Promise<void> {
    let unwritten = 0;
    let contested = false;
    for (const other of (await readdir(this.#notes)).filter(isId)) {
      const allotment = await this.#read(other);
      if (!allotment) continue;
      unwritten += await this.#unwritten(other, allotment);
      contested ||= allotment.since > since || (allotment.since === since && other > file);
    }
    if (unwritten > (await usableBytes(this.directory))) throw new NoRoom(contested);
  }

  /** Releases an allotment that has lapsed. */
  async #unwritten(file: string, { bytes }: Allotment): Promise<number> {
    const folder = join(this.directory, file);
    const names = await unlessMissing(readdir(folder));
    const paths = [join(this.#notes, file), ...(names ?? []).map((name) => join(folder, name))];
    const found = await Promise.all(paths.map((path) => unlessMissing(stat(path))));
    if (!found.some((one) => one && one.mtimeMs > Date.now() - ALLOTMENT_LIFETIME)) {
      await this.release(file);
      return 0;
    }
    const written = found.reduce((sum, one) => sum + (one?.blocks ?? 0) * 512, 0);
    return names ? Math.max(0, bytes - written) : 0;
  }

  /** A note is empty while it is being written, and its writer then counts afresh. */
  async #read(file: string): Promise<Allotment | undefined> {
    const note = await unlessMissing(readFile(join(this.#notes, file), 'utf8'));
    const [bytes, since] = note?.split(' ').map(Number) ?? [];
    return bytes && since ? { bytes, since } : undefined;
  }
}

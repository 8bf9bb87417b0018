import { constants, mkdir, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ignore } from '../../../base/errors.js';
import { newId } from '../../../base/id.js';
import type { ByteRange } from '../../../tool/files.js';
import { checkHeadroom } from '../disk/space.js';
import { blocksOf, withFile, writeBehind, writeFully } from '../local-file.js';
import type { Body } from './client.js';

/** Holds parts on the local disk, one file each, until they are whole and have been sent. */
export class Spool {
  readonly #attempt = newId();
  readonly #deferred: (ByteRange & { load(): Promise<void> })[] = [];

  constructor(
    private readonly directory: string,
    readonly partSize: number,
  ) {}

  partAt(offset: number): number {
    return Math.floor(offset / this.partSize) + 1;
  }

  /** Calls `onWritten` for each segment that has been written; none spans two parts. */
  async write(
    chunks: AsyncIterable<Uint8Array>,
    at: number,
    onWritten: (range: ByteRange) => unknown,
  ): Promise<void> {
    await mkdir(this.directory, { recursive: true, mode: 0o700 });
    await writeBehind(chunks, at, async (bytes, range) => {
      await checkHeadroom(this.directory, bytes.length);
      for (let { start } = range; start < range.end;) {
        const part = this.partAt(start);
        const end = Math.min(range.end, part * this.partSize);
        const segment = bytes.subarray(start - range.start, end - range.start);
        await withFile(this.#path(part), constants.O_WRONLY | constants.O_CREAT, (handle) =>
          writeFully(handle, segment, start % this.partSize),
        );
        await onWritten({ start, end });
        start = end;
      }
    });
  }

  /** Adds bytes that are fetched only if they are read, so that a short resume costs little. */
  defer(
    { start, end }: ByteRange,
    fetch: () => Promise<AsyncIterable<Uint8Array> | undefined>,
  ): void {
    let loading: Promise<void> | undefined;
    const load = async (): Promise<void> => {
      const chunks = await fetch();
      if (!chunks) throw Object.assign(new Error('Bytes of a draft are gone.'), { code: 'ENOENT' });
      await this.write(chunks, start, ignore);
    };
    this.#deferred.push({ start, end, load: () => (loading ??= load()) });
  }

  /** The range must lie within one part. */
  body({ start, end }: ByteRange): Body {
    const [path, from, size] = [this.#path(this.partAt(start)), start % this.partSize, end - start];
    const needed = this.#deferred.filter((range) => range.start < end && start < range.end);
    return {
      size,
      async *blocks() {
        if (size === 0) return;
        for (const range of needed) await range.load();
        const handle = await open(path);
        try {
          yield* blocksOf(handle, { start: from, end: from + size });
        } finally {
          await handle.close();
        }
      },
    };
  }

  drop(part: number): Promise<void> {
    return rm(this.#path(part), { force: true });
  }

  #path(part: number): string {
    return join(this.directory, `${this.#attempt}-${part}`);
  }
}

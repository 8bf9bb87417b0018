import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { newId } from '../../base/id.js';
import { DiskStore } from '../../files/blobs/disk/store.js';
import type { FileIndex, FileRecord, Refused, Reservation } from '../../files/file-index.js';
import { lazyFiles } from '../../files/files.js';
import { markOf } from '../../files/store-mark.js';
import { DEFAULT_RETENTION } from '../../task/timing.js';
import type { Files, StoredFile } from '../../tool/files.js';

const ROOM: Reservation = { reserved: Number.MAX_SAFE_INTEGER, maxSize: Number.MAX_SAFE_INTEGER };
const NOT_FOUND: Refused = { refused: 'not_found' };

/** The real disk store in a temporary directory, with its index in memory and no quotas. */
export class ScratchFiles {
  readonly #drafts = new Set<string>();
  readonly #entries = new Map<string, FileRecord>();
  readonly #mark = markOf(newId());
  #directory?: Promise<string>;

  /** For one writer, which is fenced off once `isCurrent` says no. */
  open(isCurrent: () => boolean = () => true): Files {
    const fenced = <Reply>(change: () => Reply | Refused): Promise<Reply | Refused> =>
      Promise.resolve(isCurrent() ? change() : { refused: 'lock_lost' });
    const index: FileIndex = {
      storeMark: () => Promise.resolve(this.#mark),
      begin: (file) => fenced(() => this.#drafts.add(file) && ROOM),
      reserve: (file) => fenced(() => (this.#drafts.has(file) ? ROOM : NOT_FOUND)),
      commit: (entry) => fenced(() => this.#commit(entry)),
      use: (file) => fenced(() => this.#entries.get(file) ?? NOT_FOUND),
      remove: (file) =>
        fenced(() =>
          this.#drafts.delete(file) || this.#entries.delete(file) ? { removed: true } : NOT_FOUND,
        ),
    };
    return lazyFiles(async () => {
      this.#directory ??= mkdtemp(join(tmpdir(), 'longhaul-run-'));
      return { index, store: await DiskStore.open(await this.#directory) };
    });
  }

  /** Every finished file, oldest first. */
  contents(): Promise<(StoredFile & { content: Buffer })[]> {
    const files = this.open();
    return Promise.all(
      [...this.#entries.keys()].map(async (file) => ({
        ...(await files.get(file)),
        content: await buffer(await files.read(file)),
      })),
    );
  }

  async remove(): Promise<void> {
    if (this.#directory)
      await rm(await this.#directory, { recursive: true, force: true, maxRetries: 3 });
  }

  #commit(entry: Omit<FileRecord, 'expiresAt'>): FileRecord | Refused {
    if (this.#drafts.delete(entry.file)) {
      this.#entries.set(entry.file, { ...entry, expiresAt: Date.now() + DEFAULT_RETENTION });
    }
    return this.#entries.get(entry.file) ?? NOT_FOUND;
  }
}

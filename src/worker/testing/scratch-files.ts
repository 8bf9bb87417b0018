import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { newId } from '../../base/id.js';
import { DiskStore } from '../../files/blobs/disk/store.js';
import type {
  FileCatalog,
  FileFinder,
  FileRecord,
  Refused,
  Reservation,
} from '../../files/file-catalog.js';
import { type InternalFiles, lazyFiles } from '../../files/files.js';
import { markOf } from '../../files/store-mark.js';
import { DEFAULT_RETENTION } from '../../task/timing.js';
import type { StoredFile } from '../../tool/files.js';

const ROOM: Reservation = { reserved: Number.MAX_SAFE_INTEGER, maxSize: Number.MAX_SAFE_INTEGER };
const IN_USE: Refused = { refused: 'in_use' };
const NOT_FOUND: Refused = { refused: 'not_found' };

/** The real disk store in a temporary directory, with its catalog in memory and no quotas. */
export class ScratchFiles {
  readonly #drafts = new Set<string>();
  readonly #entries = new Map<string, FileRecord>();
  readonly #left = new Map<string, { json: string; takenBy?: string }>();
  readonly #mark = markOf(newId());
  #directory?: Promise<string>;

  readonly finder: FileFinder = {
    storeMark: () => Promise.resolve(this.#mark),
    use: (file) => Promise.resolve(this.#entries.get(file) ?? NOT_FOUND),
  };

  /** For one writer, which is fenced off once `isCurrent` says no. */
  open(isCurrent: () => boolean = () => true, taskId: string = newId()): InternalFiles {
    const fenced = <Reply>(change: () => Reply | Refused): Promise<Reply | Refused> =>
      Promise.resolve(isCurrent() ? change() : { refused: 'lock_lost' });
    const catalog: FileCatalog = {
      storeMark: this.finder.storeMark,
      begin: (file) =>
        fenced(() => (this.#entries.has(file) ? IN_USE : this.#drafts.add(file) && ROOM)),
      reserve: (file) => fenced(() => (this.#drafts.has(file) ? ROOM : NOT_FOUND)),
      commit: (entry) => fenced(() => this.#commit(entry)),
      use: (file) => fenced(() => this.#entries.get(file) ?? NOT_FOUND),
      remove: (file) =>
        fenced(() =>
          this.#drafts.delete(file) || this.#entries.delete(file) ? { removed: true } : NOT_FOUND,
        ),
      room: () => Promise.resolve({ files: Number.MAX_SAFE_INTEGER, bytes: ROOM.maxSize }),
      expiry: (file) =>
        fenced(
          () =>
            this.#entries.get(file) ??
            (this.#drafts.has(file) ? { keptUntil: Date.now() } : NOT_FOUND),
        ),
      confirm: () => fenced(() => ({ held: true })),
      leave: (key, { state }) =>
        fenced(() => this.#left.set(key, { json: JSON.stringify({ state }) }) && { left: true }),
      take: (key) => fenced(() => this.#take(key, taskId)),
    };
    return lazyFiles(async () => {
      this.#directory ??= mkdtemp(join(tmpdir(), 'longhaul-run-'));
      return { catalog, store: await DiskStore.open(await this.#directory) };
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

  #take(key: string, taskId: string): { state?: unknown } {
    const left = this.#left.get(key);
    if (!left || (left.takenBy ??= taskId) !== taskId) return {};
    return JSON.parse(left.json) as { state?: unknown };
  }

  #commit(entry: Omit<FileRecord, 'expiresAt' | 'keptUntil'>): FileRecord | Refused {
    if (this.#drafts.delete(entry.file)) {
      const expiresAt = Date.now() + DEFAULT_RETENTION;
      this.#entries.set(entry.file, { ...entry, expiresAt, keptUntil: expiresAt });
    }
    return this.#entries.get(entry.file) ?? NOT_FOUND;
  }
}

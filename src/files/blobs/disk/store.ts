import { access, constants, mkdir, open, opendir, readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { codeOf, messageOf, SetupError } from '../../../base/errors.js';
import { isId } from '../../../base/id.js';
import type { ByteRange } from '../../../tool/files.js';
import type { BlobAddress, BlobDraft, BlobStore, DraftOptions } from '../blob-store.js';
import { unlessMissing } from '../local-file.js';
import { capacityOf } from './capacity.js';
import { DiskDraft, type Layers, namesOf } from './draft.js';
import { DiskSpace } from './space.js';

const READ_SIZE = 256 * 1024;

/** Keeps each file's blobs in `<directory>/<file id>/`. */
export class DiskStore implements BlobStore {
  readonly #space: DiskSpace;

  private constructor(private readonly directory: string) {
    this.#space = new DiskSpace(directory);
  }

  static async open(directory: string, flag = '--store'): Promise<DiskStore> {
    try {
      await mkdir(directory, { recursive: true, mode: 0o700 });
      await access(directory, constants.R_OK | constants.W_OK);
    } catch (cause) {
      const why = messageOf(codeOf(cause) ?? cause);
      throw new SetupError(
        `Files cannot be kept in ${directory} (${why}).`,
        `Set ${flag} to a directory that this user can write to.`,
        { cause },
      );
    }
    return new DiskStore(directory);
  }

  async begin(file: string, options: DraftOptions): Promise<BlobDraft> {
    await mkdir(this.#folder(file), { recursive: true, mode: 0o700 });
    await this.clear(file, [], options);
    return this.#draft(file, {}, options);
  }

  async resume(
    file: string,
    state: unknown,
    options: DraftOptions,
  ): Promise<BlobDraft | undefined> {
    const layers = state as Layers;
    for (const [layer, ranges] of Object.entries(layers)) {
      const found = isId(layer) && (await this.#find(file, layer, (path) => stat(path)));
      if (!found || found.size < (ranges.at(-1)?.end ?? 0)) return undefined;
    }
    await this.clear(file, namesOf(layers), options);
    return unlessMissing(this.#draft(file, layers, options));
  }

  async read({ file, blob }: BlobAddress, range: ByteRange): Promise<Readable | undefined> {
    if (range.end <= range.start) return Readable.from([], { objectMode: false });
    const handle = await this.#find(file, blob, (path) => open(path));
    const { start, end } = range;
    return handle?.createReadStream({ start, end: end - 1, highWaterMark: READ_SIZE });
  }

  directLink({ file, blob }: BlobAddress): Promise<string> {
    return Promise.resolve(pathToFileURL(join(this.#folder(file), blob)).href);
  }

  async remove(file: string, keep?: string): Promise<void> {
    if (keep) await this.clear(file, [keep]);
    else await rm(this.#folder(file), { recursive: true, force: true, maxRetries: 3 });
    await this.#space.release(file);
  }

  async *olderThan(time: number): AsyncIterable<string> {
    for await (const { name } of (await unlessMissing(opendir(this.directory))) ?? []) {
      const found = isId(name) && (await unlessMissing(stat(this.#folder(name))));
      if (found && found.mtimeMs < time) yield name;
    }
  }

  async free(): Promise<number | undefined> {
    return (await unlessMissing(capacityOf(this.directory)))?.free;
  }

  close(): void {}

  /** Removes what earlier attempts left in a file's folder, but for the names to `keep`. */
  async clear(file: string, keep: string[], options?: DraftOptions): Promise<void> {
    const folder = this.#folder(file);
    const stale = ((await unlessMissing(readdir(folder))) ?? []).filter(
      (layer) => !keep.includes(layer),
    );
    // After the listing, so that a writer which has been replaced cannot remove its successor's.
    if (stale.length > 0) await options?.confirm();
    for (const layer of stale) await rm(join(folder, layer), { force: true });
  }

  /**
   * NFS remembers that a name was missing, as a file's folder is between its removal here and its
   * new beginning on another machine. Opening a directory makes it ask the server again.
   */
  async #find<T>(
    file: string,
    blob: string,
    use: (path: string) => Promise<T>,
  ): Promise<T | undefined> {
    const folder = this.#folder(file);
    const found = await unlessMissing(use(join(folder, blob)));
    if (found) return found;
    for (const parent of [this.directory, folder])
      await (await unlessMissing(opendir(parent)))?.close();
    return unlessMissing(use(join(folder, blob)));
  }

  #draft(file: string, layers: Layers, options: DraftOptions): Promise<DiskDraft> {
    const allot = (bytes: number): Promise<void> => this.#space.allot(file, bytes);
    return DiskDraft.open(this.#folder(file), layers, { ...options, allot });
  }

  #folder(file: string): string {
    if (!isId(file)) throw new RangeError('That is not the id of a file.');
    return join(this.directory, file);
  }
}

import type { InternalFiles } from '../../../src/files/files.js';
import { type Draft, type StoredFile, ToolError } from '../../../src/index.js';
import { checksumsOf, sha256In } from '../checksum.js';
import { kindOf } from '../failures.js';
import {
  type Backend,
  type Content,
  type Entry,
  nameOf,
  type ReadOptions,
  type WriteOptions,
  type Writer,
} from './backend.js';

/** An unfinished file. */
export interface SavedFile {
  file: string;
  mark: string;
}

interface Writing {
  task: string;
  /** Whether the files keep their paths, as those of a set do. */
  paths: boolean;
  /** Whether an earlier attempt may have written some of them. */
  again: boolean;
}

/**
 * The owner's files. To a reader a path is a file's id. A writer gets its ids from its paths, so
 * that it finds again what it stored before a crash, and sees nothing else.
 */
export class Store implements Backend {
  readonly keepsNotes = true;

  constructor(
    private readonly files: InternalFiles,
    private readonly writing?: Writing,
  ) {}

  locate(path: string): string {
    return `${this.writing ? 'new' : 'stored'} file ${path}`;
  }

  async stat(path: string): Promise<Entry | undefined> {
    if (this.writing && !this.writing.again) return undefined;
    const stored = await this.#finished(await this.#idOf(path));
    return stored && this.#entryOf(path, stored);
  }

  async read(path: string, { range }: ReadOptions = {}): Promise<Content> {
    const stored = await this.files.get(await this.#idOf(path));
    const chunks = await this.files.read(stored.file, range);
    const end = Math.min(range?.end ?? Infinity, stored.size);
    const close = (): void => void chunks.destroy();
    return { entry: this.#entryOf(path, stored), end, ranges: 'yes', chunks, close };
  }

  async put(path: string, bytes: Buffer, options: WriteOptions): Promise<Entry> {
    await options.approve({ path, size: bytes.length });
    const draft = await this.#draft(path, bytes.length);
    try {
      await draft.write(bytes);
      return this.#entryOf(path, await draft.commit(this.#naming(path)));
    } catch (error) {
      await this.files.delete(draft.file);
      throw error;
    }
  }

  async begin(path: string, options: WriteOptions, saved?: unknown): Promise<Writer | undefined> {
    const { files } = this;
    const { source, algorithms } = options;
    const draft = await (saved
      ? files.resume((saved as SavedFile).mark)
      : this.#draft(path, source.size));
    if (!draft) return undefined;

    // A draft cannot be read, so another checksum than SHA-256 is checked on the stored file.
    const commit = async (): Promise<Entry> => {
      const sha256 = sha256In(source.checksums);
      const stored = await draft.commit({ ...this.#naming(path), sha256 });
      const entry = this.#entryOf(path, stored);
      if (algorithms.length > 1)
        entry.checksums = await checksumsOf(await files.read(stored.file), algorithms, stored.size);
      await options.approve(entry).catch(async (error: unknown) => {
        if (error instanceof ToolError) await files.delete(stored.file);
        throw error;
      });
      return entry;
    };
    return {
      get written() {
        return draft.written;
      },
      write: (chunks, at) => draft.write(chunks, at),
      save: async (): Promise<SavedFile> => ({ file: draft.file, mark: await draft.sync() }),
      commit,
    };
  }

  async discard(_path: string, saved: unknown): Promise<void> {
    const { file } = saved as SavedFile;
    if (!(await this.#finished(file))) await this.files.delete(file);
  }

  async #finished(file: string): Promise<StoredFile | undefined> {
    try {
      return await this.files.get(file);
    } catch (error) {
      if (kindOf(error) === 'not_found') return undefined;
      throw error;
    }
  }

  async #draft(path: string, size?: number): Promise<Draft> {
    return this.files.draft({ size, file: await this.#idOf(path) });
  }

  #idOf(path: string): Promise<string> | string {
    return this.writing ? this.files.idFor(`${this.writing.task} ${path}`) : path;
  }

  #naming(path: string): { name: string; path?: string } {
    return { name: nameOf(path), path: this.writing?.paths ? path : undefined };
  }

  #entryOf(path: string, stored: StoredFile): Entry {
    const { file, name, size, sha256 } = stored;
    const checksums = [`sha256:${sha256}`];
    const note = this.writing && { task: this.writing.task, source: '', checksums };
    return { path, name, size, version: sha256, stamp: file, checksums, note, stored };
  }
}

import { chmod, opendir, readdir, rename, rm, rmdir, utimes, writeFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { codeOf, ignore } from '../../../../src/base/errors.js';
import { digest, isId, newId } from '../../../../src/base/id.js';
import { free } from '../../../../src/base/net/wide-reads.js';
import { checkHeadroom } from '../../../../src/files/blobs/disk/space.js';
import { DiskStore } from '../../../../src/files/blobs/disk/store.js';
import { unlessMissing, withFile } from '../../../../src/files/blobs/local-file.js';
import { foldCase, OWN_FOLDER, STALE } from '../../address.js';
import {
  type Backend,
  type Content,
  type Entry,
  type ListOptions,
  Occupied,
  type Page,
  type ReadOptions,
  type WriteOptions,
  type Writer,
} from '../backend.js';
import { type DraftOptions, draftWriter, type SavedDraft } from '../draft-writer.js';
import { readFile, stampOf, statFile, walk } from './read.js';
import { mismatch, type Root } from './root.js';
import { link, lstat, unlink, writeNew } from './system.js';

/** Small files are written without asking for free space, until they have taken this much. */
const ROOM = 4 * 1024 * 1024;
/** Marks the folder of a task that has ended, and has left a partial file. */
const KEPT = 'kept';

interface FolderTask {
  taskId: string;
  /** The folder that it writes under. */
  folder: string;
  signal: AbortSignal;
  /** Throws if this attempt has been replaced. */
  confirm(this: void): Promise<void>;
}

/** The files under a root. One is written in the task's own folder, and then given its name. */
export class Folder implements Backend {
  readonly #own: string;
  readonly #scratch: string;
  #room = 0;

  constructor(
    private readonly root: Root,
    private readonly task: FolderTask,
  ) {
    this.#own = task.folder + OWN_FOLDER;
    this.#scratch = `${this.#own}/${task.taskId}`;
  }

  locate(path: string): string {
    return this.root.resolve(path);
  }

  stat(path: string): Promise<Entry | undefined> {
    return statFile(this.root, path).catch(this.root.explain);
  }

  async *list(path: string, options: ListOptions = {}): AsyncGenerator<Page> {
    try {
      yield* walk(this.root, path, options);
    } catch (error) {
      this.root.explain(error);
    }
  }

  read(path: string, options: ReadOptions = {}): Promise<Content> {
    return readFile(this.root, path, options).catch(this.root.explain);
  }

  async prepare(_folder: string, parent?: string): Promise<void> {
    // The parent's own folder shows that this worker sees the same root.
    if (parent && !(await this.#sees(`${this.#own}/${parent}`))) throw mismatch('download');
    await this.root.make(this.#scratch).catch(this.root.explain);
  }

  async folding(): Promise<(path: string) => string> {
    const probe = (name: string): string => this.locate(`${this.#scratch}/${name}.part`);
    await withFile(probe('Aé'), 'w', () => Promise.resolve()).catch(this.root.explain);
    const [byCase, byForm] = await Promise.all([lstat(probe('aé')), lstat(probe('Ae\u0301'))]);
    await unlink(probe('Aé'));
    return (path) => {
      const composed = byForm ? path.normalize() : path;
      return byCase ? foldCase(composed) : composed;
    };
  }

  async put(path: string, bytes: Buffer, options: WriteOptions): Promise<Entry> {
    const temporary = this.locate(`${this.#scratch}/${newId()}.part`);
    try {
      await this.root.make(this.#scratch);
      if ((this.#room -= bytes.length) < 0) {
        this.#room = ROOM;
        await checkHeadroom(this.locate(this.#scratch), bytes.length + ROOM);
      }
      await writeNew(temporary, bytes, keptBy(options));
      // Its memory serves the next file while this one waits for its note.
      free(bytes);
      return await this.#publish(temporary, path, options);
    } catch (error) {
      this.#room = 0;
      await unlink(temporary).catch(ignore);
      return this.root.explain(error);
    }
  }

  async begin(path: string, options: WriteOptions, state?: unknown): Promise<Writer | undefined> {
    const { explain } = this.root;
    const saved = (state as SavedDraft | undefined) ?? {
      scratch: this.#scratch,
      file: digest('draft', path),
    };
    // A worker that wakes after the task's cleanup would leave a draft that no one removes.
    await this.task.confirm();
    await this.root.make(saved.scratch).catch(explain);
    const publish: DraftOptions['publish'] = async ({ file, blob }, _size, checksums) => {
      const temporary = this.locate(`${saved.scratch}/${file}/${blob}`);
      const { mode, time } = keptBy(options);
      await chmod(temporary, mode & ~process.umask()).catch(ignore);
      if (time !== undefined) await utimes(temporary, time, time).catch(ignore);
      return this.#publish(temporary, path, options, checksums);
    };
    const scratch = this.locate(saved.scratch);
    const store = await DiskStore.open(scratch, '--download-root');
    const writer = await draftWriter({ ...this.task, store, publish }, saved, options).catch(
      explain,
    );
    return (
      writer && {
        get written() {
          return writer.written;
        },
        write: (chunks, at) => writer.write(chunks, at).catch(explain),
        async save() {
          // A folder that is written to is not stale.
          await utimes(scratch, new Date(), new Date()).catch(ignore);
          return writer.save().catch(explain);
        },
        commit: () => writer.commit().catch(explain),
      }
    );
  }

  async discard(_path: string, saved: unknown): Promise<void> {
    const { scratch, file } = saved as SavedDraft;
    if (!(await this.root.look(scratch))) return;
    await (await DiskStore.open(this.locate(scratch))).remove(file);
  }

  async remove(path: string, expected?: Entry): Promise<void> {
    const { explain } = this.root;
    const found = await this.stat(path);
    if (!expected) return found && unlessMissing(unlink(this.locate(path))).catch(explain);
    if (found && found.stamp !== expected.stamp) throw new Occupied();
    if (found) await this.#removeIfUnchanged(path, expected).catch(explain);
    for (let folder = path; ;) {
      this.root.unsynced.add((folder = posix.dirname(folder)));
      if (folder === '.' || `${folder}/` === this.task.folder) return;
      const stays = await unlessMissing(rmdir(this.locate(folder))).catch(() => true);
      if (stays) return;
    }
  }

  async sync(): Promise<void> {
    const folders = [...this.root.unsynced];
    this.root.unsynced.clear();
    // Windows, and some shares, cannot sync a folder.
    const sync = (folder: string): Promise<void> =>
      withFile(this.locate(folder), 'r', (handle) => handle.sync()).catch((error: unknown) => {
        if (codeOf(error) === 'EIO') throw error;
      });
    for (let at = 0; at < folders.length; at += 8)
      await Promise.all(folders.slice(at, at + 8).map(sync));
  }

  /** Also removes the folders that other tasks have left: those that are stale, or whose partial file has been taken over. */
  async tidy(keepPartial: boolean): Promise<void> {
    if (!(await this.root.look(this.#own))) return;
    const names = await namesIn(this.locate(this.#own));
    for (const task of names.filter(isId)) await this.#tidyAfter(task, keepPartial);
    await rmdir(this.locate(this.#own)).catch(ignore);
  }

  async #tidyAfter(task: string, keepPartial: boolean): Promise<void> {
    const folder = this.locate(`${this.#own}/${task}`);
    const names = await namesIn(folder);
    const hasPartial = names.some(isId);
    if (task !== this.task.taskId) {
      const stale = Number((await lstat(folder))?.mtimeMs) < Date.now() - STALE;
      if (stale || (names.includes(KEPT) && !hasPartial)) await removeAll(folder);
    } else if (keepPartial && hasPartial) {
      for (const name of names) if (name.endsWith('.part')) await removeAll(`${folder}/${name}`);
      await writeFile(`${folder}/${KEPT}`, '');
    } else await removeAll(folder);
  }

  async #publish(
    temporary: string,
    path: string,
    { replaces, approve }: WriteOptions,
    checksums?: string[],
  ): Promise<Entry> {
    const folder = posix.dirname(path);
    const written = await lstat(temporary);
    if (!written) throw new Error('A file vanished as soon as it was written.');
    const entry = { path, size: Number(written.size), stamp: stampOf(written), checksums };
    await approve(entry);
    await this.root.make(folder);
    this.root.unsynced.add(folder);
    // A link never replaces a file. Where that is meant, or there are no links, a last look must do.
    if (!replaces && (await link(temporary, this.locate(path)).then(() => true, ignore)))
      await unlink(temporary);
    else await this.#replace(temporary, Number(written.mode) & 0o777, path, replaces);
    return entry;
  }

  async #replace(temporary: string, mode: number, path: string, expected?: Entry): Promise<void> {
    const found = await this.stat(path);
    if (found?.stamp !== expected?.stamp) throw new Occupied();
    // The file may have been made private since the copy began.
    const allowed = mode & (found?.attributes?.mode ?? mode);
    if (allowed !== mode) await chmod(temporary, allowed).catch(ignore);
    await rename(temporary, this.locate(path));
  }

  /** It is moved before the last look, so that a file that has just taken its path can be put back. */
  async #removeIfUnchanged(path: string, expected: Entry): Promise<void> {
    const [named, moved] = [this.locate(path), this.locate(`${this.#scratch}/${newId()}.part`)];
    await this.root.make(this.#scratch);
    await rename(named, moved).catch(async (error: unknown) => {
      // Another mirror may have been quicker.
      if (await lstat(named)) throw error;
    });
    const found = await lstat(moved);
    if (!found) return;
    if (stampOf(found) === expected.stamp) return unlink(moved);
    await link(moved, named).catch((error: unknown) =>
      codeOf(error) === 'EEXIST' ? undefined : rename(moved, named),
    );
    await unlessMissing(unlink(moved));
    throw new Occupied();
  }

  /** NFS remembers that a name was missing, until the folder that would hold it is opened. */
  async #sees(path: string): Promise<boolean> {
    if (await lstat(this.locate(path)).catch(ignore)) return true;
    for (const { index } of `/${path}`.matchAll(/\//g))
      await opendir(this.locate(path.slice(0, index))).then((folder) => folder.close(), ignore);
    return Boolean(await lstat(this.locate(path)).catch(ignore));
  }
}

async function namesIn(folder: string): Promise<string[]> {
  return (await unlessMissing(readdir(folder))) ?? [];
}

function removeAll(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}

/** The source's time and mode, but no right that the file it replaces did not give. */
function keptBy({ source, replaces }: WriteOptions): { mode: number; time?: number } {
  const { mode = 0o644, modifiedAt } = source.attributes ?? {};
  const time = modifiedAt !== undefined && modifiedAt >= 0 ? modifiedAt / 1000 : undefined;
  return { mode: mode & (replaces?.attributes?.mode ?? 0o777), time };
}

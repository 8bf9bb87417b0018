import { posix } from 'node:path';
import { ignore } from '../../../src/base/errors.js';
import { digest } from '../../../src/base/id.js';
import { OWN_FOLDER } from '../address.js';
import { type Entry, type Note, Occupied, type Place } from '../backends/backend.js';
import { parseNote } from '../backends/note.js';
import type { NoteStore } from '../file/job.js';
import { DELETED, keyOf, lineOf, NoteIndex, readAll } from './note-index.js';

/** How long a note waits for others to be written with. */
const WRITE_DELAY = 500;

/** The notes of the files under one folder of a destination. */
export class Notes implements NoteStore {
  readonly #indexes = new Map<string, NoteIndex>();
  readonly #foldersWithNotes = new Map<string, Promise<boolean>>();
  #waiting?: { lines: string[]; written: Promise<void>; write(): void };

  /** With `paths`, only those files under the folder are asked about. */
  constructor(
    private readonly folder: Place,
    private readonly paths?: string[],
  ) {}

  /** A file may have been written by a transfer to any folder above it. */
  async find({ path, stamp }: Entry): Promise<Note | undefined> {
    const { backend, path: own } = this.folder;
    const note = await this.#indexOf(own).find(keyOf(path.slice(own.length)), stamp);
    if (note || backend.keepsNotes) return note;
    for (const { index } of `/${path}`.matchAll(/\//g)) {
      const [folder, inner] = [path.slice(0, index), path.slice(index)];
      if (!(await this.#hasNotes(folder))) continue;
      // Format 1 has a file for each note.
      const old = await readAll({
        backend,
        path: `${folder}${OWN_FOLDER}/notes/${digest('note', inner)}`,
      });
      const found =
        (old && parseNote(old.toString(), stamp)) ||
        (await this.#indexOf(folder).find(keyOf(inner), stamp));
      if (found) return found;
    }
    return undefined;
  }

  add({ path, stamp = '' }: Entry, note: Note): Promise<void> {
    const { backend, path: own } = this.folder;
    const waiting = (this.#waiting ??= this.#gather());
    waiting.lines.push(lineOf(path.slice(own.length), stamp, note));
    return backend.keepsNotes ? Promise.resolve() : waiting.written;
  }

  forget(path: string): void {
    void this.add({ path, stamp: DELETED }, { source: '', checksums: [] });
  }

  /** Writes the notes that wait. */
  async flush(): Promise<void> {
    const waiting = this.#waiting;
    waiting?.write();
    await waiting?.written;
  }

  /** Merges the segments, so that they stay few. It may fail, and lose nothing. */
  compact(): Promise<void> {
    return this.#indexOf(this.folder.path).compact();
  }

  /** Whether the destination refuses to put a file where there is one, if it is told to. Some S3 services do not. */
  async guardsWrites(): Promise<boolean> {
    const write = (): Promise<unknown> => this.#indexOf(this.folder.path).write([], '', '0');
    return write()
      .then(write)
      .then(
        () => false,
        (error: unknown) => error instanceof Occupied || Promise.reject(error as Error),
      );
  }

  #gather(): { lines: string[]; written: Promise<void>; write(): void } {
    const { backend, path } = this.folder;
    const lines: string[] = [];
    let write!: () => void;
    const written = new Promise<void>((resolve) => (write = resolve)).then(async () => {
      clearTimeout(timer);
      this.#waiting = undefined;
      // An index of notes that the files have too only spares requests, and may be absent.
      if (backend.list)
        await this.#indexOf(path)
          .write(lines)
          .catch((error: unknown) => backend.keepsNotes || Promise.reject(error as Error));
    });
    written.catch(ignore);
    const timer = backend.keepsNotes ? undefined : setTimeout(write, WRITE_DELAY);
    return { lines, written, write };
  }

  #indexOf(path: string): NoteIndex {
    if (!this.#indexes.has(path)) {
      const paths = path === this.folder.path ? this.paths : undefined;
      const wanted = paths && ((): Set<string> => new Set(paths.map(keyOf)));
      this.#indexes.set(path, new NoteIndex({ ...this.folder, path }, wanted));
    }
    return this.#indexes.get(path)!;
  }

  #hasNotes(folder: string): Promise<boolean> {
    // `stat` refuses a folder, and so tells it from nothing.
    if (!this.#foldersWithNotes.has(folder))
      this.#foldersWithNotes.set(
        folder,
        this.folder.backend.stat(posix.join(folder, OWN_FOLDER, 'notes')).then(
          () => false,
          () => true,
        ),
      );
    return this.#foldersWithNotes.get(folder)!;
  }
}

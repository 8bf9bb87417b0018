import { ignore } from '../../../src/base/errors.js';
import { digest, newId } from '../../../src/base/id.js';
import { ToolError } from '../../../src/index.js';
import { OWN_FOLDER } from '../address.js';
import { type Note, type Place, under } from '../backends/backend.js';
import { classified, TransientError } from '../failures.js';
import { KEY_LENGTH, Lines, onlyOf } from './note-lines.js';

/** The segments of one prefix are merged when they are more than this, and split when they are larger. */
const MAX_SEGMENTS = 8;
const MAX_BYTES = 1024 * 1024;
const MERGED_AT_ONCE = 8 * MAX_BYTES;

/** The stamp of a line that says that its path has no file. A merge then drops that path's lines. */
export const DELETED = 'deleted';

/** A line is the key of a file's relative path, and then this as JSON. `at` is in milliseconds. */
type Row = [
  stamp: string,
  at: number,
  source: string,
  checksums: string[],
  task?: string,
  version?: string,
  replaces?: string,
];

interface Segment {
  path: string;
  size: number;
}

export function keyOf(path: string): string {
  return digest('note', path).slice(0, KEY_LENGTH);
}

export function lineOf(path: string, stamp: string, note: Note): string {
  const row: Row = [
    stamp,
    Date.now(),
    note.source,
    note.checksums,
    note.task,
    note.version,
    note.replaces,
  ];
  return keyOf(path) + JSON.stringify(row);
}

/** Newest first. A line that is torn is no evidence. */
function rowsOf(lines: string[]): Row[] {
  const rows = lines.flatMap((line) => {
    try {
      const row = JSON.parse(line.slice(KEY_LENGTH)) as unknown;
      return Array.isArray(row) && Array.isArray(row[3])
        ? [row.map((field: unknown) => field ?? undefined) as Row]
        : [];
    } catch {
      return [];
    }
  });
  // If two copies race, the newer note may be from the one that skipped the file, and so name no task.
  for (const row of rows) row[4] ??= rows.find((other) => other[0] === row[0] && other[4])?.[4];
  return rows.toSorted((a, b) => b[1] - a[1]);
}

/** Which of one path's lines to keep. The newest may be of a file that was never published, so the line of the file that it replaces stays too. */
function currentLines(lines: string[]): string[] {
  if (lines.length === 1 && !lines[0]!.startsWith(`["${DELETED}"`, KEY_LENGTH)) return lines;
  const rows = rowsOf(lines);
  if (rows[0]?.[0] === DELETED) return [];
  const replaced = rows[0]?.[6];
  return rows
    .filter((row, at) => rows.findIndex(([stamp]) => stamp === row[0]) === at)
    .filter((row) => row[0] === replaced || row[6] === replaced)
    .map((row) => lines[0]!.slice(0, KEY_LENGTH) + JSON.stringify(row));
}

/**
 * The notes that are kept in one folder, in files that never change. A segment's name begins with
 * what its keys begin with, so one note is found without reading the rest. Notes need no order and
 * no lock, since each names the stamp of its file.
 */
export class NoteIndex {
  readonly #place: Place;
  #segments?: Promise<Map<string, Segment[]>>;
  readonly #loaded = new WeakMap<Segment[], Promise<Lines>>();
  #reading: Promise<unknown> = Promise.resolve();

  /** Only the notes of the `wanted` keys are kept in memory. */
  constructor(
    folder: Place,
    private readonly wanted?: () => Set<string>,
  ) {
    this.#place = under(folder, `${OWN_FOLDER}/notes/index/`);
  }

  async find(key: string, stamp: string | undefined): Promise<Note | undefined> {
    for (let tries = 0; tries < 3; tries++) {
      const listing = (this.#segments ??= this.#list());
      try {
        const row = rowsOf(await this.#linesOf(key, await listing)).find(([of]) => of === stamp);
        return (
          row && {
            source: row[2],
            checksums: row[3],
            task: row[4],
            version: row[5],
            replaces: row[6],
          }
        );
      } catch (error) {
        if (!(error instanceof Gone)) throw error;
        if (this.#segments === listing) this.#segments = undefined;
      }
    }
    throw new TransientError(
      'store_error',
      "The destination's notes kept changing as they were read.",
    );
  }

  async write(lines: string[], prefix = '', name = newId()): Promise<Segment> {
    const { backend, path } = under(this.#place, `${prefix}-${name}`);
    const bytes = Buffer.from(lines.join('\n'));
    const { size = 0 } = await backend.put!(path, bytes, {
      source: { path },
      algorithms: [],
      approve: () => Promise.resolve(),
    });
    return { path, size };
  }

  async compact(): Promise<void> {
    const { backend, path } = this.#place;
    const all = await this.#list();
    // A prefix that gets a new segment goes to the end, to be looked at again.
    for (const [prefix, segments] of all) {
      const split = segments.reduce((sum, { size }) => sum + size, 0) > MAX_BYTES;
      if (!split && segments.length <= MAX_SEGMENTS) continue;
      // Without the right to delete, a merge would only add to them.
      await backend.remove!(`${path}${newId()}`);
      all.delete(prefix);
      while (segments.length > 0) {
        let bytes = 0;
        const past = segments.findIndex(
          ({ size }, at) => (bytes += size) > MERGED_AT_ONCE && at > 0,
        );
        const merged = segments.splice(0, past < 0 ? segments.length : past);
        const groups = new Map<string, string[]>();
        for (const [key, lines] of (await this.#read(merged)).byKey()) {
          const group = split ? key.slice(0, prefix.length + 1) : prefix;
          if (!groups.has(group)) groups.set(group, []);
          groups.get(group)!.push(...currentLines(lines));
        }
        await Promise.all(
          [...groups].map(async ([group, lines]) => {
            const written = await this.write(lines, group);
            const others = all.get(group) ?? [];
            all.delete(group);
            if (split) all.set(group, [...others, written]);
          }),
        );
        await backend.sync?.();
        await inTurns(merged, (segment) => backend.remove!(segment.path));
      }
    }
  }

  async #linesOf(key: string, segments: Map<string, Segment[]>): Promise<string[]> {
    const lines: string[] = [];
    for (let length = 0; length < 8; length++) {
      const group = segments.get(key.slice(0, length));
      if (!group) continue;
      // In turn, since reading takes twice the memory that keeping does.
      if (!this.#loaded.has(group)) {
        const read = this.#reading.then(() => this.#read(group));
        this.#loaded.set(group, read);
        this.#reading = read.then(ignore, ignore);
      }
      lines.push(...(await this.#loaded.get(group)!).get(key));
    }
    return lines;
  }

  async #list(): Promise<Map<string, Segment[]>> {
    const segments = new Map<string, Segment[]>();
    for await (const { entries } of this.#place.backend.list!(this.#place.path)) {
      for (const { path, size = 0 } of entries) {
        const prefix = /^([\da-f]*)-[\da-f]+$/.exec(path)?.[1];
        if (prefix === undefined || size === 0) continue;
        if (!segments.has(prefix)) segments.set(prefix, []);
        segments.get(prefix)!.push({ path: this.#place.path + path, size });
      }
    }
    return segments;
  }

  async #read(segments: Segment[]): Promise<Lines> {
    const texts: Buffer[] = [];
    const wanted = this.wanted?.();
    await inTurns(segments, async ({ path }) => {
      const text = await readAll({ ...this.#place, path });
      if (!text) throw new Gone();
      texts.push(wanted ? onlyOf(wanted, text) : text);
    });
    return new Lines(texts);
  }
}

/** Another task has merged the segments since they were listed. */
class Gone extends Error {}

/** `undefined` if there is no such file. What cannot be read is empty. */
export async function readAll({ backend, path }: Place): Promise<Buffer | undefined> {
  try {
    const content = await backend.read(path);
    const all = Buffer.alloc(content.entry.size ?? 0);
    let at = 0;
    try {
      for await (const chunk of content.chunks) at += chunk.copy(all, at);
    } finally {
      content.close();
    }
    return all;
  } catch (thrown) {
    const error = classified(thrown);
    if (!(error instanceof ToolError)) throw error;
    return error.diagnostics.kind === 'not_found' ? undefined : Buffer.alloc(0);
  }
}

async function inTurns<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  for (let at = 0; at < items.length; at += 8) await Promise.all(items.slice(at, at + 8).map(work));
}

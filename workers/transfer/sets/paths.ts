import { isDeepStrictEqual } from 'node:util';
import { isInOwnFolder } from '../address.js';
import type { Listed } from './listing.js';

const MAX_PATH = 1024;
const FOLDER = -1;

function problemWith(path: string): string | undefined {
  if (path === '') return 'is empty';
  if (path.length > MAX_PATH) return `is over the limit of ${MAX_PATH} characters`;
  if (/^([/\\]|[a-z]:[/\\])/i.test(path)) return 'is absolute';
  if (/(^|[/\\])\.\.([/\\]|$)/.test(path)) return 'leads out of the destination';
  if (/(^|\/)\.?(\/|$)/.test(path)) return 'has an empty part';
  if (/\p{Cc}/u.test(path) || !path.isWellFormed()) return 'has a control character';
  return isInOwnFolder(path) ? "is in Longhaul's own folder" : undefined;
}

function refuse(file: Listed, why: string): Listed {
  const where = file.line === undefined ? '' : ` on line ${file.line}`;
  file.problem ??= { kind: 'path_not_allowed', message: `The path${where} ${why}.` };
  return file;
}

/** Gives a file a `problem` if its path would leave the destination, or is no path. */
export function checkPath(file: Listed): Listed {
  const why = problemWith(file.path);
  return why ? refuse(file, why) : file;
}

/** The files of a listing that would take another's place. Each is known by its index. */
export class Clashes {
  /** The first file with the same path, or `FOLDER` if others are under that path. */
  readonly #clashes = new Map<number, number>();
  readonly #firsts = new Map<number, Listed | undefined>();

  /** `fold` makes equal the paths that are one. An empty path clashes with none. */
  constructor(paths: string[], fold: (path: string) => string) {
    // Sorted so, what is in a folder comes straight after a file of the folder's name.
    const keys = paths.map((path) => fold(path).split('/').join('\0'));
    const order = Uint32Array.from(keys.keys()).sort((a, b) =>
      keys[a]! < keys[b]! ? -1 : keys[a]! > keys[b]! ? 1 : a - b,
    );
    let first = -1;
    for (const at of order) {
      if (keys[at] === '') continue;
      if (keys[at] === keys[first]) {
        this.#clashes.set(at, first);
        this.#firsts.set(first, undefined);
        continue;
      }
      if (first >= 0 && keys[at]!.startsWith(`${keys[first]}\0`)) this.#clashes.set(first, FOLDER);
      first = at;
    }
  }

  get size(): number {
    return this.#clashes.size;
  }

  /**
   * Takes each file in turn, and gives it a `problem` if it clashes. Returns nothing for an entry
   * that is no file: one that is listed again, or an empty object that marks a folder.
   */
  check(file: Listed, at: number): Listed | undefined {
    if (this.#firsts.has(at)) this.#firsts.set(at, { ...file, line: 0 });
    const clash = this.#clashes.get(at);
    if (clash === undefined) return file;
    if (clash === FOLDER)
      return file.size === 0 ? undefined : refuse(file, 'is also that of a folder');
    const first = this.#firsts.get(clash)!;
    if (isDeepStrictEqual({ ...file, line: 0 }, first)) return undefined;
    if (file.path === first.path) return refuse(file, 'is there twice');
    return refuse(file, `is the same as ${JSON.stringify(first.path)} on the destination's disk`);
  }
}

// What a mirror deletes: the files of its destination that its source lacks.
import { ignore } from '../../../src/base/errors.js';
import { isId } from '../../../src/base/id.js';
import { foldCase, isInOwnFolder } from '../address.js';
import { asFolder, type Entry } from '../backends/backend.js';
import { failure } from '../failures.js';
import { mayReplace } from '../file/decide.js';
import { globFilter } from './globs.js';
import { addressOf, type Copy, type Listed, type Listing } from './listing.js';
import type { Notes } from './notes.js';
import { checkPath } from './paths.js';
import { failedLine, keptLine, type Line } from './report.js';
import type { Item } from './work.js';

/** How many objects are asked for their notes at once. */
const AT_ONCE = 32;

export class Extras {
  /** How many files the destination has, of those seen so far. */
  total = 0;
  readonly #paths = new Set<string>();
  readonly #folders = new Set<string>();
  /** For each path of the source that extra files occupy, whether all of those are to be deleted. */
  readonly #obstacles = new Map<string, boolean>();

  constructor(
    private readonly listing: Listing,
    private readonly copy: Copy,
    private readonly notes: Notes,
  ) {
    if (listing.base === undefined && !copy.input.files && !copy.input.manifest)
      throw refusal('"from" is one file, so every other file under "to" would be deleted.');
  }

  /** Every file of the source must be added before `judge` is called. */
  async addSource(files: Listed[]): Promise<void> {
    for (const file of files) {
      this.#paths.add(file.path);
      for (const folder of foldersOf(file.path)) this.#folders.add(folder);
      if (await this.#pathUnderTo(addressOf(file, this.listing.base)))
        throw refusal('The source is inside "to", and would be deleted.');
    }
  }

  /** For each extra file, an item to delete it, or a line that says why it stays. */
  async *judge(): AsyncGenerator<(Item | Line)[]> {
    // An entry with the path of a folder only marks that folder, or else it fails.
    for (const folder of this.#folders) this.#paths.delete(folder);
    // A manifest that is under "to" stays, since the next call needs it too.
    const { manifest } = this.copy.input;
    const kept = manifest && !isId(manifest) && (await this.#pathUnderTo(manifest));
    if (kept) this.#paths.add(kept);

    for await (const page of this.#extras()) {
      for (let at = 0; at < page.length; at += AT_ONCE) {
        const entries = page.slice(at, at + AT_ONCE);
        const judged = await Promise.all(entries.map((entry) => this.#judge(entry)));
        for (const one of judged) this.#noteObstacle(one.path, !('status' in one));
        yield judged;
      }
    }
  }

  /** Whether an extra file has the place of a file or a folder of the source. */
  isObstacle(path: string): boolean {
    return this.#placeTakenBy(path) !== undefined;
  }

  /** Whether a file of the source can be written only once the deletions have made way. */
  isBlocked(path: string): boolean {
    return [...foldersOf(path), path].some((one) => this.#obstacles.get(one));
  }

  async #pathUnderTo(address: string): Promise<string | undefined> {
    const { places, to } = this.copy;
    const top = asFolder(to.backend.locate(to.path));
    // A source that is refused fails later, by name.
    const { location = '' } = (await places.identify(address).catch(ignore)) ?? {};
    if (location.startsWith(top)) return location.slice(top.length);
    if (to.backend.host || !fold(location).startsWith(fold(top))) return undefined;
    // Only the disk knows whether case counts.
    const path = location
      .split('/')
      .slice(top.split('/').length - 1)
      .join('/');
    const from = await places.source(address);
    const [source, found] = await Promise.all([
      from.backend.stat(from.path).catch(ignore),
      to.backend.stat(to.path + path).catch(ignore),
    ]);
    return source && source.stamp === found?.stamp ? path : undefined;
  }

  async *#extras(): AsyncGenerator<Entry[]> {
    const { backend, path: top } = this.copy.to;
    const globs = globFilter(this.copy.input);
    const isIncluded = (path: string): boolean =>
      path.endsWith('/') ? !globs.excludesFolder(path.slice(0, -1)) : globs.accepts(path);
    const unseen = new Map([...this.#paths].map((path) => [fold(path), path]));
    const lookalikes: Entry[] = [];
    for await (const page of backend.list!(top, { skip: isInOwnFolder })) {
      const extras: Entry[] = [];
      for (const entry of page.entries) {
        const { path } = entry;
        if (path === '' || isInOwnFolder(path)) continue;
        this.total++;
        if (this.#paths.has(path)) unseen.delete(fold(path));
        else if (isIncluded(path)) (unseen.has(fold(path)) ? lookalikes : extras).push(entry);
        else this.#noteObstacle(path, false);
      }
      yield extras;
    }
    // Where case does not count, `a.txt` is the copy of `A.txt`. A `stat` of `A.txt` then finds it.
    for (const entry of lookalikes) {
      const name = unseen.get(fold(entry.path));
      if (name === undefined || this.#obstacles.has(name) || !(await backend.stat(top + name)))
        yield [entry];
    }
  }

  async #judge({ path, size, stamp, problem }: Entry): Promise<Item | Line> {
    const { places, to, overwrite } = this.copy;
    if (problem)
      return path.endsWith('/')
        ? failedLine({ path }, problem)
        : keptLine({ path }, problem.message);
    // No copy has such a path, and a server might take a key with ".." for another.
    const odd = checkPath({ path }).problem;
    if (odd) return keptLine({ path, size }, odd.message);
    if (/^(changed|always)$/.test(overwrite)) return { path, existing: { size, stamp } };

    const file = { path: to.path + path, stamp };
    const note =
      (await this.notes.find(file)) ??
      (to.backend.keepsNotes ? (await to.backend.stat(file.path))?.note : undefined);
    if (mayReplace({ note }, 'own', places.transferId('')))
      return { path, existing: { size, stamp, note } };
    return keptLine(
      { path, size },
      'Longhaul did not write it for you, or it has been changed since.',
    );
  }

  #placeTakenBy(path: string): string | undefined {
    return this.#folders.has(path) ? path : foldersOf(path).find((one) => this.#paths.has(one));
  }

  #noteObstacle(path: string, goes: boolean): void {
    const taken = this.#placeTakenBy(path);
    if (taken !== undefined)
      this.#obstacles.set(taken, goes && (this.#obstacles.get(taken) ?? true));
  }
}

function foldersOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

function fold(path: string): string {
  return foldCase(path.normalize());
}

function refusal(message: string): Error {
  return failure('invalid_mirror', message, 'Leave out "delete", or choose another "to".');
}

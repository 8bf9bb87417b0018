import { isInOwnFolder } from '../address.js';
import type { Listed } from './listing.js';

const MAX_PATH = 1024;

function problemWith(path: string): string | undefined {
  if (path === '') return 'is empty';
  if (path.length > MAX_PATH) return `is over the limit of ${MAX_PATH} characters`;
  if (/^([/\\]|[a-z]:[/\\])/i.test(path)) return 'is absolute';
  if (/(^|[/\\])\.\.([/\\]|$)/.test(path)) return 'leads out of the destination';
  if (/(^|\/)\.?(\/|$)/.test(path)) return 'has an empty part';
  if (/\p{Cc}/u.test(path) || !path.isWellFormed()) return 'has a control character';
  return isInOwnFolder(path) ? "is in Longhaul's own folder" : undefined;
}

function refuse(file: Listed, why: string): void {
  const where = file.line === undefined ? '' : ` on line ${file.line}`;
  file.problem ??= { kind: 'path_not_allowed', message: `The path${where} ${why}.` };
}

/** Gives a `problem` to each file whose path would leave the destination, or is no path. */
export function checkPaths(files: Listed[]): void {
  for (const file of files) {
    const why = problemWith(file.path);
    if (why) refuse(file, why);
  }
}

/**
 * Gives a `problem` to each file that would take another's place, where `fold` makes equal the paths
 * that are one. Returns the files without those that are none: an entry that is listed again, and
 * an empty object that marks a folder.
 */
export function checkClashes(files: Listed[], fold: (path: string) => string): Listed[] {
  // Sorted so, what is in a folder comes straight after a file of the folder's name.
  const keys = files.map(({ path, problem }) => (problem ? '' : fold(path).replaceAll('/', '\0')));
  const order = Uint32Array.from(keys.keys()).sort((a, b) =>
    keys[a]! < keys[b]! ? -1 : keys[a]! > keys[b]! ? 1 : a - b,
  );
  const dropped = new Set<Listed>();
  let first: number | undefined;
  for (const at of order) {
    const [file, key] = [files[at]!, keys[at]!];
    const other = files[first ?? -1];
    if (other && key === keys[first!]) {
      const same = JSON.stringify({ ...file, line: 0 }) === JSON.stringify({ ...other, line: 0 });
      if (same) dropped.add(file);
      else if (file.path === other.path) refuse(file, 'is there twice');
      else refuse(file, `is the same as ${JSON.stringify(other.path)} on the destination's disk`);
      continue;
    }
    if (other && key.startsWith(`${keys[first!]}\0`)) {
      if (other.size === 0) dropped.add(other);
      else refuse(other, 'is also that of a folder');
    }
    if (key !== '') first = at;
  }
  return dropped.size > 0 ? files.filter((file) => !dropped.has(file)) : files;
}

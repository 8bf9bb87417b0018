// Listing an rclone remote. What cannot be listed is never left out in silence: a mirror would delete its copies.
import { ignore } from '../../../../src/base/errors.js';
import { digest, newId } from '../../../../src/base/id.js';
import { ToolError } from '../../../../src/index.js';
import { OWN_FOLDER } from '../../address.js';
import { kindOf } from '../../failures.js';
import { asFolder, type Entry, type ListOptions, type Page } from '../backend.js';
import type { Daemon } from './daemon.js';
import { ROOT_TO_LIST } from './program.js';
import { entryOf, type Item, itemAt } from './read.js';

const AT_ONCE = 8;
/** rclone follows links, and does not tell of them. A folder that is like this many above it is taken for a loop. */
const MAX_REPEATS = 4;
const LOOP = { kind: 'path_not_allowed', message: 'It is a link to a folder above it.' };

interface Folder {
  path: string;
  /** A digest of what is in each folder above it. */
  above: string[];
}

/** A path that is missing has no files. */
export async function* walk(
  daemon: Daemon,
  path: string,
  { skip }: ListOptions,
  signal: AbortSignal,
): AsyncGenerator<Page> {
  const root = asFolder(path);
  // A web server answers for a folder as for a file, with its index.
  const isFolder =
    root === path ||
    (daemon.configuration.type === 'http' && (await isIndex(daemon, root, signal)));
  const file = isFolder ? undefined : await itemAt(daemon, path, true, signal);
  if (file) return yield { entries: [entryOf('', file.Size, file.ModTime)] };

  const group = newId();
  const folders: Folder[] = [{ path: '', above: [] }];
  let whole = true;

  function failed(inner: string, error: unknown): Entry {
    if (!(error instanceof ToolError)) throw error;
    whole = false;
    return { path: inner, problem: { kind: kindOf(error)!, message: error.message } };
  }

  async function entriesIn({ path: folder, above }: Folder): Promise<Entry[]> {
    let items: Item[];
    try {
      items = await itemsIn(daemon, root + folder, signal, group);
    } catch (error) {
      if (folder === '' && kindOf(error) !== 'not_found') throw error;
      const entry = failed(folder, error);
      return folder === '' ? [] : [entry];
    }
    const content = items.some(({ IsDir }) => IsDir)
      ? digest(JSON.stringify(items, ['Name', 'Size', 'ModTime']))
      : '';
    if (above.filter((other) => other === content).length >= MAX_REPEATS)
      return [{ path: folder, problem: LOOP }];
    const entries: Entry[] = [];
    for (const { Name, Size, ModTime, IsDir } of items) {
      const inner = folder + Name + (IsDir ? '/' : '');
      if (Name === OWN_FOLDER || skip?.(inner)) continue;
      if (IsDir) folders.push({ path: inner, above: [...above, content] });
      else entries.push(entryOf(inner, Size, ModTime));
    }
    return entries;
  }

  async function withSize(entry: Entry): Promise<Entry> {
    try {
      const item = await itemAt(daemon, root + entry.path, true, signal);
      return item ? entryOf(entry.path, item.Size, item.ModTime) : entry;
    } catch (error) {
      return failed(entry.path, error);
    }
  }

  try {
    while (folders.length > 0) {
      const found = (await Promise.all(folders.splice(-AT_ONCE).map(entriesIn))).flat();
      const lacksSize = ({ size, problem }: Entry): boolean => size === undefined && !problem;
      const [entries, unsized] = [found.filter((one) => !lacksSize(one)), found.filter(lacksSize)];
      while (unsized.length > 0)
        entries.push(...(await Promise.all(unsized.splice(-2 * AT_ONCE).map(withSize))));
      // Some of rclone's back ends only count an error, and go on.
      if (folders.length === 0 && whole) {
        const { lastError } = await daemon.post<{ lastError?: string }>(
          'core/stats',
          { group, short: true },
          signal,
        );
        if (lastError) throw daemon.explain(lastError);
      }
      yield { entries };
    }
  } finally {
    daemon.post('core/stats-delete', { group }).catch(ignore);
  }
}

export async function itemsIn(
  daemon: Daemon,
  folder: string,
  signal?: AbortSignal,
  group = 'all',
): Promise<Item[]> {
  const remote = folder.replace(/\/$/, '');
  const input = { fs: ROOT_TO_LIST, remote, opt: { noMimeType: true }, _group: group };
  return (await daemon.call<{ list: Item[] }>('list', input, signal)).list;
}

function isIndex(daemon: Daemon, folder: string, signal: AbortSignal): Promise<boolean> {
  return itemsIn(daemon, folder, signal).then(
    () => true,
    (error: unknown) => (error instanceof ToolError ? false : Promise.reject(error as Error)),
  );
}

import type { BigIntStats } from 'node:fs';
import { constants, type FileHandle, open, readdir, readlink } from 'node:fs/promises';
import { posix } from 'node:path';
import { codeOf, ignore } from '../../../../src/base/errors.js';
import { digest } from '../../../../src/base/id.js';
import { blocksOf, unlessMissing } from '../../../../src/files/blobs/local-file.js';
import type { ByteRange } from '../../../../src/index.js';
import {
  asFolder,
  type Content,
  type Entry,
  type ListOptions,
  nameOf,
  type Page,
  type ReadOptions,
  StartOver,
} from '../backend.js';
import { type Root, unreadable } from './root.js';
import { isSameFile, lstat } from './system.js';

const PAGE = 256;
/** A range up to this size is read in one call. */
const AT_ONCE = 1024 * 1024;

/** Without the time of the last change, which giving a file its name moves. */
export function stampOf({ size, mtimeNs, ino }: BigIntStats): string {
  return `${size} ${mtimeNs} ${ino}`;
}

export function entryOf(path: string, stats: BigIntStats): Entry {
  const { size, mtimeNs, ctimeNs, mode } = stats;
  return {
    path,
    name: nameOf(path),
    size: Number(size),
    version: `"${digest(`${size} ${mtimeNs} ${ctimeNs}`)}"`,
    stamp: stampOf(stats),
    attributes: { modifiedAt: Number(mtimeNs / 1000n) / 1000, mode: Number(mode) & 0o777 },
  };
}

export async function statFile(root: Root, path: string): Promise<Entry | undefined> {
  const found = await root.look(path);
  if (found && !found.isFile()) throw root.refuse(path, 'is not a regular file');
  return found && entryOf(path, found);
}

export async function readFile(root: Root, path: string, options: ReadOptions): Promise<Content> {
  if (!(await statFile(root, path))) throw unreadable('ENOENT');
  // The flags and the checks below are for a path that is swapped after that look.
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const handle = await unlessMissing(open(root.resolve(path), flags));
  if (!handle) throw unreadable('ENOENT');
  const close = (): void => void handle.close().catch(ignore);
  try {
    const found = await handle.stat({ bigint: true });
    const opened = await readlink(`/proc/self/fd/${handle.fd}`).catch(ignore);
    const plain = (text = root.resolve(path)): string => text.normalize().toLowerCase();
    if (!found.isFile() || plain(opened ?? undefined) !== plain()) throw new StartOver('changed');

    const { known, range: { start = 0, end: asked = Infinity } = {} } = options;
    const entry = entryOf(path, found);
    if (known && (known.size !== entry.size || (known.version ?? entry.version) !== entry.version))
      throw new StartOver('changed');
    const end = Math.min(asked, entry.size!);
    const chunks = readOpenFile(handle, entry, { start, end }, root.explain);
    return { entry, end, ranges: 'yes', chunks, close };
  } catch (error) {
    close();
    throw error;
  }
}

/** If the file has changed, it throws in place of the last block, so that no one gets a whole mixed file. */
export async function* readOpenFile(
  handle: FileHandle,
  { version }: Entry,
  { start, end }: ByteRange,
  explain?: (error: unknown) => never,
): AsyncGenerator<Buffer> {
  const confirm = async (): Promise<void> => {
    if (entryOf('', await handle.stat({ bigint: true })).version !== version)
      throw new StartOver('changed');
  };
  const whole = async (): Promise<Buffer[]> => {
    const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(end - start), {
      position: start,
    });
    return [buffer.subarray(0, bytesRead)];
  };
  try {
    let at = start;
    for await (const block of end - start > AT_ONCE
      ? blocksOf(handle, { start, end })
      : await whole()) {
      if ((at += block.length) === end) await confirm();
      yield block;
    }
  } catch (error) {
    await confirm();
    throw explain?.(error) ?? error;
  }
}

/** Links, devices and what cannot be read are listed too, so that each fails by name. */
export async function* walk(root: Root, top: string, options: ListOptions): AsyncGenerator<Page> {
  const { except, limit = Infinity } = options;
  const found = await root.look(top.replace(/\/$/, '') || '.');
  if (!found && root.kind === 'upload') throw unreadable('ENOENT');
  if (!found) return;
  if (!found.isDirectory()) return yield { entries: [entryOf('', found)] };
  const resolve = (path: string): string => root.resolve(posix.join(top, path));
  const problem = (path: string, error: unknown): Entry => {
    // Node puts this character in place of such bytes, and then cannot find the name.
    if (codeOf(error) === 'ENOENT' && path.includes('\ufffd'))
      return { path, problem: { kind: 'path_not_allowed', message: 'Its name is not UTF-8.' } };
    const { kind, message } = unreadable(String(codeOf(error))).diagnostics;
    return { path, problem: { kind, message } };
  };

  const leftOut = except && (await lstat(except).catch(ignore));

  // Names cost little, so a folder that is past the limit is known to be before any file is looked at.
  const files: string[] = [];
  for (const folders = ['']; folders.length > 0;) {
    const folder = folders.pop()!;
    try {
      const stats = await lstat(resolve(folder));
      if (stats && (root.hides(stats) || (folder && leftOut && isSameFile(stats, leftOut))))
        continue;
      for (const child of await readdir(resolve(folder), { withFileTypes: true })) {
        const path = folder + (child.isDirectory() ? asFolder(child.name) : child.name);
        if (!options.skip?.(path)) (child.isDirectory() ? folders : files).push(path);
      }
    } catch (error) {
      if (folder === '') throw error;
      yield { entries: [problem(folder, error)] };
    }
    if (files.length > limit) return yield { entries: files.map((path) => ({ path })) };
  }

  const look = async (path: string): Promise<Entry> => {
    const stats = await lstat(resolve(path));
    if (!stats) return problem(path, { code: 'ENOENT' });
    if (stats.isFile()) return entryOf(path, stats);
    const what = stats.isSymbolicLink() ? 'a symbolic link' : 'not a regular file';
    return { path, problem: { kind: 'path_not_allowed', message: `It is ${what}.` } };
  };
  for (let at = 0; at < files.length; at += PAGE) {
    const paths = files.slice(at, at + PAGE);
    const looks = paths.map((path) => look(path).catch((error: unknown) => problem(path, error)));
    yield { entries: await Promise.all(looks) };
  }
}

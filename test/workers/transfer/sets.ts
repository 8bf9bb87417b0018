import { lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, vi } from 'vitest';
import { bytes, type Hit, type Serving, sha256, startOrigin } from '../../support/origin.js';
import { fetched } from './outcomes.js';

/** Contents by path. */
export type Tree = Record<string, Buffer | string>;

export function smallFiles(count: number, size = 100): Tree {
  return Object.fromEntries(
    Array.from({ length: count }, (_, n) => [`d${n % 3}/f${n}.bin`, bytes(size, n)]),
  );
}

export function hashesOf(tree: Tree): Record<string, string> {
  return Object.fromEntries(Object.entries(tree).map(([path, content]) => [path, sha256(content)]));
}

export function writeTree(folder: string, tree: Tree) {
  for (const [path, content] of Object.entries(tree)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}

/** Makes numbered folders under a root. */
export function foldersIn(root: string) {
  let count = 0;
  return (tree: Tree = {}) => {
    const folder = join(root, `set${++count}`);
    mkdirSync(folder);
    writeTree(folder, tree);
    return folder;
  };
}

/** The hash of each file under a folder, unfinished ones included, but not Longhaul's notes. */
export function hashesIn(folder: string): Record<string, string> {
  const paths = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  const files = paths.filter(
    (path) => !path.includes('.longhaul-copy/notes') && lstatSync(join(folder, path)).isFile(),
  );
  return Object.fromEntries(files.map((path) => [path, sha256(readFileSync(join(folder, path)))]));
}

/** Waits until the folder has these files, and no unfinished one. */
export function holds(folder: string, tree: Tree) {
  return vi.waitFor(() => expect(hashesIn(folder)).toEqual(hashesOf(tree)), { timeout: 20_000 });
}

/**
 * Serves a tree, with the lists `SHA256SUMS` and `paths.txt` beside it. `meddle` may answer a
 * request itself and return true, or return how to serve it.
 */
export async function serveTree(
  tree: Tree,
  meddle: (hit: Hit, path: string) => Serving | true | void = () => {},
) {
  const served: string[] = [];
  const origin = await startOrigin((hit) => {
    const path = decodeURIComponent(new URL(hit.request.url!, 'http://origin').pathname.slice(1));
    const how = meddle(hit, path);
    if (how === true) return;
    if (path === 'paths.txt') return hit.reply(200, {}, JSON.stringify(Object.keys(tree)));
    if (path === 'SHA256SUMS')
      return hit.reply(
        200,
        {},
        Object.entries(hashesOf(tree))
          .map(([name, hash]) => `${hash}  ${name}\n`)
          .join(''),
      );
    if (!Object.hasOwn(tree, path)) return hit.reply(404);
    const etag = `"${sha256(tree[path]!)}"`;
    if (hit.request.headers['if-none-match'] === etag) return hit.reply(304);
    if (hit.request.headers.range !== 'bytes=0-0') served.push(path);
    return hit.serve(Buffer.from(tree[path]!), { etag, ...how });
  });
  return Object.assign(origin, {
    sums: `${origin.url}/SHA256SUMS`,
    list: `${origin.url}/paths.txt`,
    /** The files whose bytes have been asked for, since this was last called. */
    served: () => served.splice(0).toSorted(),
  });
}

/** The result of an ended copy, with the lines of its report, which must agree with its counts. */
export async function resultOf(task: any) {
  const result = task.result?.structuredContent;
  expect(result ?? task).toHaveProperty('report');
  const lines = (await fetched(result.report.url))
    .toString()
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  for (const status of ['copied', 'skipped', 'failed', 'deleted', 'kept'])
    expect(lines.filter((line) => line.status === status)).toHaveLength(result[status] ?? 0);
  const tooMany = result.diagnostics?.kind === 'too_many_deletions';
  expect(Boolean(task.result.isError)).toBe(result.failed > 0 || tooMany);
  return { ...result, lines };
}

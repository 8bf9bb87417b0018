// Mirrors on odd disks, and from sources that break off.
import fs, { existsSync, renameSync, rmSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterEach, expect, test, vi } from 'vitest';
import { type Hit, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { failed, worker } from './calls.js';
import { hashesIn, hashesOf, writeTree } from './sets.js';

const TREE = { a: '1', b: '2', 'dir/c': '3', 'dir/d': '4' };
const ALL = { to: 'to', delete: true, maxDelete: 100, overwrite: 'changed' };

afterEach(() => {
  vi.restoreAllMocks();
  syncBuiltinESMExports();
});

/** A worker whose root has the tree in `from` and in `to`. */
function twice(options = {}) {
  const { root, call } = worker(options);
  for (const folder of ['from', 'to']) writeTree(join(root, folder), TREE);
  const holds = (tree = {}) => expect(hashesIn(join(root, 'to'))).toEqual(hashesOf(tree));
  return { root, holds, mirror: (args: object) => call('copy_files', { ...ALL, ...args }) };
}

/** Has the calls that look at or read a path go to another. */
function redirect(change: (path: string) => string) {
  for (const [module, name] of [
    [fs, 'lstat'],
    [fs.promises, 'open'],
    [fs.promises, 'readdir'],
  ] as [any, string][]) {
    const real = module[name];
    vi.spyOn(module, name).mockImplementation((path: any, ...rest) => real(change(path), ...rest));
  }
  syncBuiltinESMExports();
}

const LIST = './a\n./b\n./dir/c\n./dir/d\n';
test.each<[string, (hit: Hit) => unknown]>([
  [
    'is shorter than it says',
    (hit) => hit.serve(Buffer.from(LIST), { cutAfter: 8, ranges: false }),
  ],
  ['lacks its last chunk', ({ response }) => response.write('./a\n', () => response.destroy())],
  [
    'has no length, and ends elsewhere each time',
    ({ request, index }) =>
      request.socket.end(`HTTP/1.1 200 OK\r\n\r\n${LIST.slice(0, 4 + 4 * (index % 2))}`),
  ],
  ['is only a range', (hit) => hit.reply(206, { 'content-range': 'bytes 0-3/24' }, './a\n')],
  ['is half a gzip file', (hit) => hit.reply(200, {}, gzipSync(LIST).subarray(0, -9))],
  ['is half a JSON array', (hit) => hit.reply(200, {}, '["a",\n"b"')],
  ['is empty', (hit) => hit.reply(200)],
])('nothing is deleted by a manifest that %s', async (_, answer) => {
  const { holds, mirror } = twice();
  const origin = await startOrigin((hit) =>
    hit.request.url === '/list'
      ? answer(hit)
      : hit.reply(200, {}, TREE[hit.request.url!.slice(1) as 'a']),
  );
  expect(await mirror({ manifest: `${origin.url}/list` })).toHaveProperty('diagnostics');
  holds(TREE);
});

test.each(['from/dir', 'to/dir'])('nothing is deleted if %s cannot be read', async (folder) => {
  const { root, holds, mirror } = twice();
  rmSync(join(root, 'from/a'));
  const { readdir } = fs.promises;
  const denied = Object.assign(new Error('EACCES'), { code: 'EACCES' });
  const spy = vi
    .spyOn(fs.promises, 'readdir')
    .mockImplementation(((path: string, options: never) =>
      path === join(root, folder, '/') ? Promise.reject(denied) : readdir(path, options)) as never);
  syncBuiltinESMExports();
  expect(await mirror({ from: 'from' })).toMatchObject({
    deleted: 0,
    failures: [{ kind: 'unreadable' }],
  });
  spy.mockRestore();
  holds(TREE);
});

test('on a disk that ignores case, a copy and a source are known by any spelling', async () => {
  const { root, holds, mirror } = twice();
  renameSync(join(root, 'from/a'), join(root, 'from/A'));
  renameSync(join(root, 'from/dir'), join(root, 'from/Dir'));
  redirect((path) => path.replace(/\/to\/(a$|dir)|\/to\b/i, (part) => part.toLowerCase()));
  expect(await mirror({ from: 'from' })).toMatchObject({ deleted: 0, skipped: 4 });
  expect(await mirror({ from: 'TO/dir' })).toMatchObject(failed('invalid_mirror'));
  holds(TREE);
});

test('where case counts, a source may differ from its destination in case alone', async () => {
  const { root, holds, mirror } = twice();
  writeTree(join(root, 'TO'), { a: '1' });
  expect(await mirror({ from: 'TO' })).toMatchObject({ deleted: 3 });
  holds({ a: '1' });
});

test('a file that another mirror has just deleted is no failure', async () => {
  const { root, mirror } = twice();
  rmSync(join(root, 'from/a'));
  const { rename } = fs.promises;
  vi.spyOn(fs.promises, 'rename').mockImplementation((from, to) => {
    if (from === join(root, 'to/a')) rmSync(from);
    return rename(from, to);
  });
  syncBuiltinESMExports();
  expect(await mirror({ from: 'from' })).toMatchObject({ deleted: 1, failed: 0 });
});

test("a mirror to the root keeps the root, Longhaul's data and other owners' copies", async () => {
  const [uploadRoot, downloadRoot] = [temporaryDirectory(), temporaryDirectory()];
  const dataDir = join(downloadRoot, 'data');
  writeTree(dataDir, { secret: '0' });
  writeTree(uploadRoot, { 'ada/x/old': '1', 'bob/y/theirs': '2', 'new/a': '3' });
  const { call } = worker({ uploadRoot, downloadRoot, dataDir });
  for (const owner of ['ada', 'bob']) await call('copy_files', { from: owner, to: '.' }, owner);

  const mirror = (overwrite: string) =>
    call('copy_files', { ...ALL, from: 'new', to: '.', overwrite }, 'ada');
  expect(await mirror('never')).toMatchObject({ deleted: 1, kept: 1 });
  expect(['x', 'y/theirs'].map((path) => existsSync(join(downloadRoot, path)))).toEqual([
    false,
    true,
  ]);
  expect(await mirror('always')).toMatchObject({ deleted: 1, kept: 0 });
  expect(hashesIn(downloadRoot)).toEqual(hashesOf({ a: '3', 'data/secret': '0' }));
});

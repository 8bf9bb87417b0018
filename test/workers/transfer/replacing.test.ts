// No file of a user's is lost or exposed.
import {
  chmodSync,
  existsSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Root } from '../../../workers/transfer/backends/folder/root.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { bytes, MiB, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure } from './outcomes.js';
import { byPath, expectFates, fateOf, FATES } from './replacing.js';
import { foldersIn, holds, resultOf, serveTree, type Tree, writeTree } from './sets.js';

const root = temporaryDirectory();
/** A small file and a large one are written in different ways. */
const SIZES = { small: bytes(100), large: bytes(2 * MiB + 1) };
let longhaul: Deployment;
let client: Wire2026;

beforeAll(async () => {
  longhaul = await deploy({
    env: { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_UPLOAD_ROOT: root },
  });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

const newFolder = foldersIn(root);
const copy = async (args: object) => resultOf(await client.run('copy_files', args));
const download = async (args: object) =>
  (await client.run('download', args)).result.structuredContent;
const fatesIn = ({ lines }: any) =>
  Object.fromEntries(lines.map((line: any) => [line.path, fateOf(line)]));

describe.concurrent.each(Object.keys(FATES) as (keyof typeof FATES)[])(
  'overwrite: %s',
  (overwrite) => {
    test.each(['download', 'a list', 'a list of checksums', 'a folder'])('from %s', async (way) => {
      const [tree, from, to] = [{}, newFolder(), newFolder()];
      const origin = await serveTree(tree);
      const source =
        way === 'a folder' ? { from } : { manifest: way === 'a list' ? origin.list : origin.sums };
      await expectFates(
        {
          writeSource: (files) => [Object.assign(tree, files), writeTree(from, files)],
          writeDestination(files) {
            writeTree(to, files);
            // A clock's tick may be longer than the time since the copy was made.
            utimesSync(join(to, 'edited'), 1, 1);
          },
          async transfer(paths, given) {
            const args = { to: `${to}/`, overwrite: given };
            if (way === 'download')
              return byPath(paths, (path) =>
                client.run('download', { url: `${origin.url}/${path}`, ...args }),
              );
            const { lines } = await copy({ ...source, ...args });
            return Object.fromEntries(lines.map((line: any) => [line.path, line]));
          },
          holds: (files) => holds(to, files),
        },
        overwrite,
      );
    });

    test.each(['download', 'copy_files'])('a file that appears during a %s', async (tool) => {
      const to = newFolder();
      const origin = await serveTree(SIZES, (_hit, path) => {
        if (!(path in SIZES) || existsSync(join(to, path))) return undefined;
        // Once the first byte is in, the path has been looked at.
        return { holdAfter: 1, until: arrived.then(() => writeTree(to, { [path]: 'mine' })) };
      });
      let release!: () => void;
      const arrived = new Promise<void>((resolve) => (release = resolve));
      const calls =
        tool === 'download'
          ? Object.keys(SIZES).map((path) => ({ url: `${origin.url}/${path}`, to: `${to}/` }))
          : [{ manifest: origin.list, to }];
      const ids = await Promise.all(
        calls.map((call) => client.create(tool, { ...call, overwrite })),
      );
      for (const id of ids)
        await client.until(id, ({ _meta: { 'longhaul/progress': progress } }) =>
          tool === 'download' ? progress.done === 1 : progress.bytes.done === 2,
        );
      release();

      const tasks = await Promise.all(ids.map((id) => client.ended(id)));
      const said =
        tool === 'download'
          ? tasks.map(({ result }) => result.structuredContent)
          : (await resultOf(tasks[0])).lines;
      const fate = FATES[overwrite].users;
      expect(said.map(fateOf)).toEqual([fate, fate]);
      await holds(to, fate === 'replaced' ? SIZES : { small: 'mine', large: 'mine' });
    });
  },
);

describe.concurrent('a name that the origin chooses', () => {
  test.each([
    ['/get', { 'content-disposition': 'attachment; filename="thesis.docx"' }],
    ['/get', { 'content-disposition': "attachment; filename*=UTF-8''..%2Fthesis.docx" }],
    ['/moved', {}],
  ])("does not replace the user's file: %s %j", async (path, headers) => {
    writeTree(root, { 'thesis.docx': 'mine' });
    const origin = await startOrigin((hit) =>
      hit.request.url === '/moved'
        ? hit.reply(302, { location: '/thesis.docx' })
        : hit.serve(bytes(4), { headers }),
    );
    expectFailure(await client.run('download', { url: origin.url + path, to: './' }), 'conflict');
    expect(readFileSync(join(root, 'thesis.docx'), 'utf8')).toBe('mine');
  });

  test.each(['link', 'folder'])('does not take the place of %s', async (name) => {
    const to = newFolder({ 'folder/a': 'mine' });
    symlinkSync('folder/a', join(to, 'link'));
    const headers = { 'content-disposition': `attachment; filename="${name}"` };
    const { url } = await startOrigin((hit) => hit.serve(bytes(4), { headers }));
    expect(fateOf(await download({ url, to: `${to}/`, overwrite: 'always' }))).toBe(
      'path_not_allowed',
    );
    await holds(to, { 'folder/a': 'mine' });
  });
});

describe.concurrent("a copy is Longhaul's own", () => {
  test('for any tool, and any folder above it or below', async () => {
    const [tree, to] = [{ 'a/b': '1' }, newFolder()];
    const origin = await serveTree(tree);
    const url = `${origin.url}/a/b`;
    await download({ url, to: `${to}/a/` });
    tree['a/b'] = '2';
    expect(await copy({ manifest: origin.list, to })).toMatchObject({ replaced: 1 });
    tree['a/b'] = '3';
    expect(await download({ url, to: `${to}/a/b` })).toMatchObject({ replaced: true });
  });

  test('neither because it was found equal, nor under another name', async () => {
    const [from, to] = [newFolder({ equal: 'old', a: 'old' }), newFolder({ equal: 'old' })];
    expect(fatesIn(await copy({ from, to }))).toEqual({ equal: 'skipped', a: 'copied' });
    renameSync(join(to, 'a'), join(to, 'b'));
    writeTree(from, { equal: 'newer', b: 'newer' });
    expect(fatesIn(await copy({ from, to }))).toEqual({
      equal: 'conflict',
      a: 'copied',
      b: 'conflict',
    });
  });

  test.each(Object.entries(SIZES))(
    'no longer once it is edited, even during the transfer: %s',
    async (_size, content) => {
      const [tree, to] = [{ a: 'old' } as Tree, newFolder()];
      const origin = await serveTree(tree, (_hit, path) => {
        if (path === 'a' && tree.a === content) writeTree(to, { a: 'mine' });
      });
      await copy({ manifest: origin.sums, to });
      tree.a = content;
      expect(fatesIn(await copy({ manifest: origin.sums, to }))).toEqual({ a: 'conflict' });
      await holds(to, { a: 'mine' });
    },
  );
});

describe.each(Object.entries(SIZES))('a %s copy', (_size, content) => {
  test("has its source's time and mode, within the umask and the mode of what it replaces", async () => {
    const before = process.umask(0o022);
    onTestFinished(() => void process.umask(before));
    const modes: [source: number, replaced: number | undefined, copy: number][] = [
      [0o600, undefined, 0o600],
      [0o755, undefined, 0o755],
      [0o444, undefined, 0o444],
      [0o4777, undefined, 0o755],
      [0o644, 0o600, 0o600],
      [0o600, 0o666, 0o600],
    ];
    const [from, to] = [newFolder(), newFolder()];
    for (const [at, [source, replaced]] of modes.entries()) {
      writeTree(from, { [at]: content });
      chmodSync(join(from, `${at}`), source);
      utimesSync(join(from, `${at}`), 0, at * 1e8 + 0.5);
      if (!replaced) continue;
      writeTree(to, { [at]: 'mine' });
      chmodSync(join(to, `${at}`), replaced);
    }
    expect(await copy({ from, to, overwrite: 'changed' })).toMatchObject({ copied: modes.length });
    const found = modes.map((_row, at) => statSync(join(to, `${at}`)));
    expect(found.map(({ mode, mtimeMs }) => [mode & 0o7777, mtimeMs])).toEqual(
      modes.map(([, , mode], at) => [mode, at * 1e11 + 500]),
    );
  });

  test('from the web has its Last-Modified, and stays private if it is made so during the transfer', async () => {
    const [to, modified] = [newFolder({ a: 'mine' }), 'Sun, 06 Nov 1994 08:49:37 GMT'];
    const { url } = await startOrigin((hit) => {
      chmodSync(join(to, 'a'), 0o600);
      return hit.serve(content, { headers: { 'last-modified': modified } });
    });
    await download({ url, to: `${to}/a`, overwrite: 'always' });
    const { mode, mtime } = statSync(join(to, 'a'));
    expect([mode & 0o777, mtime.toUTCString()]).toEqual([0o600, modified]);
  });
});

describe('names that differ only in case or in Unicode form', () => {
  const NAMES = ['A.txt', 'a.txt', '\u00e9', 'e\u0301', 'Dir/x', 'dir/x', 'dir/y', 'B', 'b/c'];

  /** No such disk can be mounted everywhere, so every path is folded on its way to this one. */
  function foldPaths() {
    const spy = vi.spyOn(Root.prototype, 'resolve').mockImplementation(function (this: Root, path) {
      return `${this.real}/${path.normalize().toLowerCase()}`;
    });
    onTestFinished(() => spy.mockRestore());
  }
  async function copyNames(args: object) {
    const origin = await serveTree(Object.fromEntries(NAMES.map((name) => [name, name])));
    return copy({ manifest: origin.list, overwrite: 'always', ...args });
  }

  test('fail by name on a disk that takes them as one', async () => {
    foldPaths();
    const to = newFolder();
    const { failures } = await copyNames({ to });
    expect(failures.map(({ path }: any) => path).toSorted()).toEqual([
      'B',
      'a.txt',
      'dir/x',
      'e\u0301',
    ]);
    await holds(to, {
      'a.txt': 'A.txt',
      '\u00e9': '\u00e9',
      'dir/x': 'Dir/x',
      'dir/y': 'dir/y',
      'b/c': 'b/c',
    });
  });

  test("there, to=Data is data: its copies are known, and the user's files are kept", async () => {
    foldPaths();
    const [from, to] = [newFolder({ a: 'old' }), newFolder({ 'data/readme.md': 'mine' })];
    expect(await copy({ from, to: `${to}/data` })).toMatchObject({ copied: 1 });
    writeTree(from, { a: 'newer' });
    expect(fatesIn(await copy({ from, to: `${to}/Data` }))).toEqual({ a: 'replaced' });
    const { url } = await startOrigin((hit) => hit.serve(bytes(4)));
    expect(fateOf(await download({ url, to: `${to}/DATA/README.md` }))).toBe('conflict');
    await holds(join(to, 'data'), { a: 'newer', 'readme.md': 'mine' });
  });
});

test.concurrent.each(['sums', 'list'] as const)(
  'an edit that keeps the size and the time of a copy is not lost (%s)',
  async (list) => {
    const tree = { song: 'one' };
    const origin = await serveTree(tree, () => ({
      headers: { 'last-modified': new Date(1e12).toUTCString() },
    }));
    const args = { manifest: origin[list], to: newFolder() };
    await copy(args);
    writeTree(args.to, { song: 'tag' });
    utimesSync(join(args.to, 'song'), 1e9, 1e9);
    expect(await copy(args)).toMatchObject({ skipped: 1 });

    for (tree.song of ['two', 'longer'])
      expect(await copy(args)).toMatchObject({ failures: [{ kind: 'conflict' }] });
    await holds(args.to, { song: 'tag' });
  },
);

// `delete`, `maxDelete` and `verify`. The model test has them too, with kills and cancels.
import fs, { existsSync, readFileSync, rmSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { temporaryDirectory } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN } from './outcomes.js';
import { fateOf } from './replacing.js';
import { foldersIn, holds, resultOf, serveTree, type Tree, writeTree } from './sets.js';

const root = temporaryDirectory();
const newFolder = foldersIn(root);
const BASE = { a: '1', b: '2', c: '3', d: '4' };
let longhaul: Deployment;
let client: Wire2026;

beforeAll(async () => {
  longhaul = await deploy({
    env: { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_UPLOAD_ROOT: root },
  });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

const copy = async (args: object) => resultOf(await client.run('copy_files', args));
const refusal = async (args: object) =>
  (await client.run('copy_files', args)).result.structuredContent.diagnostics.kind;
const changesIn = ({ lines }: any) =>
  Object.fromEntries(
    lines.flatMap((line: any) => (line.status === 'skipped' ? [] : [[line.path, fateOf(line)]])),
  );

/** A folder and its copy, with the same time on every file. */
async function mirrored(tree: Tree) {
  const [from, to] = [newFolder(tree), newFolder()];
  for (const path of Object.keys(tree)) utimesSync(join(from, path), 1000, 1000);
  await copy({ from, to });
  const drop = (...paths: string[]) =>
    paths.forEach((path) => rmSync(join(from, path), { recursive: true }));
  return { from, to, drop, mirror: (more = {}) => copy({ from, to, delete: true, ...more }) };
}

/** Changes a file, and keeps its size, its time and its inode. */
function damage(path: string) {
  const bytes = readFileSync(path);
  bytes[0]! ^= 1;
  fs.writeFileSync(path, bytes, { flag: 'r+' });
  utimesSync(path, 1000, 1000);
}

test('hosts are told that the tool is destructive', async () => {
  const { tools } = await client.request('tools/list');
  const { annotations } = tools.find(({ name }: any) => name === 'copy_files');
  expect(annotations).toMatchObject({ destructiveHint: true });
});

describe.concurrent('delete', () => {
  test('removes only its own unchanged copies, and a dry run says the same', async () => {
    const gone = { 'x/y/gone': '5', edited: '6', subtly: '7', 'out.log': '8' };
    const { to, drop, mirror } = await mirrored({ ...BASE, ...gone });
    drop('x', 'edited', 'subtly', 'out.log');
    writeTree(to, { edited: 'mine', 'z/users': 'mine' });
    symlinkSync('a', join(to, 'link'));
    damage(join(to, 'subtly'));
    const stays = { ...BASE, edited: 'mine', 'z/users': 'mine', subtly: '6', 'out.log': '8' };

    const dry = await mirror({ exclude: ['*.log'], dryRun: true });
    await holds(to, { ...stays, 'x/y/gone': '5' });
    const result = await mirror({ exclude: ['*.log'] });

    const kept = { edited: 'kept', subtly: 'kept', 'z/users': 'kept', link: 'kept' };
    expect(changesIn(result)).toEqual({ 'x/y/gone': 'deleted', ...kept });
    expect(dry.lines).toEqual(result.lines);
    await holds(to, stays);
    expect(existsSync(join(to, 'x'))).toBe(false);

    await mirror({ exclude: ['*.log'], overwrite: 'changed' });
    await holds(to, { ...BASE, 'out.log': '8' });
  });

  test('refuses to delete more than half, or than maxDelete, and copies all the same', async () => {
    const { from, to, drop, mirror } = await mirrored(BASE);
    drop('a', 'b', 'c');
    writeTree(from, { e: '5' });
    const refused = { deleted: 0, kept: 3, diagnostics: { kind: 'too_many_deletions' } };
    expect(await mirror()).toMatchObject({ ...refused, copied: 1 });
    expect(await mirror({ maxDelete: 2 })).toMatchObject(refused);
    await holds(to, { ...BASE, e: '5' });
    expect(await mirror({ maxDelete: 3 })).toMatchObject({ deleted: 3, kept: 0 });
    await holds(to, { d: '4', e: '5' });
  });

  test('deletes nothing if the source is empty, missing or has a file that fails', async () => {
    const { from, to, drop, mirror } = await mirrored(BASE);
    const all = { to, delete: true, maxDelete: 100 };
    expect(await refusal({ ...all, from: newFolder() })).toBe('no_files');
    expect(await refusal({ ...all, from: join(root, 'unmounted') })).toBe('not_found');

    const origin = await serveTree({ a: '1', lost: '' }, (hit, path) =>
      path === 'lost' ? (hit.reply(404), true) : undefined,
    );
    expect(await copy({ ...all, manifest: origin.list })).toMatchObject({ deleted: 0, kept: 3 });
    drop('a');
    symlinkSync('b', join(from, 'link'));
    expect(changesIn(await mirror())).toEqual({ a: 'kept', link: 'path_not_allowed' });
    await holds(to, BASE);
  });

  test('refuses a source that is one file, or is inside the destination', async () => {
    const to = newFolder({ ...BASE, 'in/e': '5' });
    const all = { to, delete: true, maxDelete: 100, overwrite: 'changed' };
    for (const source of [
      { from: join(newFolder(BASE), 'a') },
      { from: join(to, 'in') },
      { files: [{ url: join(to, 'in/e') }] },
    ])
      expect(await refusal({ ...all, ...source })).toBe('invalid_mirror');
    await holds(to, { ...BASE, 'in/e': '5' });
  });

  test('follows a file that has become a folder, the reverse, and a change of case', async () => {
    const { from, to, drop, mirror } = await mirrored({ ...BASE, file: '5', 'dir/in/x': '6' });
    drop('file', 'dir', 'a');
    const now = { 'file/x': '7', dir: '8', A: '1' };
    writeTree(from, now);

    const held = await mirror({ maxDelete: 0, dryRun: true });
    expect(changesIn(held)).toMatchObject({ file: 'kept', 'file/x': 'blocked', dir: 'blocked' });
    const [dry, result] = [await mirror({ dryRun: true }), await mirror()];
    expect(result).toMatchObject({ copied: 3, deleted: 3, failed: 0 });
    expect(changesIn(dry)).toEqual(changesIn(result));
    await holds(to, { b: '2', c: '3', d: '4', ...now });
  });

  test('leaves a folder in a file’s way if a user has something in it', async () => {
    const { from, to, drop, mirror } = await mirrored({ ...BASE, 'dir/x': '5' });
    drop('dir');
    writeTree(from, { dir: '6' });
    writeTree(to, { 'dir/mine': '7' });
    expect(await mirror()).toMatchObject({ failed: 1, deleted: 0, kept: 2 });
    await holds(to, { ...BASE, 'dir/x': '5', 'dir/mine': '7' });
  });

  test('deletes no more than was in the way, if the file that takes its place fails', async () => {
    const { to } = await mirrored({ ...BASE, 'dir/x': '5' });
    const origin = await serveTree({ a: '1', b: '2', c: '3', dir: '' }, (hit, path) =>
      path === 'dir' ? (hit.reply(404), true) : undefined,
    );
    const result = await copy({ manifest: origin.list, to, delete: true });
    expect(changesIn(result)).toEqual({ 'dir/x': 'deleted', dir: 'not_found', d: 'kept' });
    await holds(to, BASE);
  });

  test('takes an empty entry that marks a folder for no file', async () => {
    const { from, to } = await mirrored({ 'dir/a': '1', 'dir/b': '2' });
    const files = [
      { url: join(from, 'dir/a'), path: 'dir', size: 0 },
      { url: join(from, 'dir/a'), path: 'dir/a' },
    ];
    const result = await copy({ files, to, delete: true, dryRun: true });
    expect(changesIn(result)).toEqual({ 'dir/b': 'deleted' });
  });

  test('keeps its own manifest, and names that no copy has', async () => {
    const { from, to } = await mirrored(BASE);
    const odd = { 'list.txt': './a\n./b\n./c\n', 'line\nbreak': '5', '\x1b[2J/x': '6' };
    writeTree(to, odd);
    const latin = Buffer.from(`${to}/caf\xe9`, 'latin1');
    fs.writeFileSync(latin, '7');
    const args = { from, to, manifest: join(to, 'list.txt'), delete: true, overwrite: 'changed' };
    expect(await copy(args)).toMatchObject({ deleted: 1, kept: 3, failed: 0 });
    rmSync(latin);
    await holds(to, { a: '1', b: '2', c: '3', ...odd });
  });

  test('spares a file that is written while the others are copied', async () => {
    const { to } = await mirrored(BASE);
    const origin = await serveTree({ e: '5' }, (_hit, path) => {
      if (path === 'e') writeTree(to, { a: 'new' });
    });
    const args = { manifest: origin.list, to, delete: true, maxDelete: 4, overwrite: 'changed' };
    expect(await copy(args)).toMatchObject({ deleted: 3, kept: 1 });
    await holds(to, { a: 'new', e: '5' });
  });
});

describe.concurrent('verify', () => {
  test.each(['the source', 'its checksums'])('finds a flipped bit by %s', async (way) => {
    const { from, to } = await mirrored(BASE);
    const origin = await serveTree(BASE);
    const args = { ...(way === 'the source' ? { from } : { manifest: origin.sums }), to };
    damage(join(to, 'b'));
    const verify = async (more = {}) => changesIn(await copy({ ...args, verify: true, ...more }));

    expect(changesIn(await copy(args))).toEqual({});
    expect(await verify()).toEqual({ b: 'conflict' });
    expect(await verify({ overwrite: 'never' })).toEqual({ b: 'conflict' });
    expect(await verify({ overwrite: 'changed', dryRun: true })).toEqual({ b: 'replaced' });
    await holds(to, { ...BASE, b: '3' });
    expect(await verify({ overwrite: 'changed' })).toEqual({ b: 'replaced' });
    await holds(to, BASE);
    expect(origin.served()).toEqual(way === 'the source' ? [] : ['b']);
  });

  test('finds a source that has changed under the same version, and the copies stay its own', async () => {
    const tree = { ...BASE };
    const origin = await serveTree(tree, (hit, path) => {
      if (path in tree && hit.request.headers['if-none-match']) return (hit.reply(304), true);
      return { etag: '"always"' };
    });
    const args = { manifest: origin.list, to: newFolder() };
    await copy(args);
    tree.a = '9';
    expect(changesIn(await copy(args))).toEqual({});
    expect(changesIn(await copy({ ...args, verify: true }))).toEqual({ a: 'replaced' });
    delete (tree as Tree).b;
    expect(changesIn(await copy({ ...args, delete: true }))).toEqual({ b: 'deleted' });
  });
});

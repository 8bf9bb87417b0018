// One file or one moment does not fail a set, and its counts are right.
import dns from 'node:dns/promises';
import { rmSync, writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Root } from '../../../workers/transfer/backends/folder/root.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { bytes, KiB, MiB } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure } from './outcomes.js';
import { foldersIn, holds, resultOf, serveTree, smallFiles } from './sets.js';

const root = temporaryDirectory();
const OWNERS = ['anyone', 'files', 'bytes', 'unsized', 'full'];
let longhaul: Deployment;
let client: Wire2026;

const as = (owner: string) => new Wire2026(longhaul.url, { token: `${owner}-token` });
beforeAll(async () => {
  longhaul = await deploy({
    env: {
      ...BUILT_IN,
      LONGHAUL_DOWNLOAD_ROOT: root,
      LONGHAUL_UPLOAD_ROOT: root,
      LONGHAUL_ALLOW_HOSTS: '127.0.0.1,localhost',
      LONGHAUL_TOKENS: OWNERS.map((owner) => `${owner}:${owner}-token`).join(),
      LONGHAUL_MAX_FILES_PER_OWNER: '40',
      LONGHAUL_MAX_FILE_BYTES_PER_OWNER: '1MiB',
    },
  });
  client = as('anyone');
});
afterAll(() => longhaul.close());

const newFolder = foldersIn(root);
const copy = async (args: object, by = client) => resultOf(await by.run('copy_files', args));
const failuresOf = ({ failures }: any) =>
  failures.map(({ path, kind }: any) => `${path} ${kind}`).toSorted();

test.concurrent.each([
  ['', 'backup'],
  ['/', 'backup/'],
  ['/.', 'deep/er/backup'],
  ['/backup2/..', './backup2/../backup'],
])('"to" is left out of a "from" that holds it: from%s, to %s', async (ending, inner) => {
  const tree = { a: 'a', 'backup2/b': 'b', 'deep/c': 'c' };
  const from = newFolder(tree);
  const args = { from: from + ending, to: `${from}/${inner}` };
  expect(await copy(args)).toMatchObject({ copied: 3 });
  expect(await copy(args)).toMatchObject({ copied: 0, skipped: 3 });
  await holds(join(from, inner), tree);
});

test.concurrent.each(['sums', 'list'] as const)(
  'of a mirror from its %s, only what has changed counts as moved',
  async (kind) => {
    const [tree, to] = [smallFiles(4), newFolder()];
    const origin = await serveTree(tree, (_hit, path) =>
      path === 'new' ? { holdAfter: 7, until: counted } : undefined,
    );
    let release!: () => void;
    const counted = new Promise<void>((resolve) => (release = resolve));
    const args = { manifest: origin[kind], to };
    await copy(args);
    expect(await copy(args)).toMatchObject({ copied: 0, skipped: 4, bytes: 0 });

    tree.new = bytes(10);
    const taskId = await client.create('copy_files', args);
    const { _meta } = await client.until(
      taskId,
      ({ _meta: { 'longhaul/progress': progress } }) =>
        progress.done === 4 && progress.bytes.done > 0,
    );
    expect(_meta['longhaul/progress']).toMatchObject({ total: 5, bytes: { done: 7 } });
    release();
    expect(await resultOf(await client.ended(taskId))).toMatchObject({
      copied: 1,
      skipped: 4,
      bytes: 10,
    });
  },
);

test.concurrent.each([429, 503])(
  'a file that is told %i and Retry-After: 600 holds up no other',
  async (status) => {
    const [tree, to] = [smallFiles(60), newFolder()];
    const { 'd1/f1.bin': _refused, ...others } = tree;
    let asked = 0;
    const origin = await serveTree(tree, (hit, path) => {
      if (path === 'd1/f1.bin') return (asked++, hit.reply(status, { 'retry-after': 600 }), true);
    });
    const taskId = await client.create('copy_files', { manifest: origin.sums, to });
    await client.until(taskId, ({ _meta }) => _meta['longhaul/progress'].done === 59);
    await client.cancel(taskId);
    await holds(to, others);
    expect(asked).toBe(1);
  },
);

describe.concurrent("the store's quota", () => {
  const namesOf = async (owner: string) =>
    (await as(owner).call('list_files')).structuredContent.files.map(({ name }: any) => name);

  test.each([
    ['files', smallFiles(41), /41 files.*--max-files-per-owner/],
    ['bytes', smallFiles(3, 400 * KiB), /--max-file-bytes-per-owner/],
  ])('refuses a set with too many %s first', async (owner, tree, message) => {
    const task = await as(owner).run('copy_files', { from: newFolder(tree) });
    expect(expectFailure(task, 'quota_exceeded').message).toMatch(message);
    expect(await namesOf(owner)).toEqual([]);
  });

  test('takes as many files as it said there was room for', async () => {
    const refused = await as('full').run('copy_files', { from: newFolder(smallFiles(99)) });
    const room = Number(
      /room for (\d+)/.exec(expectFailure(refused, 'quota_exceeded').message)![1],
    );
    expect(await copy({ from: newFolder(smallFiles(room)) }, as('full'))).toMatchObject({
      copied: room,
      failed: 0,
    });
  });

  test('leaves counts and a report when files of unknown size use it up', async () => {
    const origin = await serveTree(smallFiles(5, MiB / 4 - 200));
    const { copied, failures } = await copy({ manifest: origin.list }, as('unsized'));
    expect(copied).toBeGreaterThan(0);
    expect(new Set(failures.map(({ kind }: any) => kind))).toEqual(new Set(['quota_exceeded']));
  });
});

describe('an entry that cannot be read', () => {
  /** `a.tmp` and `gone/` vanish once they have been listed, and one name is not UTF-8. */
  function troubled() {
    const from = newFolder({ a: 'a', 'a.tmp': '', 'gone/b': '', 'kept/c': 'c' });
    writeFileSync(Buffer.concat([Buffer.from(`${from}/`), Buffer.from('\xe9.tmp', 'latin1')]), '');
    const spy = vi.spyOn(Root.prototype, 'resolve').mockImplementation(function (this: Root, path) {
      if (path.endsWith('/kept/'))
        for (const name of ['a.tmp', 'gone'])
          rmSync(join(from, name), { recursive: true, force: true });
      return `${this.real}/${path}`;
    });
    onTestFinished(() => spy.mockRestore());
    return from;
  }

  test.each([
    [{ exclude: ['*.tmp', 'gone'] }, []],
    [{ include: ['/a', 'c'], exclude: ['gone/'] }, []],
    [{}, ['a.tmp not_found', 'gone/ not_found', '\ufffd.tmp path_not_allowed']],
  ])('fails alone, unless it is left out: %j', async (globs, failures) => {
    const to = newFolder();
    expect(failuresOf(await copy({ from: troubled(), to, ...globs }))).toEqual(failures);
    await holds(to, { a: 'a', 'kept/c': 'c' });
  });
});

test.each(['ENOTFOUND', 'EAI_AGAIN'])(
  'a lookup that fails for a moment with %s fails no file',
  async (code) => {
    const [tree, to] = [smallFiles(30), newFolder()];
    let [lookups, failures] = [0, 0];
    const origin = await serveTree(tree, () => ({ headers: { connection: 'close' } }));
    const spy = vi.spyOn(dns, 'lookup').mockImplementation((async () => {
      if (++lookups <= 3 || failures === 5) return [{ address: '127.0.0.1', family: 4 }];
      failures++;
      throw Object.assign(new Error(code), { code });
    }) as never);
    syncBuiltinESMExports();
    onTestFinished(() => (spy.mockRestore(), syncBuiltinESMExports()));
    const manifest = `http://localhost:${origin.port}/SHA256SUMS`;
    expect(await copy({ manifest, to })).toMatchObject({ copied: 30 });
    expect(failures).toBe(5);
  },
);

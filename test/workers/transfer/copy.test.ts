import { hash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { defineTool } from '../../../src/index.js';
import { progressOf } from '../../../src/task/progress.js';
import { createRegistry } from '../../../src/tool/registry.js';
import { transferTools } from '../../../workers/transfers.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { startHub } from '../../support/hub.js';
import { readKeyspace } from '../../support/keyspace.js';
import { bytes, type Hit, MiB, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { endingOf, usageOf } from '../../support/usage.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, fetched, stored } from './outcomes.js';
import {
  hashesIn,
  hashesOf,
  resultOf,
  serveTree,
  smallFiles,
  type Tree,
  writeTree,
} from './sets.js';

const root = temporaryDirectory();
const ROOTS = { LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_UPLOAD_ROOT: root };
const LARGE = bytes(3 * MiB);
let longhaul: Deployment;
let client: Wire2026;
let folders = 0;

beforeAll(async () => {
  longhaul = await deploy({
    env: {
      ...BUILT_IN,
      ...ROOTS,
      LONGHAUL_DATA_DIR: join(root, 'data'),
      LONGHAUL_CONCURRENCY: '8',
    },
  });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

const newFolder = () => join(root, `set${++folders}`);
const copy = async (args: object) => resultOf(await client.run('copy_files', args));
const refusal = async (args: object, kind: string) =>
  expectFailure(await client.run('copy_files', args), kind).message;
const holds = (folder: string, tree: Tree) =>
  expect.poll(() => hashesIn(folder), { timeout: 60_000 }).toEqual(hashesOf(tree));
const listings = async () =>
  (await client.call('list_files')).structuredContent.files.filter(({ name }: any) =>
    /^(listing|plan|report part).jsonl$/.test(name),
  );

describe('a set from a web server', () => {
  test('arrives under the same names, and a second call moves nothing', async () => {
    const tree = {
      'a b+c%20#?.txt': 'odd',
      '数据/é.csv': 'far',
      empty: '',
      'deep/er/large.bin': LARGE,
    };
    const [origin, to] = [await serveTree(tree), newFolder()];
    const first = await copy({ manifest: origin.sums, to });
    expect(first).toMatchObject({
      copied: 4,
      skipped: 0,
      failed: 0,
      bytes: LARGE.length + 6,
      failures: [],
    });
    expect(first.lines).toContainEqual({
      path: 'empty',
      status: 'copied',
      size: 0,
      sha256: sha256(''),
    });
    await holds(to, tree);
    expect(origin.served()).toEqual(Object.keys(tree).toSorted());

    expect(await copy({ manifest: origin.sums, to })).toMatchObject({
      copied: 0,
      skipped: 4,
      bytes: 0,
    });
    expect(origin.served()).toEqual([]);
  });

  test('one 404 stops nothing, is named, and is all that the next call fetches', async () => {
    const [tree, to] = [smallFiles(200), newFolder()];
    let missing = true;
    const origin = await serveTree(tree, (hit, path) => {
      if (missing && path === 'd1/f100.bin') return (hit.reply(404), true);
    });
    expect(await copy({ manifest: origin.list, to })).toMatchObject({
      copied: 199,
      failures: [{ path: 'd1/f100.bin', kind: 'not_found' }],
      diagnostics: {
        kind: 'incomplete',
        counts: { unit: 'files', total: 200, failed: { not_found: 1 } },
        message: '1 of 200 files failed: d1/f100.bin (not_found). The others are in place.',
      },
    });
    [missing] = [false, origin.served()];
    expect(await copy({ manifest: origin.list, to })).toMatchObject({ copied: 1, skipped: 199 });
    expect(origin.served()).toEqual(['d1/f100.bin']);
    await holds(to, tree);
  });

  test('401 for every file stops it early, with one error', async () => {
    const origin = await serveTree(smallFiles(1000), (hit, path) =>
      path === 'paths.txt' ? undefined : (hit.reply(401), true),
    );
    expect(await refusal({ manifest: origin.list, to: newFolder() }, 'unauthorized')).toMatch(
      /nothing was copied/,
    );
    expect(origin.hits.length).toBeLessThan(10);
    await expect.poll(listings, { timeout: 10_000 }).toEqual([]);
  });

  test.each([
    ['small', 'old', 'new'],
    ['large', bytes(3 * MiB, 1), LARGE],
  ])(
    'a %s file whose checksum differs fails, and what was at its path stays',
    async (_, old, content) => {
      const [origin, to] = [await serveTree({ a: content }), newFolder()];
      writeTree(to, { a: old });
      const files = (checksum: string) => [{ url: `${origin.url}/a`, checksum }];
      const overwrite = 'changed';
      expect(
        (await copy({ files: files(`md5:${'0'.repeat(32)}`), to, overwrite })).failures,
      ).toMatchObject([{ kind: 'checksum_mismatch' }]);
      await holds(to, { a: old });
      expect(
        await copy({ files: files(`SHA1:${hash('sha1', content).toUpperCase()}`), to, overwrite }),
      ).toMatchObject({ copied: 1 });
      await holds(to, { a: content });
    },
  );

  test('a sign-in page in place of a file is not taken for it', async () => {
    const origin = await startOrigin((hit) =>
      hit.reply(200, { 'content-type': 'text/html', 'content-length': 7, etag: '"a"' }, 'Sign in'),
    );
    const args = {
      files: ['a.zip', 'b.html'].map((name) => ({ url: `${origin.url}/${name}`, path: '' })),
      to: newFolder(),
      overwrite: 'changed',
    };
    writeTree(args.to, { 'a.zip': 'good' });
    expect(await copy(args)).toMatchObject({
      copied: 1,
      failures: [{ path: 'a.zip', kind: 'unexpected_page' }],
    });
    await holds(args.to, { 'a.zip': 'good', 'b.html': 'Sign in' });
  });

  test('when one batch is told 429, the others wait too', async () => {
    await using own = await deploy({ env: { ...BUILT_IN, ...ROOTS, LONGHAUL_CONCURRENCY: '1' } });
    const times: number[] = [];
    const origin = await serveTree(smallFiles(6), (hit, path) => {
      if (path !== 'paths.txt' && times.push(performance.now()) === 1)
        return (hit.reply(429, { 'retry-after': 1 }), true);
    });
    const task = await new Wire2026(own.url).run('copy_files', {
      manifest: origin.list,
      to: newFolder(),
    });
    expect(await resultOf(task)).toMatchObject({ copied: 6 });
    expect(times[1]! - times[0]!).toBeGreaterThan(990);
  });

  test('progress counts files and bytes, and a cancel leaves only whole files', async () => {
    const [tree, to] = [{ ...smallFiles(3), 'large.bin': LARGE }, newFolder()];
    const origin = await serveTree(tree, (_hit, path) =>
      path === 'large.bin' ? { holdAfter: MiB } : undefined,
    );
    const taskId = await client.create('copy_files', { manifest: origin.sums, to });
    const task = await client.until(taskId, ({ _meta }) => {
      const { done, bytes: moved } = _meta['longhaul/progress'];
      return done === 3 && moved.done === MiB + 300;
    });
    expect(task.statusMessage).toContain('Files: 3 of 4');
    const parked = await longhaul.reaches(taskId, 'parked');
    expect(progressOf(parked, parked.progress.movedAt + 45_000)!.stalledMs).toBe(45_000);
    await client.cancel(taskId);
    await Promise.all(origin.hits.map(({ closed }) => closed));
    await holds(to, smallFiles(3));
    await until(() => readdirSync(join(to, '.longhaul-copy')).join() === 'notes');
    await expect.poll(listings, { timeout: 10_000 }).toEqual([]);
  });

  test('a batch that is slow hands its rest to others, and each file is copied and counted once', async () => {
    // Batches have five files, of which two start at once.
    const [tree, to] = [smallFiles(125, 1), newFolder()];
    const now = performance.now.bind(performance);
    onTestFinished(() => void vi.restoreAllMocks());
    const stuck = Object.keys(tree).slice(0, 2);
    const held: Hit[] = [];
    const origin = await serveTree(tree, (hit, path) =>
      stuck.includes(path) && hit.request.headers.range !== 'bytes=0-0'
        ? (held.push(hit), true)
        : undefined,
    );
    const taskId = await client.create('copy_files', { manifest: origin.sums, to });
    const done = (files: number) =>
      client.until(taskId, ({ _meta }) => _meta['longhaul/progress'].done === files);
    await done(120);
    vi.spyOn(performance, 'now').mockImplementation(() => now() + 10_001);
    await done(123);
    for (const hit of held) void hit.serve(tree[hit.request.url!.slice(1)] as Buffer);
    expect(await resultOf(await client.ended(taskId))).toMatchObject({ copied: 125 });
    expect((await endingOf(longhaul, taskId)).bytes).toBe(125);
    expect(Object.keys(await usageOf(longhaul))).not.toContain('local copy_files_batch');
    expect(origin.served()).toEqual(Object.keys(tree).slice(2).toSorted());
    await holds(to, tree);
  });

  test('two copies into one folder at once leave no mixed file', async () => {
    const versions = [1, 2].map((seed) => ({
      small: bytes(MiB, seed),
      large: bytes(3 * MiB, seed),
    }));
    const [origins, to] = [await Promise.all(versions.map((tree) => serveTree(tree))), newFolder()];
    await Promise.all(origins.map(({ list }) => copy({ manifest: list, to })));
    for (const name of ['small', 'large'])
      expect(versions.map((tree) => hashesOf(tree)[name])).toContain(hashesIn(to)[name]);
    await copy({ manifest: origins[0]!.list, to });
    await holds(to, versions[0]!);
  });

  test('without "to", it goes to the file store, with its paths', async () => {
    const tree = { 'in/store.txt': 'kept', 'in/large.bin': LARGE };
    const origin = await serveTree(tree);
    const manifest = await stored(client, Object.keys(tree).join('\r\n'));
    expect(await refusal({ manifest }, 'invalid_manifest')).toMatch(/Line 1/);
    const { lines } = await copy({ manifest, from: origin.url });
    const { files } = (await client.call('list_files')).structuredContent;
    for (const { path, file } of lines) {
      const listed = files.find((other: any) => other.file === file);
      expect([listed.path, sha256(await fetched(listed.url))]).toEqual([
        path,
        hashesOf(tree)[path],
      ]);
    }
  });
});

describe('a folder', () => {
  async function copied(tree: Tree) {
    const [from, to] = [newFolder(), newFolder()];
    writeTree(from, tree);
    expect(await copy({ from, to })).toMatchObject({ copied: Object.keys(tree).length });
    return { from, to };
  }

  test('a file that changed, kept its size and has an older time is copied; so is one changed at the destination', async () => {
    const { from, to } = await copied({ a: 'one', b: 'two', c: 'six', large: LARGE });
    writeTree(from, { a: 'ONE' });
    utimesSync(join(from, 'a'), 1, 1);
    writeTree(to, { b: 'TWO', extra: 'stays' });
    const overwrite = 'changed';
    expect(await copy({ from, to, overwrite, dryRun: true })).toMatchObject({
      copied: 2,
      skipped: 2,
    });
    expect(await copy({ from, to, overwrite: 'never' })).toMatchObject({ copied: 0, skipped: 4 });
    await holds(to, { a: 'one', b: 'TWO', c: 'six', large: LARGE, extra: 'stays' });
    expect(await copy({ from, to, overwrite })).toMatchObject({
      copied: 2,
      replaced: 2,
      skipped: 2,
    });
    await holds(to, { a: 'ONE', b: 'two', c: 'six', large: LARGE, extra: 'stays' });
    expect(await copy({ from, to, overwrite: 'always' })).toMatchObject({ copied: 4 });
  });

  test('is narrowed by globs, and its notes are never copied', async () => {
    const { to: from } = await copied({
      'a.json': '',
      'x/.b.json': '',
      'x/c.bin': '',
      'old/d.json': '',
    });
    const paths = async (globs: object) =>
      (await copy({ from, to: newFolder(), dryRun: true, ...globs })).lines
        .map(({ path }: any) => path)
        .toSorted();
    expect(await paths({})).toHaveLength(4);
    expect(await paths({ include: ['*.json'], exclude: ['old/'] })).toEqual([
      'a.json',
      'x/.b.json',
    ]);
    expect(await paths({ exclude: ['x', '/a.json'] })).toEqual(['old/d.json']);
    expect(await refusal({ from, include: ['*.csv'] }, 'no_files')).toMatch(/None of the 4 files/);
    expect(existsSync(join(root, `set${folders}`))).toBe(false);
  });

  test('that is copied onto itself is left alone', async () => {
    const from = newFolder();
    writeTree(from, { a: 'one' });
    expect(await copy({ from, to: from })).toMatchObject({ copied: 0, skipped: 1 });
  });

  test('that is empty says so', async () => {
    const from = newFolder();
    mkdirSync(from);
    expect(await refusal({ from }, 'no_files')).toBe('There are no files there.');
  });

  test('symbolic links are neither read, followed nor replaced', async () => {
    const [from, to, outside] = [newFolder(), newFolder(), temporaryDirectory()];
    writeTree(from, { 'dir/a': 'a', file: 'b', fine: 'c' });
    writeTree(outside, { secret: 'outside' });
    symlinkSync(join(outside, 'secret'), join(from, 'link'));
    mkdirSync(to);
    symlinkSync(outside, join(to, 'dir'));
    symlinkSync(join(outside, 'secret'), join(to, 'file'));
    const { copied: count, failures } = await copy({ from, to });
    expect(failures.map(({ path, kind }: any) => `${path} ${kind}`).toSorted()).toEqual(
      ['dir/a', 'file', 'link'].map((path) => `${path} path_not_allowed`),
    );
    expect(count).toBe(1);
    expect(await refusal({ from, to: join(to, 'dir/inner') }, 'path_not_allowed')).toMatch(
      /symbolic link/,
    );
    expect([readdirSync(outside), hashesIn(outside)]).toEqual([
      ['secret'],
      hashesOf({ secret: 'outside' }),
    ]);
  });

  test('a worker that sees another download root ends the copy', async () => {
    await using own = await deploy({ env: { ...BUILT_IN, ...ROOTS, LONGHAUL_CONCURRENCY: '1' } });
    const origin = await serveTree(smallFiles(2), (_hit, path) =>
      path.startsWith('d') ? { holdAfter: 1 } : undefined,
    );
    const caller = new Wire2026(own.url);
    const taskId = await caller.create('copy_files', { manifest: origin.list, to: 'relative' });
    await origin.hit(1);
    await own.workers[0]!.stop();
    const other = temporaryDirectory();
    await own.addWorker({ LONGHAUL_DOWNLOAD_ROOT: other });
    expect(await resultOf(await caller.ended(taskId))).toMatchObject({
      diagnostics: { kind: 'store_mismatch' },
    });
    expect(readdirSync(other)).toEqual([]);
  });
});

describe('an entry whose name or place is a problem fails alone', () => {
  test.each([
    [['../x'], '../x', /leads out/],
    [['a/..\\x'], 'a/..\\x', /leads out/],
    [['/etc/x'], '/etc/x', /is absolute/],
    [['a', 'a/b'], 'a', /also that of a folder/],
    [['a/b', 'a-', 'a'], 'a', /also that of a folder/],
    [['.longhaul-copy/notes/x'], '.longhaul-copy/notes/x', /own folder/],
    [['a\nb'], 'a\nb', /control character/],
    [['x'.repeat(256)], 'x'.repeat(256), /ENAMETOOLONG/],
  ])('the paths %j', async (paths, path, message) => {
    const [origin, to] = [await serveTree({ a: 'one' }), newFolder()];
    const files = [...paths, 'fine'].map((each) => ({ url: `${origin.url}/a`, path: each }));
    expect(await copy({ files, to })).toMatchObject({
      copied: paths.length,
      failures: [{ path, kind: 'path_not_allowed', message: expect.stringMatching(message) }],
    });
    await holds(
      to,
      Object.fromEntries(files.flatMap((file) => (file.path === path ? [] : [[file.path, 'one']]))),
    );
  });

  test('a path that two sources want, though not one entry that is listed twice', async () => {
    const [origin, to] = [await serveTree({ a: 'one', b: 'two' }), newFolder()];
    const files = ['a', 'a', 'b'].map((name) => ({ url: `${origin.url}/${name}`, path: './x' }));
    expect(await copy({ files, to })).toMatchObject({ copied: 1, failures: [{ path: 'x' }] });
    await holds(to, { x: 'one' });
  });

  test('a bad path in a manifest, by its line', async () => {
    const manifest = await stored(client, '# files\n../b\n');
    const { failures } = await copy({ manifest, from: 'http://127.0.0.1:1/' });
    expect(failures[0].message).toMatch(/on line 2/);
  });

  test.each([
    ['../private/key', 'public'],
    ['s3://private/key', undefined],
    ['s3://bucket/public-not/key', 's3://bucket/public'],
    ['hf://acme/private/key', undefined],
  ])('a list on the web that names %s, given from: %s', async (url, from) => {
    writeTree(root, { 'private/key': 'secret', 'public/a': '' });
    const origin = await serveTree({ list: JSON.stringify({ url, path: 'a' }) });
    const { failures } = await copy({ manifest: `${origin.url}/list`, from, to: newFolder() });
    expect(failures).toMatchObject([
      { kind: 'path_not_allowed', message: expect.stringMatching(/outside/) },
    ]);
  });
});

describe('is refused before any byte moves', () => {
  test.each([
    ['..', 'path_not_allowed'],
    ['data/files', 'path_not_allowed'],
    ['a-file/inner', 'path_not_allowed'],
    ['s3://bucket/', 'bucket_not_allowed'],
    ['https://example.com/', 'invalid_url'],
    ['nowhere:x', 'unknown_remote'],
  ])('the destination %s', async (to, kind) => {
    writeFileSync(join(root, 'a-file'), '');
    const origin = await serveTree({ a: '' });
    await refusal({ from: `${origin.url}/a`, to }, kind);
    expect(origin.hits).toEqual([]);
  });
});

describe('download', () => {
  test('writes to a path or into a folder, and leaves only its notes there', async () => {
    const [origin, to] = [await serveTree({ 'a.bin': LARGE }), newFolder()];
    const url = `${origin.url}/a.bin`;
    const download = async (args: object) =>
      (await client.run('download', { url, ...args })).result.structuredContent;
    const arrived = {
      size: LARGE.length,
      sha256: sha256(LARGE),
      mediaType: 'application/octet-stream',
    };
    expect(await download({ to: `${to}/b.bin`, checksum: `md5:${hash('md5', LARGE)}` })).toEqual({
      to: `${to}/b.bin`,
      name: 'b.bin',
      ...arrived,
    });
    expect(await download({ to: `${to}/` })).toEqual({
      to: `${to}/a.bin`,
      name: 'a.bin',
      ...arrived,
    });
    expect(await download({ to })).toMatchObject({ diagnostics: { kind: 'path_not_allowed' } });
    await until(() => readdirSync(join(to, '.longhaul-copy')).join() === 'notes');
    expect((await download({ name: './data/people.csv' })).warning).toMatch(/"to"/);
  });

  test.each([[undefined], ['mismatch.bin']])(
    'keeps no file of another checksum (to: %s)',
    async (to) => {
      const origin = await serveTree({ wrong: 'content' });
      const task = await client.run('download', {
        url: `${origin.url}/wrong`,
        to,
        checksum: `sha1:${'0'.repeat(40)}`,
      });
      expectFailure(task, 'checksum_mismatch');
      expect(
        (await client.call('list_files')).structuredContent.files.map(({ name }: any) => name),
      ).not.toContain('wrong');
      expect(existsSync(join(root, 'mismatch.bin'))).toBe(false);
    },
  );
});

test("a remote's secret reaches its origin, and nothing else", async () => {
  const SECRET = 'the-secret-of-the-remote';
  const elsewhere = await serveTree({});
  const origin = await serveTree({ 'sets/a': 'one', 'sets/list': 'a\naway\n' }, (hit, path) => {
    if (hit.request.headers.authorization !== SECRET) return (hit.reply(401), true);
    if (path === 'sets/away') return (hit.reply(302, { location: `${elsewhere.url}/a` }), true);
  });
  const remotes = join(temporaryDirectory(), 'remotes.json');
  writeFileSync(
    remotes,
    JSON.stringify({
      hub: { url: `${origin.url}/sets/`, headers: { Authorization: SECRET }, owners: ['ada'] },
    }),
  );
  const env = { ...BUILT_IN, ...ROOTS, LONGHAUL_REMOTES: remotes, LONGHAUL_TOKENS: 'ada:a,bob:b' };
  await using own = await deploy({ workers: 0, env });
  await own.addWorker({ LONGHAUL_ALLOW_HOSTS: 'example.com' });
  const [ada, bob] = ['a', 'b'].map((token) => new Wire2026(own.url, { token })) as [
    Wire2026,
    Wire2026,
  ];

  const task = await ada.run('copy_files', { manifest: 'hub:list', to: newFolder() });
  const result = await resultOf(task);
  expect(result).toMatchObject({
    copied: 1,
    failures: [{ path: 'away', kind: 'blocked_address' }],
  });
  expect(elsewhere.hits).toEqual([]);
  const { file, sha256: found } = (await ada.run('download', { url: 'hub:a' })).result
    .structuredContent;
  expect(found).toBe(sha256('one'));
  expectFailure(await ada.run('upload', { file, to: 'hub:b' }), 'not_writable');
  expectFailure(await bob.run('download', { url: 'hub:a' }), 'unknown_remote');
  expectFailure(await ada.run('download', { url: 'hub:%2e%2e/x' }), 'path_not_allowed');
  expect(
    JSON.stringify([result, own.workers[0]!.logs, await readKeyspace(own.redis.client)]),
  ).not.toContain(SECRET);
});

test('a bucket is listed to its last page, and one that cannot be written stops the copy at once', async () => {
  const bucket = await startOrigin((hit) => {
    if (hit.request.method !== 'GET')
      return hit.reply(403, {}, '<Error><Code>AccessDenied</Code></Error>');
    const { searchParams } = new URL(hit.request.url!, 'http://bucket');
    const page = Number(searchParams.get('continuation-token'));
    const next = page < 2 ? `<NextContinuationToken>${page + 1}</NextContinuationToken>` : '';
    const object = `<Contents><Key>in/${page}</Key><Size>1</Size></Contents>`;
    return hit.reply(200, {}, `<ListBucketResult>${object}${next}</ListBucketResult>`);
  });
  const remotes = join(temporaryDirectory(), 'remotes.json');
  const access = { endpoint: bucket.url, region: 'here', accessKeyId: 'a', secretAccessKey: 'b' };
  writeFileSync(remotes, JSON.stringify({ lake: { url: 's3://lake/', write: true, ...access } }));
  await using own = await deploy({ env: { ...BUILT_IN, LONGHAUL_REMOTES: remotes } });
  const caller = new Wire2026(own.url);

  const { lines } = await resultOf(
    await caller.run('copy_files', { from: 'lake:in', dryRun: true }),
  );
  expect(lines.map(({ path }: any) => path)).toEqual(['0', '1', '2']);
  const origin = await serveTree(smallFiles(3));
  expectFailure(
    await caller.run('copy_files', { manifest: origin.list, to: 'lake:out' }),
    'forbidden',
  );
  expect(origin.served()).toEqual([]);
});

test.each(['copy_files', 'download'])(
  "a user's own %s takes the place of the built-in one",
  (name) => {
    const mine = () => defineTool({ name, description: 'Mine.', run: () => 'mine' });
    const own = mine();
    for (const tools of [
      [own, ...transferTools()],
      [...transferTools(), own],
    ]) {
      expect(createRegistry(tools).get(name)).toBe(own);
      expect(() => createRegistry([...tools, mine()])).toThrow(`Two tools are named "${name}"`);
    }
  },
);

test('a Hugging Face repository arrives as of one commit, and the token goes only to the Hub, for its operator', async () => {
  const hub = await startHub({ token: 'hf_secret', pageSize: 2 });
  const files = { 'config.json': '{}', 'a b/#1.txt': 'odd', 'model.bin': LARGE, 'z.txt': 'old' };
  const revision = hub.commit('org/model', { ...files, 'model.bin': { lfs: LARGE } });
  hub.restrict('org/model', 'private');
  hub.before = ({ request }) =>
    request.url!.includes('/tree/') && hub.commit('org/model', { 'z.txt': 'new' });
  const env = { ...BUILT_IN, ...ROOTS, HF_ENDPOINT: hub.url, HF_TOKEN: 'hf_secret' };
  await using own = await deploy({ env });
  const [operator, to] = [new Wire2026(own.url), newFolder()];
  expect(
    await resultOf(await operator.run('copy_files', { from: 'hf://org/model', to })),
  ).toMatchObject({ copied: 4, revision });
  await holds(to, files);
  expect(hub.cdn.hits.map(({ request }) => request.headers.authorization)).toEqual([undefined]);
  const pinned = { from: `hf://org/model@${revision}`, to };
  expect(await resultOf(await operator.run('copy_files', pinned))).toMatchObject({ skipped: 4 });

  const { url } = await own.addFrontEnd({ LONGHAUL_TOKENS: 'ada:a' });
  expect(
    (await new Wire2026(url, { token: 'a' }).run('copy_files', pinned)).result.structuredContent,
  ).toEqual({ diagnostics: expect.anything() });
});

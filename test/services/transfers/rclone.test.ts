// Transfers with rclone remotes, against OpenSSH, nginx and Azurite.
import {
  appendFileSync,
  chmodSync,
  existsSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { closeTool, defineTool } from '../../../src/tool/define-tool.js';
import { runTool } from '../../../src/worker/testing/run-tool.js';
import { startNginx } from '../../support/origin-servers.js';
import { bytes, MiB, sha256, startOrigin } from '../../support/origin.js';
import { freePort } from '../../support/ports.js';
import { temporaryDirectory } from '../../support/process.js';
import { newKey, PATH_WITH_RCLONE, startAzurite, startSshd } from '../../support/rclone-servers.js';
import { failed, worker } from '../../workers/transfer/calls.js';
import { hashesIn, hashesOf, smallFiles, writeTree } from '../../workers/transfer/sets.js';

const AWKWARD = Object.fromEntries(
  [
    'a b',
    '50%',
    '%41',
    '#1',
    'why?',
    '数据/é',
    'e\u0301',
    '-rf',
    '--config=x/y',
    'dot.',
    'space ',
    ' x',
    'a:b',
    ':local:/x',
    '[a]]',
    'a,b=c',
    'q"\'',
    'a\\b',
    'a+b&c',
    'page.html',
  ].map((name) => [name, `content of ${name}`]),
);
const TREE = { ...AWKWARD, empty: '', large: bytes(20 * MiB) };
const COUNT = Object.keys(TREE).length;

let sshd: Awaited<ReturnType<typeof startSshd>>;
beforeAll(async () => {
  vi.stubEnv('PATH', PATH_WITH_RCLONE);
  vi.stubEnv('HOME', temporaryDirectory());
  sshd = await startSshd();
});

/** A worker with the remote `far`. By default that is the folder `served`, over SFTP. */
function using(remote: object = {}) {
  const served = temporaryDirectory();
  const far = { rclone: sshd.keys, path: served, write: true, ...remote };
  const { root, call, tools } = worker({}, { far });
  onTestFinished(() => closeTool(tools[0]!));
  const copy = (from: string, to: string, more = {}) => call('copy_files', { from, to, ...more });
  return { served, root, call, copy, tools };
}

test.each(['from', 'to'])('a mirror %s SFTP copies, skips, deletes and verifies', async (way) => {
  const { served, root, copy } = using();
  const [far, near] = [join(served, 'set'), join(root, 'set')];
  const [source, copies] = way === 'from' ? [far, near] : [near, far];
  const [from, to] = way === 'from' ? ['far:set', 'set'] : ['set', 'far:set'];
  const mirror = (more = {}) => copy(from, to, { delete: true, ...more });
  writeTree(source, { ...TREE, 'gone/deep/a': 'a', turns: 'a file', 'back/b': 'b' });
  expect(await mirror()).toMatchObject({ copied: COUNT + 3, failed: 0 });
  expect(hashesIn(copies)).toEqual(hashesIn(source));

  for (const name of ['gone', 'turns', 'back']) rmSync(join(source, name), { recursive: true });
  writeTree(source, { 'turns/x': 'a folder', back: 'a file', 'a b': 'changed' });
  writeTree(copies, { mine: 'not a copy' });
  expect(await mirror()).toMatchObject({ copied: 3, deleted: 3, kept: 1, failed: 0 });
  expect(hashesIn(copies)).toEqual({ ...hashesIn(source), mine: sha256('not a copy') });
  expect(existsSync(join(copies, 'gone'))).toBe(false);

  const flipped = join(copies, '50%');
  const { mtimeMs } = statSync(flipped);
  writeFileSync(flipped, 'content of 51%');
  utimesSync(flipped, mtimeMs / 1000, mtimeMs / 1000);
  expect(await mirror({ verify: true, overwrite: 'changed' })).toMatchObject({
    copied: 1,
    failed: 0,
  });
  expect(hashesIn(copies)).toEqual(hashesIn(source));
});

test('a second copy opens no file, at either end', async () => {
  const { served, copy } = using();
  const tree = smallFiles(20);
  writeTree(join(served, 'a'), tree);
  expect(await copy('far:a', 'far:b')).toMatchObject({ copied: 20 });
  for (const path of Object.keys(tree))
    for (const end of 'ab') chmodSync(join(served, end, path), 0);
  expect(await copy('far:a', 'far:b')).toMatchObject({ skipped: 20, failed: 0 });
});

test('a dry run finds its copies in a destination that is too large to list', async () => {
  const { served, root, copy } = using();
  writeTree(join(root, 'in/deep'), smallFiles(17));
  expect(await copy('in', 'far:')).toMatchObject({ copied: 17 });
  for (let at = 0; at < 2100; at++) writeFileSync(join(served, `other ${at}`), '');
  expect(await copy('in', 'far:', { dryRun: true })).toMatchObject({ copied: 0, skipped: 17 });
});

test('Azure Blob Storage takes a set, and gives it back', async () => {
  const rclone = await startAzurite();
  const { root, copy } = using({ rclone, path: 'container/top' });
  writeTree(join(root, 'in'), TREE);
  for (const outcome of ['copied', 'skipped']) {
    expect(await copy('in', 'far:set')).toMatchObject({ [outcome]: COUNT, failed: 0 });
    expect(await copy('far:set', 'out')).toMatchObject({ [outcome]: COUNT, failed: 0 });
  }
  expect(hashesIn(join(root, 'out'))).toEqual(hashesOf(TREE));
  const wrong = using({ rclone: { ...rclone, key: btoa('wrong') }, path: 'container' });
  await expect(wrong.copy('far:', 'out')).resolves.toMatchObject(failed('forbidden'));
});

test("nginx's index is copied, with a password that is written plainly", async () => {
  const directory = temporaryDirectory();
  const nginx = await startNginx(directory);
  writeFileSync(join(directory, 'users'), 'ada:{PLAIN}s3cret\n');
  writeTree(join(directory, 'www/set'), TREE);
  const at = (password: string) => {
    const url = `${nginx.url.replace('//', `//ada:${password}@`)}/private/`;
    return using({ rclone: { type: 'http', url }, path: undefined });
  };
  const { root, copy } = at('s3cret');
  expect(await copy('far:set', 'out')).toMatchObject({ copied: COUNT, failed: 0 });
  expect(hashesIn(join(root, 'out'))).toEqual(hashesOf(TREE));
  expect(await copy('far:set/', 'out')).toMatchObject({ skipped: COUNT });
  expect(await copy('far:set/50%', 'one')).toMatchObject({ copied: 1 });
  await expect(at('wrong').copy('far:', 'out')).resolves.toMatchObject(failed('unauthorized'));
});

test('a file of an index that cannot be asked about is not taken for deleted', async () => {
  let status = 200;
  const origin = await startOrigin((hit) => {
    const links = '<a href="a">a</a><a href="b">b</a><a href="c">c</a>';
    if (hit.request.url === '/') return hit.reply(200, { 'content-type': 'text/html' }, links);
    return hit.request.url === '/b' && status > 200 ? hit.reply(status) : hit.serve(bytes(9));
  });
  const { root, copy } = using({ rclone: { type: 'http', url: origin.url }, path: undefined });
  expect(await copy('far:', 'out')).toMatchObject({ copied: 3 });
  for (status of [403, 404, 500]) {
    const result = await copy('far:', 'out', { delete: true });
    expect(result.failures?.[0].path ?? result.diagnostics.kind).toMatch(/^(b|server_error)$/);
    expect(Object.keys(hashesIn(join(root, 'out')))).toHaveLength(3);
  }
});

test('links are followed, and what cannot be read fails by name and stops all deleting', async () => {
  const { served, root, copy } = using();
  writeTree(served, { a: 'a', 'closed/b': 'b', 'open/c': 'c', secret: 'd' });
  symlinkSync('a', join(served, 'to-file'));
  symlinkSync('open', join(served, 'to-folder'));
  expect(await copy('far:', 'out')).toMatchObject({ copied: 6, failed: 0 });

  symlinkSync('nowhere', join(served, 'broken'));
  symlinkSync('.', join(served, 'open/loop'));
  writeTree(served, { secret: 'changed' });
  for (const name of ['closed', 'secret']) chmodSync(join(served, name), 0);
  onTestFinished(() => chmodSync(join(served, 'closed'), 0o700));
  const { failures, deleted } = await copy('far:', 'out', { delete: true, exclude: ['to-folder'] });
  expect(Object.fromEntries(failures.map(({ path, kind }: any) => [path, kind]))).toEqual({
    broken: 'not_found',
    'closed/': 'forbidden',
    'open/loop/loop/loop/loop/': 'path_not_allowed',
    secret: 'forbidden',
  });
  expect([deleted, existsSync(join(root, 'out/closed/b'))]).toEqual([0, true]);
  await expect(copy('far:closed', 'out')).resolves.toMatchObject(failed('forbidden'));
  await expect(copy('far:absent', 'out')).resolves.toMatchObject(failed('no_files'));
});

test('skip_links leaves links out of listings, but one that is named is still followed', async () => {
  const { served, call, copy } = using({ rclone: { ...sshd.keys, skip_links: true } });
  const outside = temporaryDirectory();
  writeTree(outside, { b: 'b' });
  writeTree(served, { a: 'a' });
  symlinkSync(outside, join(served, 'link'));
  expect(await copy('far:', 'out')).toMatchObject({ copied: 1, failed: 0 });
  expect(await call('download', { url: 'far:link/b' })).toMatchObject({ sha256: sha256('b') });
});

test('download, upload and manifests take its paths', async () => {
  const { served, root, call } = using();
  writeTree(root, { 'up.txt': 'up' });
  writeTree(served, { 'd/a b': 'a', 'd/SHA256SUMS': `${sha256('a')}  a b\n`, 'd/e/x': 'x' });
  expect(await call('download', { url: 'far:d/a b' })).toMatchObject({ name: 'a b', size: 1 });
  expect(await call('download', { url: 'far:d/a b', to: 'far:again/' })).toMatchObject({
    to: 'far:again/a b',
  });
  expect(await call('copy_files', { manifest: 'far:d/SHA256SUMS', to: 'out' })).toMatchObject({
    copied: 1,
  });
  const upload = (to: string) => call('upload', { path: 'up.txt', to });
  expect(await upload('far:new/')).toMatchObject({ to: 'far:new/up.txt', sha256: sha256('up') });
  expect(await upload('far:new/up.txt')).toMatchObject({ skipped: true });
  expect(readFileSync(join(served, 'new/up.txt'), 'utf8')).toBe('up');

  await expect(upload('far:d/a b')).resolves.toMatchObject(failed('conflict'));
  for (const to of ['far:d/e', 'far:d/a b/under', 'far:../out', 'far:.longhaul-copy/x'])
    await expect(upload(to), to).resolves.toMatchObject(failed('path_not_allowed'));
  for (const [url, kind] of [
    ['far:d/absent', 'not_found'],
    ['far:d/e', 'path_not_allowed'],
    ['far:d/‛．‛．/‛．‛．/x', 'path_not_allowed'],
    ['rclone://far/d/a b', 'invalid_url'],
  ] as const)
    await expect(call('download', { url }), url).resolves.toMatchObject(failed(kind));
  expect(Object.keys(hashesIn(served)).filter((path) => path.endsWith('.part'))).toEqual([]);
  await expect(using({ write: false }).copy('.', 'far:')).resolves.toMatchObject(
    failed('not_writable'),
  );
});

test("a command's input may be one of its files", async () => {
  const { served, tools } = using();
  writeTree(served, { 'a b': 'content' });
  const cat = defineTool({
    name: 'cat',
    description: 'Print a file.',
    inputSchema: z.object({}),
    run: (_input, ctx) => ctx.exec(['cat', 'in'], { inputs: { in: 'far:a b' } }),
  });
  const { result } = await runTool(cat, {}, { tools });
  expect(result?.structuredContent).toMatchObject({ output: 'content\n' });
});

test('a write goes on when its source drops', async () => {
  const content = bytes(4 * MiB);
  const origin = await startOrigin((hit) =>
    hit.serve(content, origin.hits.length === 1 ? { cutAfter: 3 * MiB } : {}),
  );
  const { served, call } = using();
  expect(await call('download', { url: origin.url, to: 'far:a' })).toMatchObject({ size: 4 * MiB });
  expect(hashesIn(served)).toEqual(hashesOf({ a: content }));
  expect(origin.hits[1]!.request.headers.range).not.toMatch(/^bytes=0-/);
});

test('a changed or unknown host key, or a wrong password, is refused at once', async () => {
  const own = temporaryDirectory();
  writeTree(own, {
    changed: `[127.0.0.1]:${sshd.keys.port} ${newKey(join(own, 'other'))}`,
    empty: '',
  });
  const cases = [
    [{ known_hosts_file: join(own, 'changed') }, 'bad_host_key', /has changed/, 1],
    [{ known_hosts_file: join(own, 'empty') }, 'bad_host_key', /not known/, 1],
    [{ known_hosts_file: undefined }, 'bad_host_key', /not known/, 0],
    [{ key_file: undefined, user: 'no-such-user', pass: 's3cret' }, 'unauthorized', /password/, 1],
    [{ key_file: join(own, 'absent') }, 'unauthorized', /private key/, 0],
  ] as const;
  const connections = () =>
    sshd.process.stderr.match(/^Connection (closed|reset).*preauth/gm)?.length ?? 0;
  for (const [keys, kind, message, tries] of cases) {
    const before = connections();
    const files = Array.from({ length: 5 }, (_, at) => ({ url: `far:${at}` }));
    const result = await using({ rclone: { ...sshd.keys, ...keys } }).call('copy_files', {
      files,
      to: 'out',
    });
    expect(result.failures[0]).toMatchObject({ kind, message: expect.stringMatching(message) });
    expect(JSON.stringify(result)).not.toContain('s3cret');
    await vi.waitFor(() => expect(connections() - before).toBe(tries));
  }
  const down = using({ rclone: { ...sshd.keys, port: await freePort() } });
  await expect(down.copy('far:', 'out')).resolves.toMatchObject(failed('unreachable'));
});

test("a key's password is written plainly", async () => {
  const key_file = join(temporaryDirectory(), 'key');
  appendFileSync(sshd.authorizedKeys, newKey(key_file, ' -s3 cret '));
  const { served, copy } = using({
    rclone: { ...sshd.keys, key_file, key_file_pass: ' -s3 cret ' },
  });
  writeTree(served, { a: 'a' });
  expect(await copy('far:', 'out')).toMatchObject({ copied: 1 });
});

test("a section of rclone's configuration has its host's key checked too", async () => {
  const own = temporaryDirectory();
  const section = (name: string, keys: object) =>
    `[${name}]\n${Object.entries(keys)
      .map(([key, value]) => `${key} = ${value}\n`)
      .join('')}`;
  const { known_hosts_file, ...unchecked } = sshd.keys;
  const sections = [
    section('my-own host', sshd.keys),
    section('plain', unchecked),
    section('wrapped', { type: 'alias', remote: 'plain:/' }),
  ];
  writeTree(own, { config: sections.join(''), 'files/a': 'a' });
  vi.stubEnv('RCLONE_CONFIG', join(own, 'config'));
  vi.stubEnv('HOME', own);
  const copy = (rclone: string) => using({ rclone, path: join(own, 'files') }).copy('far:', 'out');
  expect(await copy('my-own host')).toMatchObject({ copied: 1 });
  for (const name of ['plain', 'wrapped'])
    await expect(copy(name)).resolves.toMatchObject(failed('bad_host_key', 'ssh-keyscan'));
  await expect(copy('absent')).resolves.toMatchObject(failed('remote_not_ready', 'rclone config'));
  writeTree(own, { '.ssh/known_hosts': readFileSync(known_hosts_file) });
  expect(await copy('plain')).toMatchObject({ copied: 1 });
});

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { fractionOf } from '../../src/cli/client/follow.js';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { longhaul as spawnCli, temporaryDirectory } from '../support/process.js';
import { until } from '../support/until.js';
import { BUILT_IN } from '../workers/transfer/outcomes.js';
import { hashesIn, hashesOf, serveTree, writeTree } from '../workers/transfer/sets.js';

const [uploads, downloads] = [temporaryDirectory(), temporaryDirectory()];
let longhaul: Deployment;
beforeAll(async () => {
  longhaul = await deploy({
    env: { ...BUILT_IN, LONGHAUL_UPLOAD_ROOT: uploads, LONGHAUL_DOWNLOAD_ROOT: downloads },
  });
});
afterAll(() => longhaul.close());

const copy = (...args: string[]) =>
  runCommand(['copy', ...args], { env: { LONGHAUL_URL: longhaul.url } });

test('copies what the globs choose, after a dry run, and then skips it unless told not to', async () => {
  const chosen = { 'a.csv': 'one', 'deep/b.json': 'two' };
  writeTree(join(uploads, 'set'), { ...chosen, 'c.txt': '', 'old.csv': '' });
  const args = [
    '--include',
    '*.{csv,tsv}',
    '--include',
    '*.json',
    '--exclude',
    'old.*',
    'set',
    'out',
  ];

  expect((await copy(...args, '--dry-run')).stdout).toMatch(/^Dry run: 2 copied/);
  expect(existsSync(join(downloads, 'out'))).toBe(false);
  expect(await copy(...args)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^2 copied \(6 B\), 0 skipped, 0 failed\nReport: http\S+\n$/),
  });
  expect(hashesIn(join(downloads, 'out'))).toEqual(hashesOf(chosen));
  expect((await copy(...args)).stdout).toContain('2 skipped');
  const forced = await copy(...args, '--overwrite', 'always', '--json');
  expect(JSON.parse(forced.stdout).structuredContent).toMatchObject({ copied: 2, skipped: 0 });
});

test('names a file that failed, as text, and exits with 1', async () => {
  const origin = await serveTree({ good: 'x', 'bad\u202etxt': 'y' }, (hit, path) => {
    if (!path.startsWith('bad')) return undefined;
    hit.reply(404);
    return true;
  });
  const { code, stdout, stderr } = await copy('--manifest', origin.sums, '--to', 'partly');
  expect(code).toBe(1);
  expect(stdout).toContain('1 copied (1 B), 0 skipped, 1 failed');
  expect(stderr).toMatch(/^bad.*txt: .*\(not_found\)$/m);
  expect(stderr).not.toContain('\u202e');
});

test.each([
  [[], 'Name a source'],
  [['a', 'b', '--to', 'c'], 'two destinations'],
  [['a', '--overwrite', 'maybe'], 'changed, always, never'],
  [['a', '../outside'], 'not under the download root'],
])('refuses %j', async (args, reason) => {
  expect(await copy(...args)).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(reason),
  });
});

test('shows files and bytes on one bar, and Ctrl-C cancels the copy', async () => {
  const origin = await serveTree(
    { quick: 'x', stuck: 'y' },
    (_hit, path) => path === 'stuck' || undefined,
  );
  const cli = spawnCli([
    'copy',
    '--manifest',
    origin.sums,
    '--to',
    'stopped',
    '--url',
    longhaul.url,
  ]);
  await until(() => /\[#{12}-{12}\] .*1 of 2 .*1 B/.test(cli.stderr), 'the bar');
  expect(await cli.kill('SIGINT')).toBe(130);
  expect(await longhaul.record(/Task (\S+)/.exec(cli.stderr)![1]!)).toMatchObject({
    outcome: 'cancelled',
  });
});

test('the bar follows bytes only while some are known to be left', () => {
  expect(fractionOf({ done: 0, total: 1, bytes: { done: 30, total: 40 } })).toBe(0.75);
  expect(fractionOf({ done: 1, total: 4, bytes: { done: 30, total: 30 } })).toBe(0.25);
});

test('mirrors within --max-delete, and a repeated --idempotency-key does nothing more', async () => {
  writeTree(join(uploads, 'old'), { a: '1', b: '2', c: '3' });
  writeTree(join(uploads, 'new'), { a: '1' });
  await copy('old', 'mirror');
  const args = ['new', 'mirror', '--delete', '--verify'];
  expect(await copy(...args)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('0 deleted, 2 kept'),
    stderr: expect.stringContaining('--max-delete'),
  });
  const once = [...args, '--max-delete', '2', '--idempotency-key', '2030-01-01'];
  const first = await copy(...once);
  expect(first).toMatchObject({ code: 0, stdout: expect.stringContaining('2 deleted') });
  expect((await copy(...once)).stdout).toBe(first.stdout);
  expect(hashesIn(join(downloads, 'mirror'))).toEqual(hashesOf({ a: '1' }));
});

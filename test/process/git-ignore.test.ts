import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { keepOutOfGit } from '../../src/process/git-ignore.js';
import { longhaul, temporaryDirectory } from '../support/process.js';
import { until } from '../support/until.js';

test("git takes nothing that start has made, but takes the user's own files beside it", async () => {
  const cwd = temporaryDirectory();
  const git = (...args: string[]) => execFileSync('git', args, { cwd, encoding: 'utf8' });
  git('init', '--quiet');
  mkdirSync(join(cwd, 'data'));
  writeFileSync(join(cwd, 'data/mine.csv'), '');
  const flags = ['--data-dir', 'data', '--port', '0', '--admin-port', '0', '--workers', '0'];
  const server = longhaul(['start', ...flags], { cwd });
  await until(() => server.stderr.includes('Front end ready'));
  writeFileSync(join(cwd, 'data/files/stored'), '');
  expect(readdirSync(join(cwd, 'data'))).toEqual(expect.arrayContaining(['secret', 'redis']));
  expect(git('ls-files', '--others', '--exclude-standard')).toBe('data/mine.csv\n');
  await server.kill('SIGTERM');
});

test("the user's own .gitignore stays, and no directory is made for one", async () => {
  const directory = temporaryDirectory();
  writeFileSync(join(directory, '.gitignore'), 'mine\n');
  await keepOutOfGit(directory);
  await keepOutOfGit(join(directory, 'absent'));
  expect(readFileSync(join(directory, '.gitignore'), 'utf8')).toBe('mine\n');
  expect(readdirSync(directory)).toEqual(['.gitignore']);
});

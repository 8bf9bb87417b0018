import { utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readSettings } from '../../src/cli/settings.js';
import { configurationId, sameProject } from '../../src/cli/supervisor/configuration.js';
import { temporaryDirectory } from '../support/process.js';

const BASE = { PATH: '/a:/b', API_KEY: 'one', DB: 'postgres://app:one@db/app', TARGET: 'staging' };

function idOf(change: Record<string, string>, cwd = '/project') {
  const env = { ...BASE, ...change };
  return configurationId(readSettings({}, env).settings, cwd, env);
}

test.each<[string, Record<string, string>, string?]>([
  ['shares its workers', { TERM: 'xterm', CLAUDE_CODE_SESSION_ID: '7', SHLVL: '3' }],
  ['shares its workers', { LONGHAUL_INLINE_WAIT: '1s' }],
  ['is the same project', { PATH: '/b:/a', SSH_AUTH_SOCK: '/tmp/agent.7' }],
  ['is the same project', { API_KEY: 'two' }],
  ['is the same project', { DB: 'postgres://app:two@db/app' }],
  ['is the same project', { LONGHAUL_CONCURRENCY: '2' }],
  ['is another project', { DB: 'postgres://app:one@other/app' }],
  ['is another project', { TARGET: 'prod' }],
  ['is another project', { OTHER_TOKEN: 'a right that it lacked' }],
  ['is another project', { LONGHAUL_ALLOW_HOSTS: '10.0.0.1' }],
  ['is another project', { LONGHAUL_TOOLS: '/other.ts' }],
  ['is the same project', { LONGHAUL_MAX_BANDWIDTH: '1MB' }],
  ['is the same project', { LONGHAUL_TRANSFER_TIMEOUT: '1h' }],
  ['is another project', { LONGHAUL_DOWNLOAD_ROOT: '/data' }],
  ['is another project', { LONGHAUL_REMOTES: '/remotes.json' }],
  ['is another project', { LONGHAUL_COMMANDS: '/commands.json' }],
  ['is another project', {}, '/other'],
])('a launch %s with %o', (expected, change, cwd) => {
  const [before, after] = [idOf({}), idOf(change, cwd)];
  const relation = sameProject(before, after) ? 'is the same project' : 'is another project';
  expect(before === after ? 'shares its workers' : relation).toBe(expected);
});

test('an edit of the remotes file needs new workers', () => {
  const env = { LONGHAUL_REMOTES: join(temporaryDirectory(), 'remotes.json') };
  writeFileSync(env.LONGHAUL_REMOTES, '{}');
  const before = idOf(env);
  utimesSync(env.LONGHAUL_REMOTES, 1, 1);
  expect(idOf(env)).not.toBe(before);
  expect(sameProject(before, idOf(env))).toBe(true);
});

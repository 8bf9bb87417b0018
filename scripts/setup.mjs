// Installs and builds whatever is missing or stale, so that a fresh clone needs only Node.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..');

function changedAt(path) {
  const stats = statSync(join(root, path), { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  const inside = readdirSync(join(root, path)).map((name) => changedAt(join(path, name)));
  return Math.max(stats.mtimeMs, ...inside);
}

function run(what, command, args, shell = false) {
  console.error(`${what}…`);
  const { status } = spawnSync(command, args, { cwd: root, stdio: ['ignore', 2, 2], shell });
  if (status !== 0) process.exit(status ?? 1);
}

const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 19)) {
  console.error(`Longhaul needs Node 20.19 or later, and this is ${process.version}.`);
  process.exit(1);
}

if (changedAt('package-lock.json') > changedAt('node_modules/.package-lock.json')) {
  const args = ['ci', '--include=dev', '--ignore-scripts', '--loglevel=error'];
  run('Installing dependencies', 'npm', args, process.platform === 'win32');
}

const sources = ['src', 'workers', 'tsconfig.json', 'package-lock.json'];
if (Math.max(...sources.map(changedAt)) > changedAt('dist/.built')) {
  run('Building', process.execPath, ['scripts/build.mjs']);
}

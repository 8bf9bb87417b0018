import { spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import type { Command } from 'commander';
import { messageOf, SetupError } from '../../base/errors.js';
import { oneLine } from '../../base/log/terminal-text.js';
import { forShell } from '../paths.js';

interface Manifest {
  version: string;
  files: string[];
  engines: Record<string, string>;
  dependencies: Record<string, string>;
  devDependencies?: Record<string, string>;
  scripts?: unknown;
}

const MANIFEST_PATH = createRequire(import.meta.url).resolve('longhaul/package.json');

const MANIFEST = JSON.parse(readFileSync(MANIFEST_PATH, 'utf8')) as Manifest;
const TARBALL = `longhaul-${MANIFEST.version}.tgz`;
const TEMPLATES = [
  'commands.jsonc',
  'tools.ts',
  'tools.test.ts',
  'tsconfig.json',
  'README.md',
  '.gitignore',
];
const VENDORED = `vendor/${TARBALL}`;

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('write a starter project, with a command, a resumable tool and its test')
    .argument('[directory]', 'where to write it', '.')
    .action(initProject);
}

/** Writes the starter project, or nothing if one of its files is there already. */
function initProject(directory: string): void {
  const root = resolve(directory);
  const taken = ['package.json', VENDORED, ...TEMPLATES].find((name) =>
    existsSync(join(root, name)),
  );
  if (taken) {
    throw new SetupError(
      `${join(root, taken)} exists, and nothing was written.`,
      'Name a new directory: longhaul init my-tools',
    );
  }
  const files = new Map<string, string | Buffer>([
    ['package.json', `${JSON.stringify(manifestFor(basename(root)), null, 2)}\n`],
    [VENDORED, packThisCopy()],
    ...TEMPLATES.map((name) => [name, template(name)] as const),
  ]);
  try {
    mkdirSync(join(root, 'vendor'), { recursive: true });
    for (const [name, content] of files) writeFileSync(join(root, name), content, { flag: 'wx' });
  } catch (error) {
    throw new SetupError(
      `Cannot write to ${root} (${messageOf(error)}).`,
      'Name another directory.',
    );
  }
  const enter = root === process.cwd() ? '' : `  cd ${forShell(directory)}\n`;
  console.log(`Wrote a starter project to ${oneLine(root)}. Next:

${enter}  npm install
  npm test
  npm start

Then, in another terminal in that directory:

  npm run call -- count_sheep flock=20
`);
}

function manifestFor(folder: string): object {
  const name = folder
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .replace(/^-|-$/g, '');
  const { engines, dependencies, devDependencies = {} } = MANIFEST;
  return {
    // A package cannot depend on one of its own name.
    name: ['', 'longhaul'].includes(name) ? 'my-tools' : name,
    private: true,
    type: 'module',
    engines,
    scripts: {
      start:
        'longhaul start --tools tools.ts --commands commands.jsonc --watch --keep-failed --task-logs',
      call: 'longhaul call',
      test: 'jiti tools.test.ts',
      typecheck: 'tsc',
    },
    dependencies: { longhaul: `file:${VENDORED}`, zod: dependencies.zod },
    devDependencies: {
      '@types/node': devDependencies['@types/node'],
      jiti: dependencies.jiti,
      typescript: devDependencies.typescript,
    },
  };
}

function template(name: string): Buffer {
  return readFileSync(new URL(`../starter/${name.replace(/^\./, '')}.tmpl`, import.meta.url));
}

/** This very copy of Longhaul, as the tarball that `npm pack` makes. It needs no network. */
function packThisCopy(): Buffer {
  const stage = mkdtempSync(join(tmpdir(), 'longhaul-init-'));
  try {
    for (const path of [...MANIFEST.files, 'LICENSE', 'README.md']) {
      const source = join(dirname(MANIFEST_PATH), path);
      if (existsSync(source)) cpSync(source, join(stage, path), { recursive: true });
    }
    // Without its scripts: `prepare` would build again, and an installed copy has no source.
    writeFileSync(
      join(stage, 'package.json'),
      JSON.stringify({ ...MANIFEST, scripts: undefined }, null, 2),
    );
    const { status, stderr, error } = spawnSync('npm pack --loglevel=error --no-update-notifier', {
      cwd: stage,
      shell: true,
      encoding: 'utf8',
    });
    if (status === 0) return readFileSync(join(stage, TARBALL));
    throw new SetupError(
      `"npm pack" failed (${error?.message ?? stderr.trim()}).`,
      'Check that npm is on the PATH.',
    );
  } finally {
    rmSync(stage, { recursive: true, force: true });
  }
}

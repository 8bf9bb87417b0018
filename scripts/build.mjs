// Compiles the source into dist/, beside the files that it reads at run time, if that is stale.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { changedAt, root } from './changed-at.mjs';

// `npx longhaul` runs this each time, and must not pull dist/ from under a running server.
const sources = ['src', 'workers', 'tsconfig.json', 'package-lock.json'];
if (Math.max(...sources.map(changedAt)) < changedAt('dist/.built')) process.exit(0);

console.error('Building…');
const dist = join(root, 'dist');
const typescript = dirname(createRequire(import.meta.url).resolve('typescript/package.json'));

rmSync(dist, { recursive: true, force: true });
try {
  execFileSync(process.execPath, [join(typescript, 'bin/tsc')], { cwd: root, stdio: [0, 2, 2] });
} catch {
  process.exit(1);
}
cpSync(join(root, 'src'), join(dist, 'src'), {
  recursive: true,
  filter: (path) => !path.endsWith('.ts'),
});
chmodSync(join(dist, 'src/cli/main.js'), 0o755);
writeFileSync(join(dist, '.built'), '');

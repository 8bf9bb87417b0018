// Compiles the source into dist/, beside the files that it reads at run time.
import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const root = join(import.meta.dirname, '..');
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

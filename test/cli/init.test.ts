import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { temporaryDirectory } from '../support/process.js';

// That the starter installs, passes its tests and runs is in test/services/adoption.

test('init writes a project that depends on the copy that wrote it', async () => {
  const cwd = temporaryDirectory();
  const { code, stdout } = await runCommand(['init', "Zoë's Tools"], { cwd });
  expect([code, stdout]).toEqual([0, expect.stringContaining(`cd 'Zoë'\\''s Tools'\n`)]);
  const project = join(cwd, "Zoë's Tools");
  const { name, dependencies, scripts } = JSON.parse(
    readFileSync(join(project, 'package.json'), 'utf8'),
  );
  expect(name).toBe('zo-s-tools');
  expect(scripts.start).toContain('--watch --keep-failed --task-logs');
  expect(dependencies.longhaul).toBe(`file:vendor/${readdirSync(join(project, 'vendor'))[0]}`);

  const tarball = join(project, dependencies.longhaul.replace('file:', ''));
  const packed = execFileSync('tar', ['-tzf', tarball], { encoding: 'utf8' });
  expect(packed).toContain('package/commands.schema.json\n');
  expect(packed).toContain('package/docs/tools.md\n');
});

test('init writes nothing where it would overwrite a file', async () => {
  const cwd = temporaryDirectory();
  writeFileSync(join(cwd, 'tools.ts'), 'mine');
  const { code, stderr } = await runCommand(['init'], { cwd });
  expect([code, stderr]).toEqual([
    1,
    expect.stringContaining('tools.ts exists, and nothing was written'),
  ]);
  expect(readdirSync(cwd)).toEqual(['tools.ts']);
});

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { loadTools, loadWorkerTools } from '../../../src/cli/load-tools.js';
import { readSettings } from '../../../src/cli/settings.js';
import type { Files } from '../../../src/index.js';
import { runTool } from '../../../src/testing.js';
import { withLocalFiles } from '../../../workers/commands/arguments.js';
import { runCommand } from '../../support/command.js';
import { temporaryDirectory } from '../../support/process.js';

function save(commands: object): string {
  const path = join(temporaryDirectory(), 'commands.json');
  writeFileSync(path, `\uFEFF// Mine\r\n${JSON.stringify(commands)}`);
  return path;
}
const settingsFor = (commands: string) => readSettings({ commands }, {}).settings;
const toolFor = async (command: object) =>
  (
    await loadTools(settingsFor(save({ c: { description: '', ...command } })), undefined as never)
  ).get('c')!;

test('files arrive under safe names, and outputs leave as links', async () => {
  const tool = await toolFor({
    run: ['sh', '-c', 'cat; cat "$@" > all.txt', 'sh', '{parts}'],
    input: {
      parts: { type: 'array', items: { type: 'file' } },
      n: { type: 'integer', default: 2 },
    },
    stdin: 'json',
    outputs: ['all.txt'],
    timeout: '500s',
  });
  expect(tool.timeout).toBe(500_000);
  const run = await runTool(tool, async (files: Files) => ({
    parts: [(await files.write('-y.tar.gz', 'a')).file, (await files.write('x.$(id)', 'b')).file],
  }));
  expect(run.output).toMatchObject({ exitCode: 0, files: [{ name: 'all.txt' }] });
  expect(JSON.parse((run.output as any).output)).toEqual({
    parts: ['input-parts.1.tar.gz', 'input-parts.2'],
    n: 2,
  });
  expect(String(run.files.at(-1)!.content)).toBe('ab');
  expect(run.result!.content[1]).toMatchObject({ type: 'resource_link', name: 'all.txt', size: 2 });
});

test('an address gives only its extension', async () => {
  const f = 'https://example.com/../a.MOV?name=b.sh';
  expect((await withLocalFiles({ f: { type: 'file' } }, { f }, () => '')).inputs).toEqual({
    'input-f.MOV': f,
  });
});

test.each([
  [{ x: '-n' }, 'begin a word'],
  [{ x: 'a\0' }, 'NUL'],
  [{ x: 'a', f: '../notes.txt' }, 'id of a stored file'],
])('%j is refused before the task, and by the worker', async (args, message) => {
  const input = { x: { type: 'string' }, f: { type: 'file', optional: true } };
  const tool = await toolFor({ run: ['echo', '{x}', '{f}'], input });
  await expect(tool.prepare!(args, {} as never)).rejects.toThrow(message);
  await expect(tool.run(args, {} as never)).rejects.toThrow(message);
});

test('only a worker needs the programs and variables, and doctor names them', async () => {
  const lost = { description: '', run: ['no-such-program'] };
  const fine = { description: '', run: ['sh'] };
  const secret = { ...fine, env: { KEY: '${env:NO_SUCH_KEY}' } };
  const log = { warn: vi.fn() };
  const path = save({ lost, fine, secret });
  await loadTools(settingsFor(path), log as never);
  expect(() => loadWorkerTools(settingsFor(path), log as never)).toThrow('Set NO_SUCH_KEY');
  await loadWorkerTools(settingsFor(save({ lost, fine })), log as never);
  expect(log.warn.mock.calls).toEqual([
    [expect.stringContaining('"no-such-program" of the command "lost"')],
  ]);

  const { stdout } = await runCommand([
    'doctor',
    '--commands',
    path,
    '--data-dir',
    temporaryDirectory(),
  ]);
  expect(stdout).toMatch(/warn +commands.*NO_SUCH_KEY[^]*warn +commands.*no-such-program/);
});

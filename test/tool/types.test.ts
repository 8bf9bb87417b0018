import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Process, temporaryDirectory } from '../support/process.js';
import { ROOT } from '../support/programs.js';

const ENTRIES = {
  longhaul: 'dist/src/index',
  'longhaul/client': 'dist/src/client',
  'longhaul/testing': 'dist/src/testing',
  'longhaul/transfers': 'dist/workers/transfers',
};

/** What the compiler says of the files that `fill` writes, against the built declarations. */
async function complaintsAbout(fill: (directory: string) => void) {
  const directory = temporaryDirectory();
  const paths = Object.entries(ENTRIES).map(([name, path]) => [name, [join(ROOT, `${path}.d.ts`)]]);
  const compilerOptions = {
    target: 'es2023',
    module: 'nodenext',
    types: ['node'],
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    moduleDetection: 'force',
    paths: Object.fromEntries(paths),
  };
  writeFileSync(join(directory, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  writeFileSync(join(directory, 'package.json'), '{ "type": "module" }');
  symlinkSync(join(ROOT, 'node_modules'), join(directory, 'node_modules'));
  fill(directory);
  const tsc = new Process(process.execPath, [join(ROOT, 'node_modules/typescript/bin/tsc')], {
    cwd: directory,
  });
  return (await tsc.closed) === 0 ? '' : `tsc failed:\n${tsc.stdout}${tsc.stderr}`;
}

test('mistakes in a tool do not compile, and the examples do', async () => {
  const complaints = await complaintsAbout((directory) => {
    cpSync(join(import.meta.dirname, 'types'), directory, { recursive: true });
    const filter = (path: string) => !path.endsWith('tsconfig.json');
    cpSync(join(ROOT, 'examples'), join(directory, 'examples'), { recursive: true, filter });
  });
  expect(complaints).toBe('');
});

// The rule: each ```ts block is a whole module, with its own imports, and with `declare` for what
// it leaves to the reader. One that begins "// name.ts" can be imported by the others on its page.
test('the code in the README and the docs compiles', async () => {
  const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
  let blocks = 0;
  const complaints = await complaintsAbout((directory) => {
    for (const page of pages.filter(
      (path) => path.endsWith('.md') && existsSync(join(ROOT, path)),
    )) {
      const text = readFileSync(join(ROOT, page), 'utf8');
      mkdirSync(join(directory, page), { recursive: true });
      for (const { 1: code, index } of text.matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```/gms)) {
        // Padded, so that the compiler's line numbers are the page's.
        const line = text.slice(0, index).split('\n').length;
        const name = /^\/\/ ([\w.-]+\.ts)$/m.exec(code!)?.[1] ?? `${line}.ts`;
        writeFileSync(join(directory, page, name), '\n'.repeat(line) + code, { flag: 'wx' });
        blocks++;
      }
    }
  });
  expect(complaints).toBe('');
  expect(blocks).toBeGreaterThan(5);
});

describe('the package exports', () => {
  test('these entries, and no others', () => {
    const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
    expect(Object.keys(exports)).toEqual([
      '.',
      './client',
      './transfers',
      './testing',
      './package.json',
    ]);
  });

  test.each([
    [
      'longhaul',
      'RetryLater ToolError createServer createWorker defineTool rawResult',
      `AbortReason Authenticate ByteRange Checkpoint CleanupContext Draft ExecOptions ExecResult
       FileContent Files Identity
       Outcome PrepareContext RawResult RegisterOptions ResumableContext Server ServerOptions
       StoredFile Tool ToolContext ToolDefinition ToolErrorOptions ToolResult Worker WorkerOptions`,
    ],
    [
      'longhaul/client',
      'ClientError ToolError createClient',
      `Answer Client ClientOptions ListedTask Question Schedule ScheduleDetail StartOptions Task
       TaskFilter TaskOutput TaskUpdate`,
    ],
    ['longhaul/testing', 'runTool', 'Moment RunOptions ScriptedAnswer ToolRun'],
    ['longhaul/transfers', 'transferTools', 'TransferOptions'],
  ] as const)('from %s these names, which the manual lists', async (entry, values, types) => {
    const built = join(ROOT, ENTRIES[entry]);
    expect(Object.keys(await import(`${built}.js`)).toSorted()).toEqual(values.split(' '));

    const declarations = readFileSync(`${built}.d.ts`, 'utf8');
    expect(declarations).not.toContain('export *');
    const declared = [
      ...declarations.matchAll(/^export (?:(?:type )?\{(.*?)\}|(?:declare )?\w+ (\w+))/gms),
    ].flatMap(([, list, single]) => single ?? list!.match(/\w+(?=\s*(,|$))/g)!);
    const expected = `${values} ${types}`.split(/\s+/);
    expect(declared.toSorted()).toEqual(expected.toSorted());

    const manual = readFileSync(join(ROOT, 'docs/embedding.md'), 'utf8');
    expect(expected.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  });
});

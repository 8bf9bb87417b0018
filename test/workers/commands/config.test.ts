import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseCommands } from '../../../workers/commands/config.js';
import { editorSchema } from '../../../workers/commands/schema.js';
import { argvOf } from '../../../workers/commands/template.js';
import { ROOT } from '../../support/programs.js';

const ENV = { HOME: '/home/me', ODD: '{x}' };
const parse = (command: object) =>
  parseCommands(
    JSON.stringify(
      {
        c: {
          description: '',
          stdin: 'json',
          run: ['p'],
          input: { x: { type: 'string' } },
          ...command,
        },
      },
      null,
      1,
    ),
    '/project/commands.json',
    ENV,
  )[0]!;

test.each([
  ['{x}', 'choose the program'],
  ['env -u A B=1 nice -n 5 ./bin/{x}', 'choose the program'],
  ['env -Sa{x}', 'choose the program'],
  ['env -S {x}', 'choose the program'],
  ['timeout 5 python3 -m {x}', 'choose the program'],
  ['sh {x}', 'choose the program'],
  ['sh -c {x}', String.raw`["sh", "-c", "echo \"$1\"", "sh", "{x}"]`],
  ['/usr/bin/env bash -euo pipefail -c -- a{x}', 'inside a script'],
  ['docker run image bash -lc {x}', 'inside a script'],
  ['python3.12 -W ignore -uc {x}', 'sys.argv[1]'],
  ['python -cprint({x})', 'inside a script'],
  ['node --eval={x}', 'process.argv[1]'],
  ['node -p -e {x}', 'inside a script'],
  ['perl -e 1 -lne {x}', '$ARGV[0]'],
  ['awk -F , /{x}/', '"-v", "x={x}"'],
  [
    'awk {print}',
    'line 7, at "c"."run".1: {print} names no argument in "input". For the text {print}, write {{print}}.',
  ],
])('%s is refused', (line, message) => {
  expect(() => parse({ run: line.split(' ') })).toThrow(message);
});

test.each<[string[], string[]?]>([
  [['awk', '{print $1, $HOME}']],
  [['jq', '{a: .b}', '{}']],
  [['sh', '-c', 'echo "${1}" ${HOME} ${x} ${1%.*}', 'sh', '{x}']],
  [['node', '-e', '`${x}`', '{x}']],
  [['python3', 'a.py', '-c', '{x}']],
  [['grep', 'python', '{x}']],
  [['env', 'A={x}', 'p']],
  [
    ['awk', '{{print}}', '{{{x}}}'],
    ['awk', '{print}', '{{x}}'],
  ],
  [
    ['./run', '${workspaceFolder}/a', '${env:ODD}'],
    ['/project/run', '/project/a', '{x}'],
  ],
])('%j is taken', (run, argv = run.map((word) => word.replace(/^(A=)?\{x\}$/, '$1value'))) => {
  expect(argvOf(parse({ run }).template, { x: 'value' })).toEqual(argv);
});

test.each([
  ['rm -- {x}', 1],
  ['sh -c a sh -- {x}', 4],
  ['env -- rm {x}', undefined],
  ['sh -c a -- {x}', undefined],
])('the options of %s end at %s', (line, at) => {
  expect(parse({ run: line.split(' ') }).template.endOfOptions).toBe(at);
});

test.each([
  [{ output: [] }, '"c"."output": there is no such key. Did you mean "outputs"?'],
  [{ run: 'ls -l' }, 'line 5, at "c"."run": write a list of words'],
  [{ timeout: 60 }, '"timeout": 60 is milliseconds'],
  [{ retry: { maxAttempts: 2 } }, 'needs "resumable"'],
  [{ progress: '(\\d+)' }, '(?<done>'],
  [{ input: { x: { type: 'array', items: { pattern: 'a' } } } }, '"pattern" needs a "type"'],
  [{ input: { x: { type: 'array', maxItems: 1, default: [1, 2] } } }, 'does not fit'],
  [{ outputs: ['../a'] }, 'inside the working directory'],
  [{ outputs: ['{x}.csv'] }, 'only in "run"'],
  [{ stdin: undefined }, '"input"."x": the program never gets it'],
  [{ input: { x: { type: 'integer', maximun: 1 } } }, 'Did you mean "maximum"?'],
  [{ input: { x: { type: 'integer', default: 'a' } } }, '"default" does not fit'],
  [{ input: { x: { type: 'object', properties: { a: { type: 'file' } } } } }, 'can be a "file"'],
  [{ run: ['p', '-i{x}'], input: { x: { type: 'array' } } }, 'fills whole words'],
  [
    { run: ['awk', '-v', 'x={x}', '1', '{y}'], input: { x: { optional: true }, y: {} } },
    'a later argument would be run as code',
  ],
])('the mistake %j is named', (command, message) => {
  expect(() => parse(command)).toThrow(message);
});

test('a number is a number however it is typed', () => {
  const text =
    '{ "c": { "description": "", "run": ["p", "{x}"], "input": { "x": { "default": 0.50 } } } }';
  expect(parseCommands(text, '/c.json', {})[0]!.inputSchema.parse({})).toEqual({ x: 0.5 });
});

test.each([
  'README.md',
  'docs/tools.md',
  'examples/commands/commands.jsonc',
  'src/cli/starter/commands.jsonc.tmpl',
])('the commands in %s are right', (path) => {
  const text = readFileSync(join(ROOT, path), 'utf8');
  const json = /```jsonc?\n(.*?)```/s.exec(text)?.[1] ?? text;
  expect(parseCommands(json, path, {})).not.toEqual([]);
});

test('the schema for editors is that of the file ("npm run docs" writes it)', () => {
  const path = join(ROOT, 'commands.schema.json');
  expect(JSON.parse(readFileSync(path, 'utf8'))).toEqual(editorSchema());
});

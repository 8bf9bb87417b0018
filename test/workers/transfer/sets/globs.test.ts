import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { globFilter } from '../../../../workers/transfer/sets/globs.js';
import { anyText } from '../../../support/parsing.js';

test.each([
  ['Old (2019)', 'x/Old (2019)/a', 'Old 2019/a'],
  ['* (1).pdf', 'scan (1).pdf', 'scan 1.pdf'],
  ['./a', 'a/b', 'b/a'],
  ['*.{json,csv}', 'd/a.csv', 'a.txt'],
  ['*.{json,csv}', 'a.{json,csv}', 'a.JSON'],
  ['{a,b/{c,d}}/e', 'b/d/e', 'b/e'],
  ['#a#', 'd/#a#', 'a'],
  ['a/', 'a/b', 'a'],
  ['a/**', 'a/b/c', 'a'],
  ['a /b', 'a /b', 'a/b'],
  ['x', '../x', ''],
  ['abs', '/abs', 'a\\b'],
])('%j matches %j and not %j', (glob, hit, miss) => {
  for (const [path, matches] of [
    [hit, true],
    [miss, false],
  ] as const) {
    expect(globFilter({ include: [glob] }).accepts(path)).toBe(matches);
    expect(globFilter({ exclude: [glob] }).accepts(path)).toBe(!matches);
  }
});

test('only exclude rules out a folder, and it wins over include', () => {
  const filter = globFilter({ include: ['*.csv'], exclude: ['tmp/', 'logs/*', '!logs/keep'] });
  const folders = ['a/tmp', 'tmp/', 'logs/a', 'logs', 'logs/keep', 'a', ''];
  expect(folders.filter((path) => filter.excludesFolder(path))).toEqual(folders.slice(0, 3));
  expect(filter.accepts('tmp/a.csv')).toBe(false);
  expect(globFilter({ include: [] }).accepts('a')).toBe(true);
});

test('agrees with git check-ignore', () => {
  const cwd = mkdtempSync(join(tmpdir(), 'globs-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  execFileSync('git', ['init', '-q'], { cwd });
  const joined = (part: fc.Arbitrary<string>, by: string) =>
    fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => parts.join(by));
  const pieces = fc.constantFrom(...'a|b|A|*|*|?|[ab]|[!a]|[[:upper:]]|(1)| |\\*|+|['.split('|'));
  // Some releases of git take the stars of `a**/b` for a whole segment.
  const part = fc.oneof(
    joined(pieces, '').map((text) => text.replace(/\*+/g, '*')),
    fc.constantFrom('**', 'a', '*'),
  );
  const glob = fc
    .tuple(fc.constantFrom('', '', '/', '!'), joined(part, '/'), fc.constantFrom('', '', '/'))
    .map((parts) => parts.join(''));
  const path = joined(joined(fc.constantFrom('a', 'a', 'b', 'A', '(1)', ' ', '*', '+'), ''), '/');
  const paths = fc.array(path, { minLength: 40, maxLength: 40 });
  fc.assert(
    fc.property(fc.array(glob, { minLength: 1, maxLength: 4 }), paths, (exclude, all) => {
      writeFileSync(join(cwd, '.gitignore'), exclude.join('\n'));
      const args = [
        '-c',
        'core.ignoreCase=false',
        '-c',
        'core.excludesFile=',
        'check-ignore',
        '-z',
        '--stdin',
      ];
      const { stdout } = spawnSync('git', args, { cwd, input: all.join('\0'), encoding: 'utf8' });
      const filter = globFilter({ exclude });
      expect(all.filter((one) => !filter.accepts(one))).toEqual(stdout.split('\0').slice(0, -1));
    }),
    { numRuns: 150 },
  );
});

test('takes any glob and any path', () => {
  const awkward = fc.string({ unit: fc.constantFrom(...'a/.\\*?[]^!-:#{}( \n'.split('')) });
  const text = fc.oneof(anyText, awkward);
  fc.assert(
    fc.property(text, text, (glob, path) => {
      const filter = globFilter({ include: [glob], exclude: [glob] });
      expect(filter.accepts(path)).toBe(false);
      expect(filter.excludesFolder(path)).toBeTypeOf('boolean');
    }),
    { numRuns: 500 },
  );
});

// A matcher that backtracks would not finish these in a lifetime.
test.each([
  [`${'*0'.repeat(12)}*.csv`, '0'.repeat(64)],
  [`${'*?'.repeat(100)}x`, '0'.repeat(1024)],
  [`${'*[0-9]'.repeat(40)}x`, '0'.repeat(1024)],
  [`${'*[+-9]'.repeat(40)}x`, '0'.repeat(1024)],
  [`${'**/a/'.repeat(50)}b`, `${'a/'.repeat(511)}c`],
  [`${'**/'.repeat(80)}b`, `${'a/'.repeat(511)}c`],
])('does not stall on glob %#', (glob, path) => {
  expect(globFilter({ include: [glob] }).accepts(path)).toBe(false);
});

test('refuses braces that expand too far', () => {
  expect(() => globFilter({ include: ['{a,b}'.repeat(50)] })).toThrow('braces');
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ToolError } from '../../../src/index.js';
import { argvOf, parseWord } from '../../../workers/commands/template.js';

function fill(run: string[], args: any, input: any = {}) {
  const endOfOptions = run.includes('--') ? run.indexOf('--') : undefined;
  try {
    return argvOf({ words: run.map((word) => parseWord(word)), input, endOfOptions }, args);
  } catch (error) {
    if (error instanceof ToolError) return 'refused';
    throw error;
  }
}

test('any text is passed literally in its own place, or refused for a NUL or a leading dash', () => {
  const unit = fc.constantFrom(
    '-',
    '--',
    '{a}',
    '{b}',
    '$&',
    '$(id)',
    '${HOME}',
    ' ',
    '\n',
    ';',
    '"',
    'é',
    'x',
    '\0',
  );
  const text = fc.string({ unit, maxLength: 3 });
  const run = ['p', '{a}{b}', '--b={b}', '{list}', '--c={c}', '--', '{b}'];
  const property = fc.property(
    text,
    text,
    fc.array(text, { maxLength: 3 }),
    fc.option(text, { nil: undefined }),
    (a, b, list, c) => {
      const isBad =
        [a, b, c, ...list].join('').includes('\0') ||
        [a + b, ...list].some((word) => word[0] === '-');
      const argv = [
        'p',
        a + b,
        `--b=${b}`,
        ...list,
        ...(c === undefined ? [] : [`--c=${c}`]),
        '--',
        b,
      ];
      expect(fill(run, { a, b, list, c })).toEqual(isBad ? 'refused' : argv);
    },
  );
  fc.assert(property, { seed: 24, numRuns: 1000 });
});

test.each([
  [{ enum: ['-v'] }, '-v', ['-v']],
  [{ type: 'integer' }, -5, ['-5']],
  [{ type: 'string', default: '-' }, '-', ['-']],
  [{ type: 'array', items: { enum: ['-a', '-b'] } }, ['-b', '-a'], ['-b', '-a']],
  [{ type: 'boolean' }, false, ['false']],
  [{ type: ['string', 'number'] }, '-5', 'refused'],
  [{ anyOf: [{ enum: ['-v'] }, { type: 'string' }] }, '-y', 'refused'],
  [{}, -5, 'refused'],
])('with the schema %j, %j gives %j', (x, value, words) => {
  expect(fill(['{x}'], { x: value }, { x })).toEqual(words);
});

test('an empty value does not make an option of the text after it', () => {
  expect(fill(['{x}-small'], { x: '' }, { x: { enum: [''] } })).toBe('refused');
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Printed, TAIL_LENGTH } from '../../../src/worker/exec/printed.js';

function print(chunks: (string | Buffer)[], pattern?: RegExp) {
  const seen = { live: '', progress: [] as unknown[], slow: 0 };
  const printed = new Printed(
    {
      output: (text) => (seen.live += text),
      progress: (...numbers) => seen.progress.push(numbers),
      onSlowPattern: () => seen.slow++,
    },
    pattern,
  );
  for (const chunk of chunks) printed.add(Buffer.from(chunk));
  printed.end();
  return { ...seen, tail: printed.tail, cut: printed.cut };
}

test.each<[string, (string | Buffer)[], string]>([
  ['colours and titles', ['\x1b[1;31mred\x1b[0m \x1b]0;title\x07\x1b(Bx\x07\n'], 'red x\n'],
  ['line ends of Windows', ['a\r', '\nb\r\n'], 'a\nb\n'],
  ['a bar that is redrawn', ['\r10%', '\r20%', '\r30%', '\ndone\n'], '30%\ndone\n'],
  ['a bar that ends in a return', ['10%\r', '20%\r', '\n'], '20%\n'],
  [
    'bytes that are not UTF-8',
    [Buffer.from([0x61, 0xff, 0xc3]), Buffer.from([0xa9, 0xc3])],
    'a\ufffdé\ufffd\n',
  ],
])('%s are shown as in a terminal', (_, chunks, tail) => {
  expect(print(chunks).tail).toBe(tail);
});

test('progress is found in a bar as it is drawn, and keeps its total', () => {
  const chunks = ['\r\x1b[32m1/9', '\r2', '\nother\nat 3\n4\n'];
  const { progress, live } = print(chunks, /^(?<done>\d+)(\/(?<total>\d+))?$/);
  expect(progress).toEqual([
    [1, 9],
    [2, 9],
    [4, 9],
  ]);
  expect(live).toBe('1/9\n2\nother\nat 3\n4\n');
});

test('a pattern that backtracks is given up', () => {
  const line = `${'a'.repeat(100)}!\n`;
  expect(print([line, line, 'end\n'], /^(?<done>(a+)+)$/)).toMatchObject({
    slow: 1,
    tail: `${line}${line}end\n`,
  });
});

test('an endless line is broken, and only its end is kept', () => {
  const { tail, cut } = print(Array<string>(100).fill('x'.repeat(65_536)));
  expect([tail.length, cut]).toEqual([TAIL_LENGTH, true]);
});

test('how the bytes are cut into chunks changes nothing of the result', () => {
  const piece = fc.constantFrom('a', 'é', '😀', '\n', '\r', '\r\n', '\x1b[31m', '\t', '\0', '12');
  fc.assert(
    fc.property(
      fc.array(piece, { maxLength: 30 }),
      fc.integer({ min: 1, max: 7 }),
      (pieces, size) => {
        const bytes = Buffer.from(pieces.join(''));
        const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
          bytes.subarray(at * size, (at + 1) * size),
        );
        const { tail } = print(chunks);
        expect(tail).toBe(print([bytes]).tail);
        expect(tail).not.toMatch(/[^\P{Cc}\n\t]/u);
      },
    ),
    { numRuns: 500 },
  );
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addressUnder, splitAddress } from '../../../workers/transfer/address.js';
import { parseChecksum } from '../../../workers/transfer/checksum.js';
import { parseNote } from '../../../workers/transfer/backends/note.js';
import { cutIntoBatches } from '../../../workers/transfer/sets/work.js';
import { MiB } from '../../support/origin.js';

const name = fc
  .string({ unit: 'grapheme', minLength: 1, maxLength: 8 })
  .filter((text) => !/[/\\\p{Cc}]|^\.\.?$/u.test(text));

test('batches cover the work once, in order, and a large file is alone in its own', () => {
  const sizes = fc.array(fc.constantFrom(0, 1, 30 * MiB, 100 * MiB), {
    minLength: 1,
    maxLength: 300,
    size: 'max',
  });
  fc.assert(
    fc.property(sizes, (given) => {
      const ends = cutIntoBatches(
        given,
        given.map(() => 1),
      );
      const batches = ends.map((end, at) => given.slice(ends[at - 1] ?? 0, end));
      expect(batches.flat()).toEqual(given);
      expect(batches.length).toBeGreaterThanOrEqual(Math.min(given.length, 13));
      expect(batches.filter((batch) => batch.length !== 1 && batch.includes(100 * MiB))).toEqual(
        [],
      );
    }),
  );
});

test('a million large files make batches few enough for one map', () => {
  const sizes = Array<number>(1_000_000).fill(100 * MiB);
  expect(cutIntoBatches(sizes, sizes).length).toBeLessThan(12_000);
});

test('a name put under a folder comes out again, whatever the kind of place', () => {
  const folder = fc.constantFrom(
    's3://bucket',
    's3://bucket/a/',
    's3://bucket/12:',
    'hub:',
    'hub:a',
    './a',
    'https://host/a/',
    'https://host/a?k=v',
  );
  fc.assert(
    fc.property(folder, name, (given, file) => {
      const { name: found } = splitAddress(addressUnder(given, file));
      expect(given.startsWith('https') ? decodeURIComponent(found) : found).toBe(file);
    }),
  );
});

test('a checksum is read in any case, and only at the length of its algorithm', () => {
  const algorithm = fc.constantFrom(['md5', 16], ['sha1', 20], ['sha256', 32]);
  fc.assert(
    fc.property(
      algorithm,
      fc.uint8Array({ minLength: 32, maxLength: 32 }),
      ([named, length], digest) => {
        const hex = Buffer.from(digest.subarray(0, length)).toString('hex');
        for (const text of [
          hex,
          ` ${named}:${hex} `.toUpperCase(),
          `${named.replace('sha', 'sha-')}=${hex}`,
        ])
          expect(parseChecksum(text)).toBe(`${named}:${hex}`);
        for (const text of [`${named}:${hex}00000000`, `crc32:${hex}`, hex.slice(1)])
          expect(parseChecksum(text)).toBeUndefined();
      },
    ),
  );
});

test('a note of format 1 is read, and a torn or a newer one is no evidence', () => {
  const stored =
    '{"format":1,"task":"t","source":"s","version":"\\"v\\"","checksums":["md5:00"],"stamp":"1 2 3"}';
  expect(parseNote(stored, '1 2 3')).toEqual({
    task: 't',
    source: 's',
    version: '"v"',
    checksums: ['md5:00'],
  });
  expect(parseNote(stored, '1 2 4')).toBeUndefined();
  for (const text of [stored.slice(0, -9), stored.replace(':1,', ':3,'), ''])
    expect(parseNote(text, '1 2 3')).toBeUndefined();
});

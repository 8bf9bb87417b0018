import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { newId } from '../../src/base/id.js';
import { attachment } from '../../src/base/net/attachment.js';
import { Keyring } from '../../src/base/secret/keyring.js';
import { writeBehind, writeFully } from '../../src/files/blobs/local-file.js';
import { bytesIn, gapsIn, prefixOf, type Ranges, unionOf } from '../../src/files/blobs/ranges.js';
import { partSizeFor } from '../../src/files/blobs/s3/protocol.js';
import { safeName } from '../../src/files/file-name.js';
import { Links } from '../../src/files/links.js';
import { suggestedName } from '../../workers/transfer/backends/http/naming.js';
import { bytes, MiB } from '../support/origin.js';

const awkward = fc
  .array(
    fc.oneof(
      fc.constantFrom(
        '..',
        '/',
        '\\',
        '.',
        ' ',
        '-',
        '\0',
        'con',
        '\u202e',
        '"',
        'é'.repeat(70),
        '\ud800',
      ),
      fc.string({ unit: 'binary' }),
    ),
  )
  .map((parts) => parts.join(''));

describe('a name', () => {
  test.each([
    ['../../etc/passwd', 'passwd'],
    ['C:\\Users\\me\\report.pdf', 'report.pdf'],
    ['a\0b\r\n.txt', 'ab.txt'],
    ['NUL.txt', '_NUL.txt'],
    ['console.txt', 'console.txt'],
    ['.bashrc', 'bashrc'],
    ['--force', 'force'],
    ['photo\u202egnp.exe', 'photognp.exe'],
    ['отчёт 2026 年.xlsx', 'отчёт 2026 年.xlsx'],
    ['..', 'file'],
    [`${'語'.repeat(200)}.tar`, `${'語'.repeat(83)}.tar`],
  ])('%j becomes %j', (given, safe) => expect(safeName(given)).toBe(safe));

  test('is always safe to save under, and stays as it is from then on', () => {
    fc.assert(
      fc.property(awkward, (given) => {
        const name = safeName(given);
        expect(name).toMatch(/^[^\s.-]/);
        expect(name).not.toMatch(/[/\\<>:"|?*\p{Cc}]|[\s.]$|^con(\.|$)/iu);
        expect(Buffer.byteLength(name)).toBeLessThanOrEqual(255);
        expect(safeName(name)).toBe(name);
      }),
    );
  });

  test('survives a Content-Disposition that is all ASCII', () => {
    fc.assert(
      fc.property(awkward.map(safeName), (name) => {
        expect(attachment(name)).toMatch(/^attachment;[ -~]+$/);
        expect(suggestedName({ 'content-disposition': attachment(name) })).toBe(name);
      }),
    );
  });
});

test('ranges agree with a set of offsets', () => {
  const range = fc
    .tuple(fc.nat(40), fc.nat(8))
    .map(([start, length]) => ({ start, end: start + length }));
  const offsets = (ranges: Ranges) =>
    ranges.flatMap(({ start, end }) => Array.from({ length: end - start }, (_, i) => start + i));
  fc.assert(
    fc.property(fc.array(range), range, (added, whole) => {
      const held = new Set<number>(offsets(added));
      const union = unionOf(added);
      expect(offsets(union)).toEqual([...held].toSorted((a, b) => a - b));
      expect(union.every((one, i) => i === 0 || union[i - 1]!.end < one.start)).toBe(true);
      expect(bytesIn(union)).toBe(held.size);
      expect(prefixOf(union)).toBe(offsets([{ start: 0, end: 50 }]).find((at) => !held.has(at)));
      expect(offsets(gapsIn(union, whole))).toEqual(offsets([whole]).filter((at) => !held.has(at)));
    }),
  );
});

test('the part size keeps any object within 10,000 parts', () => {
  expect(partSizeFor(10_000 * 8 * MiB)).toBe(8 * MiB);
  expect(partSizeFor(10_000 * 8 * MiB + 1)).toBe(9 * MiB);
  fc.assert(
    fc.property(
      fc.integer({ min: 0, max: 5 * MiB * MiB }),
      (size) => size / partSizeFor(size) <= 10_000,
    ),
  );
});

describe('a link', () => {
  const file = newId();
  const secrets = ['an old secret, long enough'];
  const made = new Links(new Keyring(secrets), () => 0).make('read', 'http://host', {
    file,
    name: "it's (1).txt",
    expiresAt: 5000,
  });
  const token = new URL(made).searchParams.get('token')!;
  const at = (now: number) =>
    new Links(new Keyring(['the new secret, long enough', ...secrets]), () => now);

  test('works for its file until it expires, through a rotation of the secret', () => {
    expect(made).not.toMatch(/[ '()&]/);
    expect(at(4999).check(file, token)).toEqual({ purpose: 'read', expired: false });
    expect(at(5000).check(file, token)).toEqual({ purpose: 'read', expired: true });
    expect(at(0).check(newId(), token)).toBeUndefined();
  });

  test('is void if any character of its token is changed', () => {
    const links = at(0);
    fc.assert(
      fc.property(fc.nat(token.length - 1), fc.string({ maxLength: 2 }), (index, other) => {
        const changed = token.slice(0, index) + other + token.slice(index + 1);
        return changed === token || links.check(file, changed) === undefined;
      }),
    );
  });
});

describe('writing', () => {
  test('a write that comes back short is continued, and one of nothing means a full disk', async () => {
    const [content, disk] = [bytes(1000), Buffer.alloc(1010)];
    const taking = (most: number): any => ({
      write: async (from: Buffer, offset: number, length: number, at: number) => ({
        bytesWritten: from.copy(disk, at, offset, offset + Math.min(length, most)),
      }),
    });
    await writeFully(taking(7), content, 10);
    expect(disk.subarray(10)).toEqual(content);
    await expect(writeFully(taking(0), content, 0)).rejects.toMatchObject({ code: 'ENOSPC' });
  });

  test('what a source gave before it threw is written', async () => {
    const written: Uint8Array[] = [];
    async function* source() {
      yield* [Buffer.from('a'), Buffer.from('b'), Buffer.from('c')];
      throw new Error('cut');
    }
    const slowly = (block: Uint8Array) =>
      new Promise(setImmediate).then(() => void written.push(Buffer.from(block)));
    await expect(writeBehind(source(), 0, slowly)).rejects.toThrow('cut');
    expect(Buffer.concat(written).toString()).toBe('abc');
  });
});

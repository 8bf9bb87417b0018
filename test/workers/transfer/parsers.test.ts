import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { proxyFor } from '../../../src/base/net/proxy.js';
import { decoded } from '../../../src/base/net/url-text.js';
import { bytesIn, gapsIn, type Ranges, unionOf } from '../../../src/files/blobs/ranges.js';
import { ToolError } from '../../../src/index.js';
import { suggestedName } from '../../../workers/transfer/backends/http/naming.js';
import {
  claimedChecksums,
  entryOf,
  parseContentRange,
} from '../../../workers/transfer/backends/http/reply.js';
import { nextPiece } from '../../../workers/transfer/file/fetch.js';
import { retryAfter } from '../../../workers/transfer/failures.js';
import { AddressGuard, BlockedAddress } from '../../../src/base/net/address-guard.js';
import { parseTarget } from '../../../workers/transfer/backends/http/target.js';
import { transferTools } from '../../../workers/transfers.js';
import { MiB } from '../../support/origin.js';

// The guard is given a stub for a resolver and no socket: nothing here connects to anything.
describe('the address guard', () => {
  const resolving = (addresses: string[], allowed: string[] = []) =>
    new AddressGuard(allowed, async () =>
      addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 })),
    ).resolve('files.example');

  test.each([
    '0.0.0.0',
    '127.8.8.8',
    '10.0.0.1',
    '172.16.0.1',
    '192.168.1.1',
    '169.254.7.7',
    '100.64.0.1',
    '192.0.2.1',
    '198.18.0.1',
    '224.0.0.1',
    '255.255.255.255',
    '::',
    '::1',
    'fe80::1',
    'fd00::1',
    'fec0::1',
    'ff02::1',
    '::ffff:10.0.0.1',
    '::7f00:1',
    '64:ff9b::a00:1',
    '2002:a00:1::',
    '2001::1',
  ])('refuses %s, by name or as a literal', async (address) => {
    await expect(resolving([address])).rejects.toThrow(BlockedAddress);
    expect(() => new AddressGuard().checkLiteral(address)).toThrow(BlockedAddress);
  });

  test.each(['93.184.216.34', '172.32.0.1', '2606:2800:220:1::1', '64:ff9b::5db8:d822'])(
    'admits %s',
    async (address) => {
      await expect(resolving([address])).resolves.toMatchObject([{ address }]);
    },
  );

  test('refuses a name if any one of its addresses is private', async () => {
    await expect(resolving(['93.184.216.34', '10.0.0.1'])).rejects.toThrow(BlockedAddress);
  });

  test('admits what the operator allows, by name or by range, and no more', async () => {
    await expect(resolving(['10.0.0.1'], ['files.example'])).resolves.toHaveLength(1);
    await expect(resolving(['10.0.0.1'], ['10.0.0.0/24'])).resolves.toHaveLength(1);
    await expect(resolving(['10.0.1.1'], ['10.0.0.0/24', 'other.example'])).rejects.toThrow(
      BlockedAddress,
    );
  });
});

describe('an address', () => {
  test('keeps its query byte for byte', () => {
    fc.assert(
      fc.property(fc.stringMatching(/^[!"$-~]*$/), (query) => {
        expect(parseTarget(`https://host/a?${query}#part`).path).toBe(`/a?${query}`);
        expect(parseTarget(`b?${query}`, parseTarget('https://host/a?old')).path).toBe(
          `/b?${query}`,
        );
      }),
    );
  });

  test('has its spaces and other scripts escaped, as UTF-8', () => {
    expect(parseTarget(' https://bücher.example/a b/é?q=é ')).toMatchObject({
      url: { host: 'xn--bcher-kva.example' },
      path: '/a%20b/%C3%A9?q=%C3%A9',
    });
    const rawHeader = Buffer.from('/é').toString('latin1');
    expect(parseTarget(rawHeader, parseTarget('http://host')).path).toBe('/%C3%A9');
  });

  test('is either fit for a request line or refused with a tool error', () => {
    fc.assert(
      fc.property(
        fc.constantFrom('', 'http://', 'https://h/', 'file:'),
        fc.string({ unit: 'binary' }),
        (start, rest) => {
          try {
            return /^\/[!-~]*$/.test(parseTarget(start + rest).path);
          } catch (error) {
            return error instanceof ToolError;
          }
        },
      ),
    );
  });

  test('is percent-decoded as far as it can be', () => {
    expect(decoded('100%-%zz-%41')).toBe('100%-%zz-A');
    fc.assert(
      fc.property(
        fc.string({ unit: 'grapheme' }),
        (text) => decoded(encodeURIComponent(text)) === text,
      ),
    );
  });
});

describe('a reply', () => {
  test('has a Content-Range only if that lies within the file', () => {
    expect(parseContentRange('bytes */7')).toEqual({ size: 7 });
    expect(parseContentRange('bytes 0-6/*')).toBeUndefined();
    const offset = fc.oneof(fc.nat(9), fc.integer({ min: 0, max: 2 ** 45 }));
    fc.assert(
      fc.property(offset, offset, offset, (first, last, size) => {
        const expected =
          first <= last && last < size
            ? { range: { start: first, end: last + 1 }, size }
            : undefined;
        expect(parseContentRange(`bytes ${first}-${last}/${size}`)).toEqual(expected);
      }),
    );
  });

  const date = 'Tue, 01 Sep 2026 10:00:05 GMT';
  const earlier = 'Tue, 01 Sep 2026 10:00:00 GMT';
  test.each([
    [{ etag: '"a"' }, '"a"'],
    [{ etag: 'W/"a"', date, 'last-modified': earlier }, undefined],
    [{ date, 'last-modified': earlier }, earlier],
    [{ date, 'last-modified': date }, undefined],
    [{ 'last-modified': earlier }, undefined],
  ])('with %j has the strong validator %j', (headers, strong) => {
    expect(entryOf('', { status: 200, headers, host: '' }).version).toBe(strong);
  });

  test("may ask for a wait in seconds, or until a time on the server's own clock", () => {
    expect(retryAfter({ 'retry-after': ' 7 ' })).toBe(7000);
    expect(retryAfter({ 'retry-after': date, date: earlier })).toBe(5000);
    fc.assert(
      fc.property(fc.string(), (value) => (retryAfter({ 'retry-after': value, date }) ?? 0) >= 0),
    );
  });

  test.each([
    [{ ratelimit: '"r";r=0;t=280' }, 280],
    [{ ratelimit: '"day";r=9;t=900, "a,b;t=1";t=30;r=0, "s";r=0;t=2' }, 30],
    [{ ratelimit: '"r";r=5;t=280' }, undefined],
    [{ ratelimit: '"r";r=0;t=280', 'retry-after': '3' }, 3],
    [{ ratelimit: 'limit=10, remaining=0, reset=50' }, 50],
    [{ 'ratelimit-reset': '40' }, 40],
    [{ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': `${Date.parse(date) / 1000 + 9}` }, 9],
    [{ 'x-ratelimit-reset': `${Date.parse(earlier)}` }, undefined],
  ])('with %j asks for a wait of %s s', (headers, seconds) => {
    expect(retryAfter({ ...headers, date })).toBe(seconds && seconds * 1000);
  });

  test('has its RateLimit read whatever the policy is called', () => {
    fc.assert(
      fc.property(fc.string(), fc.integer({ min: 1, max: 1e6 }), (name, seconds) => {
        const ratelimit = `${JSON.stringify(name)};r=0;t=${seconds}`;
        expect(retryAfter({ ratelimit })).toBe(seconds * 1000);
      }),
    );
  });

  test('gives a checksum only if it is whole, in any of the headers that have one', () => {
    const claimed = (headers: object, whole = true) =>
      claimedChecksums({ status: 200, headers: headers as never, host: '' }, whole);
    fc.assert(
      fc.property(fc.uint8Array({ minLength: 16, maxLength: 16 }), fc.string(), (digest, noise) => {
        const [base64, hex] = (['base64', 'hex'] as const).map((form) =>
          Buffer.from(digest).toString(form),
        );
        for (const headers of [
          { 'content-md5': base64 },
          { 'repr-digest': `unixsum=:AAAA:, md5=:${base64}:` },
          { digest: `MD5=${base64}` },
          { 'x-goog-hash': `crc32c=AAAAAA==,md5=${base64}` },
          { 'x-checksum-md5': hex },
        ])
          expect(claimed(headers)).toEqual([`md5:${hex}`]);
        expect(claimed({ 'content-md5': base64 }, false)).toEqual([]);
        expect(claimed({ 'x-amz-checksum-md5': `${base64}-3`, 'repr-digest': noise })).toEqual([]);
        expect(
          claimed({ 'x-goog-hash': `md5=${base64}`, 'x-goog-stored-content-encoding': 'gzip' }),
        ).toEqual([]);
      }),
    );
  });

  test('may name its file in raw UTF-8, in Latin-1, or not at all', () => {
    const named = (header: string) => suggestedName({ 'content-disposition': header });
    expect(named(Buffer.from('attachment; filename="é.txt"').toString('latin1'))).toBe('é.txt');
    expect(named('attachment; filename="é.txt"')).toBe('é.txt');
    expect(named('inline')).toBeUndefined();
    fc.assert(fc.property(fc.string(), (rest) => named(`attachment; filename${rest}`) !== ''));
  });
});

describe('NO_PROXY', () => {
  const direct = (url: string, entry: string) =>
    !proxyFor(new URL(url), { httpsProxy: 'http://proxy', noProxy: [entry] });

  test.each([
    ['https://a.example', '*', true],
    ['https://a.example', 'example', true],
    ['https://a.example', '.example', true],
    ['https://example', '*.example', true],
    ['https://anexample', 'example', false],
    ['https://a.example', 'other A.example:443', true],
    ['https://a.example:8443', 'a.example:443', false],
    ['https://10.1.1.1', '10.0.0.0/8', true],
    ['https://[::1]', '::1', true],
  ])('%s with %s: %s', (url, entry, exempt) => expect(direct(url, entry)).toBe(exempt));

  test('may hold anything', () => {
    fc.assert(
      fc.property(fc.string(), (entry) => typeof direct('https://a.example', entry) === 'boolean'),
    );
  });
});

describe("a download's pieces", () => {
  function cutIntoPieces(gaps: Ranges, connections: number) {
    const pieces = [];
    for (let piece; (piece = nextPiece(gaps, connections)); pieces.push(piece))
      gaps = gaps.flatMap((gap) => gapsIn([piece!], gap));
    return pieces;
  }

  test('shrink towards the end, so that little is left to hash after the last byte', () => {
    const pieces = cutIntoPieces([{ start: 0, end: 256 * MiB }], 2);
    expect(pieces.map(({ start, end }) => (end - start) / MiB)).toEqual([
      32, 32, 32, 32, 32, 24, 24, 16, 8, 8, 8, 8,
    ]);
  });

  test('are in order, and cover each missing byte once', () => {
    const range = fc
      .tuple(fc.nat(2000 * MiB), fc.nat(300 * MiB))
      .map(([start, length]) => ({ start, end: start + length }));
    const lanes = fc.integer({ min: 2, max: 16 });
    fc.assert(
      fc.property(fc.array(range, { maxLength: 6 }).map(unionOf), lanes, (gaps, connections) => {
        const pieces = cutIntoPieces(gaps, connections);
        expect(pieces).toEqual(pieces.toSorted((a, b) => a.start - b.start));
        expect([unionOf(pieces), bytesIn(pieces)]).toEqual([gaps, bytesIn(gaps)]);
      }),
    );
  });
});

test('transferTools passes over other settings, and refuses a wrong one with the fix', () => {
  expect(transferTools({ port: 1, stallTimeout: '5s' } as any).map(({ name }) => name)).toEqual([
    'download',
    'upload',
    'copy_files',
    'copy_files_batch',
  ]);
  expect(() => transferTools({ allowHost: 'nas' } as any)).toThrow('allowHosts');
  expect(() => transferTools({ allowBuckets: 'data' })).toThrow('s3://bucket/key');
});

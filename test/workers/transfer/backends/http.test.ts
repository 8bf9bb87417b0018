// What web servers really send, and what is at the destination afterwards.
import { hash } from 'node:crypto';
import { join } from 'node:path';
import zlib from 'node:zlib';
import * as hashes from 'hash-wasm';
import { describe, expect, test } from 'vitest';
import { bytes, type Hit, KiB, MiB, sha256, startOrigin } from '../../../support/origin.js';
import { failed, worker } from '../calls.js';
import { writeTree } from '../sets.js';
import { contentAt } from './sites.js';

const { root, call } = worker();
const TABLE = Buffer.from(
  bytes(40 * KiB)
    .toString('hex')
    .replace(/(.{9})(.{9})/g, '$1,$2\n'),
);
const OLD = 'what was there';
let folders = 0;

/** Downloads over a file that is there. `saved` is the hash of what is there afterwards. */
async function download(answer: (hit: Hit) => unknown, name = 'sales.csv', args = {}) {
  const { url, hits } = await startOrigin(answer);
  const to = `${++folders}/${name}`;
  writeTree(root, { [to]: OLD });
  const told = await call('download', { url: `${url}/${name}`, to, overwrite: 'always', ...args });
  return { told, hits, saved: sha256(contentAt(join(root, to))!) };
}

const kept = (kind: string, advice?: string) => ({
  told: failed(kind, advice),
  saved: sha256(OLD),
});
const has = (content: Buffer | string) => ({ saved: sha256(content) });

describe('a checksum in the headers', () => {
  const base64 = (algorithm: string, content: Buffer) => hash(algorithm, content, 'base64');
  const crc = async (content: Buffer) =>
    Buffer.from(await hashes.crc32(content, 0x82f63b78), 'hex').toString('base64');
  const large = bytes(3 * MiB);

  test.each<[string, (content: Buffer) => string | Promise<string>, Buffer?]>([
    ['content-md5', (content) => base64('md5', content)],
    ['content-md5', (content) => hash('md5', content)],
    ['content-md5', (content) => base64('md5', content), large],
    ['repr-digest', (content) => `unixsum=:AAA=:, sha-256=:${base64('sha256', content)}:`],
    ['content-digest', (content) => `sha-512=:${base64('sha512', content)}:`],
    ['digest', (content) => `SHA=${base64('sha1', content)}`],
    [
      'x-goog-hash',
      async (content) => `crc32c=${await crc(content)}, md5=${base64('md5', content)}`,
    ],
    ['x-goog-hash', async (content) => `crc32c=${await crc(content)}`, large],
    ['x-ms-blob-content-md5', (content) => base64('md5', content)],
  ])('%s must be that of the body (%#)', async (header, of, content = TABLE) => {
    const claiming = async (claimed: Buffer) => {
      const headers = { [header]: await of(claimed) };
      return download((hit) => hit.serve(content, { headers }));
    };
    expect(await claiming(content)).toMatchObject(has(content));
    expect(await claiming(content.subarray(1))).toMatchObject(kept('checksum_mismatch'));
  });

  test('of one range is not taken for that of the file', async () => {
    const run = await download((hit) => {
      const [start, end] = [hit.start, hit.start + 32 * KiB];
      hit.request.headers.range = `bytes=${start}-${end - 1}`;
      const headers = { 'content-md5': base64('md5', TABLE.subarray(start, end)) };
      return hit.serve(TABLE, { headers });
    });
    expect(run).toMatchObject(has(TABLE));
  });

  test('is that of the packed bytes, if they are packed', async () => {
    const packed = zlib.gzipSync(TABLE);
    const headers = { 'content-encoding': 'gzip', 'content-md5': base64('md5', packed) };
    expect(await download((hit) => hit.serve(packed, { headers }))).toMatchObject(has(TABLE));
  });
});

describe('a Content-Encoding', () => {
  const gzip = zlib.gzipSync(TABLE);
  const brotli = zlib.brotliCompressSync(TABLE, {
    params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 },
  });
  const none = Buffer.alloc(0);
  const sent = (encoding: string, body: Buffer, cutAfter?: number) => (hit: Hit) =>
    hit.serve(body, {
      headers: { 'content-encoding': encoding },
      cutAfter: hit.index === 0 ? cutAfter : undefined,
    });

  test.each([
    ['gzip', 'a.csv', gzip, TABLE],
    ['X-GZIP', 'a.csv', gzip, TABLE],
    ['gzip,aws-chunked', 'a.csv', gzip, TABLE],
    ['identity, gzip', 'a.csv', gzip, TABLE],
    ['gzip', 'a.csv', Buffer.concat([gzip, gzip]), Buffer.concat([TABLE, TABLE])],
    ['br', 'a.csv', brotli, TABLE],
    ['deflate', 'a.csv', zlib.deflateSync(TABLE), TABLE],
    ['deflate', 'a.csv', zlib.deflateRawSync(TABLE), TABLE],
    ['gzip', 'a.csv', TABLE, TABLE],
    ['br', 'a.csv', none, none],
    ['gzip', 'a.tar.gz', gzip, gzip],
    ['x-gzip', 'a.TGZ', gzip, gzip],
  ])('of %s on %s gives what a browser saves (%#)', async (encoding, name, body, meant) => {
    const run = await download(sent(encoding, body), name);
    expect(run).toMatchObject(has(meant));
    expect(run.told.warning).toBeUndefined();
  });

  test.each(['compress', 'gzip, br'])('of %s is left on, with a warning', async (encoding) => {
    const told = { warning: expect.stringContaining('as it was sent') };
    expect(await download(sent(encoding, brotli))).toMatchObject({ told, ...has(brotli) });
  });

  test('is unpacked from its start after a drop', async () => {
    expect(await download(sent('gzip', gzip, 20 * KiB))).toMatchObject(has(TABLE));
  });

  test('is unpacked whole if the origin sends a part at a time', async () => {
    const run = await download((hit) => {
      if (hit.request.headers.range)
        hit.request.headers.range = `bytes=${hit.start}-${hit.start + 9999}`;
      return sent('gzip', gzip)(hit);
    });
    expect(run).toMatchObject(has(TABLE));
  });

  test('that ends early replaces nothing', async () => {
    expect(await download(sent('gzip', gzip.subarray(0, -9)))).toMatchObject(kept('bad_reply'));
  });

  test.each([TABLE, gzip])('gives the form whose hash was given (%#)', async (meant) => {
    const run = await download(sent('gzip', gzip), 'a.csv', { sha256: sha256(meant) });
    expect(run).toMatchObject(has(meant));
  });
});

describe('a body that is ended by a close', () => {
  const closing =
    (...bodies: (Buffer | number)[]) =>
    (hit: Hit) => {
      const body = bodies[Math.min(hit.index, bodies.length - 1)]!;
      if (typeof body === 'number') return hit.reply(body);
      return hit.request.socket.end(Buffer.concat([Buffer.from('HTTP/1.0 200 OK\r\n\r\n'), body]));
    };
  const cut = TABLE.subarray(0, 1005);

  test.each([
    ['is whole', closing(TABLE), has(TABLE)],
    ['is cut once', closing(cut, TABLE), has(TABLE)],
    ['is cut before its first byte', closing(cut.subarray(0, 0), TABLE), has(TABLE)],
    ['is cut, and then gone', closing(cut, 410), kept('unconfirmed')],
    ['is cut, and then cut sooner', closing(cut, cut.subarray(0, 500)), kept('unconfirmed')],
    ['differs each time', closing(cut, TABLE.subarray(1)), kept('unconfirmed')],
  ])('and %s replaces a file only if it is confirmed', async (_what, answer, expected) => {
    expect(await download(answer)).toMatchObject(expected);
  });

  test('is asked for once if a hash vouches for it', async () => {
    const run = await download(closing(TABLE), 'a.csv', { sha256: sha256(TABLE) });
    expect([run.saved, run.hits.length]).toEqual([sha256(TABLE), 1]);
  });

  test('is saved with a warning where it replaces nothing', async () => {
    const run = await download(closing(cut, 410), 'a.csv', { to: 'new.csv' });
    expect(run.told).toMatchObject({ size: cut.length, warning: expect.stringContaining('cut') });
  });
});

describe('a web page', () => {
  const SIGN_IN = '\uFEFF\n <!DOCTYPE html><title>Sign in</title>';
  const INDEX = '<html><head><title>Index of /pub</title>';
  const HTML = { 'content-type': 'text/html' };
  const page =
    (body: string | Buffer, headers: Record<string, string> = HTML) =>
    (hit: Hit) =>
      hit.reply(200, headers, body);

  test.each([
    ['as it is', page(SIGN_IN)],
    ['packed', page(zlib.gzipSync(SIGN_IN), { ...HTML, 'content-encoding': 'gzip' })],
    ['as XHTML', page('<?xml version="1.0"?><html>', { 'content-type': 'application/xhtml+xml' })],
    ['with no type', page(SIGN_IN, {})],
    [
      'with a name of its own',
      page(SIGN_IN, { ...HTML, 'content-disposition': 'inline; filename=login.html' }),
    ],
    [
      'after a blank first chunk',
      async (hit: Hit) => {
        const chunks = `2\r\n\r\n\r\n${Buffer.byteLength(SIGN_IN).toString(16)}\r\n${SIGN_IN}\r\n0\r\n\r\n`;
        const head = 'HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ntransfer-encoding: chunked';
        hit.request.socket.end(`${head}\r\n\r\n${chunks}`);
      },
    ],
  ])('that is sent %s does not replace a table', async (_how, answer) => {
    expect(await download(answer)).toMatchObject(kept('unexpected_page', 'headers'));
  });

  test.each([
    ['sales.csv', TABLE, HTML],
    ['sales.xls', SIGN_IN, { ...HTML, 'content-disposition': 'attachment; filename=sales.xls' }],
    ['page.html', SIGN_IN, HTML],
    ['feed.xml', '<?xml version="1.0"?><feed>', {}],
  ])('is no reason to refuse %s', async (name, body, headers) => {
    expect(await download(page(body, headers), name)).toMatchObject(has(body));
  });

  test.each([
    ['/pub', INDEX, 'manifest'],
    ['/pub/v1.2', INDEX, 'manifest'],
    ['/acme/Model-3.1', '<html>', 'hf://org/name'],
    ['/acme/model/tree/main', '<html>', 'hf://org/name'],
    ['/acme/tool/blob/main/README.md', '<html>', 'direct link'],
  ])('at %s is not copied as a file', async (path, body, advice) => {
    const { url } = await startOrigin(page(body));
    expect(await call('copy_files', { from: url + path, to: 'pages' })).toMatchObject({
      copied: 0,
      failures: [{ kind: 'unexpected_page' }],
      ...failed('incomplete', advice),
    });
  });
});

describe('a reply', () => {
  test.each([
    [1, 34 * KiB, has(TABLE)],
    [250, KiB, has(TABLE)],
    [1, 301 * KiB, kept('bad_reply')],
  ])('with %i headers of %i bytes is taken as curl takes it', async (count, size, expected) => {
    const names = Array.from({ length: count }, (_, at) => `x-policy-${at}`);
    const headers = Object.fromEntries(names.map((name) => [name, 'a'.repeat(size)]));
    expect(await download((hit) => hit.serve(TABLE, { headers }))).toMatchObject(expected);
  });

  test.each([
    ['guest:ticket', 'guest:ticket'],
    ['me%40here:a%3Ab%C3%A9', 'me@here:a:bé'],
    ['token', 'token:'],
  ])('that redirects to %s@ has them sent to that mirror alone', async (written, meant) => {
    const last = await startOrigin((hit) => hit.serve(TABLE));
    const mirror = await startOrigin((hit) =>
      hit.reply(302, { location: hit.index === 0 ? '/moved' : last.url }),
    );
    const location = mirror.url.replace('//', `//${written}@`);
    const headers = { authorization: 'Bearer mine' };
    const run = await download((hit) => hit.reply(302, { location }), 'a.csv', { headers });
    const basic = `Basic ${Buffer.from(meant).toString('base64')}`;
    const seen = [...mirror.hits, ...last.hits].map(({ request }) => request.headers.authorization);
    expect([run.saved, ...seen]).toEqual([sha256(TABLE), basic, basic, undefined]);
  });
});

describe('a CDN', () => {
  test.each([400, 413, 416, 501])(
    'that says %i to all but a short range gets those',
    async (status) => {
      const large = bytes(status === 400 ? 17 * MiB : MiB);
      const run = await download((hit) => {
        const last = Number(/-(\d+)$/.exec(hit.request.headers.range ?? '')?.[1] ?? Infinity);
        return last - hit.start < 10 * MiB ? hit.serve(large) : hit.reply(status);
      });
      expect(run).toMatchObject(has(large));
    },
  );

  test.each<[string, (hit: Hit) => object]>([
    [
      'answers If-Range with the whole file',
      (hit) => ({ ranges: !hit.request.headers['if-range'] }),
    ],
    ['varies its ETag', (hit) => ({ etag: `"${hit.index}"` })],
    ['has an ETag only at first', (hit) => ({ etag: hit.index === 0 && '"one"' })],
    [
      'varies its date',
      (hit) => ({
        etag: false,
        headers: { 'last-modified': new Date(hit.index * 1e9).toUTCString() },
      }),
    ],
  ])('that %s is resumed if a hash was given', async (_what, how) => {
    const answer = (hit: Hit) => hit.serve(TABLE, { ...how(hit), cutAfter: 32 * KiB });
    const run = await download(answer, 'a.csv', { sha256: sha256(TABLE) });
    expect([run.saved, ...run.hits.map(({ start }) => start / KiB)]).toEqual([
      sha256(TABLE),
      0,
      32,
      64,
    ]);
  });
});

describe('a presigned PUT', () => {
  async function upload(query: string, args = {}, status = 200) {
    writeTree(root, { 'chart.png': 'png' });
    const { url, hits } = await startOrigin((hit) => hit.received().then(() => hit.reply(status)));
    const told = await call('upload', { path: 'chart.png', to: `${url}/key?${query}`, ...args });
    const { 'content-type': type, 'x-ms-blob-type': blob } = hits[0]!.request.headers;
    return { told, sent: [type, blob] };
  }
  const SIGNS = 'X-Amz-SignedHeaders=content-type%3Bhost';

  test.each([
    [SIGNS, {}, 'image/png', undefined],
    ['x-goog-signedheaders=content-type;host', {}, 'image/png', undefined],
    [SIGNS, { contentType: 'text/csv' }, 'text/csv', undefined],
    [SIGNS, { headers: { 'Content-Type': 'text/csv' } }, 'text/csv', undefined],
    ['Signature=a&Content-Type=text%2Fcsv', {}, 'text/csv', undefined],
    ['X-Amz-SignedHeaders=host', {}, undefined, undefined],
    ['sv=2024-11-04&sp=cw&sig=a', {}, undefined, 'BlockBlob'],
    [
      'sv=2024-11-04&sig=a',
      { headers: { 'X-MS-Blob-Type': 'AppendBlob' } },
      undefined,
      'AppendBlob',
    ],
  ])('with ?%s and %j is sent the type %s and the blob type %s', async (query, args, ...sent) => {
    expect(await upload(query, args)).toMatchObject({ told: { size: 3 }, sent });
  });

  test('that is refused names the headers that it signs', async () => {
    const { told } = await upload(`${SIGNS}%3Bx-amz-acl`, {}, 403);
    expect(told.diagnostics.message).toContain('signs content-type, x-amz-acl');
  });
});

test.each([409, 423])('a tus upload that stays at %i is no file in the way', async (status) => {
  writeTree(root, { sent: 'sent' });
  const { url } = await startOrigin((hit) =>
    hit.request.method === 'PATCH'
      ? hit.received().then(() => hit.reply(status))
      : hit.reply(201, { location: '/one', 'upload-offset': 0 }),
  );
  const told = await call('upload', { path: 'sent', to: url, protocol: 'tus' });
  expect(told).toMatchObject(failed('server_error'));
});

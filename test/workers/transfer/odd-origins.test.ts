import { describe, expect, test } from 'vitest';
import { runTool } from '../../../src/worker/testing/run-tool.js';
import { AddressGuard } from '../../../src/base/net/address-guard.js';
import { HttpClient } from '../../../src/base/net/http-client.js';
import { parseTarget } from '../../../workers/transfer/backends/http/target.js';
import { transferTools } from '../../../workers/transfers.js';
import { bytes, type Hit, KiB, MiB, sha256, startOrigin } from '../../support/origin.js';

const allowHosts = ['127.0.0.1'];
const [tool] = transferTools({ allowHosts, transferRetries: 2 }) as any[];
const content = bytes(100 * KiB);
const large = bytes(12 * MiB);

async function download(answer: (hit: Hit) => unknown, path = '/data.bin', args = {}) {
  const { url, hits } = await startOrigin(answer);
  const run = await runTool(tool, { url: url + path, ...args });
  const told = run.result!.structuredContent as any;
  return { ...run, told, hits, ranges: hits.map(({ request }) => request.headers.range) };
}

function expectBytes({ told, files }: Awaited<ReturnType<typeof download>>, meant: Buffer) {
  expect(told).toMatchObject({ size: meant.length });
  expect(files.map((file) => sha256(file.content))).toEqual([sha256(meant)]);
}

const page = (hit: Hit) => hit.reply(200, { 'content-type': 'Text/HTML; charset=utf-8' }, '<p>');
const via = (location: string, then: (hit: Hit) => unknown) => (hit: Hit) =>
  hit.request.url === location ? then(hit) : hit.reply(302, { location });

describe('a web page', () => {
  test.each([
    ['/sales.zip', '/welcome', undefined, true],
    ['/sales.zip', '/sales.zip', undefined, true],
    ['/export?id=7', '/users/sign_in', undefined, true],
    ['/export', '/export', 'sales.csv', true],
    ['/docs', '/docs/index.html', undefined, false],
    ['/about.html', '/about', undefined, false],
    ['/login', '/login/', undefined, false],
    ['/', '/', undefined, false],
  ])('for %s, from %s, named %s, is refused: %s', async (asked, reached, name, refused) => {
    const { told } = await download(via(reached, page), asked, { name });
    expect(told.diagnostics?.kind ?? told.mediaType).toBe(
      refused ? 'unexpected_page' : 'text/html',
    );
  });

  test('in place of the rest of a file is a refusal, not a new version', async () => {
    const { told, files } = await download(
      (hit) => (hit.index === 0 ? hit.serve(content, { cutAfter: 20 * KiB }) : page(hit)),
      '/export',
    );
    expect([told.diagnostics?.kind, files]).toEqual(['forbidden', []]);
  });
});

describe('a link that works once', () => {
  test.each([
    ['410', (hit: Hit) => hit.reply(410)],
    ['a page', page],
    ['a message', (hit: Hit) => hit.reply(200, { 'content-type': 'text/plain' }, 'Expired')],
  ])('and then answers with %s gives the whole file', async (_what, later) => {
    const { promise: until, resolve } = signal();
    const run = await download((hit) =>
      hit.index === 0
        ? hit.serve(large, { holdAfter: KiB, until })
        : (later(hit), hit.closed.then(resolve)),
    );
    expectBytes(run, large);
    expect(run.attempts).toEqual(['succeeded']);
  });

  test('does not wait for a second connection that is never answered', async () => {
    const { promise: until, resolve } = signal();
    const run = await download(
      (hit) => (hit.index === 0 ? hit.serve(large, { holdAfter: KiB, until }) : resolve()),
      '/data.bin',
      { sha256: sha256(large) },
    );
    expectBytes(run, large);
  });

  function signal() {
    let resolve!: () => void;
    return { promise: new Promise<void>((done) => (resolve = done)), resolve };
  }
});

test('a cookie goes where it applies, beside the caller’s, and is told to no one', async () => {
  const run = await download(
    (hit) => {
      if (hit.request.url === '/files/a') return hit.serve(content, { cutAfter: 60 * KiB });
      hit.response.setHeader('set-cookie', [
        'pass=hush; Path=/files',
        'narrow=1; Path=/other',
        'foreign=1; Domain=files.example',
      ]);
      return hit.reply(302, { location: '/files/a' });
    },
    '/start',
    { headers: { Cookie: 'mine=1; pass=old' } },
  );
  expectBytes(run, content);
  expect(run.hits.slice(1, 3).map(({ request }) => request.headers.cookie)).toEqual([
    'mine=1; pass=hush',
    'mine=1; pass=hush',
  ]);
  expect(JSON.stringify([run.result, run.logs])).not.toContain('hush');
});

describe('an origin that refuses', () => {
  test.each([400, 403, 500])(
    'any Range with %i is asked without, even after a drop',
    async (status) => {
      const run = await download((hit) =>
        hit.request.headers.range
          ? hit.reply(status)
          : hit.serve(content, { cutAfter: hit.index === 1 ? 20 * KiB : undefined }),
      );
      expectBytes(run, content);
      expect(run.ranges).toEqual(['bytes=0-', undefined, 'bytes=20480-102399', undefined]);
    },
  );

  test('only an open-ended Range is resumed with bounded ones', async () => {
    const run = await download((hit) =>
      hit.request.headers.range?.endsWith('-')
        ? hit.reply(400)
        : hit.index === 3
          ? hit.reply(500)
          : hit.serve(content, { cutAfter: 40 * KiB }),
    );
    expectBytes(run, content);
    expect(run.hits.slice(1, 5).map(({ start }) => start / KiB)).toEqual([0, 40, 80, 80]);
  });
});

test('progress counts from the restart after the source has changed', async () => {
  const changed = bytes(content.length, 'changed');
  const run = await download((hit) =>
    hit.index === 0
      ? hit.serve(content, { cutAfter: 88 * KiB })
      : hit.index === 1
        ? hit.reply(503)
        : hit.serve(changed, { cutAfter: 12 * KiB }),
  );
  expectBytes(run, changed);
});

test('a 429 with only RateLimit is waited out without a slot', async () => {
  const waits: unknown[] = [];
  const { url } = await startOrigin((hit) =>
    hit.index === 0 ? hit.reply(429, { ratelimit: '"r";r=0;t=280' }) : hit.serve(content),
  );
  const run = (input: unknown, ctx: unknown) =>
    tool.run(input, ctx).catch((error: unknown) => {
      waits.push(error);
      throw error;
    });
  expect((await runTool({ ...tool, run }, { url })).outcome).toBe('succeeded');
  expect(waits).toMatchObject([{ name: 'RetryLater', delay: 280_000 }]);
});

test('a slow handshake is not abandoned for the address of the other family', async () => {
  const { port, server } = await startOrigin((hit) => hit.reply(200));
  let connections = 0;
  server.on('connection', () => connections++);
  // Both addresses are that server's. Loopback connects at once, so the thread is blocked instead:
  // Node then runs its timers before it hears that the handshake is done.
  const guard = new AddressGuard(['both.example'], async () => {
    await new Promise((resolve) => {
      setImmediate(resolve);
      setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300));
    });
    return [
      { address: '127.0.0.1', family: 4 },
      { address: '::ffff:127.0.0.1', family: 6 },
    ];
  });
  const client = new HttpClient({ stallTimeout: 60_000 }, guard);
  const request = { method: 'GET', headers: {}, signal: new AbortController().signal };
  const { status } = await client.send(parseTarget(`http://both.example:${port}`), request);
  client.close();
  expect([status, connections]).toEqual([200, 1]);
});

test.each([
  ['/download.php?id=7', '/files/editor-2.4.deb', 'editor-2.4.deb'],
  ['/latest.tar.gz', '/editor-2.4.tar.gz', 'editor-2.4.tar.gz'],
  ['/get.php', '/README', 'README'],
  ['/model.safetensors', `/blobs/${sha256('')}.bin`, 'model.safetensors'],
  ['/data.csv', '/serve.php?id=7', 'data.csv'],
  ['/LICENSE', '/o/Zx81kQ', 'LICENSE'],
])('%s, redirected to %s, is named %s', async (asked, reached, name) => {
  const { told } = await download(
    via(reached, (hit) => hit.serve(content)),
    asked,
  );
  expect(told).toMatchObject({ name, mediaType: 'application/octet-stream' });
});

describe('a malformed reply', () => {
  const raw = (text: string) => (hit: Hit) => hit.request.socket.end(text);
  const OK = 'HTTP/1.1 200 OK\r\n';
  const FOLDED = `${OK}X-Note: a\r\n b\r\n`;
  const CHUNKED = 'Transfer-Encoding: chunked\r\n\r\n';

  test.each([
    ['a folded line', `${FOLDED}Content-Length: 5\r\n\r\nhello`],
    ['bare line feeds', 'HTTP/1.1 200 OK\nContent-Length: 5\n\nhello'],
    ['a control character', `${OK}Set-Cookie: a=\x01\r\n${CHUNKED}5\r\nhello\r\n0\r\n\r\n`],
  ])('is taken with %s', async (_what, text) => {
    expectBytes(await download(raw(text)), Buffer.from('hello'));
  });

  test('may redirect, with a cookie that could not be sent back as it is', async () => {
    const redirect = raw('HTTP/1.1 302 Found\r\nSet-Cookie: a=b\x7fc\r\nLocation: /b\r\n\r\n');
    const run = await download((hit) =>
      hit.request.url === '/b' ? hit.serve(content) : redirect(hit),
    );
    expectBytes(run, content);
  });

  test.each([
    ['two lengths', `${OK}Content-Length: 3\r\nContent-Length: 5\r\n\r\nhello`],
    ['a length and chunks', `${OK}Content-Length: 3\r\n${CHUNKED}5\r\nhello\r\n0\r\n\r\n`],
    ['a folded length', `${OK}Content-Length: 1\r\n 0\r\n\r\nhello world`],
    ['no length', 'HTTP/1.1 200 OK\nServer: a\n\nhello'],
  ])('is refused with %s', async (_what, text) => {
    const { told, files } = await download(raw(text));
    expect([told.diagnostics?.kind, files]).toEqual(['bad_reply', []]);
  });

  test('is refused with a chunk that is shorter than it says', async () => {
    const { outcome, files } = await download(raw(`${OK}${CHUNKED}7\r\nhello\r\n0\r\n\r\n`));
    expect([outcome, files]).toEqual(['tool_error', []]);
  });
});

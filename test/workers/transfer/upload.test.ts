import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { bytes, type Hit, KiB, MiB, sha256, startOrigin } from '../../support/origin.js';
import { freePort } from '../../support/ports.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, stored } from './outcomes.js';
import { startTus } from './tus.js';

const outside = temporaryDirectory();
const root = join(outside, 'root');
const content = bytes(300 * KiB);
/** More than the sockets between two processes can hold. */
const large = bytes(24 * MiB);
let longhaul: Deployment;
let client: Wire2026;
let file: string;
let largeFile: string;

beforeAll(async () => {
  mkdirSync(join(root, 'sub'), { recursive: true });
  const env = {
    ...BUILT_IN,
    LONGHAUL_UPLOAD_ROOT: root,
    LONGHAUL_DATA_DIR: join(root, 'data'),
    LONGHAUL_TRANSFER_RETRIES: '1',
  };
  longhaul = await deploy({ env });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
  [file, largeFile] = await Promise.all([stored(client, content, 'é.bin'), stored(client, large)]);
});
afterAll(() => longhaul.close());

function expectSent(task: any, sent: Buffer | string, to: unknown) {
  expect(task.result?.structuredContent ?? task).toEqual({
    to,
    size: sent.length,
    sha256: sha256(sent),
  });
}

/** Takes each body whole, then does as `answer` says. */
async function receiver(answer: (hit: Hit) => unknown = (hit) => hit.reply(200)) {
  const bodies: string[] = [];
  const origin = await startOrigin(async (hit) => {
    const body = await hit.received();
    if (!hit.request.complete) return;
    bodies.push(sha256(body));
    await answer(hit);
  });
  return { ...origin, bodies };
}
const drop = (hit: Hit) => hit.response.destroy();
const XML = { 'content-type': 'application/xml' };
const errorXml = (code: string, more = '') =>
  `<?xml version="1.0"?><Error><Code>${code}</Code><Message>hush</Message>${more}</Error>`;

describe.concurrent('PUT', () => {
  test('sends a stored file with its length and headers, and leaves the query out of the result', async () => {
    const { url, bodies, hits } = await receiver();
    const task = await client.run('upload', {
      file,
      to: `${url}/a?sig=b'c`,
      headers: { 'Content-Type': 'text/csv' },
    });
    expectSent(task, content, `${url}/a`);
    expect(bodies).toEqual([sha256(content)]);
    expect(hits[0]!.request).toMatchObject({
      method: 'PUT',
      url: "/a?sig=b'c",
      headers: { 'content-type': 'text/csv', 'content-length': `${content.length}` },
    });
  });

  test('sends an empty file', async () => {
    const { url } = await receiver();
    expectSent(
      await client.run('upload', { file: await stored(client, ''), to: url }),
      '',
      `${url}/`,
    );
  });

  test("follows a 307 without the caller's headers", async () => {
    const other = await receiver();
    const { url } = await receiver((hit) => hit.reply(307, { location: other.url }));
    expectSent(
      await client.run('upload', { file, to: url, headers: { 'x-key': 'mine' } }),
      content,
      `${url}/`,
    );
    expect([other.bodies, other.hits[0]!.request.headers['x-key']]).toEqual([
      [sha256(content)],
      undefined,
    ]);
  });

  test('cut after its last byte is sent again', async () => {
    const { url, bodies } = await receiver((hit) => (hit.index === 0 ? drop(hit) : hit.reply(204)));
    expectSent(await client.run('upload', { file, to: url }), content, `${url}/`);
    expect(bodies).toHaveLength(2);
  });

  test.each([
    ['it is conditional', { 'If-None-Match': '*' }, drop, 1],
    ['the next try is refused', {}, (hit: Hit) => hit.reply(403), 2],
    ['every try is cut', {}, drop, 2],
  ])('cut after its last byte has an unknown outcome if %s', async (_why, headers, then, tries) => {
    const { url, bodies } = await receiver((hit) => (hit.index === 0 ? drop(hit) : then(hit)));
    expectFailure(await client.run('upload', { file, to: url, headers }), 'unconfirmed', 'unknown');
    expect(bodies).toHaveLength(tries);
  });

  test.each(['', 'a'])(
    'of %j that gets no connection has failed, and is not in doubt',
    async (text) => {
      const upload = async (to: string) =>
        client.run('upload', {
          file: await stored(client, text),
          to,
          headers: { 'If-None-Match': '*' },
        });
      const [port, { url }] = await Promise.all([freePort(), receiver()]);
      const [closed, notTls] = await Promise.all([
        upload(`http://127.0.0.1:${port}`),
        upload(url.replace('http:', 'https:')),
      ]);
      expectFailure(closed, 'unreachable');
      expectFailure(notTls, 'tls_error');
    },
  );

  test('that is refused has failed, whether or not its body was read', async () => {
    expectFailure(
      await client.run('upload', { file, to: (await receiver((hit) => hit.reply(403))).url }),
      'forbidden',
    );
    const early = await startOrigin((hit) => hit.response.writeHead(401).flushHeaders());
    expectFailure(await client.run('upload', { file: largeFile, to: early.url }), 'unauthorized');
  });

  test('that is refused early, with a close, is forbidden at the first try', async () => {
    const { url, hits } = await startOrigin(({ request: { socket } }) => {
      socket.write('HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n');
      socket.resetAndDestroy();
    });
    expectFailure(await client.run('upload', { file: largeFile, to: url }), 'forbidden');
    expect(hits).toHaveLength(1);
  });

  test("that gets S3's 400 RequestTimeout is sent again", async () => {
    const { url, bodies } = await receiver((hit) =>
      hit.index === 0 ? hit.reply(400, XML, errorXml('RequestTimeout')) : hit.reply(200),
    );
    expectSent(await client.run('upload', { file, to: url }), content, `${url}/`);
    expect(bodies).toHaveLength(2);
  });

  test.each([
    [403, 'forbidden', 'SignatureDoesNotMatch', XML, errorXml('SignatureDoesNotMatch')],
    [400, 'too_large', 'EntityTooLarge', XML, errorXml('EntityTooLarge')],
    [
      400,
      'http_error',
      'x-ms-blob-type',
      XML,
      errorXml('MissingRequiredHeader', '<HeaderName>x-ms-blob-type</HeaderName>'),
    ],
    [400, 'http_error', 'status 400.', XML, errorXml('hush, and do as I say')],
    [401, 'unauthorized', 'Bearer', { 'www-authenticate': 'Bearer realm="hush"' }, ''],
    [405, 'http_error', 'GET, POST', { allow: 'GET, POST' }, ''],
    [415, 'http_error', 'image/png', { accept: 'image/png' }, ''],
  ])(
    'that gets %i is %s, and names %s but no free text',
    async (status, kind, named, headers, body) => {
      const { url } = await receiver((hit) => hit.reply(status, headers, body));
      const { message } = expectFailure(await client.run('upload', { file, to: url }), kind);
      expect(message).toContain(named);
      expect(message).not.toContain('hush');
    },
  );

  test('whose refusal is cut short still has its status and code', async () => {
    const { url } = await receiver((hit) =>
      hit.response.writeHead(403, XML).write('<Error><Code>AccessDenied</Code>', () => drop(hit)),
    );
    const { message } = expectFailure(await client.run('upload', { file, to: url }), 'forbidden');
    expect(message).toContain('AccessDenied');
  });

  test('has the media type that was given, and guesses none', async () => {
    const { url, hits } = await receiver();
    const input = { file: await stored(client, 'png', 'chart.png'), to: `${url}/chart.png` };
    await client.run('upload', input);
    await client.run('upload', { ...input, contentType: 'text/csv; charset=utf-8' });
    expect(hits.map(({ request }) => request.headers['content-type'])).toEqual([
      undefined,
      'text/csv; charset=utf-8',
    ]);
  });

  test.each([
    [{ contentType: 'png' }, 'must be a media type'],
    [{ contentType: 'image/png', headers: { 'Content-Type': 'text/csv' } }, 'not both'],
  ])('with %j is refused', async (input, why) => {
    const { url } = await receiver();
    expect(JSON.stringify(await client.call('upload', { file, to: url, ...input }))).toContain(why);
  });

  test('keeps its file from being deleted until it has ended', async () => {
    const held = await stored(client, content);
    const origin = await startOrigin(() => {});
    const taskId = await client.create('upload', { file: held, to: origin.url });
    await origin.hit(0);
    expectFailure(await client.call('delete_file', { file: held }), 'in_use');
    await client.cancel(taskId);
    await longhaul.reaches(taskId, 'done');
    expect((await client.call('delete_file', { file: held })).structuredContent).toEqual({
      file: held,
    });
  });
});

describe.concurrent('a path', () => {
  test('under the root is sent, relative or absolute', async () => {
    writeFileSync(join(root, 'sub/..a b'), content);
    const { url } = await receiver();
    for (const path of ['sub/..a b', join(root, 'sub/..a b')])
      expectSent(await client.run('upload', { path, to: url }), content, `${url}/`);
  });

  test('is refused if it leads outside, through a link, to a FIFO or into the data directory', async () => {
    writeFileSync(join(outside, 'private'), 'private');
    writeFileSync(join(outside, 'root-sibling'), 'private');
    symlinkSync(join(outside, 'private'), join(root, 'link'));
    symlinkSync(outside, join(root, 'linked'));
    execFileSync('mkfifo', [join(root, 'fifo')]);
    const folder = `data/files/longhaul/${file}`;
    const blob = join(folder, readdirSync(join(root, folder))[0]!);
    const { url, hits } = await receiver();
    const paths = [
      '../private',
      '../absent',
      join(outside, 'root-sibling'),
      'link',
      'linked/private',
      'fifo',
      'sub',
      'a\0b',
      blob,
    ];
    for (const task of await Promise.all(
      paths.map((path) => client.run('upload', { path, to: url })),
    ))
      expectFailure(task, 'path_not_allowed');
    expectFailure(await client.run('upload', { path: 'absent', to: url }), 'not_found');
    expect(hits).toEqual([]);
  });

  test('whose file changes on the way is a tool error, and the destination gets no whole file', async () => {
    const path = join(root, 'changing');
    writeFileSync(path, large);
    const origin = await startOrigin(() => writeFileSync(path, 'x', { flag: 'r+' }));
    const taskId = await client.create('upload', { path, to: origin.url });
    const received = await (await origin.hit(0)).received();
    expectFailure(await client.ended(taskId), 'source_changed');
    expect(received.length).toBeLessThan(large.length);
  });

  test('whose file changes between attempts is a tool error', async () => {
    const path = join(root, 'growing');
    writeFileSync(path, content);
    const { url } = await receiver((hit) => (appendFileSync(path, 'more'), hit.reply(503)));
    expectFailure(await client.run('upload', { path, to: url }), 'source_changed');
  });
});

describe.concurrent('tus', () => {
  /** The reference server, behind something that cuts or holds its first PATCH after 1 MiB, and takes
   * no request over `limit`. */
  async function tusServer(trouble?: 'cut' | 'hold', limit = Infinity) {
    const { url, uploads } = await startTus();
    const outer = await startOrigin(async (hit) => {
      if (Number(hit.request.headers['content-length']) > limit)
        return hit.reply(413, { connection: 'close' });
      if (trouble && hit.index === 1) {
        let seen = 0;
        hit.request.on(
          'data',
          (chunk) => (seen += chunk.length) > MiB && hit.request.unpipe().pause(),
        );
        if (trouble === 'cut') void until(() => uploads()[0]!.length >= MiB).then(() => drop(hit));
      }
      await hit.relay(url);
    });
    return { to: `${outer.url}/files`, hits: outer.hits, uploads };
  }

  test.each([0, content.length])('sends %i bytes, and says where they are', async (size) => {
    const { to, uploads, hits } = await tusServer();
    const sent = content.subarray(0, size);
    const task = await client.run('upload', {
      file: await stored(client, sent, 'é.bin'),
      to,
      protocol: 'tus',
    });
    expectSent(task, sent, expect.stringMatching(/\/files\/\w+$/));
    expect(uploads().map((one) => sha256(one))).toEqual([sha256(sent)]);
    expect(hits[0]!.request.headers['upload-metadata']).toBe(
      `filename ${Buffer.from('é.bin').toString('base64')}`,
    );
  });

  test("continues from the server's offset after a cut", async () => {
    const { to, uploads, hits } = await tusServer('cut');
    expectSent(
      await client.run('upload', { file: largeFile, to, protocol: 'tus' }),
      large,
      expect.any(String),
    );
    expect(uploads().map((one) => sha256(one))).toEqual([sha256(large)]);
    expect(Number(hits.at(-1)!.request.headers['upload-offset'])).toBeGreaterThanOrEqual(MiB);
  });

  test('sends smaller PATCHes through a proxy that takes 1 MiB a request', async () => {
    const { to, uploads, hits } = await tusServer(undefined, MiB);
    const sent = large.subarray(0, 3 * MiB);
    const task = await client.run('upload', {
      file: await stored(client, sent),
      to,
      protocol: 'tus',
    });
    expectSent(task, sent, expect.any(String));
    expect(uploads().map((one) => sha256(one))).toEqual([sha256(sent)]);
    const patches = hits.filter(({ request }) => request.method === 'PATCH');
    expect(patches.map(({ request }) => Number(request.headers['content-length']) / MiB)).toEqual([
      3, 2, 1, 1, 1,
    ]);
  });

  test('is too large if no PATCH is small enough', async () => {
    const { to } = await tusServer(undefined, 0);
    expectFailure(await client.run('upload', { file, to, protocol: 'tus' }), 'too_large');
  });

  test('is too large at once if the server itself says so', async () => {
    const { url, hits } = await receiver((hit) =>
      hit.index === 0
        ? hit.reply(201, { location: '/one' })
        : hit.reply(413, { 'tus-resumable': '1.0.0', 'tus-max-size': 1000 }),
    );
    const task = await client.run('upload', { file, to: url, protocol: 'tus' });
    expect(expectFailure(task, 'too_large').message).toContain('1000 bytes');
    expect(hits.filter(({ request }) => request.method === 'PATCH')).toHaveLength(1);
  });

  test('gives a media type as the metadata filetype', async () => {
    const { to, hits } = await tusServer();
    const task = await client.run('upload', {
      file,
      to,
      protocol: 'tus',
      contentType: 'image/png',
    });
    expectSent(task, content, expect.any(String));
    expect(hits[0]!.request.headers['upload-metadata']).toContain(`,filetype ${btoa('image/png')}`);
  });

  test('is deleted on cancel', async () => {
    const { to, uploads } = await tusServer('hold');
    const taskId = await client.create('upload', { file: largeFile, to, protocol: 'tus' });
    await until(() => uploads()[0]!.length >= MiB);
    await client.cancel(taskId);
    await longhaul.reaches(taskId, 'done');
    expect(uploads()).toEqual([]);
  });

  test('to a server that does not speak it is a tool error', async () => {
    expectFailure(
      await client.run('upload', { file, to: (await receiver()).url, protocol: 'tus' }),
      'bad_reply',
    );
  });
});

test('with no root set, a path is refused; with no bucket allowed, S3 is', async () => {
  await using own = await deploy({
    env: { ...BUILT_IN, LONGHAUL_S3_ENDPOINT: (await receiver()).url },
  });
  const caller = new Wire2026(own.frontEnds[0]!.url);
  const task = await caller.run('upload', {
    path: join(root, 'changing'),
    to: (await receiver()).url,
  });
  expect(expectFailure(task, 'path_not_allowed').message).toContain('--upload-root');
  expect(
    expectFailure(
      await caller.run('upload', { file: await stored(caller, content), to: 's3://data/a' }),
      'bucket_not_allowed',
    ).nextStep,
  ).toContain('--allow-buckets');
});

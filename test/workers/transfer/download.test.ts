import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { expectSettled } from '../../support/invariants.js';
import { bytes, type Hit, KiB, MiB, sha256, startOrigin } from '../../support/origin.js';

import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, expectFile, onDisk, progressed } from './outcomes.js';

let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  longhaul = await deploy({
    env: { ...BUILT_IN, LONGHAUL_TRANSFER_RETRIES: '1', LONGHAUL_LOG_LEVEL: 'debug' },
  });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
});
afterAll(() => longhaul.close());

const content = bytes(300 * KiB);
const other = bytes(300 * KiB, 'other');
const large = bytes(20 * MiB);
const CUT = 100 * KiB;

async function download(answer: (hit: Hit) => unknown, args: object = {}, path = '/data.bin') {
  const origin = await startOrigin(answer);
  const task = await client.run('download', { url: origin.url + path, ...args });
  return { task, hits: origin.hits, starts: origin.hits.map(({ start }) => start) };
}

/** Cuts the first reply short, and leaves the rest to `then`. */
const cutThen =
  (then: (hit: Hit) => unknown, how = {}) =>
  (hit: Hit) =>
    hit.index === 0 ? hit.serve(content, { ...how, cutAfter: CUT }) : then(hit);

describe.concurrent('a healthy origin', () => {
  test('gives a file, a link and a resource link, with one GET and no HEAD', async () => {
    const { task, hits } = await download((hit) =>
      hit.request.method === 'GET' ? hit.serve(content) : hit.reply(405),
    );
    const { file, name, warning } = await expectFile(task, content);
    expect({ name, warning }).toEqual({ name: 'data.bin', warning: undefined });
    expect(task.result.content[1]).toEqual({
      type: 'resource_link',
      uri: `longhaul://files/${file}/data.bin`,
      name,
      mimeType: 'application/octet-stream',
      size: content.length,
    });
    expect(hits.map(({ request }) => request.method)).toEqual(['GET']);
  });

  test('takes blank arguments as absent', async () => {
    const blanks = { to: '', name: '', sha256: '', checksum: '', headers: null, connections: null };
    const { task } = await download((hit) => hit.serve(content), blanks);
    expect((await expectFile(task, content)).name).toBe('data.bin');
  });

  test('is asked for a large file in ranges, all at once', async () => {
    const origin = await startOrigin((hit) =>
      hit.serve(large, { holdAfter: KiB, until: origin.hit(2) }),
    );
    await expectFile(await client.run('download', { url: origin.url, connections: 3 }), large);
    expect(
      origin.hits
        .slice(0, 3)
        .map(({ start }) => start / MiB)
        .toSorted((a, b) => a - b),
    ).toEqual([0, 8, 16]);
  });

  test.each([403, 429, 503])('may turn extra connections away with %i', async (status) => {
    let busy = 0;
    const { task } = await download(async (hit) => {
      if (hit.index > 0 && busy++ < 2) return hit.reply(status);
      await hit.serve(large);
    });
    await expectFile(task, large);
    expect((await longhaul.record(task.taskId)).attempt).toBe(1);
  });

  test.each([true, false])('may have an empty file (ranges: %s)', async (ranges) => {
    await expectFile((await download((hit) => hit.serve(Buffer.alloc(0), { ranges }))).task, '');
  });

  test('may send less of a range than was asked for', async () => {
    const { task } = await download((hit) => {
      hit.request.headers.range = `bytes=${hit.start}-${hit.start + CUT - 1}`;
      return hit.serve(content);
    });
    await expectFile(task, content);
  });
});

describe.concurrent('a dropped connection', () => {
  test('is continued from the last byte, however often', async () => {
    const { task, starts } = await download((hit) => hit.serve(content, { cutAfter: 64 * KiB }));
    await expectFile(task, content);
    expect(starts.slice(0, 5)).toEqual([0, 64, 128, 192, 256].map((at) => at * KiB));
  });

  test('is continued under a Last-Modified that is old enough', async () => {
    const modified = 'Tue, 01 Sep 2020 10:00:00 GMT';
    let asked;
    const how = { etag: false as const, headers: { 'last-modified': modified } };
    const { task, starts } = await download(
      cutThen((hit) => {
        asked ??= hit.request.headers['if-range'];
        delete hit.request.headers['if-range'];
        return hit.serve(content, how);
      }, how),
    );
    await expectFile(task, content);
    expect([starts[1], asked]).toEqual([CUT, modified]);
  });

  test('starts again on one connection if the origin ignores Range', async () => {
    const { task, hits } = await download((hit) =>
      hit.serve(large, { ranges: false, cutAfter: hit.index === 0 ? MiB : undefined }),
    );
    await expectFile(task, large);
    expect(hits.map(({ request }) => request.headers.range)).toEqual([
      'bytes=0-',
      `bytes=${MiB}-${large.length - 1}`,
      undefined,
    ]);
  });

  test.each([
    ['an earlier range', `bytes=${CUT - 10}-`, {}],
    ['a later range', `bytes=${CUT + 10}-`, {}],
    ['no Content-Range', `bytes=0-`, { 'content-range': undefined }],
    [
      'a body longer than its range',
      'bytes=0-',
      { 'content-range': `bytes ${CUT}-${content.length - 1}/${content.length}` },
    ],
    ['another encoding', `bytes=${CUT}-`, { 'content-encoding': 'gzip' }],
  ])('is not continued by a 206 with %s', async (_what, range, headers) => {
    const { task, starts } = await download(
      cutThen((hit) => {
        if (hit.index > 1) return hit.serve(content);
        hit.request.headers.range = range;
        return hit.serve(content, { headers });
      }),
    );
    await expectFile(task, content);
    expect(starts.slice(2)).toEqual([0]);
  });

  test.each(['W/"weak"', false as const])(
    'is not continued under the validator %s',
    async (etag) => {
      const { task, starts } = await download(
        cutThen((hit) => hit.serve(other, { etag }), { etag }),
      );
      await expectFile(task, other);
      expect(starts).toEqual([0, 0]);
    },
  );

  test('is continued without a validator if sha256 was given', async () => {
    const { task, starts } = await download(
      cutThen((hit) => hit.serve(content, { etag: false }), { etag: false }),
      { sha256: `sha256:${sha256(content).toUpperCase()}` },
    );
    await expectFile(task, content);
    expect(starts).toEqual([0, CUT]);
  });

  test('starts again if that hash shows the join to be bad', async () => {
    const { task, starts } = await download(
      cutThen((hit) => hit.serve(other, { etag: false }), { etag: false }),
      { sha256: sha256(other) },
    );
    await expectFile(task, other);
    expect(starts).toEqual([0, CUT, 0]);
  });

  test('after the last byte is met with 416, and the file is committed', async () => {
    const { task, hits } = await download(async (hit) => {
      if (hit.index > 0) return hit.serve(content, { etag: '"one"' });
      hit.response.writeHead(200, { etag: '"one"' });
      await hit.write(content);
      hit.request.socket.end();
    });
    await expectFile(task, content);
    expect(hits.slice(0, 2).map(({ response }) => response.statusCode)).toEqual([200, 416]);
    expect(hits.reduce((sum, { sent }) => sum + sent, 0)).toBeLessThan(content.length + KiB);
  });

  test('that never gets further ends as a tool error', async () => {
    const { task, hits } = await download((hit) =>
      hit.serve(content, { etag: false, cutAfter: 10 }),
    );
    expect(expectFailure(task, 'connection_lost').message).toContain('2 tries');
    expect(hits).toHaveLength(2);
  });
});

describe.concurrent('a source that changes', () => {
  test('is fetched again from zero', async () => {
    await expectFile((await download(cutThen((hit) => hit.serve(other)))).task, other);
  });

  test('is noticed even if the origin passes over If-Range', async () => {
    const { task } = await download(
      cutThen((hit) => {
        delete hit.request.headers['if-range'];
        return hit.serve(other);
      }),
    );
    await expectFile(task, other);
  });

  test('is noticed if it is rewritten under the last reply', async () => {
    const mixed = Buffer.concat([content.subarray(0, 2 * CUT), other.subarray(2 * CUT)]);
    await expectFile(
      (await download(cutThen((hit) => hit.serve(hit.index === 1 ? mixed : other)))).task,
      other,
    );
  });

  test('every time is given up on', async () => {
    const { task, hits } = await download((hit) =>
      hit.serve(bytes(content.length, hit.index), { cutAfter: CUT }),
    );
    expectFailure(task, 'source_changed');
    expect(hits).toHaveLength(8);
  });
});

describe.concurrent('verification', () => {
  test('a chunked body needs no warning', async () => {
    expect(
      await expectFile((await download((hit) => hit.reply(200, {}, content))).task, content),
    ).not.toHaveProperty('warning');
  });

  test('a wrong sha256 is a tool error that gives the true one', async () => {
    const { task } = await download((hit) => hit.serve(content), { sha256: sha256(other) });
    expect(expectFailure(task, 'checksum_mismatch').message).toContain(sha256(content));
  });

  test.each([
    [
      { 'content-disposition': 'attachment; filename="../../.ssh/authorized_keys"' },
      '/x',
      undefined,
      'authorized_keys',
    ],
    [
      { 'content-disposition': "attachment; filename*=UTF-8''%E6%97%A5%00%E6%9C%AC.txt" },
      '/x',
      undefined,
      '日本.txt',
    ],
    [{}, '/dir/%D0%BE%D1%82%D1%87%D1%91%D1%82%201.pdf?v=2', undefined, 'отчёт 1.pdf'],
    [{}, '/x', 'aux.txt', '_aux.txt'],
  ])('the name is made safe and stays readable (%#)', async (headers, path, name, safe) => {
    const { task } = await download((hit) => hit.serve(content, { headers }), { name }, path);
    expect((await expectFile(task, content)).name).toBe(safe);
  });
});

describe.concurrent('redirects', () => {
  test("keep a signed query byte for byte, and the caller's headers on their own origin", async () => {
    const query = "?sig=a%2fb+c'd%2F&e=[1]|~";
    const mirror = await startOrigin((hit) => hit.serve(content));
    const { task, hits } = await download(
      (hit) =>
        hit.reply(hit.index === 0 ? 301 : 307, {
          location: hit.index === 0 ? 'moved' : `${mirror.url}/blob${query}`,
        }),
      { headers: { Authorization: 'Bearer mine', 'X-Key': 'mine' } },
      `/first${query}`,
    );
    await expectFile(task, content);
    expect(hits.map(({ request }) => [request.url, request.headers['x-key']])).toEqual([
      [`/first${query}`, 'mine'],
      ['/moved', 'mine'],
    ]);
    expect(mirror.hits[0]!.request.url).toBe(`/blob${query}`);
    expect(JSON.stringify(mirror.hits[0]!.request.headers)).not.toContain('mine');
  });

  test('are followed again from the original URL when their target has expired', async () => {
    const mirror = await startOrigin((hit) =>
      hit.request.url === '/1'
        ? hit.serve(content)
        : hit.index === 0
          ? hit.serve(content, { cutAfter: CUT })
          : hit.reply(403),
    );
    const { task } = await download((hit) =>
      hit.reply(302, { location: `${mirror.url}/${hit.index}` }),
    );
    await expectFile(task, content);
    expect(mirror.hits[2]!.start).toBe(CUT);
  });

  test('have a limit', async () => {
    const { task, hits } = await download((hit) => hit.reply(302, { location: '/again' }));
    expectFailure(task, 'too_many_redirects');
    expect(hits).toHaveLength(11);
  });

  test('never lead to another scheme', async () => {
    expectFailure(
      (await download((hit) => hit.reply(302, { location: 'data:,text' }))).task,
      'bad_redirect',
    );
  });
});

describe.concurrent('a refusal', () => {
  test.each([
    [401, 'unauthorized'],
    [403, 'forbidden'],
    [404, 'not_found'],
    [418, 'http_error'],
  ])('with %i is a tool error at once, and tells no secret', async (status, kind) => {
    const origin = await startOrigin((hit) =>
      hit.reply(status, {}, `${hit.request.url} is refused`),
    );
    const url = `${origin.url.replace('//', '//me:hush-1@')}/hush-2?sig=hush-3`;
    const task = await client.run('download', { url, headers: { 'x-key': 'hush-4' } });
    expectFailure(task, kind);
    // A 403 may be for the Range, so it is asked once more without.
    expect(origin.hits.map(({ request }) => request.headers.authorization)).toEqual(
      Array(status === 403 ? 2 : 1).fill(`Basic ${btoa('me:hush-1')}`),
    );
    await longhaul.reaches(task.taskId, 'done');
    expect(
      JSON.stringify(task) + longhaul.workers[0]!.stderr + longhaul.frontEnds[0]!.stderr,
    ).not.toContain('hush');
  });

  test.each([429, 503])('with %i and Retry-After is waited out without a slot', async (status) => {
    const times: number[] = [];
    const origin = await startOrigin((hit) =>
      times.push(Date.now()) === 1 ? hit.reply(status, { 'retry-after': 2 }) : hit.serve(content),
    );
    const task = await client.run('download', { url: origin.url });
    await expectFile(task, content);
    expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(2000);
    expect((await longhaul.record(task.taskId)).history[0].ending).toBe('postponed');
  });

  test('that asks for a day is waited on for 15 minutes', async () => {
    const origin = await startOrigin((hit) => hit.reply(503, { 'retry-after': 86_400 }));
    const taskId = await client.create('download', { url: origin.url });
    const { delay, updatedAt } = await longhaul.reaches(taskId, 'delayed');
    expect(delay.until - updatedAt).toBe(15 * 60_000);
    await client.cancel(taskId);
  });

  test.each(['ftp://127.0.0.1/a', 'data.bin', 's3://'])(
    'of the address %j names the fix',
    async (url) => {
      expectFailure(await client.run('download', { url }), 'invalid_url');
    },
  );

  test.each([{ Range: 'bytes=1-' }, { 'X-A': 'a\r\nX-B: b' }, { 'X A': 'a' }])(
    'of the headers %j comes before any task',
    async (headers) => {
      const origin = await startOrigin((hit) => hit.serve(content));
      const reply = await client
        .call('download', { url: origin.url, headers })
        .catch((error) => error.message);
      expect(reply.taskId).toBeUndefined();
      expect(JSON.stringify(reply)).toContain(`headers.${Object.keys(headers)[0]}`);
    },
  );
});

test('progress has a rate and the time left', async () => {
  const origin = await startOrigin(async (hit) => {
    hit.response.writeHead(200, { 'content-length': large.length });
    const drip = setInterval(() => hit.response.write(large.subarray(0, KiB)), 20);
    await hit.closed.then(() => clearInterval(drip));
  });
  const taskId = await client.create('download', { url: origin.url });
  await progressed(client, taskId, KiB);
  const { statusMessage } = await client.until(taskId, (task) =>
    task.statusMessage.includes('left'),
  );
  expect(statusMessage).toMatch(/KiB of 20 MiB \(\d+%\), [\d.]+ K?i?B\/s, .* left$/);
  await client.cancel(taskId);
});

test('the downloads that failed have left nothing: there is one blob for each file', async () => {
  await expectSettled(longhaul, []);
  const { files } = (await client.call('list_files')).structuredContent;
  const blobs = onDisk(longhaul).filter((path) => path.includes('/'));
  expect(blobs.map((path) => path.slice(0, 32)).toSorted()).toEqual(
    files.map(({ file }: any) => file).toSorted(),
  );
});

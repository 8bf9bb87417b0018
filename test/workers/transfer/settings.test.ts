import { expect, onTestFinished, test, vi } from 'vitest';
import { bodyOf, S3Client } from '../../../src/files/blobs/s3/client.js';
import { HttpClient } from '../../../src/base/net/http-client.js';
import { parseTarget } from '../../../workers/transfer/backends/http/target.js';
import { limitBandwidth, paceOf } from '../../../workers/transfer/file/bandwidth.js';
import { read } from '../../../workers/transfer/file/read.js';
import { transferTools } from '../../../workers/transfers.js';
import { bytes, KiB, startOrigin } from '../../support/origin.js';

const { signal } = new AbortController();

test('every transfer tool takes the timeout, retention, scopes and cap', () => {
  const day = 86_400_000;
  for (const tool of transferTools())
    expect(tool).toMatchObject({ timeout: 365 * day, retention: day, scopes: [] });
  const options = {
    transferTimeout: '30d',
    transferRetention: '1m',
    scopes: ['io'],
    maxRunning: 2,
    transferRateLimit: { max: 5, per: '1m' },
  };
  for (const tool of transferTools(options))
    expect(tool).toMatchObject({
      timeout: 30 * day,
      retention: 60_000,
      scopes: ['io'],
      maxRunning: 2,
      rateLimit: { max: 5, per: 60_000 },
    });
  expect(() => transferTools({ maxRunning: 0 })).toThrow('maxRunning');
  expect(() => transferTools({ maxBandwidth: 0 })).toThrow('no limit');
});

test('transfers share one bucket, and a stopped one gives back what it took', async () => {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  const stop = new AbortController();
  const take = (count: number) => limitBandwidth(count, { maxBandwidth: 1000 }, stop.signal);
  expect(limitBandwidth(1e12, {}, signal)).toBeUndefined();
  expect(take(200)).toBeUndefined();
  const waits = [take(100), take(1e6)];
  stop.abort(new Error('cancelled'));
  for (const wait of waits) await expect(wait).rejects.toThrow('cancelled');
  expect(take(50)).toBeUndefined();
});

// Each body is one piece, which waits for longer than the stall timeout.
const slow = { maxBandwidth: 10 * KiB, stallTimeout: 500 };
const content = bytes(10 * KiB);
async function* blocks() {
  yield content;
}

/** The limit is a lower bound on time, which a loaded machine cannot break. */
async function limited<T>(work: () => Promise<T>) {
  const began = performance.now();
  const result = await work();
  expect(performance.now() - began).toBeGreaterThan(700);
  return result;
}

test('HTTP bodies wait for the limit in both directions, and that is no stall', async () => {
  const origin = await startOrigin(async (hit) => hit.reply(200, {}, await hit.received()));
  const [client, pace] = [new HttpClient(slow), paceOf(slow, signal)];
  onTestFinished(() => client.close());
  const request = { method: 'PUT', headers: {}, signal, body: blocks(), pace };
  const reply = await limited(() => client.send(parseTarget(origin.url), request));
  const echoed: Buffer[] = [];
  await limited(async () => {
    const backend: any = { host: 'origin', read: async () => ({ chunks: reply.body() }) };
    const { chunks } = await read({ pace, signal }, { backend, path: '' }, {});
    for await (const chunk of chunks) echoed.push(Buffer.from(chunk));
  });
  expect(Buffer.concat(echoed)).toEqual(content);
});

test('an S3 upload waits for the limit, and is signed with the given region and key', async () => {
  const seen: unknown[] = [];
  const origin = await startOrigin(async (hit) => {
    seen.push([hit.request.headers.authorization, await hit.received()]);
    hit.reply(200);
  });
  const keys = { accessKeyId: 'lake-key', secretAccessKey: 'lake-secret' };
  const connection = { ...slow, s3Endpoint: origin.url, region: 'eu-west-9', keys };
  const bucket = await S3Client.open('lake', connection);
  onTestFinished(() => bucket.close());
  await limited(() =>
    bucket.send({ method: 'PUT', key: 'a', body: bodyOf(content, paceOf(slow, signal)) }),
  );
  expect(seen).toEqual([[expect.stringMatching(/=lake-key\/\d+\/eu-west-9\//), content]]);
});

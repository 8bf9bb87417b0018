import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { ListMultipartUploadsCommand, ListObjectsV2Command } from '@aws-sdk/client-s3';
import { beforeAll, expect, test } from 'vitest';
import { newId } from '../../../src/base/id.js';
import { openStore, storeOptions } from '../../../src/files/blobs/open-store.js';
import { describeStore, type StoreKind } from '../../files/store-suite.js';
import { describeDrainAndFreeze, describeKill } from '../../files/suite-crashes.js';
import { startMinio } from '../../support/origin-servers.js';
import { bytes, type Hit, MiB, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { fetched } from '../../workers/transfer/outcomes.js';

let minio: Awaited<ReturnType<typeof startMinio>>;
beforeAll(async () => {
  minio = await startMinio(temporaryDirectory(), ['store']);
});

const s3: StoreKind = {
  // No two processes share a directory.
  env: () => ({
    LONGHAUL_STORE: 's3://store/kept',
    LONGHAUL_S3_ENDPOINT: minio.url,
    LONGHAUL_DATA_DIR: temporaryDirectory(),
  }),
  async held() {
    const { Contents = [] } = await minio.client.send(
      new ListObjectsV2Command({ Bucket: 'store' }),
    );
    const { Uploads = [] } = await minio.client.send(
      new ListMultipartUploadsCommand({ Bucket: 'store' }),
    );
    return [...Contents, ...Uploads]
      .map(({ Key }) => Key!)
      .filter((key) => key.startsWith('kept/longhaul/'));
  },
};
describeStore(s3);
describeKill(s3);
describeDrainAndFreeze(s3);

const open = (store = 's3://store', settings = {}) =>
  openStore(
    storeOptions({
      store,
      s3Endpoint: minio.url,
      dataDir: temporaryDirectory(),
      namespace: 'alone',
      stallTimeout: 60_000,
      ...settings,
    }),
  );
const TERMS = { maxSize: 1024 * MiB, confirm: async () => {} };

async function* only(content: Buffer) {
  yield content;
}

test('a part that a replaced writer sends late is noticed, by the next attempt and by S3', async () => {
  const [store, file] = [await open(), newId()];
  const first = await store.begin(file, TERMS);
  await first.write(only(bytes(8 * MiB)), 0);
  const second = (await store.resume(file, await first.sync(), TERMS))!;
  await second.write(only(bytes(8 * MiB, 'right')), 8 * MiB);
  const state = await second.sync();
  await first.write(only(bytes(8 * MiB, 'wrong')), 8 * MiB);
  await first.sync();
  expect(await store.resume(file, state, TERMS)).toBeUndefined();
  await expect(second.finish()).rejects.toMatchObject({ name: 'InvalidPart' });
});

test('an object that was completed but never recorded is adopted, and has a presigned link', async () => {
  const [store, file, content] = [await open(), newId(), bytes(9 * MiB)];
  const first = await store.begin(file, TERMS);
  await first.write(only(content), 0);
  const state = await first.sync();
  const finished = await first.finish();
  expect(await (await store.resume(file, state, TERMS))!.finish()).toEqual(finished);
  const link = await store.directLink({ file, blob: finished.blob }, 'a b.txt', 365 * 86_400_000);
  expect(sha256(await fetched(link))).toBe(sha256(content));
  expect((await fetch(link)).headers.get('content-disposition')).toBe(
    'attachment; filename="a b.txt"',
  );
});

test('many small syncs leave a short mark', async () => {
  const [store, file] = [await open(), newId()];
  const partial = await store.begin(file, TERMS);
  let state: any;
  for (let at = 0; at < 31; at++)
    state = await partial.write(only(Buffer.of(at)), at).then(() => partial.sync());
  expect(state.tails).toHaveLength(5);
});

test('a bucket that cannot be used is refused at the start, with the fix', async () => {
  await expect(open('s3://absent')).rejects.toMatchObject({
    name: 'SetupError',
    message: expect.stringMatching(/NoSuchBucket.*--store/),
  });
});

test('a short resume fetches little of what came before, and leaves one file in the spool', async () => {
  const [dataDir, file, content] = [temporaryDirectory(), newId(), bytes(MiB + 5)];
  const { url, hits } = await startOrigin((hit) => hit.relay(minio.url));
  const store = await open(undefined, { dataDir, s3Endpoint: url });
  let draft = await store.begin(file, TERMS);
  await draft.write(only(content.subarray(0, MiB)), 0);
  for (let at = MiB; at < content.length; at++) {
    draft = (await store.resume(file, await draft.sync(), TERMS))!;
    await draft.write(only(content.subarray(at, at + 1)), at);
  }
  expect(hits.map(({ request }) => request.headers.range)).not.toContain(`bytes=0-${MiB - 1}`);
  expect(readdirSync(join(dataDir, 'spool', 'alone', file))).toHaveLength(1);
  expect((await draft.finish()).sha256).toBe(sha256(content));
});

/** Stores more than sockets can hold, and returns a way to read it through `answer`. */
async function storedBehind(answer: (hit: Hit) => unknown, settings = {}) {
  const [file, content] = [newId(), bytes(24 * MiB)];
  const draft = await (await open()).begin(file, TERMS);
  await draft.write(only(content), 0);
  const { blob } = await draft.finish();
  const reads: Hit[] = [];
  const { url } = await startOrigin((hit) =>
    hit.request.headers.range ? (reads.push(hit), answer(hit)) : hit.relay(minio.url),
  );
  const store = await open(undefined, { s3Endpoint: url, ...settings });
  const stream = (await store.read({ file, blob }, { start: 5, end: content.length }))!;
  return { stream, reads, hash: sha256(content.subarray(5)) };
}

test('a reader that pauses until S3 closes its connection continues from its offset', async () => {
  const { stream, reads, hash } = await storedBehind((hit) => hit.relay(minio.url));
  const chunks: Buffer[] = [];
  for await (const chunk of stream) if (chunks.push(chunk) === 1) reads[0]!.response.destroy();
  expect(sha256(Buffer.concat(chunks))).toBe(hash);
  expect(reads.at(-1)!.start).toBeGreaterThan(5);
});

test('a read that is reset again and again continues from its offset', async () => {
  const { stream, reads, hash } = await storedBehind(async (hit) => {
    const reply = await hit.forward(minio.url);
    const body = await buffer(reply);
    hit.response.writeHead(reply.statusCode!, reply.headers);
    await hit.write(body.subarray(0, 10 * MiB));
    if (body.length > 10 * MiB) hit.request.socket.resetAndDestroy();
    else hit.response.end();
  });
  expect(sha256(await buffer(stream))).toBe(hash);
  expect(reads.length).toBeGreaterThanOrEqual(3);
});

test('a reader that gives up closes its connection', async () => {
  const { stream, reads } = await storedBehind((hit) => hit.relay(minio.url));
  stream.destroy();
  await reads[0]!.closed;
  expect([reads.length, reads[0]!.response.writableFinished]).toEqual([1, false]);
});

test('two seconds of SlowDown fail no kind of request', async () => {
  let busyUntil = 0;
  const refused = new Set<string>();
  const { url } = await startOrigin(async (hit) => {
    if (performance.now() >= busyUntil) return hit.relay(minio.url);
    refused.add(hit.request.method!);
    await hit.received();
    hit.reply(503, {}, '<Error><Code>SlowDown</Code></Error>');
  });
  const store = await open(undefined, { s3Endpoint: url });
  const content = bytes(1000);
  const written = async () => {
    const file = newId();
    const draft = await store.begin(file, TERMS);
    await draft.write(only(content), 0);
    return { file, draft };
  };
  const [toRead, toFinish, toRemove] = await Promise.all([written(), written(), written()]);
  const { blob } = await toRead.draft.finish();

  busyUntil = performance.now() + 2000;
  const [read, finished] = await Promise.all([
    store.read({ file: toRead.file, blob }, { start: 0, end: 1000 }).then((body) => buffer(body!)),
    toFinish.draft.finish(),
    store.remove(toRemove.file),
    open(undefined, { s3Endpoint: url }),
  ]);
  expect([sha256(read), finished.sha256]).toEqual([sha256(content), sha256(content)]);
  expect(refused).toEqual(new Set(['GET', 'PUT']));
});

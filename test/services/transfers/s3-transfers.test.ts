import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as s3 from '@aws-sdk/client-s3';
import { getSignedUrl } from '@aws-sdk/s3-request-presigner';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { bodyOf, S3Client } from '../../../src/files/blobs/s3/client.js';
import { Multipart } from '../../../src/files/blobs/s3/multipart.js';
import { deployProcesses, type ProcessDeployment } from '../../support/deployment.js';
import { startMinio } from '../../support/origin-servers.js';
import { bytes, type Hit, MiB, type Origin, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, expectFile, stored } from '../../workers/transfer/outcomes.js';

const content = bytes(41 * MiB);
const root = temporaryDirectory();
let minio: Awaited<ReturnType<typeof startMinio>>;
let wire: Origin;
/** Sees each request on its way to MinIO, and returns true for one that it has dealt with. */
let meddle: (hit: Hit, part: number) => unknown;
let longhaul: ProcessDeployment;
let client: Wire2026;

const partOf = (hit: Hit) =>
  Number(new URL(hit.request.url!, minio.url).searchParams.get('partNumber'));
const partsSentTo = (key: string) =>
  wire.hits
    .filter((hit) => hit.request.url!.startsWith(`/data/${key}?`))
    .map(partOf)
    .filter(Boolean);

beforeAll(async () => {
  minio = await startMinio(temporaryDirectory(), ['data', 'private']);
  wire = await startOrigin((hit) => meddle?.(hit, partOf(hit)) || hit.relay(minio.url));
  writeFileSync(join(root, 'content'), content);
  const env = {
    ...BUILT_IN,
    LONGHAUL_S3_ENDPOINT: wire.url,
    LONGHAUL_STORE: 's3://data/store',
    LONGHAUL_ALLOW_BUCKETS: 's3://data,s3://private/shared,s3://absent',
    LONGHAUL_UPLOAD_ROOT: root,
    LONGHAUL_LOCK_DURATION: '3s',
  };
  longhaul = await deployProcesses({ env });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
});
beforeEach(() => void (meddle = () => false));
afterAll(() => longhaul.close());

async function expectObject(task: any, key: string, body: Buffer | string) {
  const hash = sha256(body);
  expect(task.result?.structuredContent ?? task).toMatchObject({ size: body.length, sha256: hash });
  const { Body } = await minio.client.send(new s3.GetObjectCommand({ Bucket: 'data', Key: key }));
  expect(sha256(await Body!.transformToByteArray())).toBe(hash);
}

async function openUploads(key: string) {
  return (
    (await minio.client.send(new s3.ListMultipartUploadsCommand({ Bucket: 'data', Prefix: key })))
      .Uploads ?? []
  );
}

async function partSizes(Key: string) {
  const [{ UploadId }] = (await openUploads(Key)) as [s3.MultipartUpload];
  const { Parts = [] } = await minio.client.send(
    new s3.ListPartsCommand({ Bucket: 'data', Key, UploadId }),
  );
  return Parts.map(({ Size }) => Size);
}

async function replaceWorker(taskId: string) {
  await (await longhaul.workerOf(taskId)).kill();
  meddle = () => false;
  await longhaul.addWorker();
}

test.each(['', 'small'])(
  'a file of %j is one plain put, under its own name in a folder',
  async (text) => {
    const task = await client.run('upload', {
      file: await stored(client, text, `${text}x.txt`),
      to: 's3://data/plain/',
    });
    expect(task.result.structuredContent.to).toBe(`s3://data/plain/${text}x.txt`);
    await expectObject(task, `plain/${text}x.txt`, text);
    expect(
      wire.hits
        .filter(({ request }) => request.url!.includes(`/${text}x.txt`))
        .map(({ request }) => request.method),
    ).toEqual(['HEAD', 'PUT']);
    await expectFile(await client.run('download', { url: `s3://data/plain/${text}x.txt` }), text);
  },
);

test.each([
  ['chart.png', 'typed/', undefined, 'image/png'],
  ['chart.png', 'typed/json', undefined, 'image/png'],
  ['export.php', 'typed/a.csv', undefined, 'text/csv'],
  ['png', 'typed/', undefined, 'application/octet-stream'],
  ['chart.png', 'typed/given.png', 'text/plain; charset=utf-8', 'text/plain; charset=utf-8'],
  ['content', 'typed/parts.mp4', undefined, 'video/mp4'],
])('%s sent to %s with the type %s is %s', async (path, key, contentType, expected) => {
  if (path !== 'content') writeFileSync(join(root, path), 'small');
  await client.run('upload', { path, to: `s3://data/${key}`, contentType });
  const Key = key.endsWith('/') ? key + path : key;
  const object = await minio.client.send(new s3.HeadObjectCommand({ Bucket: 'data', Key }));
  expect(object.ContentType).toBe(expected);
});

test('a presigned URL takes a PUT', async () => {
  const to = await getSignedUrl(
    minio.client,
    new s3.PutObjectCommand({ Bucket: 'data', Key: 'presigned' }),
  );
  await expectObject(await client.run('upload', { path: 'content', to }), 'presigned', content);
});

test('after kill -9, an upload continues with the parts already sent', async () => {
  meddle = (_hit, part) => part > 3;
  const taskId = await client.create('upload', { path: 'content', to: 's3://data/killed' });
  await until(
    async () => (await partSizes('killed')).length === 3 && partsSentTo('killed').length === 6,
  );
  await replaceWorker(taskId);
  await expectObject(await client.ended(taskId), 'killed', content);
  expect(partsSentTo('killed').toSorted((a, b) => a - b)).toEqual([1, 2, 3, 4, 4, 5, 5, 6, 6]);
});

test('a file that would need over 10,000 parts gets and keeps a larger size; cancel aborts it', async () => {
  writeFileSync(join(root, 'sparse'), '');
  truncateSync(join(root, 'sparse'), 95_000 * MiB);
  meddle = (_hit, part) => part > 1;
  const taskId = await client.create('upload', { path: 'sparse', to: 's3://data/huge' });
  await until(async () => (await partSizes('huge')).length === 1);
  await (await longhaul.workerOf(taskId)).kill('SIGTERM');
  meddle = (_hit, part) => part > 2;
  await longhaul.addWorker();
  await until(async () => (await partSizes('huge')).length === 2);
  expect(await partSizes('huge')).toEqual([10 * MiB, 10 * MiB]);

  await client.cancel(taskId);
  await longhaul.reaches(taskId, 'done');
  expect(await openUploads('huge')).toEqual([]);
});

test('every page of over 1,000 parts is listed', async () => {
  const bucket = await S3Client.open('data', { s3Endpoint: minio.url, stallTimeout: 60_000 });
  const upload = await Multipart.begin(bucket, 'many');
  const body = bodyOf(Buffer.of(1));
  const numbers = Array.from({ length: 1003 }, (_, index) => index + 1);
  const left = numbers.values();
  await Promise.all(
    Array.from({ length: 8 }, async () => {
      for (const number of left) await upload.send(number, body);
    }),
  );
  expect([...(await upload.list())!.keys()]).toEqual(numbers);
});

test.each([
  ['its put', 'small', 'PUT'],
  ['its first look', 'small', 'HEAD'],
  ['its completion', 'content', 'POST'],
])(
  'a worker that is told to slow down at %s, and freezes, writes nothing over a newer copy',
  async (_what, path, method) => {
    const Key = `frozen-${method}`;
    const to = `s3://data/${Key}`;
    for (const name of ['small', 'newer']) writeFileSync(join(root, name), name);
    let held: Hit | undefined;
    meddle = (hit) => {
      const { url, method: asked } = hit.request;
      const due = asked === method && url!.includes(Key) && !url!.includes('uploads');
      return due && !held && hit.received().then(() => (held = hit));
    };
    const taskId = await client.create('upload', { path, to, overwrite: 'always' });
    await until(() => held);
    const frozen = await longhaul.workerOf(taskId);
    frozen.signal('SIGSTOP');
    held!.reply(503, {}, '<Error><Code>SlowDown</Code></Error>');
    await longhaul.addWorker();
    await expectObject(await client.ended(taskId), Key, path === 'small' ? path : content);
    const newer = await client.run('upload', { path: 'newer', to });

    const before = wire.hits.length;
    frozen.signal('SIGCONT');
    await frozen.logged(/lock was lost/);
    await frozen.stop();
    const writes = wire.hits
      .slice(before)
      .filter(({ request }) => /PUT|POST/.test(request.method!));
    expect(writes.filter(({ request }) => request.url!.includes(Key))).toEqual([]);
    await expectObject(newer, Key, 'newer');
  },
);

test('a part that fails is sent again', async () => {
  let failures = 0;
  meddle = (hit, part) =>
    part === 2 &&
    ++failures < 5 &&
    (failures % 2 ? hit.response.destroy() : hit.received().then(() => hit.reply(503)));
  await expectObject(
    await client.run('upload', { path: 'content', to: 's3://data/flaky' }),
    'flaky',
    content,
  );
});

test.each(['its connection', 'its worker'])(
  'if the reply to Complete is lost with %s, the object is found',
  async (what) => {
    const key = what.slice(4);
    let lost: Hit | undefined;
    meddle = (hit) => {
      const completes = hit.request.method === 'POST' && hit.request.url!.includes('uploadId');
      return (
        completes &&
        !lost &&
        hit.forward(minio.url).then((reply) => reply.resume().on('end', () => (lost = hit)))
      );
    };
    const taskId = await client.create('upload', { path: 'content', to: `s3://data/${key}` });
    await until(() => lost);
    if (key === 'worker') await replaceWorker(taskId);
    else lost!.response.destroy();
    await expectObject(await client.ended(taskId), key, content);
    expect(partsSentTo(key)).toHaveLength(6);
  },
);

test('a source that changes is a tool error, with no object and no upload left', async () => {
  writeFileSync(join(root, 'changing'), content);
  meddle = (_hit, part) => part === 1 && writeFileSync(join(root, 'changing'), 'x', { flag: 'r+' });
  const task = await client.run('upload', { path: 'changing', to: 's3://data/changing' });
  expectFailure(task, 'source_changed');
  await longhaul.reaches(task.taskId, 'done');
  expect(await openUploads('changing')).toEqual([]);
  await expect(
    minio.client.send(new s3.HeadObjectCommand({ Bucket: 'data', Key: 'changing' })),
  ).rejects.toMatchObject({ name: 'NotFound' });
});

test.each([
  ['s3://other/a', 'bucket_not_allowed'],
  ['s3://private/a', 'bucket_not_allowed'],
  ['s3://private/shared-not/a', 'bucket_not_allowed'],
  ['s3://data/store/longhaul/a', 'bucket_not_allowed'],
  ['s3://private/shared/../a', 'invalid_url'],
  ['s3://absent/a', 'not_found'],
])('%s is refused in both directions, as %s', async (address, kind) => {
  expectFailure(await client.run('upload', { path: 'content', to: address }), kind);
  expectFailure(await client.run('download', { url: address }), kind);
});

test('credentials that S3 refuses are a tool error that tells none of them', async () => {
  await Promise.all(longhaul.workers.map((worker) => worker.kill('SIGTERM')));
  const worker = await longhaul.addWorker({
    LONGHAUL_STORE: '',
    AWS_SECRET_ACCESS_KEY: 'hush-hush',
  });
  const tasks = [
    await client.run('upload', { path: 'content', to: 's3://data/a' }),
    await client.run('download', { url: 's3://data/presigned' }),
  ];
  for (const task of tasks)
    expect(expectFailure(task, 'forbidden').nextStep).toContain('credentials');
  expect(JSON.stringify(tasks) + worker.stderr).not.toMatch(/hush|Signature=/);
});

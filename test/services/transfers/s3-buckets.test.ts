// MinIO is in eu-west-1, and the worker is told us-east-1.
import { join } from 'node:path';
import * as s3 from '@aws-sdk/client-s3';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { AWS_ENV, startMinio } from '../../support/origin-servers.js';
import { bytes, type Hit, MiB, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, expectFile, stored } from '../../workers/transfer/outcomes.js';

const content = bytes(9 * MiB);
let minio: Awaited<ReturnType<typeof startMinio>>;
/** Sees each request on its way to MinIO, and returns true for one that it has dealt with. */
let meddle: (hit: Hit) => unknown;
let longhaul: Deployment;
let client: Wire2026;
let file: string;

beforeAll(async () => {
  const absent = join(temporaryDirectory(), 'absent');
  Object.assign(process.env, { AWS_CONFIG_FILE: absent, AWS_SHARED_CREDENTIALS_FILE: absent });
  minio = await startMinio(temporaryDirectory(), ['far', 'public'], 'eu-west-1');
  const Statement = [
    { Effect: 'Allow', Principal: '*', Action: 's3:GetObject', Resource: 'arn:aws:s3:::public/*' },
  ];
  const Policy = JSON.stringify({ Version: '2012-10-17', Statement });
  await minio.client.send(new s3.PutBucketPolicyCommand({ Bucket: 'public', Policy }));
  for (const Bucket of ['far', 'public'])
    await minio.client.send(new s3.PutObjectCommand({ Bucket, Key: 'a b+é?', Body: 'there' }));
  const wire = await startOrigin((hit) => meddle(hit) || hit.relay(minio.url));
  longhaul = await deploy({
    env: {
      ...BUILT_IN,
      LONGHAUL_S3_ENDPOINT: wire.url,
      LONGHAUL_ALLOW_BUCKETS: 's3://far,s3://public',
    },
  });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
  file = await stored(client, content);
});
beforeEach(() => {
  meddle = () => false;
  Object.assign(process.env, AWS_ENV);
});
afterAll(() => longhaul.close());

test('a bucket in another region is written and read', async () => {
  const task = await client.run('upload', { file, to: 's3://far/parts' });
  expect(task.result.structuredContent).toMatchObject({ sha256: sha256(content) });
  await expectFile(await client.run('download', { url: 's3://far/parts' }), content);
});

test("so is one that answers the wrong region with AWS's 301", async () => {
  meddle = (hit) =>
    (hit.request.headers.authorization ?? hit.request.url!).includes('us-east-1') &&
    hit.response.writeHead(301, { 'x-amz-bucket-region': 'eu-west-1' }).end();
  await client.run('upload', { file: await stored(client, 'small'), to: 's3://far/small' });
  await expectFile(await client.run('download', { url: 's3://far/small' }), 'small');
});

test('a cancelled upload to another region is aborted there', async () => {
  const open = async () =>
    (await minio.client.send(new s3.ListMultipartUploadsCommand({ Bucket: 'far', Prefix: 'held' })))
      .Uploads ?? [];
  let held = false;
  meddle = (hit) => hit.request.method === 'PUT' && (held = true);
  const taskId = await client.create('upload', { file, to: 's3://far/held' });
  await until(() => held);
  expect(await open()).toHaveLength(1);
  await client.cancel(taskId);
  await longhaul.reaches(taskId, 'done');
  expect(await open()).toEqual([]);
});

test('with no credentials, an allowed public bucket is read, and the rest say what is missing', async () => {
  for (const name of Object.keys(process.env))
    if (/^AWS_(ACCESS_KEY_ID|SECRET|PROFILE|WEB_IDENTITY)/.test(name)) delete process.env[name];
  expect(process.env.AWS_EC2_METADATA_DISABLED).toBe('true');
  // A worker keeps the credentials that it has found.
  await longhaul.workers[0]!.stop();
  await longhaul.addWorker();
  await expectFile(await client.run('download', { url: 's3://public/a b+é?' }), 'there');
  for (const task of [
    await client.run('download', { url: 's3://far/a b+é?' }),
    await client.run('upload', { file, to: 's3://public/new' }),
  ])
    expect(expectFailure(task, 'forbidden').message).toContain('no credentials');
});

// MinIO has no archive class, so this is the reply that AWS documents for GetObject.
test('an archived object is said to be archived', async () => {
  meddle = (hit) =>
    hit.request.method === 'GET' &&
    hit.response
      .writeHead(403, { 'content-type': 'application/xml' })
      .end('<Error><Code>InvalidObjectState</Code><StorageClass>GLACIER</StorageClass></Error>');
  const task = await client.run('download', { url: 's3://far/cold' });
  expect(expectFailure(task, 'archived').nextStep).toContain('restore');
});

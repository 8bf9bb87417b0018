// What test/workers/transfer/mirror.test.ts has for a folder, with buckets.
import { DeleteObjectCommand, ListObjectsV2Command, PutObjectCommand } from '@aws-sdk/client-s3';
import { beforeAll, expect, test } from 'vitest';
import { hashesInBucket, startMinio } from '../../support/origin-servers.js';
import { type Hit, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { worker } from '../../workers/transfer/calls.js';
import { hashesOf, smallFiles, type Tree } from '../../workers/transfer/sets.js';

const Bucket = 'data';
const BASE = smallFiles(20);
let minio: Awaited<ReturnType<typeof startMinio>>;
let count = 0;

beforeAll(async () => void (minio = await startMinio(temporaryDirectory(), [Bucket])));

async function write(prefix: string, tree: Tree) {
  for (const [path, Body] of Object.entries(tree))
    await minio.client.send(new PutObjectCommand({ Bucket, Key: prefix + path, Body }));
}

async function drop(Prefix: string) {
  const { Contents = [] } = await minio.client.send(new ListObjectsV2Command({ Bucket, Prefix }));
  expect(Contents).not.toEqual([]);
  for (const { Key } of Contents) await minio.client.send(new DeleteObjectCommand({ Bucket, Key }));
}

/** A prefix and its copy. `meddle` may answer a request in MinIO's place, and return true. */
async function mirrored(tree: Tree, meddle = (_hit: Hit): boolean | void => {}) {
  const [from, to] = [`from${++count}/`, `to${count}/`];
  const proxy = await startOrigin((hit) => meddle(hit) || hit.relay(minio.url));
  const { call } = worker({ s3Endpoint: proxy.url, allowBuckets: [`s3://${Bucket}`] });
  const places = { from: `s3://${Bucket}/${from}`, to: `s3://${Bucket}/${to.slice(0, -1)}` };
  const mirror = (more = {}, owner?: string) =>
    call('copy_files', { ...places, delete: true, ...more }, owner);
  await write(from, { ...BASE, ...tree });
  expect(await mirror()).toMatchObject({ failed: 0, deleted: 0 });
  const holds = async (files: Tree, prefix = to) =>
    expect(await hashesInBucket(minio.client, Bucket, prefix)).toEqual(hashesOf(files));
  return { from, to, mirror, holds };
}

test.each(['with', 'without'])(
  "%s the index of notes, only the owner's own copies go",
  async (index) => {
    const { from, to, mirror, holds } = await mirrored({
      'x/gone': '1',
      'x/edited': '2',
      'x/same': '3',
    });
    await drop(`${from}x/`);
    const users = { 'x/edited': 'mine', 'x/same': '3', users: '4' };
    await write(to, users);
    await write(to.slice(0, -1), { '-beside/a': '5' });
    if (index === 'without') await drop(`${to}.longhaul-copy/`);

    expect(await mirror({ dryRun: true }, 'another')).toMatchObject({ deleted: 0, kept: 4 });
    expect(await mirror({ dryRun: true })).toMatchObject({ deleted: 1, kept: 3 });
    expect(await mirror()).toMatchObject({ deleted: 1, kept: 3, skipped: 20 });
    await holds({ ...BASE, ...users });
    expect(await mirror({ overwrite: 'changed' })).toMatchObject({ deleted: 3 });
    await holds(BASE);
    await holds({ a: '5' }, `${to.slice(0, -1)}-beside/`);
  },
);

test('a file becomes a folder and the reverse, and markers of folders are no files', async () => {
  const { from, to, mirror, holds } = await mirrored({ file: '1', 'tree/x': '2' });
  await Promise.all([drop(`${from}file`), drop(`${from}tree/`)]);
  const now = { 'file/x': '3', tree: '4' };
  await write(from, { ...now, 'empty/': '', d0_$folder$: '' });
  await write(to, { 'marked/': '' });
  expect(await mirror({ overwrite: 'changed' })).toMatchObject({
    copied: 2,
    deleted: 2,
    kept: 0,
    failed: 0,
  });
  await holds({ ...BASE, ...now, 'marked/': '' });
});

test('verify reads an object, whatever its note and its ETag say', async () => {
  let damaged = '';
  const { to, mirror } = await mirrored({ a: 'good' }, (hit) => {
    const { method, url } = hit.request;
    if (method === 'PUT' && url === damaged) damaged = '';
    if (method === 'GET' && url === damaged)
      return (void hit.serve(Buffer.from('goof'), { etag: false }), true);
  });
  damaged = `/${Bucket}/${to}a`;
  expect(await mirror()).toMatchObject({ copied: 0 });
  expect(await mirror({ verify: true, dryRun: true })).toMatchObject({ replaced: 1, skipped: 20 });
  expect(await mirror({ verify: true })).toMatchObject({ replaced: 1, skipped: 20 });
  expect(await mirror({ verify: true })).toMatchObject({ copied: 0, skipped: 21 });
});

const page = (key: string, rest: string) =>
  `<ListBucketResult><Contents><Key>${key}</Key><Size>100</Size><ETag>"e"</ETag></Contents>${rest}`;
const MORE =
  '<IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken></ListBucketResult>';

test.each<[string, (hit: Hit, key: string) => void]>([
  ['is cut short', (hit, key) => hit.reply(200, {}, page(key, ''))],
  ['never ends', (hit, key) => hit.reply(200, {}, page(key, MORE))],
  [
    'is refused on its second page',
    (hit, key) =>
      hit.request.url!.includes('=more')
        ? hit.reply(403, {}, '<Error><Code>AccessDenied</Code></Error>')
        : hit.reply(200, {}, page(key, MORE)),
  ],
])('nothing is deleted if the listing of the source %s', async (_, answer) => {
  let broken = '';
  const { from, mirror, holds } = await mirrored({}, (hit) => {
    if (broken && new URL(hit.request.url!, minio.url).searchParams.get('prefix') === broken)
      return (answer(hit, `${broken}d0/f0.bin`), true);
  });
  broken = from;
  const result = await mirror({ maxDelete: 100 });
  expect(result).toHaveProperty('diagnostics');
  expect(result).not.toHaveProperty('report');
  await holds(BASE);
});

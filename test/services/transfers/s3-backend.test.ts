// S3 on MinIO, and behind a proxy that plays what other services do.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as s3 from '@aws-sdk/client-s3';
import aws4 from 'aws4';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { newId } from '../../../src/base/id.js';
import { S3Client } from '../../../src/files/blobs/s3/client.js';
import { parseXml } from '../../../src/files/blobs/s3/xml.js';
import { Occupied } from '../../../workers/transfer/backends/backend.js';
import { S3 } from '../../../workers/transfer/backends/s3/s3.js';
import { AWS_ENV, startMinio } from '../../support/origin-servers.js';
import { bytes, type Hit, MiB, type Origin, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import {
  backendSuite,
  chunksOf,
  fill,
  optionsFor,
  type Subject,
} from '../../workers/transfer/backends/suite.js';
import { failed, worker } from '../../workers/transfer/calls.js';
import {
  hashesIn,
  hashesOf,
  serveTree,
  smallFiles,
  type Tree,
  writeTree,
} from '../../workers/transfer/sets.js';

const KEYS = {
  accessKeyId: AWS_ENV.AWS_ACCESS_KEY_ID,
  secretAccessKey: AWS_ENV.AWS_SECRET_ACCESS_KEY,
};
const PART = 8 * MiB;
const large = bytes(20 * MiB);
let credentials: string;
let minio: Awaited<ReturnType<typeof startMinio>>;
let wire: Origin;
/** Sees each request on its way to MinIO, and returns true for one that it has dealt with. */
let meddle: (hit: Hit, query: URLSearchParams) => unknown;
/** Each test has its own. */
let Bucket: string;

beforeAll(async () => {
  minio = await startMinio(temporaryDirectory(), []);
  await minio.client.config.credentials();
  // Workers take their keys from a file, which a test can rewrite.
  delete process.env.AWS_ACCESS_KEY_ID;
  Object.assign(process.env, {
    AWS_CONFIG_FILE: join(temporaryDirectory(), 'absent'),
  });
  wire = await startOrigin(
    (hit) => meddle(hit, new URL(hit.request.url!, wire.url).searchParams) || hit.relay(minio.url),
  );
});
beforeEach(async () => {
  [meddle, wire.hits.length, Bucket] = [() => false, 0, newId()];
  await minio.client.send(new s3.CreateBucketCommand({ Bucket }));
});

async function plant(tree: Tree, more = {}) {
  for (const [Key, Body] of Object.entries(tree))
    await minio.client.send(
      new s3.PutObjectCommand({ Bucket, Key, Body: Buffer.from(Body), ...more }),
    );
}

async function seen(Key: string) {
  const got = await minio.client
    .send(new s3.GetObjectCommand({ Bucket, Key }))
    .catch((error) => (error.name === 'NoSuchKey' ? undefined : Promise.reject(error)));
  return got && Buffer.from(await got.Body!.transformToByteArray());
}

/** The hash of each object under a prefix, but for the index of notes. */
async function held(Prefix: string) {
  const { Contents = [] } = await minio.client.send(
    new s3.ListObjectsV2Command({ Bucket, Prefix }),
  );
  const hashes: Record<string, string> = {};
  for (const { Key = '' } of Contents)
    if (!Key.includes('.longhaul-copy/notes/'))
      hashes[Key.slice(Prefix.length)] = sha256((await seen(Key))!);
  return hashes;
}

/** MinIO lists the uploads to one key, or else those of every bucket. */
async function unfinished(Prefix = 'a') {
  const { Uploads = [] } = await minio.client.send(
    new s3.ListMultipartUploadsCommand({ Bucket, Prefix }),
  );
  return Uploads.length;
}

function refuse(hit: Hit, status: number, code: string) {
  const xml = `<Error><Code>${code}</Code></Error>`;
  return hit.received().then(() => hit.reply(status, {}, xml));
}

/** Has MinIO answer a request that was changed after it was signed. */
function signAgain({ request }: Hit, change: (path: string) => string = String) {
  const { method, headers } = request;
  delete headers.authorization;
  const asked = { service: 's3', method, path: change(request.url!), headers: { ...headers } };
  const signed = aws4.sign(asked as never, KEYS);
  request.url = asked.path;
  headers.authorization = signed.headers!.Authorization as string;
}

/** Makes listings short, and lets a test rewrite them. */
function listsBy(
  size: number,
  rewrite = (xml: string) => xml,
  change: (path: string) => string = String,
) {
  return (hit: Hit, query: URLSearchParams) => {
    if (!query.has('list-type')) return false;
    signAgain(hit, (path) => `${change(path)}&max-keys=${size}`);
    return hit.forward(minio.url).then(async (reply) => {
      hit.reply(reply.statusCode!, {}, rewrite(Buffer.concat(await reply.toArray()).toString()));
    });
  };
}

const asFirst = (path: string) => path.replace(/(list-type|start-after)=[^&]*&/g, '');
const isConditional = ({ request: { headers } }: Hit) =>
  'if-match' in headers || 'if-none-match' in headers;
const refusesConditions = (hit: Hit) =>
  hit.request.method !== 'GET' && isConditional(hit) && refuse(hit, 501, 'NotImplemented');

async function open() {
  const client = await S3Client.open(Bucket, {
    s3Endpoint: wire.url,
    keys: KEYS,
    stallTimeout: 60_000,
  });
  const { signal } = new AbortController();
  const task = { signal, maxFileSize: 1024 * MiB, spool: '', confirm: async () => {} };
  return () => new S3(client, { ...task, copyPart: PART });
}

function bucket(service: typeof meddle): Subject['open'] {
  return async () => {
    meddle = service;
    const attempt = await open();
    return {
      at: (path) => ({ backend: attempt(), path }),
      plant: (name, content) => plant({ [name]: content }),
      seen,
      unfinished,
    };
  };
}

const METHODS = ['list', 'put', 'begin', 'discard', 'copy', 'remove'] as const;

backendSuite('S3', {
  can: [
    ...METHODS,
    'read',
    'change',
    'page',
    'withhold',
    'guard',
    'resume',
    'write without a size',
  ],
  keeps: ['modifiedAt', 'mode', 'headers'],
  unit: PART,
  open: bucket(listsBy(2)),
});

const firstVersion = listsBy(2, String, asFirst);
backendSuite('S3 with the first version of listing, and no conditional writes', {
  can: [...METHODS, 'page', 'guard'],
  unit: PART,
  open: bucket((hit, query) => refusesConditions(hit) || firstVersion(hit, query)),
});

function useKeys(keys: Record<string, string | undefined>) {
  const lines = [
    `aws_access_key_id=${keys.accessKeyId}`,
    `aws_secret_access_key=${keys.secretAccessKey}`,
    keys.sessionToken ? `aws_session_token=${keys.sessionToken}` : '',
  ];
  writeFileSync(credentials, `[default]\n${lines.join('\n')}\n`);
}

/** A worker with these keys of its own. They are in a new file, since AWS's code caches files. */
function s3Worker(keys: Record<string, string | undefined> = KEYS, remotes?: object) {
  process.env.AWS_SHARED_CREDENTIALS_FILE = credentials = join(temporaryDirectory(), 'credentials');
  useKeys(keys);
  return worker({ s3Endpoint: wire.url, allowBuckets: [`s3://${Bucket}`] }, remotes);
}

/** Temporary keys from MinIO, which allow only what these statements do. */
async function keysFor(...statements: object[]) {
  const Statement = statements.map((one) => ({ Effect: 'Allow', ...one }));
  const Policy = JSON.stringify({ Version: '2012-10-17', Statement });
  const body = String(new URLSearchParams({ Action: 'AssumeRole', Version: '2011-06-15', Policy }));
  const { headers } = aws4.sign({ service: 'sts', host: new URL(minio.url).host, body }, KEYS);
  const reply = await fetch(minio.url, { method: 'POST', headers: headers as never, body });
  const given = parseXml(await reply.text())!
    .all('AssumeRoleResult')[0]!
    .all('Credentials')[0]!;
  return {
    accessKeyId: given.get('AccessKeyId'),
    secretAccessKey: given.get('SecretAccessKey'),
    sessionToken: given.get('SessionToken'),
  };
}

const at = (key: string) => `s3://${Bucket}/${key}`;
const partsSent = () =>
  wire.hits.flatMap(({ request }) => /partNumber=(\d+)/.exec(request.url!)?.[1] ?? []).toSorted();

describe('a narrow policy', () => {
  const allow = (key: string, ...actions: string[]) => ({
    Action: actions.map((action) => `s3:${action}`),
    Resource: `arn:aws:s3:::${Bucket}${key}`,
  });
  const listing = () => ({
    ...allow('', 'ListBucket'),
    Condition: { StringLike: { 's3:prefix': 'in/*' } },
  });

  test.each([
    [
      'get, put, list and abort',
      () => [allow('/in/*', 'GetObject', 'PutObject', 'AbortMultipartUpload'), listing()],
    ],
    [
      'get, put and abort',
      () => [allow('/in/*', 'GetObject', 'PutObject', 'AbortMultipartUpload')],
    ],
  ])('of %s under a prefix is enough to write there, again and again', async (_what, policy) => {
    const { root, call } = s3Worker(await keysFor(...policy()));
    const tree = { ...smallFiles(20), large };
    const copy = () => call('copy_files', { from: 'set', to: at('in') });
    writeTree(join(root, 'set'), tree);
    expect(await copy()).toMatchObject({ copied: 21, failed: 0 });
    writeTree(join(root, 'set'), { large: 'changed' });
    expect(await copy()).toMatchObject({ copied: 1, skipped: 20, failed: 0 });
    expect(await call('upload', { path: 'set/large', to: at('in/one') })).toMatchObject({
      size: 7,
    });
    expect(await held('in/')).toEqual(hashesOf({ ...tree, large: 'changed', one: 'changed' }));
    expect(await call('copy_files', { from: 'set', to: at('out') })).toMatchObject(
      failed('forbidden'),
    );
    expect(await unfinished('in/.longhaul-copy/probe')).toBe(0);
  });

  test('of put alone is enough to add a file, and replaces none unasked', async () => {
    const { root, call } = s3Worker(
      await keysFor(allow('/in/*', 'PutObject', 'AbortMultipartUpload')),
    );
    writeTree(root, { large, small: 'small' });
    await plant({ 'in/theirs': 'theirs' });
    for (const path of ['large', 'small']) {
      expect(await call('upload', { path, to: at('in/') })).toHaveProperty('sha256');
      expect(await call('upload', { path, to: at('in/theirs') })).toHaveProperty('diagnostics');
    }
    expect(await held('in/')).toEqual(hashesOf({ large, small: 'small', theirs: 'theirs' }));
  });

  test('of get for one object is enough to copy it', async () => {
    await plant({ 'in/one': large });
    const { call } = s3Worker(await keysFor(allow('/in/one', 'GetObject')));
    expect(await call('download', { url: at('in/one') })).toMatchObject({ sha256: sha256(large) });
    expect(await call('copy_files', { from: at('in/one'), to: 'got' })).toMatchObject({
      copied: 1,
    });
    expect(await call('copy_files', { from: at('in'), to: 'got' })).toMatchObject(
      failed('forbidden'),
    );
  });
});

describe('a token that expires', () => {
  const moments: [string, (hit: Hit, query: URLSearchParams) => unknown][] = [
    ['part 2', (_hit, query) => query.get('partNumber') === '2'],
    ['the last look', (hit) => hit.request.method === 'HEAD' && partsSent().length > 0],
    ['the completion', (hit, query) => hit.request.method === 'POST' && query.has('uploadId')],
  ];
  test.each(moments.flatMap(([name, is]) => [1, 5].map((late) => [name, late, is] as const)))(
    'at %s, and is renewed after %i refusals, costs no part',
    async (_name, late, isMoment) => {
      const everything = { Action: 's3:*', Resource: 'arn:aws:s3:::*' };
      const [first, second] = [await keysFor(everything), await keysFor(everything)];
      const { root, call } = s3Worker(first);
      writeTree(root, { large });
      const taken: unknown[] = [];
      let refusals = 0;
      meddle = (hit, query) => {
        const old = hit.request.headers['x-amz-security-token'] === first.sessionToken;
        if (!old || (refusals === 0 && !isMoment(hit, query)))
          return void taken.push(query.get('partNumber'));
        if (++refusals === late) useKeys(second);
        return refuse(hit, 400, 'ExpiredToken');
      };
      expect(await call('upload', { path: 'large', to: at('') })).toHaveProperty('sha256');
      expect(await held('')).toEqual(hashesOf({ large }));
      expect([refusals >= late, taken.filter(Boolean).length]).toEqual([true, 3]);
    },
  );
});

test('a versioned bucket holds each file once, however it came and however often', async () => {
  const VersioningConfiguration = { Status: 'Enabled' as const };
  await minio.client.send(new s3.PutBucketVersioningCommand({ Bucket, VersioningConfiguration }));
  const { root, call } = s3Worker();
  const origin = await serveTree({ large });
  writeTree(root, { large });
  for (const _ of ['once', 'again']) {
    await call('download', { url: `${origin.url}/large`, to: at('downloaded/') });
    await call('upload', { path: 'large', to: at('uploaded/') });
    await call('copy_files', { manifest: origin.sums, to: at('listed') });
    await call('copy_files', { from: at('listed'), to: at('copied') });
  }
  const all = await minio.client.send(new s3.ListObjectVersionsCommand({ Bucket }));
  expect(all.Versions!.map(({ Key, Size }) => [Key, Size])).toEqual(
    ['copied', 'downloaded', 'listed', 'uploaded'].map((to) => [`${to}/large`, large.length]),
  );
  expect(all.DeleteMarkers).toBeUndefined();
});

describe('a copy on the server', () => {
  const isCopy = (hit: Hit) => 'x-amz-copy-source' in hit.request.headers;
  async function copy(backend: S3, from: string) {
    const options = optionsFor('to', 0, { source: (await backend.stat(from))! });
    return backend.copy({ backend, path: from, save: async () => {} }, 'to', options);
  }

  test.each([
    [400, 'InvalidArgument'],
    [501, 'NotImplemented'],
    [403, 'AccessDenied'],
  ])('that is refused with %i %s goes through the worker', async (status, code) => {
    await plant({ 'from/large': large, 'from/small': 'small' });
    meddle = (hit, query) => (isCopy(hit) || query.has('x-id')) && refuse(hit, status, code);
    expect(await copy((await open())(), 'from/large')).toBeUndefined();

    const told = await s3Worker().call('copy_files', { from: at('from'), to: at('to') });
    expect([told.copied, await held('to/')]).toEqual([2, await held('from/')]);
    // A call that the service lacks says nothing about its conditions.
    const puts = wire.hits.filter(
      ({ request }) => request.method === 'PUT' && request.url!.endsWith('/to/small'),
    );
    expect(isConditional(puts.at(-1)!)).toBe(true);
  });

  test.each([
    [200, 'InternalError'],
    [200, 'SlowDown'],
    [400, 'ExpiredToken'],
  ])('that fails for now with %i %s is not given up', async (status, code) => {
    await plant({ from: 'small' });
    const backend = (await open())();
    meddle = (hit) => isCopy(hit) && refuse(hit, status, code);
    await expect(copy(backend, 'from')).rejects.toMatchObject({ name: code });
    expect(backend.copiesFrom(backend)).toBe(true);
  });
});

describe('a service that passes over conditions', () => {
  beforeEach(() => {
    meddle = (hit) => {
      if (hit.request.method === 'GET' || !isConditional(hit)) return;
      for (const name of ['if-match', 'if-none-match']) delete hit.request.headers[name];
      signAgain(hit);
    };
  });

  test('keeps a file that appears while a set is copied', async () => {
    const tree = smallFiles(20);
    const origin = await serveTree(tree);
    const passes = meddle;
    // The plan has listed the bucket by the time that it writes its index.
    meddle = (hit, query) =>
      hit.request.method === 'PUT' && hit.request.url!.includes('.longhaul-copy')
        ? plant({ 'to/d0/f0.bin': 'theirs' }).then(() => (passes(hit, query), hit.relay(minio.url)))
        : passes(hit, query);
    const told = await s3Worker().call('copy_files', { manifest: origin.sums, to: at('to') });
    expect(told).toMatchObject({ copied: 19, failures: [{ kind: 'conflict' }] });
    expect(await held('to/')).toEqual(hashesOf({ ...tree, 'd0/f0.bin': 'theirs' }));
  });

  test.each([3 * MiB, large.length])(
    'keeps a file that appears while %i bytes are sent',
    async (size) => {
      const writer = (await (await open())().begin('a', optionsFor('a', size)))!;
      await fill(writer, large.subarray(0, size));
      await plant({ a: 'theirs' });
      await expect(writer.commit().finally(() => writer.close!())).rejects.toThrow(Occupied);
      expect(String(await seen('a'))).toBe('theirs');
    },
  );
});

describe('a remote', () => {
  test("with its own endpoint and no keys is not sent the worker's", async () => {
    const Statement = [
      {
        Effect: 'Allow',
        Principal: '*',
        Action: ['s3:GetObject', 's3:ListBucket'],
        Resource: [`arn:aws:s3:::${Bucket}`, `arn:aws:s3:::${Bucket}/*`],
      },
    ];
    const Policy = JSON.stringify({ Version: '2012-10-17', Statement });
    await minio.client.send(new s3.PutBucketPolicyCommand({ Bucket, Policy }));
    await plant({ 'open/a': 'a' });
    const other = await startOrigin((hit) => hit.relay(minio.url));
    const { call } = s3Worker(KEYS, { open: { url: at('open'), endpoint: other.url } });
    expect(await call('download', { url: 'open:a' })).toMatchObject({ size: 1 });
    expect(await call('copy_files', { from: 'open:', to: at('mine') })).toMatchObject({
      copied: 1,
    });
    expect(new Set(other.hits.map(({ request }) => request.headers.authorization))).toEqual(
      new Set([undefined]),
    );
  });

  test('reads a bucket whose requester pays, as the error advises', async () => {
    await plant({ 'paid/large': large, 'paid/small': 'small' });
    meddle = (hit) => {
      const { url, headers } = hit.request;
      const reads = `${url} ${String(headers['x-amz-copy-source'])}`.includes('paid');
      return (
        reads &&
        !headers.authorization!.includes('x-amz-request-payer') &&
        refuse(hit, 403, 'AccessDenied')
      );
    };
    const { call } = s3Worker(KEYS, { paid: { url: at('paid'), requesterPays: true } });
    expect(await call('download', { url: at('paid/small') })).toMatchObject(
      failed('forbidden', '"requesterPays": true'),
    );
    expect(await call('download', { url: 'paid:large' })).toMatchObject({ sha256: sha256(large) });
    expect(await call('copy_files', { from: 'paid:', to: at('mine') })).toMatchObject({
      copied: 2,
    });
    expect(await held('mine/')).toEqual(await held('paid/'));
  });
});

describe('a listing', () => {
  const tree = Object.fromEntries(Array.from({ length: 25 }, (_, n) => [`${n} é+.txt`, `${n}`]));
  const without =
    (...names: string[]) =>
    (xml: string) =>
      xml.replace(new RegExp(`<(${names.join('|')})>.*?</\\1>`, 'g'), '');
  const fromStart = (path: string) =>
    path.replace(/&(continuation-token|start-after|marker)=[^&]*/g, '');

  test.each([
    ['has only a NextMarker', listsBy(10, String, asFirst), true],
    ['has no marker at all', listsBy(10, without('NextMarker'), asFirst), true],
    ['has no token', listsBy(10, without('NextContinuationToken')), true],
    ['has no IsTruncated', listsBy(10, without('IsTruncated')), true],
    ['passes over its token', listsBy(10, String, fromStart), false],
    ['passes over its marker', listsBy(10, without('NextContinuationToken'), fromStart), false],
    ['is truncated, and empty', listsBy(10, without('NextContinuationToken', 'Contents')), false],
    ['is cut', listsBy(10, (xml) => xml.slice(0, xml.lastIndexOf('<Contents>'))), false],
  ])('that %s gives every file, or an error', async (_what, service, whole) => {
    await plant(tree);
    meddle = service;
    const { root, call } = s3Worker();
    const told = await call('copy_files', { from: at(''), to: '.' });
    expect(told.diagnostics?.kind ?? 'whole').toMatch(whole ? 'whole' : /bad_reply|server_error/);
    expect(hashesIn(root)).toEqual(whole ? hashesOf(tree) : {});
  });

  // MinIO hides what is under an object, so the markers are added on the way.
  test.each([
    ['', ['table', 'table/year=1']],
    ['', ['table/', 'table_$folder$']],
    ['table', ['table/year=1']],
  ])('of %j takes the empty objects %j for folders', async (from, markers) => {
    const files = { 'table-old': '', 'table/_SUCCESS': '', 'table/year=1/part-0.parquet': 'rows' };
    await plant(files);
    const items = markers.map((key) => `<Contents><Key>${key}</Key><Size>0</Size></Contents>`);
    meddle = listsBy(10, (xml) => xml.replace('<Contents>', () => `${items.join('')}<Contents>`));
    const { root, call } = s3Worker();
    expect(await call('copy_files', { from: at(from), to: from || '.' })).toMatchObject({
      failed: 0,
    });
    expect({ 'table-old': sha256(''), ...hashesIn(root) }).toEqual(hashesOf(files));
  });
});

test("an object's type, headers and metadata are kept, whichever way it goes", async () => {
  const feed = {
    ContentType: 'application/feed+json; charset=utf-8',
    ContentEncoding: 'gzip',
    CacheControl: 'max-age=60,  public',
    ContentDisposition: 'attachment; filename="a b.json"',
    ContentLanguage: 'fr',
    Metadata: { author: '=?UTF-8?B?w6k=?=', mtime: '1500000000.5' },
  };
  const objects = {
    '7f3a': [large, { ContentType: 'image/jpeg' }],
    'feed.json': ['\x1f packed', feed],
    'full.txt': [
      'no room for a note',
      { ContentType: 'text/x-full', Metadata: { all: 'a'.repeat(1990) } },
    ],
  } as const;
  for (const [name, [body, more]] of Object.entries(objects))
    await plant({ [`from/${name}`]: body }, more);
  const { call } = s3Worker(KEYS, {
    far: { url: at(''), endpoint: minio.url, ...KEYS, write: true },
  });
  await call('copy_files', { from: at('from'), to: at('server') });
  await call('copy_files', { from: at('from'), to: 'far:worker' });
  for (const name of Object.keys(objects))
    await call('download', { url: at(`from/${name}`), to: at('single/') });

  const head = (Key: string) => minio.client.send(new s3.HeadObjectCommand({ Bucket, Key }));
  for (const way of ['server', 'worker', 'single']) {
    expect(await held(`${way}/`)).toEqual(await held('from/'));
    for (const [name, [, more]] of Object.entries(objects))
      expect(await head(`${way}/${name}`)).toMatchObject(more);
  }
  expect(await call('copy_files', { from: at('from'), to: 'far:worker' })).toMatchObject({
    skipped: 3,
  });
});

test('a header in raw UTF-8 is kept byte for byte', async () => {
  const value = Buffer.from('attachment; filename="見積 é.pdf"').toString('latin1');
  const headers = { 'content-disposition': value, 'x-amz-meta-title': value };
  const backend = (await open())();
  const options = (size: number) => optionsFor('a', size, {}, { headers });
  await backend.put('put', Buffer.from('a'), options(1));
  const writer = (await backend.begin('parts', options(large.length)))!;
  await fill(writer, large);
  await writer.commit().finally(() => writer.close!());
  const source = (await backend.stat('put'))!;
  await backend.copy({ backend, path: 'put', save: async () => {} }, 'copy', {
    ...options(1),
    source,
  });
  for (const key of ['put', 'parts', 'copy'])
    expect(await backend.stat(key)).toMatchObject({ attributes: { headers } });
});

describe('parts that are too large to hold', () => {
  const partSize = 33 * MiB;
  const content = bytes(partSize + MiB);
  /** A writer takes the size of its parts from what was saved. */
  async function begin(options = optionsFor('a', content.length)) {
    const { UploadId: id } = await minio.client.send(
      new s3.CreateMultipartUploadCommand({ Bucket, Key: 'a' }),
    );
    return (await (await open())().begin('a', options, { id, partSize }))!;
  }

  test('are sent as they come, from one reply', async () => {
    let checksums;
    const approve = async (file: { checksums?: string[] }) => void ({ checksums } = file);
    const writer = await begin(optionsFor('a', content.length, { approve }));
    await writer.write(chunksOf(content), 0);
    expect(writer.written).toEqual([{ start: 0, end: content.length }]);
    await writer.commit().finally(() => writer.close!());
    expect([checksums, sha256((await seen('a'))!)]).toEqual([
      [`sha256:${sha256(content)}`],
      sha256(content),
    ]);
    expect(
      wire.hits.filter(
        ({ request }) => request.method === 'PUT' && !request.headers['content-md5'],
      ),
    ).toHaveLength(2);
  });

  test('fail for now if the source ends within one', async () => {
    const writer = await begin();
    await expect(writer.write(chunksOf(content.subarray(0, MiB)), 0)).rejects.toMatchObject({
      kind: 'connection_lost',
    });
    await expect(writer.commit().finally(() => writer.close!())).rejects.toMatchObject({
      kind: 'connection_lost',
    });
    expect(await seen('a')).toBeUndefined();
  });
});

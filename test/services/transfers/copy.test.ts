import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as s3 from '@aws-sdk/client-s3';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deployProcesses, type ProcessDeployment } from '../../support/deployment.js';
import { AWS_ENV, hashesInBucket, startMinio } from '../../support/origin-servers.js';
import { bytes, MiB, sha256 } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure } from '../../workers/transfer/outcomes.js';
import {
  hashesIn,
  hashesOf,
  resultOf,
  serveTree,
  smallFiles,
  type Tree,
  writeTree,
} from '../../workers/transfer/sets.js';

const Bucket = 'data';
const root = temporaryDirectory();
let minio: Awaited<ReturnType<typeof startMinio>>;
let longhaul: ProcessDeployment;
let client: Wire2026;
let places = 0;

beforeAll(async () => {
  minio = await startMinio(temporaryDirectory(), [Bucket, 'lake']);
  const remotes = join(temporaryDirectory(), 'remotes.json');
  const keys = {
    accessKeyId: AWS_ENV.AWS_ACCESS_KEY_ID,
    secretAccessKey: AWS_ENV.AWS_SECRET_ACCESS_KEY,
  };
  writeFileSync(
    remotes,
    JSON.stringify({ lake: { url: 's3://lake/raw/', endpoint: minio.url, ...keys, write: true } }),
  );
  const env = {
    ...BUILT_IN,
    LONGHAUL_CONCURRENCY: '8',
    LONGHAUL_S3_ENDPOINT: minio.url,
    LONGHAUL_ALLOW_BUCKETS: 's3://data',
    LONGHAUL_REMOTES: remotes,
    LONGHAUL_UPLOAD_ROOT: root,
    LONGHAUL_DOWNLOAD_ROOT: root,
    LONGHAUL_LOCK_DURATION: '3s',
  };
  longhaul = await deployProcesses({ env });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
});
afterAll(() => longhaul.close());

const copy = async (args: object) => resultOf(await client.run('copy_files', args));
const newPlace = (kind: string) =>
  ({ folder: `${root}/`, s3: 's3://data/', remote: 'lake:' })[kind] + `set${++places}`;

async function hashesAt(place: string): Promise<Record<string, string>> {
  if (place.startsWith(root)) return hashesIn(place);
  const [bucket, Prefix] = place.startsWith('lake:')
    ? ['lake', `raw/${place.slice(5)}/`]
    : [Bucket, `${place.slice(10)}/`];
  return hashesInBucket(minio.client, bucket, Prefix);
}

const holds = (place: string, tree: Tree) =>
  expect.poll(() => hashesAt(place), { timeout: 60_000, interval: 300 }).toEqual(hashesOf(tree));

async function replaceWorker() {
  await longhaul.workers.findLast(({ alive }) => alive)!.kill();
  await longhaul.addWorker();
}

test('odd keys and empty files keep their names, folder markers are left out, and nothing is copied twice', async () => {
  const tree = {
    'a b+c%20#?.txt': 'odd',
    '数据/é.csv': 'far',
    empty: '',
    'chart.png': bytes(9 * MiB),
  };
  for (const [path, Body] of Object.entries({ ...tree, 'marker/': '' }))
    await minio.client.send(new s3.PutObjectCommand({ Bucket, Key: `odd/${path}`, Body }));
  await minio.client.send(new s3.PutObjectCommand({ Bucket, Key: 'odd-too/x', Body: '' }));
  for (const [from, to] of [
    ['s3://data/odd', newPlace('remote')],
    ['s3://data/odd/', newPlace('folder')],
  ] as const) {
    expect(await copy({ from, to })).toMatchObject({ copied: 4, failed: 0 });
    await holds(to, tree);
    expect(await copy({ from, to })).toMatchObject({ copied: 0, skipped: 4 });
  }
  const Key = `raw/set${places - 1}/chart.png`;
  expect(
    (await minio.client.send(new s3.HeadObjectCommand({ Bucket: 'lake', Key }))).ContentType,
  ).toBe('image/png');
  expect((await copy({ from: 's3://data/odd/empty' })).lines).toMatchObject([
    { path: 'empty', size: 0 },
  ]);
  expectFailure(await client.run('copy_files', { from: 's3://data/absent' }), 'no_files');
});

test('download and upload take S3 and remotes', async () => {
  const content = bytes(20 * MiB);
  const [origin, to] = [await serveTree({ big: content }), newPlace('remote')];
  const download = (checksum: string) =>
    client.run('download', { url: `${origin.url}/big`, to: `${to}/big`, checksum });
  expectFailure(await download(`md5:${'0'.repeat(32)}`), 'checksum_mismatch');
  await holds(to, {});
  expect((await download(`sha256:${sha256(content)}`)).result.structuredContent).toMatchObject({
    to: `${to}/big`,
  });
  writeTree(root, { sent: 'by upload' });
  expect(
    (await client.run('upload', { path: 'sent', to: `${to}/` })).result.structuredContent,
  ).toMatchObject({ to: `${to}/sent` });
  await holds(to, { big: content, sent: 'by upload' });
});

test.each(['folder', 's3'])(
  'after kill -9, a copy to a %s fetches no finished file again, and a large one continues',
  async (kind) => {
    const tree = { ...smallFiles(20), large: bytes(48 * MiB) };
    let holding = true;
    const origin = await serveTree(tree, (hit, path) =>
      holding && path === 'large' ? { holdAfter: Math.max(0, 40 * MiB - hit.start) } : undefined,
    );
    const to = newPlace(kind);
    // A worker saves the hashes of only so many bytes a second, and other tests have had their share.
    await replaceWorker();
    const taskId = await client.create('copy_files', { manifest: origin.sums, to });
    await until(async () => {
      const live = await longhaul.redis.client.zrange(longhaul.key('task-timers'), 0, -1);
      const memos = await Promise.all(live.map((id) => longhaul.memos(id)));
      return JSON.stringify(memos).includes(`"bytes":${40 * MiB}`);
    }, 'a checkpoint of all that has come');
    await until(async () => (await longhaul.record(taskId)).children.live === 1);
    [holding] = [false, origin.served()];
    const before = origin.hits.length;
    await replaceWorker();

    expect(await resultOf(await client.ended(taskId))).toMatchObject({
      copied: 21,
      skipped: 0,
      failed: 0,
    });
    expect(new Set(origin.served())).toEqual(new Set(['large']));
    expect(origin.hits.slice(before).reduce((sum, { sent }) => sum + sent, 0)).toBeLessThan(
      48 * MiB,
    );
    await holds(to, tree);
  },
);

test('a cancel leaves no object and no multipart upload but whole files', async () => {
  const origin = await serveTree({ small: 'whole', large: bytes(30 * MiB) }, (hit, path) =>
    path === 'large' ? { holdAfter: Math.max(0, 20 * MiB - hit.start) } : undefined,
  );
  const to = newPlace('s3');
  const uploads = async () =>
    (await minio.client.send(new s3.ListMultipartUploadsCommand({ Bucket }))).Uploads ?? [];
  const taskId = await client.create('copy_files', { manifest: origin.list, to });
  await until(async () => (await uploads()).length > 0 && 'small' in (await hashesAt(to)));
  await client.cancel(taskId);
  await Promise.all(origin.hits.map(({ closed }) => closed));
  await holds(to, { small: 'whole' });
  await expect.poll(uploads, { timeout: 60_000 }).toEqual([]);
});

test('a random tree goes from a misbehaving origin through every kind of place, exact or with its gaps named', async () => {
  const file = fc.record({
    size: fc.constantFrom(0, 1, 70_000, 3 * MiB, 9 * MiB),
    folder: fc.constantFrom('', 'a/', 'a/b c/', '名/'),
    fault: fc.constantFrom('none', 'none', 'cut', '500', 'gone', 'no ranges'),
  });
  const route = fc.shuffledSubarray(['folder', 's3', 'remote'], { minLength: 3 });
  await fc.assert(
    fc.asyncProperty(
      fc.array(file, { minLength: 4, maxLength: 10 }),
      route,
      fc.nat(3),
      async (planned, kinds, killedHop) => {
        const files = new Map(
          planned.map((made, n) => [
            `${made.folder}f${n}`,
            { ...made, content: bytes(made.size, n), asked: 0 },
          ]),
        );
        const treeOf = (entries: typeof files) =>
          Object.fromEntries([...entries].map(([path, { content }]) => [path, content]));
        const origin = await serveTree({ ...treeOf(files), sure: 'arrives' }, (hit, path) => {
          const asked = files.get(path);
          const first = asked && asked.asked++ === 0;
          if (asked?.fault === 'gone' || (first && asked.fault === '500'))
            return (hit.reply(asked.fault === 'gone' ? 404 : 500), true);
          return {
            ranges: asked?.fault !== 'no ranges',
            cutAfter: first && asked.fault === 'cut' ? asked.size >> 1 : undefined,
          };
        });
        const gone = [...files].flatMap(([path, { fault }]) => (fault === 'gone' ? path : []));
        const expected = {
          ...treeOf(new Map([...files].filter(([path]) => !gone.includes(path)))),
          sure: 'arrives',
        };

        let source: object = { manifest: origin.sums };
        for (const [hop, to] of [...kinds, kinds[0]!].map(newPlace).entries()) {
          const taskId = await client.create('copy_files', { ...source, to });
          if (hop === killedHop)
            await until(async () => (await longhaul.record(taskId)).children).then(replaceWorker);
          const { copied, failures } = await resultOf(await client.ended(taskId));
          expect(failures.map(({ path }: any) => path).toSorted()).toEqual(
            hop === 0 ? gone.toSorted() : [],
          );
          expect(copied).toBe(Object.keys(expected).length);
          await holds(to, expected);
          source = { from: to };
        }
      },
    ),
    { numRuns: Number(process.env.TEST_RUNS ?? 3), endOnFailure: true },
  );
});

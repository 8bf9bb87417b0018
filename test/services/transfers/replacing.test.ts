// What test/workers/transfer has of replacing and of repeated calls, for uploads.
import { join } from 'node:path';
import { PutObjectCommand } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { hashesInBucket, startMinio } from '../../support/origin-servers.js';
import { bytes, type Hit, MiB, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure } from '../../workers/transfer/outcomes.js';
import { byPath, expectFates, FATES } from '../../workers/transfer/replacing.js';
import { hashesOf, writeTree } from '../../workers/transfer/sets.js';

const Bucket = 'data';
const root = temporaryDirectory();
let minio: Awaited<ReturnType<typeof startMinio>>;
let longhaul: Deployment;
let client: Wire2026;
let answer = (hit: Hit): unknown => hit.relay(minio.url);

beforeAll(async () => {
  minio = await startMinio(temporaryDirectory(), [Bucket]);
  const proxy = await startOrigin((hit) => answer(hit));
  longhaul = await deploy({
    env: {
      ...BUILT_IN,
      LONGHAUL_S3_ENDPOINT: proxy.url,
      LONGHAUL_ALLOW_BUCKETS: `s3://${Bucket}`,
      LONGHAUL_UPLOAD_ROOT: root,
    },
  });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

test.each(Object.keys(FATES) as (keyof typeof FATES)[])('upload with overwrite: %s', (overwrite) =>
  expectFates(
    {
      writeSource: (files) => writeTree(join(root, overwrite), files),
      async writeDestination(files) {
        for (const [path, Body] of Object.entries(files))
          await minio.client.send(
            new PutObjectCommand({ Bucket, Key: `${overwrite}/${path}`, Body }),
          );
      },
      transfer: (paths, given) =>
        byPath(paths, (path) =>
          client.run('upload', {
            path: `${overwrite}/${path}`,
            to: `s3://${Bucket}/${overwrite}/`,
            overwrite: given,
          }),
        ),
      holds: async (files) =>
        expect(await hashesInBucket(minio.client, Bucket, `${overwrite}/`)).toEqual(
          hashesOf(files),
        ),
    },
    overwrite,
  ),
);

test.each([
  ['unchanged', 0, ['2']],
  ['edited', 1, ['1', '2']],
])(
  'an upload that was refused half-way is made again, with its file %s',
  async (name, seed, resent) => {
    let [refusing, parts] = [true, [] as string[]];
    answer = async (hit) => {
      const part = /partNumber=(\d+)/.exec(hit.request.url!)?.[1];
      if (part === '2' && refusing) {
        await Promise.all([hit.received(), until(() => parts.length > 0)]);
        return hit.reply(403, {}, '<Error><Code>AccessDenied</Code></Error>');
      }
      await hit.relay(minio.url);
      if (part) parts.push(part);
    };
    const args = { path: name, to: `s3://${Bucket}/repeated/${name}/a` };
    writeTree(root, { [name]: bytes(9 * MiB) });
    expectFailure(await client.run('upload', args), 'forbidden');

    [refusing, parts] = [false, []];
    const content = bytes(9 * MiB, seed);
    if (name === 'edited') writeTree(root, { [name]: content });
    expect((await client.run('upload', args)).result.structuredContent).toMatchObject({
      sha256: sha256(content),
    });
    expect(parts.toSorted()).toEqual(resent);
    expect(await hashesInBucket(minio.client, Bucket, `repeated/${name}/`)).toEqual(
      hashesOf({ a: content }),
    );
  },
);

import { join } from 'node:path';
import * as s3 from '@aws-sdk/client-s3';
import { expect, test } from 'vitest';
import { deployProcesses } from '../../support/deployment.js';
import { startMinio } from '../../support/origin-servers.js';
import { sha256 } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { expectModelHolds, type Destination, folderAt } from '../../workers/transfer/model.js';
import { BUILT_IN } from '../../workers/transfer/outcomes.js';

const Bucket = 'data';

function prefixAt(client: s3.S3Client, Prefix: string): Destination {
  const hashOf = async (Key: string) => {
    const { Body } = await client.send(new s3.GetObjectCommand({ Bucket, Key }));
    return [Key.slice(Prefix.length), sha256(await Body!.transformToByteArray())];
  };
  return {
    address: `s3://${Bucket}/${Prefix}`,
    async hashes() {
      const { Contents = [] } = await client.send(new s3.ListObjectsV2Command({ Bucket, Prefix }));
      const keys = Contents.map(({ Key }) => Key!).filter((key) => !key.includes('-copy/notes/'));
      return Object.fromEntries(await Promise.all(keys.map(hashOf)));
    },
    write: (path, Body) =>
      client.send(new s3.PutObjectCommand({ Bucket, Key: Prefix + path, Body })),
    remove: (path) => client.send(new s3.DeleteObjectCommand({ Bucket, Key: Prefix + path })),
  };
}

test.each(['a folder', 'S3'])(
  'random copies to %s, with faults, kills and cancels, do as the model says',
  async (kind) => {
    const root = temporaryDirectory();
    const minio = await startMinio(temporaryDirectory(), [Bucket]);
    const env = {
      ...BUILT_IN,
      LONGHAUL_CONCURRENCY: '8',
      LONGHAUL_S3_ENDPOINT: minio.url,
      LONGHAUL_ALLOW_BUCKETS: `s3://${Bucket}`,
      LONGHAUL_UPLOAD_ROOT: root,
      LONGHAUL_DOWNLOAD_ROOT: root,
      LONGHAUL_LOCK_DURATION: '3s',
    };
    await using longhaul = await deployProcesses({ workers: 2, env });
    let copies = 0;
    await expectModelHolds(
      {
        longhaul,
        client: new Wire2026(longhaul.frontEnds[0]!.url),
        root,
        newDestination: () =>
          kind === 'S3'
            ? prefixAt(minio.client, `copy${++copies}/`)
            : folderAt(join(root, `copy${++copies}`)),
        async replaceWorker() {
          await longhaul.workers.shift()!.kill();
          await longhaul.addWorker();
        },
      },
      4,
    );
    const uploads = async () =>
      (await minio.client.send(new s3.ListMultipartUploadsCommand({ Bucket }))).Uploads ?? [];
    await expect.poll(uploads, { timeout: 30_000 }).toEqual([]);
  },
);

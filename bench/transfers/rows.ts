import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PARTS_AT_ONCE, partSizeFor } from '../../src/files/blobs/s3/protocol.js';
import { MiB } from '../../test/support/origin.js';
import { program } from '../../test/support/programs.js';
import { until } from '../../test/support/until.js';
import { compare, type Cost, costOfPrograms, peakMemory, run } from './measure.js';
import type { Testbed } from './testbed.js';

const GiB = 1024 * MiB;
export const inMiB = (bytes: number): string => `${Math.round(bytes / MiB)} MiB`;

/** `size` and `files` are `--size` and `--files`. */
export type Row = (testbed: Testbed, rounds: number, size: number, files: number) => Promise<void>;

async function saving(testbed: Testbed, work: (path: string) => Promise<unknown>): Promise<Cost> {
  const path = join(testbed.directory, 'saved');
  const cost = await costOfPrograms(() => work(path));
  rmSync(path);
  return cost;
}

const download: Row = async (testbed, rounds, size) => {
  console.log(`${inMiB(size)} download, hashed and synced to disk (target: 1.0×)`);
  const source = await testbed.source(size);
  const url = `${testbed.nginx}/${source.name}`;
  await compare(rounds, () => testbed.transfer('download', { url }, source), {
    'curl, openssl, sync': () =>
      saving(testbed, async (path) => {
        await run(program('curl'), ['-fsS', '-o', path, url]);
        await run(program('openssl'), ['dgst', '-sha256', path]);
        await run('sync', [path]);
      }),
  });
};

const throttled: Row = async (testbed, rounds) => {
  console.log('256 MiB at 10 MiB/s a connection, with 8 connections (target: 1.0×)');
  const source = await testbed.source(256 * MiB);
  const url = `${testbed.nginx}/slow/${source.name}`;
  await compare(rounds, () => testbed.transfer('download', { url, connections: 8 }, source), {
    'aria2c -x8 -s8': () =>
      saving(testbed, () =>
        run(program('aria2c'), [
          '--no-conf',
          '-q',
          '-x8',
          '-s8',
          '-d',
          testbed.directory,
          '-o',
          'saved',
          url,
        ]),
      ),
  });
};

const upload: Row = async (testbed, rounds, size) => {
  console.log(`${inMiB(size)} upload to MinIO, with the same parts and concurrency (target: 1.0×)`);
  const source = await testbed.source(size);
  const rclone =
    (...flags: string[]) =>
    (): Promise<Cost> =>
      testbed.rclone(
        'copyto',
        source.path,
        ':s3:bench/rclone',
        '--no-check-dest',
        `--s3-chunk-size=${partSizeFor(size)}B`,
        `--s3-upload-concurrency=${PARTS_AT_ONCE}`,
        `--multi-thread-streams=${PARTS_AT_ONCE}`,
        ...flags,
      );
  await compare(
    rounds,
    () =>
      testbed.transfer(
        'upload',
        { path: source.name, to: 's3://bench/longhaul', overwrite: 'always' },
        source,
      ),
    {
      rclone: rclone(),
      // It then makes no hash of the whole file, which Longhaul still does.
      'rclone --s3-disable-checksum': rclone('--s3-disable-checksum'),
    },
  );
};

const resume: Row = async (testbed, rounds, size) => {
  console.log(
    `Bytes fetched again after kill -9, half-way through ${inMiB(size)} (target: 64 MiB a connection)`,
  );
  const source = await testbed.source(size);
  const log = join(testbed.directory, 'access.log');
  const brisk = { LONGHAUL_LOCK_DURATION: '3s' };
  await testbed.replaceWorker('SIGTERM', brisk);
  for (const connections of [4, 1]) {
    const again: number[] = [];
    for (let round = 0; round < rounds; round++) {
      writeFileSync(log, '');
      const taskId = await testbed.client.create('download', {
        url: `${testbed.nginx}/${source.name}`,
        connections,
      });
      await until(async () => (await testbed.longhaul.record(taskId)).progress.done >= size / 2);
      await testbed.replaceWorker('SIGKILL', brisk);
      const { file } = await testbed.result(taskId, source);
      if ((await testbed.longhaul.record(taskId)).attempt < 2)
        throw new Error('The kill came too late.');
      await testbed.client.call('delete_file', { file });
      const sent = readFileSync(log, 'utf8')
        .split('\n')
        .reduce((sum, line) => sum + Number(line), 0);
      again.push((sent - size) / connections);
    }
    console.log(
      `  ${connections} at once: at most ${inMiB(Math.max(...again))} a connection in ${rounds} rounds`,
    );
  }
  await testbed.replaceWorker('SIGTERM');
};

/** Each in a fresh worker. */
function memory(
  title: string,
  cases: [
    what: string,
    size: number,
    count: number,
    kind: 'download' | 'to S3' | 'URL to S3' | 'upload',
  ][],
): Row {
  return async (testbed) => {
    console.log(title);
    for (const [what, size, count, kind] of cases) {
      const source = await testbed.source(size);
      await testbed.replaceWorker(
        'SIGTERM',
        kind === 'to S3' ? { LONGHAUL_STORE: 's3://store' } : {},
      );
      const idle = peakMemory(testbed.worker.pid);
      const one = (index: number): Promise<Cost> =>
        kind === 'upload'
          ? testbed.transfer(
              'upload',
              { path: source.name, to: `s3://bench/${index}`, overwrite: 'always' },
              source,
            )
          : testbed.transfer(
              'download',
              {
                url: `${testbed.nginx}/${source.name}`,
                ...(kind === 'URL to S3' && { to: `s3://bench/${index}`, overwrite: 'always' }),
              },
              source,
            );
      await Promise.all(Array.from({ length: count }, (_none, index) => one(index)));
      console.log(
        `  ${what.padEnd(44)} ${inMiB(peakMemory(testbed.worker.pid))} (${inMiB(idle)} before it)`,
      );
    }
    await testbed.replaceWorker('SIGTERM');
  };
}

export const FILE_ROWS: Record<string, Row> = {
  download,
  throttled,
  upload,
  resume,
  memory: memory("A worker's peak memory with one transfer (target: 200 MiB)", [
    ['1 GiB download', GiB, 1, 'download'],
    ['1 GiB download into the S3 store', GiB, 1, 'to S3'],
    ['1 GiB upload to S3', GiB, 1, 'upload'],
  ]),
  large: memory("A worker's peak memory with a larger file (target: 250 MiB)", [
    ['10 GiB download', 10 * GiB, 1, 'download'],
    ['5 GiB from a URL to S3', 5 * GiB, 1, 'URL to S3'],
  ]),
  eight: memory("A worker's peak memory with eight transfers at once (target: 400 MiB)", [
    ['256 MiB downloads', 256 * MiB, 8, 'download'],
    ['256 MiB downloads into the S3 store', 256 * MiB, 8, 'to S3'],
    ['256 MiB from a URL to S3', 256 * MiB, 8, 'URL to S3'],
    ['256 MiB uploads to S3', 256 * MiB, 8, 'upload'],
  ]),
};

// What release 0.2 has copied or has left half-way, taken over by this build.
/* oxlint-disable vitest/expect-expect, vitest/no-standalone-expect, vitest/valid-title -- `halfWay` makes the tests. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as s3 from '@aws-sdk/client-s3';
import { beforeAll, describe, expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { AWS_ENV, hashesInBucket, startMinio } from '../../support/origin-servers.js';
import { bytes, MiB, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { spawnReleased } from '../../support/release.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import {
  BUILT_IN,
  expectFailure,
  expectFile,
  progressed,
  stored,
} from '../../workers/transfer/outcomes.js';
import {
  hashesIn,
  hashesOf,
  resultOf,
  serveTree,
  smallFiles,
  type Tree,
  writeTree,
} from '../../workers/transfer/sets.js';
import { startTus } from '../../workers/transfer/tus.js';

const Bucket = 'data';
const LARGE = bytes(44 * MiB);
/** The release does not get past 40 MiB without a checkpoint. */
const HELD_AT = 42 * MiB;
const root = temporaryDirectory();
let minio: Awaited<ReturnType<typeof startMinio>>;
let places = 0;

beforeAll(async () => {
  minio = await startMinio(temporaryDirectory(), [Bucket]);
});

const newPlace = (kind: string) => `${kind === 'S3' ? `s3://${Bucket}` : root}/place${++places}`;
const prefixOf = (place: string) => `${place.slice(`s3://${Bucket}/`.length)}/`;

/** The files at a place, and what is unfinished there: tasks' folders, or multipart uploads. */
async function contentsOf(place: string) {
  if (place.startsWith(root)) {
    const own = readdirSync(join(place, '.longhaul-copy'));
    return { files: hashesIn(place), unfinished: own.filter((name) => name !== 'notes') };
  }
  const { Uploads = [] } = await minio.client.send(new s3.ListMultipartUploadsCommand({ Bucket }));
  return {
    files: await hashesInBucket(minio.client, Bucket, prefixOf(place)),
    unfinished: Uploads.filter(({ Key }) => Key!.startsWith(prefixOf(place))),
  };
}

const holds = (place: string, tree: Tree) =>
  expect
    .poll(() => contentsOf(place), { timeout: 20_000 })
    .toEqual({ files: hashesOf(tree), unfinished: [] });

/** A deployment of the release, which `upgrade` replaces with this build. */
async function deployRelease(endpoint = minio.url) {
  const env = {
    ...BUILT_IN,
    LONGHAUL_TOKENS: 'one:one-token,two:two-token',
    LONGHAUL_S3_ENDPOINT: endpoint,
    LONGHAUL_ALLOW_BUCKETS: `s3://${Bucket}`,
    LONGHAUL_UPLOAD_ROOT: root,
    LONGHAUL_DOWNLOAD_ROOT: root,
    LONGHAUL_LOCK_DURATION: '5s',
  };
  const longhaul = await deploy({ frontEnds: 0, workers: 0, env });
  const [worker, frontEnd] = await Promise.all([
    spawnReleased(longhaul, 'worker', AWS_ENV, '0.2'),
    spawnReleased(longhaul, 'front end', AWS_ENV, '0.2'),
  ]);
  return {
    longhaul,
    client: new Wire2026(longhaul.url, { token: 'one-token' }),
    other: new Wire2026(longhaul.url, { token: 'two-token' }),
    async upgrade(signal: NodeJS.Signals, meanwhile?: () => unknown) {
      await Promise.all([worker.kill(signal), frontEnd.kill()]);
      await longhaul.addFrontEnd();
      await meanwhile?.();
      await longhaul.addWorker();
    },
    [Symbol.asyncDispose]: () => longhaul.close(),
  };
}

type Running = Awaited<ReturnType<typeof deployRelease>>;

test("the release's copies count as Longhaul's own, unless they have been edited", async () => {
  await using running = await deployRelease();
  const { client } = running;
  const tree: Tree = { ...smallFiles(17), large: bytes(3 * MiB), changed: 'old', edited: 'old' };
  const [origin, folder, bucket] = [await serveTree(tree), newPlace('a folder'), newPlace('S3')];
  const put = (place: string, path: string, Body: Buffer | string) =>
    place.startsWith(root)
      ? writeTree(place, { [path]: Body })
      : minio.client.send(new s3.PutObjectCommand({ Bucket, Key: prefixOf(place) + path, Body }));
  const write = async (files: Tree) => {
    Object.assign(tree, files);
    for (const [path, content] of Object.entries(files))
      await Promise.all([put(folder, path, content), put(bucket, path, content)]);
  };
  await write(tree);
  const sources = [
    { manifest: origin.sums },
    { manifest: origin.list },
    { from: folder },
    { from: bucket },
  ];
  const calls = sources.flatMap((source) =>
    ['a folder', 'S3'].map((kind) => ({ ...source, to: newPlace(kind) })),
  );
  const copyAll = () =>
    Promise.all(calls.map(async (call) => resultOf(await client.run('copy_files', call))));
  // In turn, since the release's copies to S3 share a temporary file if they have a path in common.
  for (const call of calls)
    expect(await resultOf(await client.run('copy_files', call))).toMatchObject({
      copied: 20,
      failures: [],
    });

  await running.upgrade('SIGTERM');
  origin.served();
  expect(await copyAll()).toMatchObject(calls.map(() => ({ skipped: 20 })));
  expect(origin.served()).toEqual([]);

  await write({ changed: 'new', large: bytes(3 * MiB, 1) });
  for (const { to } of calls) await put(to, 'edited', 'own');
  const failures = [{ path: 'edited', kind: 'conflict' }];
  expect(await copyAll()).toMatchObject(calls.map(() => ({ replaced: 2, skipped: 17, failures })));
  for (const { to } of calls) await holds(to, { ...tree, edited: 'own' });
});

describe.each(['SIGKILL', 'SIGTERM'] as const)('what the release was doing at a %s', (signal) => {
  let running: Running;
  let upgraded = false;
  /** Every request for a part of an upload that has reached MinIO. */
  const parts: string[] = [];
  const meanwhile: (() => unknown)[] = [];
  const beginnings: (() => Promise<void>)[] = [];

  /** `begin` leaves the release in mid-work, and returns the check of what this build makes of it. */
  function halfWay(name: string, begin: () => Promise<() => Promise<unknown>>) {
    let check: () => Promise<unknown>;
    beginnings.push(async () => void (check = await begin()));
    test(name, () => check());
  }

  beforeAll(async () => {
    const proxy = await startOrigin(async (hit) => {
      const part = /^\/data\/(.*\/sent)\?.*partNumber=(\d+)/.exec(hit.request.url!);
      if (part && !upgraded && part[2] !== '1') return;
      await hit.relay(minio.url);
      if (part) parts.push(`${part[1]} ${part[2]}`);
    });
    running = await deployRelease(proxy.url);
    await Promise.all(beginnings.map((begin) => begin()));
    await running.upgrade(signal, async () => {
      upgraded = true;
      for (const change of meanwhile) await change();
    });
    return () => running.longhaul.close();
  });

  async function beginDownload(to: string | undefined) {
    const origin = await startOrigin((hit) =>
      hit.serve(LARGE, upgraded ? {} : { holdAfter: HELD_AT }),
    );
    const args = { url: `${origin.url}/large`, to: to && `${to}/`, connections: 1 };
    const taskId = await running.client.create('download', args);
    await progressed(running.client, taskId, HELD_AT);
    return { origin, taskId };
  }

  for (const kind of ['the store', 'a folder', 'S3']) {
    halfWay(`a download to ${kind} continues from its checkpoint`, async () => {
      const to = kind === 'the store' ? undefined : newPlace(kind);
      const { origin, taskId } = await beginDownload(to);
      return async () => {
        const task = await running.client.ended(taskId);
        expect(task.result.structuredContent).toMatchObject({
          name: 'large',
          sha256: sha256(LARGE),
        });
        await (to ? holds(to, { large: LARGE }) : expectFile(task, LARGE));
        const [, resumed, ...rest] = origin.hits;
        expect(resumed!.start).toBeGreaterThanOrEqual(signal === 'SIGTERM' ? HELD_AT : 16 * MiB);
        // One byte, which confirms that the source has not changed.
        expect(rest.map(({ sent }) => sent)).toEqual([1]);
      };
    });

    halfWay(`a copy to ${kind} plans again, and ends with every file`, async () => {
      const client = kind === 'the store' ? running.other : running.client;
      const to = kind === 'the store' ? undefined : newPlace(kind);
      // The release makes batches of two of these.
      const tree = { ...smallFiles(66), large: bytes(3 * MiB) };
      const origin = await serveTree(tree, (_hit, path) =>
        path === 'large' && !upgraded ? { holdAfter: MiB } : undefined,
      );
      const taskId = await client.create('copy_files', { manifest: origin.sums, to });
      await client.until(
        taskId,
        ({ _meta }) => _meta['longhaul/progress'].bytes.done === MiB + 6600,
      );
      await until(async () => (await running.longhaul.record(taskId)).children.live === 1);
      origin.served();
      return async () => {
        const { copied, skipped, failed, lines } = await resultOf(await client.ended(taskId));
        expect([copied, skipped, failed]).toEqual(to ? [1, 66, 0] : [67, 0, 0]);
        expect(origin.served()).toHaveLength(copied);
        if (to) await holds(to, tree);
        const { files } = (await client.call('list_files')).structuredContent;
        const hashOf = (id: string) => files.find(({ file }: any) => file === id).sha256;
        const found = lines.map((line: any) => [line.path, to ? line.sha256 : hashOf(line.file)]);
        expect(Object.fromEntries(found)).toEqual(hashesOf(tree));
      };
    });
  }

  for (const kind of ['a folder', 'S3'])
    halfWay(`a download to ${kind} that is cancelled leaves nothing`, async () => {
      const to = newPlace(kind);
      const origin = await startOrigin((hit) => hit.serve(LARGE, { holdAfter: MiB }));
      const taskId = await running.client.create('download', {
        url: origin.url,
        to: `${to}/a`,
        connections: 1,
      });
      await progressed(running.client, taskId, MiB);
      meanwhile.push(() => running.client.cancel(taskId));
      return async () => {
        await running.longhaul.reaches(taskId, 'done');
        await (kind === 'S3' ? holds(to, {}) : expect(readdirSync(to)).toEqual([]));
      };
    });

  const sent = bytes(20 * MiB);

  async function beginUpload() {
    const [from, to] = [newPlace('a folder'), newPlace('S3')];
    writeTree(from, { sent });
    const taskId = await running.client.create('upload', { path: `${from}/sent`, to: `${to}/` });
    const numbers = () =>
      parts.filter((part) => part.startsWith(prefixOf(to))).map((part) => part.slice(-1));
    await until(() => numbers().length === 1);
    expect((await contentsOf(to)).unfinished).toHaveLength(1);
    return { from, to, taskId, numbers };
  }

  halfWay('an upload to S3 sends only the parts that are missing', async () => {
    const { to, taskId, numbers } = await beginUpload();
    return async () => {
      const { structuredContent } = (await running.client.ended(taskId)).result;
      expect(structuredContent).toEqual({
        to: `${to}/sent`,
        size: sent.length,
        sha256: sha256(sent),
      });
      expect(numbers().toSorted()).toEqual(['1', '2', '3']);
      await holds(to, { sent });
    };
  });

  halfWay('an upload whose file has changed meanwhile makes no mixed object', async () => {
    const { from, to, taskId } = await beginUpload();
    meanwhile.push(() => writeTree(from, { sent: bytes(sent.length, 1) }));
    return async () => {
      expectFailure(await running.client.ended(taskId), 'source_changed');
      await holds(to, {});
    };
  });

  halfWay("an upload by tus continues from the server's offset", async () => {
    const { url, uploads } = await startTus();
    const outer = await startOrigin((hit) => {
      let seen = 0;
      if (!upgraded)
        hit.request.on(
          'data',
          (chunk) => (seen += chunk.length) > MiB && hit.request.unpipe().pause(),
        );
      meanwhile.push(() => hit.request.socket.destroy());
      return hit.relay(url);
    });
    const file = await stored(running.client, sent);
    const taskId = await running.client.create('upload', {
      file,
      to: `${outer.url}/files`,
      protocol: 'tus',
    });
    await until(() => uploads()[0]!.length >= MiB);
    return async () => {
      expect((await running.client.ended(taskId)).result.structuredContent.sha256).toBe(
        sha256(sent),
      );
      expect(uploads().map((one) => sha256(one))).toEqual([sha256(sent)]);
      expect(Number(outer.hits.at(-1)!.request.headers['upload-offset'])).toBeGreaterThanOrEqual(
        MiB,
      );
    };
  });
});

import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { newId } from '../../src/base/id.js';
import { Keyring } from '../../src/base/secret/keyring.js';
import type { DraftOptions } from '../../src/files/blobs/blob-store.js';
import { openStore, storeOptions } from '../../src/files/blobs/open-store.js';
import { gapsIn } from '../../src/files/blobs/ranges.js';
import { FileRecords } from '../../src/files/records.js';
import { markedId, markOf } from '../../src/files/store-mark.js';
import { Sweeper } from '../../src/files/sweeper.js';
import { Namespace } from '../../src/redis/namespace.js';
import { SECRET } from '../support/deployment.js';
import { bytes, MiB, sha256 } from '../support/origin.js';
import { until } from '../support/until.js';
import { stored } from '../workers/transfer/outcomes.js';
import type { StoreDeployment } from './store-suite.js';

const content = bytes(17 * MiB);
const TERMS: DraftOptions = { maxSize: 1024 * MiB, confirm: async () => {} };

async function* chunks(from: Buffer, start: number, end: number) {
  for (let at = start; at < end; at += 700_001)
    yield from.subarray(at, Math.min(at + 700_001, end));
}

/** The byte store alone, as one process sees it. */
export function describeBytes(deployed: StoreDeployment) {
  const open = (namespace = 'alone') => {
    const env = { ...deployed.longhaul.env, ...deployed.env() };
    const place = {
      store: env.LONGHAUL_STORE,
      s3Endpoint: env.LONGHAUL_S3_ENDPOINT,
      dataDir: env.LONGHAUL_DATA_DIR!,
    };
    return openStore(storeOptions({ ...place, namespace, stallTimeout: 60_000 }));
  };

  test('ranges written in any order, by attempts that die at any point, make the file', async () => {
    const store = await open();
    const offset = fc.oneof(
      fc.nat(content.length),
      fc.nat(100),
      fc.constantFrom(8 * MiB, 16 * MiB),
    );
    const step = fc.record({
      from: offset,
      to: offset,
      next: fc.constantFrom('write', 'sync', 'sync', 'hand over', 'die'),
    });
    const property = fc.asyncProperty(
      offset,
      fc.boolean(),
      fc.array(step, { maxLength: 6 }),
      async (size, known, steps) => {
        const [file, terms] = [newId(), { ...TERMS, size: known ? size : undefined }];
        let blobDraft = await store.begin(file, terms);
        let saved = { state: await blobDraft.sync(), written: blobDraft.written };
        const fill = (start: number, end: number) =>
          Promise.all(
            gapsIn(blobDraft.written, { start, end }).map((gap) =>
              blobDraft.write(chunks(content, gap.start, gap.end), gap.start),
            ),
          );
        for (const { from, to, next } of steps) {
          await fill(Math.min(from, to, size), Math.min(Math.max(from, to), size));
          if (next === 'write') continue;
          const state = await blobDraft.sync();
          if (next !== 'die') saved = { state, written: blobDraft.written };
          if (next === 'sync') continue;
          blobDraft = (await store.resume(file, JSON.parse(JSON.stringify(saved.state)), terms))!;
          expect(blobDraft.written).toEqual(saved.written);
        }
        await fill(0, size);
        const { blob, sha256: hash } = await blobDraft.finish();
        await store.remove(file, blob);
        const read = await buffer((await store.read({ file, blob }, { start: 0, end: size }))!);
        expect([hash, sha256(read)]).toEqual(Array(2).fill(sha256(content.subarray(0, size))));
        await store.remove(file);
      },
    );
    await fc.assert(property, { numRuns: 15, unbiased: true, endOnFailure: true });
  });

  test('a replaced writer, even in the middle of a write, cannot alter the file', async () => {
    const [store, file, wrong] = [await open(), newId(), bytes(content.length, 'changed')];
    const first = await store.begin(file, TERMS);
    await first.write(chunks(content, 0, 9 * MiB), 0);
    const state = await first.sync();
    let wake!: () => void;
    const frozen = new Promise<void>((resolve) => (wake = resolve));
    const late = first.write(
      (async function* () {
        await frozen;
        yield* chunks(wrong, 9 * MiB, wrong.length);
      })(),
      9 * MiB,
    );

    const second = (await store.resume(file, state, TERMS))!;
    await second.write(chunks(content, 9 * MiB, content.length), 9 * MiB);
    const { blob } = await second.finish();
    wake();
    await late.then(() => first.finish()).catch(() => {});
    expect(
      sha256(await buffer((await store.read({ file, blob }, { start: 0, end: content.length }))!)),
    ).toBe(sha256(content));
  });

  test('a replaced writer that wakes after its last sync cannot alter the file', async () => {
    const [store, file] = [await open(), newId()];
    const first = await store.begin(file, TERMS);
    await first.write(chunks(content, 0, 100), 0);
    const second = (await store.resume(file, await first.sync(), TERMS))!;
    await second.write(chunks(content, 100, 200), 100);
    const third = (await store.resume(file, await second.sync(), TERMS))!;
    const wrong = bytes(400, 'changed');
    await first.write(chunks(wrong, 100, 400), 100);
    await first.sync().catch(() => {});
    await third.write(chunks(content, 200, 300), 200);
    const { blob } = await third.finish();
    await second.write(chunks(wrong, 200, 400), 200);
    const read = await buffer((await store.read({ file, blob }, { start: 0, end: 300 }))!);
    expect(read).toEqual(content.subarray(0, 300));
  });

  test('a draft whose bytes are gone cannot be resumed', async () => {
    const [store, file] = [await open(), newId()];
    const blobDraft = await store.begin(file, TERMS);
    await blobDraft.write(chunks(content, 0, 9 * MiB), 0);
    const state = await blobDraft.sync();
    await store.remove(file);
    expect(await store.resume(file, state, TERMS)).toBeUndefined();
  });

  test('bytes that no record knows are swept after a day, and no others', async () => {
    const { longhaul, client } = deployed;
    const [store, kept] = [await open('longhaul'), await stored(client, 'kept')];
    const orphan = markedId(markOf(kept));
    const blobDraft = await store.begin(orphan, TERMS);
    await blobDraft.write(chunks(content, 0, 9 * MiB), 0);
    await blobDraft.sync();
    const records = new FileRecords(
      new Namespace(longhaul.redis.client, 'longhaul', () => {}),
      new Keyring([SECRET]),
      {} as never,
    );
    const sweepAfter = async (hours: number) => {
      await longhaul.redis.client.del(longhaul.key('store-scanned'));
      await new Sweeper(records, store, () => Date.now() + hours * 3_600_000).sweep();
      return (await deployed.heldOf(orphan)).length;
    };
    expect(await sweepAfter(23)).toBeGreaterThan(0);
    await until(async () => (await sweepAfter(25)) === 0);
    expect(await deployed.heldOf(kept)).not.toEqual([]);
  });
}

import { expect, test } from 'vitest';
import { Keyring } from '../../src/base/secret/keyring.js';
import { DiskStore } from '../../src/files/blobs/disk/store.js';
import { FileRecords } from '../../src/files/records.js';
import { markOf } from '../../src/files/store-mark.js';
import { Sweeper } from '../../src/files/sweeper.js';
import { Namespace } from '../../src/redis/namespace.js';
import { deploy, type Deployment, SECRET } from '../support/deployment.js';
import { temporaryDirectory } from '../support/process.js';
import { Wire2026 } from '../support/wire.js';
import { diskFolder, onDisk, stored } from '../workers/transfer/outcomes.js';

async function sweepNextWeek(longhaul: Deployment) {
  const namespace = new Namespace(longhaul.redis.client, 'longhaul', () => {});
  const records = new FileRecords(namespace, new Keyring([SECRET]), {} as never);
  records.takeScan = async () => true;
  const store = await DiskStore.open(diskFolder(longhaul));
  await new Sweeper(records, store, () => Date.now() + 7 * 86_400_000).sweep();
}

const holds = (longhaul: Deployment, file: string) => onDisk(longhaul).join().includes(file);

test("a sweep removes its own deployment's orphans, and nothing of another's or of a lost Redis", async () => {
  const env = { LONGHAUL_DATA_DIR: temporaryDirectory() };
  await using one = await deploy({ env, workers: 0 });
  await using other = await deploy({ env, workers: 0 });
  const store = ({ frontEnds }: Deployment) => stored(new Wire2026(frontEnds[0]!.url), 'text');
  const [orphan, live, foreign] = [await store(one), await store(one), await store(other)];
  await one.redis.client.del(one.key(`file:${orphan}`));
  await sweepNextWeek(one);
  expect([orphan, live, foreign].map((file) => holds(one, file))).toEqual([false, true, true]);

  await one.redis.client.flushall();
  await sweepNextWeek(one);
  expect(holds(one, live)).toBe(true);
});

test('the mark is asked for once by a task that writes files, and not by any other', async () => {
  await using longhaul = await deploy();
  const client = new Wire2026(longhaul.url);
  const mark = () => longhaul.redis.client.hget(longhaul.key('upkeep'), 'storeMark');
  await client.run('echo', { text: 'hi' });
  expect(await mark()).toBeNull();

  const namespace = new Namespace(longhaul.redis.client, 'longhaul', () => {});
  const index = new FileRecords(namespace, new Keyring([SECRET]), {} as never).catalog({
    owner: 'a',
  });
  const first = await index.storeMark();
  const { file } = (await client.call('create_upload', { name: 'a' })).structuredContent;
  expect([markOf(file), await mark()]).toEqual([first, first]);
  await longhaul.redis.client.hdel(longhaul.key('upkeep'), 'storeMark');
  expect([await index.storeMark(), await mark()]).toEqual([first, null]);
});

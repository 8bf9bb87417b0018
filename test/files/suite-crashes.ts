import { expect, test } from 'vitest';
import { Keyring } from '../../src/base/secret/keyring.js';
import { TaskSeal } from '../../src/redis/sealing.js';
import { SECRET } from '../support/deployment.js';
import { bytes, MiB, startOrigin } from '../support/origin.js';
import { until } from '../support/until.js';
import { expectFile, progressed } from '../workers/transfer/outcomes.js';
import { deployOn, type StoreDeployment, type StoreKind } from './store-suite.js';

const content = bytes(40 * MiB);
const HELD_AT = 24 * MiB + 12_345;

/** A real worker, whose locks lapse soon after it is killed or frozen. */
const spawnDoomed = (deployed: StoreDeployment) =>
  deployed.longhaul.spawnWorker({ ...deployed.env(), LONGHAUL_LOCK_DURATION: '2s' });

/** Starts a download that stops at 60%, and waits until some of it is in a checkpoint. */
async function heldDownload(deployed: StoreDeployment, wake?: Promise<unknown>, first = content) {
  const { client, longhaul } = deployed;
  const etag = '"same"';
  const origin = await startOrigin((hit) =>
    hit.index === 0
      ? hit.serve(first, { etag, holdAfter: HELD_AT, until: wake })
      : hit.serve(content, { etag }),
  );
  const taskId = await client.create('download', { url: origin.url, connections: 1 });
  await progressed(client, taskId, HELD_AT);
  const seal = new TaskSeal(new Keyring([SECRET]), taskId);
  await until(async () => {
    const fields = await longhaul.redis.client.hgetall(longhaul.key(`task:${taskId}`));
    const memos = Object.entries(fields).filter(([memoId]) => memoId.startsWith('memo:'));
    return JSON.stringify(memos.map(([memoId, memo]) => seal.open('memo', memo, memoId))).includes(
      'start',
    );
  }, 'a checkpoint with some bytes');
  return { origin, taskId };
}

export function describeKill(kind: StoreKind) {
  test("after kill -9, a download and a user's own drafts continue on another worker", async () => {
    await using deployed = await deployOn(kind);
    const worker = await spawnDoomed(deployed);
    const { client, longhaul } = deployed;
    const pagesHeldAt = async (held: string) => {
      let asked = 0;
      const origin = await startOrigin(
        (hit) =>
          (hit.request.url === held && asked++ === 0) ||
          hit.reply(200, {}, `page ${hit.request.url}\n`),
      );
      const taskId = await client.create('pages', { url: origin.url, count: 5 });
      await until(() => asked > 0);
      return { taskId, asked: () => origin.hits.map(({ request }) => request.url).join('') };
    };
    const [download, halfway, committed] = await Promise.all([
      heldDownload(deployed),
      pagesHeldAt('/3'),
      pagesHeldAt('/committed'),
    ]);
    await Promise.all([worker.kill(), longhaul.addWorker(deployed.env())]);

    await expectFile(await client.ended(download.taskId), content);
    expect(download.origin.hits[1]!.start).toBeGreaterThan(0);
    expect(download.origin.hits[1]!.start).toBeLessThanOrEqual(HELD_AT);
    const text = [0, 1, 2, 3, 4].map((page) => `page /${page}\n`).join('');
    for (const { taskId } of [halfway, committed])
      await expectFile(await client.ended(taskId), text);
    expect([halfway.asked(), committed.asked()]).toEqual([
      '/0/1/2/3/3/4/committed',
      '/0/1/2/3/4/committed/committed',
    ]);
  });
}

export function describeDrainAndFreeze(kind: StoreKind) {
  test('after a drain, no byte is fetched twice', async () => {
    await using deployed = await deployOn(kind);
    const worker = await spawnDoomed(deployed);
    const { origin, taskId } = await heldDownload(deployed);
    await Promise.all([worker.kill('SIGTERM'), deployed.longhaul.addWorker(deployed.env())]);
    await expectFile(await deployed.client.ended(taskId), content);
    expect(origin.hits[1]!.start).toBe(HELD_AT);
  });

  test('a frozen worker that wakes to other bytes does not alter the finished file', async () => {
    await using deployed = await deployOn(kind);
    const worker = await spawnDoomed(deployed);
    let wake!: (value: void) => void;
    const changed = Buffer.concat([
      content.subarray(0, HELD_AT),
      bytes(content.length - HELD_AT, 'changed'),
    ]);
    const { origin, taskId } = await heldDownload(
      deployed,
      new Promise((resolve) => (wake = resolve)),
      changed,
    );
    worker.signal('SIGSTOP');
    wake();
    await deployed.longhaul.addWorker(deployed.env());
    const task = await deployed.client.ended(taskId);
    worker.signal('SIGCONT');
    await origin.hits[0]!.closed;
    await worker.kill('SIGTERM');
    await expectFile(task, content);
  });
}

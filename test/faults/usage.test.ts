import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';
import { bytes, MiB, startOrigin } from '../support/origin.js';
import { temporaryDirectory } from '../support/process.js';
import { until } from '../support/until.js';
import { endingOf, usageOf } from '../support/usage.js';
import { Wire2026 } from '../support/wire.js';
import { BUILT_IN } from '../workers/transfer/outcomes.js';
import { serveTree } from '../workers/transfer/sets.js';

test('after kill -9, each task and each byte counts once', async () => {
  const root = temporaryDirectory();
  const env = { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_LOCK_DURATION: '3s' };
  await using longhaul = await deploy({ workers: 0, env });
  const worker = await longhaul.spawnWorker();
  const origin = await serveTree({ small: bytes(100), large: bytes(3 * MiB) }, (_hit, path) =>
    path === 'large' && worker.alive ? { holdAfter: MiB } : undefined,
  );
  const client = new Wire2026(longhaul.url);
  const copy = await client.create('copy_files', { manifest: origin.sums, to: 'set' });
  const download = await client.create('download', { url: `${origin.url}/large` });
  await until(async () => (await longhaul.record(copy)).children.moved > MiB);
  await until(async () => (await longhaul.record(download)).moved > 0);
  await worker.kill();
  await longhaul.addWorker();

  expect((await endingOf(longhaul, copy)).bytes).toBe(3 * MiB + 100);
  expect((await endingOf(longhaul, download)).bytes).toBe(3 * MiB);
  const seconds = expect.any(Number);
  expect(await usageOf(longhaul)).toEqual({
    'local copy_files': { tasks: 1, failed: 0, seconds, bytes: 3 * MiB + 100 },
    'local download': { tasks: 1, failed: 0, seconds, bytes: 3 * MiB },
  });
});

test('a retry is a new task, and does not count again what it goes on from', async () => {
  const env = { ...BUILT_IN, LONGHAUL_KEEP_FAILED: 'true', LONGHAUL_TRANSFER_RETRIES: '1' };
  await using longhaul = await deploy({ env });
  const content = bytes(5 * MiB);
  let mended = false;
  const origin = await startOrigin((hit) => {
    if (mended) return hit.serve(content);
    return hit.index === 0 ? hit.serve(content, { cutAfter: 3 * MiB }) : hit.reply(401);
  });
  const client = new Wire2026(longhaul.url);
  const first = await client.create('download', { url: `${origin.url}/a`, connections: 1 });
  expect(await endingOf(longhaul, first)).toMatchObject({ outcome: 'tool_error', bytes: 3 * MiB });
  await longhaul.reaches(first, 'done');
  mended = true;
  const { taskId } = await client.request('longhaul/tasks/retry', { taskId: first });

  expect(await endingOf(longhaul, taskId)).toMatchObject({ outcome: 'succeeded', bytes: 2 * MiB });
  expect(await usageOf(longhaul)).toMatchObject({
    'local download': { tasks: 2, failed: 1, bytes: 5 * MiB },
  });
});

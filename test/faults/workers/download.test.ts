import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deployProcesses } from '../../support/deployment.js';
import {
  bytes,
  type Hit,
  KiB,
  MiB,
  type Serving,
  sha256,
  startOrigin,
} from '../../support/origin.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, expectFile, onDisk } from '../../workers/transfer/outcomes.js';

const CASES = Number(process.env.TEST_DOWNLOADS ?? 50);
/** Fewer than end a task that gets nowhere. */
const KILLS = 3;

const FAULTS = [
  'cut',
  'cut',
  'cut',
  'stall',
  'reset',
  'busy',
  'no ranges',
  'shifted',
  'short',
  'change',
  'resize',
  'kill',
  'none',
] as const;

const scenario = fc.record({
  size: fc.oneof(
    { weight: 7, arbitrary: fc.integer({ min: 0, max: 600 * KiB }) },
    fc.integer({ min: 8 * MiB, max: 18 * MiB }),
  ),
  validator: fc.constantFrom('strong', 'strong', 'unheeded', 'weak', 'none'),
  hashed: fc.boolean(),
  connections: fc.integer({ min: 1, max: 4 }),
  // One for each request, in order; after them the origin behaves.
  faults: fc.array(
    fc.record({ kind: fc.constantFrom(...FAULTS), share: fc.integer({ min: 0, max: 99 }) }),
    { minLength: 1, maxLength: 4 },
  ),
});

test('whatever the origin does, and though workers die, a download is exact or a clear error', async () => {
  const env = {
    ...BUILT_IN,
    LONGHAUL_LOCK_DURATION: '2s',
    LONGHAUL_STALL_TIMEOUT: '1s',
    LONGHAUL_TRANSFER_RETRIES: '2',
  };
  await using longhaul = await deployProcesses({ env, frontEnds: 0 });
  // With the workers' timeout, it would drop this process as a stalled reader whenever that is busy.
  const frontEnd = await longhaul.addFrontEnd({ LONGHAUL_STALL_TIMEOUT: '2m' });
  const client = new Wire2026(frontEnd.url);
  let kills = 0;
  let replacing: Promise<unknown> | undefined;
  const kill = () => {
    if (replacing || kills === KILLS) return;
    kills++;
    replacing = Promise.all([longhaul.workers.at(-1)!.kill(), longhaul.addWorker()]).then(
      () => (replacing = undefined),
    );
  };

  // One poll for all of them, or the polling would take the time that the workers need.
  let ending: Promise<unknown> | undefined;
  const finished = async () => {
    const counters = await longhaul.redis.client.hgetall(longhaul.key('counters'));
    return Object.entries(counters).reduce(
      (sum, [name, count]) => sum + (name.startsWith('finished ') ? Number(count) : 0),
      0,
    );
  };
  const allEnded = () =>
    (ending ??= until(async () => (await finished()) === CASES, 'every download to end', 100_000));

  const outcomes = await Promise.all(
    fc.sample(scenario, { numRuns: CASES, unbiased: true }).map(async (plan, seed) => {
      const versions = [bytes(plan.size, seed)];
      const origin = await startOrigin(async (hit: Hit) => {
        const { kind, share } = plan.faults[hit.index] ?? { kind: 'none', share: 0 };
        const { headers, socket } = hit.request;
        if (kind === 'change' || kind === 'resize')
          versions.push(
            bytes(plan.size + (kind === 'resize' ? share + 1 : 0), `${seed} ${hit.index}`),
          );
        const content = versions.at(-1)!;
        const some = Math.floor((Math.min(content.length - hit.start, 8 * MiB) * share) / 100);
        const how: Serving = { ranges: kind !== 'no ranges' };
        if (plan.validator === 'weak' || plan.validator === 'none')
          how.etag = plan.validator === 'weak' && 'W/"same"';
        if (plan.validator === 'unheeded') delete headers['if-range'];

        if (kind === 'reset') return socket.resetAndDestroy();
        if (kind === 'busy') return hit.reply(503, {}, 'busy');
        if (kind === 'shifted' && headers.range)
          headers.range = `bytes=${Math.abs(hit.start + share - 50)}-`;
        if (kind === 'short' && headers.range)
          headers.range = `bytes=${hit.start}-${hit.start + Math.max(some, 0)}`;
        if (kind === 'cut') how.cutAfter = some;
        if (kind === 'stall' || kind === 'kill') how.holdAfter = some;
        if (kind === 'kill')
          void until(() => hit.sent >= some || hit.response.destroyed).then(kill);
        await hit.serve(content, how);
      });
      const wanted = plan.hashed ? sha256(versions[0]!) : undefined;
      const taskId = await client.create('download', {
        url: origin.url,
        sha256: wanted,
        connections: plan.connections,
      });

      await allEnded();
      const task = await client.get(taskId);
      const { diagnostics, sha256: got } = task.result?.structuredContent ?? {};
      const files = wanted ? [wanted] : versions.map((one) => sha256(one));
      const errors = ['connection_lost', 'stalled', 'server_error'];
      if (versions.length > 1) errors.push('checksum_mismatch', 'source_changed');
      expect([...files, ...errors], JSON.stringify({ plan, task })).toContain(
        diagnostics?.kind ?? got,
      );
      if (diagnostics) expectFailure(task, diagnostics.kind);
      else
        await expectFile(
          task,
          versions.find((one) => sha256(one) === got)!,
        );
      await longhaul.reaches(task.taskId, 'done');
      return diagnostics ? [] : [task.result.structuredContent.file];
    }),
  );
  await replacing;

  const files = outcomes.flat();
  expect(kills).toBeGreaterThan(0);
  expect(files.length).toBeGreaterThan(CASES / 2);
  // A failure keeps its partial file for the next call. What a death left unnamed is swept away.
  const { client: redis } = longhaul.redis;
  const kept = await Promise.all(
    (await redis.keys(longhaul.key('left:*'))).map(
      async (key) => JSON.parse((await redis.get(key))!).draft,
    ),
  );
  await expect
    .poll(() => new Set(onDisk(longhaul).filter((name) => !name.includes('/'))), {
      timeout: 30_000,
    })
    .toEqual(new Set([...files, ...kept]));
});

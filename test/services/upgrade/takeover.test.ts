// This build takes over from the real processes of each release.
import { describe, expect, test } from 'vitest';
import { deployProcesses } from '../../support/deployment.js';
import { expectSettled } from '../../support/invariants.js';
import { bytes, MiB, startOrigin } from '../../support/origin.js';
import { CLI, Process } from '../../support/process.js';
import { spawnReleased } from '../../support/release.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { expectFile } from '../../workers/transfer/outcomes.js';
import { script, valueOf } from '../../worker/waits/workflows.js';

const LARGE = 'x'.repeat(30_000);
const NONE = { frontEnds: 0, workers: 0 };

describe.each(['0.1', '0.2'] as const)('from %s', (release) => {
  test('it starts only once the release has stopped, and the release not after it', async () => {
    await using longhaul = await deployProcesses(NONE);
    const old = await spawnReleased(longhaul, 'worker', {}, release);
    const refused = new Process(process.execPath, [CLI, 'serve'], { env: longhaul.env });
    expect(await refused.closed).toBe(1);
    expect(refused.stderr).toMatch(new RegExp(`a worker of ${release}.0 \\(pid ${old.pid} `));

    await old.kill();
    await longhaul.addFrontEnd();
    await expect(spawnReleased(longhaul, 'worker', {}, release)).rejects.toThrow(
      'upgrade this Longhaul',
    );
  });

  test('its live tasks go on from where they were', async () => {
    const env = { LONGHAUL_TOKENS: 'ada:ada', LONGHAUL_LOCK_DURATION: '5s' };
    await using longhaul = await deployProcesses({ ...NONE, env });
    const old = await Promise.all(
      (['worker', 'front end'] as const).map((role) => spawnReleased(longhaul, role, {}, release)),
    );
    const client = new Wire2026(longhaul.url, { token: 'ada' });
    const together = [
      { ask: { key: 'a', message: 'Name?' } },
      { ask: { key: 'b', message: LARGE } },
    ];
    const asking = await client.create('resumable', script({ step: ['first'] }, { together }));
    await longhaul.reaches(asking, 'parked');
    await client.answer(asking, { a: { value: 'before' } });
    await longhaul.reaches(asking, 'parked');
    const content = bytes(3 * MiB);
    const origin = await startOrigin((hit) =>
      hit.serve(content, hit.index === 0 ? { holdAfter: MiB } : {}),
    );
    const downloading = await client.create('download', { url: `${origin.url}/data.bin` });
    await until(async () => (await longhaul.record(downloading)).progress.done === MiB);
    await old[0]!.stop();
    const queued = await client.create('once', script({ caller: true }));
    await old[1]!.stop();

    await Promise.all([longhaul.addFrontEnd(), longhaul.addWorker()]);
    const { inputRequests } = await client.get(asking);
    expect(Object.values<any>(inputRequests).map(({ params }) => params.message)).toEqual([LARGE]);
    await client.answer(asking, { b: { value: 'after' } });
    expect(valueOf(await client.ended(asking))).toMatchObject([
      { content: { value: 'before' } },
      { content: { value: 'after' } },
    ]);
    expect(longhaul.effects(asking, 'step first')).toHaveLength(1);
    await expectFile(await client.ended(downloading), content);
    expect(origin.hits[1]).toMatchObject({ start: MiB, sent: 2 * MiB });
    expect(valueOf(await client.ended(queued))).toEqual({ owner: 'ada', scopes: [], claims: {} });
    await expectSettled(longhaul, [asking, downloading, queued]);
  });

  test('a migration that is killed half-way loses no task', async () => {
    const env = { LONGHAUL_RATE_LIMIT: '0', LONGHAUL_MAX_TASKS_PER_OWNER: '10000' };
    await using longhaul = await deployProcesses({ ...NONE, env });
    const old = await spawnReleased(longhaul, 'front end', {}, release);
    const client = new Wire2026(old.url);
    const ids: string[] = [];
    while (ids.length < 1000)
      ids.push(
        ...(await Promise.all(
          Array.from({ length: 20 }, () => client.create('echo', { text: '' })),
        )),
      );
    await old.stop();

    const { client: redis } = longhaul.redis;
    const migrating = new Process(process.execPath, [CLI, 'worker'], { env: longhaul.env });
    while (!(await redis.exists(longhaul.key('task-timers'))));
    await migrating.kill();
    expect(await redis.zcard(longhaul.key('timers'))).toBeGreaterThan(0);

    await Promise.all([longhaul.addFrontEnd(), longhaul.addWorker()]);
    await expectSettled(longhaul, ids);
    const listed = new Set<string>();
    for (let page: any; page?.nextCursor || !page;) {
      const list = new Wire2026(longhaul.url).call('list_tasks', { cursor: page?.nextCursor });
      page = (await list).structuredContent;
      for (const { taskId, status } of page.tasks) if (status === 'completed') listed.add(taskId);
    }
    expect(listed).toEqual(new Set(ids));
  });
});

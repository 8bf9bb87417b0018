// On the scripts alone, with a clock that the test moves.
import { expect, onTestFinished, test } from 'vitest';
import { newId } from '../../src/base/id.js';
import { Namespace } from '../../src/redis/namespace.js';
import { startRedis } from '../support/redis.js';
import { loadScripts, Scripts } from './model/scripts.js';

const DAY = 86_400_000;
const WORKER = { worker: 'worker', lockDuration: DAY, replicas: 0, hasTool: true, resumable: true };

test("a paused pool does not keep a tool's free place from another pool", async () => {
  const redis = await startRedis({ config: { appendonly: 'no' } });
  onTestFinished(() => redis.close());
  loadScripts(redis.client);
  const scripts = await Scripts.on(redis.client);
  const task = { owner: 'ada', tool: 'capped', resumable: true, cleanup: false, retention: DAY };
  const create = (pool: string) =>
    scripts.tasks.create({
      task: { ...task, pool, path: 'tasks_2026' },
      timeout: DAY,
      input: { arguments: {}, askable: [] },
      maxTasks: 1000,
      maxTasksPerOwner: 1000,
    });
  /** Claims the pool's jobs, and returns the attempts that start. */
  async function work(pool: string) {
    const claims = scripts.jobs
      .filter((job) => job.pool === pool)
      .map(({ taskId, generation }) =>
        scripts.attempts.claim(
          { taskId, generation, token: newId() },
          { ...WORKER, maxRunning: 1 },
        ),
      );
    return (await Promise.all(claims)).filter((claim) => claim !== undefined);
  }
  async function reconcile() {
    await scripts.advance(2000);
    await scripts.maintenance.confirm((await scripts.maintenance.reconcile(DAY)).unseen);
  }
  const pause = (paused: boolean) =>
    new Namespace(redis.client, 'model', () => {}).run('pause', { pool: 'old', paused });

  await Promise.all(Array.from({ length: 150 }, () => create('old')));
  const [first] = await work('old');
  // The last of these has a later turn than any of the other pool's.
  const made: any[] = await Promise.all(Array.from({ length: 160 }, () => create('new')));
  expect(await work('new')).toEqual([]);
  for (const { task } of made.slice(0, -1)) await scripts.tasks.cancel('ada', task.id);
  await pause(true);
  await first!.finish({ kind: 'failed', final: true }, { leaving: false });

  await reconcile();
  await reconcile();
  const [second] = await work('new');
  expect(second?.task.id).toBe(made.at(-1).task.id);

  await pause(false);
  expect(await work('old')).toEqual([]);
  await second!.finish({ kind: 'failed', final: true }, { leaving: false });
  expect(await work('old')).toHaveLength(1);
});

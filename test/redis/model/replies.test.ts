import { expect, onTestFinished, test } from 'vitest';
import type { NewTask } from '../../../src/redis/tasks.js';
import { startRedis } from '../../support/redis.js';
import { loadScripts, Scripts } from './scripts.js';

async function start() {
  const redis = await startRedis();
  onTestFinished(() => redis.close());
  loadScripts(redis.client);
  return Scripts.on(redis.client);
}

function newTask({ cleanup = false, args = {} } = {}): NewTask {
  const kind = { owner: 'ann', tool: 'free', pool: 'one', resumable: true, cleanup };
  return {
    task: { ...kind, path: 'tasks_2025', retention: 1000 },
    timeout: 1000,
    input: { arguments: args, askable: [] },
    maxTasks: 1,
    maxTasksPerOwner: 1,
  };
}

async function claimLatest(scripts: Scripts) {
  const { taskId, generation } = scripts.jobs.at(-1)!;
  const options = { worker: 'w', lockDuration: 1000, replicas: 0, hasTool: true, resumable: true };
  return (await scripts.attempts.claim({ taskId, generation, token: 'token' }, options))!;
}

test("a new task's job waits until the creation is confirmed, and follows even if it is not", async () => {
  const scripts = await start();
  const creation = scripts.tasks.create(newTask(), async ({ task }) => {
    const stored = await scripts.tasks.read(task.id);
    throw new Error(`${stored!.state}, with ${scripts.jobs.length} jobs`);
  });
  await expect(creation).rejects.toThrow('queued, with 0 jobs');
  expect(scripts.jobs).toHaveLength(1);
});

test.each([
  { stored: 'little', length: 100, steps: 3, withClaim: 5 },
  { stored: 'many bytes', length: 20_000, steps: 3, withClaim: 1 },
  { stored: 'many steps', length: 100, steps: 200, withClaim: 1 },
])('a claim brings $withClaim fields of a task that has stored $stored', async (given) => {
  const scripts = await start();
  const args = { text: 'x'.repeat(given.length) };
  await scripts.tasks.create(newTask({ args }));
  const first = await claimLatest(scripts);
  for (let step = 0; step < given.steps; step++) await first.remember(`memo:${step}`, step);
  await first.finish({ kind: 'handed_off', final: false }, { leaving: true });

  const second = await claimLatest(scripts);
  expect(second.fields.size).toBe(given.withClaim);
  await second.load();
  expect([second.input().arguments, second.memos().length]).toEqual([args, given.steps]);
});

test.each([false, true])(
  'finish, sent again after a lost reply, gives the same answer (cleanup: %s)',
  async (cleanup) => {
    const scripts = await start();
    await scripts.tasks.create(newTask({ cleanup }));
    const claim = await claimLatest(scripts);
    const finish = () => claim.finish({ kind: 'failed', final: true }, { leaving: false });

    expect(await finish()).toEqual({ outcome: 'failed', cleanUp: cleanup });
    const stored = await scripts.read();
    expect(await finish()).toEqual({ outcome: 'failed', cleanUp: cleanup });
    expect(await scripts.read()).toEqual(stored);
    // The ending, which becomes the audit line, was lost with the first reply.
    expect(scripts.ended).toEqual([claim.task.id, claim.task.id]);
  },
);

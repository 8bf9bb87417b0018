// What `stdio` projects keep apart in one namespace. On the scripts alone.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { ignore } from '../../src/base/errors.js';
import { newId } from '../../src/base/id.js';
import { migratePage } from '../../src/redis/migration.js';
import { Namespace } from '../../src/redis/namespace.js';
import { startRedis, type TestRedis } from '../support/redis.js';
import { loadScripts, PREFIX, Scripts } from './model/scripts.js';

const DAY = 86_400_000;
const WORKER = { worker: 'worker', lockDuration: DAY, hasTool: true, resumable: true };
const [A, A_EDITED] = ['default--aaaaaaaa11111111', 'default--aaaaaaaa22222222'];
const B = 'default--bbbbbbbb11111111';

let redis: TestRedis;
let scripts: Scripts;
beforeAll(async () => loadScripts((redis = await startRedis()).client));
beforeEach(async () => void (scripts = await Scripts.on(redis.client)));
afterAll(() => redis.close());

async function create(pool: string, idempotencyKey?: string): Promise<string> {
  const task = { owner: 'local', tool: 'deploy', resumable: true, cleanup: false, retention: DAY };
  const made: any = await scripts.tasks.create({
    task: { ...task, pool, path: 'tasks_2026' },
    timeout: DAY,
    input: { arguments: {}, askable: [] },
    idempotencyKey,
    maxTasks: 1000,
    maxTasksPerOwner: 1000,
  });
  return made.task.id;
}

test('an idempotency key belongs to the project, in any of its configurations', async () => {
  const ids = [await create(A, 'key'), await create(B, 'key'), await create('default', 'key')];
  expect(new Set(ids).size).toBe(3);
  expect([await create(A_EDITED, 'key'), await create(B, 'key')]).toEqual(ids.slice(0, 2));
});

test.for([{ maxRunning: 1 }, { rateLimit: { max: 1, per: DAY } }])(
  '%j belongs to the project',
  async (limit) => {
    const started = [];
    for (const pool of [A, B, 'default', A_EDITED]) {
      await create(pool);
      const { taskId, generation } = scripts.jobs.at(-1)!;
      const fence = { taskId, generation, token: newId() };
      if (await scripts.attempts.claim(fence, { ...WORKER, ...limit })) started.push(pool);
    }
    expect(started).toEqual([A, B, 'default']);
  },
);

test('a key that format 2 stored finds its task from that project alone', async () => {
  const id = await create('default', 'key');
  const record = JSON.parse((await redis.client.hget(`${PREFIX}task:${id}`, 'record'))!);
  const old = JSON.stringify({ ...record, format: 2, pool: A });
  await redis.client.hset(`${PREFIX}task:${id}`, 'record', old);
  await redis.client.zadd(`${PREFIX}timers`, scripts.now, id);
  while (await migratePage(new Namespace(redis.client, 'model', ignore), console));
  expect([await create(B, 'key'), await create('default', 'key')]).not.toContain(id);
  expect(await create(A_EDITED, 'key')).toBe(id);
});

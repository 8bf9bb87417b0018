import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { newId } from '../../src/base/id.js';
import { loadBullMQ, queuePrefix } from '../../src/redis/queue/bullmq.js';
import { Consumer } from '../../src/redis/queue/consumer.js';
import { Queues } from '../../src/redis/queue/queues.js';
import { startRedis, type TestRedis } from '../support/redis.js';
import { until } from '../support/until.js';

let redis: TestRedis;
beforeAll(async () => void (redis = await startRedis()));
afterAll(() => redis.close());
afterEach(() => void vi.restoreAllMocks());

/** A queue of its own, and consumers whose jobs last until the test ends them. */
function pool() {
  const namespace = newId();
  const queues = new Queues(redis.client, namespace);
  const key = (name: string) => `${queuePrefix(namespace, 'one')}:one:${name}`;
  const connection = redis.client.duplicate({ maxRetriesPerRequest: null });
  const consumers: Consumer[] = [];
  const started: string[] = [];
  const running: (() => void)[] = [];
  const errors: string[] = [];
  const end = () => running.splice(0).forEach((endJob) => endJob());
  return {
    queues,
    key,
    started,
    errors,
    end,
    add: (...ids: string[]) =>
      Promise.all(
        ids.map((taskId) =>
          queues.add({ taskId, generation: 1, tool: 'tool', pool: 'one', priority: 1 }),
        ),
      ),
    consume(slots: number) {
      const consumer = new Consumer({
        connection,
        namespace,
        pool: 'one',
        slots,
        lockDuration: 60_000,
        handle: (_tool, { taskId }) =>
          new Promise((endJob) => {
            started.push(taskId);
            running.push(endJob);
          }),
        onError: ({ message }) => errors.push(message),
      });
      consumers.push(consumer);
      return consumer;
    },
    active: () => redis.client.lrange(key('active'), 0, -1),
    async [Symbol.asyncDispose]() {
      for (const consumer of consumers) consumer.stopTaking();
      end();
      await Promise.all([queues.close(), ...consumers.map((consumer) => consumer.close())]);
      connection.disconnect();
    },
  };
}

test('each job of a backlog runs once, within the slots, and leaves nothing behind', async () => {
  await using queue = pool();
  const ids = Array.from({ length: 200 }, (_, at) => `task${at}`);
  await queue.add(...ids);
  queue.consume(50);
  for (let round = 1; round <= 4; round++) {
    await until(() => queue.started.length >= 50 * round);
    expect(queue.started).toHaveLength(50 * round);
    queue.end();
  }
  expect(queue.started).toEqual(ids);
  await until(async () => (await queue.active()).length === 0);
  // Longhaul removes finished jobs itself, so this fails if BullMQ comes to keep more for a job.
  const left = (await redis.client.keys(queue.key('*'))).map((key) => key.split(':').at(-1));
  expect(['events', 'id', 'marker', 'meta', 'pc', 'stalled', 'stalled-check']).toEqual(
    expect.arrayContaining(left),
  );
  expect(queue.errors).toEqual([]);
});

test('an idle consumer fetches only jobs that are there', async () => {
  await using queue = pool();
  queue.consume(8);
  await queue.add('first');
  await until(() => queue.started.length === 1);
  const fetches = vi.spyOn(loadBullMQ().Worker.prototype, 'getNextJob');
  for (const [at, id] of ['a', 'b', 'c'].entries()) {
    await queue.add(id);
    await until(() => queue.started.length === at + 2);
  }
  expect(fetches).toHaveBeenCalledTimes(3);
});

test('a job that has gone to another worker is left alone, and does not hold up the next', async () => {
  await using queue = pool();
  await queue.add('lost', 'next');
  queue.consume(1);
  await until(() => queue.started.length === 1);
  await redis.client.set(queue.key('lost-1:lock'), 'another');
  queue.end();
  await until(() => queue.started.includes('next'));
  expect(queue.errors).toEqual([expect.stringContaining('Missing lock for job lost-1')]);
  expect(await queue.active()).toContain('lost-1');
  expect(await redis.client.get(queue.key('lost-1:lock'))).toBe('another');
});

test('a paused queue is waited for, not asked over and over', async () => {
  await using queue = pool();
  await queue.add('a', 'b');
  await queue.queues.setPaused('one', true);
  const waits = vi.spyOn(loadBullMQ().RedisQueueBackend.prototype, 'waitForJob');
  queue.consume(8);
  await until(() => waits.mock.calls.length > 0);
  expect(queue.started).toEqual([]);
  await queue.queues.setPaused('one', false);
  await until(() => queue.started.length === 2);
});

test('a consumer that closes leaves no job active, and another takes the rest', async () => {
  await using queue = pool();
  await queue.add('a', 'b', 'c');
  const leaving = queue.consume(2);
  await until(() => queue.started.length === 2);
  leaving.stopTaking();
  queue.end();
  await leaving.close();
  expect(await queue.active()).toEqual([]);
  queue.consume(2);
  await until(() => queue.started.includes('c'));
  expect(queue.errors).toEqual([]);
});

// Default settings, on a primary with one replica and no append-only file.
import { expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { Deployment } from '../support/deployment.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';

async function replicated(env = {}) {
  const config = { appendonly: 'no', 'repl-diskless-sync-delay': '0' };
  const primary = await startRedis({ tcp: true, config });
  const replica = await startRedis({
    tcp: true,
    config: { replicaof: `127.0.0.1 ${primary.port}` },
  });
  await primary.client.set('first', 1);
  await until(async () => (await primary.client.wait(1, 50)) === 1);
  const longhaul = await new Deployment(primary, env).start({});
  const client = new Wire2026(longhaul.url);
  const close = async () => void (await Promise.all([longhaul.close(), replica.close()]));
  return { primary, replica, longhaul, client, [Symbol.asyncDispose]: close };
}

test('a call is not accepted, nor its tool started, before the replica has it', async () => {
  await using pair = await replicated();
  const { primary, replica, longhaul, client } = pair;
  expect((await runCommand(['doctor'], { env: longhaul.env })).stdout).toMatch(
    /^ok +redis .*1 replica/m,
  );
  // It goes on answering each second, but applies nothing.
  await replica.client.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  await expect(client.create('once')).rejects.toThrow(/Too few Redis replicas/);
  const [taskId] = await longhaul.taskIds();
  await longhaul.workers[0]!.logged(/Too few Redis replicas/);
  expect(longhaul.effects(taskId)).toEqual([]);
  await replica.client.call('CLIENT', 'UNPAUSE');
  await client.ended(taskId!);

  const accepted = await client.create('once');
  await primary.process.kill();
  expect(await replica.client.exists(longhaul.key(`task:${accepted}`))).toBe(1);
});

test.concurrent.for(['SIGKILL', 'SIGSTOP'] as const)(
  'after %s of the only replica no call fails, and processes still start',
  async (signal) => {
    await using pair = await replicated();
    pair.replica.process.signal(signal);
    expect((await pair.client.run('echo', { text: '' })).status).toBe('completed');
    await (await pair.longhaul.addWorker()).logged(/lost its replica/);
  },
);

test('--redis-replicas 0 sends no WAIT, which a Redis that refuses it needs', async () => {
  await using pair = await replicated({ LONGHAUL_REDIS_REPLICAS: '0' });
  await pair.primary.client.acl('SETUSER', 'default', '-wait');
  expect((await pair.client.run('echo', { text: '' })).status).toBe('completed');
  await expect(pair.longhaul.addWorker({ LONGHAUL_REDIS_REPLICAS: undefined })).rejects.toThrow(
    /refuses WAIT.*--redis-replicas 0/,
  );
});

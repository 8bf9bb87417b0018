import { createConnection, createServer } from 'node:net';
import { expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { Deployment } from '../support/deployment.js';
import { freePort, listenOnLoopback } from '../support/ports.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';

/** A real Redis whose `INFO` has some fields under other names, which must be no longer. */
async function withRenamedFields(names: Record<string, string>) {
  const redis = await startRedis();
  const gateway = createServer((client) => {
    const server = createConnection(redis.socket).setEncoding('latin1');
    server.on('data', (text: string) => {
      for (const [from, to] of Object.entries(names))
        text = text.replace(`\n${from}:`, `\n${to}:`.padEnd(from.length + 2, '1'));
      client.write(text, 'latin1');
    });
    client.pipe(server).on('error', () => client.destroy());
    client.on('error', () => server.destroy());
  });
  const port = await listenOnLoopback(gateway.unref());
  return new Deployment(redis, { REDIS_URL: `redis://127.0.0.1:${port}` });
}

test.for([
  ['maxmemory_policy', /eviction policy is unknown.*--allow-volatile-redis/],
  ['aof_enabled', /persistence is unknown.*--allow-volatile-redis/],
] as const)('a Redis whose INFO leaves out %s is refused', async ([field, why]) => {
  await using longhaul = await withRenamedFields({ [field]: 'x' });
  await expect(longhaul.addWorker()).rejects.toThrow(why);
});

test('with --allow-volatile-redis tasks run, whatever INFO leaves out', async () => {
  const hidden = ['maxmemory_policy', 'aof_enabled', 'maxmemory', 'connected_slaves'];
  await using longhaul = await withRenamedFields(
    Object.fromEntries(hidden.map((name) => [name, 'x'])),
  );
  longhaul.env.LONGHAUL_ALLOW_VOLATILE_REDIS = 'true';
  await longhaul.start({});
  const { code, stdout } = await runCommand(['doctor'], { env: longhaul.env });
  expect(stdout).toMatch(/^warn +redis +Redis's memory limit is unknown/m);
  expect([code, stdout.includes('no eviction')]).toEqual([0, false]);
  expect((await new Wire2026(longhaul.url).run('once')).status).toBe('completed');
});

test('a Redis that forgets is refused, with the command that mends it', async () => {
  await using longhaul = new Deployment(await startRedis({ config: { appendonly: 'no' } }));
  await expect(longhaul.addFrontEnd()).rejects.toThrow('redis-cli config set appendonly yes');
  await longhaul.addWorker({ LONGHAUL_ALLOW_VOLATILE_REDIS: 'true' });
  await longhaul.redis.client.config('SET', 'appendonly', 'yes');
  await longhaul.addFrontEnd();
});

test('Dragonfly is refused in one line', async () => {
  await using longhaul = await withRenamedFields({ uptime_in_seconds: 'dragonfly_version' });
  await expect(longhaul.addWorker()).rejects.toThrow(/^Dragonfly cannot run .* or Valkey\.$/);
  const { stdout } = await runCommand(['doctor'], { env: longhaul.env });
  expect(stdout).toMatch(/^FAIL +redis +Dragonfly .*\n +Fix: .*\n$/);
});

test('redis:// at a node of a cluster works only if that node has every slot', async () => {
  const start = async () => {
    const bus = await freePort();
    const config = { 'cluster-enabled': 'yes', 'cluster-port': String(bus) };
    return Object.assign(await startRedis({ tcp: true, config }), { bus });
  };
  const [full, empty] = await Promise.all([start(), start()]);
  await using whole = new Deployment(full);
  await using part = new Deployment(empty);
  await full.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await full.client.call('CLUSTER', 'MEET', '127.0.0.1', empty.port, empty.bus);
  for (const { client } of [full, empty])
    await until(async () => /cluster_state:ok/.test(await client.cluster('INFO')));

  await expect(part.addWorker()).rejects.toMatchObject({
    name: 'SetupError',
    message: expect.stringMatching(/^.*MOVED.*redis\+cluster:\/\/.*$/),
  });
  const { stdout } = await runCommand(['doctor'], { env: part.env });
  expect(stdout).toMatch(/^FAIL +redis .*MOVED.*\n +Fix: .*redis\+cluster/m);
  await whole.start({});
  expect((await new Wire2026(whole.url).run('once')).status).toBe('completed');
});

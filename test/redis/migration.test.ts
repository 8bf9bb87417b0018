import { readFileSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { ignore } from '../../src/base/errors.js';
import { Keyring } from '../../src/base/secret/keyring.js';
import { Maintenance } from '../../src/redis/maintenance.js';
import { migratePage } from '../../src/redis/migration.js';
import { Namespace } from '../../src/redis/namespace.js';
import { Processes, type ProcessInfo } from '../../src/redis/processes.js';
import { FORMAT } from '../../src/task/record.js';
import { restore, STORED_ENV } from '../fixtures/stored/state.js';
import { Deployment } from '../support/deployment.js';
import { readKeyspace } from '../support/keyspace.js';
import { freePort } from '../support/ports.js';
import { startRedis } from '../support/redis.js';
import { Wire2026 } from '../support/wire.js';
import { checkIndexes, recordsOf } from './model/indexes.js';

const PREFIX = '{longhaul}:';

async function stored(format: number) {
  const longhaul = new Deployment(await startRedis(), STORED_ENV);
  const file = new URL(`../fixtures/stored/format-${format}.json`, import.meta.url);
  const state = JSON.parse(readFileSync(file, 'utf8'));
  await restore(longhaul, state);
  const namespace = new Namespace(longhaul.redis.client, 'longhaul', ignore);
  const read = () => readKeyspace(longhaul.redis.client, `${PREFIX}*`);
  return Object.assign(longhaul, {
    namespace,
    read,
    log: { error: vi.fn<() => void>() },
    tasks: state.tasks,
  });
}

/** The files have keys and totals of their own, which the model does not know. */
async function expectConsistent({ read }: Awaited<ReturnType<typeof stored>>) {
  const keyspace = await read();
  const keys: any = keyspace[`${PREFIX}keys`]!.value;
  for (const [name, { value }] of Object.entries<any>(keyspace)) {
    const keyId = name.startsWith(`${PREFIX}file:`) && JSON.parse(value).keyId;
    if (keyId) keys[keyId]--;
    if (/:(file|rate:|store-scanned)/.test(name)) delete keyspace[name];
  }
  for (const name of Object.keys(keys)) if (name.startsWith('of format')) delete keys[name];
  checkIndexes(keyspace, PREFIX);
  for (const record of recordsOf(keyspace, PREFIX).values()) expect(record.format).toBe(FORMAT);
}

describe.concurrent.each([1, 2])('from format %i', (format) => {
  test('every total and index is right, though Redis restarts between pages', async () => {
    await using longhaul = await stored(format);
    for (let pages = 0; await migratePage(longhaul.namespace, longhaul.log, 1); pages++) {
      if (pages !== 3) continue;
      await longhaul.redis.process.kill('SIGTERM');
      await longhaul.redis.start();
    }
    await expectConsistent(longhaul);
    const migrated = await longhaul.read();
    expect(await migratePage(longhaul.namespace, longhaul.log)).toBe(false);
    expect(await longhaul.read()).toEqual(migrated);
  });

  test('a task that expired while nothing ran is taken out of the totals', async () => {
    await using longhaul = await stored(format);
    const { client } = longhaul.redis;
    const [entry] = await client.zrange(`${PREFIX}expiries`, '0', '0');
    await client.del(`${PREFIX}task:${JSON.parse(entry!)[0]}`);
    await client.zadd(`${PREFIX}expiries`, 1, entry!);
    while (await migratePage(longhaul.namespace, longhaul.log));
    await new Maintenance(longhaul.namespace).sweep();
    expect((await longhaul.read())[`${PREFIX}task-expiries`]?.value ?? {}).not.toHaveProperty(
      JSON.parse(entry!)[0],
    );
    await expectConsistent(longhaul);
  });

  test('a corrupt record is left as it is, and holds up no other', async () => {
    await using longhaul = await stored(format);
    const { parked, queued } = longhaul.tasks;
    await longhaul.redis.client.hset(`${PREFIX}task:${parked}`, 'record', '{"format":');
    while (await migratePage(longhaul.namespace, longhaul.log));
    expect(await longhaul.redis.client.hget(`${PREFIX}task:${parked}`, 'record')).toBe(
      '{"format":',
    );
    expect(longhaul.log.error).toHaveBeenCalledWith({ taskId: parked }, expect.any(String));
    expect((await longhaul.record(queued)).format).toBe(FORMAT);
  });
});

test('a task that 0.2 had put off until 0.1 had gone is queued', async () => {
  await using longhaul = await stored(2);
  const { client } = longhaul.redis;
  const { parked } = longhaul.tasks;
  await longhaul.amend(parked, (record) => {
    record.state = 'delayed';
    record.delay = { until: Date.now() + 3_600_000, cause: 'postponed', need: 'format' };
  });
  await client.hincrby(`${PREFIX}gauges`, 'delayed default', 1);
  await client.zadd(`${PREFIX}needs:format`, 1, parked);
  await client.sadd(`${PREFIX}needs`, 'format');
  while (await migratePage(longhaul.namespace, longhaul.log));
  expect((await longhaul.record(parked)).state).toBe('queued');
  await expectConsistent(longhaul);
});

test('an answer that 0.1 stored for a task of format 2 is put in order', async () => {
  await using longhaul = await stored(2);
  const { parked } = longhaul.tasks;
  const [waitId] = Object.keys((await longhaul.record(parked)).questions);
  await longhaul.amend(parked, (record) =>
    Object.assign(record, { format: 2, questions: undefined }),
  );
  await longhaul.redis.client.hset(`${PREFIX}task:${parked}`, waitId!, 'sealed');
  while (await migratePage(longhaul.namespace, longhaul.log));
  expect((await longhaul.record(parked)).resolved).toBe(1);
  expect(await longhaul.redis.client.hget(`${PREFIX}task:${parked}`, 'resolved:1')).toBe(waitId);
});

test.each([
  [FORMAT - 1, 'Stop them all'],
  [FORMAT + 1, 'Upgrade this Longhaul'],
])('beside a process of format %i nothing changes, until it has died', async (format, fix) => {
  await using longhaul = await stored(2);
  const other = { id: 'a', role: 'worker', host: 'box', pid: 7, version: '9.9', format };
  const announce = () => new Processes(longhaul.namespace, 1000).announce(other as ProcessInfo);
  await announce();
  const renewing = setInterval(() => void announce(), 50);
  const refusal = await migratePage(longhaul.namespace, longhaul.log).catch((error) => error);
  clearInterval(renewing);
  expect(`${refusal.message} ${refusal.fix}`).toMatch(
    new RegExp(`a worker of 9.9 \\(pid 7 on box\\).*${fix}`, 's'),
  );
  expect((await longhaul.record(longhaul.tasks.parent)).format).toBe(2);
  expect(await migratePage(longhaul.namespace, longhaul.log)).toBe(true);
});

test('what a newer release has stored is refused', async () => {
  await using longhaul = await stored(2);
  await longhaul.redis.client.hset(`${PREFIX}keys`, `of format ${FORMAT + 1}: upgrade`, 1);
  await expect(longhaul.addWorker()).rejects.toThrow(`has stored format ${FORMAT + 1}`);
});

test('a front end that listens takes no call until it has migrated', async () => {
  await using longhaul = await stored(2);
  const other = { id: 'a', keyIds: new Keyring([STORED_ENV.LONGHAUL_SECRET]).currentId, pools: {} };
  await new Processes(longhaul.namespace, 60_000).announce(other as ProcessInfo);
  const port = await freePort();
  const starting = longhaul.spawnFrontEnd({ LONGHAUL_PORT: String(port) });
  const client = new Wire2026(`http://127.0.0.1:${port}/mcp`);
  await expect
    .poll(() => client.create('greet').catch(String), { timeout: 30_000 })
    .toContain('Redis is unavailable');

  await longhaul.redis.client.del(`${PREFIX}roster`);
  await starting;
  expect((await client.get(longhaul.tasks.parked)).status).toBe('input_required');
});

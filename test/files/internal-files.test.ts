import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { newId } from '../../src/base/id.js';
import { Keyring } from '../../src/base/secret/keyring.js';
import { DiskStore } from '../../src/files/blobs/disk/store.js';
import { createFiles } from '../../src/files/files.js';
import { FileRecords } from '../../src/files/records.js';
import { defineTool } from '../../src/index.js';
import { Namespace } from '../../src/redis/namespace.js';
import { runTool } from '../../src/testing.js';
import { deploy, type Deployment, SECRET } from '../support/deployment.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';
import { diskFolder, onDisk } from '../workers/transfer/outcomes.js';
import { relays } from './internal-tools.js';

const DAY = 86_400_000;
const LIMITS = { maxFileSize: 1000, maxFileBytesPerOwner: 1000, maxFilesPerOwner: 10 };

let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  const tools = join(import.meta.dirname, 'internal-tools.ts');
  longhaul = await deploy({ env: { LONGHAUL_TOOLS: tools, LONGHAUL_CONCURRENCY: '32' } });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

/** A task that waits at a gate, and the `ctx.files` of its attempt. */
async function attempt(owner: string, { tool = 'once', secret = SECRET } = {}) {
  const script = { steps: [{ gate: 'self' }], cleanup: [{ gate: 'cleanup-self' }] };
  const taskId = await client.create(tool, script);
  const namespace = new Namespace(longhaul.redis.client, 'longhaul', () => {});
  async function filesNow() {
    const { generation, lock } = await longhaul.reaches(taskId, 'running');
    const records = new FileRecords(namespace, new Keyring([secret]), LIMITS);
    const catalog = records.catalog({ owner, fence: { taskId, generation, token: lock.token } });
    return createFiles({ catalog, store: await DiskStore.open(diskFolder(longhaul)) });
  }
  await longhaul.effect(taskId, 'started');
  return {
    taskId,
    namespace,
    files: await filesNow(),
    async cancel() {
      await client.cancel(taskId);
      await longhaul.effect(taskId, 'cleanup');
      return filesNow();
    },
    async end() {
      for (const gate of [taskId, `cleanup-${taskId}`]) longhaul.openGate(gate);
      await longhaul.reaches(taskId, 'done');
    },
  };
}

const swept = (file: string) => until(() => !onDisk(longhaul).includes(file), 'the sweep');

test.each(['relay', 'isolated_relay'])('%s finishes what an earlier task left', async (tool) => {
  await client.run(tool);
  const { structuredContent } = (await client.run(tool)).result;
  expect(structuredContent).toMatchObject({ text: 'one two', room: { files: expect.any(Number) } });
  expect(Date.parse(structuredContent.expiresAt)).toBeCloseTo(Date.now() + DAY, -5);
});

test('so does a task under runTool', async () => {
  const twice = defineTool({
    name: 'twice',
    description: 'Calls the relay twice.',
    resumable: true,
    run: (_input, ctx) => ctx.call('1', relays[0]!, {}).then(() => ctx.call('2', relays[0]!, {})),
  });
  expect((await runTool(twice, {})).output).toMatchObject({ text: 'one two' });
});

test('an attempt without its lock is not confirmed, and neither leaves nor takes', async () => {
  const task = await attempt(newId());
  await task.files.confirm();
  await task.end();
  for (const call of [
    () => task.files.confirm(),
    () => task.files.leave('k', 1),
    () => task.files.take('k'),
  ])
    await expect(call()).rejects.toMatchObject({ kind: 'lock_lost' });
});

test('a chosen id begins from zero and with the new size, but never over what is not its own draft', async () => {
  const owner = newId();
  const [{ files }, other] = [await attempt(owner), await attempt(owner)];
  const file = await files.idFor(owner);
  expect(await other.files.idFor(owner)).toBe(file);
  await (await files.draft({ file, size: 900 })).write('old');
  expect(await files.room()).toEqual({ files: 9, bytes: 100 });
  await expect(files.draft({ file, size: 1001 })).rejects.toThrow('larger than');

  const again = await files.draft({ file, size: 3 });
  expect([again.written, await files.room()]).toEqual([[], { files: 9, bytes: 997 }]);
  const inUse = { diagnostics: { kind: 'in_use' } };
  await expect(other.files.draft({ file })).rejects.toMatchObject(inUse);
  await again.write('new');
  await again.commit({ name: 'a' });
  await expect(files.draft({ file })).rejects.toMatchObject(inUse);
  expect(await text(await files.read(file))).toBe('new');
});

test('an id that is begun again leaves the trash, and waits for a sweep that has taken it', async () => {
  const { files, namespace } = await attempt(newId());
  const [redis, trash, file] = [
    longhaul.redis.client,
    longhaul.key('file-trash'),
    await files.idFor('trash'),
  ];
  await files.draft({ file });
  await files.delete(file);
  await files.draft({ file });
  expect(await redis.zscore(trash, file)).toBeNull();

  await files.delete(file);
  await redis.zadd(trash, Date.now() + 60_000, file);
  const run = vi.spyOn(namespace, 'run');
  const begun = files.draft({ file });
  await until(() => run.mock.calls.length > 1, 'a second try');
  expect(await redis.exists(longhaul.key(`file:${file}`))).toBe(0);
  await redis.zrem(trash, file);
  expect((await begun).file).toBe(file);
});

test('what a cleanup leaves is sealed, counts against the quota, and goes to one task of its owner', async () => {
  const owner = newId();
  const first = await attempt(owner);
  const draft = await first.files.draft({ size: 4 });
  await draft.write('ab');
  const state = { mark: await draft.sync(), note: 'CLEAR' };
  const run = vi.spyOn(first.namespace, 'run');
  await (await first.cancel()).leave('CLEAR', state, draft.file);
  const [key] = await longhaul.redis.client.keys(longhaul.key(`left:${owner}:*`));
  expect(key! + (await longhaul.redis.client.get(key!))).not.toContain('CLEAR');

  expect(await (await attempt(newId())).files.take('CLEAR')).toBeUndefined();
  const [second, third] = [await attempt(owner), await attempt(owner)];
  expect(await second.files.room()).toEqual({ files: 9, bytes: 996 });
  expect(await second.files.take('CLEAR')).toEqual(state);
  await first.namespace.run('file-leave', run.mock.lastCall![1]);
  await first.end();
  expect(await third.files.take('CLEAR')).toBeUndefined();
  expect(await second.files.take('CLEAR')).toEqual(state);
  const resumed = (await second.files.resume(state.mark))!;
  await resumed.write('cd');
  expect(await resumed.commit({ name: 'a' })).toMatchObject({ file: draft.file, size: 4 });
});

test('state under a retired key is absent', async () => {
  const owner = newId();
  await (await attempt(owner, { secret: 'a secret that is retired' })).files.leave('k', 1);
  expect(await (await attempt(owner)).files.take('k')).toBeUndefined();
});

test('a left draft goes when it is deleted, replaced or past the retention', async () => {
  const [lasting, fleeting] = [
    await attempt('local'),
    await attempt('local', { tool: 'fleeting' }),
  ];
  const leave = async ({ files }: typeof lasting, key: string) => {
    const { file } = await files.draft();
    await files.leave(key, {}, file);
    return file;
  };
  const [replaced, kept] = [await leave(lasting, 'a'), await leave(lasting, 'a')];
  const expired = await leave(fleeting, 'b');
  await Promise.all([lasting.end(), fleeting.end()]);
  await Promise.all([swept(replaced), swept(expired)]);
  expect(onDisk(longhaul)).toContain(kept);
  expect((await client.call('delete_file', { file: kept })).isError).toBeFalsy();
  await swept(kept);
});

test("a file's expiry counts from its task's end, not from its timeout", async () => {
  const task = await attempt('local');
  await longhaul.amend(task.taskId, (record) => (record.deadline += 364 * DAY));
  const { file } = await task.files.write('a', 'text');
  const listed = async () =>
    (await client.call('list_files')).structuredContent.files.find((one: any) => one.file === file)
      .expiresAt;
  expect(Date.parse(await listed())).toBeCloseTo(Date.now() + DAY, -5);

  const cleaning = await task.cancel();
  const expiry = new Date((await longhaul.record(task.taskId)).endedAt + DAY).toISOString();
  expect([await listed(), await cleaning.expiresAt(file)]).toEqual([expiry, expiry]);
});

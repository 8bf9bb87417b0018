import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { expect, test } from 'vitest';
import { sdkClient } from '../../support/official.js';
import { gone } from '../../support/process-tree.js';
import { longhaul as launch, temporaryDirectory } from '../../support/process.js';
import { startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { configure, deployWrapping, SLOPPY, textOf, wrap } from '../../workers/wrap/wrapping.js';

/** The shell stays between Longhaul and the server, as `npx` does. */
const behindShell = (before = ':') => ({
  command: 'sh',
  args: ['-c', `${before} && "${process.execPath}" "${SLOPPY}"; exit`],
});

test('a busy server behind a shell ends with a cancel, and with its worker', async () => {
  await using longhaul = await deployWrapping(() => ({ a: behindShell() }));
  const client = new Wire2026(longhaul.url);
  const spin = async () => {
    const taskId = await client.create('spin');
    const task = await client.until(taskId, ({ statusMessage }) => /pid \d/.test(statusMessage));
    return { taskId, pid: /pid (\d+)/.exec(task.statusMessage)![1] };
  };
  const [cancelled, orphaned] = await Promise.all([spin(), spin()]);
  await client.cancel(cancelled.taskId);
  await gone(cancelled.pid);
  await longhaul.workers[0]!.kill();
  await gone(orphaned.pid);
  expect(orphaned.pid).not.toBe(cancelled.pid);
});

test('a server that is down at the start is served, in its own pool, when it is up', async () => {
  await using longhaul = await deployWrapping(() => ({
    up: behindShell(),
    late: { ...behindShell('test -e up'), longhaul: { prefix: 'late_', pool: 'late' } },
  }));
  const client = new Wire2026(longhaul.url);
  expect(textOf(await client.run('count'))).toBe('1');
  expect(longhaul.frontEnds[0]!.stderr).toContain('Its tools will appear when it is up');
  await expect(client.call('late_count')).rejects.toThrow('Unknown tool');

  await using host = await sdkClient(longhaul.url);
  let told = false;
  host.setNotificationHandler(ToolListChangedNotificationSchema, () => void (told = true));
  expect(host.getServerCapabilities()?.tools).toEqual({ listChanged: true });
  writeFileSync(join(longhaul.directory, 'up'), '');
  await until(() => told, 'the host to be told');
  expect((await host.listTools()).tools.map(({ name }) => name)).toContain('late_count');
  expect(textOf(await client.run('late_count'))).toBe('1');
});

test('a server that does not answer holds up the start only for a while', async () => {
  const cwd = temporaryDirectory();
  const slow = { ...behindShell('until test -e up; do sleep 0.2; done'), cwd };
  const { tools, logged } = await wrap({ slow });
  expect([tools.size, logged]).toEqual([0, [expect.stringContaining('has not answered yet')]]);
  writeFileSync(join(cwd, 'up'), '');
  await until(() => tools.has('count'), 'its tools to appear');
});

test('under `start`, calls in turn reach one process, also after a burst', async () => {
  const redis = await startRedis();
  const wrapped = configure({ a: behindShell() });
  const ports = ['--port', '0', '--admin-port', '0'];
  const env = { REDIS_URL: redis.url, LONGHAUL_DATA_DIR: temporaryDirectory() };
  const start = launch(['start', '--no-auth', '--workers', '2', '--wrap', wrapped, ...ports], {
    env,
  });
  const url = await until(() => /MCP +(\S+)/.exec(start.stdout)?.[1], 'the start');
  const client = new Wire2026(url);
  const counts = [textOf(await client.run('count'))];
  await Promise.all([client.run('echo'), client.run('echo'), client.run('echo')]);
  while (counts.length < 8) counts.push(textOf(await client.run('count')));
  expect(counts.join()).toBe('1,2,3,4,5,6,7,8');
  expect(start.stderr).toContain('"slots":16');
  await start.stop();
});

import { createCipheriv, createHash } from 'node:crypto';
import { appendFileSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  CallToolResultSchema,
  TaskStatusNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deployProcesses, type ProcessDeployment } from '../../support/deployment.js';
import { extTasksSession, sdkClient } from '../../support/official.js';
import { type Server, startNginx } from '../../support/origin-servers.js';
import { Process, runCli, temporaryDirectory } from '../../support/process.js';
import { ROOT } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';

const SIZE = 2 ** 30;
const site = temporaryDirectory();
let nginx: Server;
let longhaul: ProcessDeployment;
let sha256: string;

beforeAll(async () => {
  mkdirSync(join(site, 'www'));
  const noise = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16));
  const hash = createHash('sha256');
  for (let part = 0; part < 64; part++) {
    const bytes = noise.update(Buffer.alloc(SIZE / 64));
    hash.update(bytes);
    appendFileSync(join(site, 'www/big.bin'), bytes);
  }
  sha256 = hash.digest('hex');
  nginx = await startNginx(site, '100m');
  longhaul = await deployProcesses({ workers: 2, env: { LONGHAUL_LOCK_DURATION: '4s' } });
});
afterAll(() => Promise.all([nginx.process.kill('SIGTERM'), longhaul.close()]));

const sentByNginx = () =>
  readFileSync(join(site, 'access.log'), 'utf8').split('\n').filter(Boolean).map(Number);
const sum = (numbers: number[]) => numbers.reduce((total, n) => total + n, 0);
const percent = (message = '') => Number(/(\d+)%/.exec(message)?.[1] ?? 0);

async function expectTheFile(result: any) {
  const { file, url } = result.structuredContent;
  expect(result.structuredContent).toMatchObject({ name: 'big.bin', size: SIZE, sha256 });
  expect(result.content).toContainEqual(
    expect.objectContaining({ type: 'resource_link', uri: `longhaul://files/${file}/big.bin` }),
  );
  const hash = createHash('sha256');
  for await (const chunk of (await fetch(url)).body!) hash.update(chunk);
  expect(hash.digest('hex')).toBe(sha256);
  await new Wire2026(longhaul.url).call('delete_file', { file });
}

test('the SDK client downloads 1 GiB from nginx as a 2025 task, told of its progress', async () => {
  await using client = await sdkClient(longhaul.url);
  const pushed: any[] = [];
  client.setNotificationHandler(
    TaskStatusNotificationSchema,
    ({ params }) => void pushed.push(params),
  );
  const call = { name: 'download', arguments: { url: `${nginx.url}/big.bin` } };
  const messages = [];
  for await (const message of client.experimental.tasks.callToolStream(call, CallToolResultSchema))
    messages.push(message);

  expect(messages[0]).toMatchObject({ type: 'taskCreated', task: { status: 'working' } });
  await expectTheFile((messages.at(-1) as any).result);
  expect(pushed.some(({ statusMessage }) => statusMessage.includes('of 1 GiB'))).toBe(true);
  expect(pushed.at(-1).status).toBe('completed');
});

test('the ext-tasks client does as a 2026 task, through a kill -9 of the worker half-way', async () => {
  await using session = await extTasksSession(longhaul.url, 2026);
  const before = sum(sentByNginx());
  const execution = await session.callTool('download', {
    url: `${nginx.url}/slow/big.bin`,
    connections: 2,
  });
  const { taskId } = execution.handle!;
  await until(async () => percent((await session.task(taskId).snapshot()).statusMessage) >= 50);
  await (await longhaul.workerOf(taskId)).kill();

  await expectTheFile(((await execution.result()) as any).result);
  expect((await longhaul.record(taskId)).history.map(({ ending }: any) => ending)).toEqual([
    'died',
    'succeeded',
  ]);
  expect(sum(sentByNginx()) - before).toBeLessThan(1.3 * SIZE);
});

test('a cancel closes the connection, and the partial file goes', async () => {
  const env = { LONGHAUL_URL: longhaul.url };
  const stored = () =>
    readdirSync(join(longhaul.directory, 'data/files'), {
      recursive: true,
      withFileTypes: true,
    }).filter((entry) => entry.isFile());
  const requests = sentByNginx().length;
  const { stdout } = await runCli(
    ['call', 'download', `url=${nginx.url}/slow/big.bin`, 'connections=1', '--detach'],
    { env },
  );
  const taskId = stdout.trim();
  const client = new Wire2026(longhaul.url);
  await client.until(taskId, ({ statusMessage }) => percent(statusMessage) >= 1);
  expect(stored()).not.toEqual([]);
  await client.cancel(taskId);

  await longhaul.workers
    .find(({ alive }) => alive)!
    .logged(/told to stop/, { taskId, reason: 'cancelled' });
  // nginx logs a request when its connection closes.
  await until(() => sentByNginx().length > requests && stored().length === 0);
  expect(sum(sentByNginx().slice(requests))).toBeLessThan(SIZE);
});

test('the demo runs to its end', async () => {
  const demo = new Process(
    process.execPath,
    ['node_modules/jiti/lib/jiti-cli.mjs', 'scripts/demo/main.ts', '256MiB'],
    { cwd: ROOT },
  );
  expect(await demo.closed, demo.stderr).toBe(0);
  expect(demo.stdout).toMatch(/kill -9 \d+ \d+[^]*all 200 files are in the folder/);
  expect(demo.stdout).toContain('the partial file is gone');
});

// Copies a dataset of 1 GiB through a kill -9, then downloads and cancels, with the official clients.
// `npm run demo -- 10GiB` takes another size.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { createReadStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import {
  CallToolResultSchema,
  CreateTaskResultSchema,
  TaskStatusNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { formatSize, parseSize } from '../../src/base/quantity.js';
import { connect } from '../../src/cli/client/client.js';
import { fractionOf } from '../../src/cli/client/follow.js';
import { StatusLine } from '../../src/cli/client/status-line.js';
import { extTasksSession, sdkClient } from '../../test/support/official.js';
import { longhaul, temporaryDirectory, tidyUp } from '../../test/support/process.js';
import { until } from '../../test/support/until.js';
import { startOrigin } from './origin.js';

type Address = { url: string; token: string };

const SIZE = parseSize(process.argv[2] ?? '1GiB');
const status = new StatusLine();
const dataDir = temporaryDirectory();
const downloadRoot = temporaryDirectory();
const flags =
  '--port 0 --admin-port 0 --allow-hosts 127.0.0.1 --lock-duration 2s --log-level debug';
const server = longhaul([
  'start',
  '--data-dir',
  dataDir,
  '--download-root',
  downloadRoot,
  ...flags.split(' '),
]);
const origin = await startOrigin(SIZE);
const large = origin.files[0]!;
const call = { name: 'download', arguments: { url: new URL(large.path, origin.manifest).href } };

function print(text: string): void {
  status.clear();
  console.log(text);
}

function show(message = ''): number {
  const percent = /(\d+)%/.exec(message)?.[1];
  status.show(message, percent ? Number(percent) / 100 : undefined);
  return Number(percent ?? 0);
}

function storedFiles(): number {
  const entries = readdirSync(join(dataDir, 'files'), { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).length;
}

async function sha256Of(chunks: AsyncIterable<unknown>): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) hash.update(chunk as Uint8Array);
  return hash.digest('hex');
}

async function verify(result: unknown): Promise<void> {
  const { size, sha256, url } = result as { size: number; sha256: string; url: string };
  assert.deepEqual([size, sha256], [large.size, large.sha256]);
  assert.equal(await sha256Of((await fetch(url)).body!), sha256);
  print(
    `   ${formatSize(size)}, sha256 ${sha256.slice(0, 16)}…: right, and the link serves those bytes`,
  );
}

async function killed(address: Address): Promise<void> {
  const { manifest, files } = origin;
  print(
    `\n1. A dataset of ${files.length} files and ${formatSize(SIZE)} as one 2026-07-28 task (@modelcontextprotocol/ext-tasks)`,
  );
  const session = await extTasksSession(address, 2026);
  const execution = await session.callTool('copy_files', { manifest, to: 'dataset' });
  const { taskId } = execution.handle!;
  print(`   task ${taskId}`);
  const watcher = connect(address);
  const watch = (goal: number): Promise<unknown> =>
    until(
      async () => {
        const task = await watcher.getTask(taskId);
        const fraction = fractionOf(task._meta?.['longhaul/progress']);
        status.show(task.statusMessage, fraction);
        return task.status !== 'working' || (fraction ?? 0) >= goal;
      },
      'the copy',
      Infinity,
    );

  await watch(0.5);
  const workers = server.logs
    .filter(({ msg }) => msg.startsWith('Worker ready'))
    .map(({ pid }) => pid);
  for (const pid of workers) process.kill(pid, 'SIGKILL');
  print(`   kill -9 ${workers.join(' ')}: every worker, half-way`);
  const next = await server.logged(/Attempt started/, { attempt: 2 });
  print(`   new worker ${next.pid} goes on from the checkpoints`);
  await watch(Infinity);

  const { outcome } = await execution.settle();
  assert(outcome.status === 'completed');
  const result = (outcome.result as { structuredContent: { copied: number } }).structuredContent;
  assert.equal(result.copied, files.length, JSON.stringify(result));
  for (const { path, sha256 } of files)
    assert.equal(await sha256Of(createReadStream(join(downloadRoot, 'dataset', path))), sha256);
  print(`   all ${files.length} files are in the folder, each with the right sha256`);
  print(`   ${formatSize(origin.traffic.sent - SIZE)} was sent twice`);
  await session[Symbol.asyncDispose]();
}

async function pushed(address: Address): Promise<void> {
  print(
    '\n2. One download as a 2025-11-25 task (@modelcontextprotocol/sdk), followed by its notifications',
  );
  const client = await sdkClient(address);
  client.setNotificationHandler(
    TaskStatusNotificationSchema,
    ({ params }) => void show(params.statusMessage),
  );
  const { task } = await client.request(
    { method: 'tools/call', params: call },
    CreateTaskResultSchema,
    { task: {} },
  );
  print(`   task ${task.taskId}`);
  const result = await client.experimental.tasks.getTaskResult(task.taskId, CallToolResultSchema);
  await verify(result.structuredContent);
  await client.close();
}

async function cancelled(address: Address): Promise<void> {
  print('\n3. A cancel');
  const session = await extTasksSession(address, 2026);
  const before = storedFiles();
  const execution = await session.callTool(call.name, call.arguments);
  const task = session.task(execution.handle!.taskId);
  print(`   task ${task.taskId}`);
  await until(async () => show((await task.snapshot()).statusMessage) >= 20);
  await execution.cancel();
  await server.logged(/told to stop/, { taskId: task.taskId, reason: 'cancelled' });
  await until(() => origin.traffic.open === 0 && storedFiles() === before);
  print("   the worker's signal fired, its connections closed, and the partial file is gone");
  await session[Symbol.asyncDispose]();
}

async function stop(): Promise<void> {
  origin.close();
  await server.kill('SIGTERM');
  await tidyUp();
}

process.once('SIGINT', () => void stop().then(() => process.exit(130)));
try {
  print('Starting a private Redis, a front end and two workers…');
  await until(
    () => server.stdout.includes('Ctrl-C') || !server.alive,
    'Longhaul to start',
    240_000,
  );
  const url = /MCP +(\S+)/.exec(server.stdout)?.[1];
  const token = /Bearer ([\w-]+)/.exec(server.stdout)?.[1];
  assert(url && token, server.stderr);
  await killed({ url, token });
  await pushed({ url, token });
  await cancelled({ url, token });
} finally {
  await stop();
}

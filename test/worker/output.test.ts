import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createClient } from '../../src/client.js';
import { defineTool } from '../../src/index.js';
import { pageOf } from '../../src/task/output.js';
import { runTool } from '../../src/testing.js';
import { LogBatcher } from '../../src/worker/attempt/task-log.js';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { until } from '../support/until.js';
import { Wire2025, Wire2026 } from '../support/wire.js';

const LONGHAUL_TOOLS = join(import.meta.dirname, 'output-tools.ts');
const CHUNK = 65_536;
let longhaul: Deployment;
let url: string;
let ada: Wire2026;
let logging: Wire2026;

beforeAll(async () => {
  longhaul = await deploy({
    env: { LONGHAUL_TOOLS, LONGHAUL_TOKENS: 'ada:ada,eve:eve', LONGHAUL_CONCURRENCY: '16' },
  });
  url = longhaul.frontEnds[0]!.url;
  ada = new Wire2026(url, { token: 'ada' });
  const second = await longhaul.addFrontEnd({ LONGHAUL_TASK_LOGS: 'true' });
  logging = new Wire2026(second.url, { token: 'ada' });
});
afterAll(() => longhaul.close());

const start = (...steps: object[]) => ada.create('prints', { steps });
const read = (taskId: string, cursor?: unknown, client = ada) =>
  client.request('longhaul/tasks/output', { taskId, cursor });
const shows = (taskId: string, line: string) =>
  ada.until(taskId, (task) => task.statusMessage === line);

describe.concurrent('live output', () => {
  test('a handle has the latest, and with its cursor only what is new', async () => {
    const taskId = await start(
      { print: 'one' },
      { gate: 'a' },
      { print: 'two' },
      { gate: 'b' },
      { flood: 1 },
      { print: 'three' },
      { gate: 'c' },
    );
    const wait = async (cursor?: number) =>
      (await ada.call('wait_task', { taskId, cursor, seconds: 0 })).structuredContent;
    await shows(taskId, 'one');
    expect(await wait()).toMatchObject({ output: 'one\n', cursor: 4 });
    const quiet = await wait(4);
    expect([quiet.output, quiet.outputDropped, quiet.cursor]).toEqual([undefined, undefined, 4]);
    expect(quiet.nextStep).toContain('"cursor":4');
    expect((await wait(999)).output).toBe('one\n');
    longhaul.openGate(`${taskId}-a`);
    await shows(taskId, 'two');
    expect(await wait(4)).toMatchObject({ output: 'two\n', cursor: 8 });

    const waiting = ada.call('wait_task', { taskId, cursor: 8, seconds: 600 });
    longhaul.openGate(`${taskId}-b`);
    await shows(taskId, 'three');
    const { output, outputDropped } = await wait(8);
    expect(output).toBe(`${'x'.repeat(63)}\n`.repeat(63) + 'three\n');
    expect(outputDropped + output.length).toBe(CHUNK + 6);
    longhaul.openGate(`${taskId}-c`);
    expect((await waiting).content[0].text).toBe('done');
  });

  test('a 2025 session is notified of the latest line, which nobody else can read', async () => {
    const older = await Wire2025.connect(url, { token: 'ada' });
    const stream = await older.stream();
    const taskId = await older.create('prints', {
      steps: [{ gate: 'a' }, { print: 'first\nprivate line\n\n' }, { gate: 'b' }],
    });
    longhaul.openGate(`${taskId}-a`);
    await stream.next(
      'notifications/tasks/status',
      (task) => task.statusMessage === 'private line',
    );
    const eve = new Wire2026(url, { token: 'eve' });
    await expect(read(taskId, 0, eve)).rejects.toThrow('not found');
    await expect(read(taskId, -1)).rejects.toThrow('"cursor"');
    await expect(ada.request('longhaul/tasks/logs', { taskId })).rejects.toThrow('--task-logs');
    const entries = await longhaul.redis.client.lrange(longhaul.key(`log:${taskId}`), 0, -1);
    expect(JSON.stringify([entries, await longhaul.record(taskId)])).not.toContain('private');
    longhaul.openGate(`${taskId}-b`);
    await ada.ended(taskId);
  });

  test('floods are bounded, counted and charged, and leave the messages alone', async () => {
    const floods = [0, 1, 2, 3].flatMap((n) => [
      { flood: 256 },
      { print: `${n}` },
      { gate: `${n}` },
    ]);
    const steps = [{ log: 'before' }, ...floods, { log: 'after' }];
    const taskId = await logging.create('prints', { steps });
    for (const n of [0, 1, 2, 3]) {
      await shows(taskId, `${n}`);
      longhaul.openGate(`${taskId}-${n}`);
    }
    const record = await longhaul.reaches(taskId, 'done');
    const { text, dropped, cursor } = await read(taskId);
    expect([text.length + dropped, cursor]).toEqual([1024 * CHUNK + 8, 1024 * CHUNK + 8]);
    const key = longhaul.key(`log:${taskId}`);
    const bytes = (await longhaul.redis.client.lrange(key, 0, -1)).join('').length;
    expect(bytes).toBeLessThan(257 * 1024);
    expect(record.logBytes).toBe(bytes);
    expect(record.charged).toBeGreaterThan(bytes);
    expect(await longhaul.redis.client.pttl(key)).toBeGreaterThan(0);
    const { lines } = await ada.request('longhaul/tasks/logs', { taskId });
    expect(lines.map(({ message }: any) => message)).toEqual(['before', 'after']);
  });

  test('the client follows it across attempts, without that of a child', async () => {
    const taskId = await start({ print: 'mine' }, { gate: 'a' }, { child: [{ print: 'theirs' }] });
    const task = createClient({ url, token: 'ada' }).task(taskId);
    let printed = '';
    for await (const { text, dropped } of task.output()) {
      expect(dropped).toBe(0);
      printed += text;
      longhaul.openGate(`${taskId}-a`);
    }
    expect(printed).toBe('mine\nmine\n');
  });

  test('a reader that comes late gets many writes at once', async () => {
    const lines = ['a', 'b', 'c', 'd', 'e', 'f'];
    const taskId = await start(...lines.flatMap((line) => [{ print: line }, { gate: line }]));
    for (const line of lines) {
      await shows(taskId, line);
      longhaul.openGate(`${taskId}-${line}`);
    }
    expect(await read(taskId)).toMatchObject({
      text: 'a\nb\nc\nd\ne\nf\n',
      dropped: 0,
      cursor: 12,
    });
  });

  test('an owner without room gets its result, and is told what was dropped', async () => {
    const small = await deploy({
      env: { LONGHAUL_TOOLS, LONGHAUL_MAX_REDIS_BYTES_PER_OWNER: '32KiB' },
    });
    try {
      const client = new Wire2026(small.url);
      const { taskId, result } = await client.run('prints', { steps: [{ flood: 1 }] });
      expect(result.content[0].text).toBe('done');
      expect(await read(taskId, 0, client)).toMatchObject({ text: '', dropped: CHUNK });
    } finally {
      await small.close();
    }
  });

  test('an isolated tool loses neither its last line nor the count', async () => {
    const { taskId } = await ada.run('isolated', { steps: [{ flood: 256 }, { print: 'last' }] });
    const { text, dropped } = await read(taskId);
    expect(text).toMatch(/x\nlast\n$/);
    expect(text.length + dropped).toBe(256 * CHUNK + 5);
  });
});

test('"tasks watch" prints each line once, to standard error', async () => {
  const taskId = await start({ print: 'alpha' }, { gate: 'a' }, { print: 'omega' });
  await shows(taskId, 'alpha');
  const watching = runCommand(['tasks', 'watch', taskId, '--url', url, '--token', 'ada']);
  await until(() => (process.stderr.write as any).mock?.calls.join().includes('Running.'));
  longhaul.openGate(`${taskId}-a`);
  expect(await watching).toMatchObject({ stdout: 'done\n', stderr: 'alpha\nRunning.\nomega\n' });
});

test('runTool gives what was printed, without controls', async () => {
  const tool = defineTool({
    name: 'colours',
    description: 'Prints.',
    async run(_input, ctx) {
      ctx.output('\x1b[31mred\x1b[0m\tok\x07\u202e\r\n');
      ctx.output('10%\r20%');
      await ctx.exec(['echo', 'ran']);
    },
  });
  expect((await runTool(tool, {})).printed).toBe('red\tok\n10%\n20%\nran\n');
});

test('a burst takes two writes, and an endless line keeps its end', async () => {
  const writes: number[][] = [];
  const batcher = new LogBatcher(
    async (_lines, output) => void writes.push([output!.text.length, output!.dropped]),
    Date.now,
  );
  for (let line = 0; line < 5000; line++) batcher.print('a');
  batcher.print('b'.repeat(3 * CHUNK - 1));
  await batcher.close();
  expect(writes).toEqual([
    [2, 0],
    [CHUNK, 9998 + 2 * CHUNK],
  ]);
});

test('output that found no room counts as dropped', () => {
  const page = pageOf([{ text: 'a\nb\n', end: 4 }], { cursor: 2, end: 10, max: 100 });
  expect(page).toEqual({ text: 'b\n', dropped: 6, cursor: 10 });
});

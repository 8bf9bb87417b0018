import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { longhaul as launch } from '../support/process.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';

let longhaul: Deployment;
let client: Wire2026;
let env: Record<string, string>;
beforeAll(async () => {
  longhaul = await deploy({
    env: { LONGHAUL_TOKENS: 'ada:ada-token', LONGHAUL_CONCURRENCY: '32' },
  });
  client = new Wire2026(longhaul.url, { token: 'ada-token' });
  env = { LONGHAUL_URL: longhaul.frontEnds[0]!.url, LONGHAUL_TOKEN: 'ada-token' };
});
afterAll(() => longhaul.close());

const script = (...steps: object[]) => `steps=${JSON.stringify(steps)}`;
const run = (args: string[], input?: string) => runCommand(args, { env, input });
const taskOf = (cli: { stderr: string }) => until(() => /Task (\w{32})/.exec(cli.stderr)?.[1]);

describe.concurrent('longhaul call', () => {
  test('prints the result, as a table or as JSON, and keeps text as text', async () => {
    expect(await run(['call', 'echo', 'text=007=\u001b[2J'])).toMatchObject({
      code: 0,
      stdout: 'text  007=\\u001b[2J\n',
    });
    const { stdout } = await run(['call', 'echo', 'text=hi', '--json']);
    expect(JSON.parse(stdout).structuredContent).toEqual({ text: 'hi' });
  });

  test.each([
    [['call', 'once', script({ toolError: 'No such month.' })], 'No such month.'],
    [['call', 'once', script({ throw: 'x' })], "in the worker's log"],
    [['call', 'ecko'], 'Did you mean "echo"?'],
    [['call', 'echo', 'txet=a'], 'Did you mean "text"?'],
    [['call', 'echo', '--token', 'wrong'], 'needs a valid token'],
  ])('%j fails, and says why', async (args, why) => {
    expect(await run(args)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(why),
    });
  });

  test("prints a failed command's last lines once, and leaves them in JSON", async () => {
    const LONGHAUL_TOOLS = join(import.meta.dirname, '../worker/exec/tools.ts');
    await using shell = await deploy({ env: { LONGHAUL_TOOLS } });
    const url = shell.frontEnds[0]!.url;
    const args = [
      'call',
      'sh',
      'script=printf "one\\n\\033[31mtwo\\r\\n\\tthree"; exit 3',
      '--url',
      url,
    ];
    const { code, stderr } = await runCommand(args);
    expect([code, stderr.match(/one|two|three/g)]).toEqual([1, ['one', 'two', 'three']]);
    expect(stderr).toContain('sh exited with code 3.\nRead its output');
    const { content } = JSON.parse((await runCommand([...args, '--json'])).stdout);
    expect(content[0].text).toContain('Its output ends:\none');
  });

  test('prompts for questions, before the task and during it', async () => {
    expect((await run(['call', 'prepared'], 'one\r\n/decline\r\n')).stdout).toBe(
      'prepared  ["one","decline"]\n',
    );
    const asked = await run(['call', 'resumable', script({ ask: 'name' })], 'Ada\n');
    expect([asked.stderr, asked.stdout]).toEqual([
      expect.stringContaining('What is name?'),
      expect.stringContaining('"Ada"'),
    ]);
  });

  test('follows a slow tool that forbids tasks, and does not take its handle for the result', async () => {
    const hasty = await longhaul.addFrontEnd({ LONGHAUL_INLINE_WAIT: '1ms' });
    const steps = script({ gate: 'self' }, { value: 'late' });
    const cli = launch(['call', 'forbidden', steps, '--url', hasty.url], { env });
    longhaul.openGate(await taskOf(cli));
    expect([await cli.closed, cli.stdout]).toEqual([0, 'late\n']);
  });
});

describe.concurrent('longhaul tasks', () => {
  test('lists, shows, answers and watches a detached task', async () => {
    const steps = script({ together: [{ ask: 'a' }, { ask: 'b' }] });
    const taskId = (await run(['call', 'resumable', steps, '--detach'])).stdout.trim();
    await client.asking(taskId);
    expect((await run(['tasks', 'list', '--status', 'input_required'])).stdout).toMatch(
      new RegExp(`${taskId} +resumable +input_required`),
    );
    expect((await run(['tasks', 'show', taskId])).stdout).toContain('question  a: What is a?');
    expect((await run(['tasks', 'answer', taskId, 'value=1'])).stderr).toContain('--key: a, b');
    expect((await run(['tasks', 'answer', taskId, 'value=1', '--key', 'a'])).code).toBe(0);
    const watched = await run(['tasks', 'watch', taskId], '2\n');
    expect(JSON.parse(watched.stdout)).toMatchObject([
      { content: { value: '1' } },
      { content: { value: '2' } },
    ]);
  });

  test("shows a parent's waits and children, and lists those only under it", async () => {
    const map = {
      mapMany: ['all', 'resumable', 13, { steps: [{ park: ['nap', '10m'] }] }, { concurrency: 11 }],
    };
    const taskId = await client.create('resumable', { steps: [{ together: [map, { ask: 'a' }] }] });
    await longhaul.reaches(taskId, 'parked');
    const { tasks } = JSON.parse(
      (await run(['tasks', 'list', '--parent', taskId, '--json'])).stdout,
    );
    expect(tasks).toHaveLength(11);
    const child = tasks[0].taskId;
    expect((await run(['tasks', 'list'])).stdout).not.toContain(child);

    const shown = await run(['tasks', 'show', taskId]);
    expect(shown.stdout).toMatch(
      /waits +Waiting for child tasks\.\nchildren +13 in all: 11 live, 2 not started\n/,
    );
    expect(shown.stdout.match(/^\w{32} +resumable/gm)).toHaveLength(10);
    expect(shown.stderr).toContain(`tasks list --parent ${taskId}`);
    expect((await run(['tasks', 'show', child])).stdout).toMatch(new RegExp(`parent +${taskId}`));
    await client.cancel(taskId);
    expect((await run(['tasks', 'show', taskId])).stdout).toMatch(
      /^tool +\w+\n[^]*^kind +cancelled$/m,
    );
  });

  test.each([
    [' ', '--parent is empty'],
    ['nonsense', 'Task not found'],
    ['0'.repeat(32), 'Task not found'],
  ])('list --parent %j fails, and says why', async (parent, why) => {
    expect(await run(['tasks', 'list', '--parent', parent])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(why),
    });
  });

  test('takes the start of an id, if only one task of the caller has it', async () => {
    const taskId = await client.create('once', { steps: [{ gate: 'never' }] });
    const [short, long] = [taskId.slice(0, 8), taskId.slice(0, 31)];
    const lookAlike = async (last: string, owner: string) => {
      const id = short + last.repeat(24);
      const record = await longhaul.redis.client.hget(longhaul.key(`task:${taskId}`), 'record');
      const copy = JSON.stringify({ ...JSON.parse(record!), id, owner });
      await longhaul.redis.client.hset(longhaul.key(`task:${id}`), 'record', copy);
      await longhaul.redis.client.zadd(longhaul.key('index'), 0, `=${id}`);
    };
    await lookAlike('0', 'bob');
    expect((await run(['tasks', 'show', short.toUpperCase()])).stdout).toContain(taskId);
    expect((await run(['tasks', 'show', `${short}0000000`])).stderr).toContain('No task id begins');
    await lookAlike('f', 'ada');
    expect(await run(['tasks', 'cancel', short])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`Several task ids begin with ${short}: ${taskId}, `),
    });
    expect((await run(['tasks', 'cancel', long])).stdout).toMatch(/^Cancelled/);
  });

  test('cancels a task, and says so if it cannot', async () => {
    const taskId = await client.create('once', { steps: [{ gate: 'never' }] });
    expect(await run(['tasks', 'cancel', taskId])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^Cancelled/),
    });
    const { taskId: ended } = await client.run('echo', { text: 'x' });
    expect(await run(['tasks', 'cancel', ended])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('already ended'),
    });
  });
});

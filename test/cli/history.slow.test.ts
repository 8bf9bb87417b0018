import { afterAll, beforeAll, expect, test } from 'vitest';
import { serve } from '../client/serving.js';
import { runCommand } from '../support/command.js';
import { until } from '../support/until.js';

let longhaul: Awaited<ReturnType<typeof serve>>;
beforeAll(async () => {
  longhaul = await serve({ keepFailed: true, taskLogs: true });
});
afterAll(() => longhaul.close());

const run = (...args: string[]) =>
  runCommand(args, { env: { LONGHAUL_URL: longhaul.url, LONGHAUL_TOKEN: 'ada' } });
const json = async (...args: string[]) => JSON.parse((await run(...args, '--json')).stdout);
const detach = async (tool: string, steps: object[], ...flags: string[]) =>
  (await run('call', tool, `steps=${JSON.stringify(steps)}`, '--detach', ...flags)).stdout.trim();

test('finds a failure, shows its outcome in every form, and retries it', async () => {
  const failed = await detach('typed', [{ toolError: 'No \u001b[2J month.' }]);
  const other = await detach('once', []);
  expect(await json('tasks', 'watch', failed)).toMatchObject({ outcome: 'tool_error' });
  expect(await json('tasks', 'watch', other)).toMatchObject({ outcome: 'succeeded' });

  const found = async (...flags: string[]) =>
    (await json('tasks', 'list', ...flags)).tasks.map(({ taskId }: any) => taskId);
  expect(await found('--outcome', 'TOOL_ERROR', '--since', '12h')).toEqual([failed]);
  expect(await found('--tool', 'typed')).toEqual([failed]);
  expect(await found('--since', '2999-01-01')).toEqual([]);

  expect((await json('tasks', 'list', '--tool', 'typed')).tasks[0].outcome).toBe('tool_error');
  expect((await run('tasks', 'list', '--tool', 'typed')).stdout).toMatch(
    /OUTCOME +MESSAGE\n\w{32} +typed +failed +\S+ +tool_error +No \\u001b\[2J month/,
  );
  expect(await json('tasks', 'show', failed)).toMatchObject({ outcome: 'tool_error' });
  expect((await run('tasks', 'show', failed)).stdout).toMatch(
    /tool +typed\nstatus +failed\noutcome +tool_error\nkind +\w+\n/,
  );

  await until(async () => (await run('tasks', 'retry', failed)).code === 0);
  const { taskId, retryOf } = await json('tasks', 'retry', failed);
  expect([retryOf, (await run('tasks', 'retry', failed)).stdout]).toEqual([failed, `${taskId}\n`]);
  expect((await run('tasks', 'show', failed)).stdout).toMatch(RegExp(`retried as +${taskId}`));
  expect((await run('tasks', 'show', taskId)).stdout).toMatch(RegExp(`retry of +${failed}`));
  await run('tasks', 'cancel', taskId);
  expect(await run('tasks', 'retry', other)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^longhaul: .*It succeeded/),
  });
});

test('retries a task whose outcome is unknown only with --force', async () => {
  const taskId = await detach('capped', [{ gate: 'never' }]);
  await until(async () => (await json('tasks', 'show', taskId)).statusMessage === 'Running.');
  expect(await json('tasks', 'cancel', taskId)).toMatchObject({ outcome: 'cancelled' });
  await until(async () => (await run('tasks', 'retry', taskId)).stderr.includes('--force'));
  expect((await run('tasks', 'retry', taskId, '--force')).stdout).toMatch(/^\w{32}\n$/);
});

test("prints a task's log, one message a line, as text", async () => {
  const { stderr } = await run('call', 'dated', 'at=2030-06-01T00:00:00Z', 'region=a\n\u001b[2J');
  const [, taskId] = /Task (\w{32})/.exec(stderr)!;
  expect((await run('tasks', 'logs', taskId!)).stdout).toMatch(
    /^\S+Z {2}info {2}At 2030 a \\u001b\[2J\n$/,
  );
  expect((await json('tasks', 'logs', taskId!)).lines[0].message).toBe('At 2030 a \u001b[2J');
  expect((await run('tasks', 'logs', taskId!, '--token', 'bob')).stderr).toContain('not found');
});

test('call --at schedules the task, also for a tool that forbids tasks', async () => {
  const at = new Date(Date.now() + 3_600_000).toISOString();
  const taskId = await detach('forbidden', [], '--at', at);
  expect((await json('tasks', 'show', taskId)).statusMessage).toContain(at);
});

test.each([
  ['tasks list --since yesterday', '--since: "yesterday" is not a time'],
  ['tasks list --outcome completed', 'outcome: Invalid option'],
  ['tasks list --tool ', '--tool is empty'],
  ['call once --at 2030-02-30', '--at: "2030-02-30" is not a time'],
  ['call once --at 400d', 'at most 365 days ahead'],
])('%s fails, and says why', async (command, why) => {
  expect(await run(...command.split(' '))).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(why),
  });
});

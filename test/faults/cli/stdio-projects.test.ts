import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { describe, expect, test } from 'vitest';
import { gone, isRunning } from '../../support/process-tree.js';
import {
  cleanEnv,
  CLI,
  type Env,
  longhaul,
  runCli,
  temporaryDirectory,
} from '../../support/process.js';
import { until } from '../../support/until.js';

/** A directory with its own `deploy`, which waits for a gate and says what it ran under. */
function project(name: string) {
  const cwd = temporaryDirectory();
  writeFileSync(
    join(cwd, 'tools.mjs'),
    `import { existsSync } from 'node:fs';
     import { setTimeout as sleep } from 'node:timers/promises';
     import { defineTool } from 'longhaul';
     export default defineTool({ name: 'deploy', description: '', resumable: true, async run(_, { signal }) {
       while (!existsSync('gate')) await sleep(20, 0, { signal });
       const { TARGET, API_KEY, LONGHAUL_ALLOW_HOSTS } = process.env;
       return ['${name}', TARGET, API_KEY, LONGHAUL_ALLOW_HOSTS].filter(Boolean).join(' ');
     } });
     export const release = defineTool({ name: 'release', description: '', resumable: true, async run(_, ctx) {
       return (await ctx.map('all', 'deploy', [{}, {}], { concurrency: 1 })).map(({ value }) => value).join();
     } });`,
  );
  return { cwd, open: () => writeFileSync(join(cwd, 'gate'), '') };
}

function dataDirectory() {
  const path = temporaryDirectory();
  const log = join(path, 'supervisor.log');
  const text = () => (existsSync(log) ? readFileSync(log, 'utf8') : '');
  const lines = () => (text().match(/^\{.*\n/gm) ?? []).map((line) => JSON.parse(line));
  const workers = () => lines().flatMap(({ msg, pid }) => (msg === 'Worker ready' ? pid : []));
  const everyone = () => lines().flatMap(({ pid, redisPid }) => [pid, redisPid ?? []].flat());

  async function host({ cwd }: { cwd: string }, more: Env = {}) {
    const env = cleanEnv({ LONGHAUL_WORKERS: '1', LONGHAUL_INLINE_WAIT: '1ms', ...more }) as {};
    const args = [CLI, 'stdio', '--tools', 'tools.mjs', '--data-dir', path];
    const client = new Client({ name: 'test', version: '0' });
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args, cwd, env, stderr: 'ignore' }),
    );
    const call = (name: string, input = {}): Promise<any> =>
      client.callTool({ name, arguments: input });
    // A call waits for the workers, which the tests tell apart by the order of their starts.
    await call('list_tasks');
    const look = (taskId: string) => call('wait_task', { taskId });
    return {
      look,
      withKey: async (key: string): Promise<string> => {
        const _meta = { 'longhaul/idempotencyKey': key };
        return ((await client.callTool({ name: 'deploy', _meta })) as any).structuredContent.taskId;
      },
      list: async (filter = {}) => JSON.stringify(await call('list_tasks', filter)),
      deploy: async (tool = 'deploy'): Promise<string> =>
        (await call(tool)).structuredContent.taskId,
      result: (taskId: string) =>
        until(async () => {
          const { structuredContent, content } = await look(taskId);
          return !structuredContent?.taskId && content[0].text;
        }),
      close: () => client.close(),
      [Symbol.asyncDispose]: () => client.close(),
    };
  }
  return { path, host, text, lines, workers, everyone };
}

/** Stops the supervisor whose child this is, as a shutdown of the machine would. */
async function stopSupervisorOf(pid: number) {
  const parent = Number(/^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]);
  process.kill(parent, 'SIGTERM');
  await gone(parent);
}

describe.concurrent('projects that launch stdio on one data directory', () => {
  test('each runs its own tasks, and its workers stop when it has none', async () => {
    const [data, a, b] = [dataDirectory(), project('A'), project('B')];
    const envOfA = { TARGET: 'staging', LONGHAUL_ALLOW_HOSTS: 'a.test' };
    await using first = await data.host(a, { ...envOfA, TERM_SESSION_ID: '1' });
    await using other = await data.host(b, { TARGET: 'prod', LONGHAUL_ALLOW_HOSTS: 'b.test' });
    const [ofA, ofB] = data.workers();
    const tasks = await Promise.all([1, 2, 3, 4, 5, 6].map(() => first.deploy()));
    tasks.push(await first.withKey('key'));
    const own = await other.withKey('key');
    b.open();
    expect(await other.result(own)).toBe('B prod b.test');
    await other.look(tasks[0]!);

    await Promise.all([first.close(), other.close()]);
    await gone(ofB);
    expect(isRunning(ofA)).toBe(true);

    await using again = await data.host(a, { ...envOfA, TERM_SESSION_ID: '2' });
    expect(await again.withKey('key')).toBe(tasks.at(-1));
    a.open();
    for (const task of tasks) expect(await again.result(task)).toBe('A staging a.test');
    expect(data.workers()).toEqual([ofA, ofB]);
    await again.close();
    await gone(...data.everyone());
  });

  test('a task keeps its key while its workers live, and then takes only a new key', async () => {
    const [data, a] = [dataDirectory(), project('A')];
    await using old = await data.host(a, { API_KEY: 'old' });
    const kept = await old.deploy();
    await using older = await data.host(a, { API_KEY: 'older', PATH: `/bin:${process.env.PATH}` });
    const orphan = await older.deploy();
    await Promise.all([old.close(), older.close()]);
    await stopSupervisorOf(data.workers()[1]);

    expect((await runCli(['doctor', '--data-dir', data.path])).stdout).toContain('Start the host');

    await using elsewhere = await data.host(a, { API_KEY: 'new', TARGET: 'prod' });
    await elsewhere.look(orphan);
    await using rotated = await data.host(a, { API_KEY: 'new' });
    await rotated.look(kept);
    a.open();
    expect([await rotated.result(kept), await rotated.result(orphan)]).toEqual(['A old', 'A new']);
    await Promise.all([elsewhere.close(), rotated.close()]);
    await gone(...data.everyone());
  });

  test("an adopted task's children are adopted with it", async () => {
    const [data, a] = [dataDirectory(), project('A')];
    await using old = await data.host(a, { API_KEY: 'old' });
    const parent = await old.deploy('release');
    await until(async () => (await old.list({ parent })).includes('deploy'));
    await old.close();
    await stopSupervisorOf(data.workers()[0]);

    await using rotated = await data.host(a, { API_KEY: 'new' });
    a.open();
    expect(await rotated.result(parent)).toBe('A new,A new');
    await rotated.close();
    await gone(...data.everyone());
  });

  test('a task in a shared pool, as 0.1 stored them, goes to the host that asks for it', async () => {
    const [data, a, b] = [dataDirectory(), project('A'), project('B')];
    for (const { open } of [a, b]) open();
    await using before = await data.host(a, { LONGHAUL_WORKERS: '0' });
    const task = await before.deploy();
    await using other = await data.host(b);
    expect(await other.list()).toContain(task);
    await using after = await data.host(a);
    expect(await after.result(task)).toBe('A');
    await Promise.all([before.close(), other.close(), after.close()]);
    await gone(...data.everyone());
  });

  test('with no host left, a task goes on once a Redis that could not start again can', async () => {
    const [data, a] = [dataDirectory(), project('A')];
    const directory = join(data.path, 'redis');
    const logged = (message: RegExp) =>
      until(() => data.lines().find(({ msg }) => message.test(msg)), String(message));
    await using host = await data.host(a);
    const taskId = await host.deploy();
    await host.close();

    renameSync(directory, `${directory}.away`);
    writeFileSync(directory, '');
    const { pid, redisPid } = await logged(/Private Redis ready/);
    for (const each of [pid, redisPid]) process.kill(each, 'SIGKILL');
    await logged(/The supervisor does not start/);
    expect(data.text()).toContain(`longhaul: The private Redis cannot write to ${directory} (`);

    rmSync(directory);
    renameSync(`${directory}.away`, directory);
    a.open();
    expect(await logged(/Task ended/)).toMatchObject({ taskId, outcome: 'succeeded' });
    await gone(...data.everyone());
  });

  test('beside start, each side runs its own, and doctor sees both', async () => {
    const [data, a, b] = [dataDirectory(), project('A'), project('B')];
    b.open();
    const flags = ['--data-dir', data.path, '--port', '0', '--admin-port', '0', '--workers', '1'];
    const start = longhaul(['start', '--no-auth', '--tools', 'tools.mjs', ...flags], {
      cwd: b.cwd,
    });
    const url = await until(() => /MCP +(\S+)/.exec(start.stdout)?.[1]);
    await using host = await data.host(a);
    const tasks = await Promise.all([1, 2, 3, 4, 5, 6].map(() => host.deploy()));
    a.open();
    for (const task of tasks) expect(await host.result(task)).toBe('A');
    expect((await runCli(['call', 'deploy', '--url', url])).stdout).toBe('B\n');
    const doctor = await runCli(['doctor', '--data-dir', data.path]);
    expect([doctor.code, doctor.stdout]).toEqual([0, expect.stringMatching(/default--\w+ \(1 w/)]);
    await host.close();
    await gone(...data.workers());
    await start.stop();
  });
});

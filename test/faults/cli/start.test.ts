import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FIXTURE_TOOLS } from '../../support/deployment.js';
import { sdkClient } from '../../support/official.js';
import { freePort } from '../../support/ports.js';
import { isAlive, longhaul, temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';

const ANY_PORTS = ['--port', '0', '--admin-port', '0'];

/** `longhaul start` in a directory, as the leader of a process group, like a terminal's job. */
async function start(cwd: string, ...flags: string[]) {
  const args = ['start', '--no-auth', ...ANY_PORTS, '--tools', FIXTURE_TOOLS, ...flags];
  const supervisor = longhaul(args, { cwd, env: { TEST_SCRATCH: cwd }, detached: true });
  const url = await until(() => /MCP +(\S+)[^]*Ctrl-C/.exec(supervisor.stdout)?.[1]);
  const pids = (message: string) =>
    supervisor.logs.filter(({ msg }) => msg === message).map(({ pid }) => pid);
  await until(() => pids('Worker ready').length >= 2);
  const redis = (await supervisor.logged(/Private Redis ready/)).redisPid as number;
  return Object.assign(supervisor, {
    url,
    redis,
    pids,
    client: new Wire2026(url),
    everyone: () => [redis, ...pids('Front end ready'), ...pids('Worker ready')],
    [Symbol.asyncDispose]: async () => void (await supervisor.kill('SIGTERM')),
  });
}

describe.concurrent('longhaul start', () => {
  test('drains on Ctrl-C, leaves no process, and has the tasks at the next start', async () => {
    // Deeper than a socket's path may be, and with a space.
    const cwd = join(temporaryDirectory(), 'my project', 'x'.repeat(100));
    mkdirSync(cwd, { recursive: true });
    await using first = await start(cwd);
    expect(first.stdout).toContain(`npx longhaul call download url=`);
    const moved = await first.client.create('resumable', {
      steps: [{ step: ['a'] }, { gate: 'later' }, { step: ['a2'] }],
    });
    const finishing = await first.client.create('once', {
      steps: [{ gate: 'soon' }, { value: 'finished' }],
    });
    await until(
      () => readFileSync(join(cwd, 'effects'), 'utf8').match(/"started"|"step a"/g)!.length === 3,
    );

    process.kill(-first.pid, 'SIGINT');
    await first.client.until(moved, ({ statusMessage }) =>
      statusMessage.startsWith('Queued to continue'),
    );
    writeFileSync(join(cwd, 'gate-soon'), '');
    expect(await first.exited).toBe(0);
    expect(first.everyone().filter(isAlive)).toEqual([]);

    writeFileSync(join(cwd, 'gate-later'), '');
    await using second = await start(cwd);
    expect((await second.client.get(finishing)).result.content[0].text).toBe('finished');
    expect((await second.client.ended(moved)).status).toBe('completed');
    expect(readFileSync(join(cwd, 'effects'), 'utf8').match(/"step a"/g)).toHaveLength(1);

    const data = join(cwd, '.longhaul');
    const paths = [
      data,
      ...readdirSync(data, { recursive: true }).map((name) => join(data, String(name))),
    ];
    expect(paths.filter((path) => statSync(path).mode & 0o077)).toEqual([]);
  });

  test('starts a worker, the front end or Redis again if it dies', async () => {
    // A port that the system has chosen may go to another process while the front end is away.
    const ports = ['--port', `${await freePort()}`, '--admin-port', `${await freePort()}`];
    await using running = await start(temporaryDirectory(), ...ports);
    const taskId = await running.client.create('resumable', { steps: [{ ask: 'name' }] });
    await running.client.asking(taskId);
    for (const pid of running.everyone()) process.kill(pid, 'SIGKILL');
    const starts = () => ['Worker ready', 'Front end ready'].map((msg) => running.pids(msg).length);
    await until(() => starts()[0]! >= 4 && starts()[1]! >= 2);
    await until(() => running.client.answer(taskId, { name: { value: 'Ada' } }));
    expect((await running.client.ended(taskId)).status).toBe('completed');
    expect(starts()).toEqual([4, 2]);
  });

  test('asks for the port that the system chose again, and says if it is taken', async ({
    onTestFinished,
  }) => {
    const ports = ['--port', '0', '--admin-port', `${await freePort()}`];
    const supervisor = longhaul(['start', ...ports, '--workers', '0']);
    onTestFinished(async () => void (await supervisor.stop()));
    const { pid, url } = await supervisor.logged(/Front end ready/);
    await until(() => supervisor.stdout.includes('is ready'));
    const port = Number(new URL(url).port);

    supervisor.signal('SIGSTOP');
    process.kill(pid, 'SIGKILL');
    const other = createServer();
    await until(() => once(other.listen(port, '127.0.0.1'), 'listening'));
    supervisor.signal('SIGCONT');
    const { msg } = await supervisor.logged(/is in use/).finally(() => other.close());
    expect(msg).toContain(`Port ${port} is in use`);
  });
});

describe.concurrent('longhaul stdio', () => {
  test('serves several hosts on one data directory, outlives them, and then goes away', async () => {
    const home = temporaryDirectory();
    const env = {
      XDG_STATE_HOME: home,
      TEST_SCRATCH: home,
      LONGHAUL_TOOLS: FIXTURE_TOOLS,
      LONGHAUL_INLINE_WAIT: '1ms',
      LONGHAUL_WORKERS: '1',
    };
    const log = () =>
      readFileSync(join(home, 'longhaul/supervisor.log'), 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));

    const hosts = await Promise.all([1, 2, 3].map(() => sdkClient({ env })));
    const handle = await hosts[0]!.callTool({
      name: 'resumable',
      arguments: { steps: [{ gate: 'later' }, { value: 'survived' }] },
    });
    const { taskId } = handle.structuredContent as { taskId: string };
    expect(JSON.stringify(await hosts[2]!.callTool({ name: 'list_tasks' }))).toContain(taskId);
    await Promise.all(hosts.map((host) => host.close()));
    expect(
      log()
        .filter(({ msg }) => /ready/.test(msg))
        .map(({ msg }) => msg),
    ).toEqual(['Private Redis ready', 'Worker ready']);

    writeFileSync(join(home, 'gate-later'), '');
    const pids = log().flatMap(({ pid, redisPid }) => [pid, redisPid ?? []].flat());
    await until(() => !pids.some(isAlive), 'the supervisor to finish the task and exit');
    expect(log().find(({ audit }) => audit === 'ended')).toMatchObject({
      taskId,
      outcome: 'succeeded',
    });

    const restarted = await sdkClient({ env });
    expect(
      (await restarted.callTool({ name: 'wait_task', arguments: { taskId } })).content,
    ).toEqual([{ type: 'text', text: 'survived' }]);
    await restarted.close();
    const { pid } = log().findLast(({ name }) => name === 'supervisor');
    await until(() => !isAlive(pid));
  });
});

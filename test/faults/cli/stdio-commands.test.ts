import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { sdkClient } from '../../support/official.js';
import { freePort } from '../../support/ports.js';
import { stoppedOn } from '../../support/process-tree.js';
import { type Env, Process, runCli, temporaryDirectory } from '../../support/process.js';
import { ROOT } from '../../support/programs.js';
import { until } from '../../support/until.js';

const TOOLS = `import { defineTool } from 'longhaul';
  import { z } from 'zod';
  export default defineTool({ name: 'approve', description: '', resumable: true, async run(_, ctx) {
    const schema = z.object({ word: z.string() });
    return JSON.stringify(await ctx.ask('word', { message: 'Which word?', schema, human: true }));
  } });`;

/** Runs a command as its user would: in a shell, elsewhere, with no PATH and none of the settings. */
async function inTerminal(command: string, input = '') {
  const shell = new Process('/bin/sh', ['-c', command], { cwd: ROOT, env: { PATH: '/none' } });
  shell.child.stdin!.end(input);
  expect(await shell.closed, shell.stderr).toBe(0);
  return shell.stdout;
}

describe.concurrent('the command line beside a stdio host', () => {
  test('the command in a handle works as printed, also once the host has left', async () => {
    const home = temporaryDirectory();
    writeFileSync(join(home, 'tools.mjs'), TOOLS);
    const env: Env = {
      LONGHAUL_DATA_DIR: join(home, "Ada's $data"),
      LONGHAUL_NAMESPACE: 'own',
      LONGHAUL_SECRET: 'a'.repeat(64),
      LONGHAUL_TOKENS: 'ada:for-http-only',
      LONGHAUL_TOOLS: join(home, 'tools.mjs'),
      LONGHAUL_WORKERS: '1',
    };
    const host = await sdkClient({ env });
    const handle: any = (await host.callTool({ name: 'approve' })).structuredContent;
    await host.close();
    const command = /run "(.+)", then/.exec(handle.nextStep)![1]!;
    const run = (args: string) => inTerminal(command.replace(/tasks answer \w+/, args));

    expect(await run('tasks list')).toContain(handle.taskId);
    writeFileSync(join(home, 'sent'), 'contents');
    const { file } = JSON.parse(await run(`files put ${home}/sent --json`));
    await run(`files get ${file} ${home}/back`);
    expect(readFileSync(join(home, 'back'), 'utf8')).toBe('contents');

    await run("schedules add often --cron '* * * * * *' approve");
    const fired = await until(async () => {
      const { runs } = JSON.parse(await run('schedules show often --json'));
      return runs.at(-1)?.taskId;
    });
    await run('schedules remove often');
    await run(`tasks cancel ${fired}`);

    const url = /--url .+/.exec(command)![0];
    const { taskId } = JSON.parse(await run('call approve --detach --json'));
    const watch = new Process('/bin/sh', ['-c', `exec ${command.replace('answer', 'watch')}`], {
      cwd: ROOT,
    });
    watch.child.stdin!.end();
    const hint = await until(() => /Answer with: (.+)\n/.exec(watch.stderr)?.[1]);
    await watch.stop();
    expect(hint).toBe(`longhaul tasks answer ${handle.taskId} ${url}`);
    await run(`tasks cancel ${taskId}`);

    await inTerminal(command, 'yes\n');
    await using again = await sdkClient({ env });
    const result = await again.callTool({
      name: 'wait_task',
      arguments: { taskId: handle.taskId },
    });
    expect(JSON.stringify(result.content)).toContain('yes');
    await again.close();
    await stoppedOn(env.LONGHAUL_DATA_DIR!);
  });

  test('with no --url, tasks and files find the host, and call does not', async () => {
    const terminal = { XDG_STATE_HOME: temporaryDirectory(), LONGHAUL_PORT: `${await freePort()}` };
    const start = async () => {
      const host = await sdkClient({ env: { ...terminal, LONGHAUL_WORKERS: '0' } });
      await host.callTool({ name: 'list_files' });
      return host;
    };
    // With no workers there is no supervisor to keep the socket, so it passes from host to host.
    const [first, second] = [await start(), await start()];
    await first.close();
    const listed = await until(async () => {
      const outcome = await runCli(['files', 'list'], { env: terminal });
      return outcome.code === 0 && outcome;
    });
    expect(listed.stderr).toContain('No files.');
    const socket = /unix:\/\/(\S+\.sock)/.exec(listed.stderr)![1]!;
    expect(statSync(socket).mode & 0o777).toBe(0o600);
    expect((await runCli(['call', 'list_files'], { env: terminal })).stderr).toMatch(
      /Cannot reach/,
    );

    await second.close();
    const late = await runCli(['tasks', 'list', '--url', `unix://${socket}`]);
    expect(late.stderr).toMatch(/Cannot reach \S+\.sock .*Start the host again/);
    await stoppedOn(join(terminal.XDG_STATE_HOME, 'longhaul'));
  });
});

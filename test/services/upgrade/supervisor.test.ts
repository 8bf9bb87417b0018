import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, test } from 'vitest';
import { gone } from '../../support/process-tree.js';
import { cleanEnv, CLI, runCli, temporaryDirectory } from '../../support/process.js';
import { buildRelease } from '../../support/release.js';
import { until } from '../../support/until.js';

const cliOf = async (release: '0.1' | '0.2') =>
  join(await buildRelease(release), 'dist/src/cli/main.js');

/** A project with a data directory, whose one tool waits for a gate. */
function project() {
  const [cwd, data] = [temporaryDirectory(), temporaryDirectory()];
  writeFileSync(
    join(cwd, 'tools.mjs'),
    `import { existsSync } from 'node:fs';
     import { setTimeout as sleep } from 'node:timers/promises';
     import { defineTool } from 'longhaul';
     export default defineTool({ name: 'gated', description: '', resumable: true, async run(_, { signal }) {
       while (!existsSync('gate')) await sleep(20, 0, { signal });
       return 'through';
     } });`,
  );
  async function host(cli: string) {
    const env = cleanEnv({ LONGHAUL_WORKERS: '1', LONGHAUL_INLINE_WAIT: '1ms' }) as {};
    const args = [cli, 'stdio', '--tools', 'tools.mjs', '--data-dir', data];
    const client = new Client({ name: 'test', version: '0' });
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args, cwd, env, stderr: 'ignore' }),
    );
    const call = (name: string, input = {}): Promise<any> =>
      client.callTool({ name, arguments: input });
    return {
      call,
      refusal: () => call('gated').then(({ content }) => content[0].text, String),
      [Symbol.asyncDispose]: () => client.close(),
    };
  }
  const stopped = () => {
    const lines = readFileSync(join(data, 'supervisor.log'), 'utf8').match(/^\{.*\n/gm)!;
    return gone(...lines.map((line) => JSON.parse(line).pid));
  };
  return { data, host, stopped, open: () => writeFileSync(join(cwd, 'gate'), '') };
}

test.each(['0.1', '0.2'] as const)(
  'stdio and start say what to stop of release %s, and then its task goes on',
  async (release) => {
    const { data, host, stopped, open } = project();
    const running = `Another release of Longhaul is running on ${data}.`;
    let taskId: string;
    {
      await using old = await host(await cliOf(release));
      ({ taskId } = (await old.call('gated')).structuredContent);
      await using refused = await host(CLI);
      expect(await refused.refusal()).toContain(running);
    }
    const { code, stderr } = await runCli(['start', '--data-dir', data]);
    expect(code).toBe(1);
    expect(stderr).toContain(running);

    process.kill(Number(/"kill (\d+)"/.exec(stderr)![1]));
    await stopped();
    open();
    {
      await using upgraded = await host(CLI);
      const result = async () => (await upgraded.call('wait_task', { taskId })).content[0].text;
      await until(async () => (await result()) === 'through', 'the task to end');
    }
    await stopped();
  },
);

test("the release's stdio is refused by this one's supervisor", async () => {
  const { host, stopped } = project();
  {
    await using current = await host(CLI);
    await current.call('list_tasks');
    await using old = await host(await cliOf('0.2'));
    expect(await old.refusal()).toContain('Another release of Longhaul is running');
  }
  await stopped();
});

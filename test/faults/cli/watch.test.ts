import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { expect, onTestFinished, test } from 'vitest';
import { sdkClient } from '../../support/official.js';
import { longhaul, temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';

/** Each tool waits for the file `gate`, and says which word it began and ended under. */
const toolsModule = (more = '') => `
  import { existsSync, writeFileSync } from 'node:fs';
  import { setTimeout as sleep } from 'node:timers/promises';
  import { defineTool } from 'longhaul';
  import { word } from './lib/word.mjs';
  const gate = async ({ signal, taskId }: any) => {
    writeFileSync(taskId, '');
    while (!existsSync('gate')) await sleep(20, 0, { signal });
  };
  export const resumable = defineTool({ name: 'resumable', description: '', resumable: true, async run(_, ctx) {
    const first = await ctx.step('first', () => word);
    await gate(ctx);
    return first + ' ' + word;
  } });
  export const once = defineTool({ name: 'once', description: '', async run(_, ctx) {
    await gate(ctx);
    return word;
  } });
  ${more}`;

test('start --watch reloads edited tools, loses no task, and outlasts a broken file', async () => {
  const cwd = temporaryDirectory();
  /** As editors do: a new file is renamed over the old. */
  const save = (name: string, text: string) => {
    writeFileSync(join(cwd, `${name}~`), text);
    renameSync(join(cwd, `${name}~`), join(cwd, name));
  };
  mkdirSync(join(cwd, 'lib'));
  save('lib/word.mjs', "export { word } from './inner.mjs';");
  save('lib/inner.mjs', "export const word = 'old';");
  save('tools.ts', toolsModule());
  const flags = ['--no-auth', '--port', '0', '--admin-port', '0', '--workers', '1'];
  const start = longhaul(['start', '--tools', 'tools.ts', '--watch', ...flags], { cwd });
  const openGate = () => writeFileSync(join(cwd, 'gate'), '');
  onTestFinished(async () => {
    openGate();
    await start.stop();
  });
  const url = await until(() => /MCP +(\S+)/.exec(start.stdout)?.[1]);
  const logged = (text: string) => start.stderr.split(text).length - 1;

  const client = new Wire2026(url);
  let notified = false;
  await using host = await sdkClient(url, {}, (sdk) =>
    sdk.setNotificationHandler(ToolListChangedNotificationSchema, () => void (notified = true)),
  );
  expect(host.getServerCapabilities()?.tools).toEqual({ listChanged: true });
  const tasks = [await client.create('resumable'), await client.create('once')];
  await until(() => tasks.every((id) => existsSync(join(cwd, id))));

  for (const word of ['a', 'b', 'new']) save('lib/inner.mjs', `export const word = '${word}';`);
  await start.logged(/Reloaded the tools/);
  await until(() => notified);

  save('lib/added.ts', 'export const name: string = ;');
  const added = `import { name } from './lib/added.ts';
    export const added = defineTool({ name, description: '', run: () => word });`;
  save('tools.ts', toolsModule(added));
  await start.logged(/not reloaded.*added\.ts/);
  expect((await client.request('tools/list')).tools).toContainEqual(
    expect.objectContaining({ name: 'once' }),
  );

  save('lib/added.ts', "export const name: string = 'added';");
  await until(async () => {
    const list = await client.request('tools/list').catch(() => undefined);
    return list?.ttlMs === 0 && list.tools.some(({ name }: any) => name === 'added');
  });
  await until(() => logged('Draining') === 2);

  openGate();
  const results = await Promise.all([...tasks.map((id) => client.ended(id)), client.run('added')]);
  expect(results.map(({ result }) => result.content[0].text)).toEqual(['old new', 'old', 'new']);
  expect(['Reloaded', 'not reloaded', 'Private Redis ready'].map(logged)).toEqual([2, 1, 1]);
  expect(await start.stop()).toBe(0);
});

test('start --watch gives up a load that hangs, and takes the next save', async () => {
  const cwd = temporaryDirectory();
  const save = (name: string, text: string) => writeFileSync(join(cwd, name), text);
  const tools = `import { defineTool } from 'longhaul';
    export default defineTool({ name: 'tool', description: '', run: () => '' });`;
  save('tools.ts', tools);
  const flags = ['--port', '0', '--admin-port', '0', '--workers', '1'];
  const start = longhaul(['start', '--tools', 'tools.ts', '--watch', ...flags], { cwd });
  await until(() => start.stdout.includes('is ready'));

  // No load that came to an end has read this file.
  save('added.mjs', 'await new Promise(() => setInterval(() => {}, 100));');
  save('tools.ts', `import './added.mjs'; ${tools}`);
  await until(() => start.stderr.includes('still loading after'));
  save('added.mjs', '');
  await start.logged(/Reloaded the tools/);
  expect(await start.stop()).toBe(0);
});

test('start --watch reloads a file of commands', async () => {
  const cwd = temporaryDirectory();
  const save = (word: string) =>
    writeFileSync(
      join(cwd, 'c.json'),
      JSON.stringify({ say: { description: '', run: ['echo', word] } }),
    );
  save('old');
  const flags = ['--no-auth', '--port', '0', '--admin-port', '0', '--workers', '1'];
  const start = longhaul(['start', '--commands', 'c.json', '--watch', ...flags], { cwd });
  onTestFinished(async () => void (await start.stop()));
  const client = new Wire2026(await until(() => /MCP +(\S+)/.exec(start.stdout)?.[1]));
  const said = async () => (await client.run('say')).result.structuredContent.output.trim();
  expect(await said()).toBe('old');
  save('new');
  await start.logged(/Reloaded the tools/);
  await until(async () => (await said().catch(() => '')) === 'new');
});

// What the server gives a host with MCP Apps. The page is tested in test/services/operations.
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createServer, defineTool } from '../../../src/index.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { temporaryDirectory } from '../../support/process.js';
import { TASKS, Wire2025, Wire2026 } from '../../support/wire.js';
import { APPS } from './apps.js';

const READ = 'longhaul_card_read';
const CARD = 'longhaul/card';
let longhaul: Deployment;
beforeAll(async () => void (longhaul = await deploy({ env: { LONGHAUL_INLINE_WAIT: '0' } })));
afterAll(() => longhaul.close());

const CLIENTS = {
  2025: (capabilities: object) => Wire2025.connect(longhaul.url, { capabilities }),
  2026: async (capabilities: object) => new Wire2026(longhaul.url, { capabilities }),
};
const held = (label: string) => ({ steps: [{ value: label }, { park: ['nap', '1h'] }] });

async function find(client: Wire2025 | Wire2026, args: object, more: object = {}) {
  const call = { tool: 'resumable', arguments: args, age: 0, ...more };
  return (await client.call(READ, { call })).structuredContent.taskId;
}

test.for([2025, 2026] as const)(
  'only a %s client with apps sees anything of the card',
  async (version) => {
    const other = { extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/plain'] } } };
    const [host, ...others] = await Promise.all(
      [APPS, {}, other].map(CLIENTS[version] as any) as Promise<Wire2025>[],
    );
    const { tools } = await host!.request('tools/list');
    const uiOf = (name: string) => tools.find((tool: any) => tool.name === name)._meta?.ui;
    expect(['echo', 'wait_task', READ, 'longhaul_card_answer'].map(uiOf)).toEqual([
      { resourceUri: 'ui://longhaul/task.html' },
      undefined,
      { visibility: ['app'] },
      { visibility: ['app'] },
    ]);
    const handle = await host!.call('resumable', held('handle'));
    const { taskId, nextStep } = handle.structuredContent;
    expect([handle._meta[CARD], nextStep]).toEqual([
      { taskId },
      expect.stringContaining('its card'),
    ]);

    const plain = tools
      .filter(({ _meta }: any) => !_meta?.ui.visibility)
      .map(({ _meta, ...tool }: any) => tool);
    for (const client of others) {
      expect((await client.request('tools/list')).tools).toEqual(plain);
      await expect(client.call(READ, { taskId })).rejects.toThrow(/^Unknown tool "\w+"\.$/);
      const own = await client.call('resumable', held('plain'));
      const waited = await client.call('wait_task', { taskId, seconds: 0 });
      expect(JSON.stringify([own, waited])).not.toMatch(/card/);
    }
  },
);

test('a result carries its ending, beside the tool’s own _meta', async () => {
  const raw = { content: [{ type: 'text', text: 'No room.' }], isError: true, _meta: { own: 1 } };
  const capabilities = { extensions: { ...APPS.extensions, [TASKS]: {} } };
  const { taskId, result } = await (
    await CLIENTS[2026](capabilities)
  ).run('once', { steps: [{ raw }] });
  const _meta = { own: 1, [CARD]: { taskId, stage: 'tool_error', message: 'No room.' } };
  expect(result).toMatchObject({ _meta });
  expect(await (await CLIENTS[2025](APPS)).request('tasks/result', { taskId })).toMatchObject({
    _meta,
  });
  expect((await new Wire2026(longhaul.url).get(taskId)).result._meta).toEqual({ own: 1 });
});

test('a card finds its own call’s task, or none', async () => {
  const [host, stranger] = await Promise.all([CLIENTS[2025](APPS), CLIENTS[2025](APPS)]);
  const args = held('find');
  const taskId = await host.create('resumable', args);
  await longhaul.reaches(taskId, 'parked');
  expect(await find(host, args)).toBe(taskId);
  expect(await find(host, args, { tool: 'mcp_longhaul_resumable' })).toBe(taskId);
  expect(await find(host, args, { tool: 'once' })).toBeUndefined();
  expect(await find(host, held('other'))).toBeUndefined();
  expect(await find(host, args, { requestId: 'another' })).toBeUndefined();
  expect(await find(stranger, args)).toBeUndefined();
  expect(await find(await CLIENTS[2026](APPS), args)).toBeUndefined();

  const call = { name: 'resumable', arguments: args, task: {} };
  const twin = (await (await host.start('tools/call', call, 'twin')).result()).task.taskId;
  expect(await find(host, args)).toBeUndefined();
  expect(await find(host, args, { requestId: 'twin' })).toBe(twin);
  expect(await find(host, args, { not: [taskId] })).toBe(twin);
  await longhaul.amend(taskId, (record) => (record.createdAt -= 3_600_000));
  expect(await find(host, args)).toBe(twin);
});

test('a user’s tool of the same name takes the card away', async () => {
  const server = await createServer({
    tools: [defineTool({ name: READ, description: 'Mine.', run: () => 'mine' })],
    redisUrl: longhaul.redis.url,
    namespace: 'other',
    dataDir: temporaryDirectory(),
    noAuth: true,
    port: 0,
    adminPort: 0,
    logLevel: 'silent',
  });
  onTestFinished(() => server.close());
  const { url } = await server.listen();
  const { tools } = await new Wire2026(url, { capabilities: APPS }).request('tools/list');
  expect(tools).toEqual((await new Wire2026(url).request('tools/list')).tools);
});

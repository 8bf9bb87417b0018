import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createServer, createWorker, defineTool, type Tool } from '../../../src/index.js';
import { deploy, type Deployment, SECRET } from '../../support/deployment.js';
import { bytes, KiB } from '../../support/origin.js';
import { runCli } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, stored } from '../../workers/transfer/outcomes.js';

let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  const env = { ...BUILT_IN, LONGHAUL_TOKENS: 'ada:ada-token,bob:bob-token' };
  longhaul = await deploy({ workers: 0, env });
  client = new Wire2026(longhaul.frontEnds[0]!.url, { token: 'ada-token' });
});
afterAll(() => longhaul.close());

const preview = async (file: string, range = {}) =>
  (await client.call('preview_file', { file, ...range })).structuredContent;

test('text comes in pages of whole characters, each of at most 32 KiB', async () => {
  const content = `\uFEFF${'aé€😀'.repeat(7000)}`;
  const file = await stored(client, content);
  const pages: string[] = [];
  for (let offset = 0; offset !== undefined;) {
    const page = await preview(file, { offset, length: 1e6 });
    expect(Buffer.byteLength(page.text)).toBeLessThanOrEqual(32 * KiB);
    pages.push(page.text);
    offset = page.nextOffset;
  }
  expect(pages.join('')).toBe(content);
  expect(await preview(file, { offset: 5, length: 6 })).toMatchObject({ text: '€', nextOffset: 9 });
  expect(await preview(file, { offset: 1e9 })).toEqual({
    file,
    name: 'stored.bin',
    size: 70_003,
    text: '',
  });
  expect((await preview(await stored(client, ''))).text).toBe('');
});

test('other bytes are said not to be text', async () => {
  for (const content of [bytes(100), Buffer.alloc(10), Buffer.from('a€').subarray(0, 3)]) {
    const { text, note } = await preview(await stored(client, content));
    expect([text, note]).toEqual([undefined, expect.stringContaining('not text')]);
  }
});

test("another owner's file looks unknown", async () => {
  const bob = new Wire2026(longhaul.url, { token: 'bob-token' });
  for (const file of [await stored(client, 'private'), '../x'])
    expectFailure(await bob.call('preview_file', { file }), 'not_found');
});

function optionsWith(tool: Tool) {
  const { LONGHAUL_DATA_DIR: dataDir } = longhaul.env;
  return {
    redisUrl: longhaul.redis.url,
    namespace: tool.name,
    secret: SECRET,
    dataDir,
    noAuth: true,
    tools: [tool],
    logLevel: 'silent',
    port: 0,
    adminPort: 0,
  };
}

async function serving(tool: Tool) {
  const [server, worker] = [
    await createServer(optionsWith(tool)),
    await createWorker(optionsWith(tool)),
  ];
  onTestFinished(async () => void (await Promise.all([server.close(), worker.close()])));
  return new Wire2026((await server.listen()).url);
}

test.each(['preview_file', 'list_files'])(
  "a program's own %s replaces the built-in one",
  async (name) => {
    const own = await serving(defineTool({ name, description: 'Own.', run: () => 'own' }));
    const { tools } = await own.request('tools/list');
    expect(tools.filter((tool: any) => tool.name === name)).toMatchObject([
      { description: 'Own.' },
    ]);
    expect((await own.run(name)).result.content[0].text).toBe('own');
  },
);

test('a command says so if the built-in tool that it needs is replaced', async () => {
  const own = await serving(defineTool({ name: 'list_files', description: '', run: () => 'own' }));
  const { code, stderr } = await runCli(['files', 'list', '--url', own.url]);
  expect(code).not.toBe(0);
  expect(stderr).toContain('needs the built-in "list_files"');
});

test("list_files shows a file's path, which Redis holds only sealed", async () => {
  const own = await serving(
    defineTool({
      name: 'write',
      description: 'Writes two files.',
      async run(_input, { files }) {
        await files.write('plain.txt', 'a');
        return files.write('b.txt', 'b', { path: 'payroll/b.txt' });
      },
    }),
  );
  const { file } = (await own.run('write')).result.structuredContent;
  const { files } = (await own.call('list_files', {})).structuredContent;
  expect(Object.fromEntries(files.map(({ name, path }: any) => [name, path]))).toEqual({
    'plain.txt': undefined,
    'b.txt': 'payroll/b.txt',
  });
  const [key] = await longhaul.redis.client.keys(`*:file:${file}`);
  expect(await longhaul.redis.client.get(key!)).not.toContain('payroll');
});

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { FileContents } from '../../../src/front-end/tasks/file-contents.js';
import { LIMITS } from '../../../src/task/limits.js';
import { runTool } from '../../../src/testing.js';
import { countCommands } from '../../support/commands-sent.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { clientV2, sdkClient } from '../../support/official.js';
import { bytes, KiB } from '../../support/origin.js';
import { until } from '../../support/until.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';
import { stored } from '../../workers/transfer/outcomes.js';
import { brief } from './resource-tools.js';

const TEXT = '\uFEFFa,b\r\n1,é\n';
const LARGE = bytes(LIMITS.resourceBytes + 1);
const uriOf = (file: string, name = 'a') => `longhaul://files/${file}/${name}`;
const linksIn = ({ content }: any) => content.filter(({ type }: any) => type === 'resource_link');

let longhaul: Deployment;
let client: Wire2026;
let csv: string;
let large: string;
beforeAll(async () => {
  const tools = join(import.meta.dirname, 'resource-tools.ts');
  longhaul = await deploy({ env: { LONGHAUL_TOOLS: tools, LONGHAUL_RATE_LIMIT: '0' } });
  client = new Wire2026(longhaul.url);
  csv = await stored(client, TEXT, 'Zoë #1 (50%).csv');
  large = await stored(client, LARGE, 'large.png');
});
afterAll(() => longhaul.close());

const read = async (uri: unknown) => (await client.request('resources/read', { uri })).contents[0];
const links = async (data: object, content?: object[], tool = 'give') =>
  linksIn((await client.run(tool, { data, content })).result);

test.each([
  ['1.x', () => sdkClient(longhaul.url)],
  ['2.x in 2026', () => clientV2(longhaul.url, 2026)],
  ['2.x over stdio', () => clientV2({ env: longhaul.env }, 2025)],
])('the official client %s opens the files of a result', async (kind, connect) => {
  await using host = await connect();
  expect(host.getServerCapabilities()!.resources).toEqual({});
  expect((await host.listResources()).resources).toEqual([]);
  expect((await host.listResourceTemplates()).resourceTemplates).toEqual([]);

  const result = await host.callTool({ name: 'give', arguments: { data: { csv, large } } });
  const uri = uriOf(csv, 'Zo%C3%AB%20%231%20%2850%25%29.csv');
  expect(result.content).toEqual([
    { type: 'resource_link', uri, name: 'Zoë #1 (50%).csv', size: 13, mimeType: 'text/csv' },
    {
      type: 'resource_link',
      uri: uriOf(large, 'large.png'),
      name: 'large.png',
      size: LARGE.length,
    },
  ]);
  expect((await host.readResource({ uri })).contents).toEqual([
    { uri, mimeType: 'text/csv', text: TEXT },
  ]);

  const [note]: any = (await host.readResource({ uri: uriOf(large) })).contents;
  expect(note).toMatchObject({
    mimeType: 'text/plain',
    text: expect.stringMatching(/^large\.png .* too large/),
  });
  const url = new URL(note.text.split('\n')[1]);
  const whole = kind.endsWith('stdio')
    ? readFileSync(url)
    : Buffer.from(await (await fetch(url)).arrayBuffer());
  expect(whole.equals(LARGE)).toBe(true);
  // Stored results may have these links.
  expect((await read(url.href)).text).toMatch(/^large\.png/);
});

describe('resources/read', () => {
  test.each([
    ['empty', '', { mimeType: 'text/plain', text: '' }],
    ['a.json', '{}', { mimeType: 'application/json', text: '{}' }],
    ['latin.txt', Buffer.from([0xe9]), { mimeType: 'text/plain', blob: '6Q==' }],
    ['zeros', Buffer.alloc(3), { mimeType: 'application/octet-stream', blob: 'AAAA' }],
  ])('gives %s as text or as a blob', async (name, content, expected) => {
    const uri = uriOf(await stored(client, content, name));
    expect(await read(uri)).toEqual({ uri, ...expected });
  });

  test('gives a file at the limit to readers at once, and in a batch', async () => {
    const content = LARGE.subarray(1);
    const uri = uriOf(await stored(client, content));
    const old = await Wire2025.connect(longhaul.url, { version: '2025-03-26' });
    const request = (id: number) => ({
      jsonrpc: '2.0',
      id,
      method: 'resources/read',
      params: { uri },
    });
    const batch = await old.http('POST', [request(1), request(2)]);
    const all = await Promise.all([read(uri), read(uri)]);
    await batch.ended;
    all.push(...batch.messages[0].map(({ result }: any) => result.contents[0]));
    expect(all.map(({ blob }) => blob === content.toString('base64'))).toEqual(Array(4).fill(true));
  });

  test("holds back an owner's next large file until the last has been sent", async () => {
    const size = 64 * KiB;
    const loaded: string[] = [];
    const contents = new FileContents({
      records: { catalog: () => ({ use: async (file: string) => ({ file, name: 'a', size }) }) },
      store: { read: async ({ file }: any) => (loaded.push(file[0]), [Buffer.alloc(size)]) },
    } as never);
    let send!: () => void;
    const sent = new Promise<void>((resolve) => (send = resolve));
    const reading = (digit: string, owner: string, abandoned = false) =>
      contents.read(uriOf(digit.repeat(32)), {
        caller: { owner },
        abandoned,
        delivered: () => sent,
      });
    await reading('1', 'slow');
    const waiting = Promise.allSettled([reading('2', 'slow', true), reading('3', 'slow')]);
    await reading('4', 'other');
    expect(loaded).toEqual(['1', '4']);
    send();
    await waiting;
    expect(loaded).toEqual(['1', '4', '3']);
  });

  test('finds nothing but finished files, with the code of each version', async () => {
    const older = await Wire2025.connect(longhaul.url);
    const unfinished = (await client.call('create_upload', { name: 'a' })).structuredContent.file;
    const ids = [unfinished, '0'.repeat(32), '..', `${csv}0`];
    for (const uri of [...ids.map((id) => uriOf(id)), 'file:///nowhere', 'longhaul://files/']) {
      await expect(read(uri)).rejects.toMatchObject({ code: -32602, data: { uri } });
      const refused = older.request('resources/read', { uri });
      await expect(refused).rejects.toMatchObject({ code: -32002, data: { uri } });
    }
    await expect(older.request('resources/read', { uri: 1 })).rejects.toThrow('needs "uri"');
  });

  test('does not find a file that has expired', async () => {
    const [{ uri }] = linksIn(await (await Wire2025.connect(longhaul.url)).call('brief'));
    const error = await until(() =>
      read(uri).then(
        () => undefined,
        (error: unknown) => error,
      ),
    );
    expect(error).toMatchObject({ code: -32602, data: { uri } });
  });
});

describe("a result's links", () => {
  test.each(['give', 'give_isolated', 'refuse'])('%s links each file once', async (tool) => {
    const data = { a: [{ b: [csv] }], again: { file: csv, name: 'not its name' }, file: large };
    expect(await links(data, [], tool)).toMatchObject([
      { name: 'Zoë #1 (50%).csv' },
      { name: 'large.png' },
    ]);
  });

  test('do not make the task a reader, which would hold up delete_file', async () => {
    expect(await links({ csv })).toHaveLength(1);
    expect(await longhaul.redis.client.exists(longhaul.key(`file-users:${csv}`))).toBe(0);
  });

  test('runTool gives them too', async () => {
    const { result, files } = await runTool(brief, {});
    expect(linksIn(result)).toMatchObject([{ uri: uriOf(files[0]!.file, 'brief.txt'), size: 9 }]);
  });

  test('leave out a file that the tool has linked, and one that does not exist', async () => {
    const own = { type: 'resource_link', uri: `https://example.com/files/${csv}/a?b`, name: 'own' };
    expect(await links({ csv, file: '0'.repeat(32) }, [own])).toEqual([own]);
  });

  test('are for the first ten files, however many hashes come before', async () => {
    const files = await Promise.all(Array.from({ length: 11 }, () => stored(client, '', 'a')));
    const hashes = Array.from({ length: 1000 }, (_, n) => String(n).padStart(32, 'a'));
    const uris = (await links({ hashes, files })).map(({ uri }: any) => uri);
    expect(uris).toEqual(files.slice(0, 10).map((file) => uriOf(file)));
  });

  test('cost no command for what only looks like a file id', async () => {
    await links({ csv });
    const stop = await countCommands(longhaul.redis);
    await links({ md5: 'a'.repeat(32) });
    expect(Object.keys(await stop()).filter((name) => /file-use|store-mark/.test(name))).toEqual(
      [],
    );
  });

  test('are left out if they would make the result too large', async () => {
    await using small = await deploy({
      env: { LONGHAUL_TOOLS: longhaul.env.LONGHAUL_TOOLS, LONGHAUL_MAX_RESULT_SIZE: '1KiB' },
    });
    const other = new Wire2026(small.url);
    const data = { file: await stored(other, ''), padding: 'a'.repeat(900) };
    const { result } = await other.run('give', { data });
    expect([result.content, result.structuredContent]).toEqual([[], data]);
  });

  test.each(['2024-11-05', '2025-03-26', '2025-06-18'])('suit a client of %s', async (version) => {
    const own = { type: 'resource_link', uri: 'test://own', name: 'own' };
    const old = await Wire2025.connect(longhaul.url, { version });
    const { content } = await old.call('give', { data: { csv }, content: [own] });
    expect(content).toMatchObject(
      version === '2025-06-18' ? [own, { size: 13 }] : [{ type: 'text', text: own.uri }],
    );
  });
});

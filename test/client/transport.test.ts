import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../src/client.js';
import { eventData, httpTransport } from '../../src/client/transport.js';
import { deploy } from '../support/deployment.js';
import { anyText } from '../support/parsing.js';
import { freePort, listenOnLoopback } from '../support/ports.js';
import { Process } from '../support/process.js';
import { ROOT } from '../support/programs.js';
import { all } from './serving.js';

test('a call whose reply is lost is sent again unchanged, and makes one task', async () => {
  await using longhaul = await deploy();
  const calls: string[] = [];
  const lossy = createServer(async (request, response) => {
    const body = await text(request);
    const headers = Object.entries(request.headers).filter(([name]) =>
      /^(mcp-|content-type)/.test(name),
    );
    const reply = await fetch(longhaul.url, {
      method: 'POST',
      body,
      headers: [...headers, ['accept', 'application/json']] as never,
    });
    const isCall = request.headers['mcp-method'] === 'tools/call';
    if (isCall && calls.push(body) === 1) return void response.destroy();
    response.writeHead(reply.status).end(await reply.text());
  });
  onTestFinished(() => void lossy.close().closeAllConnections());
  const client = createClient({ url: `127.0.0.1:${await listenOnLoopback(lossy)}` });

  const [input, startAt] = [{ text: 'first' }, new Date()];
  const output = client.call('echo', input, { startAt });
  input.text = 'changed';
  startAt.setFullYear(2000);
  expect(await output).toEqual({ text: 'first' });
  expect(calls).toEqual([calls[0], calls[0]]);
  expect(await all(client.list())).toHaveLength(1);
});

/** Refuses the first request, and has no tasks after that. */
async function gateway(status: number, body: string, headers = {}) {
  let requests = 0;
  const server = createServer((_request, response) => {
    if (requests++ === 0) response.writeHead(status, headers).end(body);
    else response.end(JSON.stringify({ jsonrpc: '2.0', id: 1, result: { tasks: [] } }));
  });
  onTestFinished(() => void server.close().closeAllConnections());
  return new URL(`http://127.0.0.1:${await listenOnLoopback(server)}/mcp`);
}

test("a gateway's refusals are ridden out, but not a front end's quota", async () => {
  const rpc = (data?: object) =>
    JSON.stringify({ jsonrpc: '2.0', error: { code: -32000, message: 'No', data } });
  const list = async (status: number, body: string) =>
    all(createClient({ url: await gateway(status, body) }).list());
  const lists = [
    list(429, 'Slow down'),
    list(429, '{"message":"No"}'),
    list(429, rpc()),
    list(408, ''),
  ];
  expect(await Promise.all(lists)).toEqual([[], [], [], []]);
  await expect(list(429, rpc({ reason: 'quota' }))).rejects.toMatchObject({ kind: 'quota' });
});

test('Retry-After is read, and does not outlast retryFor', async () => {
  const refusing = () => gateway(429, '', { 'retry-after': '3600' });
  const send = httpTransport({ url: await refusing(), fixes: {} as never });
  await expect(
    send({ jsonrpc: '2.0', id: 1, method: 'ping' }, { signal: new AbortController().signal }),
  ).rejects.toMatchObject({ kind: 'rate_limit', retryAfter: 3_600_000 });
  expect(await all(createClient({ url: await refusing(), retryFor: '100ms' }).list())).toEqual([]);
});

test('gives up after retryFor, and says on what', async () => {
  const url = `http://127.0.0.1:${await freePort()}/mcp`;
  await expect(createClient({ url, retryFor: '1ms' }).task('a').result()).rejects.toMatchObject({
    kind: 'unreachable',
    taskId: 'a',
    message: expect.stringContaining(`Gave up after 1ms: Cannot reach ${url}`),
  });
});

test.each([
  [undefined, '"url"'],
  [{ url: 'ftp://127.0.0.1' }, '"url"'],
  [{ url: 'http://ada:secret@127.0.0.1' }, '"url"'],
  [{ url: '127.0.0.1', retryFor: '30' }, '"retryFor": "30" is not a duration'],
])('createClient(%j) is refused', (options, why) => {
  expect(() => createClient(options as never)).toThrow(why);
});

test('events are read whole, wherever the stream is cut into chunks', async () => {
  const property = fc.asyncProperty(fc.array(anyText), fc.array(fc.nat(200)), async (texts, at) => {
    const stream = texts
      .map((one) => `: keep-alive\n\nevent: message\ndata: ${JSON.stringify(one)}\n\n`)
      .join('');
    const cuts = [0, ...at.toSorted((a, b) => a - b)];
    const chunks = cuts.map((cut, index) => stream.slice(cut, cuts[index + 1]));
    expect((await all(eventData(chunks))).map((data) => JSON.parse(data))).toEqual(texts);
  });
  await fc.assert(property);
});

test.each([
  ['no space after the colon', ['data:{"a":1}\n\n'], ['{"a":1}']],
  ['CRLF, cut in two', ['data: 1\r', '\n\r', '\ndata: 2\r\n\r\n'], ['1', '2']],
  ['several lines of data', ['data: {"a":\ndata: 1}\n\n'], ['{"a":\n1}']],
])('events are read with %s', async (_what, chunks, expected) => {
  expect(await all(eventData(chunks))).toEqual(expected);
});

test.each([
  ['longhaul/client', ['eventsource-parser']],
  ['longhaul', ['zod']],
])('importing %s loads only the packages %j', async (entry, packages) => {
  const hook = `import { writeSync } from 'node:fs';
    export const load = (url, context, next) => (writeSync(1, url + '\\n'), next(url, context));`;
  const program = `
    (await import('node:module')).register('data:text/javascript,' + encodeURIComponent(process.argv[1]));
    await import('${entry}');`;
  const node = new Process(process.execPath, ['--input-type=module', '-e', program, hook], {
    cwd: ROOT,
  });
  expect([await node.closed, node.stdout]).toEqual([
    0,
    expect.stringContaining(join(ROOT, 'dist/src')),
  ]);
  expect([...new Set(node.stdout.match(/(?<=node_modules\/)[^/]+/g))]).toEqual(packages);
  expect(node.stdout).not.toContain('dist/src/redis');
});

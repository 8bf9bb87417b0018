import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import fc from 'fast-check';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { runTool } from '../../../src/testing.js';
import { describeTool } from '../../../src/tool/describe.js';
import {
  GrowingRegistry,
  poolsOf,
  type Registry,
  withPoolsRenamed,
} from '../../../src/tool/registry.js';
import { Lines, readMessage } from '../../../workers/wrap/messages.js';
import { SLOPPY, wrap } from './wrapping.js';

const sloppy = (...more: string[]) => ({ command: process.execPath, args: [SLOPPY, ...more] });
const LONG = 'x'.repeat(200);
const ODD_NAMES = ['查询库存', '查询订单', 'a b', 'a_b', 'get weather', `${LONG}1`, `${LONG}2`];

describe('a sloppy stdio server', () => {
  let tools: Registry;
  beforeAll(async () => {
    ({ tools } = await wrap({ a: sloppy(...ODD_NAMES) }, () => {}));
  });
  const run = (name: string, args = {}) => runTool(tools.get(name)!, args);
  const textOf = async (name: string, args = {}) =>
    (await run(name, args)).result!.content[0]!.text;
  const say = async (line: string) => (await run('say', { line })).result!;

  test('is not restarted between calls', async () => {
    const first = Number(await textOf('count'));
    expect(await textOf('count')).toBe(String(first + 1));
  });

  test('judges its own arguments', async () => {
    const args = { when: '2026-03-01', size: '5' };
    expect(await textOf('echo', args)).toBe(JSON.stringify(args));
  });

  test('has its tools described in a form that clients accept', () => {
    const { inputSchema, annotations } = describeTool(tools.get('echo')!, true);
    expect(inputSchema).toEqual({ type: 'object', properties: expect.any(Object) });
    expect(annotations).toEqual({});
  });

  test('has a distinct name for each tool, whatever other tools it has', async () => {
    const names = [...tools.keys()].slice(-ODD_NAMES.length);
    const reached = [];
    for (const name of names) reached.push(await textOf(name));
    expect(reached).toEqual(ODD_NAMES);
    expect(names).toEqual(expect.arrayContaining(['a_b', 'get_weather']));
    const alone = await wrap({ a: sloppy('查询订单') });
    expect(alone.tools.get(names[1]!)?.title).toBe('查询订单');
  });

  test("offers no tool that the host's file turns off", async () => {
    const wrapped = await wrap({
      a: { ...sloppy(), disabledTools: ['say', 'gone'], excludeTools: ['spin', 'die'] },
      b: { ...sloppy('one', 'two'), includeTools: ['one'] },
    });
    expect([...wrapped.tools.keys()]).toEqual(['count', 'echo', 'one']);
  });

  test.each([
    [
      'working... {"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"ok"}]}}',
      'ok',
    ],
    [
      '{"jsonrpc":"2.0","id":"ID","result":{"content":"ok","_meta":null},"error":null,"ms":1}',
      'ok',
    ],
    ['{"jsonrpc":"2.0","id":ID,"result":"done"}', 'not an MCP result'],
    ['{"jsonrpc":"2.0","id":ID,"result":null,"error":"no such row"}', 'no such row'],
    ['{"jsonrpc":"2.0","id":null,"error":{"message":"it broke"}}', 'it broke'],
  ])('ends a call with %s', async (line, text) => {
    expect((await say(line)).content[0]!.text).toContain(text);
  });

  test("has its error's data passed on", async () => {
    const error = { code: -32001, message: 'Over quota', data: { left: 0 } };
    const result = await say(`{"jsonrpc":"2.0","id":ID,"error":${JSON.stringify(error)}}`);
    expect(result).toMatchObject({ isError: true, structuredContent: { error } });
    expect(result.content[1]!.text).toBe('{"left":0}');
  });

  test('has its result say which numbers were rounded', async () => {
    const data = '{"small":9007199254740991,"rows":[{"id":812345678901234567}]}';
    const result = await say(`{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":${data}}}`);
    expect(result.content[0]!.text).toContain('rounded: structuredContent.rows.0.id.');
  });

  test("has its tools join a configuration's own pools when they come late", () => {
    const late = new GrowingRegistry();
    late.expect('default');
    const own = withPoolsRenamed(late, (pool) => `${pool}--own`);
    expect(poolsOf(own)).toEqual(['default--own']);
    late.add([tools.get('echo')!]);
    expect(own.get('echo')?.pool).toBe('default--own');
  });

  test("is not given a call that was made for another server's tool of that name", async () => {
    const { result } = await runTool({ ...tools.get('echo')!, prepare: () => 'other' }, {});
    expect(result!.content[0]!.text).toContain('was for the server "other"');
  });

  test('is lost when it dies, though its child keeps its output open', async () => {
    expect((await run('die')).outcome).toBe('interrupted');
  });
});

describe('an HTTP server', () => {
  /** Answers each call with the next of `replies`, and then with a result. */
  async function serve(...replies: ((response: ServerResponse, id: number) => unknown)[]) {
    const seen: string[] = [];
    const server = createServer(async (request, response) => {
      if (request.method !== 'POST') return void response.writeHead(405).end();
      const { id, method } = (await json(request)) as any;
      seen.push(method);
      if (id === undefined) return void response.writeHead(202).end();
      if (method === 'tools/call' && replies.length > 0) return void replies.shift()!(response, id);
      const result = {
        protocolVersion: '2025-06-18',
        capabilities: { tools: {} },
        serverInfo: { name: 'remote', version: '0' },
        tools: [{ name: 'work' }],
      };
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ jsonrpc: '2.0', id, result }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const { tools } = await wrap({
      a: { url: `http://127.0.0.1:${(server.address() as any).port}` },
    });
    const count = (method: string) => seen.filter((other) => other === method).length;
    return { call: () => runTool(tools.get('work')!, {}), count };
  }
  const status =
    (code: number, headers = {}) =>
    (response: ServerResponse) =>
      response.writeHead(code, headers).end();

  test('that answers 429 is called again', async () => {
    const { call, count } = await serve(status(429, { 'retry-after': '1' }));
    expect((await call()).outcome).toBe('succeeded');
    expect(count('tools/call')).toBe(2);
  });

  test.each([
    [401, {}, 'upstream_refused', 'credentials'],
    [403, {}, 'upstream_refused', 'credentials'],
    [404, {}, 'upstream_refused', 'log'],
    [429, { 'retry-after': '3600' }, 'upstream_unavailable', 'Try again in 1'],
    [503, { 'retry-after': '3600.0' }, 'upstream_unavailable', 'Try again in 1'],
  ])('that answers %i %j has done nothing', async (code, headers, kind, nextStep) => {
    const { result } = await (await serve(status(code, headers))).call();
    expect(result!.structuredContent!.diagnostics).toEqual({
      kind,
      outcome: 'failed',
      message: expect.stringContaining(`(HTTP ${code}), so the call was not made`),
      nextStep: expect.stringContaining(nextStep),
    });
  });

  test('that answers 502 may have done the work, and is not called again', async () => {
    const { call, count } = await serve(status(502));
    expect((await call()).outcome).toBe('interrupted');
    expect(count('tools/call')).toBe(1);
  });

  test('is given a new session only when it has forgotten the last', async () => {
    const { call, count } = await serve(status(401), status(404));
    await call();
    const sessions = count('initialize');
    expect((await call()).outcome).toBe('succeeded');
    await call();
    expect(count('initialize')).toBe(sessions + 1);
  });

  test('may send a sloppy response on a stream that it leaves open', async () => {
    const { call } = await serve((response, id) =>
      response
        .writeHead(200, { 'content-type': 'text/event-stream' })
        .write(`data: {"jsonrpc":"2.0","id":${id},"result":{},"error":null}\r\n\r\n`),
    );
    expect((await call()).outcome).toBe('succeeded');
  });
});

test('lines are the same however their text is cut', () => {
  const piece = fc.string({ unit: fc.constantFrom('a', '{', '\r', '\n') });
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      const lines = new Lines();
      const whole = pieces.join('').match(/.*[\r\n]/g) ?? [];
      expect(pieces.flatMap((text) => lines.push(text))).toEqual(whole);
    }),
  );
});

test('a response to a call is never dropped, whatever it holds', () => {
  const fields = fc.dictionary(fc.constantFrom('result', 'error', 'extra'), fc.jsonValue());
  fc.assert(
    fc.property(fields, (given) => {
      expect(readMessage(JSON.stringify({ jsonrpc: '2.0', id: 7, ...given }))).toMatchObject({
        id: 7,
      });
    }),
  );
});

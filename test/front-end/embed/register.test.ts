import { randomUUID } from 'node:crypto';
import { Client as Client2 } from '@modelcontextprotocol/client';
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTaskStore } from '@modelcontextprotocol/sdk/experimental/tasks';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer as McpServer1 } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { createMcpHandler, McpServer as McpServer2 } from '@modelcontextprotocol/server';
import { EventsExtension } from '@modelcontextprotocol/server/ext/events';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import express from 'express';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { createServer, type RegisterOptions } from '../../../src/index.js';
import { clientV2, extTasksSession, sdkClient } from '../../support/official.js';
import { until } from '../../support/until.js';
import { EVENTS, TASKS, Wire2025, Wire2026 } from '../../support/wire.js';
import { APPS } from '../mcp/apps.js';
import { embedLonghaul, held, released } from './application.js';
import { serve } from './serve.js';

const INFO = { name: 'shop', version: '1.0.0' };
const TASK_TOOLS = ['wait_task', 'list_tasks', 'cancel_task', 'answer_task'];
const OWN = { content: [{ type: 'text' as const, text: 'own' }] };
const MENU = { uri: 'shop://menu', text: 'Tea' };
const ZOE = { action: 'accept' as const, content: { name: 'Zoë' } };

let longhaul: Awaited<ReturnType<typeof embedLonghaul>>;
let http: Awaited<ReturnType<typeof serve>>;
const at = (host: string, owner = 'one') => `${http.origin}/${host}/${owner}`;

function build(McpServer: any, owner: string) {
  const server = new McpServer(INFO, { instructions: 'Be kind.' });
  // One before and one after, since the order must not matter.
  server.registerTool('before', {}, () => OWN);
  longhaul.server.registerOn(server, {
    owner,
    scopes: owner.startsWith('writer') ? ['write'] : [],
  });
  if (owner.endsWith('menu')) {
    server.registerResource('menu', MENU.uri, {}, () => ({ contents: [MENU] }));
  }
  server.registerTool('after', {}, () => OWN);
  return server;
}

function route(McpServer: any, Transport: any, stateful: boolean): express.RequestHandler {
  const sessions = new Map<string | undefined, any>();
  return async (request, response) => {
    let transport = sessions.get(request.get('mcp-session-id'));
    if (!transport) {
      const onsessioninitialized = (id: string) => sessions.set(id, transport);
      transport = new Transport(
        stateful ? { sessionIdGenerator: randomUUID, onsessioninitialized } : {},
      );
      await build(McpServer, String(request.params.owner)).connect(transport);
      if (!stateful) response.on('close', () => transport.close());
    }
    await transport.handleRequest(request, response);
  };
}

beforeAll(async () => {
  longhaul = await embedLonghaul({ concurrency: 32, inlineWait: '100ms', keepFailed: true });
  const perRequest = createMcpHandler(({ requestInfo }) =>
    build(McpServer2, requestInfo!.url.split('/').at(-1)!),
  );
  http = await serve(
    express()
      .all('/1.x/:owner', route(McpServer1, StreamableHTTPServerTransport, true))
      .post('/1.x-stateless/:owner', route(McpServer1, StreamableHTTPServerTransport, false))
      .all('/2.x/:owner', route(McpServer2, NodeStreamableHTTPServerTransport, true))
      .all('/2.x-stateless/:owner', (request, response) =>
        toNodeHandler(perRequest)(request, response),
      ),
  );
});
afterAll(async () => {
  await longhaul.close();
  http.close();
});

async function connect(
  server: McpServer1,
  options: RegisterOptions = { owner: 'local' },
  to = longhaul.server,
) {
  to.registerOn(server, options);
  const [near, far] = InMemoryTransport.createLinkedPair();
  const client = new Client(INFO);
  await server.connect(far);
  await client.connect(near);
  return client;
}

describe.each(['1.x', '1.x-stateless', '2.x', '2.x-stateless'])('on a %s McpServer', (host) => {
  test("the durable tools stand beside the server's own", async () => {
    await using client = await sdkClient(at(host));
    expect(client.getServerVersion()).toEqual(INFO);
    expect(client.getInstructions()).toMatch(/^Be kind\.\n\n.*wait_task/);
    const { tools } = await client.listTools();
    expect(tools.map(({ name }) => name)).toEqual([
      'before',
      'after',
      'hold',
      'greet',
      'save',
      ...TASK_TOOLS,
    ]);
    expect(tools[2]!.execution).toEqual({ taskSupport: 'optional' });
    expect(await client.callTool({ name: 'after' })).toEqual(OWN);
  });

  test('the official client runs a task to its result', async () => {
    await using client = await sdkClient(at(host));
    const call = { name: 'hold', arguments: { label: `official ${host}` } };
    const seen = [];
    for await (const message of client.experimental.tasks.callToolStream(call)) {
      released.add(call.arguments.label);
      seen.push(message);
    }
    expect(seen[0]!.type).toBe('taskCreated');
    expect(seen.at(-1)).toMatchObject({ result: { structuredContent: { owner: 'one' } } });
  });

  test('a client without Tasks gets a handle, and a new session its result', async () => {
    await using first = await sdkClient(at(host));
    const handle: any = (await first.callTool({ name: 'hold', arguments: { label: host } }))
      .structuredContent;
    expect(handle.status).toBe('working');
    released.add(host);
    await using second = await sdkClient(at(host));
    const result = await second.callTool({
      name: 'wait_task',
      arguments: { taskId: handle.taskId },
    });
    expect(result.structuredContent).toEqual({ owner: 'one' });
  });

  test("a schedule is put for the server's owner", async () => {
    await using client = await sdkClient(at(host, `scheduled${host}`));
    const send = (method: string, params = {}) =>
      client.request({ method: `longhaul/schedules/${method}`, params }, z.looseObject({}));
    await send('put', { name: 'a', cron: '0 2 29 2 *', tool: 'greet' });
    expect(await send('list')).toMatchObject({ schedules: [{ name: 'a', tool: 'greet' }] });
    const { schedules } = longhaul.server.clientFor({ owner: `scheduled${host}` });
    await schedules.remove('a');
  });

  test('owners stay apart', async () => {
    const [mine, theirs] = await Promise.all(
      ['mine', 'theirs'].map((owner) => Wire2025.connect(at(host, owner + host))),
    );
    for (const client of [mine!, theirs!]) client.session ||= undefined;
    const taskId = await mine!.create('hold', { label: 'never' });
    for (const method of ['tasks/get', 'tasks/result', 'tasks/cancel']) {
      await expect(theirs!.request(method, { taskId })).rejects.toMatchObject({ code: -32602 });
    }
    for (const tool of ['wait_task', 'cancel_task']) {
      expect((await theirs!.call(tool, { taskId })).structuredContent.diagnostics.kind).toBe(
        'not_found',
      );
    }
    expect((await theirs!.request('tasks/list')).tasks).toEqual([]);
    expect((await mine!.request('tasks/list')).tasks).toMatchObject([
      { taskId, status: 'working' },
    ]);
    expect((await mine!.cancel(taskId)).status).toBe('cancelled');
  });
});

describe.each([
  ['1.x', 2025],
  ['1.x-stateless', 2025],
  ['2.x', 2025],
  ['2.x-stateless', 2025],
  ['2.x-stateless', 2026],
] as const)('resources on a %s McpServer, in %i', (host, version) => {
  test.each(['writer', 'writer-with-menu'])(
    '%s reads its files, and no one else does',
    async (owner) => {
      const hasMenu = owner.endsWith('menu');
      await using client = await clientV2(at(host, owner), version);
      expect(client.getServerCapabilities()!.resources).toEqual(
        hasMenu ? { listChanged: true } : {},
      );
      expect((await client.listResources()).resources).toMatchObject(
        hasMenu ? [{ uri: MENU.uri }] : [],
      );
      expect((await client.listResourceTemplates()).resourceTemplates).toEqual([]);
      const menu = await client
        .readResource({ uri: MENU.uri })
        .then(({ contents }) => contents, String);
      const notFound = expect.stringContaining('not found');
      expect(menu).toEqual(hasMenu ? [MENU] : notFound);

      let result: any = await client.callTool({ name: 'save' });
      while (result.structuredContent.taskId) {
        const { taskId } = result.structuredContent;
        result = await client.callTool({ name: 'wait_task', arguments: { taskId } });
      }
      const { uri } = result.content[1];
      expect((await client.readResource({ uri })).contents).toMatchObject([{ text: 'Saved' }]);
      await using other = await clientV2(at(host, `other-${owner}`), version);
      await expect(other.readResource({ uri })).rejects.toThrow('Resource not found. It may have');
    },
  );
});

describe.each(['1.x', '2.x'])('in a session of a %s McpServer', (host) => {
  test('status and progress are pushed, for one task after another', async () => {
    const client = await Wire2025.connect(at(host));
    const stream = await client.stream();
    for (const label of [`first ${host}`, `second ${host}`]) {
      const taskId = await client.create('hold', { label }, { _meta: { progressToken: label } });
      await stream.next('notifications/progress', ({ progressToken }) => progressToken === label);
      released.add(label);
      const ended = (task: any) => task.taskId === taskId && task.status === 'completed';
      expect(await stream.next('notifications/tasks/status', ended)).toBeDefined();
    }
    stream.abort();
  });

  test('a question reaches the client, and its answer the tool', async () => {
    await using client = await sdkClient(at(host), { elicitation: { form: {} } }, (prepared) =>
      prepared.setRequestHandler(ElicitRequestSchema, () => ZOE),
    );
    let last;
    for await (last of client.experimental.tasks.callToolStream({ name: 'greet' }));
    expect(last).toMatchObject({ result: { content: [{ text: 'Hello, Zoë' }] } });
  });
});

describe('a 2026 client of a 2.x McpServer', () => {
  test('is offered the extension, and runs a task with a question', async () => {
    const client = new Wire2026(at('2.x-stateless'));
    expect((await client.request('server/discover')).capabilities.extensions).toEqual({
      [TASKS]: {},
      [EVENTS]: {},
    });
    const taskId = await client.create('greet');
    await client.asking(taskId);
    const other = new Wire2026(at('2.x-stateless', 'two'));
    await expect(other.answer(taskId, { name: { name: 'X' } })).rejects.toMatchObject({
      code: -32602,
    });
    await client.answer(taskId, { name: ZOE.content });
    expect((await client.ended(taskId)).result.content[0].text).toBe('Hello, Zoë');
    expect((await client.call('before')).content).toEqual(OWN.content);
  });

  test("gets Longhaul's events beside the application's own", async () => {
    const theirs = new EventsExtension();
    theirs.registerEvent('order.placed', { emitOnly: true, payloadSchema: z.object({}) });
    const handler = createMcpHandler(() => {
      const server = new McpServer2(INFO, { extensions: [theirs] });
      longhaul.server.registerOn(server, { owner: 'listener' });
      return server;
    });
    const both = await serve(
      express().all('/', (request, response) => toNodeHandler(handler)(request, response)),
    );
    onTestFinished(() => void both.close());
    const client = new Wire2026(both.origin);
    const names = async (asker: Wire2026) =>
      (await asker.request('events/list')).events.map(({ name }: any) => name);
    const ours = ['task.ended', 'task.input_required'];
    expect(await names(new Wire2026(at('2.x-stateless')))).toEqual(ours);
    expect(await names(client)).toEqual(['order.placed', ...ours]);
    expect((await client.request('events/poll', { name: 'order.placed' })).events).toEqual([]);

    const stream = await client.start('events/stream', { name: 'task.input_required' });
    const taskId = await client.create('greet');
    expect((await stream.next('notifications/events/event')).params.data.taskId).toBe(taskId);
    stream.abort();
  });

  test('may be the official one, with the extension or without', async () => {
    await using session = await extTasksSession(at('2.x-stateless'), 2026, () => ZOE);
    const { outcome } = await (await session.callTool('greet', {})).settle();
    expect(outcome).toMatchObject({ result: { content: [{ text: 'Hello, Zoë' }] } });
    await using plain = await clientV2(at('2.x-stateless'), 2026);
    expect((await plain.listTools()).tools).toHaveLength(9);
    const { structuredContent } = await plain.callTool({
      name: 'hold',
      arguments: { label: 'never' },
    });
    expect(structuredContent).toMatchObject({ status: 'working' });
  });
});

test.each(['legacy', 'auto'] as const)(
  'over stdio, a 2.x McpServer puts a question to a client that negotiates as %s',
  async (mode) => {
    const [near, far] = InMemoryTransport.createLinkedPair();
    serveStdio(() => build(McpServer2, 'local'), { transport: far as never });
    const client = new Client2(INFO, {
      capabilities: { elicitation: { form: {} } },
      versionNegotiation: { mode },
    });
    client.setRequestHandler('elicitation/create', () => ZOE);
    await client.connect(near as never);
    let result: any = await client.callTool({ name: 'greet' });
    const taskId = result.structuredContent?.taskId;
    if (taskId) result = await client.callTool({ name: 'wait_task', arguments: { taskId } });
    expect(result.content).toEqual([{ type: 'text', text: 'Hello, Zoë' }]);
    await client.close();
  },
);

describe('registerOn', () => {
  test('serves an McpServer that has no tools, and checks scopes', async () => {
    const client = await connect(new McpServer1(INFO));
    expect((await client.listTools()).tools).toHaveLength(7);
    await expect(client.callTool({ name: 'save' })).rejects.toThrow('requires the scopes: write');
    const allowed = await connect(new McpServer1(INFO), { owner: 'local', scopes: ['write'] });
    expect((await allowed.callTool({ name: 'save' })).isError).toBeUndefined();
  });

  test('leaves an McpServer the tasks of its own store', async () => {
    const taskStore = new InMemoryTaskStore();
    const capabilities = { tasks: { list: {} } };
    const client = await connect(new McpServer1(INFO, { taskStore, capabilities }), {
      owner: 'both',
    });
    const own = await taskStore.createTask({}, 1, { method: 'tools/call' });
    const params = { name: 'hold', arguments: { label: 'never' }, task: {} };
    const { task } = await client.request({ method: 'tools/call', params }, z.any());
    const { tasks } = client.experimental;
    expect((await tasks.listTasks()).tasks.map(({ taskId }) => taskId)).toEqual([
      task.taskId,
      own.taskId,
    ]);
    expect((await tasks.getTask(own.taskId)).taskId).toBe(own.taskId);
    await client.close();
  });

  test('names a clash, which "except" settles', async () => {
    const todo = () => {
      const server = new McpServer1(INFO);
      server.registerTool('list_tasks', {}, () => OWN);
      return server;
    };
    await expect((await connect(todo())).listTools()).rejects.toThrow('{ except: ["list_tasks"] }');
    const client = await connect(todo(), { owner: 'local', except: ['list_tasks'] });
    expect((await client.listTools()).tools).toHaveLength(7);
    expect(await client.callTool({ name: 'list_tasks' })).toEqual(OWN);
  });

  test('serves a retry, unless "except" names its tool', async () => {
    const options = { owner: 'retrier' };
    const client = await connect(new McpServer1(INFO), options);
    const handle = await client.callTool({ name: 'hold', arguments: { label: 'retried' } });
    const { taskId } = handle.structuredContent as { taskId: string };
    await client.callTool({ name: 'cancel_task', arguments: { taskId } });
    const retry = (by: Client) =>
      by.request(
        { method: 'longhaul/tasks/retry', params: { taskId, force: true } },
        z.object({ taskId: z.string() }),
      );
    const without = await connect(new McpServer1(INFO), { ...options, except: ['hold'] });
    const refusal = () => retry(without).catch((error) => error.data.reason);
    await until(async () => (await refusal()) !== 'cleaning_up');
    expect(await refusal()).toBe('unknown_tool');
    released.add('retried');
    expect((await retry(client)).taskId).not.toBe(taskId);
  });

  test('refuses what would leave a connection with no owner, or with two', async () => {
    const { server: front } = longhaul;
    const server = new McpServer1(INFO);
    expect(() => front.registerOn({} as never, { owner: 'a' })).toThrow('needs an McpServer');
    expect(() => front.registerOn(server, { owner: undefined as never })).toThrow('needs an owner');
    expect(() => front.registerOn(server, { owner: 'ada', claims: [] as never })).toThrow(
      'JSON object',
    );
    const claims = { groups: 'x'.repeat(20_000) };
    expect(() => front.registerOn(server, { owner: 'ada', claims })).toThrow('16 KiB');
    expect(() => front.registerOn(server, { owner: 'a', except: ['hodl'] })).toThrow('"hold"?');
    front.registerOn(server, { owner: 'a' });
    expect(() => front.registerOn(server, { owner: 'b' })).toThrow('has an owner already');
    const connected = new McpServer2(INFO);
    await connected.connect(InMemoryTransport.createLinkedPair()[0] as never);
    expect(() => front.registerOn(connected, { owner: 'a' })).toThrow('before connect');
  });

  test('cancels a task whose first wait is called off, but not one whose front end closes', async () => {
    const patient = await createServer({
      ...longhaul.options,
      inlineWait: '1m',
      publicUrl: 'https://example.com/x',
    });
    const server = new McpServer1(INFO);
    server.registerTool('own', {}, () => OWN);
    const client = await connect(server, { owner: 'waits' }, patient);
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain('create_upload');

    const controller = new AbortController();
    const hold = (label: string, options = {}) =>
      client.callTool({ name: 'hold', arguments: { label } }, undefined, options);
    const calledOff = hold('called off', { signal: controller.signal }).catch(() => {});
    await until(() => held.has('called off'));
    controller.abort();
    await calledOff;
    await until(
      async () => (await client.experimental.tasks.listTasks()).tasks[0]!.status === 'cancelled',
    );

    const waiting = hold('outlives');
    await until(() => held.has('outlives'));
    await patient.close();
    expect((await waiting).structuredContent).toMatchObject({ status: 'working' });
    expect(await client.callTool({ name: 'own' })).toEqual(OWN);
  });
});

test('a host with apps gets the task card, unless one of its tools is left out', async () => {
  const clients = [
    await Wire2025.connect(at('1.x'), { capabilities: APPS }),
    new Wire2026(at('2.x-stateless'), { capabilities: APPS }),
  ];
  for (const client of clients) {
    const { tools } = await client.request('tools/list');
    const withUi = tools.filter(({ _meta }: any) => _meta?.ui.resourceUri);
    expect(withUi.map(({ name }: any) => name)).toEqual(['hold', 'greet', 'save']);
    const { contents } = await client.request('resources/read', {
      uri: withUi[0]._meta.ui.resourceUri,
    });
    expect(contents[0].text).toMatch(/^<!doctype html>/);
    const { taskId } = (await client.call('greet'))._meta['longhaul/card'];
    const read = await client.call('longhaul_card_read', { taskId });
    expect(read.structuredContent).toMatchObject({ taskId, title: 'greet' });
  }

  const server = new McpServer1(INFO);
  longhaul.server.registerOn(server, { owner: 'one', except: ['longhaul_card_answer'] });
  const [near, far] = InMemoryTransport.createLinkedPair();
  const client = new Client(INFO, { capabilities: APPS });
  await Promise.all([server.connect(far), client.connect(near)]);
  expect(JSON.stringify(await client.listTools())).not.toContain('card');
  await client.close();
});

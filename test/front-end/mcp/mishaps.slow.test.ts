import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { PassThrough } from 'node:stream';
import { createServer, defineTool } from 'longhaul';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { readBody } from '../../../src/front-end/http/body.js';
import { deploy, type Deployment, SECRET } from '../../support/deployment.js';
import { Link } from '../../support/link.js';
import { longhaul as launch } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';

const ADA = { action: 'accept', content: { value: 'Ada' } };
const ASKING = { steps: [{ ask: 'name' }] };

let longhaul: Deployment;
beforeAll(async () => {
  const env = { LONGHAUL_MAX_RESULT_SIZE: '32MiB', LONGHAUL_KEEP_ALIVE: '500ms' };
  longhaul = await deploy({ env });
});
afterAll(() => longhaul.close());

/** A session at a front end whose way to Redis can be broken. */
async function linked() {
  const link = await Link.to(longhaul.redis);
  const { url } = await longhaul.addFrontEnd({ REDIS_URL: link.url });
  return { link, client: await Wire2025.connect(url) };
}

describe.concurrent('while Redis is away', () => {
  test('an answer over HTTP is kept until it is back', async () => {
    const { link, client } = await linked();
    const stream = await client.stream();
    const taskId = await client.create('resumable', ASKING);
    const question = await stream.next('elicitation/create');
    const stalled = link.stallCall('answer');
    const replied = client.respond(question, ADA);
    await stalled;
    link.cut();
    await expect(client.get(taskId)).rejects.toMatchObject({ code: -32603 });
    link.mend();
    expect((await replied).http.status).toBe(202);
    await longhaul.reaches(taskId, 'done');
  });

  test('an answer over stdio is kept until it is back', async () => {
    const link = await Link.to(longhaul.redis);
    const host = launch(['stdio'], { env: { ...longhaul.env, REDIS_URL: link.url } });
    const send = (message: object) =>
      host.child.stdin!.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
    const heard = (wanted: (message: any) => boolean) =>
      until(() =>
        host.stdout
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line))
          .find(wanted),
      );
    const hello = { protocolVersion: '2025-11-25', capabilities: { elicitation: {} } };
    send({ id: 1, method: 'initialize', params: hello });
    send({
      id: 2,
      method: 'tools/call',
      params: { name: 'resumable', arguments: ASKING, task: {} },
    });
    const { id } = await heard(({ method }) => method === 'elicitation/create');
    link.cut();
    send({ id, result: ADA });
    send({ id: 3, method: 'tasks/list' });
    expect((await heard((message) => message.id === 3)).error.code).toBe(-32603);
    link.mend();
    await heard(({ params }) => params?.status === 'completed');
    await host.kill();
  });

  test('a wait that ends leaves its question to the next, even if its lease came late', async () => {
    const { link, client } = await linked();
    const taskId = await client.create('resumable', ASKING);
    await longhaul.reaches(taskId, 'parked');
    const stalled = link.stallCall('lease');
    await Promise.all([stalled, client.call('wait_task', { taskId, seconds: 2 })]);
    link.mend();
    const next = await client.start('tasks/result', { taskId });
    await client.respond(await next.next('elicitation/create'), ADA);
    expect((await next.result()).structuredContent).toEqual(ADA);
  });
});

test('a wait that is over before Redis has answered still asks an open question', async () => {
  const { link, client } = await linked();
  const taskId = await client.create('resumable', ASKING);
  await longhaul.reaches(taskId, 'parked');
  link.delay(50);
  const wait = { name: 'wait_task', arguments: { taskId, seconds: 0 } };

  const newer = new Wire2026(client.url, { capabilities: { elicitation: {} } });
  expect(await newer.request('tools/call', wait)).toHaveProperty('inputRequests.name');
  const reply = await client.start('tools/call', wait);
  await reply.ended;
  expect(reply.of('elicitation/create')).toHaveLength(1);
});

test('a client that never reads a large reply is dropped', async () => {
  const { url } = longhaul.frontEnds[0]!;
  const taskId = await (
    await Wire2025.connect(url)
  ).create('once', { steps: [{ bytes: 2 ** 24 }] });
  await longhaul.reaches(taskId, 'done');
  const headers = { 'content-type': 'application/json' };
  const stuck = request(url, { method: 'POST', headers }, (response) =>
    response.pause().on('error', () => {}),
  );
  stuck.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tasks/result', params: { taskId } }));
  expect(await until(() => longhaul.metric('longhaul_notifications_dropped_total'))).toBe(1);
  stuck.destroy();
});

test('a body that stops coming is refused, and one that trickles is read', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const [stalling, trickling] = [1, 2].map(() =>
    Object.assign(new PassThrough(), { headers: { 'content-type': 'application/json' } }),
  );
  const refused = readBody(stalling as never, 100).catch((error) => error.detail.status);
  const read = readBody(trickling as never, 100);
  for (const piece of '[1]') {
    trickling!.write(piece);
    await new Promise(setImmediate);
    vi.advanceTimersByTime(40_000);
  }
  trickling!.end();
  expect([await refused, await read]).toEqual([408, [1]]);
});

describe('in an application', () => {
  async function serve(namespace: string, options: object) {
    const server = await createServer({
      tools: [],
      redisUrl: longhaul.redis.url,
      secret: SECRET,
      dataDir: longhaul.directory,
      port: 0,
      adminPort: 0,
      noAuth: true,
      logLevel: 'silent',
      namespace,
      ...options,
    });
    onTestFinished(() => server.close());
    return (await server.listen()).url;
  }

  test("a bad answer to one of prepare's questions ends the wait for the others", async () => {
    const question = { message: 'Which?', schema: z.object({ value: z.string() }) };
    const pair = defineTool({
      name: 'pair',
      description: 'Asks two questions together, before its task exists.',
      prepare: (_input, ctx) => Promise.all([ctx.ask('a', question), ctx.ask('b', question)]),
      run: () => 'done',
    });
    const client = await Wire2025.connect(await serve('pair', { tools: [pair] }));
    const reply = await client.start('tools/call', { name: 'pair' });
    await client.respond(await reply.next('elicitation/create'), { action: 'perhaps' });
    await expect(reply.result()).rejects.toMatchObject({ code: -32602 });
    const listeners = () => longhaul.redis.client.pubsub('CHANNELS', '{pair}:owner:*');
    await until(async () => (await listeners()).length === 0);
  });

  test('a refused client may finish sending, on a connection that is not kept alive too', async () => {
    const { host, hostname, port } = new URL(await serve('sending', {}));
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const body = Buffer.alloc(2 ** 24, ' ');
    const socket = connect({ host: hostname, port: Number(port), allowHalfOpen: true });
    socket.write(
      `POST /mcp HTTP/1.1\r\nHost: ${host}\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n`,
    );
    expect(String(await once(socket, 'data'))).toContain('HTTP/1.1 413');
    expect(await once(socket.end(body), 'close')).toEqual([false]);
  });

  test("a hook that throws is the server's fault, not the client's", async () => {
    const authenticate = () => Promise.reject(new Error('The user database is away.'));
    const url = await serve('hook', { authenticate });
    await expect(Wire2025.connect(url)).rejects.toMatchObject({ status: 500, code: -32603 });
  });
});

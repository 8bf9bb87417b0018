import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { ProcessDeployment } from '../../support/deployment.js';
import { startOrigin } from '../../support/origin.js';
import { freePort } from '../../support/ports.js';
import { gone } from '../../support/process-tree.js';
import { runCli, temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import {
  configure,
  deployWrapping,
  fixtureServer,
  startHttpUpstream,
  textOf,
  wrap,
} from '../../workers/wrap/wrapping.js';

const repeatable = ['work_again', 'ask_again'];
let longhaul: ProcessDeployment;
let remote: Awaited<ReturnType<typeof startHttpUpstream>>;
let client: Wire2026;

beforeAll(async () => {
  const env = {
    LONGHAUL_TOKENS: 'one:first-token-of-two,two:second-token-of-two',
    LONGHAUL_LOCK_DURATION: '3s',
  };
  longhaul = await deployWrapping(async (directory) => {
    remote = await startHttpUpstream(directory);
    return {
      local: fixtureServer({ repeatable }),
      modern: fixtureServer({}, 'modern'),
      http: remote.entry('mcp', { prefix: 'http_', repeatable }),
      sse: remote.entry('sse', { prefix: 'sse_' }),
      httpModern: remote.entry('modern', { prefix: 'http_' }),
      everything: remote.entry('everything', { tools: ['get-sum'] }),
    };
  }, env);
  client = new Wire2026(longhaul.url, { token: 'first-token-of-two' });
});
afterAll(() => longhaul.close());

async function started(tool: string, label = tool) {
  const taskId = await client.create(tool, { label });
  return { taskId, label, pid: (await longhaul.effect(label, 'started')).pid };
}

async function expectInterrupted(
  { taskId, label }: { taskId: string; label: string },
  why: string,
) {
  const { error } = await client.ended(taskId);
  expect(error).toMatchObject({
    data: { outcome: 'interrupted' },
    message: expect.stringContaining(why),
  });
  expect(longhaul.effects(label, 'started')).toHaveLength(1);
}

async function expectRepeated({ taskId, label }: { taskId: string; label: string }) {
  await longhaul.effect(label, 'started', 2);
  longhaul.openGate(label);
  const { result } = await client.ended(taskId);
  expect(result).toMatchObject({ content: [{ text: label }], _meta: { 'example/key': 1 } });
}

async function answer(taskId: string, content: (message: string) => object) {
  const { inputRequests } = await client.asking(taskId);
  const [[key, { params }]] = Object.entries(inputRequests) as [[string, any]];
  await client.answer(taskId, { [key]: content(params.message) });
  return textOf(await client.ended(taskId));
}

describe('a wrapped call', () => {
  test('works over HTTP, and only for the tools that were chosen', async () => {
    expect(textOf(await client.run('get-sum', { a: 1, b: 2 }))).toContain('is 3');
    await expect(client.call('echo', { message: '' })).rejects.toThrow('Unknown tool');
  });

  test.each(['greet', 'http_greet'])(
    'of %s reaches a server that speaks only 2026',
    async (tool) => {
      expect(await answer(await client.create(tool), () => ({ name: 'Zoë' }))).toBe('Hello, Zoë');
    },
  );

  test("finds the session of its owner's last call, and never another's", async () => {
    const other = new Wire2026(longhaul.url, { token: 'second-token-of-two' });
    const counts = [];
    for (const caller of [client, client, other, client])
      counts.push(textOf(await caller.run('http_count')));
    expect(counts).toEqual(['1', '2', '1', '3']);
  });

  test('gets its own question among others, and is not begun again for the answer', async () => {
    const tools = ['ask', 'ask_again', 'http_ask', 'http_ask_again', 'sse_ask'];
    const calls = await Promise.all(tools.map((tool) => started(tool)));
    await Promise.all(calls.map(({ taskId }) => client.asking(taskId)));
    for (const { taskId, label } of calls) {
      expect(await answer(taskId, (message) => ({ word: message.split(' ')[0] }))).toBe(
        `${label} ${label}`,
      );
      expect(longhaul.effects(label, 'started')).toHaveLength(1);
    }
  });

  test('that the server answers with a protocol error is a tool error', async () => {
    const { result } = await client.run('refuse');
    expect(result.structuredContent.diagnostics).toMatchObject({
      kind: 'upstream_error',
      message: expect.stringContaining('Sign in first'),
    });
  });

  test('passes a cancel on, and ends a process that works on regardless', async () => {
    const calls = await Promise.all(
      ['work', 'http_work'].map((tool) => started(tool, `cancel-${tool}`)),
    );
    for (const { taskId, label } of calls) {
      await client.cancel(taskId);
      expect(await longhaul.effect(label, 'aborted')).toBeDefined();
    }
    await gone(calls[0]!.pid);
  });

  test('whose stdio server dies is interrupted, unless it is repeatable', async () => {
    const [once, again] = await Promise.all([started('work'), started('work_again')]);
    for (const { pid } of [once, again]) process.kill(pid, 'SIGKILL');
    await expectInterrupted(once, 'the server "local" was lost');
    await expectRepeated(again);
  });

  test('whose HTTP server dies is too; one made meanwhile says that nothing was done', async () => {
    const [once, older, again] = await Promise.all([
      started('http_work'),
      started('sse_work'),
      started('http_work_again'),
    ]);
    await remote.kill();
    await expectInterrupted(once, 'the server "http" was lost');
    await expectInterrupted(older, 'the server "sse" was lost');
    const { diagnostics } = (await client.run('http_count')).result.structuredContent;
    expect(diagnostics).toMatchObject({ kind: 'upstream_unavailable', outcome: 'failed' });
    remote = await startHttpUpstream(longhaul.directory, remote.port);
    await expectRepeated(again);
  });

  test('whose worker dies is interrupted, unless it is repeatable', async () => {
    const [once, again] = await Promise.all([
      started('http_work', 'orphan'),
      started('http_work_again', 'adopted'),
    ]);
    await longhaul.workers[0]!.kill();
    await longhaul.addWorker();
    await expectInterrupted(once, 'its worker stopped');
    await expectRepeated(again);
  });
});

describe('the start gives the cause and the fix', () => {
  const start = wrap;
  const warning = async (a: object) => {
    const { logged } = await wrap({ a });
    return until(() => logged[0], 'a warning');
  };
  const http = (longhaul = {}) => ({
    ...remote.entry('mcp', longhaul),
    headers: { authorization: 'Bearer key' },
  });

  test('for two tools of one name', async () => {
    await expect(start({ a: http(), 'b c': http() })).rejects.toThrow(
      'Both the server "a" and the server "b c" have a tool named "work". Add "longhaul": { "prefix": "b_c_" }',
    );
  });

  test('for a tool that the server does not have', async () => {
    await expect(start({ a: http({ repeatable: ['wrok'] }) })).rejects.toThrow(
      'The server "a" has no tool "wrok". Correct "repeatable" in its entry. Did you mean "work"?',
    );
  });

  test('for a server that exits, is not there, or turns Longhaul away', async () => {
    const exits = {
      command: process.execPath,
      args: ['-e', 'console.error("Set API_KEY"); process.exit(1)'],
    };
    expect(await warning(exits)).toMatch(/"a" cannot be reached \(.*it last wrote: Set API_KEY/);
    expect(await warning({ ...exits, cwd: 'nowhere' })).toContain('there is no directory');
    expect(await warning({ command: 'no-such-server' })).toContain('no command "no-such-server"');
    const url = `http://127.0.0.1:${await freePort()}/mcp?key=private`;
    expect(await warning({ url })).toMatch(
      /\(http:\/\/127.0.0.1:\d+: connect ECONNREFUSED [\d.:]+\)/,
    );
    expect(await warning({ url: http().url })).toContain('HTTP 401');
  });

  test('in one line, on the command line', async () => {
    const path = configure({ a: http({ tools: ['absent'] }) });
    const { code, stderr } = await runCli(['worker', '--wrap', path], { env: longhaul.env });
    expect([code, stderr]).toEqual([
      1,
      'longhaul: The server "a" has no tool "absent". Correct "tools" in its entry.\n',
    ]);
  });
});

test('an HTTP server is reached through the proxy, unless it is on loopback', async () => {
  const upstream = await startHttpUpstream(temporaryDirectory());
  const proxy = await startOrigin((hit) => {
    hit.request.url = hit.request.url!.replace('http://upstream.test', '');
    return hit.relay(`http://127.0.0.1:${upstream.port}`);
  });
  const near = upstream.entry('mcp', { prefix: 'near_' });
  const far = { ...upstream.entry('mcp', { prefix: 'far_' }), url: 'http://upstream.test/mcp' };
  await using proxied = await deployWrapping(() => ({ near, far }), {
    HTTP_PROXY: proxy.url.replace('//', '//me:secret@'),
  });
  const caller = new Wire2026(proxied.url);
  for (const name of ['near_count', 'far_count'])
    expect((await caller.run(name)).result.isError).toBeFalsy();
  const seen = proxy.hits.map(
    ({ request: { headers } }) => `${headers.host} ${headers['proxy-authorization']}`,
  );
  expect(new Set(seen)).toEqual(new Set([`upstream.test Basic ${btoa('me:secret')}`]));
});

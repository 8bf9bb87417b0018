import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/cli/client/client.js';
import { createClient } from '../../src/client.js';
import { serve } from '../client/serving.js';
import { runCommand } from '../support/command.js';
import { deploy, SECRET } from '../support/deployment.js';
import { longhaul, temporaryDirectory } from '../support/process.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';

const NEW_SECRET = 'the-secret-that-comes-next';
const DEFAULT = { LONGHAUL_NO_AUTH: '' };

const tokenOf = async (secret: string) =>
  (await runCommand(['token', '--secret', secret])).stdout.trim();

function mcpStatus(url: string, token?: string) {
  return new Wire2026(url, { token }).start('tools/list').then(({ http }) => http.status);
}

async function adminStatus(adminUrl: string, path: string, token?: string, method = 'GET') {
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  return (await fetch(`${adminUrl}/${path}`, { method, headers })).status;
}

test("start needs the token that it prints, and its user's commands find it from anywhere", async () => {
  const [cwd, env] = [temporaryDirectory(), { XDG_STATE_HOME: temporaryDirectory() }];
  const flags = '--port 0 --admin-port 0 --workers 0 --log-level debug'.split(' ');
  const start = longhaul(['start', ...flags], { cwd, env });
  onTestFinished(async () => void (await start.stop()));
  const line = /claude mcp add .* (\S+) --header "Authorization: Bearer (\S+)"/;
  const [, url = '', token = ''] = await until(() => line.exec(start.stdout));
  expect(start.stdout).toMatch(new RegExp(`Admin +http://[\\d.:]+/#token=${token}\n`));
  expect([await mcpStatus(url), await mcpStatus(url, token)]).toEqual([401, 200]);

  const { port } = new URL(url);
  expect((await runCommand(['token'], { cwd })).stdout).toBe(`${token}\n`);
  expect((await runCommand(['token', '--port', port], { env })).stdout).toBe(`${token}\n`);
  const list = ['tasks', 'list', '--url', url];
  for (const where of [{ cwd }, { env }]) expect((await runCommand(list, where)).code).toBe(0);
  expect((await runCommand(list)).stderr).toMatch(/"longhaul token".*--no-auth/);

  const shared = join(env.XDG_STATE_HOME, 'longhaul/tokens');
  expect(statSync(join(shared, port)).mode & 0o077).toBe(0);
  await start.stop();
  expect(readdirSync(shared)).toEqual([]);
  expect(start.stderr).not.toContain(token);
});

test('the token of each secret works for as long as that secret is listed', async () => {
  await using deployment = await deploy({ frontEnds: 0, workers: 0, env: DEFAULT });
  const tokens = [await tokenOf(SECRET), await tokenOf(NEW_SECRET), 'lh_', 'wrong'];
  for (const [secrets, expected] of [
    [[SECRET], [200, 401, 401, 401]],
    [
      [SECRET, NEW_SECRET],
      [200, 200, 401, 401],
    ],
    [
      [NEW_SECRET, SECRET],
      [200, 200, 401, 401],
    ],
    [[NEW_SECRET], [401, 200, 401, 401]],
  ]) {
    const frontEnd = await deployment.addFrontEnd({ LONGHAUL_SECRET: secrets!.join() });
    expect(await Promise.all(tokens.map((token) => mcpStatus(frontEnd.url, token)))).toEqual(
      expected,
    );
    await frontEnd.close();
  }
});

test.each([{}, { LONGHAUL_TOKENS: 'ada:ada' }, { LONGHAUL_ALLOW_ANONYMOUS: 'yes' }])(
  'with %j, whatever shows or changes tasks on the admin port needs the token',
  async (env) => {
    await using deployment = await deploy({ workers: 0, env: { ...DEFAULT, ...env } });
    const [{ url, adminUrl }, token] = [deployment.frontEnds[0]!, await tokenOf(SECRET)];
    const task = `tasks/${'0'.repeat(32)}`;
    for (const path of ['overview', task, 'cancel/preview', 'retry/preview'])
      expect(await adminStatus(adminUrl, `operator/${path}`, 'ada')).toBe(401);
    for (const path of [`${task}/cancel`, 'cancel', 'retry', 'pools/default/pause'])
      expect(await adminStatus(adminUrl, `operator/${path}`, undefined, 'POST')).toBe(401);
    expect(await adminStatus(adminUrl, 'operator/overview', token)).toBe(200);
    for (const path of ['', 'metrics', 'readyz'])
      expect(await adminStatus(adminUrl, path)).toBe(200);
    expect(await mcpStatus(url, token)).toBe('LONGHAUL_TOKENS' in env ? 401 : 200);
  },
);

test("a program's server needs server.token(), and a client without it is told so", async () => {
  await using served = await serve({ tokens: undefined });
  const call = (token?: string) =>
    createClient({ url: served.url, token }).call('echo', { text: 'a' });
  await expect(call()).rejects.toMatchObject({
    kind: 'unauthorized',
    message: expect.stringMatching(/server\.token\(\).*noAuth/),
  });
  expect(await call(served.server.token())).toEqual({ text: 'a' });
  expect(served.logs.find(({ audit }) => audit).owner).toBe('local');
  expect(JSON.stringify(served.logs)).not.toContain(served.server.token());
});

test.each([
  ['127.0.0.1:8420', true],
  ['localhost:8420', true],
  ['[::1]:8420', true],
  ['192.0.2.1:8420', false],
  ['127.0.0.1.example.test:8420', false],
  ['localhost.example.test:8420', false],
])('whether a command sends the token to %s: %s', async (url, isSent) => {
  const fetch = vi.fn(async (_url: URL, _init: any) => new Response('', { status: 404 }));
  onTestFinished(() => void vi.unstubAllGlobals().unstubAllEnvs());
  vi.stubGlobal('fetch', fetch)
    .stubEnv('LONGHAUL_SECRET', SECRET)
    .stubEnv('XDG_STATE_HOME', temporaryDirectory());
  for (const name of ['HTTP_PROXY', 'http_proxy', 'LONGHAUL_TOKEN']) vi.stubEnv(name, undefined);
  await expect(connect({ url }).getTask('a')).rejects.toThrow('404');
  expect('authorization' in fetch.mock.calls[0]![1].headers).toBe(isSent);
});

test('a command goes to loopback directly, whatever proxy is set', async () => {
  await using deployment = await deploy({ workers: 0, env: DEFAULT });
  const fetch = vi.spyOn(globalThis, 'fetch');
  onTestFinished(() => fetch.mockRestore());
  const env = { LONGHAUL_SECRET: SECRET, HTTP_PROXY: deployment.url };
  const { code } = await runCommand(['tasks', 'list', '--url', deployment.frontEnds[0]!.url], {
    env,
  });
  expect([code, fetch.mock.calls.length]).toEqual([0, 0]);
});

test('token makes no secret of its own', async () => {
  const cwd = temporaryDirectory();
  const { code, stderr } = await runCommand(['token', '--data-dir', 'absent'], { cwd });
  expect([code, stderr, readdirSync(cwd)]).toEqual([
    1,
    expect.stringContaining('Start Longhaul first'),
    [],
  ]);
});

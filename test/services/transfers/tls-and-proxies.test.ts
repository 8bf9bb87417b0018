import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deployProcesses, type ProcessDeployment } from '../../support/deployment.js';
import { bytes, MiB, type Origin, sha256, startOrigin } from '../../support/origin.js';
import { type Env, temporaryDirectory } from '../../support/process.js';
import { program } from '../../support/programs.js';
import { ALLOW_RECEIVER } from '../../support/receiver.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, expectFailure, expectFile, stored } from '../../workers/transfer/outcomes.js';

const content = bytes(20 * MiB);
let longhaul: ProcessDeployment;
let client: Wire2026;
let trusted: ReturnType<typeof certificate>;

function certificate() {
  const cwd = temporaryDirectory();
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  execFileSync(program('openssl'), request.split(' '), { cwd, stdio: 'ignore' });
  return {
    path: join(cwd, 'cert'),
    cert: readFileSync(join(cwd, 'cert')),
    key: readFileSync(join(cwd, 'key')),
  };
}

beforeAll(async () => {
  trusted = certificate();
  longhaul = await deployProcesses({
    workers: 0,
    env: { ...BUILT_IN, NODE_EXTRA_CA_CERTS: trusted.path },
  });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
});
afterAll(() => longhaul.close());

async function workerWith(env: Env) {
  await Promise.all(longhaul.workers.map((worker) => worker.kill('SIGTERM')));
  return longhaul.addWorker(env);
}

/** A proxy that leads only to these origins. */
async function startProxy(origins: Origin[], tls?: typeof trusted) {
  const tunnels: { to?: string; credentials?: string }[] = [];
  const proxy = await startOrigin(
    (hit) => hit.relay(origins.find(({ url }) => hit.request.url!.startsWith(`${url}/`))!.url),
    tls,
  );
  proxy.server.on('connect', ({ url, headers }, socket) => {
    tunnels.push({ to: url, credentials: headers['proxy-authorization'] });
    const origin = origins.find(({ port }) => url === `127.0.0.1:${port}`);
    socket.on('error', () => {});
    if (!origin) return void socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(connect(origin.port, '127.0.0.1').on('error', () => socket.destroy())).pipe(socket);
  });
  return { ...proxy, tunnels };
}

const serving = (tls?: typeof trusted) => startOrigin((hit) => hit.serve(content), tls);

test('NODE_EXTRA_CA_CERTS is trusted, a bad certificate is a tool error at once, and https never falls to http', async () => {
  await workerWith({});
  const cut = await startOrigin((hit) => hit.serve(content, { cutAfter: 3 * MiB }), trusted);
  await expectFile(await client.run('download', { url: cut.url }), content);

  const task = await client.run('download', { url: (await serving(certificate())).url });
  expect(expectFailure(task, 'bad_certificate').nextStep).toContain('NODE_EXTRA_CA_CERTS');
  expect((await longhaul.record(task.taskId)).attempt).toBe(1);

  const plain = await serving();
  const pointer = await startOrigin((hit) => hit.reply(302, { location: plain.url }), trusted);
  expectFailure(await client.run('download', { url: pointer.url }), 'insecure_redirect');
  expectFailure(
    await client.run('download', { url: plain.url.replace('http', 'https') }),
    'tls_error',
  );
  expect(plain.hits).toEqual([]);
});

test.each(['http', 'https'])(
  'HTTPS_PROXY, HTTP_PROXY and NO_PROXY are honoured, with an %s proxy',
  async (scheme) => {
    let received = '';
    const taking = await startOrigin(
      async (hit) => ((received = sha256(await hit.received())), hit.reply(200)),
      trusted,
    );
    const [secure, plain, exempt, barred, forged] = await Promise.all([
      serving(trusted),
      serving(),
      serving(trusted),
      serving(trusted),
      serving(certificate()),
    ]);
    const proxy = await startProxy(
      [secure, plain, taking, forged],
      scheme === 'https' ? trusted : undefined,
    );
    const address = proxy.url.replace('//', '//me:p%40ss@');
    await workerWith({
      HTTPS_PROXY: address,
      http_proxy: address,
      NO_PROXY: `example.test, 127.0.0.1:${exempt.port}`,
    });

    for (const { url } of [secure, plain, exempt])
      await expectFile(await client.run('download', { url }), content);
    const credentials = `Basic ${btoa('me:p@ss')}`;
    expect(new Set(proxy.tunnels.map((tunnel) => JSON.stringify(tunnel)))).toEqual(
      new Set([JSON.stringify({ to: `127.0.0.1:${secure.port}`, credentials })]),
    );
    expect(proxy.hits[0]!.request).toMatchObject({
      url: `${plain.url}/`,
      headers: { 'proxy-authorization': credentials },
    });
    expect(secure.hits[0]!.request.headers).not.toHaveProperty('proxy-authorization');

    await client.run('upload', { file: await stored(client, 'up'), to: taking.url });
    expect([received, proxy.tunnels.at(-1)!.to]).toEqual([
      sha256('up'),
      `127.0.0.1:${taking.port}`,
    ]);
    expectFailure(await client.run('download', { url: barred.url }), 'proxy_refused');
    expectFailure(await client.run('download', { url: forged.url }), 'bad_certificate');
  },
);

test('the address guard holds behind a proxy', async () => {
  const origin = await serving(trusted);
  const proxy = await startProxy([origin]);
  await workerWith({ HTTPS_PROXY: proxy.url, LONGHAUL_ALLOW_HOSTS: '' });
  for (const url of [origin.url, `https://localhost:${origin.port}`])
    expectFailure(await client.run('download', { url }), 'blocked_address');
  expect(proxy.tunnels).toEqual([]);
});

test.each(['http', 'https'])(
  'a webhook goes through an %s proxy, and checks the certificate',
  async (scheme) => {
    const bodies: any[] = [];
    const hook = await startOrigin(async (hit) => {
      const body = await hit.received();
      bodies.push(JSON.parse(String(body)));
      hit.reply(200, {}, body);
    }, trusted);
    const forged = await serving(certificate());
    const proxy = await startProxy([hook, forged], scheme === 'https' ? trusted : undefined);
    await longhaul.frontEnds.at(-1)!.stop();
    const { url } = await longhaul.addFrontEnd({ ...ALLOW_RECEIVER, HTTPS_PROXY: proxy.url });
    client = new Wire2026(url);
    const delivery = { mode: 'webhook', secret: `whsec_${btoa('s'.repeat(24))}` };
    const subscribe = ({ url: to }: Origin) =>
      client.request('events/subscribe', {
        name: 'task.ended',
        delivery: { ...delivery, url: to },
      });

    await expect(subscribe(forged)).rejects.toMatchObject({ data: { reason: 'tls_error' } });
    await subscribe(hook);
    const _meta = { 'longhaul/startAt': new Date(Date.now() + 3_600_000).toISOString() };
    const taskId = await client.create('download', { url: hook.url }, { _meta });
    await client.cancel(taskId);
    expect((await until(() => bodies[1])).data.taskId).toBe(taskId);
    expect(proxy.tunnels.map(({ to }) => to)).toContain(`127.0.0.1:${hook.port}`);
  },
);

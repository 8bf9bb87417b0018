import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { ProcessDeployment } from '../../support/deployment.js';
import { freePort, listenOnLoopback } from '../../support/ports.js';
import { runCli, temporaryDirectory } from '../../support/process.js';
import { program } from '../../support/programs.js';
import { startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';

test('a rediss:// URL names its host in the handshake, and has a user and a database', async () => {
  const redis = await startRedis();
  const [key, cert] = [join(redis.directory, 'key.pem'), join(redis.directory, 'cert.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost'.split(' ');
  execFileSync(program('openssl'), [...request, '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const names = new Set<unknown>();
  const gateway = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
    names.add(socket.servername);
    pipeline(socket, createConnection(redis.socket), socket, () => {});
  });
  const port = await listenOnLoopback(gateway.unref());
  // The least that docs/operations.md says a user needs.
  const rights = [
    '~{longhaul}:*',
    '~{longhaul:*',
    '&{longhaul}:*',
    '+@all',
    '-@dangerous',
    '+info',
  ];
  await redis.client.acl('SETUSER', 'tasks', 'on', '>p@ss/word', ...rights);
  const urlWith = (password: string) =>
    `rediss://tasks:${encodeURIComponent(password)}@localhost:${port}/3`;

  await using longhaul = new ProcessDeployment(redis, {
    REDIS_URL: urlWith('p@ss/word'),
    NODE_EXTRA_CA_CERTS: cert,
  });
  await longhaul.start({});
  const { taskId, status } = await new Wire2026(longhaul.url).run('once');
  expect(status).toBe('completed');
  expect([...names]).toEqual(['localhost']);
  expect(await redis.client.acl('LOG')).toEqual([]);
  await redis.client.select(3);
  await longhaul.reaches(taskId, 'done');

  const [wrong, untrusted] = await Promise.all(
    [
      { REDIS_URL: urlWith('wrong') },
      { NODE_EXTRA_CA_CERTS: undefined, LONGHAUL_REDIS_WAIT: '3s' },
    ].map((env) => runCli(['worker'], { env: { ...longhaul.env, ...env } })),
  );
  expect(wrong!.stderr).toMatch(/^longhaul: Redis at localhost:\d+ refused the login.*\n$/);
  expect(untrusted!.stderr).toMatch(/^longhaul: Cannot reach Redis at localhost:\d+ .*\n$/);
});

test("a cluster's nodes that are announced by address are checked against the URL's name", async () => {
  const directory = temporaryDirectory();
  const certify = (name: string) => {
    const [key, cert] = [join(directory, `${name}.key`), join(directory, `${name}.pem`)];
    const request = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=${name}`.split(' ');
    execFileSync(program('openssl'), [...request, '-keyout', key, '-out', cert], {
      stdio: 'ignore',
    });
    return { 'tls-key-file': key, 'tls-cert-file': cert };
  };
  const [ours, another] = [certify('localhost'), certify('another.test')];
  const trusted = join(directory, 'trusted.pem');
  writeFileSync(
    trusted,
    [ours, another].map((files) => readFileSync(files['tls-cert-file'])).join(''),
  );
  const startNode = async () => {
    const [tlsPort, bus] = [await freePort(), await freePort()];
    const config = {
      ...ours,
      'tls-port': String(tlsPort),
      'tls-ca-cert-file': trusted,
      'tls-auth-clients': 'no',
      'tls-cluster': 'yes',
      'cluster-enabled': 'yes',
      'cluster-port': String(bus),
      'cluster-announce-ip': '127.0.0.1',
    };
    return Object.assign(await startRedis({ config }), { tlsPort, bus });
  };
  const [seed, announced] = await Promise.all([startNode(), startNode()]);
  await using _ = { [Symbol.asyncDispose]: () => announced.close() };
  await using longhaul = new ProcessDeployment(seed, {
    REDIS_URL: `rediss+cluster://localhost:${seed.tlsPort}`,
    NODE_EXTRA_CA_CERTS: trusted,
  });
  await announced.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await seed.client.call('CLUSTER', 'MEET', '127.0.0.1', announced.tlsPort, announced.bus);
  for (const { client } of [seed, announced])
    await until(async () => /cluster_state:ok/.test(await client.cluster('INFO')));

  await longhaul.start({});
  expect((await new Wire2026(longhaul.url).run('once')).status).toBe('completed');

  await announced.client.call('CONFIG', 'SET', ...Object.entries(another).flat());
  const [misnamed, untrusted] = await Promise.all(
    [{}, { NODE_EXTRA_CA_CERTS: undefined }].map((env) =>
      runCli(['worker'], { env: { ...longhaul.env, LONGHAUL_REDIS_WAIT: '3s', ...env } }),
    ),
  );
  expect(misnamed!.stderr).toMatch(/^longhaul: Cannot reach Redis .*does not match cert.*\n$/);
  expect(untrusted!.stderr).toMatch(/^longhaul: Cannot reach Redis .*self.signed cert.*\n$/);
});

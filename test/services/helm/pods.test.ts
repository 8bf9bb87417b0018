import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { AWS_ENV, startMinio } from '../../support/origin-servers.js';
import { bytes, MiB, sha256, startOrigin } from '../../support/origin.js';
import { CLI, temporaryDirectory } from '../../support/process.js';
import { startRedis } from '../../support/redis.js';
import { buildRelease } from '../../support/release.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { isolated, render } from './helm.js';

const TOKEN = 'a-token-for-the-tests-of-the-chart';
const SECRET = {
  ...AWS_ENV,
  LONGHAUL_SECRET: 'a-secret-for-the-tests-of-the-helm-chart',
  LONGHAUL_TOKENS: `ada:${TOKEN}`,
};
let objects: Record<string, any>;
let pods = 1;

beforeAll(async () => {
  const [redis, minio] = await Promise.all([
    startRedis({ tcp: true }),
    startMinio(temporaryDirectory(), ['files']),
  ]);
  objects = await render({
    redisUrl: `redis://127.0.0.1:${redis.port}`,
    env: { LONGHAUL_S3_ENDPOINT: minio.url, LONGHAUL_ALLOW_HOSTS: '127.0.0.1' },
    commands: { greet: { description: 'Greets.', run: ['echo', 'hello'] } },
    remotes: '{ "hub": { "url": "https://example.com/" } } // as text',
  });
  return () => redis.client.disconnect();
});

/** A Deployment's pod as a plain process: an address on loopback, and a folder for each mount. */
function startPod(
  component: string,
  { secret = SECRET as Record<string, string>, cli = CLI, address = `127.0.0.${++pods}` } = {},
) {
  const { metadata, spec } = objects[`Deployment/lh-${component}`].spec.template;
  const [container] = spec.containers;
  const root = temporaryDirectory();
  for (const { name, mountPath } of container.volumeMounts) {
    mkdirSync(join(root, mountPath), { recursive: true });
    const { downwardAPI } = spec.volumes.find((volume: any) => volume.name === name);
    for (const { path, fieldRef } of downwardAPI?.items ?? [])
      writeFileSync(
        join(root, mountPath, path),
        metadata.annotations[fieldRef.fieldPath.split("'")[1]],
      );
  }
  expect(container.envFrom).toEqual([{ secretRef: { name: 'keys' } }]);
  const env: Record<string, string> = {
    PATH: '/usr/bin:/bin',
    TMPDIR: join(root, 'tmp'),
    ...secret,
  };
  for (const { name, value, valueFrom } of container.env) {
    env[name] = valueFrom
      ? secret[valueFrom.secretKeyRef.key]
      : value.replace(/^\//, `${root}/`).replace('0.0.0.0', address);
  }
  const url = (port: string, path: string) =>
    `http://${address}:${container.ports.find(({ name }: any) => name === port).containerPort}${path}`;
  const passes = async (probe: string) => {
    const { port, path } = container[`${probe}Probe`].httpGet;
    return (await fetch(url(port, path))).ok;
  };
  const pod = isolated([process.execPath, cli, ...container.args], env);
  const ready = async () => {
    await until(() => !pod.alive || passes('readiness'));
    expect(pod.alive, pod.stderr).toBe(true);
  };
  return Object.assign(pod, { url, passes, ready });
}

test('a front end whose Secret has no tokens refuses to start', async () => {
  const pod = startPod('front-end', {
    secret: { ...SECRET, LONGHAUL_TOKENS: '' },
    address: '0.0.0.0',
  });
  expect(await pod.closed).toBe(1);
  expect(pod.stderr).toContain('no authentication');
});

test('the pods pass their probes, report demand with no worker, run tasks and stop cleanly', async () => {
  const frontEnd = startPod('front-end');
  await frontEnd.ready();
  const mcp = frontEnd.url('http', '/mcp');
  expect((await fetch(mcp, { method: 'POST' })).status).toBe(401);
  expect((await fetch(frontEnd.url('admin', '/operator/overview'))).status).toBe(401);
  expect((await fetch(frontEnd.url('http', '/metrics'))).status).toBe(404);

  const content = bytes(3 * MiB);
  const origin = await startOrigin((hit) => hit.serve(content));
  const client = new Wire2026(mcp, { token: TOKEN });
  const taskId = await client.create('download', { url: origin.url });
  const metrics = async () => (await fetch(frontEnd.url('admin', '/metrics'))).text();
  await until(async () =>
    (await metrics()).includes('longhaul_queue_jobs{pool="transfers",state="waiting"} 1'),
  );

  const workers = [startPod('worker-default'), startPod('worker-transfers')];
  for (const pod of [frontEnd, ...workers]) {
    await pod.ready();
    expect([await pod.passes('startup'), await pod.passes('liveness')]).toEqual([true, true]);
  }
  const download = (await client.ended(taskId)).result.structuredContent;
  expect(download.sha256).toBe(sha256(content));
  expect(download.url).toContain('http://lh.team.svc:8420/');
  expect((await client.run('greet', {})).result.structuredContent.output).toContain('hello');
  expect(await Promise.all([frontEnd, ...workers].map((pod) => pod.stop()))).toEqual([0, 0, 0]);
});

test('beside an older format, new pods exit and the old one serves on; after a stop they start', async () => {
  const secret = { ...SECRET, LONGHAUL_NAMESPACE: 'upgraded' };
  const old = startPod('front-end', {
    secret,
    cli: join(await buildRelease('0.2'), 'dist/src/cli/main.js'),
  });
  await old.ready();
  for (const pod of [startPod('front-end', { secret }), startPod('worker-default', { secret })]) {
    await until(async () => !pod.alive || pod.passes('readiness'));
    expect(pod.alive).toBe(false);
    await pod.closed;
    expect(pod.stderr).toContain('another format');
  }
  expect(objects['Deployment/lh-front-end'].spec.strategy.rollingUpdate.maxUnavailable).toBe(0);
  const clientOf = (pod: typeof old) => new Wire2026(pod.url('http', '/mcp'), { token: TOKEN });
  const taskId = await clientOf(old).create('download', { url: 'http://127.0.0.1:1/file' });

  await old.stop();
  const next = startPod('front-end', { secret });
  await next.ready();
  expect((await clientOf(next).get(taskId)).status).toBe('working');
});

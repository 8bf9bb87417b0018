import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ListObjectsV2Command } from '@aws-sdk/client-s3';
import { expect, test } from 'vitest';
import { deployProcesses, ProcessDeployment } from '../../support/deployment.js';
import { startMinio } from '../../support/origin-servers.js';
import { freePort } from '../../support/ports.js';
import { Process, runCli, temporaryDirectory } from '../../support/process.js';
import { program, ROOT } from '../../support/programs.js';
import { Wire2026 } from '../../support/wire.js';
import { startCluster } from '../faults/topologies.js';

test('the configuration in docs/operations.md has Prometheus find workers on free ports', async () => {
  await using longhaul = await deployProcesses();
  const directory = temporaryDirectory();
  const example = /```yaml\n(rule_files:[^]*?)```/.exec(
    readFileSync(join(ROOT, 'docs/operations.md'), 'utf8'),
  )![1]!;
  expect(example).toContain('http://127.0.0.1:9420/');
  const config = example.replace('http://127.0.0.1:9420', longhaul.frontEnds[0]!.adminUrl);
  writeFileSync(join(directory, 'prometheus.yml'), `${config}global: { scrape_interval: 1s }\n`);
  cpSync(join(ROOT, 'grafana/prometheus/rules.yml'), join(directory, 'rules.yml'));
  const address = `127.0.0.1:${await freePort()}`;
  const prometheus = new Process(program('prometheus'), [
    `--config.file=${directory}/prometheus.yml`,
    `--storage.tsdb.path=${directory}/data`,
    `--web.listen-address=${address}`,
  ]);

  const roles = async () => {
    const reply: any = await (await fetch(`http://${address}/api/v1/label/role/values`)).json();
    return reply.data;
  };
  await expect.poll(roles, { timeout: 45_000, interval: 200 }).toEqual(['front_end', 'worker']);
  await prometheus.kill();
});

test('on Redis Cluster with an S3 store, doctor passes and the metrics are whole', async () => {
  const [cluster, minio] = await Promise.all([
    startCluster(),
    startMinio(temporaryDirectory(), ['files']),
  ]);
  await using _cluster = cluster;
  const env = {
    REDIS_URL: cluster.url,
    LONGHAUL_STORE: 's3://files/kept',
    LONGHAUL_S3_ENDPOINT: minio.url,
  };
  await using longhaul = await new ProcessDeployment(cluster.primary, env).start({});

  const { code, stdout } = await runCli(['doctor'], { env: longhaul.env });
  expect(stdout).toMatch(/^ok +store +s3:\/\/files\/kept\/longhaul\/ is writable, and shared/m);
  expect(code).toBe(0);
  expect((await minio.client.send(new ListObjectsV2Command({ Bucket: 'files' }))).KeyCount).toBe(0);

  await new Wire2026(longhaul.url).run('echo', { text: 'a' });
  expect(
    await longhaul.metric('longhaul_tasks_finished_total{tool="echo",outcome="succeeded"}'),
  ).toBe(1);
  expect(await longhaul.metric('longhaul_redis_memory_used_bytes')).toBeGreaterThan(0);
  expect(await longhaul.metric('longhaul_store_used_bytes')).toBe(0);
  expect(await longhaul.metric('longhaul_store_free_bytes')).toBeUndefined();
});

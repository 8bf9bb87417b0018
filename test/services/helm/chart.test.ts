import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { temporaryDirectory } from '../../support/process.js';
import { program, ROOT } from '../../support/programs.js';
import { startApiServer } from './api-server.js';
import { CHART, helm, jsonFile, render, run } from './helm.js';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const KEDA = { enabled: true, prometheusUrl: 'http://prometheus:9090' };
const ON = { enabled: true };

test("the chart passes lint with the docs' values", async () => {
  const values = parse(
    /## Deploy on Kubernetes[^]*?```yaml\n([^]*?)```/.exec(read('docs/operations.md'))![1]!,
  );
  expect(await helm(['lint', CHART], values)).toContain('0 chart(s) failed');
});

test.each([
  [{ image: '' }, '/image'],
  [{ store: 'bucket' }, '/store'],
  [{ redisUrl: 'redis:6379' }, '/redisUrl'],
  [{ redisURL: 'redis://redis' }, 'redisURL'],
  [{ frontEnd: { replicas: 0 } }, '/frontEnd/replicas'],
  [{ pools: { gpu: { replica: 2 } } }, "'replica'"],
  [{ pools: { 'a,b': {} } }, 'a,b'],
  [{ workers: { graceSeconds: '5m' } }, '/workers/graceSeconds'],
  [{ env: { LONGHAUL_GRACE: '1h' } }, 'LONGHAUL_GRACE cannot be set in env'],
  [{ env: { LONGHAUL_SECRET: 'plain' } }, 'LONGHAUL_SECRET cannot be set in env'],
  [{ keda: ON }, 'keda.prometheusUrl'],
  [{ ingress: ON }, 'needs a publicUrl'],
  [{ ingress: ON, publicUrl: 'https://example.com/tasks' }, 'with no path'],
])('%j is refused', async (values, message) => {
  await expect(render(values)).rejects.toThrow(message);
});

test("a pool's values win over the workers', even 0 and false, and reach no other pool", async () => {
  const objects = await render({
    env: { LONGHAUL_MAX_TASKS: 2_000_000, A: true },
    workers: { env: { B: 'b' } },
    pools: { default: null, Big_GPU: { replicas: 0, graceSeconds: 0, env: { A: false } } },
  });
  const summary = (name: string) => {
    const { replicas, template } = objects[`Deployment/lh-worker-${name}`].spec;
    const { containers, terminationGracePeriodSeconds: stop } = template.spec;
    const env = Object.fromEntries(containers[0].env.map(({ name, value }: any) => [name, value]));
    return [
      containers[0].args[2],
      replicas,
      env.LONGHAUL_GRACE,
      stop,
      env.A,
      env.B,
      env.LONGHAUL_MAX_TASKS,
    ];
  };
  expect(summary('big-gpu')).toEqual(['Big_GPU', 0, '0s', 10, 'false', 'b', '2000000']);
  expect(summary('transfers')).toEqual(['transfers', 1, '300s', 310, 'true', 'b', '2000000']);
  expect(objects).not.toHaveProperty(['Deployment/lh-worker-default']);
});

test('a key that is left empty counts as an empty map or list', async () => {
  const empty = { env: null, envFrom: null, volumes: null, volumeMounts: null };
  expect(await render(empty)).toEqual(await render());
});

test('KEDA alone sets the replicas of pools, and `stopped` leaves it nothing to start', async () => {
  const objects = await render({ keda: KEDA });
  const { scaleTargetRef } = objects['ScaledObject/lh-worker-transfers'].spec;
  expect(objects[`Deployment/${scaleTargetRef.name}`].spec).not.toHaveProperty('replicas');
  expect(Object.keys(await render({ keda: KEDA, stopped: true }))).toEqual(['Service/lh']);
});

test("a packaged chart has grafana/'s dashboards, and its rules for this release alone", async () => {
  const directory = temporaryDirectory();
  const printed = await run([program('helm'), 'package', CHART, '-d', directory]);
  const objects = await render(
    { dashboards: ON, prometheusRule: ON },
    /\S+\.tgz/.exec(printed)![0],
  );
  const { data } = objects['ConfigMap/lh-dashboards'];
  expect(data['longhaul-pools.json']).toBe(read('grafana/dashboards/pools.json'));

  const { spec } = objects['PrometheusRule/lh'];
  await run([program('promtool'), 'check', 'rules', jsonFile(spec)]);
  const expressions = ({ groups }: any): string[] => groups[0].rules.map(({ expr }: any) => expr);
  expect(expressions(spec).join()).not.toMatch(/longhaul_[\w:]+(?![\w:]|\{job="team\/lh")/);
  expect(
    expressions(spec).map((expr) => expr.replaceAll(/\{job="team\/lh"\}|job="team\/lh", /g, '')),
  ).toEqual(expressions(parse(read('grafana/prometheus/rules.yml'))));
});

test("KEDA's query counts this release's demand once, and has no value without Redis", async () => {
  const objects = await render({ keda: KEDA, serviceMonitor: ON });
  const job = objects['ServiceMonitor/lh'].spec.endpoints[0].relabelings[0].replacement;
  const series = (name: string, values: number) =>
    ['a', 'b'].map((instance) => ({
      series: name.replace('{', `{instance="${instance}", `),
      values: `${values} stale`,
    }));
  const jobs = (of: string, state: string, count: number) =>
    series(`longhaul_queue_jobs{job="${of}", pool="transfers", state="${state}"}`, count);
  const reads = (pool: string, eval_time: string, values: number[]) => ({
    expr: objects[`ScaledObject/lh-worker-${pool}`].spec.triggers[0].metadata.query,
    eval_time,
    exp_samples: values.map((value) => ({ labels: '{}', value })),
  });
  const input_series = [
    ...jobs(job, 'waiting', 5),
    ...jobs(job, 'active', 2),
    ...jobs(job, 'held', 30),
    ...jobs('other/lh', 'waiting', 400),
    ...series(`longhaul_tasks_awaiting_input{job="${job}"}`, 3),
  ];
  const promql_expr_test = [
    reads('transfers', '0m', [7]),
    reads('default', '0m', [0]),
    reads('transfers', '1m', []),
  ];
  const file = jsonFile({ tests: [{ interval: '1m', input_series, promql_expr_test }] });
  expect(await run([program('promtool'), 'test', 'rules', file])).toContain('SUCCESS');
});

test('an API server that enforces restricted Pod Security takes an install, an upgrade and a stop', async () => {
  const { request, kubeconfig } = await startApiServer();
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await request('/api/v1/namespaces', { metadata: { name: 'team', labels } });
  const deploy = (verb: string, values: object) =>
    helm([verb, 'lh', CHART, '-n', 'team', '--kubeconfig', kubeconfig], values);
  const deployments = async (): Promise<any[]> =>
    (await request('/apis/apps/v1/namespaces/team/deployments')).items;
  // Pod Security judges pods, which no controller makes here.
  const admit = ({ metadata, spec }: any) =>
    request('/api/v1/namespaces/team/pods?dryRun=All&fieldValidation=Strict', {
      metadata: { ...metadata, name: 'pod' },
      spec,
    });

  await deploy('install', { redisUrl: 'redis://redis' });
  const values = {
    publicUrl: 'https://mcp.example.com',
    ingress: { enabled: true, className: 'nginx', tlsSecret: 'tls' },
    dashboards: ON,
    serviceAccountName: 'bucket',
    imagePullSecrets: [{ name: 'pull' }],
    volumes: [{ name: 'shared', persistentVolumeClaim: { claimName: 'shared' } }],
    workers: {
      nodeSelector: { disk: 'ssd' },
      volumeMounts: [{ name: 'shared', mountPath: '/shared' }],
    },
  };
  await deploy('upgrade', { ...values, remotes: { hub: { url: 'https://a.example/' } } });
  await deploy('upgrade', { ...values, remotes: { hub: { url: 'https://b.example/' } } });
  const templates = (await deployments()).map(({ spec }) => spec.template);
  expect(templates).toHaveLength(3);
  for (const template of templates) {
    expect(template.metadata.annotations['longhaul/remotes']).toContain('b.example');
    await admit(template);
  }
  const { rules } = (await request('/apis/networking.k8s.io/v1/namespaces/team/ingresses/lh')).spec;
  expect(rules).toMatchObject([
    {
      host: 'mcp.example.com',
      http: { paths: [{ backend: { service: { port: { name: 'http' } } } }] },
    },
  ]);

  await expect(admit({ spec: { ...templates[0].spec, securityContext: {} } })).rejects.toThrow(
    'violates PodSecurity',
  );
  await expect(deploy('upgrade', { workers: { resources: { limit: {} } } })).rejects.toThrow(
    'resources.limit',
  );

  await deploy('upgrade', { stopped: true });
  expect(await deployments()).toEqual([]);
  await deploy('upgrade', { image: 'longhaul:2' });
  expect(await deployments()).toHaveLength(3);
});

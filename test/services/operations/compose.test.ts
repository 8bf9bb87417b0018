import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseDuration } from '../../../src/base/quantity.js';
import { ALL_SETTINGS } from '../../../src/cli/settings.js';
import { CARD_URI } from '../../../src/front-end/card/page.js';
import { bytes, MiB, sha256, startOrigin } from '../../support/origin.js';
import { runCli } from '../../support/process.js';
import { program, ROOT } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';
import { composeConfig, Stack } from './stack.js';

const ADMIN_TOKEN = 'an-admin-token-for-tests';
const TOKEN = 'a-token-for-the-tests-of-compose';
const PATIENCE = { timeout: 45_000, interval: 200 };

const promtool = (args: string[], input?: string) => {
  const { status, stdout, stderr } = spawnSync(program('promtool'), args, {
    input,
    encoding: 'utf8',
  });
  return status === 0 ? 'passes' : stdout + stderr;
};

describe('the files', () => {
  test('promtool passes the configuration, the rules and their unit tests', () => {
    const folder = join(ROOT, 'grafana/prometheus');
    expect(promtool(['check', 'config', join(folder, 'prometheus.yml')])).toBe('passes');
    expect(promtool(['test', 'rules', join(folder, 'rules.test.yml')])).toBe('passes');
  });

  test('with nothing set, every port is on loopback, every variable is a setting, and no secret has a value', async () => {
    const services = Object.values<any>((await composeConfig()).services);
    const hosts = services.flatMap(({ ports = [] }) => ports.map(({ host_ip }: any) => host_ip));
    expect(new Set(hosts)).toEqual(new Set(['127.0.0.1']));
    const variables = services.flatMap(({ build, environment }) =>
      build ? Object.entries(environment) : [],
    );
    expect(ALL_SETTINGS.map(({ variable }) => variable)).toEqual(
      expect.arrayContaining(variables.map(([name]) => name)),
    );
    expect(variables.filter(([name, value]) => /SECRET|TOKEN/.test(name) && value)).toEqual([]);
    // A service can be scaled only if it has no name or port of its own.
    expect(
      services.filter(({ build, ports, container_name }) => build && (ports ?? container_name)),
    ).toEqual([]);
  });

  test.each([undefined, '45s', '2h'])(
    'with LONGHAUL_GRACE=%s, workers are given that long to stop, and 10 s more',
    async (LONGHAUL_GRACE) => {
      const { services } = await composeConfig({ LONGHAUL_GRACE });
      for (const { stop_grace_period, environment } of [
        services['worker-default'],
        services['worker-transfers'],
      ]) {
        expect(environment.LONGHAUL_GRACE).toBe(LONGHAUL_GRACE ?? '5m');
        expect(parseDuration(stop_grace_period)).toBe(
          parseDuration(environment.LONGHAUL_GRACE) + 10_000,
        );
      }
    },
  );

  test('every setting in .env is passed on, but for places and ports inside the containers', async () => {
    const fixed = /^(REDIS_URL|LONGHAUL_(DATA_DIR|(ADMIN_)?(HOST|PORT)))$/;
    const names = [...ALL_SETTINGS.map(({ variable }) => variable), 'AWS_ACCESS_KEY_ID'];
    const { services } = await composeConfig({}, names.map((name) => `${name}=7s\n`).join(''));
    const lost = (service: string) =>
      names.filter((name) => services[service].environment[name] !== '7s');
    expect(lost('front-end')).toEqual(names.filter((name) => fixed.test(name)));
    expect(lost('worker-default').filter((name) => !fixed.test(name))).toEqual([
      'LONGHAUL_TOKENS',
      'LONGHAUL_ADMIN_TOKEN',
    ]);
  });

  test('with nothing set, a front end refuses to start', async () => {
    const { command, environment } = (await composeConfig()).services['front-end'];
    const env = {
      ...environment,
      REDIS_URL: 'unix://none.sock',
      LONGHAUL_PORT: '0',
      LONGHAUL_ADMIN_PORT: '0',
    };
    expect(await runCli(command, { env })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('no authentication'),
    });
  });
});

describe('the services, as plain processes', () => {
  const stack = new Stack();
  let client: Wire2026;
  let prometheus: string;
  let dashboards: any[];

  beforeAll(async () => {
    await stack.up({
      TOOLS_DIR: './test/fixtures',
      LONGHAUL_TOOLS: '/app/tools/tools.ts',
      LONGHAUL_CONCURRENCY: '2',
      LONGHAUL_ALLOW_HOSTS: '127.0.0.1',
      LONGHAUL_TOKENS: `me:${TOKEN}`,
      LONGHAUL_ADMIN_TOKEN: ADMIN_TOKEN,
    });
    client = new Wire2026(stack.url('http://127.0.0.1:8420/mcp'), { token: TOKEN });

    // Found as Grafana would find them.
    const provisioned = (kind: string) => {
      const folder = stack.path('grafana', `/etc/grafana/provisioning/${kind}`);
      return parse(readFileSync(join(folder, readdirSync(folder)[0]!), 'utf8'));
    };
    prometheus = stack.url(provisioned('datasources').datasources[0].url);
    const folder = stack.path('grafana', provisioned('dashboards').providers[0].options.path);
    dashboards = readdirSync(folder).map((name) =>
      JSON.parse(readFileSync(join(folder, name), 'utf8')),
    );
  });
  afterAll(() => stack.down());

  async function query(expr: string): Promise<{ metric: Record<string, string>; value: number }[]> {
    const filled = expr
      .replaceAll('$job', 'longhaul')
      .replaceAll('$pool', '.+')
      .replaceAll(/\$__(rate_interval|range)/g, '10m');
    const reply: any = await (
      await fetch(`${prometheus}/api/v1/query?query=${encodeURIComponent(filled)}`)
    ).json();
    if (reply.status !== 'success') throw new Error(`${reply.error}: ${filled}`);
    return reply.data.result.map(({ metric, value }: any) => ({ metric, value: Number(value[1]) }));
  }

  /** What a panel shows: each value under its legend. */
  async function shown(uid: string, title: string) {
    const { targets } = dashboards
      .find((board) => board.uid === `longhaul-${uid}`)
      .panels.find((panel: any) => panel.title === title);
    const values: Record<string, number> = {};
    for (const { expr, legendFormat } of targets) {
      for (const { metric, value } of await query(expr)) {
        values[
          legendFormat.replace(/\{\{(\w+)\}\}/g, (_: string, label: string) => metric[label])
        ] = value;
      }
    }
    return values;
  }

  test('the image is not run as root, and its user owns the data directory', () => {
    const { user, owned, env } = stack.image;
    expect(user).toBe('1000:1000');
    expect(owned[env.LONGHAUL_DATA_DIR!]).toBe('node');
  });

  test('the image serves the card, and only to a caller with a token', async () => {
    const card = { uri: CARD_URI };
    expect((await client.request('resources/read', card)).contents[0].text).toContain('<script');
    await expect(new Wire2026(client.url).request('resources/read', card)).rejects.toMatchObject({
      status: 401,
    });
  });

  test('Grafana opens on a dashboard that is there', () => {
    const home =
      stack.config.services.grafana.environment.GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH;
    expect(existsSync(stack.path('grafana', home))).toBe(true);
  });

  test('Prometheus scrapes two front ends and two workers', async () => {
    const roles = async () =>
      (
        await query(
          'count by (role) (longhaul_build_info and on (instance) longhaul_redis_up == 1)',
        )
      )
        .map(({ metric, value }) => `${value} ${metric.role}`)
        .toSorted();
    await until(async () => (await fetch(`${prometheus}/-/ready`)).ok);
    await expect.poll(roles, PATIENCE).toEqual(['2 front_end', '2 worker']);
    await expect
      .poll(
        async () => (await shown('overview', 'Tasks ended in this time range')).succeeded,
        PATIENCE,
      )
      .toBe(0);
  });

  test('under mixed load, the dashboards show the known numbers, and not double', async () => {
    const content = bytes(3 * MiB);
    const origin = await startOrigin(async (hit) =>
      hit.request.method === 'PUT' ? hit.received().then(() => hit.reply(200)) : hit.serve(content),
    );
    const older = await Wire2025.connect(client.url, client.options);
    const [download] = await Promise.all([
      client.run('download', { url: origin.url }),
      ...[1, 2, 3, 4].map(() => client.run('echo', { text: 'a' })),
      older.create('echo', { text: 'b' }).then((taskId) => older.ended(taskId)),
      older.call('echo', { text: 'c' }),
      client.call('echo', { text: 0 }),
      client.run('resumable', { steps: [{ early: [1, { throw: 'once' }] }] }),
      client.run('once', { steps: [{ throw: 'always' }] }),
      ...[1, 2, 3].map(() => client.run('once', { steps: [{ toolError: 'no' }] })),
      client.run('hasty', { steps: [{ ask: 'never answered' }] }),
      client
        .create('resumable', { steps: [{ ask: 'name' }] })
        .then((taskId) => client.asking(taskId)),
    ]);
    await client.run('upload', {
      file: download.result.structuredContent.file,
      to: `${origin.url}/copy`,
    });
    const cancelled = await client.create('once', {
      steps: [{ progress: [1] }, { gate: 'never' }],
    });
    await client.until(cancelled, ({ statusMessage }) => statusMessage === '1');
    await client.cancel(cancelled);
    for (let count = 0; count < 7; count++)
      await client.create('resumable', { steps: [{ gate: 'backlog' }] });

    const expectShown = (uid: string, title: string, values: object) =>
      expect.poll(() => shown(uid, title), { ...PATIENCE, message: title }).toMatchObject(values);
    await expectShown('overview', 'Waiting', { Waiting: 5 });
    await expectShown('overview', 'Active', { Active: 2 });
    await expectShown('overview', 'Awaiting input', { 'Awaiting input': 1 });
    await expectShown('overview', 'Tasks ended in this time range', {
      succeeded: 9,
      tool_error: 3,
      cancelled: 1,
      failed: 1,
      timed_out: 1,
      interrupted: 0,
    });
    await expectShown('pools', 'Demand and slots', {
      'default demand': 7,
      'default slots': 2,
      'transfers demand': 0,
      'transfers slots': 2,
    });
    await expectShown('pools', 'Slots in use', { default: 1, transfers: 0 });
    await expectShown('transfers', 'Transfers ended in this time range', { succeeded: 2 });
    await expectShown('transfers', 'File store', { used: content.length });

    const busy = 'count(sum by (instance) (longhaul_request_duration_seconds_count) > 0)';
    expect(await query(busy), 'front ends that the balancer has used').toMatchObject([
      { value: 2 },
    ]);
  });

  test("every panel's every query, every variable and every recording rule has data", async () => {
    const rules = parse(readFileSync(stack.path('prometheus', '/etc/prometheus/rules.yml'), 'utf8'))
      .groups[0].rules;
    const expressions: string[] = [
      ...dashboards.flatMap(({ panels }) =>
        panels.flatMap(({ targets }: any) => targets.map(({ expr }: any) => expr)),
      ),
      ...dashboards.flatMap(({ templating }) =>
        templating.list.flatMap(({ type, query: text }: any) =>
          type === 'query' ? text.replace(/label_values\((\w+), (\w+)\)/, '$1{$2!=""}') : [],
        ),
      ),
      ...rules.flatMap(({ record }: any) => record ?? []),
    ];
    const empty = async () => {
      const results = await Promise.all(expressions.map(query));
      return expressions.filter(
        (_, index) => !results[index]!.some(({ value }) => Number.isFinite(value)),
      );
    };
    expect(expressions.length).toBeGreaterThan(40);
    await expect.poll(empty, PATIENCE).toEqual([]);
  });

  test("promtool passes every process's metrics", async () => {
    for (const { address } of [...stack.running('front-end'), ...stack.running('worker-default')]) {
      const text = await (await fetch(stack.url(`http://${address}:9420/metrics`))).text();
      expect(promtool(['check', 'metrics'], text)).toBe('passes');
    }
  });

  test('the balancer streams events and large files, and the operator page asks for its token', async () => {
    const content = bytes(8 * MiB);
    const { url } = (await client.call('create_upload', { name: 'big', sha256: sha256(content) }))
      .structuredContent;
    expect(new URL(url).origin).toBe(new URL(client.url).origin);
    expect((await fetch(url, { method: 'PUT', body: content })).ok).toBe(true);

    const stream = await client.listen(await client.create('elsewhere'));
    await stream.next('notifications/tasks');
    expect(stream.over).toBe(false);
    stream.abort();

    const overview = stack.url('http://127.0.0.1:9420/operator/overview');
    expect((await fetch(overview)).status).toBe(401);
    expect(
      (await fetch(overview, { headers: { authorization: `Bearer ${ADMIN_TOKEN}` } })).status,
    ).toBe(200);
  });

  test('doctor, run in a container, finds only the pool that has no service', async () => {
    const doctor = await stack.exec(stack.running('front-end')[0]!, ['doctor']);
    await doctor.closed;
    expect(doctor.stdout.match(/^(?!ok)\w.*/gm)).toEqual([
      expect.stringMatching(/^FAIL +pools .*"other"/),
    ]);
  });

  test('replicas are added and the old ones stopped, and no request or task is lost', async () => {
    const old = [...stack.running('front-end'), ...stack.running('worker-default')];
    const taskId = await client.create('resumable', { steps: [{ gate: 'backlog' }] });
    const [added] = await Promise.all([stack.start('front-end'), stack.start('worker-default')]);
    await until(async () => {
      await client.get(taskId);
      const text = await (await fetch(stack.url(`http://${added.address}:9420/metrics`))).text();
      return /^longhaul_request_duration_seconds_count\S+ [1-9]/m.test(text);
    }, 'the balancer to find the new front end');

    expect(await Promise.all(old.map((container) => container.kill('SIGTERM')))).toEqual([0, 0, 0]);
    for (let count = 0; count < 6; count++)
      expect((await client.get(taskId)).status).toBe('working');
    writeFileSync(join(stack.scratch, 'gate-backlog'), '');
    expect((await client.ended(taskId)).status).toBe('completed');
  });
});

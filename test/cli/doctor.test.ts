import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import {
  checkProcesses,
  checkRedis,
  checkSecrets,
  checkStore,
} from '../../src/cli/doctor/checks.js';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { type Env, longhaul as cli, temporaryDirectory } from '../support/process.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';

async function doctor(env: Env, cwd?: string) {
  const { code, stdout } = await runCommand(['doctor', '--json'], {
    env: { XDG_STATE_HOME: temporaryDirectory(), ...env },
    ...(cwd && { cwd }),
  });
  const findings = JSON.parse(stdout).checks.flatMap((check: any) =>
    check.findings.map(
      ({ severity, problem, fix }: any) => `${check.name} ${severity}: ${problem} -> ${fix}`,
    ),
  );
  return { code, findings };
}

const matching = (...patterns: RegExp[]) =>
  patterns.map((pattern) => expect.stringMatching(pattern));

describe('a running deployment', () => {
  let longhaul: Deployment;
  beforeEach(async () => {
    longhaul = await deploy();
  });
  afterEach(() => longhaul.close());

  test('passes every check, and is left as it was', async () => {
    const { code, stdout } = await runCommand(['doctor'], { env: longhaul.env });
    expect(stdout.trim().split('\n')).toEqual(
      matching(
        /^ok +redis +\d/,
        /^ok +processes +1 front end and 1 worker/,
        /^ok +pools +default \(1 worker, 8 slots\)/,
        /^ok +secrets/,
        /^ok +store .* shared by every process/,
      ),
    );
    expect(code).toBe(0);
    expect(readdirSync(join(longhaul.directory, 'data/files/longhaul'))).toEqual([]);
  });

  test('a parked parent and its sleeping children are no backlog', async () => {
    const steps = [{ mapMany: ['all', 'resumable', 2, { steps: [{ park: ['nap', '10m'] }] }] }];
    await new Wire2026(longhaul.url).create('resumable', { steps });
    const parked = 'longhaul_attempts_total{tool="resumable",outcome="parked"}';
    await until(async () => (await longhaul.metric(parked, longhaul.frontEnds[0]!)) === 3);
    await longhaul.workers[0]!.stop();
    const { findings } = await doctor(longhaul.env);
    expect(findings).toContainEqual(expect.stringContaining('the pool "default". ->'));
    expect(findings.join()).not.toContain('to run');
  });

  test('each fault is found at once, with its fix', async () => {
    await longhaul.redis.client.config(
      'SET',
      'maxmemory-policy',
      'allkeys-lru',
      'appendonly',
      'no',
    );
    const blocker = join(longhaul.directory, 'a-file');
    writeFileSync(blocker, '');
    const { code, findings } = await doctor({
      ...longhaul.env,
      LONGHAUL_SECRET: 'another-secret-altogether',
      LONGHAUL_STORE: join(blocker, 'files'),
      LONGHAUL_CONCURENCY: '4',
    });
    await longhaul.redis.client.config(
      'SET',
      'maxmemory-policy',
      'noeviction',
      'appendonly',
      'yes',
    );
    expect(findings).toEqual(
      matching(
        /^settings fatal: .*LONGHAUL_CONCURRENCY/,
        /^redis fatal: .*allkeys-lru.* -> .*noeviction/,
        /^redis fatal: .*no append-only file.* -> .*appendonly yes/,
        /^secrets fatal: .* -> .*same LONGHAUL_SECRET/,
        /^store fatal: .*ENOTDIR.* -> Set --store/,
      ),
    );
    expect(code).toBe(1);
  });

  test('a pool without a worker, and workers with a store of their own, are named', async () => {
    const [apart, broken] = [temporaryDirectory(), temporaryDirectory()];
    const [first, second] = await Promise.all([
      longhaul.spawnWorker({ LONGHAUL_POOL: 'default', LONGHAUL_STORE: apart }),
      longhaul.spawnWorker({ LONGHAUL_POOL: 'transfers', LONGHAUL_STORE: broken }),
      longhaul.workers[0]!.stop(),
    ]);
    rmSync(join(broken, 'longhaul'), { recursive: true });
    writeFileSync(join(broken, 'longhaul'), '');
    expect((await doctor(longhaul.env)).findings.toSorted()).toEqual(
      expect.arrayContaining(
        matching(
          /^pools fatal: No worker serves the pool "other". -> .*worker --pool other/,
          new RegExp(`^store fatal: .*pid ${first.pid}. cannot read .* -> .*same --store`),
          new RegExp(`^store fatal: .*pid ${second.pid}. cannot write`),
        ),
      ),
    );
  });
});

describe.concurrent('finding Redis', () => {
  test('with no REDIS_URL, it finds the Redis of "start" or of "stdio"', async () => {
    const home = temporaryDirectory();
    const dataDir = join(home, 'longhaul');
    const start = cli([
      'start',
      '--port=0',
      '--admin-port=0',
      '--workers=1',
      `--data-dir=${dataDir}`,
    ]);
    try {
      await until(() => start.stdout.includes('Longhaul is ready'));
      for (const env of [{ LONGHAUL_DATA_DIR: dataDir }, { XDG_STATE_HOME: home }]) {
        expect(await doctor(env)).toEqual({ code: 0, findings: [] });
      }
    } finally {
      await start.kill('SIGTERM');
    }
  });

  test('with nothing running, it says what to run, and makes no directory', async () => {
    const cwd = temporaryDirectory();
    expect(await doctor({}, cwd)).toEqual({
      code: 1,
      findings: matching(/^redis fatal: .* -> Run "longhaul start"/),
    });
    expect(existsSync(join(cwd, '.longhaul'))).toBe(false);
  });

  test('a Redis that is not there is a finding', async () => {
    const env = { REDIS_URL: `unix://${temporaryDirectory()}/none.sock`, LONGHAUL_REDIS_WAIT: '0' };
    expect(await doctor(env)).toEqual({
      code: 1,
      findings: matching(/^redis fatal: Cannot reach .* -> Start it/),
    });
  });
});

describe('judgements', () => {
  const member = (pid: number, more: object = {}) =>
    ({
      id: `m${pid}`,
      role: 'worker',
      host: 'box',
      pid,
      version: '1.0.0',
      keyIds: 'a',
      pools: {},
      ...more,
    }) as never;
  const problems = ({ findings }: { findings: { problem: string }[] }) =>
    findings.map(({ problem }) => problem);

  test('an old or nearly full Redis', () => {
    const info = {
      version: '6.2.0',
      usedMemory: 900,
      maxMemory: 1000,
      evictionPolicy: 'noeviction',
      appendOnly: true,
    };
    expect(problems(checkRedis(info, 'here', false))).toEqual(
      matching(/too old/, /new tasks are refused/),
    );
  });

  test('a rotation in which one process writes with a key that another lacks', () => {
    const members = [member(1), member(2, { keyIds: 'b,a' })];
    expect(problems(checkSecrets(['a'], members, ['a', 'b']))).toEqual(matching(/pid 1.*key b/));
    expect(problems(checkSecrets(['a'], [member(1), member(2, { keyIds: 'a,b' })], ['a']))).toEqual(
      [],
    );
  });

  test('no front end, mixed versions, and a process that stays silent', () => {
    const members = [member(1), member(2, { version: '1.1.0' })];
    expect(problems(checkProcesses(members, 'n'))).toEqual(
      matching(/No front end/, /1.0.0, 1.1.0/),
    );
    expect(problems(checkStore('here', [member(1)], new Map()))).toEqual(
      matching(/did not answer/),
    );
  });
});

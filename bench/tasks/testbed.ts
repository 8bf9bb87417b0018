import { closeSync, openSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { newId } from '../../src/base/id.js';
import { SECRET } from '../../test/support/deployment.js';
import { CLI, type Env, Process, temporaryDirectory } from '../../test/support/process.js';
import { type RedisOptions, startRedis, type TestRedis } from '../../test/support/redis.js';
import { until } from '../../test/support/until.js';

export interface Running {
  process: Process;
  url: string;
  adminUrl: string;
}

/** A Redis, and processes on it that log as they would in production, to a file. */
export class Testbed {
  static readonly #open: Testbed[] = [];
  readonly #processes: Process[] = [];
  readonly directory: string = temporaryDirectory();
  readonly env: Env;

  static async open(env: Env = {}, redis: RedisOptions = {}): Promise<Testbed> {
    const testbed = new Testbed(await startRedis({ tcp: true, ...redis }), env);
    Testbed.#open.push(testbed);
    return testbed;
  }

  /** Stops processes gracefully, since only then do they write their profiles. */
  static async closeAll(): Promise<void> {
    for (const testbed of Testbed.#open.splice(0)) {
      await Promise.all(testbed.#processes.map((child) => child.kill('SIGTERM')));
      await testbed.redis.close();
    }
  }

  private constructor(
    readonly redis: TestRedis,
    env: Env,
  ) {
    this.env = {
      REDIS_URL: redis.url,
      LONGHAUL_SECRET: SECRET,
      LONGHAUL_DATA_DIR: this.directory,
      LONGHAUL_TOOLS: join(import.meta.dirname, 'tools.mjs'),
      LONGHAUL_NO_AUTH: 'true',
      LONGHAUL_PORT: '0',
      LONGHAUL_ADMIN_PORT: '0',
      // The limits stay switched on, but out of the way of a single owner's load.
      LONGHAUL_RATE_LIMIT: '1000000',
      LONGHAUL_MAX_TASKS_PER_OWNER: '1000000',
      BENCH_ABORTS: join(this.directory, 'aborts'),
      ...env,
    };
  }

  frontEnd(...nodeFlags: string[]): Promise<Running> {
    return this.run(...nodeFlags, CLI, 'serve');
  }

  worker(...flags: string[]): Promise<Running> {
    return this.run(CLI, 'worker', ...flags);
  }

  /** With `BENCH_PROFILE` set to a directory, each process leaves a CPU profile there. */
  async run(...args: string[]): Promise<Running> {
    const log = join(this.directory, `${newId()}.log`);
    const profile = process.env.BENCH_PROFILE;
    const flags = profile ? ['--cpu-prof', `--cpu-prof-dir=${profile}`] : [];
    const command = ['-c', 'exec "$@" 2>"$0"', log, process.execPath, ...flags, ...args];
    const child = new Process('sh', command, { env: this.env });
    this.#processes.push(child);
    const line = await until(
      () => /^.*ready".*$/m.exec(startOf(log))?.[0],
      `${args.join(' ')} to start`,
    );
    return { ...(JSON.parse(line) as Running), process: child };
  }

  async info(field: string): Promise<number> {
    return Number(new RegExp(`^${field}:(.*)$`, 'm').exec(await this.redis.client.info())?.[1]);
  }

  async finished(tool: string): Promise<number> {
    return Number(
      await this.redis.client.hget('{longhaul}:counters', `finished ${tool} succeeded`),
    );
  }
}

/** A front end and workers on a testbed of their own. */
export interface Fleet {
  testbed: Testbed;
  url: string;
  /** By name, with the first of the workers. */
  processes: Record<string, Process>;
}

export async function fleetOf(
  workers: number,
  slots: number,
  redis?: RedisOptions,
  cli: string = CLI,
): Promise<Fleet> {
  const env = { LONGHAUL_CONCURRENCY: String(slots), LONGHAUL_MAX_CHILDREN_PER_OWNER: '1000000' };
  const testbed = await Testbed.open(env, redis);
  const [frontEnd, worker] = await Promise.all([
    testbed.run(cli, 'serve'),
    ...Array.from({ length: workers }, () => testbed.run(cli, 'worker')),
  ]);
  const processes = {
    Redis: testbed.redis.process,
    'front end': frontEnd.process,
    worker: worker!.process,
  };
  return { testbed, url: frontEnd.url, processes };
}

function startOf(path: string): string {
  const [file, bytes] = [openSync(path, 'r'), Buffer.alloc(65_536)];
  const length = readSync(file, bytes);
  closeSync(file);
  return bytes.toString('utf8', 0, length);
}

/** Resident memory in MiB, as Linux reports it. */
export const residentMemory = (running: Running): number => memory(running, 'VmRSS');

export const peakMemory = (running: Running): number => memory(running, 'VmHWM');

function memory({ process: { pid } }: Running, field: string): number {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
}

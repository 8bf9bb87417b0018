import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startBalancer } from './balancer.js';
import { type Env, longhaul, type Process, temporaryDirectory } from './process.js';
import { ROOT } from './programs.js';
import { type RedisOptions, startRedis, type TestRedis } from './redis.js';
import { until } from './until.js';

export const FIXTURE_TOOLS = join(ROOT, 'test/fixtures/tools.ts');
export const SECRET = 'a-secret-for-tests-only';

export type FrontEnd = Process & { url: string; adminUrl: string };
export type Worker = Process & { adminUrl: string };

export interface DeployOptions {
  /** Default one of each. */
  frontEnds?: number;
  workers?: number;
  /** Variables for every process, over the defaults in `Deployment.env`. */
  env?: Env;
  redis?: RedisOptions;
}

/** What a fixture tool has noted down: see `note` in test/fixtures/scratch.ts. */
export interface Effect {
  taskId: string;
  event: string;
  pid: number;
  [detail: string]: unknown;
}

/** A real Redis, real front ends behind a balancer, and real workers. */
export class Deployment {
  readonly directory = temporaryDirectory();
  readonly frontEnds: FrontEnd[] = [];
  readonly workers: Worker[] = [];
  readonly env: Env;
  /** The MCP URL of the balancer. It buffers request bodies: send large ones to a front end. */
  url!: string;
  #balancer?: { close(): void };

  constructor(
    readonly redis: TestRedis,
    env: Env = {},
  ) {
    this.env = {
      REDIS_URL: redis.url,
      LONGHAUL_SECRET: SECRET,
      LONGHAUL_DATA_DIR: join(this.directory, 'data'),
      LONGHAUL_TOOLS: FIXTURE_TOOLS,
      LONGHAUL_ALLOW_HOSTS: '127.0.0.1',
      LONGHAUL_PORT: '0',
      LONGHAUL_ADMIN_PORT: '0',
      LONGHAUL_REDIS_WAIT: '40s',
      TEST_SCRATCH: this.directory,
      ...env,
    };
  }

  async start({ frontEnds = 1, workers = 1 }: DeployOptions) {
    const balancer = await startBalancer(() =>
      this.frontEnds.filter(({ alive }) => alive).map(({ url }) => url),
    );
    this.#balancer = balancer;
    this.url = balancer.url;
    await Promise.all([
      ...Array.from({ length: frontEnds }, () => this.addFrontEnd()),
      ...Array.from({ length: workers }, () => this.addWorker()),
    ]);
    return this;
  }

  async addFrontEnd(env: Env = {}): Promise<FrontEnd> {
    const child = longhaul(['serve'], { env: { ...this.env, ...env } });
    const frontEnd = Object.assign(child, await this.#addresses(child, /Front end ready/));
    this.frontEnds.push(frontEnd);
    return frontEnd;
  }

  async addWorker(env: Env = {}): Promise<Worker> {
    const child = longhaul(['worker'], { env: { ...this.env, ...env } });
    const worker = Object.assign(child, await this.#addresses(child, /Worker ready/));
    this.workers.push(worker);
    return worker;
  }

  /** The worker that holds the task's lock, once one does. */
  async workerOf(taskId: string): Promise<Worker> {
    return until(async () => {
      const { lock } = await this.record(taskId);
      const member = await this.redis.client.hget(this.key('roster'), lock.worker);
      return this.workers.find(({ pid, alive }) => alive && pid === JSON.parse(member!).pid);
    }, `a worker to hold ${taskId}`);
  }

  key(name: string) {
    return `{${this.env.LONGHAUL_NAMESPACE ?? 'longhaul'}}:${name}`;
  }

  /** The task's record, straight from Redis. */
  async record(taskId: string): Promise<any> {
    return JSON.parse(
      (await this.redis.client.hget(this.key(`task:${taskId}`), 'record')) ?? 'null',
    );
  }

  /** Waits until the record's `state` is this one. */
  reaches(taskId: string, state: string): Promise<any> {
    return until(async () => {
      const record = await this.record(taskId);
      return record.state === state && record;
    }, `${taskId} to be ${state}`);
  }

  effects(taskId?: string, event?: string): Effect[] {
    const path = join(this.directory, 'effects');
    const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
    return lines
      .map((line) => JSON.parse(line) as Effect)
      .filter((effect) => effect.taskId === (taskId ?? effect.taskId))
      .filter((effect) => effect.event === (event ?? effect.event));
  }

  /** Waits for the task's `nth` effect of this kind. */
  effect(taskId: string, event: string, nth = 1): Promise<Effect> {
    return until(
      () => this.effects(taskId, event)[nth - 1],
      `effect ${event} #${nth} of ${taskId}`,
    );
  }

  /** Lets fixture tools that wait at this gate go on. */
  openGate(name: string) {
    writeFileSync(join(this.directory, `gate-${name}`), '');
  }

  /** The value of one series, such as `longhaul_queue_jobs{pool="default",state="waiting"}`. */
  async metric(series: string, from: { adminUrl: string } = this.frontEnds[0]!) {
    const text = await (await fetch(`${from.adminUrl}/metrics`)).text();
    const line = text.split('\n').find((candidate) => candidate.startsWith(`${series} `));
    return line === undefined ? undefined : Number(line.slice(series.length));
  }

  async close() {
    this.#balancer?.close();
    await Promise.all([...this.frontEnds, ...this.workers].map((child) => child.kill()));
    await this.redis.close();
  }

  async #addresses(child: Process, ready: RegExp) {
    const { url, adminUrl } = await child.logged(ready);
    return { url: url as string, adminUrl: adminUrl as string };
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }
}

/** In a test: `await using longhaul = await deploy()`. */
export async function deploy(options: DeployOptions = {}): Promise<Deployment> {
  return new Deployment(await startRedis(options.redis), options.env).start(options);
}

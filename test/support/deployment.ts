/*
 * How a test gets a running Longhaul:
 *
 *   await using longhaul = await deploy({ env: { LONGHAUL_CONCURRENCY: '2' } });
 *   const client = new Wire2026(longhaul.url);
 *   const taskId = await client.create('once', { steps: [{ gate: 'self' }] });
 *   await longhaul.effect(taskId, 'started');
 *   longhaul.openGate(taskId);
 *   expect((await client.ended(taskId)).status).toBe('completed');
 *
 * `deploy` starts a real Redis, and runs a front end and a worker inside the test's process, on
 * real ports. They serve the built-in tools and those of test/fixtures/tools.ts. Each has `logs`,
 * `logged()` and `stop()`. It is cheap: a test that changes a deployment should have its own.
 *
 * A real process costs a second of CPU. Use one to kill, freeze or signal it, or to give it a
 * variable that is no setting: `spawnWorker` and `spawnFrontEnd` add one to any deployment, and
 * `deployProcesses` uses nothing else. Tests that kill or freeze belong in test/faults.
 *
 * For the command line there is `runCommand` (command.ts), and for a tool alone `runTool`.
 */
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Keyring } from '../../src/base/secret/keyring.js';
import { TaskSeal } from '../../src/redis/sealing.js';
import { startBalancer } from './balancer.js';
import { InProcess, type Role } from './in-process.js';
import type { Logging } from './logs.js';
import { type Env, longhaul, type Process, temporaryDirectory } from './process.js';
import { ROOT } from './programs.js';
import { type RedisOptions, startRedis, type TestRedis } from './redis.js';
import { until } from './until.js';

export const FIXTURE_TOOLS = join(ROOT, 'test/fixtures/tools.ts');
export const SECRET = 'a-secret-for-tests-only';

export type FrontEnd<Kind = Logging> = Kind & { url: string; adminUrl: string };
export type Worker<Kind = Logging> = Kind & { adminUrl: string };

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

/** A real Redis, front ends behind a balancer, and workers. */
export class Deployment<Kind extends Logging = Logging> {
  readonly directory = temporaryDirectory();
  readonly frontEnds: FrontEnd<Kind>[] = [];
  readonly workers: Worker<Kind>[] = [];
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
      LONGHAUL_NO_AUTH: 'true',
      LONGHAUL_PORT: '0',
      LONGHAUL_ADMIN_PORT: '0',
      LONGHAUL_REDIS_WAIT: '40s',
      TEST_SCRATCH: this.scratch,
      ...env,
    };
  }

  /** Where fixture tools keep effects and look for gates. Those in this process have only one. */
  protected get scratch() {
    return process.env.TEST_SCRATCH!;
  }

  async start({ frontEnds = 1, workers = 1 }: DeployOptions) {
    const balancer = await startBalancer(() =>
      this.frontEnds.filter(({ alive }) => alive).map(({ url }) => url),
    );
    this.#balancer = balancer;
    this.url = balancer.url;
    const working = Promise.all(Array.from({ length: workers }, () => this.addWorker()));
    // A front end that starts first says for a moment that no worker serves the pool.
    if (!(this instanceof ProcessDeployment)) await working;
    await Promise.all([working, ...Array.from({ length: frontEnds }, () => this.addFrontEnd())]);
    return this;
  }

  addFrontEnd(env: Env = {}): Promise<FrontEnd<Kind>> {
    return this.#add(this.frontEnds, this.launch('front end', { ...this.env, ...env }));
  }

  addWorker(env: Env = {}): Promise<Worker<Kind>> {
    return this.#add(this.workers, this.launch('worker', { ...this.env, ...env }));
  }

  spawnFrontEnd(env: Env = {}): Promise<FrontEnd<Process>> {
    return this.#add(this.frontEnds, spawn('front end', { ...this.env, ...env }));
  }

  spawnWorker(env: Env = {}): Promise<Worker<Process>> {
    return this.#add(this.workers, spawn('worker', { ...this.env, ...env }));
  }

  protected launch(role: Role, env: Env): Promise<FrontEnd> {
    return InProcess.start(role, env);
  }

  async #add<Started>(list: Logging[], starting: Promise<Logging>) {
    const started = await starting;
    list.push(started);
    return started as Started;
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

  /** The ids of the tasks that clients have made. */
  async taskIds(): Promise<string[]> {
    const entries = await this.redis.client.zrangebylex(this.key('index'), '[@', '(A');
    return entries.map((entry) => entry.slice(-32));
  }

  /** How many stored things each encryption key is counted for. */
  async keysInUse() {
    const counts = Object.entries(await this.redis.client.hgetall(this.key('keys')));
    return Object.fromEntries(counts.filter(([name]) => !name.startsWith('of format')));
  }

  /** The steps and checkpoints that the task has stored. */
  async memos(taskId: string): Promise<any[]> {
    const seal = new TaskSeal(new Keyring([SECRET]), taskId);
    return Object.entries(await this.redis.client.hgetall(this.key(`task:${taskId}`)))
      .filter(([field]) => field.startsWith('memo:'))
      .map(([field, sealed]) => seal.open('memo', sealed, field).value);
  }

  /** Changes the record of a task that is at rest, in place of waiting for time to pass. */
  async amend(taskId: string, change: (record: any) => void) {
    const record = await this.record(taskId);
    change(record);
    await this.redis.client.hset(this.key(`task:${taskId}`), 'record', JSON.stringify(record));
  }

  /** Waits until the record's `state` is this one. */
  reaches(taskId: string, state: string): Promise<any> {
    return until(async () => {
      const record = await this.record(taskId);
      return record.state === state && record;
    }, `${taskId} to be ${state}`);
  }

  effects(taskId?: string, event?: string): Effect[] {
    const path = join(this.scratch, 'effects');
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
    writeFileSync(join(this.scratch, `gate-${name}`), '');
  }

  shutGate(name: string) {
    rmSync(join(this.scratch, `gate-${name}`));
  }

  /** The value of one series, such as `longhaul_queue_jobs{pool="default",state="waiting"}`. */
  async metric(series: string, from: { adminUrl: string } = this.frontEnds[0]!) {
    const text = await (await fetch(`${from.adminUrl}/metrics`)).text();
    const line = text.split('\n').find((candidate) => candidate.startsWith(`${series} `));
    return line === undefined ? undefined : Number(line.slice(series.length));
  }

  async close() {
    this.#balancer?.close();
    await Promise.all([...this.frontEnds, ...this.workers].map((child) => child.close()));
    await this.redis.close();
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }
}

/** A deployment whose every front end and worker is a real process of the command line. */
export class ProcessDeployment extends Deployment<Process> {
  protected override get scratch() {
    return this.directory;
  }

  protected override launch(role: Role, env: Env) {
    return spawn(role, env);
  }

  /** The worker that holds the task's lock, once one does. */
  async workerOf(taskId: string): Promise<Worker<Process>> {
    return until(async () => {
      const { lock } = await this.record(taskId);
      const member = await this.redis.client.hget(this.key('roster'), lock.worker);
      return this.workers.find(({ pid, alive }) => alive && pid === JSON.parse(member!).pid);
    }, `a worker to hold ${taskId}`);
  }
}

async function spawn(role: Role, env: Env): Promise<FrontEnd<Process>> {
  const child = longhaul([role === 'worker' ? 'worker' : 'serve'], { env });
  const { url, adminUrl } = await child.logged(/^(Front end|Worker) ready/);
  return Object.assign(child, { url, adminUrl });
}

export async function deploy(options: DeployOptions = {}): Promise<Deployment> {
  return new Deployment(await startRedis(options.redis), options.env).start(options);
}

export async function deployProcesses(options: DeployOptions = {}): Promise<ProcessDeployment> {
  return new ProcessDeployment(await startRedis(options.redis), options.env).start(options);
}

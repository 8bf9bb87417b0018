import { join } from 'node:path';
import { Redis } from 'ioredis';
import { findRedis } from '../../src/cli/redis/binary.js';
import { freePort } from './ports.js';
import { Process, temporaryDirectory } from './process.js';
import { until } from './until.js';

export interface RedisOptions {
  /** Configuration over the defaults: append-only, no snapshots. */
  config?: Record<string, string>;
  /** Listen on a TCP port of loopback, and not only on a socket. */
  tcp?: boolean;
}

/** A real Redis of a test's own. `TEST_REDIS_SERVER` names another binary, such as Valkey's. */
export class TestRedis {
  readonly directory = temporaryDirectory();
  readonly socket = join(this.directory, 'redis.sock');
  readonly client: Redis;
  process!: Process;
  port = 0;

  constructor(private readonly options: RedisOptions = {}) {
    this.client = new Redis({
      path: this.socket,
      password: options.config?.requirepass,
      lazyConnect: true,
      retryStrategy: () => 20,
      maxRetriesPerRequest: null,
    }).on('error', () => {});
  }

  get url() {
    return this.port ? `redis://127.0.0.1:${this.port}` : `unix://${this.socket}`;
  }

  /** Also after `process.kill()`: it comes back at the same address, with its data. */
  async start() {
    if (this.options.tcp) this.port ||= await freePort();
    const config = {
      port: String(this.port),
      bind: '127.0.0.1',
      unixsocket: this.socket,
      dir: this.directory,
      appendonly: 'yes',
      save: '',
      ...this.options.config,
    };
    const args = Object.entries(config).flatMap(([name, value]) => [
      `--${name}`,
      ...value.split(' '),
    ]);
    this.process = await launchRedis(args);
    const isReady = () => /ready to accept connections/i.test(this.process.stdout);
    await until(isReady, 'Redis to start').catch((cause) => {
      throw new Error(`Redis did not start:\n${this.process.stdout}`, { cause });
    });
    return this;
  }

  async close() {
    this.client.disconnect();
    await this.process.kill();
  }
}

export async function launchRedis(args: string[]) {
  const chosen = process.env.TEST_REDIS_SERVER;
  const { command, env } = chosen ? { command: chosen, env: {} } : await findRedis();
  return new Process(command, args, { env: { LD_LIBRARY_PATH: env.LD_LIBRARY_PATH } });
}

export function startRedis(options?: RedisOptions) {
  return new TestRedis(options).start();
}

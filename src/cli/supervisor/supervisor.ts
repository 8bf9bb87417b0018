import type { ChildProcess } from 'node:child_process';
import type { Server, Socket } from 'node:net';
import { ignore, messageOf, SetupError } from '../../base/errors.js';
import { MAX_SLOTS } from '../../settings/worker.js';
import { FORMAT } from '../../task/record.js';
import { type Addresses, Child } from '../child.js';
import type { Launch, StartReport } from '../lifetime.js';
import { makeRoom, privateRedis } from '../redis/private-redis.js';
import { type CliSettings, type Environment, readSettings } from '../settings.js';
import { attachRequest, attachToRedis } from './attach.js';
import { CommandSocket } from './command-socket.js';
import { fork, whenReady } from './fork.js';
import {
  type Adoption,
  type AttachRequest,
  readMessage,
  sendMessage,
  type SupervisorRequest,
  takeLock,
} from './socket.js';

const PORT_VARIABLES = ['LONGHAUL_HOST', 'LONGHAUL_PORT', 'LONGHAUL_ADMIN_PORT'];

/**
 * The processes of a data directory: a Redis, and perhaps a front end and workers. Or those of one
 * `stdio` configuration in it: workers alone, on the data directory's Redis.
 */
export class Supervisor {
  /** Whether `deploy` may be called again, with other tools. */
  watching = false;
  /** While `watching`, the files that the last front end read as it loaded its tools. */
  toolFiles: string[] = [];
  onAdoption?: (adoption: Adoption) => void;
  /** The namespaces that its workers serve. */
  readonly namespaces: Set<string> = new Set();
  /** In the order of stopping. Front ends outlast workers, so that clients see tasks finish. */
  readonly #children = {
    workers: new Set<Child>(),
    frontEnds: new Set<Child>(),
    redis: new Set<Child>(),
  };
  /** The front end and workers of the last `deploy`. */
  #deployed: Child[] = [];
  #addresses?: Addresses;
  /** Whether the workers of its `stdio` clients are up. All that attach here ask for the same. */
  #workersReady?: Promise<unknown>;
  #redisUrl?: Promise<string>;
  #commands?: CommandSocket;
  #attached = 0;
  #stopping = false;

  /** `undefined` if another supervisor has the data directory, or the configuration. */
  static async claim(launch: Launch, configuration?: string): Promise<Supervisor | undefined> {
    const { dataDir } = launch.settings;
    // Even the lock takes a block of the disk.
    if (!configuration) makeRoom(dataDir);
    const lock = await takeLock(dataDir, configuration);
    return lock && new Supervisor(launch, lock, configuration);
  }

  private constructor(
    private readonly launch: Launch,
    private readonly lock: Server,
    private readonly configuration?: string,
  ) {
    lock.on('connection', (socket) => void this.#receive(socket.on('error', ignore)));
  }

  /** How many `stdio` front ends, supervisors of their workers, and commands are connected. */
  get clients(): number {
    return this.#attached + (this.#commands?.clients ?? 0);
  }

  /** Returns the URL of the Redis that is set, or else of a private one. */
  startRedis(): Promise<string> {
    const { settings, asVariables, log } = this.launch;
    this.#redisUrl ??= (async (): Promise<string> => {
      if (this.configuration) return attachToRedis(this.launch);
      if (settings.redisUrl) return asVariables.REDIS_URL!;
      const { url, child } = await privateRedis(settings.dataDir, log);
      await this.#start('redis', child);
      log.info({ url, redisPid: child.pid }, 'Private Redis ready');
      return url;
    })();
    return this.#redisUrl;
  }

  /**
   * Starts the front end and workers of `start`. Called again, it replaces them as a deploy would:
   * the new ones come up first, and only then do the old ones hand off their tasks. If the new ones
   * fail, the old ones stay. Returns the front end's addresses.
   */
  async deploy(): Promise<Addresses> {
    const request = attachRequest(this.launch);
    const frontEnd = await this.#newFrontEnd(request);
    const { workers } = await this.#newWorkers(request);
    let leaving = [frontEnd, ...workers];
    try {
      // First, so that a mistake which every process would make is reported once.
      const addresses = await this.#start('frontEnds', frontEnd);
      this.#addresses ??= addresses;
      await Promise.all(workers.map((worker) => this.#start('workers', worker)));
      [leaving, this.#deployed] = [this.#deployed, leaving];
      return this.#addresses;
    } finally {
      // Not waited for: a worker may take its whole grace period.
      for (const child of leaving) void this.#retire(child);
    }
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    const { workers, frontEnds } = this.#children;
    void this.launch.lifetime.forceStop.then(() =>
      Promise.all([...workers, ...frontEnds].map((child) => child.stop('hurry'))),
    );
    for (const children of Object.values(this.#children)) {
      await Promise.all([...children].map((child) => child.stop()));
    }
    await this.#commands?.close();
    this.lock.close();
  }

  async #newFrontEnd({ cwd, env: base }: AttachRequest): Promise<Child> {
    const env = await this.#environment(base);
    const replaces = this.#addresses !== undefined;
    const spawn = (before?: Addresses): ChildProcess => {
      const watched = this.watching
        ? ['--watched', replaces && !before ? 'replaces' : 'first']
        : [];
      const ports = this.#addresses && samePorts(this.#addresses);
      return fork(['serve', ...watched], cwd, { ...env, ...ports }).on(
        'message',
        (report: StartReport) => {
          if ('toolFiles' in report) this.toolFiles = report.toolFiles;
        },
      );
    };
    return new Child('The front end', this.launch.log, { spawn, ready: whenReady });
  }

  /** Workers for a request, not yet started, and the settings that they would have. */
  async #newWorkers(request: AttachRequest): Promise<{ workers: Child[]; settings: CliSettings }> {
    const env = await this.#environment(request.env);
    for (const variable of PORT_VARIABLES) env[variable] = '';
    const { settings } = readSettings({}, env);
    // A wrapped server may keep state, which only the worker that launched it can reach.
    const length = settings.wrap ? Math.min(settings.workers, 1) : settings.workers;
    if (length < settings.workers) {
      env.LONGHAUL_CONCURRENCY = String(
        Math.min(settings.workers * settings.concurrency, MAX_SLOTS),
      );
    }
    const args = ['worker', ...(this.configuration ? ['--configuration', this.configuration] : [])];
    const spec = { spawn: () => fork(args, request.cwd, env), ready: whenReady };
    const workers = Array.from({ length }, () => new Child('A worker', this.launch.log, spec));
    return { workers, settings };
  }

  /** Starts workers for a `stdio`, unless an earlier one has. */
  async #startWorkers(request: AttachRequest): Promise<void> {
    const { workers, settings } = await this.#newWorkers(request);
    this.#workersReady ??= Promise.all(workers.map((worker) => this.#start('workers', worker)));
    await this.#workersReady.catch((error: unknown) => {
      this.#workersReady = undefined;
      throw error;
    });
    this.namespaces.add(settings.namespace);
  }

  async #receive(socket: Socket): Promise<void> {
    this.#attached++;
    socket.once('close', () => this.#attached--);
    try {
      const request = await readMessage<SupervisorRequest>(socket);
      if (!request) return sendMessage(socket, { format: FORMAT });
      if ('taskId' in request) {
        this.onAdoption?.(request);
        return void socket.end();
      }
      if (request.format !== FORMAT) {
        throw new SetupError(
          `Another release of Longhaul is running on ${this.launch.settings.dataDir}.`,
          'Launch that release here too, or choose another --data-dir.',
        );
      }
      if (request.workers) {
        await this.#startWorkers(request.workers);
        await this.#openCommandSocket(request.workers);
      }
      if (!this.#stopping) return sendMessage(socket, { redisUrl: await this.startRedis() });
    } catch (error) {
      if (!this.#stopping) return sendMessage(socket, { failed: messageOf(error) });
    }
    // Closed without a reply, so that the client retries and starts the next supervisor.
    socket.destroy();
  }

  async #openCommandSocket({ cwd, env: base }: AttachRequest): Promise<void> {
    const { configuration, launch } = this;
    const env = await this.#environment(base);
    if (!configuration || this.#commands) return;
    const args = ['--configuration', configuration];
    this.#commands = new CommandSocket(launch, configuration, { cwd, env }, args);
    await this.#commands.open();
  }

  #start(kind: 'workers' | 'frontEnds' | 'redis', child: Child): Promise<Addresses> {
    if (this.#stopping) throw new SetupError('Longhaul is stopping.');
    this.#children[kind].add(child);
    return child.start();
  }

  async #retire(child: Child): Promise<void> {
    await child.stop();
    for (const children of Object.values(this.#children)) children.delete(child);
  }

  async #environment(base: Environment): Promise<Environment> {
    const { dataDir } = this.launch.settings;
    return {
      ...base,
      REDIS_URL: await this.startRedis(),
      LONGHAUL_DATA_DIR: dataDir,
    };
  }
}

/** A front end that was given any free port must come back on the one that clients know. */
function samePorts({ url = '', adminUrl = '' }: Addresses): Environment {
  return {
    LONGHAUL_PORT: new URL(url).port || '80',
    LONGHAUL_ADMIN_PORT: new URL(adminUrl).port || '80',
  };
}

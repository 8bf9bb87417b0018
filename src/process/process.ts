import { EventEmitter } from 'node:events';
import { hostname } from 'node:os';
import { ignore, SetupError } from '../base/errors.js';
import type { Log } from '../base/log/logger.js';
import type { RedisAddress } from '../base/net/redis-address.js';
import { retry } from '../base/retry.js';
import { generatedSecret } from '../base/secret/generated.js';
import { Keyring } from '../base/secret/keyring.js';
import { withTimeout } from '../base/timeout.js';
import { VERSION } from '../base/version.js';
import { type FileService, openFileService } from '../files/file-service.js';
import {
  connect,
  type Connection,
  connectToListen,
  type OfflineMode,
} from '../redis/connection.js';
import { Maintenance } from '../redis/maintenance.js';
import { migratePage } from '../redis/migration.js';
import { Namespace, RedisUnavailable } from '../redis/namespace.js';
import { Pauses } from '../redis/pauses.js';
import { newProcessId, Processes, type ProcessInfo } from '../redis/processes.js';
import { Queues } from '../redis/queue/queues.js';
import { Subscriber } from '../redis/subscriber.js';
import type { Settings } from '../settings/settings.js';
import type { Telemetry } from '../task/telemetry.js';
import { LOCAL_OWNER } from '../task/owner.js';
import { FORMAT } from '../task/record.js';
import { poolsOf, type Registry } from '../tool/registry.js';
import { keepAuditLog } from './audit.js';
import { checkDeployment } from './deployment-check.js';
import { Effects } from './effects.js';
import { Faults } from './faults.js';
import { keepOutOfGit } from './git-ignore.js';
import { Health } from './health.js';
import { Periodic } from './periodic.js';
import { type FrontEndWork, Reconciler } from './reconciler.js';
import { answerProbes } from './store-probe.js';

const SECOND = 1000;
/** A process that stays silent this long is no longer listed. */
const REGISTRATION_TTL = 5 * SECOND;
const QUEUE_CHECK_INTERVAL = 5 * SECOND;
const CLOSE_TIMEOUT = 500;

/** What every process has, whether front end or worker: Redis, keys, files and the reconciler. */
export class Process {
  readonly id: string = newProcessId();
  readonly telemetry: Telemetry = new EventEmitter();
  readonly namespace: Namespace;
  readonly subscriber: Subscriber;
  readonly processes: Processes;
  readonly health: Health;
  readonly faults: Faults;
  readonly maintenance: Maintenance;
  readonly pauses: Pauses;
  /** Set by `open`. */
  files!: FileService;
  #admin?: string;
  #reconciler?: Reconciler;
  readonly #unchecked: Namespace;
  readonly #queues: Queues;
  readonly #connections: Connection[] = [];
  readonly #periodics: Periodic[] = [];
  readonly #closers: (() => Promise<void>)[] = [];
  readonly #effects: Effects;
  readonly #closing = new AbortController();
  #joined = false;

  /** Begins to connect, but does not wait for Redis: `reach` does. */
  static async open(
    role: ProcessInfo['role'],
    settings: Settings,
    tools: Registry,
    log: Log,
  ): Promise<Process> {
    if (!settings.redisUrl) {
      throw new SetupError(
        'No Redis is set.',
        'Set REDIS_URL (the redisUrl option), or use "longhaul start", which brings its own.',
      );
    }
    const keyring = new Keyring(settings.secret ?? [await generatedSecret(settings.dataDir)]);
    const proc = new Process(role, settings, settings.redisUrl, tools, keyring, log);
    const now = (): number => proc.processes.now();
    proc.files = await proc.guard(() =>
      openFileService({ settings, namespace: proc.namespace, keyring, now }),
    );
    await keepOutOfGit(settings.dataDir);
    return proc;
  }

  private constructor(
    readonly role: ProcessInfo['role'],
    readonly settings: Settings,
    private readonly address: RedisAddress,
    readonly tools: Registry,
    readonly keyring: Keyring,
    readonly log: Log,
  ) {
    this.faults = new Faults(log);
    this.namespace = this.connect('fail');
    // A front end listens already, and must not read or write before the checks and the migration.
    this.namespace.withheld = true;
    this.#unchecked = this.#namespaceOn(this.namespace.connection);
    this.subscriber = new Subscriber(this.#own(connectToListen(address)), (error) =>
      this.#report(error, 'subscription'),
    );
    // A cluster's node that dies may not have passed on what it had published.
    this.namespace.connection.on('-node', () => void this.subscriber.recover());
    this.processes = new Processes(this.#unchecked, REGISTRATION_TTL);
    this.health = new Health(this.#unchecked, this.#connections, { log, faults: this.faults });
    this.#queues = new Queues(this.namespace.connection, settings.namespace);
    this.#effects = new Effects(this.#queues, this.telemetry, this.faults, (delay) =>
      this.#reconciler?.runIn(delay),
    );
    this.maintenance = new Maintenance(this.namespace);
    this.pauses = new Pauses(this.namespace, this.processes, this.#queues);
    keepAuditLog(this.telemetry, log);
  }

  /** Why the process cannot take work now, if it cannot. */
  unready(): string | undefined {
    if (this.#closing.signal.aborted) return 'shutting down';
    if (!this.health.info) return 'Redis is unavailable';
    return this.#joined ? this.faults.current?.message : 'starting';
  }

  /** The namespace on a connection of its own, which `close` closes. */
  connect(offline: OfflineMode): Namespace {
    return this.#namespaceOn(this.#own(connect(this.address, offline)));
  }

  #namespaceOn(connection: Connection): Namespace {
    return new Namespace(
      connection,
      this.settings.namespace,
      (effect) => this.#effects.apply(effect),
      (fault) => this.#report(fault, 'command'),
      (owner) => this.#quotaOf(owner),
      () => this.health.hasReplica,
    );
  }

  /** Waits for Redis, and refuses one that is unfit or a deployment with other secrets. Migrates its data. */
  async reach(): Promise<void> {
    const { health, settings, processes, keyring, log } = this;
    const [namespace, maintenance] = [this.#unchecked, new Maintenance(this.#unchecked)];
    const info = await health.reach(this.address, settings.redisWait, this.#closing.signal);
    await this.patiently(() =>
      checkDeployment({ info, settings, namespace, maintenance, processes, keyring, log }),
    );
    const migrate = (): Promise<boolean> => this.patiently(() => migratePage(namespace, log));
    if (await migrate()) log.info('Migrating what an older release has stored');
    while (await migrate()) this.#closing.signal.throwIfAborted();
    this.namespace.withheld = false;
  }

  /** Redis may go away again after `reach`. A step of the start waits as long for it as that did. */
  patiently<T>(step: () => Promise<T>): Promise<T> {
    const until = performance.now() + this.settings.redisWait;
    const when = (error: unknown): boolean =>
      error instanceof RedisUnavailable && performance.now() < until;
    return retry(step, { when, signal: this.#closing.signal });
  }

  /** Publishes where the admin port is, so that Prometheus can find it. */
  advertise(adminUrl: string): void {
    const { host, port } = new URL(adminUrl);
    const everywhere = /^(0\.0\.0\.0|\[?::\]?)$/.test(this.settings.adminHost);
    this.#admin = everywhere ? `${hostname()}:${port || 80}` : host;
  }

  /** Registers the process, and starts the reconciler and the other periodic work. */
  async join(pools: () => ProcessInfo['pools'], frontEnd?: FrontEndWork): Promise<void> {
    const { id, role, settings, log, faults } = this;
    const self = { id, role, host: hostname(), pid: process.pid, version: VERSION, format: FORMAT };
    const keyIds = this.keyring.ids.join(',');
    const announce = (): Promise<void> =>
      this.processes.announce({
        ...self,
        keyIds,
        admin: this.#admin,
        pools: pools(),
        fault: faults.current?.reason,
      });
    // An idle process would not otherwise learn that its queues are out of reach.
    const probeQueues = (): Promise<void> =>
      this.#queues
        .probe(Object.keys(pools()))
        .catch((error: unknown) => faults.report(error, 'queue check'));
    const { namespace, subscriber, files } = this;
    await this.patiently(() => answerProbes({ namespace, subscriber, store: files.store }, id));
    await probeQueues();
    await this.patiently(announce);
    this.#closing.signal.throwIfAborted();
    this.#reconciler = new Reconciler({
      maintenance: this.maintenance,
      queues: this.#queues,
      pauses: this.pauses,
      processes: this.processes,
      sweepFiles: () => files.sweep(),
      frontEnd,
      pools: poolsOf(this.tools),
      runs: (pool, tool) => (pools()[pool]?.slots ? this.tools.get(tool) : undefined),
      lockDuration: settings.lockDuration,
      log,
      faults,
    });
    this.every(SECOND, 'announcement', announce);
    // An older process that was frozen, or a backup that is restored, may bring more.
    this.every(60 * SECOND, 'migration', () => migratePage(namespace, log));
    const queueCheck = this.every(QUEUE_CHECK_INTERVAL, 'queue check', probeQueues);
    this.every(SECOND, 'health check', async () => {
      await this.health.check();
      // A fault is taken to be over unless it comes again soon.
      if (faults.current) queueCheck.runIn(0);
    });
    this.#joined = true;
  }

  every(interval: number, name: string, work: () => Promise<boolean | void>): Periodic {
    const periodic = new Periodic(name, interval, work, this);
    this.#periodics.push(periodic);
    return periodic;
  }

  /** `close` first waits for this, while Redis can still be reached. */
  beforeClose(closer: () => Promise<void>): void {
    this.#closers.push(closer);
  }

  /** Runs a step of the start. If it fails, no connection is left to keep the process alive. */
  async guard<T>(step: () => T | Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    if (this.#closing.signal.aborted) return;
    this.#closing.abort();
    await Promise.all(this.#closers.map((closer) => closer()));
    const stopped = [this.#reconciler, ...this.#periodics].map(async (work) => work?.stop());
    await withTimeout(CLOSE_TIMEOUT, Promise.all([...stopped, this.#effects.flush()]));
    if (this.#joined) await withTimeout(CLOSE_TIMEOUT, this.processes.leave(this.id).catch(ignore));
    await withTimeout(CLOSE_TIMEOUT, Promise.all([this.#queues.close(), this.files?.close()]));
    this.subscriber.close();
    for (const connection of this.#connections) connection.disconnect();
  }

  /** Until the process has joined, an error fails its start, and is shown that way. */
  #report(error: unknown, during: string): void {
    if (this.#joined) this.faults.report(error, during);
  }

  /** `local` is the only owner of most deployments that have it, and so has no one to harm. */
  #quotaOf(owner: string): number | undefined {
    const maxMemory = owner === LOCAL_OWNER ? undefined : this.health.info?.maxMemory;
    return (
      this.settings.maxRedisBytesPerOwner ?? (maxMemory ? Math.floor(maxMemory / 4) : undefined)
    );
  }

  #own(connection: Connection): Connection {
    this.#connections.push(connection);
    return connection;
  }
}

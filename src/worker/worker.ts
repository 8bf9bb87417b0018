import { SetupError } from '../base/errors.js';
import type { Log } from '../base/log/logger.js';
import { didYouMean } from '../base/suggestion.js';
import { withTimeout } from '../base/timeout.js';
import { createAdminHandler } from '../process/admin.js';
import { type Handler, listen, type Listener } from '../process/listener.js';
import { workerMetrics } from '../process/metrics/metrics.js';
import { Process } from '../process/process.js';
import { Attempts } from '../redis/attempts.js';
import type { Settings } from '../settings/settings.js';
import { closeTool } from '../tool/define-tool.js';
import { poolsOf, type Registry } from '../tool/registry.js';
import { removeStaleFolders } from './exec/work-folder.js';
import { Runner } from './runner.js';

const WAKE_INTERVAL = 250;

/** One worker, wired together. It can listen, and say that it is not ready, before `start`. */
export class WorkerNode {
  readonly adminHandler: Handler;
  readonly #runner: Runner;
  #listener?: Listener;
  #closing?: Promise<void>;
  #endGrace?: () => void;

  static async open(settings: Settings, tools: Registry, log: Log): Promise<WorkerNode> {
    const pools = choosePools(settings.pool, poolsOf(tools));
    const proc = await Process.open('worker', settings, tools, log);
    return proc.guard(() => new WorkerNode(proc, pools));
  }

  private constructor(
    readonly proc: Process,
    readonly pools: string[],
  ) {
    const { id, settings, tools, keyring, telemetry, files, processes, log } = proc;
    const attempts = new Attempts(proc.connect('wait'), keyring);
    const isFull = (pool: string): boolean =>
      this.#runner.pools()[pool]!.used >= settings.concurrency;
    this.#runner = new Runner(
      { id, settings, tools, telemetry, files, processes, log, attempts, isFull },
      pools,
      proc.faults,
    );
    this.adminHandler = createAdminHandler({
      metrics: workerMetrics(proc, pools, () => this.#runner.pools()),
      unready: () => (this.#closing ? 'shutting down' : proc.unready()),
    });
  }

  async start(): Promise<void> {
    const { proc } = this;
    try {
      await proc.reach();
      const channel = proc.namespace.key('worker', proc.id);
      await proc.patiently(() => proc.subscriber.listen(channel, this.#runner.locks));
      void removeStaleFolders();
      await this.#runner.start();
      await proc.join(() => this.#runner.pools());
      proc.every(WAKE_INTERVAL, 'wake-up of delayed tasks', () => this.#wakeNeeding());
    } catch (error) {
      await this.close(true);
      throw error;
    }
  }

  async listen(): Promise<{ adminUrl: string }> {
    const { adminHost, adminPort = 0 } = this.proc.settings;
    this.#listener = await listen(this.adminHandler, adminHost, adminPort, '--admin-');
    this.proc.advertise(this.#listener.url);
    return { adminUrl: this.#listener.url };
  }

  /** Drains. `now` ends the grace period, also of a drain that has begun. */
  close(now = false): Promise<void> {
    this.#closing ??= this.#drain();
    if (now) this.#endGrace?.();
    return this.#closing;
  }

  /** Queues the tasks that were delayed for a tool or a key that this worker has. */
  async #wakeNeeding(): Promise<boolean> {
    const { processes, maintenance, tools, keyring } = this.proc;
    const pools = new Map(Object.entries(this.#runner.pools()));
    let more = false;
    for (const need of processes.needs) {
      const [kind, pool = '', name = ''] = need.split(' ');
      const { slots = 0, used = 0 } = pools.get(pool) ?? {};
      if (slots === 0 || !(kind === 'tool' ? tools.has(name) : keyring.ids.includes(name)))
        continue;
      // While this worker is full, the jobs would only go to the workers that lack what they need.
      if (used >= slots) await maintenance.wakeNeeding(need, slots);
      else more = (await maintenance.wakeNeeding(need)) || more;
    }
    return more;
  }

  async #drain(): Promise<void> {
    const cutShort = new Promise<void>((resolve) => (this.#endGrace = resolve));
    await this.#runner.drain(withTimeout(this.proc.settings.grace, cutShort));
    this.#endGrace?.();
    const tools = [...this.proc.tools.values()];
    await Promise.all([this.proc.close(), this.#listener?.close(), ...tools.map(closeTool)]);
  }
}

function choosePools(wanted: string[] | undefined, known: string[]): string[] {
  // `default` is always a fair choice: a deployment is set up before its first tool is written.
  const allowed = new Set(['default', ...known]);
  const stray = wanted?.find((pool) => !allowed.has(pool));
  if (!stray) return wanted ? [...new Set(wanted)] : known;
  throw new SetupError(
    `No tool runs in the pool "${stray}".`,
    `Choose among ${[...allowed].join(', ')}, or load its tools with --tools.${didYouMean(stray, allowed)}`,
  );
}

import type { Log } from '../base/log/logger.js';
import { faultOf } from '../redis/fault.js';
import type { Chore, Maintenance } from '../redis/maintenance.js';
import { type Job, RedisUnavailable } from '../redis/namespace.js';
import type { Pauses } from '../redis/pauses.js';
import type { Processes } from '../redis/processes.js';
import type { Queues } from '../redis/queue/queues.js';
import type { RateLimit } from '../task/limits.js';
import { RECONCILE_INTERVAL } from '../task/timing.js';
import type { Tool } from '../tool/define-tool.js';
import { projectOf } from '../tool/registry.js';
import type { Faults } from './faults.js';
import { Periodic } from './periodic.js';

const AUDIT_INTERVAL = 1000;
/** Timers that are closer together than this share a pass. */
const RESOLUTION = 100;
/** Work that a pass asks for when it is due is also done this often. */
const CHORE_INTERVAL = 60_000;

/** What only a front end does. Each is called when some are due. */
export interface FrontEndWork {
  deliverWebhooks(): void;
  fireSchedules(): void;
}

export interface ReconcilerDeps {
  maintenance: Maintenance;
  queues: Queues;
  pauses: Pauses;
  processes: Processes;
  sweepFiles(): Promise<void>;
  frontEnd?: FrontEndWork;
  pools: string[];
  /** The tool of this name, if this process runs it in this pool. */
  runs(pool: string, tool: string): Tool | undefined;
  lockDuration: number;
  log: Log;
  faults: Faults;
}

/**
 * Makes the world agree with the records: ends what has timed out, takes locks from the dead,
 * wakes what has waited long enough, adds missing jobs and sweeps. Safe in every process at once.
 */
export class Reconciler {
  readonly #passes: Periodic;
  readonly #chores: Record<Chore, Periodic>;
  readonly #audits: Map<string, Periodic>;
  #gates: string[] = [];

  constructor(private readonly deps: ReconcilerDeps) {
    const { maintenance, pools, lockDuration } = deps;
    const chore = (name: string, work: () => Promise<boolean | void>): Periodic =>
      new Periodic(name, CHORE_INTERVAL, work, deps);
    const interval = Math.min(RECONCILE_INTERVAL, lockDuration / 10);
    this.#passes = new Periodic('reconciler', interval, () => this.#pass(), deps);
    this.#chores = {
      sweep: chore('sweep', async () => (await maintenance.sweep()).more),
      files: chore('file sweep', () => deps.sweepFiles()),
    };
    this.#audits = new Map(pools.map((pool) => [pool, chore('audit', this.#audit(pool))]));
  }

  /** A script of this process has set a timer that is due before the next regular pass. */
  runIn(delay: number): void {
    this.#passes.runIn(delay);
  }

  async stop(): Promise<void> {
    const all = [this.#passes, ...Object.values(this.#chores), ...this.#audits.values()];
    await Promise.all(all.map((periodic) => periodic.stop()));
  }

  async #pass(): Promise<boolean> {
    const { maintenance, processes, pools, lockDuration, frontEnd, log } = this.deps;
    const pass = await maintenance.reconcile(
      Math.ceil(lockDuration / 2),
      pools,
      this.#rateLimits(),
      frontEnd && projectOf(pools),
    );
    this.#gates = pass.gates;
    if (pass.webhooksDue) frontEnd?.deliverWebhooks();
    if (pass.schedulesDue) frontEnd?.fireSchedules();
    processes.paused = Object.keys(pass.paused);
    this.runIn(Math.max(pass.nextIn, RESOLUTION));
    for (const [name, chore] of Object.entries(this.#chores)) {
      if (pass.due[name as Chore]) chore.runIn(RESOLUTION);
    }
    for (const pool of pass.audit) this.#audits.get(pool)!.runIn(0);
    for (const taskId of pass.unreadable) {
      log.error({ taskId }, 'A record is corrupt or of another format, and has been left as it is');
    }
    await this.#ensure(pass.unseen);
    return pass.more;
  }

  /** A deploy may have raised or removed a limit since tasks began to wait for it. */
  #rateLimits(): Record<string, RateLimit | false> {
    const limits: Record<string, RateLimit | false> = {};
    for (const gate of this.#gates) {
      const [pool = '', name = ''] = gate.split(' ');
      const tool = this.deps.runs(pool, name);
      if (tool) limits[gate] = tool.rateLimit ?? false;
    }
    return limits;
  }

  #audit(pool: string): () => Promise<boolean> {
    const { maintenance, pauses, processes } = this.deps;
    // One missing job suggests more: go on at once until a page is in order.
    let hurry = false;
    return async () => {
      const jobs = await maintenance.audit(pool, AUDIT_INTERVAL, hurry);
      // A queue that was lost has lost its pause, and a resume may have died half way.
      if (jobs.length > 0 || processes.paused.includes(pool)) await pauses.enforce(pool);
      return (hurry = await this.#ensure(jobs));
    };
  }

  /** Returns whether any needed repair. */
  async #ensure(jobs: Job[]): Promise<boolean> {
    const { maintenance, queues } = this.deps;
    const checked = await Promise.all(
      jobs.map(async (job) => ({ ...job, repair: await queues.ensure(job) })),
    ).catch((cause: unknown) => {
      throw faultOf(cause) ?? new RedisUnavailable(true, cause);
    });
    if (checked.length > 0) await maintenance.confirm(checked);
    return checked.some(({ repair }) => repair);
  }
}

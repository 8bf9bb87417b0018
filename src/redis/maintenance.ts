import type { RateLimit } from '../task/limits.js';
import { type Job, listOf, type LuaList, type Namespace } from './namespace.js';

/** What the reconciler has had to put right; the `kind` label of the repairs counter. */
export const REPAIRS = ['job_missing', 'job_reordered', 'lock_expired'] as const;
export type Repair = (typeof REPAIRS)[number];

/** Work that a pass finds to be due: tasks or files have expired. */
export type Chore = 'sweep' | 'files';

interface Reconciled {
  /** The jobs that queued tasks should have, and that no one has seen yet. */
  unseen: Job[];
  unreadable: string[];
  more: boolean;
  /** How long until the next timer or alarm. */
  nextIn: number;
  /** The pools that have queued tasks, and are due for a page of their audit. */
  audit: string[];
  /** Where tasks wait for a rate limit, each as `<pool> <tool>`. */
  gates: string[];
  /** The pools that are paused, and since when. */
  paused: Record<string, number>;
  due: Record<Chore, boolean>;
  webhooksDue: boolean;
  schedulesDue: boolean;
}

const BATCH = 100;

/** What the reconciler does to task records. Each call handles one batch. */
export class Maintenance {
  constructor(private readonly namespace: Namespace) {}

  /**
   * `outage` is how long a silence between passes means that Redis was away. `rateLimits`, by gate,
   * override those that the waiting tasks met. `project` is that of the schedules to look at.
   */
  async reconcile(
    outage: number,
    pools: string[] = [],
    rateLimits: Record<string, RateLimit | false> = {},
    project?: string,
  ): Promise<Reconciled> {
    const args = { outage, pools, rateLimits, project, batch: BATCH };
    const reply = await this.namespace.run<Reconciled>('reconcile', args);
    const { unseen, unreadable, audit, gates } = reply;
    return {
      ...reply,
      unseen: listOf(unseen),
      unreadable: listOf(unreadable),
      audit: listOf(audit),
      gates: listOf(gates),
    };
  }

  /** Queues tasks that were delayed for this need. Returns whether there may be more. */
  async wakeNeeding(need: string, batch = BATCH): Promise<boolean> {
    return (await this.namespace.run<{ more: boolean }>('wake-needing', { need, batch })).more;
  }

  confirm(jobs: (Job & { repair?: Repair })[]): Promise<void> {
    return this.namespace.run('confirm', { jobs });
  }

  /** Empty if some process has had a page within `interval`, unless in a `hurry`. */
  async audit(pool: string, interval: number, hurry: boolean): Promise<Job[]> {
    const args = { pool, interval, hurry, batch: BATCH };
    return listOf(await this.namespace.run<LuaList<Job>>('audit', args));
  }

  sweep(): Promise<{ more: boolean }> {
    return this.namespace.run('sweep', { batch: BATCH });
  }

  /** The ids of the keys that have sealed something still stored. */
  async keysInUse(): Promise<string[]> {
    const names = await this.namespace.command((redis) => redis.hkeys(this.namespace.key('keys')));
    // See migrate.lua.
    return names.filter((name) => !name.startsWith('of format '));
  }
}

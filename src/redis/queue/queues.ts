import type { Queue as BullQueue } from 'bullmq';
import { ignore } from '../../base/errors.js';
import type { Connection } from '../connection.js';
import type { Repair } from '../maintenance.js';
import type { Job } from '../namespace.js';
import { jobId, loadBullMQ, queuePrefix } from './bullmq.js';

/** The producing side of every pool's BullMQ queue. */
export class Queues {
  readonly #queues = new Map<string, BullQueue>();

  /** `connection` must have the offline mode `fail`: with Redis away, `add` would otherwise hang. */
  constructor(
    private readonly connection: Connection,
    private readonly namespace: string,
  ) {}

  async add(job: Job): Promise<void> {
    await this.#queue(job.pool).add(job.tool, undefined, {
      jobId: jobId(job),
      priority: job.priority,
    });
  }

  /** Only tidies: a job that outlives its task is dropped by the worker that takes it. */
  async remove(job: Job): Promise<void> {
    await this.#queue(job.pool).remove(jobId(job));
  }

  /** Makes the queue hold this job at this priority. Returns what was wrong, if anything. */
  async ensure(job: Job): Promise<Repair | undefined> {
    const queue = this.#queue(job.pool);
    const id = jobId(job);
    const [found, state] = await Promise.all([queue.getJob(id), queue.getJobState(id)]);
    if (!found || state === 'unknown') {
      // A job that is in none of the queue's lists would never run, and keeps its id from a new one.
      await this.remove(job);
      await this.add(job);
      return 'job_missing';
    }
    if (found.priority <= job.priority) return undefined;
    await found.changePriority({ priority: job.priority });
    return 'job_reordered';
  }

  isPaused(pool: string): Promise<boolean> {
    return this.#queue(pool).isPaused();
  }

  setPaused(pool: string, paused: boolean): Promise<void> {
    return paused ? this.#queue(pool).pause() : this.#queue(pool).resume();
  }

  /** Fails as a write to these pools' queues would, and changes nothing. */
  async probe(pools: string[]): Promise<void> {
    // Redis checks the ACL and the hash slot of each key that a script declares.
    await Promise.all(
      pools.map((pool) => this.connection.eval('return 1', 1, this.#queue(pool).toKey('meta'))),
    );
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#queues.values()].map((queue) => queue.close()));
  }

  #queue(pool: string): BullQueue {
    let queue = this.#queues.get(pool);
    if (!queue) {
      const { Queue } = loadBullMQ();
      queue = new Queue(pool, {
        connection: this.connection,
        prefix: queuePrefix(this.namespace, pool),
        // Each of these would be sent once, and a failure then would spoil the queue for good.
        skipVersionCheck: true,
        skipMetasUpdate: true,
        skipWaitingForReady: true,
      });
      // These are the connection's errors again. A command's error goes to its caller.
      this.#queues.set(pool, queue.on('error', ignore));
    }
    return queue;
  }
}

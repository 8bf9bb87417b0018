import { setTimeout as sleep } from 'node:timers/promises';
import type { Job, Worker as BullWorker } from 'bullmq';
import { ignore } from '../../base/errors.js';
import { newId } from '../../base/id.js';
import { withTimeout } from '../../base/timeout.js';
import type { Connection } from '../connection.js';
import { type JobData, loadBullMQ, parseJobId, queuePrefix } from './bullmq.js';

const { WaitingError, Worker } = loadBullMQ();

export interface ConsumerOptions {
  /** One whose offline mode is `wait`. */
  connection: Connection;
  namespace: string;
  pool: string;
  slots: number;
  lockDuration: number;
  /** Holds a slot until it resolves. Must not reject. */
  handle(this: void, tool: string, job: JobData): Promise<void>;
  onError(this: void, error: Error): void;
}

const CLOSE_TIMEOUT = 1000;
const RETRY_DELAY = 250;
/** Each fetch is a round trip, for which the jobs before it wait. */
const MAX_BURST = 16;

/**
 * Takes one pool's jobs, as many at a time as it has slots. BullMQ's own loop would not notice that a
 * borrowed slot has been given back.
 */
export class Consumer {
  readonly #worker: BullWorker;
  /** One for each slot that holds a job. */
  readonly #serving = new Set<Promise<void>>();
  #borrowed = 0;
  #fetching?: Promise<void>;
  /** Whether the last fetch stopped before it had emptied the queue. */
  #backlog = false;

  constructor(private readonly options: ConsumerOptions) {
    const { connection, namespace, pool, lockDuration } = options;
    this.#worker = new Worker(pool, (job, token) => this.#process(job, token), {
      connection,
      prefix: queuePrefix(namespace, pool),
      lockDuration,
      stalledInterval: Math.ceil(lockDuration / 2),
      // Deaths are counted on the task. Past this count BullMQ would fail the job unseen.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      // One idle worker is woken for a job. If it dies just then, the others look again this soon.
      drainDelay: 2,
      runRetryDelay: RETRY_DELAY,
      removeOnComplete: { count: 0 },
      removeOnFail: { count: 0 },
      skipVersionCheck: true,
      autorun: false,
    });
    this.#worker.on('error', (error) => options.onError(error));
    this.#worker.startStalledCheckTimer().catch((error: Error) => options.onError(error));
    this.#fillSlots();
  }

  get taking(): boolean {
    return !this.#worker.isPaused();
  }

  ready(): Promise<void> {
    return this.#worker.waitUntilReady();
  }

  /** Keeps a slot empty for work that runs outside any job. Returns the way to give it back. */
  borrowSlot(): () => void {
    this.#borrowed++;
    return () => {
      this.#borrowed--;
      this.#fillSlots();
    };
  }

  stopTaking(): void {
    void this.#worker.pause(true);
    // A pause leaves the wait for a job open, and the job of a hand-off would wake this worker
    // rather than one that is staying.
    this.#worker.getBackend().disconnectBlocking(false).catch(ignore);
  }

  /**
   * Follows `stopTaking`. A job that was fetched and not given back would wait for its lock to
   * expire. Returns even while Redis is away, when BullMQ's own graceful close would hang.
   */
  async close(): Promise<void> {
    const timeoutMs = this.options.connection.status === 'ready' ? CLOSE_TIMEOUT : 0;
    const served = Promise.resolve(this.#fetching).then(() => Promise.all(this.#serving));
    await withTimeout(timeoutMs, served);
    await withTimeout(timeoutMs / 2, this.#worker.close(true));
  }

  get #freeSlots(): number {
    return this.options.slots - this.#borrowed - this.#serving.size;
  }

  /** One fetch runs at a time, so an idle worker has one request waiting for a job. */
  #fillSlots(): void {
    if (!this.taking || this.#fetching || this.#freeSlots <= 0) return;
    this.#fetching = this.#fetch()
      .catch((error: Error) => this.#backOff(error))
      .finally(() => {
        this.#fetching = undefined;
        this.#fillSlots();
      });
  }

  /** Starts together the jobs that are there, so that their claims share a script. */
  async #fetch(): Promise<void> {
    const jobs: Job[] = [];
    try {
      while (jobs.length < Math.min(this.#freeSlots, MAX_BURST)) {
        const job = await this.#worker.getNextJob(newId(), { block: jobs.length === 0 });
        this.#backlog = Boolean(job);
        if (!job) return;
        jobs.push(job);
      }
    } finally {
      for (const job of jobs) {
        const serving: Promise<void> = this.#serve(job)
          .catch((error: Error) => this.#backOff(error))
          .finally(() => {
            this.#serving.delete(serving);
            this.#fillSlots();
          });
        this.#serving.add(serving);
      }
    }
  }

  /**
   * Runs jobs in one slot. While there is a backlog, completing a job fetches the next, so that the
   * slots do not wait in turn for one fetch. Otherwise that would only cost Redis an empty look.
   */
  async #serve(first: Job): Promise<void> {
    const fetchNext = (): boolean => this.#backlog && this.#freeSlots >= 0;
    let job: Job | void = first;
    while (job) job = await this.#worker.processJob(job, first.token!, fetchNext);
  }

  async #process(job: Job, token = ''): Promise<void> {
    const { lockDuration, handle, onError } = this.options;
    if (!this.taking) {
      // A fetch that was under way has brought one more.
      await job.moveToWait(token);
      throw new WaitingError();
    }
    const renew = (): void => void job.extendLock(token, lockDuration).catch(onError);
    const renewing = setInterval(renew, lockDuration / 4).unref();
    await handle(job.name, parseJobId(job.id!));
    clearInterval(renewing);
  }

  /** A refusal, as from a Redis that is full, would otherwise be repeated at once. */
  async #backOff(error: Error): Promise<void> {
    this.options.onError(error);
    await sleep(RETRY_DELAY);
  }
}

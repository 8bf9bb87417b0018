import type { Job, Worker as BullWorker } from 'bullmq';
import { ignore } from '../../base/errors.js';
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
  handle(tool: string, job: JobData): Promise<void>;
  onError(error: Error): void;
}

const CLOSE_TIMEOUT = 1000;
const RETRY_DELAY = 250;

/** Takes one pool's jobs, as many at a time as it has slots. */
export class Consumer {
  readonly #worker: BullWorker;
  /** Settles once it has stopped taking, and every job that it fetched has been seen to. */
  readonly #finished: Promise<void>;
  #borrowed = 0;

  constructor(private readonly options: ConsumerOptions) {
    const { connection, namespace, pool, slots, lockDuration } = options;
    this.#worker = new Worker(pool, (job, token) => this.#process(job, token), {
      connection,
      prefix: queuePrefix(namespace, pool),
      concurrency: slots,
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
    this.#finished = this.#worker.run().catch((error: Error) => options.onError(error));
  }

  get taking(): boolean {
    return !this.#worker.isPaused();
  }

  ready(): Promise<void> {
    return this.#worker.waitUntilReady();
  }

  /** Keeps a slot empty for work that runs outside any job. Returns the way to give it back. */
  borrowSlot(): () => void {
    this.#borrow(1);
    return () => this.#borrow(-1);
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
    await withTimeout(timeoutMs, this.#finished);
    await withTimeout(timeoutMs / 2, this.#worker.close(true));
  }

  #borrow(slots: number): void {
    this.#borrowed += slots;
    this.#worker.concurrency = Math.max(1, this.options.slots - this.#borrowed);
  }

  async #process(job: Job, token: string | undefined): Promise<void> {
    if (this.taking) return this.options.handle(job.name, parseJobId(job.id!));
    // A fetch that was under way has brought one more.
    await job.moveToWait(token);
    throw new WaitingError();
  }
}

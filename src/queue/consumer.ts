import { Worker } from 'bullmq';
import type { Connection } from '../store/connection.js';
import { type JobData, queuePrefix } from './job.js';

export interface ConsumerOptions {
  /** A patient connection. */
  connection: Connection;
  namespace: string;
  pool: string;
  slots: number;
  lockDuration: number;
  /** Holds a slot until it resolves. */
  handle(tool: string, job: JobData): Promise<void>;
  onError(error: Error): void;
}

/** Takes one pool's jobs, as many at a time as it has slots. */
export class Consumer {
  readonly #worker: Worker<JobData, void>;
  readonly #slots: number;
  #borrowed = 0;

  constructor(options: ConsumerOptions) {
    const { connection, namespace, pool, slots, lockDuration } = options;
    this.#slots = slots;
    this.#worker = new Worker<JobData, void>(pool, (job) => options.handle(job.name, job.data), {
      connection,
      prefix: queuePrefix(namespace, pool),
      concurrency: slots,
      lockDuration,
      stalledInterval: Math.ceil(lockDuration / 2),
      // Deaths are counted on the task. Past this count BullMQ would fail the job unseen.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      runRetryDelay: 250,
      skipVersionCheck: true,
    });
    this.#worker.on('error', (error) => options.onError(error));
  }

  ready(): Promise<void> {
    return this.#worker.waitUntilReady();
  }

  /** Keeps a slot empty for work that runs outside any job. Returns the way to give it back. */
  borrowSlot(): () => void {
    this.#resize(1);
    return () => this.#resize(-1);
  }

  /** Takes no more jobs. Resolves when those in hand are done; never, while Redis is away. */
  close(): Promise<void> {
    return this.#worker.close();
  }

  #resize(by: number): void {
    this.#borrowed += by;
    this.#worker.concurrency = Math.max(1, this.#slots - this.#borrowed);
  }
}

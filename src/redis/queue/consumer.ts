import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Job, Worker as BullWorker } from 'bullmq';
import { ignore } from '../../base/errors.js';
import { newId } from '../../base/id.js';
import { withTimeout } from '../../base/timeout.js';
import type { Connection } from '../connection.js';
import { type JobData, loadBullMQ, parseJobId, queuePrefix } from './bullmq.js';
import { Completer } from './completer.js';

const { Worker } = loadBullMQ();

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
/** One idle worker is woken for a job. If it dies just then, the others look again this soon. */
const MAX_WAIT_SECONDS = 2;
/** The jobs of a burst start together, so the first waits while the others are fetched. */
const MAX_BURST = 32;
const MAX_ROUND_TRIPS = 4;

/**
 * Takes one pool's jobs, as many at a time as it has slots. BullMQ's own loop would not notice that a
 * borrowed slot has been given back.
 *
 * Each of BullMQ's scripts costs Redis about a tenth of a task, even if it finds nothing. So jobs are
 * counted before they are fetched.
 */
export class Consumer {
  readonly #worker: BullWorker;
  readonly #completer: Completer;
  /** One for each slot that holds a job. */
  readonly #serving = new Set<Promise<void>>();
  #borrowed = 0;
  #taking = true;
  #fetching?: Promise<void>;
  /** The latest, which is answered last. It holds no slot. */
  #completing?: Promise<void>;
  /** How many jobs the queue is thought to have. */
  #waiting = 1;

  constructor(private readonly options: ConsumerOptions) {
    const { connection, namespace, pool, lockDuration } = options;
    this.#worker = new Worker(pool, null, {
      connection,
      prefix: queuePrefix(namespace, pool),
      lockDuration,
      stalledInterval: Math.ceil(lockDuration / 2),
      // Deaths are counted on the task. Past this count BullMQ would fail the job unseen.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
      skipVersionCheck: true,
    });
    this.#completer = new Completer(connection, this.#worker);
    this.#worker.on('error', (error) => options.onError(error));
    this.#worker.startStalledCheckTimer().catch(options.onError);
    this.#fillSlots();
  }

  get taking(): boolean {
    return this.#taking;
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
    this.#taking = false;
    // The job of a hand-off would otherwise wake this worker, rather than one that is staying.
    this.#worker.getBackend().disconnectBlocking(false).catch(ignore);
  }

  /**
   * Follows `stopTaking`. A job that was fetched and not given back would wait for its lock to
   * expire. Returns even while Redis is away, when BullMQ's own graceful close would hang.
   */
  async close(): Promise<void> {
    const timeoutMs = this.options.connection.status === 'ready' ? CLOSE_TIMEOUT : 0;
    const served = Promise.resolve(this.#fetching)
      .then(() => Promise.all(this.#serving))
      .then(() => this.#completing);
    await withTimeout(timeoutMs, served);
    await withTimeout(timeoutMs / 2, this.#worker.close(true));
  }

  get #freeSlots(): number {
    return this.options.slots - this.#borrowed - this.#serving.size;
  }

  /** One fetch runs at a time, so an idle worker has one request waiting for a job. */
  #fillSlots(): void {
    if (!this.#taking || this.#fetching || this.#freeSlots <= 0) return;
    this.#fetching = this.#fetch()
      .catch((error: Error) => this.#backOff(error))
      .finally(() => {
        this.#fetching = undefined;
        this.#fillSlots();
      });
  }

  /** Starts together the jobs that are there, so that their claims share a script. */
  async #fetch(): Promise<void> {
    // Slots whose tasks end in one batch come free one after another, within a turn.
    await (this.#waiting === 0 ? this.#waitForJobs() : nextTurn());
    // A worker that has been woken must fetch a job, since that is what wakes the next worker.
    const room = Math.max(1, Math.min(this.#freeSlots, MAX_BURST));
    const jobs: Job[] = [];
    for (let trip = 0; trip < MAX_ROUND_TRIPS && this.#waiting > 0 && jobs.length < room; trip++)
      jobs.push(...(await this.#takeSome(Math.min(this.#waiting, room - jobs.length))));

    for (const job of jobs) {
      const serving: Promise<void> = this.#serve(job)
        .catch(this.options.onError)
        .finally(() => {
          this.#serving.delete(serving);
          this.#fillSlots();
        });
      this.#serving.add(serving);
    }
  }

  async #waitForJobs(): Promise<void> {
    const backend = this.#worker.getBackend();
    try {
      await backend.waitForJob(MAX_WAIT_SECONDS);
    } catch (error) {
      if (!this.#taking) return;
      await backend.reconnectBlocking();
      throw error;
    }
    this.#waiting = await this.#count();
  }

  /** New jobs have a priority. Those that were stalled or given back may be in the other list. */
  async #count(): Promise<number> {
    const { connection } = this.options;
    const [prioritized, others] = await Promise.all([
      connection.zcard(this.#worker.toKey('prioritized')),
      connection.llen(this.#worker.toKey('wait')),
    ]);
    return prioritized + others;
  }

  /** Counts again and fetches, in one round trip. A failure of one part loses no job of another. */
  async #takeSome(wanted: number): Promise<Job[]> {
    const failed = (error: Error): Promise<void> => this.#backOff(error);
    const [waiting, ...taken] = await Promise.all([
      this.#count().catch(failed),
      ...Array.from({ length: wanted }, () =>
        this.#worker.getNextJob(newId(), { block: false }).catch(failed),
      ),
    ]);
    const jobs = taken.filter((job) => job !== undefined);
    // A paused queue has jobs, but gives none.
    this.#waiting = jobs.length < wanted ? 0 : Math.max(0, (waiting ?? 0) - wanted);
    return jobs;
  }

  async #serve(job: Job): Promise<void> {
    const { lockDuration, handle, onError } = this.options;
    // A fetch that was under way has brought more.
    if (!this.#taking) return void (await job.moveToWait(job.token));
    const renew = (): void => void job.extendLock(job.token!, lockDuration).catch(onError);
    const renewing = setInterval(renew, lockDuration / 4).unref();
    await handle(job.name, parseJobId(job.id!));
    clearInterval(renewing);
    this.#completing = this.#completer.complete(job).catch(onError);
  }

  /** A refusal, as from a Redis that is full, would otherwise be repeated at once. */
  async #backOff(error: Error): Promise<void> {
    this.options.onError(error);
    await sleep(RETRY_DELAY);
  }
}

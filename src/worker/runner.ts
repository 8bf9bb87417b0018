import { withTimeout } from '../base/timeout.js';
import type { Faults } from '../process/faults.js';
import type { ProcessInfo } from '../redis/processes.js';
import type { JobData } from '../redis/queue/bullmq.js';
import { Consumer } from '../redis/queue/consumer.js';
import { Execution, type ExecutionDeps } from './execution.js';
import { Locks } from './locks.js';

/** Once the grace period is over, a tool has this long to stop, and Redis as long to record it. */
const STOP_TIMEOUT = 1000;

/** Takes a worker's jobs, starts an `Execution` for each, and counts the slots that they use. */
export class Runner {
  readonly locks: Locks;
  readonly #consumers = new Map<string, Consumer>();
  readonly #slotsUsed = new Map<string, number>();
  readonly #executions = new Map<Execution, Promise<void>>();

  constructor(
    private readonly deps: ExecutionDeps,
    private readonly poolNames: string[],
    private readonly faults: Faults,
  ) {
    this.locks = new Locks(deps.attempts, deps.settings.lockDuration, deps.log, faults);
  }

  async start(): Promise<void> {
    const { attempts, settings } = this.deps;
    for (const pool of this.poolNames) {
      const consumer = new Consumer({
        connection: attempts.namespace.connection,
        pool,
        namespace: settings.namespace,
        slots: settings.concurrency,
        lockDuration: settings.lockDuration,
        handle: (tool, job) => new Promise((endJob) => this.#execute(pool, tool, job, endJob)),
        onError: (err) => this.faults.report(err, `wait for jobs of the pool ${pool}`),
      });
      this.#consumers.set(pool, consumer);
    }
    await Promise.all([...this.#consumers.values()].map((consumer) => consumer.ready()));
  }

  /** The pools that it is taking jobs from. */
  pools(): ProcessInfo['pools'] {
    const load = [...this.#consumers].map(([pool, consumer]) => {
      const slots = consumer.taking ? this.deps.settings.concurrency : 0;
      return [pool, { slots, used: this.#slotsUsed.get(pool) ?? 0 }];
    });
    return Object.fromEntries(load) as ProcessInfo['pools'];
  }

  /** Hands resumable tasks on at once, and gives the others until `graceOver` to finish. */
  async drain(graceOver: Promise<unknown>): Promise<void> {
    for (const consumer of this.#consumers.values()) consumer.stopTaking();
    for (const execution of this.#executions.keys()) execution.handOff();
    const idle = Promise.all(this.#executions.values());
    await Promise.race([idle, graceOver]);

    for (const execution of this.#executions.keys()) execution.shutDown(STOP_TIMEOUT);
    // While Redis is away nothing can be recorded, and the locks will expire as after a crash.
    const connected = this.deps.attempts.namespace.connection.status === 'ready';
    await withTimeout(connected ? 2 * STOP_TIMEOUT : 0, idle);
    this.locks.close();
    await Promise.all([...this.#consumers.values()].map((consumer) => consumer.close()));
  }

  /**
   * A job holds a slot until `endJob` is called. The lock is the task's and not the job's, so a
   * tool that waits for a person ends its job early. When it goes on, it borrows a slot.
   */
  #execute(pool: string, tool: string, job: JobData, endJob: () => void): void {
    let release: (() => void) | undefined;
    const useSlot = (use: boolean, slot?: () => void): void => {
      if (use === (release !== undefined)) return;
      this.#slotsUsed.set(pool, (this.#slotsUsed.get(pool) ?? 0) + (use ? 1 : -1));
      release?.();
      release = use ? (slot ?? this.#consumers.get(pool)!.borrowSlot()) : undefined;
    };
    useSlot(true, endJob);

    const execution: Execution = new Execution(tool, job, this.deps, (waiting) => {
      if (this.#executions.has(execution)) useSlot(!waiting);
    });
    // Added before the claim, so that a cancel which overtakes the claim's reply is not missed.
    this.locks.add(execution);
    const running = execution
      .run()
      // The lock then expires, and the reconciler treats the task as it would after a crash.
      .catch((err: unknown) =>
        this.deps.log.error(
          { err, taskId: job.taskId },
          'The worker failed while handling the task',
        ),
      )
      .finally(() => {
        this.locks.remove(execution);
        this.#executions.delete(execution);
        useSlot(false);
      });
    this.#executions.set(execution, running);
  }
}

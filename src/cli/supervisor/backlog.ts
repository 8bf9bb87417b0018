import { existsSync } from 'node:fs';
import { ignore } from '../../base/errors.js';
import type { Keyring } from '../../base/secret/keyring.js';
import type { Namespace } from '../../redis/namespace.js';
import { Processes } from '../../redis/processes.js';
import { Queues } from '../../redis/queue/queues.js';
import { TaskIndex } from '../../redis/task-index.js';
import { TaskRecords } from '../../redis/tasks.js';
import { LIVE_STAGES } from '../../task/filter.js';
import type { TaskRecord } from '../../task/record.js';
import { startMarker } from '../paths.js';
import { configurationOf, poolIn, sameProject } from './configuration.js';
import { type Adoption, hasSupervisor } from './socket.js';

const SCAN_BATCH = 200;

/**
 * The unfinished tasks that one configuration's workers are for: those in its pools, and those
 * that it has adopted.
 *
 * A task loses its configuration if its supervisor is killed and its host comes back with, say, a
 * new key. It is adopted when a host of the same project asks for it by id, and its descendants with
 * it. A task in a shared pool does not say what made it, so knowing its id is the only evidence.
 */
export class Backlog {
  /** For each adopted task, the pool that runs it here. */
  readonly #adopted = new Map<string, string>();
  readonly #records: TaskRecords;
  readonly #processes: Processes;
  readonly #queues: Queues;

  constructor(
    private readonly configuration: string,
    private readonly dataDir: string,
    private readonly namespace: Namespace,
    keyring: Keyring,
  ) {
    this.#records = new TaskRecords(namespace, keyring);
    this.#processes = new Processes(namespace, 0);
    this.#queues = new Queues(namespace.connection, namespace.name);
  }

  adopt({ taskId, pool }: Adoption): void {
    this.#adopted.set(taskId, pool);
  }

  /** A record keeps its pool, so each time that an adopted task is queued it needs a job here. */
  async enqueueAdopted(): Promise<void> {
    for (const [taskId, pool] of this.#adopted) {
      const [task] = await this.#records.readMany([taskId]);
      if (!task || task.state === 'done' || !(await this.#mayAdopt(task))) {
        this.#adopted.delete(taskId);
        continue;
      }
      if (task.children?.live) await this.#adoptChildren(taskId);
      if (task.state === 'queued' && !(await this.#isServed(task.pool))) {
        const { generation, tool } = task;
        await this.#queues.add({ taskId, generation, tool, pool, priority: 1 }).catch(ignore);
      }
    }
  }

  /**
   * A cursor means nothing to a Redis that has restarted, but never reaches one: from the first
   * command to the last, one is always under way, and a lost connection fails it. So the connection
   * must have the offline mode `fail`, and nothing but commands may be awaited in the loop.
   */
  async isEmpty(): Promise<boolean> {
    if (this.#adopted.size > 0) return false;
    const { namespace } = this;
    let cursor = '0';
    do {
      const [next, scored] = await namespace.command((redis) =>
        redis.zscan(namespace.key('task-timers'), cursor, 'COUNT', SCAN_BATCH),
      );
      const tasks = await this.#records.readMany(scored.filter((_, at) => at % 2 === 0));
      if (tasks.some(({ pool }) => configurationOf(pool) === this.configuration)) return false;
      cursor = next;
    } while (cursor !== '0');
    return true;
  }

  /** The rest of a map starts in the pool that it was begun in, so this is done each time too. */
  async #adoptChildren(parent: string): Promise<void> {
    const index = new TaskIndex(this.namespace);
    let before: string | undefined;
    do {
      const live = await index.page({ parent, stages: LIVE_STAGES }, { size: SCAN_BATCH, before });
      const unseen = live.ids.filter((id) => !this.#adopted.has(id));
      for (const child of await this.#records.readMany(unseen)) {
        const pool = poolIn(this.configuration, child.pool);
        if (pool !== child.pool) this.adopt({ taskId: child.id, pool });
      }
      before = live.next;
    } while (before);
  }

  async #mayAdopt({ pool }: TaskRecord): Promise<boolean> {
    const maker = configurationOf(pool);
    if (!maker) return !existsSync(startMarker(this.dataDir));
    if (!sameProject(maker, this.configuration)) return false;
    return !(await hasSupervisor(this.dataDir, maker));
  }

  /** Workers that were killed stay listed for a few seconds, so this is asked each time. */
  async #isServed(pool: string): Promise<boolean> {
    await this.#processes.refresh();
    return this.#processes.serves(pool);
  }
}

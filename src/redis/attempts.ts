import { setTimeout as sleep } from 'node:timers/promises';
import type { Keyring } from '../base/secret/keyring.js';
import type { Stop } from '../task/attempt.js';
import type { RateLimit } from '../task/limits.js';
import { Claim, type Fence, type Grant } from './claim.js';
import type { Namespace } from './namespace.js';
import { PagedReader } from './paged-reader.js';
import { TaskSeal } from './sealing.js';

export interface ClaimOptions {
  worker: string;
  lockDuration: number;
  /** How many replicas must know of the claim before the tool may start. By default one, if any. */
  replicas?: number;
  hasTool: boolean;
  /** What this worker's definition of the tool says. */
  resumable: boolean;
  maxRunning?: number;
  maxRunningPerOwner?: number;
  rateLimit?: RateLimit;
}

/** By lock token: why to stop, or the version of a task that has had waits. */
export type LockStates = Record<string, Stop | number | undefined>;

const RETRY_DELAY = 250;
const HEARTBEAT_PAGE = 200;

/** Takes and renews a worker's locks. */
export class Attempts {
  readonly #keyIds: Record<string, true>;
  readonly #reader: PagedReader;

  constructor(
    readonly namespace: Namespace,
    private readonly keyring: Keyring,
  ) {
    this.#reader = new PagedReader(namespace);
    this.#keyIds = Object.fromEntries(keyring.ids.map((id) => [id, true]));
  }

  /**
   * `undefined` if there is nothing to do now: the job is stale, or the task must wait. While too
   * few replicas answer, `willStart` is asked whether the claim is still worth waiting for them.
   */
  async claim(
    fence: Fence,
    options: ClaimOptions,
    willStart = (): boolean => true,
  ): Promise<Claim | undefined> {
    const args = { fence, options, keyIds: this.#keyIds };
    const { namespace } = this;
    const grant = await namespace.untilAnswered(() =>
      namespace.runThen('claim', args, undefined, (queueWait: number, fields): Grant => ({
        queueWait,
        fields,
      })),
    );
    if (grant.fields.size === 0) return;
    if (
      namespace.needsReplicas(options.replicas) &&
      !(await this.#replicated(options.replicas, fence, willStart))
    )
      return;
    return new Claim(
      this.namespace,
      this.#reader,
      new TaskSeal(this.keyring, fence.taskId),
      fence,
      grant,
    );
  }

  async heartbeat(fences: Fence[]): Promise<LockStates> {
    const states: LockStates = {};
    for (let at = 0; at < fences.length; at += HEARTBEAT_PAGE) {
      const page = { fences: fences.slice(at, at + HEARTBEAT_PAGE) };
      Object.assign(states, await this.namespace.run<LockStates>('heartbeat', page));
    }
    return states;
  }

  /** Waits for the replicas for as long as the lock is held. A failover may take the lock away. */
  async #replicated(
    replicas: number | undefined,
    fence: Fence,
    willStart: () => boolean,
  ): Promise<boolean> {
    for (;;) {
      const enough = await this.namespace.replicated(replicas);
      const stops = await this.namespace.runWithRetry<LockStates>('heartbeat', {
        fences: [fence],
      });
      if (stops[fence.token] === 'lock_lost') return false;
      if (enough || !willStart()) return true;
      await sleep(RETRY_DELAY, undefined, { ref: false });
    }
  }
}

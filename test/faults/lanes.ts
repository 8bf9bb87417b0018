import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { deployProcesses, type ProcessDeployment } from '../support/deployment.js';
import { expectSettled } from '../support/invariants.js';
import type { Env } from '../support/process.js';
import { Wire2026 } from '../support/wire.js';
import { Link } from '../support/link.js';

/** Short, since tests wait for locks to lapse, but long enough for a loaded machine to renew. */
export const LOCK = { LONGHAUL_LOCK_DURATION: '3s' };

/** A pool for one test alone: it can kill its workers while others share its Redis and front end. */
export class Lane {
  readonly client: Wire2026;

  constructor(
    readonly longhaul: ProcessDeployment,
    readonly pool: string,
  ) {
    this.client = new Wire2026(longhaul.frontEnds[0]!.url);
  }

  addWorker(env: Env = {}) {
    return this.longhaul.addWorker({ LONGHAUL_POOL: this.pool, ...env });
  }

  /** A worker whose way to Redis the test controls. */
  async addLinkedWorker(env: Env = {}) {
    const link = await Link.to(this.longhaul.redis);
    return { link, worker: await this.addWorker({ REDIS_URL: link.url, ...env }) };
  }

  create(tool: string, steps: object[] = [], cleanup: object[] = []) {
    return this.client.create(`${this.pool}.${tool}`, { steps, cleanup });
  }

  /** Creates a task, and waits until it has done these steps and stands before those. */
  async start(tool: string, done: object[], rest: object[]) {
    const taskId = await this.create(tool, [...done, { note: 'midway' }, ...rest]);
    await this.longhaul.effect(taskId, 'midway');
    return taskId;
  }

  /** A key of the pool's BullMQ queue. */
  queueKey(name: string) {
    return `{longhaul:${this.pool}}:${this.pool}:${name}`;
  }
}

/** One Redis and front end for a test file, which must be left settled. Gives out `count` lanes. */
export function useLanes(count: number): () => Lane {
  const pools = Array.from({ length: count }, (_, index) => `lane${index}`);
  let longhaul: ProcessDeployment;
  beforeAll(async () => {
    const tools = join(import.meta.dirname, 'tools.ts');
    const env = { ...LOCK, LONGHAUL_TOOLS: tools, TEST_LANES: pools.join(',') };
    longhaul = await deployProcesses({ workers: 0, env });
  });
  afterAll(async () => {
    // Any worker of a pool clears away the jobs that its dead ones left.
    await longhaul.addWorker();
    await expectAllSettled(longhaul);
    await longhaul.close();
  });
  return () => new Lane(longhaul, pools.shift()!);
}

export async function expectAllSettled(longhaul: ProcessDeployment) {
  await expectSettled(longhaul, await longhaul.taskIds());
}

/** Waits until the task owes nothing more, and checks its outcome and how often its tool began. */
export async function expectDone(
  longhaul: ProcessDeployment,
  taskId: string,
  outcome: string,
  starts: number,
) {
  const record = await longhaul.reaches(taskId, 'done');
  const found = { outcome: record.outcome, starts: longhaul.effects(taskId, 'started').length };
  expect(found).toEqual({ outcome, starts });
}

export const textOf = (task: any): string => task.result.content[0].text;

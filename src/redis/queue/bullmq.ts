import { createRequire } from 'node:module';
import type * as BullMQ from 'bullmq';

/**
 * Loaded on first use, which `stdio` reaches only after it has answered its host. To `import` it,
 * Node would first parse its many CommonJS files for their exports' names, which takes longer than
 * loading them does.
 */
export function loadBullMQ(): typeof BullMQ {
  return createRequire(import.meta.url)('bullmq') as typeof BullMQ;
}

/** All that a job carries, in its id. The task's record is the truth; the job only wakes a worker. */
export interface JobData {
  taskId: string;
  generation: number;
}

/** The same for the same generation, so that adding a job twice adds it once. */
export function jobId({ taskId, generation }: JobData): string {
  return `${taskId}-${generation}`;
}

export function parseJobId(id: string): JobData {
  const [taskId = '', generation] = id.split('-');
  return { taskId, generation: Number(generation) };
}

/** Each pool's queue has a hash tag of its own, so that a cluster can spread them. */
export function queuePrefix(namespace: string, pool: string): string {
  return `{${namespace}:${pool}}`;
}

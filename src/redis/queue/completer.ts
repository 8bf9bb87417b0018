import type { Job, Worker } from 'bullmq';
import { Batcher } from '../batcher.js';
import type { Connection } from '../connection.js';

/** ARGV has the queue's prefix, and then each job's id and token. */
const SCRIPT = `#!lua flags=allow-oom
local held = {}
for at = 2, #ARGV, 2 do
  local job = ARGV[1] .. ARGV[at]
  held[at / 2] = redis.call('GET', job .. ':lock') == ARGV[at + 1] and 1 or 0
  if held[at / 2] == 1 then
    redis.call('DEL', job, job .. ':lock')
    redis.call('LREM', KEYS[1], -1, ARGV[at])
  end
end
return held`;

/**
 * Takes finished jobs out of their queue, many in one script. BullMQ's `moveToCompleted` takes one at a
 * time, and costs Redis a tenth of a task to look for parents, results and events that no job here has.
 */
export class Completer {
  readonly #batcher: Batcher<Job, number>;

  constructor(connection: Connection, queue: Worker) {
    this.#batcher = new Batcher((jobs) => {
      const args = jobs.flatMap(({ id, token }) => [id!, token!]);
      const reply = connection.eval(SCRIPT, 1, queue.toKey('active'), queue.toKey(''), ...args);
      return reply as Promise<number[]>;
    });
  }

  /** A job whose lock has expired is left to BullMQ, which delivers it again. */
  async complete(job: Job): Promise<void> {
    if (!(await this.#batcher.add(job, 0))) throw new Error(`Missing lock for job ${job.id}.`);
  }
}

import { setTimeout as sleep } from 'node:timers/promises';
import type { WireError } from '../support/wire.js';
import { answerTo } from './calls.js';
import { isLive, type Path, type Sighting } from './paths.js';
import type { Call } from './plan.js';

/** All that a client knows of one call. */
export interface Story {
  call: Call;
  params: object;
  /** Set once the creation has been acknowledged with an id. */
  taskId?: string;
  acceptedAt?: number;
  /** The limit for which a request was refused, if one was. */
  refusal?: string;
  /** In order. `missing` is the server saying that there is no such task. */
  sightings: Sighting[];
  /** How many sightings there had been when a cancel was acknowledged. */
  cancelledAt?: number;
  /** Requests that failed, and were made again. */
  retries: number;
  /** Why the last of those failed. */
  failure?: string;
}

const RETRY_DELAY = 250;

/** Makes the call and follows it to its end, as a patient client would, until `signal` fires. */
export async function pursue(story: Story, path: Path, signal: AbortSignal) {
  const { call, params, sightings } = story;
  const created = await insist(story, signal, () => path.create(params));
  story.acceptedAt = Date.now();
  sightings.push(created);
  const { taskId } = created;
  if (!taskId) return;
  story.taskId = taskId;

  const cancel = async (after: number) => {
    await sleep(after);
    await insist(story, signal, () => path.cancel(taskId));
    story.cancelledAt = sightings.length;
  };
  const follow = async () => {
    while (isLive(sightings.at(-1)!)) await look(story, path, signal);
  };
  await Promise.all([follow(), call.cancelAfter === undefined || cancel(call.cancelAfter)]);
  await look(story, path, signal);
}

export async function look(story: Story, path: Path, signal: AbortSignal) {
  const seen = await insist(story, signal, () =>
    path.follow(story.taskId!, answerTo(story.call)).catch((error) => {
      if (error.code === -32602) return { state: 'missing' };
      throw error;
    }),
  );
  story.sightings.push(seen);
}

async function insist<T>(story: Story, signal: AbortSignal, request: () => Promise<T>): Promise<T> {
  for (;;) {
    signal.throwIfAborted();
    try {
      return await request();
    } catch (error) {
      story.retries++;
      story.failure = String(error);
      story.refusal ??= (error as WireError).data?.reason?.match(
        /^(max_.*|redis_memory|rate_limit)$/,
      )?.[0];
      await sleep(RETRY_DELAY);
    }
  }
}

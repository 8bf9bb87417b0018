import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { ignore, messageOf } from '../base/errors.js';
import { newId } from '../base/id.js';
import { withTimeout } from '../base/timeout.js';
import type { BlobAddress, BlobStore } from '../files/blobs/blob-store.js';
import { markedId, markOf, readStoreMark } from '../files/store-mark.js';
import type { Namespace } from '../redis/namespace.js';
import type { Subscriber } from '../redis/subscriber.js';

// Equal settings do not make a shared store: two machines each have a /data. So `doctor` writes a
// file, and every running process says whether it can read that file and write one of its own.

export interface ProbeDeps {
  namespace: Namespace;
  subscriber: Subscriber;
  store: BlobStore;
}

export interface ProbeReply {
  member: string;
  sees: boolean;
  /** Why it cannot write, if it cannot. */
  problem?: string;
}

const CHANNEL = 'probe';

/** Has this process answer every probe from now on. */
export async function answerProbes(
  { namespace, subscriber, store }: ProbeDeps,
  member: string,
): Promise<void> {
  async function answer(message: string): Promise<void> {
    const probe = JSON.parse(message) as BlobAddress;
    const sees = await holds(store, probe).catch(() => false);
    const problem = await withProbe(store, markOf(probe.file), () => undefined).catch(messageOf);
    const reply = JSON.stringify({ member, sees, problem } satisfies ProbeReply);
    await namespace.command((redis) => redis.publish(namespace.key(CHANNEL, probe.file), reply));
  }
  await subscriber.listen(namespace.key(CHANNEL), {
    // A lost probe or reply shows as a process that did not answer.
    message: (message) => void answer(message).catch(ignore),
    gap() {},
  });
}

/** The replies that came within `timeoutMs`, by member. Throws if this process cannot write. */
export async function probeStore(
  { namespace, subscriber, store }: ProbeDeps,
  members: string[],
  timeoutMs: number,
): Promise<Map<string, ProbeReply>> {
  const mark = (await readStoreMark(namespace)) ?? markOf(newId());
  return withProbe(store, mark, async (probe) => {
    const replies = new Map<string, ProbeReply>();
    if (members.length === 0) return replies;
    let onAll: () => void;
    const all = new Promise<void>((resolve) => (onAll = resolve));
    const stop = await subscriber.listen(namespace.key(CHANNEL, probe.file), {
      message(message) {
        const reply = JSON.parse(message) as ProbeReply;
        replies.set(reply.member, reply);
        if (members.every((member) => replies.has(member))) onAll();
      },
      gap() {},
    });
    await namespace.command((redis) =>
      redis.publish(namespace.key(CHANNEL), JSON.stringify(probe)),
    );
    await withTimeout(timeoutMs, all);
    stop();
    return replies;
  });
}

/** A probe is a file that holds its own id. If a crash leaves one, it is swept as an orphan. */
async function withProbe<T>(
  store: BlobStore,
  mark: string,
  use: (probe: BlobAddress) => T | Promise<T>,
): Promise<T> {
  const file = markedId(mark);
  try {
    const size = file.length;
    const partial = await store.begin(file, { size, maxSize: size, confirm: async () => {} });
    await partial.write(Readable.from([Buffer.from(file)]), 0);
    return await use({ file, blob: (await partial.finish()).blob });
  } finally {
    await store.remove(file);
  }
}

async function holds(store: BlobStore, probe: BlobAddress): Promise<boolean> {
  const content = await store.read(probe, { start: 0, end: probe.file.length });
  return content !== undefined && (await text(content)) === probe.file;
}

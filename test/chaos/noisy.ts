import { setTimeout as sleep } from 'node:timers/promises';
import { startReceiver } from '../support/receiver.js';
import { Wire2026 } from '../support/wire.js';

const PAUSE = 200;
const BALLAST = 'x'.repeat(100_000);

/**
 * An owner that takes all it can: every slot, with long resumable work; its tasks and its room in
 * Redis; maps whose children throw; streams that it hangs up on; and webhooks that never answer.
 */
export async function startNoise(url: string, token: string, slots: number) {
  const client = new Wire2026(url, { token });
  const receiver = await startReceiver(() => new Promise(() => {}));
  const stopping = new AbortController();
  const refusals = new Set<string>();
  const streams: { abort(): void }[] = [];
  let [holders, webhooks] = [0, 0];
  let ballast: string[] = [];

  const noting = (error: any) => void (error.data?.reason && refusals.add(error.data.reason));
  const some = (count: number, work: () => Promise<unknown>) =>
    Promise.all(Array.from({ length: count }, () => work().catch(noting)));
  const later = { _meta: { 'longhaul/startAt': new Date(Date.now() + 86_400_000).toISOString() } };
  const fill = async (text: string) => ballast.push(await client.create('noise', { text }, later));
  const hold = () =>
    some(Math.min(20, slots + 20 - holders), async () => (await client.create('noise'), holders++));
  const listen = async () => {
    const stream = await client.start('events/stream', { name: 'task.ended' });
    streams.push(stream);
    stream.result().catch(noting);
  };
  const subscribe = () => {
    const delivery = { url: `${receiver.url}?${webhooks++}` };
    return receiver.subscribe(client, 'task.ended', { delivery });
  };

  async function round(number: number) {
    await Promise.all([hold(), some(20, listen), some(3, subscribe)]);
    // In turn, it comes to its limit of bytes and of tasks. Then it frees both, and fans out.
    if (number % 50 < 49)
      return void (await some(10, () => fill(number % 100 < 50 ? BALLAST : '')));
    const ids = ballast;
    ballast = [];
    await Promise.all(ids.map((id) => client.cancel(id).catch(noting)));
    for (const stream of streams.splice(0)) stream.abort();
    await some(1, () => client.create('noise', { children: 200 }));
  }

  while (holders < slots) await hold();
  const running = (async () => {
    for (let number = 0; !stopping.signal.aborted; number++)
      await Promise.race([Promise.all([round(number), sleep(PAUSE)]), sleep(10 * PAUSE)]);
  })();

  return {
    /** Cancels all that it has left, and gives the limits that it came to. */
    async stop() {
      stopping.abort();
      await running;
      for (const stream of streams) stream.abort();
      for (let live = 1; live > 0;) {
        const { tasks } = (await client.call('list_tasks', { status: 'working' }))
          .structuredContent;
        await Promise.all(tasks.map(({ taskId }: any) => client.cancel(taskId)));
        live = tasks.length;
      }
      await receiver[Symbol.asyncDispose]();
      return [...refusals].toSorted();
    },
  };
}

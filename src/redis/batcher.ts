/** Redis does nothing else while a script runs, so a batch stays small. */
const MAX_CALLS = 64;
const MAX_BYTES = 256 * 1024;

interface Batch<Call, Reply> {
  calls: Call[];
  bytes: number;
  replies: Promise<Reply[]>;
}

/** Sends the calls that are made in one turn of the event loop together. None waits any longer. */
export class Batcher<Call, Reply> {
  #open?: Batch<Call, Reply>;

  /** `send` gives a reply for each call, in order. */
  constructor(private readonly send: (calls: Call[]) => Promise<Reply[]>) {}

  async add(call: Call, bytes: number): Promise<Reply> {
    const batch = (this.#open ??= this.#begin());
    const at = batch.calls.push(call) - 1;
    batch.bytes += bytes;
    if (batch.calls.length === MAX_CALLS || batch.bytes > MAX_BYTES) this.#open = undefined;
    return (await batch.replies)[at]!;
  }

  #begin(): Batch<Call, Reply> {
    const calls: Call[] = [];
    const replies = new Promise(setImmediate).then(() => {
      if (this.#open?.calls === calls) this.#open = undefined;
      return this.send(calls);
    });
    return { calls, bytes: 0, replies };
  }
}

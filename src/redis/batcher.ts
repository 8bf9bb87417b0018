/** Redis does nothing else while a script runs, so a batch stays small. */
const MAX_CALLS = 64;
const MAX_BYTES = 256 * 1024;
/** How long a batch waits for the one before it, so that a slow or distant Redis costs no more. */
const MAX_WAIT = 2;

interface Batch<Call, Reply> {
  calls: Call[];
  bytes: number;
  replies: Promise<Reply[]>;
  send(this: void): void;
}

/**
 * Sends calls together, as a database groups its commits. Those that are made while a batch is under
 * way go in the next, so batches grow with the load, and a lone call waits for nothing.
 */
export class Batcher<Call, Reply> {
  #open?: Batch<Call, Reply>;
  #underWay = 0;

  /** `send` gives a reply for each call, in order. */
  constructor(private readonly send: (calls: Call[]) => Promise<Reply[]>) {}

  async add(call: Call, bytes: number): Promise<Reply> {
    const batch = (this.#open ??= this.#begin());
    const at = batch.calls.push(call) - 1;
    if (batch.calls.length === MAX_CALLS || (batch.bytes += bytes) > MAX_BYTES) batch.send();
    return (await batch.replies)[at]!;
  }

  #begin(): Batch<Call, Reply> {
    const calls: Call[] = [];
    let send!: () => void;
    const replies = new Promise<Reply[]>((resolve) => {
      send = () => {
        if (this.#open?.calls !== calls) return;
        this.#open = undefined;
        this.#underWay++;
        clearTimeout(timer);
        resolve(this.send(calls).finally(() => this.#onAnswered()));
      };
    });
    const timer = this.#underWay > 0 ? setTimeout(send, MAX_WAIT) : void setImmediate(send);
    return { calls, bytes: 0, replies, send };
  }

  #onAnswered(): void {
    if (--this.#underWay === 0 && this.#open) setImmediate(this.#open.send);
  }
}

import { ignore } from '../../../../src/base/errors.js';
import { bytesIn, gapsIn, type Ranges, withRange } from '../../../../src/files/blobs/ranges.js';
import { bodyOf } from '../../../../src/files/blobs/s3/client.js';
import type { Multipart, Part } from '../../../../src/files/blobs/s3/multipart.js';
import { PARTS_AT_ONCE, rangeOfPart } from '../../../../src/files/blobs/s3/protocol.js';
import type { ByteRange } from '../../../../src/index.js';
import { TransientError } from '../../failures.js';
import type { Entry, WriteOptions, Writer } from '../backend.js';
import { PartHash } from './part-hash.js';

const MiB = 1024 * 1024;
/** The memory that a worker's open writers share. Each may have one part, however many there are. */
const MEMORY = 48 * MiB;
/** A larger part, of a file of over 300 GiB, is sent as it comes and so has no Content-MD5. */
export const MAX_BUFFERED = 32 * MiB;
let openWriters = 0;

export interface SavedUpload {
  id: string;
  partSize: number;
  /** Saved only because a changed checkpoint counts as progress. */
  sent?: number;
  /** The state of the hashes after this many parts, and a fingerprint of those. */
  hashed?: { parts: number; state: string[]; fingerprint: string };
}

/** How the object is created: in one request if there is no `upload`, and otherwise from its parts. */
export interface Completion {
  upload?: Multipart;
  publish(checksums: string[], size: number, whole?: Buffer): Promise<Entry>;
}

/** Writes an object to its own key. Each part is held in memory until it has been hashed and sent. */
export class S3Writer implements Writer {
  written: Ranges = [];
  readonly #held = new Map<number, Buffer>();
  readonly #spare: Buffer[] = [];
  readonly #sending = new Map<number, Promise<void>>();
  /** What an earlier attempt sent, which need not be sent again if it comes the same. */
  #listed = new Map<number, Part>();
  #hash!: PartHash;
  #hashed = 0;
  #lastHashed: SavedUpload['hashed'];
  #failure?: { error: unknown };

  private constructor(
    private readonly completion: Completion,
    private readonly partSize: number,
    private readonly options: WriteOptions,
    private readonly signal: AbortSignal,
  ) {}

  /** With `saved`, it goes on from the parts that S3 lists. */
  static async open(
    completion: Completion,
    partSize: number,
    options: WriteOptions,
    signal: AbortSignal,
    saved?: SavedUpload & { listed: Map<number, Part> },
  ): Promise<S3Writer> {
    const { algorithms, source } = options;
    const writer = new S3Writer(completion, partSize, options, signal);
    const resumable = !!completion.upload && algorithms.length > 0 && partSize <= MAX_BUFFERED;
    const resumed = saved && (await writer.#resume(saved));
    writer.#hash = resumed ?? (await PartHash.start(algorithms, source.size, resumable));
    openWriters++;
    return writer;
  }

  get window(): { pieces: number; size: number } {
    if (this.partSize <= MAX_BUFFERED)
      return { pieces: Math.min(this.#share, PARTS_AT_ONCE), size: this.partSize };
    return { pieces: this.options.algorithms.length > 0 ? 1 : PARTS_AT_ONCE, size: this.partSize };
  }

  get rereads(): boolean {
    return this.options.algorithms.length > 0 && !this.#lastHashed;
  }

  async write(chunks: AsyncIterable<Uint8Array>, at: number): Promise<void> {
    this.#throwIfFailed();
    if (this.partSize > MAX_BUFFERED) return this.#stream(chunks, at);
    for await (const chunk of chunks) {
      for (let rest = chunk; rest.length > 0;) {
        const number = Math.floor(at / this.partSize) + 1;
        const range = this.#rangeOf(number);
        const buffer = this.#held.get(number) ?? (await this.#hold(number));
        const taken = rest.subarray(0, range.end - at);
        buffer.set(taken, at - range.start);
        this.written = withRange(this.written, { start: at, end: at + taken.length });
        [at, rest] = [at + taken.length, rest.subarray(taken.length)];
        if (at === range.end) this.#onWhole(number);
      }
    }
  }

  async save(): Promise<SavedUpload | undefined> {
    const { upload } = this.completion;
    const [parts, state] = [this.#hashed, this.#hash.save()];
    await Promise.all(this.#sending.values());
    if (!upload) return undefined;
    const sent = [...upload.parts.keys()].filter((number) => number <= parts).length === parts;
    const hashed =
      state && sent ? { parts, state, fingerprint: upload.fingerprint(parts) } : undefined;
    this.#lastHashed = hashed ?? (state && this.#lastHashed);
    return {
      id: upload.id,
      partSize: this.partSize,
      sent: upload.parts.size,
      hashed: this.#lastHashed,
    };
  }

  async commit(): Promise<Entry> {
    const size = bytesIn(this.written);
    const last = Math.max(1, Math.ceil(size / this.partSize));
    if (size === 0) this.#held.set(1, Buffer.alloc(0));
    // Of a file whose size was not known, the last part is whole only now.
    if (this.#held.has(last) && size < this.#rangeOf(last).end) {
      this.#held.set(last, this.#held.get(last)!.subarray(0, size % this.partSize));
      this.#onWhole(last);
    }
    await Promise.all(this.#sending.values());
    this.#throwIfFailed();
    const whole = this.completion.upload ? undefined : this.#held.get(1);
    return this.completion.publish(this.#hash.digest(), size, whole);
  }

  async close(): Promise<void> {
    await Promise.all(this.#sending.values());
    openWriters--;
  }

  get #share(): number {
    return Math.max(1, Math.floor(MEMORY / this.partSize / openWriters));
  }

  /** Takes over the parts that need not be hashed again. */
  async #resume({
    listed,
    hashed,
  }: SavedUpload & { listed: Map<number, Part> }): Promise<PartHash | undefined> {
    const { algorithms } = this.options;
    const upload = this.completion.upload!;
    this.#listed = listed;
    const last = algorithms.length === 0 ? Infinity : (hashed?.parts ?? 0);
    for (const [number, part] of listed) {
      const { start, end } = this.#rangeOf(number);
      if (number <= last && part.size === end - start) upload.parts.set(number, part);
    }
    const intact = hashed?.fingerprint === upload.fingerprint();
    const hash = intact ? await PartHash.resume(algorithms, hashed.state) : undefined;
    if (hash) [this.#hashed, this.#lastHashed] = [last, hashed];
    else if (algorithms.length > 0) upload.parts.clear();
    for (const number of upload.parts.keys())
      this.written = withRange(this.written, this.#rangeOf(number));
    return hash;
  }

  /** It waits only for parts to be sent, never for other writes, which may be waiting for it. */
  async #hold(number: number): Promise<Buffer> {
    while (
      this.#sending.size >= PARTS_AT_ONCE ||
      (this.#held.size >= this.#share && this.#sending.size > 0)
    )
      await Promise.race(this.#sending.values());
    this.#throwIfFailed();
    const { start, end } = this.#rangeOf(number);
    const buffer = (this.#spare.pop() ?? Buffer.allocUnsafeSlow(end - start)).subarray(
      0,
      end - start,
    );
    this.#held.set(number, buffer);
    return buffer;
  }

  #onWhole(number: number): void {
    const { upload } = this.completion;
    const whole = (one: number): boolean =>
      one === number ||
      (this.#held.has(one) && gapsIn(this.written, this.#rangeOf(one)).length === 0);
    if (upload) {
      const body = bodyOf(this.#held.get(number)!, this.options.pace);
      const listed = this.#listed.get(number);
      if (listed?.etag.includes(Buffer.from(body.md5!, 'base64').toString('hex')))
        upload.parts.set(number, listed);
      else this.#inBackground(number, upload.send(number, body, this.signal));
    }
    while (this.options.algorithms.length > 0 && whole(this.#hashed + 1))
      this.#hash.update(this.#held.get(++this.#hashed)!);
    this.#release();
  }

  #inBackground(number: number, sending: Promise<void>): void {
    const sent = sending.catch((error: unknown) => void (this.#failure ??= { error }));
    this.#sending.set(
      number,
      sent.then(() => {
        this.#sending.delete(number);
        this.#release();
      }),
    );
  }

  #release(): void {
    for (const [number, buffer] of this.#held) {
      const hashed = number <= this.#hashed || this.options.algorithms.length === 0;
      if (!hashed || !this.completion.upload?.parts.has(number)) continue;
      this.#held.delete(number);
      if (buffer.length === this.partSize && this.#held.size + this.#spare.length < this.#share)
        this.#spare.push(buffer);
    }
  }

  /** Sends whole parts. If one fails, the hashes are past it, and this attempt cannot go on. */
  async #stream(chunks: AsyncIterable<Uint8Array>, at: number): Promise<void> {
    const [source, hash] = [chunks[Symbol.asyncIterator](), this.#hash];
    let rest: Uint8Array = new Uint8Array();
    async function hasMore(): Promise<boolean> {
      while (rest.length === 0) {
        const next = await source.next();
        if (next.done) return false;
        rest = next.value;
      }
      return true;
    }
    async function* take(left: number): AsyncGenerator<Uint8Array> {
      while (left > 0) {
        if (!(await hasMore()))
          throw new TransientError('connection_lost', 'The source sent less than a whole part.');
        const block = rest.subarray(0, left);
        [rest, left] = [rest.subarray(block.length), left - block.length];
        hash.update(block);
        yield block;
      }
    }

    for (let number = at / this.partSize + 1; await hasMore(); number++) {
      const range = this.#rangeOf(number);
      const size = range.end - range.start;
      const body = { size, blocks: () => take(size), md5: null, pace: this.options.pace };
      await this.completion.upload!.send(number, body, this.signal).catch((error: unknown) => {
        this.#failure ??= { error };
        source.return?.().catch(ignore);
      });
      this.#throwIfFailed();
      this.written = withRange(this.written, range);
    }
  }

  #throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }

  #rangeOf(number: number): ByteRange {
    return rangeOfPart(number, this.partSize, this.options.source.size);
  }
}

import { createHash, type Hash } from 'node:crypto';
import { ignore } from '../../../base/errors.js';
import { newId } from '../../../base/id.js';
import type { ByteRange } from '../../../tool/files.js';
import type { BlobDraft, DraftOptions } from '../blob-store.js';
import { gapsIn, prefixOf, type Ranges, unionOf, withRange } from '../ranges.js';
import type { S3Client } from './client.js';
import { Multipart, type Part } from './multipart.js';
import { call, headObject } from './objects.js';
import { PARTS_AT_ONCE, partSizeFor, rangeOfPart } from './protocol.js';
import { readObject } from './read.js';
import { Spool } from './spool.js';

/** An empty object named for each multipart upload, by which a sweep can find that. */
export const MARKER = '.upload';

/** How far the hash may lag, in bytes kept on the local disk for it, before it is left to the end. */
const MAX_HASH_BACKLOG = 1024 ** 3;

export interface DraftLocation {
  client: S3Client;
  prefix: string;
  spool: string;
}

/** Bytes of a part that is not whole yet, kept in an object of their own. */
interface Tail extends ByteRange {
  name: string;
}

export interface S3State {
  partSize: number;
  upload?: { blob: string; id: string };
  /** The bytes that have been sent as parts, and a digest of those parts' ETags. */
  sent: Ranges;
  etags: string;
  tails: Tail[];
}

export function objectsOf({ upload, tails }: S3State): string[] {
  return [...(upload ? [upload.blob, upload.blob + MARKER] : []), ...tails.map(({ name }) => name)];
}

/** A draft in S3: a multipart upload, whose parts wait on the local disk until they are whole. */
export class S3Draft implements BlobDraft {
  written: Ranges = [];
  finished = false;
  readonly #spool: Spool;
  readonly #sending = new Map<number, Promise<void>>();
  #upload: Multipart | undefined;
  #beginning: Promise<Multipart> | undefined;
  #tails: Tail[] = [];
  /** What the writes that have settled wrote. */
  #settled: Ranges = [];
  #syncing: Promise<unknown> = Promise.resolve();
  /** Parts cannot be read back, so without this the finished object is read for its hash. */
  #hash: Hash | undefined = createHash('sha256');
  #hashed = 0;
  /** Parts that have been sent and are still in the spool. */
  readonly #spooled = new Set<number>();
  #hashing: Promise<void> = Promise.resolve();
  #failure: { error: unknown } | undefined;

  private constructor(
    private readonly location: DraftLocation,
    private readonly options: DraftOptions,
    partSize: number,
  ) {
    this.#spool = new Spool(location.spool, partSize);
  }

  static begin(location: DraftLocation, options: DraftOptions): S3Draft {
    return new S3Draft(location, options, partSizeFor(options.size ?? options.maxSize));
  }

  static async resume(
    location: DraftLocation,
    options: DraftOptions,
    state: S3State,
  ): Promise<S3Draft | undefined> {
    const draft = new S3Draft(location, options, state.partSize);
    return (await draft.#restore(state)) ? draft : undefined;
  }

  async write(chunks: AsyncIterable<Uint8Array>, at: number): Promise<void> {
    let end = at;
    try {
      await this.#spool.write(chunks, at, (range) => {
        end = range.end;
        return this.#onWritten(range);
      });
    } finally {
      this.#settled = withRange(this.#settled, { start: at, end });
    }
  }

  sync(): Promise<S3State> {
    const synced = this.#syncing.then(() => this.#syncNow());
    this.#syncing = synced.catch(ignore);
    return synced;
  }

  async finish(signal?: AbortSignal): Promise<{ blob: string; sha256: string }> {
    const size = prefixOf(this.written);
    const blob = this.finished ? this.#blob : await this.#assemble(size, signal);
    await this.#hashing;
    this.#throwIfFailed();
    const hash = this.#hash ?? createHash('sha256');
    const rest = { start: this.#hash ? this.#hashed * this.#spool.partSize : 0, end: size };
    const unsent = this.#hash && rest.start < size && !this.#parts.has(this.#hashed + 1);
    const blocks = unsent
      ? this.#spool.body(rest).blocks()
      : await readObject(this.location.client, this.#key(blob), rest, signal);
    if (!blocks) throw new Error('An object vanished from S3 as soon as it was made.');
    for await (const block of blocks) hash.update(block as Uint8Array);
    return { blob, sha256: hash.digest('hex') };
  }

  async #restore({ upload, sent, etags, tails }: S3State): Promise<boolean> {
    const { client } = this.location;
    if (upload) {
      this.#upload = new Multipart(client, this.#key(upload.blob), upload.id);
      this.#hash = undefined;
      const listed = await this.#upload.list();
      if (!listed) return this.#adopt(upload.blob);
      for (const [number, part] of listed) {
        if (gapsIn(sent, this.#rangeOf(number)).length === 0) this.#parts.set(number, part);
      }
      if (this.#upload.fingerprint() !== etags) return false;
    }
    for (const { name, start, end } of tails) {
      const key = this.#key(name);
      if (!(await headObject(client, key))) return false;
      this.#spool.defer({ start, end }, () =>
        readObject(client, key, { start: 0, end: end - start }),
      );
    }
    this.#tails = tails;
    this.#settled = this.written = unionOf([...sent, ...tails]);
    return true;
  }

  async #adopt(blob: string): Promise<boolean> {
    const object = await headObject(this.location.client, this.#key(blob));
    this.written = [{ start: 0, end: Number(object?.['content-length'] ?? 0) }];
    return (this.finished = object !== undefined);
  }

  /** Sends the part if it is now whole, and holds the writer back while too many are on the way. */
  async #onWritten(range: ByteRange): Promise<void> {
    this.written = withRange(this.written, range);
    const number = this.#spool.partAt(range.start);
    if (gapsIn(this.written, this.#rangeOf(number)).length === 0) this.#send(number);
    while (this.#sending.size >= PARTS_AT_ONCE) await Promise.race(this.#sending.values());
    this.#throwIfFailed();
  }

  #send(number: number, range: ByteRange = this.#rangeOf(number)): void {
    const send = async (): Promise<void> => {
      await this.options.confirm();
      await (await this.#multipart()).send(number, this.#spool.body(range));
      this.#spooled.add(number);
      this.#hashing = this.#inBackground(this.#hashing.then(() => this.#hashAndDrop()));
    };
    this.#sending.set(
      number,
      this.#inBackground(send()).finally(() => this.#sending.delete(number)),
    );
  }

  async #hashAndDrop(): Promise<void> {
    const { partSize } = this.#spool;
    if (!this.#spooled.has(this.#hashed + 1) && this.#spooled.size * partSize > MAX_HASH_BACKLOG)
      this.#hash = undefined;
    while (this.#hash && this.#spooled.has(this.#hashed + 1)) {
      const start = this.#hashed * partSize;
      const end = start + this.#parts.get(this.#hashed + 1)!.size;
      for await (const block of this.#spool.body({ start, end }).blocks()) this.#hash.update(block);
      this.#hashed++;
    }
    // A sync may be reading a tail from a part that has since been sent.
    await this.#syncing;
    for (const number of [...this.#spooled].filter((one) => !this.#hash || one <= this.#hashed)) {
      this.#spooled.delete(number);
      await this.#spool.drop(number);
    }
  }

  async #syncNow(): Promise<S3State> {
    this.#throwIfFailed();
    const { partSize } = this.#spool;
    const taken = [...this.#parts.keys(), ...this.#sending.keys()].map((number) =>
      this.#rangeOf(number),
    );
    const kept = unionOf([...taken, ...this.#tails]);
    const sending = [...this.#sending.values()];
    // Whole parts are sent or on their way, so each of these lies in one part, or in two that meet.
    for (const { start, end } of this.#settled.flatMap((range) => gapsIn(kept, range))) {
      const border = Math.min(end, this.#spool.partAt(start) * partSize);
      await this.#keepTail({ start, end: border });
      if (border < end) await this.#keepTail({ start: border, end });
    }
    await Promise.all(sending);
    this.#throwIfFailed();
    this.#tails = this.#tails.filter(({ start }) => !this.#parts.has(this.#spool.partAt(start)));
    const sent = unionOf([...this.#parts.keys()].map((number) => this.#rangeOf(number)));
    const upload = this.#upload && { blob: this.#blob, id: this.#upload.id };
    return { partSize, upload, sent, etags: this.#upload?.fingerprint() ?? '', tails: this.#tails };
  }

  /** Merges in the tails before it that are no larger, so that many small syncs leave only a few. */
  async #keepTail({ start, end }: ByteRange): Promise<void> {
    const tail = { name: `${newId()}.tail`, start, end };
    for (const before of this.#tails.toSorted((a, b) => b.start - a.start)) {
      const joins = before.end === tail.start && tail.start % this.#spool.partSize !== 0;
      if (joins && before.end - before.start <= end - tail.start) tail.start = before.start;
    }
    await this.#put(tail.name, tail);
    this.#tails = [
      ...this.#tails.filter((other) => other.start < tail.start || other.start >= end),
      tail,
    ];
  }

  async #assemble(size: number, signal?: AbortSignal): Promise<string> {
    await Promise.all(this.#sending.values());
    this.#throwIfFailed();
    if (!this.#upload && size <= this.#spool.partSize) {
      const blob = newId();
      await this.#put(blob, { start: 0, end: size }, signal);
      return blob;
    }
    const last = this.#spool.partAt(size - 1);
    if (!this.#parts.has(last)) this.#send(last, rangeOfPart(last, this.#spool.partSize, size));
    await Promise.all(this.#sending.values());
    this.#throwIfFailed();
    const upload = await this.#multipart();
    await this.options.confirm();
    try {
      await upload.complete({}, signal);
    } catch (error) {
      // The reply may have been lost, or an earlier attempt's request may have got there first.
      const object = await headObject(this.location.client, upload.key, signal);
      if (Number(object?.['content-length']) !== size) throw error;
      await this.#hashing;
      [this.#hash, this.finished] = [undefined, true];
    }
    return this.#blob;
  }

  async #multipart(): Promise<Multipart> {
    const begin = async (blob: string): Promise<Multipart> => {
      await this.#put(blob + MARKER, { start: 0, end: 0 });
      return (this.#upload = await Multipart.begin(this.location.client, this.#key(blob)));
    };
    return this.#upload ?? (this.#beginning ??= begin(newId()));
  }

  async #put(name: string, range: ByteRange, signal?: AbortSignal): Promise<void> {
    const body = this.#spool.body(range);
    await call(this.location.client, { method: 'PUT', key: this.#key(name), body, signal });
  }

  get #parts(): Map<number, Part> {
    return this.#upload?.parts ?? new Map();
  }

  get #blob(): string {
    return this.#upload!.key.slice(this.location.prefix.length);
  }

  /** For work in the background: its failure is thrown by the next call. */
  #inBackground(work: Promise<void>): Promise<void> {
    return work.catch((error: unknown) => void (this.#failure ??= { error }));
  }

  #throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }

  #rangeOf(number: number): ByteRange {
    return rangeOfPart(number, this.#spool.partSize, this.options.size);
  }

  #key(name: string): string {
    return this.location.prefix + name;
  }
}

import type { IncomingHttpHeaders } from 'node:http';
import { ignore } from '../../../../src/base/errors.js';
import { isUnder, type S3Address } from '../../../../src/base/net/s3-address.js';
import type { S3Client } from '../../../../src/files/blobs/s3/client.js';
import { Multipart } from '../../../../src/files/blobs/s3/multipart.js';
import {
  deleteObject,
  headObject,
  listObjects,
  type Marker,
} from '../../../../src/files/blobs/s3/objects.js';
import { partSizeFor, statusOf } from '../../../../src/files/blobs/s3/protocol.js';
import { OWN_FOLDER } from '../../address.js';
import { inOwnStore } from '../../failures.js';
import {
  asFolder,
  type Backend,
  type Content,
  type Entry,
  type ListOptions,
  nameOf,
  Occupied,
  type Page,
  type ReadOptions,
  type ServerCopy,
  StartOver,
  type WriteOptions,
  type Writer,
} from '../backend.js';
import { AS_SENT } from '../http/body.js';
import { checkReply, claimedChecksums, entryOf, requestHeaders } from '../http/reply.js';
import { attributesIn, headersFor, noteIn } from './metadata.js';
import { Publisher } from './publisher.js';
import { copyOnServer } from './server-copy.js';
import { isStaged, resumeStaged, stagingOf } from './staged.js';
import { MAX_BUFFERED, S3Writer, type SavedUpload } from './writer.js';

export interface S3Task {
  signal: AbortSignal;
  /** The file store, which holds every owner's files, and so is never read or written. */
  store?: S3Address;
  maxFileSize: number;
  spool: string;
  confirm(this: void): Promise<void>;
  /** The most that S3 is to copy in one request. */
  copyPart?: number;
}

/** The objects of one bucket, by their keys. */
export class S3 implements Backend {
  readonly keepsNotes = true;
  readonly #publisher: Publisher;
  #copies = true;

  constructor(
    private readonly client: S3Client,
    private readonly task: S3Task,
  ) {
    this.#publisher = new Publisher(client, task.signal, (key) => this.stat(key));
  }

  get host(): string {
    return this.client.host;
  }

  locate(key: string): string {
    return `${this.client.endpoint} ${this.client.bucket}/${key}`;
  }

  /** Without the right to list the bucket, S3 says 403 whether or not there is such an object. */
  async stat(key: string): Promise<Entry | undefined> {
    try {
      const headers = await headObject(this.client, this.#allowed(key), this.task.signal);
      return (
        headers && this.#described(entryOf(key, { status: 200, headers, host: this.host }), headers)
      );
    } catch (error) {
      if (statusOf(error) === 403) return { path: key };
      throw error;
    }
  }

  async *list(key: string, { cursor }: ListOptions = {}): AsyncGenerator<Page> {
    const { client, task } = this;
    const prefix = asFolder(key);
    let found = cursor !== undefined;
    try {
      for await (const { objects, next } of listObjects(client, prefix, {
        from: cursor as Marker,
        signal: task.signal,
      })) {
        found ||= objects.length > 0;
        // Consoles and Hadoop mark a folder with an empty object.
        const entries = objects
          .filter(
            ({ key: inner, size }) =>
              !(size === 0 && /(\/|_\$folder\$)$/.test(inner)) && !this.#hides(inner),
          )
          .map(({ key: inner, size, etag }) => ({
            path: inner.slice(prefix.length),
            size,
            version: etag,
            stamp: etag,
          }));
        yield { entries, cursor: next };
      }
    } catch (error) {
      // The right to get one object is enough to copy that one.
      if (found || statusOf(error) !== 403 || key === prefix || !(await this.stat(key))?.stamp)
        throw error;
    }
    const object = found || key === prefix ? undefined : await this.stat(key);
    if (object?.stamp) yield { entries: [{ ...object, path: '' }] };
  }

  async read(key: string, options: ReadOptions = {}): Promise<Content> {
    const { range, known, signal = this.task.signal } = options;
    const request = {
      method: 'GET',
      key: this.#allowed(key),
      headers: requestHeaders(options, range),
      signal,
    };
    const reply = await this.client.send(request).catch((error: unknown) => {
      if (statusOf(error) !== 416) throw error;
      if (known || !range) throw new StartOver('changed');
      // An empty object has no first byte.
      return this.client.send({ ...request, headers: {} });
    });
    const close = (): void => reply.close();
    try {
      const { entry, end } = checkReply(key, reply, options);
      if (reply.status === 304) return { entry, end, ranges: 'yes', chunks: reply.body(), close };
      entry.checksums = claimedChecksums(reply, end === entry.size && !range?.start);
      if (entry.hints?.encoding) entry.warning = AS_SENT;
      return {
        entry: this.#described(entry, reply.headers),
        end,
        ranges: 'yes',
        chunks: reply.body(),
        arrived: reply.arrived,
        close,
      };
    } catch (error) {
      close();
      throw error;
    }
  }

  /** An upload that is begun and aborted shows the right to write, and leaves no object. */
  async prepare(prefix: string, parent?: string): Promise<void> {
    if (parent) return;
    const probe = await Multipart.begin(this.client, this.#allowed(`${prefix}${OWN_FOLDER}/probe`));
    await probe.abort().catch(ignore);
  }

  put(key: string, bytes: Buffer, options: WriteOptions): Promise<Entry> {
    return this.#publisher.put(this.#allowed(key), bytes, options, false);
  }

  async begin(key: string, options: WriteOptions, state?: unknown): Promise<Writer | undefined> {
    const { signal, maxFileSize } = this.task;
    this.#allowed(key);
    if (isStaged(state)) {
      const store = await stagingOf(this.client, this.task.spool, state);
      return resumeStaged(this, { ...this.task, store }, key, options, state);
    }
    const saved = state as SavedUpload | undefined;
    const { size } = options.source;
    const partSize =
      saved?.partSize ??
      (size === undefined ? Math.min(partSizeFor(maxFileSize), MAX_BUFFERED) : partSizeFor(size));
    const upload =
      size !== undefined && size <= partSize ? undefined : await this.#upload(key, options, saved);
    const listed = saved && upload && (await this.#partsOf(upload));
    if (saved && !listed) return undefined;

    const publish = (checksums: string[], total: number, whole?: Buffer): Promise<Entry> => {
      const approve = (file: Entry): Promise<void> => options.approve({ ...file, checksums });
      if (!whole) return this.#publisher.complete(upload!, total, { ...options, approve });
      const note = options.note && {
        ...options.note,
        checksums: checksums.length > 0 ? checksums : options.note.checksums,
      };
      return this.#publisher.put(key, whole, { ...options, note, approve }, true);
    };
    return S3Writer.open(
      { upload, publish },
      partSize,
      options,
      signal,
      listed && { ...saved, listed },
    );
  }

  async discard(key: string, saved: unknown): Promise<void> {
    if (!isStaged(saved)) return new Multipart(this.client, key, (saved as SavedUpload).id).abort();
    const staging = await stagingOf(this.client, this.task.spool, saved);
    if (saved.file) return staging.remove(saved.file);
    // A batch of release 0.2 gives only its folder.
    for await (const file of staging.olderThan(Infinity)) await staging.remove(file);
  }

  copiesFrom(other: Backend): boolean {
    return this.#copies && other instanceof S3 && other.client.endpoint === this.client.endpoint;
  }

  async copy(from: ServerCopy, key: string, options: WriteOptions): Promise<Entry | undefined> {
    const source = { ...from, bucket: (from.backend as S3).client.bucket };
    const copied = await copyOnServer(
      this.#publisher,
      source,
      this.#allowed(key),
      options,
      this.task.copyPart,
    );
    if (!copied) this.#copies = false;
    return copied;
  }

  /** Not every service heeds `If-Match` here, and some refuse it, so the key is looked at too. */
  async remove(key: string, expected?: Entry): Promise<void> {
    if (!expected) return deleteObject(this.client, this.#allowed(key));
    const found = await this.stat(key);
    if (!found) return;
    if (found.stamp !== expected.stamp) throw new Occupied();
    await deleteObject(this.client, key, { 'if-match': found.stamp! }).catch((error: unknown) => {
      if (statusOf(error) === 501) return deleteObject(this.client, key);
      throw statusOf(error) === 412 ? new Occupied() : error;
    });
  }

  #upload(key: string, options: WriteOptions, saved?: SavedUpload): Promise<Multipart> | Multipart {
    if (saved) return new Multipart(this.client, key, saved.id);
    return Multipart.begin(this.client, key, headersFor(key, options));
  }

  /** Without the right to list them, they are all sent again. */
  #partsOf(upload: Multipart): ReturnType<Multipart['list']> {
    return upload.list(this.task.signal).catch((error: unknown) => {
      if (statusOf(error) !== 403) throw error;
      return new Map();
    });
  }

  #described(entry: Entry, headers: IncomingHttpHeaders): Entry {
    const { path, version, attributes, hints } = entry;
    Object.assign(attributes!, attributesIn(headers));
    hints!.isObject = true;
    return Object.assign(entry, {
      name: nameOf(path),
      stamp: version,
      note: noteIn(headers, path),
    });
  }

  #hides(key: string): boolean {
    const { store } = this.task;
    return store !== undefined && isUnder({ bucket: this.client.bucket, key }, store);
  }

  #allowed(key: string): string {
    if (this.#hides(key)) throw inOwnStore();
    return key;
  }
}

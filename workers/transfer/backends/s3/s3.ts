import type { IncomingHttpHeaders } from 'node:http';
import { ignore } from '../../../../src/base/errors.js';
import { isUnder, type S3Address } from '../../../../src/base/net/s3-address.js';
import { bodyOf, encodeKey, type S3Client } from '../../../../src/files/blobs/s3/client.js';
import { Multipart } from '../../../../src/files/blobs/s3/multipart.js';
import {
  call,
  deleteObject,
  headObject,
  listObjects,
  type Marker,
} from '../../../../src/files/blobs/s3/objects.js';
import { partSizeFor, rangeOfPart, statusOf } from '../../../../src/files/blobs/s3/protocol.js';
import { S3Store } from '../../../../src/files/blobs/s3/store.js';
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
import { type Drafting, draftWriter, type SavedDraft } from '../draft-writer.js';
import { AS_SENT } from '../http/body.js';
import { checkReply, claimedChecksums, entryOf, requestHeaders } from '../http/reply.js';
import { attributesIn, headersFor, noteIn } from './metadata.js';
import { MAX_BUFFERED, S3Writer, type SavedUpload } from './writer.js';

/** One request may copy 5 GiB, but some services are silent while they do. */
const COPY_PART = 1024 ** 3;

/** The clients whose service has refused a condition on a write. */
const unconditional = new WeakSet<S3Client>();

export interface S3Task {
  signal: AbortSignal;
  /** The file store, which holds every owner's files, and so is never read or written. */
  store?: S3Address;
  maxFileSize: number;
  spool: string;
  confirm(this: void): Promise<void>;
  /** In place of `COPY_PART`. */
  copyPart?: number;
}

/** The objects of one bucket, by their keys. */
export class S3 implements Backend {
  readonly keepsNotes = true;
  #copies = true;

  constructor(
    private readonly client: S3Client,
    private readonly task: S3Task,
  ) {}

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
    const request = {
      method: 'PUT',
      key: this.#allowed(key),
      body: bodyOf(bytes, options.pace),
      signal: this.task.signal,
    };
    const headers = headersFor(key, options);
    return this.#publish({ path: key, size: bytes.length }, options, false, async (condition) => {
      return (
        await call(this.client, { headers: Object.assign({}, headers, condition), ...request })
      ).etag;
    });
  }

  async begin(key: string, options: WriteOptions, state?: unknown): Promise<Writer | undefined> {
    const { signal, maxFileSize } = this.task;
    if (isStaged(state)) return this.#resumeStaged(key, options, state);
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
      if (!whole) return this.#complete(upload!, total, { ...options, approve });
      const note = options.note && {
        ...options.note,
        checksums: checksums.length > 0 ? checksums : options.note.checksums,
      };
      return this.put(key, whole, { ...options, note, approve });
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
    if (isStaged(saved)) return (await this.#staging(saved)).remove(saved.file);
    return new Multipart(this.client, key, (saved as SavedUpload).id).abort();
  }

  copiesFrom(other: Backend): boolean {
    return this.#copies && other instanceof S3 && other.client.endpoint === this.client.endpoint;
  }

  async copy(from: ServerCopy, key: string, options: WriteOptions): Promise<Entry | undefined> {
    const { signal, copyPart = COPY_PART } = this.task;
    const { size = 0, version = '' } = options.source;
    const source = {
      'x-amz-copy-source': `/${(from.backend as S3).client.bucket}/${encodeKey(from.path)}`,
      'x-amz-copy-source-if-match': version,
    };
    let upload: Multipart | undefined;
    try {
      if (size <= copyPart) {
        const headers = {
          ...headersFor(key, options),
          ...source,
          'x-amz-metadata-directive': 'REPLACE',
        };
        return await this.#publish({ path: key, size }, options, true, async (condition) => {
          const request = {
            method: 'PUT',
            key: this.#allowed(key),
            headers: { ...headers, ...condition },
            signal,
          };
          return (await this.client.document(request, 'CopyObjectResult')).get('ETag');
        });
      }
      const partSize = Math.max(copyPart, partSizeFor(size));
      upload = await this.#upload(key, options);
      for (let number = 1; number <= Math.ceil(size / partSize); number++) {
        await from.save({ id: upload.id, partSize, sent: number } satisfies SavedUpload);
        const { start, end } = rangeOfPart(number, partSize, size);
        const range = { 'x-amz-copy-source-range': `bytes=${start}-${end - 1}` };
        await upload.copy(number, end - start, { ...source, ...range }, signal);
      }
      return await this.#complete(upload, size, options);
    } catch (error) {
      if (statusOf(error) === 412) throw new StartOver('changed');
      // The service may lack the call, or these credentials the right to read the source.
      if (![400, 403, 405, 501].includes(statusOf(error) ?? 0)) throw error;
      this.#copies = false;
      return undefined;
    }
  }

  remove(key: string): Promise<void> {
    return deleteObject(this.client, this.#allowed(key));
  }

  /** Release 0.2 wrote a large file beside its key, and had S3 copy it into place. */
  async #resumeStaged(
    key: string,
    options: WriteOptions,
    saved: SavedDraft,
  ): Promise<Writer | undefined> {
    const publish: Drafting['publish'] = async ({ file, blob }, size, checksums) => {
      const from = {
        backend: this,
        path: `${saved.scratch}/${file}/${blob}`,
        save: () => Promise.resolve(),
      };
      const source = { ...options.source, size, version: (await this.stat(from.path))?.version };
      const approve = (entry: Entry): Promise<void> => options.approve({ ...entry, checksums });
      return (
        (await this.copy(from, key, { ...options, source, approve })) ??
        Promise.reject(new StartOver('changed'))
      );
    };
    return draftWriter(
      { ...this.task, store: await this.#staging(saved), publish },
      saved,
      options,
    );
  }

  #staging({ scratch }: SavedDraft): Promise<S3Store> {
    return S3Store.on(this.client, { prefix: `${scratch}/`, spool: this.task.spool });
  }

  #upload(key: string, options: WriteOptions, saved?: SavedUpload): Promise<Multipart> | Multipart {
    if (saved) return new Multipart(this.client, key, saved.id);
    return Multipart.begin(this.client, this.#allowed(key), headersFor(key, options));
  }

  /** Without the right to list them, they are all sent again. */
  #partsOf(upload: Multipart): ReturnType<Multipart['list']> {
    return upload.list(this.task.signal).catch((error: unknown) => {
      if (statusOf(error) !== 403) throw error;
      return new Map();
    });
  }

  #complete(upload: Multipart, size: number, options: WriteOptions): Promise<Entry> {
    return this.#publish({ path: upload.key, size }, options, true, (condition) =>
      upload.complete(condition, this.task.signal).catch((error: unknown) => {
        // A worker that had lost its lock has replaced a part.
        throw (error as Error).name === 'InvalidPart' ? new StartOver('changed') : error;
      }),
    );
  }

  /**
   * Sends the request that makes the object, once, on the condition that what it replaces is still
   * there. Some services pass over a condition, so after long work, `look` has it looked at too.
   */
  async #publish(
    file: Entry,
    options: WriteOptions,
    look: boolean,
    send: (condition: Record<string, string>) => Promise<string | undefined>,
  ): Promise<Entry> {
    const { replaces } = options;
    const conditional = !unconditional.has(this.client);
    await options.approve(file);
    if ((look || !conditional) && (await this.stat(file.path))?.stamp !== replaces?.stamp)
      throw new Occupied();
    const condition: Record<string, string> = replaces?.stamp
      ? { 'if-match': replaces.stamp }
      : replaces
        ? {}
        : { 'if-none-match': '*' };
    try {
      const etag = await send(conditional ? condition : {});
      return Object.assign(file, { version: etag, stamp: etag });
    } catch (error) {
      const [status, { name }] = [statusOf(error), error as Error];
      if (
        status === 412 ||
        name === 'ConditionalRequestConflict' ||
        (name === 'NoSuchKey' && replaces)
      )
        throw new Occupied();
      if (!conditional || name !== 'NotImplemented') throw error;
      unconditional.add(this.client);
      return this.#publish(file, options, look, send);
    }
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

function isStaged(saved: unknown): saved is SavedDraft {
  return (saved as SavedDraft | undefined)?.scratch !== undefined;
}

import { bodyOf, type S3Client } from '../../../../src/files/blobs/s3/client.js';
import type { Multipart } from '../../../../src/files/blobs/s3/multipart.js';
import { call } from '../../../../src/files/blobs/s3/objects.js';
import { statusOf } from '../../../../src/files/blobs/s3/protocol.js';
import { type Entry, Occupied, StartOver, type WriteOptions } from '../backend.js';
import { headersFor } from './metadata.js';

type Headers = Record<string, string>;

/** A request that makes an object. */
interface Creation {
  kind: 'put' | 'copy' | 'complete';
  /** Some services ignore a condition, so after long work the key is looked at too. */
  late: boolean;
  /** Returns the object's ETag. */
  send(condition: Headers): Promise<string | undefined>;
}

/** The requests on which each client's service takes no condition. */
const unconditional = new WeakMap<S3Client, Set<Creation['kind']>>();

/** Makes objects, each on the condition that what it replaces is still there. */
export class Publisher {
  constructor(
    readonly client: S3Client,
    readonly signal: AbortSignal,
    private readonly stat: (key: string) => Promise<Entry | undefined>,
  ) {}

  put(key: string, bytes: Buffer, options: WriteOptions, late: boolean): Promise<Entry> {
    const request = { method: 'PUT', key, body: bodyOf(bytes, options.pace), signal: this.signal };
    const send: Creation['send'] = async (condition) => {
      const headers = Object.assign(headersFor(key, options), condition);
      return (await call(this.client, { headers, ...request })).etag;
    };
    return this.#publish({ path: key, size: bytes.length }, options, { kind: 'put', late, send });
  }

  /** `source` has the headers that name the object to copy. */
  copy(key: string, source: Headers, options: WriteOptions): Promise<Entry> {
    const own = { ...headersFor(key, options), ...source, 'x-amz-metadata-directive': 'REPLACE' };
    const send: Creation['send'] = async (condition) => {
      const request = {
        method: 'PUT',
        key,
        headers: { ...own, ...condition },
        signal: this.signal,
      };
      return (await this.client.document(request, 'CopyObjectResult')).get('ETag');
    };
    const file = { path: key, size: options.source.size };
    return this.#publish(file, options, { kind: 'copy', late: true, send });
  }

  complete(upload: Multipart, size: number, options: WriteOptions): Promise<Entry> {
    const send: Creation['send'] = (condition) =>
      upload.complete(condition, this.signal).catch((error: unknown) => {
        // A worker that had lost its lock has replaced a part.
        throw (error as Error).name === 'InvalidPart' ? new StartOver('changed') : error;
      });
    const file = { path: upload.key, size };
    return this.#publish(file, options, { kind: 'complete', late: true, send });
  }

  /** A request that fails is not sent again unapproved: the worker may have lost its task meanwhile. */
  async #publish(
    file: Entry,
    options: WriteOptions,
    creation: Creation,
    conditional = !unconditional.get(this.client)?.has(creation.kind),
  ): Promise<Entry> {
    const { replaces } = options;
    await options.approve(file);
    if ((creation.late || !conditional) && (await this.stat(file.path))?.stamp !== replaces?.stamp)
      throw new Occupied();
    try {
      const etag = await creation.send(conditional ? conditionFor(replaces) : {});
      return Object.assign(file, { version: etag, stamp: etag });
    } catch (error) {
      const { name } = error as Error;
      const taken = statusOf(error) === 412 || name === 'ConditionalRequestConflict';
      if (taken || (name === 'NoSuchKey' && replaces)) throw new Occupied();
      if (!conditional || name !== 'NotImplemented') throw error;
    }
    // It is remembered only if the request then works, since something else may be what is not implemented.
    const published = await this.#publish(file, options, creation, false);
    unconditional.set(this.client, new Set(unconditional.get(this.client)).add(creation.kind));
    return published;
  }
}

function conditionFor(replaces: Entry | undefined): Headers {
  if (!replaces) return { 'if-none-match': '*' };
  return replaces.stamp ? { 'if-match': replaces.stamp } : {};
}

import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { messageOf, SetupError } from '../../../base/errors.js';
import { isId } from '../../../base/id.js';
import { attachment } from '../../../base/net/attachment.js';
import { retry } from '../../../base/retry.js';
import type { ByteRange } from '../../../tool/files.js';
import type { BlobAddress, BlobDraft, BlobStore, DraftOptions } from '../blob-store.js';
import { DiskStore } from '../disk/store.js';
import { S3Client, type S3Connection } from './client.js';
import { type DraftLocation, MARKER, objectsOf, S3Draft, type S3State } from './draft.js';
import { Multipart } from './multipart.js';
import { deleteObject, listObjects } from './objects.js';
import { isTransient, statusOf } from './protocol.js';
import { readObject } from './read.js';

export interface S3StoreOptions {
  bucket: string;
  /** Ends with a slash. */
  prefix: string;
  /** A directory of this machine's own, for parts that have not been sent yet. */
  spool: string;
  connection: S3Connection;
}

/** A tool that is not resumable has no second attempt, so the store itself retries while S3 is busy. */
const RETRY_TIMEOUT = 60_000;
const CHECKS = 10;

/** Keeps each file's objects under `<prefix><file id>/`. */
export class S3Store implements BlobStore {
  private constructor(
    private readonly client: S3Client,
    private readonly spool: DiskStore,
    private readonly options: Pick<S3StoreOptions, 'prefix' | 'spool'>,
  ) {}

  static async open(options: S3StoreOptions): Promise<S3Store> {
    const { bucket, connection, prefix } = options;
    const trial = await S3Client.open(bucket, connection);
    try {
      // A busy service gets a few more tries. One that does not answer fails the start at once.
      await retry(() => listObjects(trial, `${prefix}-`).next(), {
        when: (error, failures) => !!statusOf(error) && isTransient(error) && failures < CHECKS,
        delay: 500,
      });
    } catch (cause) {
      const why = statusOf(cause)
        ? (cause as Error).name
        : messageOf((cause as Error).cause ?? cause);
      const fix = isTransient(cause)
        ? 'that the service is up, and --s3-endpoint'
        : '--store, AWS_REGION and the AWS credentials';
      throw new SetupError(`The bucket ${bucket} cannot be used (${why}).`, `Check ${fix}.`, {
        cause,
      });
    } finally {
      trial.close();
    }
    const { region } = trial;
    return S3Store.on(
      await S3Client.open(bucket, { ...connection, region }, RETRY_TIMEOUT),
      options,
    );
  }

  static async on(
    client: S3Client,
    options: Pick<S3StoreOptions, 'prefix' | 'spool'>,
  ): Promise<S3Store> {
    return new S3Store(client, await DiskStore.open(options.spool, '--data-dir'), options);
  }

  async begin(file: string, options: DraftOptions): Promise<BlobDraft> {
    await this.spool.clear(file, [], options);
    await this.#clear(file, [], options);
    return S3Draft.begin(this.#location(file), options);
  }

  async resume(
    file: string,
    state: unknown,
    options: DraftOptions,
  ): Promise<BlobDraft | undefined> {
    await this.spool.clear(file, [], options);
    await this.#clear(file, objectsOf(state as S3State), options);
    return S3Draft.resume(this.#location(file), options, state as S3State);
  }

  read({ file, blob }: BlobAddress, range: ByteRange): Promise<Readable | undefined> {
    return readObject(this.client, this.#location(file).prefix + blob, range);
  }

  directLink({ file, blob }: BlobAddress, name: string, lifetime: number): Promise<string> {
    return this.client.presign(this.#location(file).prefix + blob, lifetime, attachment(name));
  }

  async remove(file: string, keep?: string): Promise<void> {
    await this.spool.remove(file);
    await this.#clear(file, keep ? [keep] : []);
  }

  async *olderThan(time: number): AsyncIterable<string> {
    for await (const { objects } of listObjects(this.client, this.options.prefix)) {
      for (const { key, modifiedAt } of objects) {
        const [file] = key.slice(this.options.prefix.length).split('/');
        if (isId(file) && modifiedAt < time) yield file;
      }
    }
  }

  async tidy(time: number): Promise<void> {
    for await (const file of this.spool.olderThan(time)) await this.spool.remove(file);
  }

  free(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  close(): void {
    this.client.close();
  }

  async #clear(file: string, keep: string[], options?: DraftOptions): Promise<void> {
    const { prefix } = this.#location(file);
    const stale: string[] = [];
    for await (const { objects } of listObjects(this.client, prefix)) {
      for (const { key } of objects) if (!keep.includes(key.slice(prefix.length))) stale.push(key);
    }
    // After the listing, so that a writer which has been replaced cannot remove its successor's.
    if (stale.length > 0) await options?.confirm();
    for (const key of stale) {
      const uploads = key.endsWith(MARKER)
        ? await Multipart.allTo(this.client, key.slice(0, -MARKER.length))
        : [];
      for (const upload of uploads) await upload.abort();
      await deleteObject(this.client, key);
    }
  }

  #location(file: string): DraftLocation {
    if (!isId(file)) throw new RangeError('That is not the id of a file.');
    const { prefix, spool } = this.options;
    return { client: this.client, prefix: `${prefix}${file}/`, spool: join(spool, file) };
  }
}

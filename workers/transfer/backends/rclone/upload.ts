import { PassThrough } from 'node:stream';
import { ignore } from '../../../../src/base/errors.js';
import { newId } from '../../../../src/base/id.js';
import type { Pace } from '../../../../src/base/net/send-blocks.js';
import { TransientError } from '../../failures.js';
import { nameOf } from '../backend.js';
import type { Daemon } from './daemon.js';

/** One request that writes a file from its start. It stays open while its source drops and goes on. */
export class Upload {
  /** How many bytes it has taken: none, once it has failed. */
  size = 0;
  readonly #boundary = newId();
  readonly #blocks = new PassThrough({ objectMode: true, highWaterMark: 1 });
  readonly #stop = new AbortController();
  readonly #reply: Promise<void>;
  #onFailure?: (error: unknown) => void;
  #failure?: { error: unknown };

  /** The file's own name must need no quoting. */
  constructor(daemon: Daemon, path: string, signal: AbortSignal, pace?: Pace) {
    const name = nameOf(path);
    const stop = (): void => this.#stop.abort(signal.reason);
    signal.throwIfAborted();
    signal.addEventListener('abort', stop);
    this.#reply = daemon.upload(path.slice(0, -name.length - 1), {
      headers: { 'content-type': `multipart/form-data; boundary=${this.#boundary}` },
      body: this.#body(name),
      signal: this.#stop.signal,
      pace,
    });
    void this.#reply
      .then(
        () => new TransientError('bad_reply', 'rclone answered before it had the whole file.'),
        (error: unknown) => error,
      )
      .then((error) => {
        signal.removeEventListener('abort', stop);
        this.#failure = { error };
        this.#onFailure?.(error);
      });
  }

  /** Resolves when the memory of the bytes may be used again. */
  async write(bytes: Uint8Array): Promise<void> {
    await new Promise<void>((sent, reject) => {
      this.#onFailure = reject;
      if (this.#failure) reject(this.#failure.error as Error);
      else this.#blocks.write({ bytes, sent });
    }).catch((error: unknown) => {
      this.size = 0;
      throw error;
    });
    this.size += bytes.length;
  }

  finish(): Promise<void> {
    this.#blocks.end();
    return this.#reply;
  }

  async abort(): Promise<void> {
    this.#stop.abort();
    this.#blocks.destroy();
    await this.#reply.catch(ignore);
  }

  async *#body(name: string): AsyncGenerator<Uint8Array> {
    yield Buffer.from(
      `--${this.#boundary}\r\nContent-Disposition: form-data; name="file"; filename="${name}"\r\n\r\n`,
    );
    for await (const block of this.#blocks as AsyncIterable<{ bytes: Uint8Array; sent(): void }>) {
      if (block.bytes.length > 0) yield block.bytes;
      block.sent();
    }
    yield Buffer.from(`\r\n--${this.#boundary}--\r\n`);
  }
}

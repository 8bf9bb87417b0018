import { PassThrough } from 'node:stream';
import { ignore } from '../../base/errors.js';
import type { Files, StoredFile } from '../../tool/files.js';
import { TAIL_LENGTH } from './printed.js';

/** All that a command prints. It becomes a stored file only if it is too much for the result. */
export class CommandLog {
  readonly #bytes = new PassThrough({ highWaterMark: 1024 * 1024 });
  #size = 0;
  #stored?: Promise<StoredFile | undefined>;

  constructor(
    private readonly files: Files,
    private readonly onLost: (error: unknown) => void,
  ) {}

  /** Returns a promise if the command is to wait for the store. */
  add(chunk: Buffer): Promise<void> | undefined {
    const bytes = this.#bytes;
    if (bytes.destroyed) return undefined;
    if ((this.#size += chunk.length) > TAIL_LENGTH) this.#stored ??= this.#store();
    if (bytes.write(chunk)) return undefined;
    return new Promise((resolve) => {
      const go = (): void => resolve(void bytes.off('drain', go).off('close', go));
      bytes.on('drain', go).on('close', go);
    });
  }

  /** A log that the store refuses is no reason to lose the command's work, so this never throws. */
  async end(wanted: boolean): Promise<StoredFile | undefined> {
    this.#bytes.end();
    const file = await this.#stored;
    if (wanted || !file) return file;
    return void (await this.files.delete(file.file).catch(ignore));
  }

  async #store(): Promise<StoredFile | undefined> {
    try {
      return await this.files.write('output.log', this.#bytes);
    } catch (error) {
      this.#bytes.destroy();
      return void this.onLost(error);
    }
  }
}

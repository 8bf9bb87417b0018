import { ignore } from '../../../src/base/errors.js';

const MiB = 1024 * 1024;
const SAVE_BYTES = 16 * MiB;
const SAVE_INTERVAL = 2000;
/** With what the sockets hold, this keeps the loss from a crash under 64 MiB a connection. */
const MAX_UNSAVED = 40 * MiB;

/** Saves checkpoints in the background, and pauses the transfer if they fall too far behind. */
export class Checkpointer {
  #seen = 0;
  #saved = 0;
  #timer: NodeJS.Timeout | undefined;
  #saving: Promise<void> | undefined;

  constructor(
    private readonly save: () => Promise<void>,
    private readonly connections: number,
  ) {}

  /** Returns a promise if the caller is to wait. It rejects if a save has failed. */
  add(bytes: number): Promise<void> | undefined {
    this.#seen += bytes;
    const unsaved = this.#seen - this.#saved;
    if (unsaved >= SAVE_BYTES) this.#start();
    this.#timer ??= setInterval(() => this.#start(), SAVE_INTERVAL);
    return unsaved >= MAX_UNSAVED * this.connections ? this.#saving : undefined;
  }

  /** Waits for the save that is under way, so that it cannot overwrite a later one. */
  async settle(): Promise<void> {
    clearInterval(this.#timer);
    await this.#saving;
  }

  #start(): void {
    if (this.#saving || this.#seen === this.#saved) return;
    this.#saving = this.#saveNow();
    this.#saving.catch(ignore);
  }

  async #saveNow(): Promise<void> {
    const seen = this.#seen;
    await this.save();
    [this.#saved, this.#saving] = [seen, undefined];
  }
}

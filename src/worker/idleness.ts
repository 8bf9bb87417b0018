/** A shorter wait is not worth two writes. */
const MIN_WAIT = 200;

/** Tells the record when a tool waits in its worker without a slot: see lua/idle.lua. */
export class Idleness {
  #timer?: NodeJS.Timeout;
  #written = false;

  /** `write` gets how long the tool has waited so far, and is called without that when the wait ends. */
  constructor(private readonly write: (waited?: number) => void) {}

  set(waiting: boolean): void {
    if (waiting) {
      this.#timer ??= setTimeout(() => {
        this.#written = true;
        this.write(MIN_WAIT);
      }, MIN_WAIT).unref();
      return;
    }
    clearTimeout(this.#timer);
    if (this.#written) this.write();
    [this.#timer, this.#written] = [undefined, false];
  }
}

import type { Redis } from 'ioredis';
import { ignore } from '../base/errors.js';

/** `WAIT` holds up every command behind it on its connection, heartbeats too, so each is short. */
const WAIT_TIMEOUT = 50;
/** Longer than it takes to find that a silent replica is lost, so that its loss fails no call. */
const TIMEOUT = 5000;

/** Waits for a primary's replicas, with one `WAIT` at a time however many writers are waiting. */
export class Replication {
  #current: Promise<unknown> = Promise.resolve();
  #next?: Promise<number>;

  /** `marker` is a key to write. `WAIT` knows only of writes, and only of its own connection's. */
  constructor(
    readonly server: Redis,
    private readonly marker: string,
    private readonly replicas: number,
  ) {}

  /** Whether enough replicas have, within a short wait, all that the primary has now, or are no longer `needed`. */
  async caughtUp(needed: () => boolean): Promise<boolean> {
    const deadline = performance.now() + TIMEOUT;
    do {
      if ((await this.#join()) >= this.replicas || !needed()) return true;
    } while (performance.now() < deadline);
    return false;
  }

  /** A round that is under way may have begun before the caller's write, so it joins the next. */
  #join(): Promise<number> {
    this.#next ??= this.#current.then(() => {
      const round = this.#round();
      this.#current = round.catch(ignore);
      this.#next = undefined;
      return round;
    });
    return this.#next;
  }

  async #round(): Promise<number> {
    const [, replicas] = await Promise.all([
      this.server.set(this.marker, 1, 'PX', TIMEOUT),
      this.server.wait(this.replicas, WAIT_TIMEOUT),
    ]);
    return replicas;
  }
}

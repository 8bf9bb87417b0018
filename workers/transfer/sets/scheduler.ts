const MiB = 1024 * 1024;
const FILES_AT_ONCE = 16;
/** The memory that a batch's files may take. A file of any size takes about as much as one of `HEAVY`. */
const MEMORY = 14 * MiB;
const HEAVY = 8 * MiB;
/** The memory assumed for a file of unknown size, until the batch has an average. */
const GUESS = 6 * MiB;
const TICK = 250;

export interface Waiting {
  due: number;
  /** Of those that are due, the lowest goes first. */
  rank: number;
  why?: { kind: string; message: string };
}

/** How a file that is under way tells the scheduler what it needs. */
export interface Turn {
  weigh(this: void, bytes: number): void;
  /** It has arrived, and only waits for its note to be written. */
  stage(this: void): void;
}

interface Files {
  sizeOf(index: number): number | undefined;
  copy(index: number, turn: Turn): Promise<void>;
  /** Called whenever all that are under way are staged. */
  onStaged(): void;
}

/** Starts the files of a batch: many small ones at once, few large ones, and each that waits when it is due. */
export class Scheduler {
  readonly waiting = new Map<number, Waiting>();
  #running = 0;
  #moving = 0;
  #held = 0;
  #seen = { files: 1, bytes: GUESS };
  #failure?: { error: unknown };
  #onIdle?: () => void;

  constructor(
    readonly unstarted: number[],
    private readonly files: Files,
  ) {}

  /** Resolves when no file is under way, and none is due. After an error it starts no more. */
  async run(): Promise<void> {
    const ticking = setInterval(() => this.#fill(), TICK);
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
      this.#fill();
    });
    clearInterval(ticking);
    if (this.#failure) throw this.#failure.error;
  }

  #fill(): void {
    while (!this.#failure && this.#moving < FILES_AT_ONCE) {
      const index = this.unstarted[0] ?? this.#due();
      if (index === undefined) break;
      const usual = Math.min(this.#seen.bytes / this.#seen.files, GUESS);
      const weight = Math.ceil(Math.min(this.files.sizeOf(index) ?? usual, HEAVY));
      if (this.#held + weight > MEMORY) break;
      if (!this.waiting.delete(index)) this.unstarted.shift();
      this.#start(index, weight);
    }
    if (this.#running === 0) this.#onIdle?.();
    else if (this.#moving === 0) this.files.onStaged();
  }

  #due(): number | undefined {
    const now = performance.now();
    const due = [...this.waiting].filter(([, waiting]) => waiting.due <= now);
    return due.toSorted(([, a], [, b]) => a.rank - b.rank)[0]?.[0];
  }

  #start(index: number, weight: number): void {
    let [weighed, staged] = [false, false];
    this.#running++;
    this.#moving++;
    this.#held += weight;
    const weigh = (bytes: number): void => {
      this.#held += Math.min(bytes, HEAVY) - weight;
      weight = Math.min(bytes, HEAVY);
      if (weighed) return;
      weighed = true;
      this.#seen = { files: this.#seen.files + 1, bytes: this.#seen.bytes + weight };
      this.#fill();
    };
    const stage = (): void => {
      if (!staged) this.#moving--;
      staged = true;
      this.#fill();
    };
    const end = (): void => {
      this.#running--;
      this.#held -= weight;
      stage();
    };
    this.files.copy(index, { weigh, stage }).then(end, (error: unknown) => {
      this.#failure ??= { error };
      end();
    });
  }
}

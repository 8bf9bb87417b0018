import type { BlobStore } from './blobs/blob-store.js';
import type { FileRecords } from './records.js';
import { markOf } from './store-mark.js';

const HOUR = 3_600_000;
const SCAN_INTERVAL = HOUR;
/** A record comes before its bytes, so this only gives an operator time to notice lost records. */
const ORPHAN_AGE = 24 * HOUR;
const SCAN_BATCH = 200;
/** Half of `TRASH_TIMEOUT` in lua/shared/file.lua, after which an id may be begun again. */
const TRASH_DEADLINE = 30_000;

/** Removes the bytes of files that have expired, and this deployment's bytes that have no record. */
export class Sweeper {
  #running: Promise<void> | undefined;
  #nextScan = 0;
  #stopped = false;

  constructor(
    private readonly records: FileRecords,
    private readonly store: BlobStore,
    private readonly now: () => number,
  ) {}

  /** Joins the pass that is running, if there is one. */
  sweep(): Promise<void> {
    return (this.#running ??= this.#pass().finally(() => (this.#running = undefined)));
  }

  stop(): void {
    this.#stopped = true;
  }

  async #pass(): Promise<void> {
    let emptied: string[] = [];
    const failures: unknown[] = [];
    while (!this.#stopped) {
      const deadline = this.now() + TRASH_DEADLINE;
      const { trash, more } = await this.records.sweep(emptied);
      if (trash.length === 0 && !more) break;
      emptied = [];
      // One file that cannot be removed must not stop the removal of the others.
      for (const file of trash) {
        if (this.now() > deadline) break;
        await this.store.remove(file).then(
          () => emptied.push(file),
          (error: unknown) => failures.push(error),
        );
      }
    }
    if (failures.length > 0) throw failures[0];
    if (this.#stopped || this.now() < this.#nextScan) return;
    this.#nextScan = this.now() + SCAN_INTERVAL;
    await this.store.tidy?.(this.now() - ORPHAN_AGE);
    const mark = await this.records.refreshStoreMark();
    if (mark && (await this.records.takeScan(SCAN_INTERVAL))) await this.#scan(mark);
  }

  async #scan(mark: string): Promise<void> {
    const batch = new Set<string>();
    const check = async (): Promise<void> => {
      const orphans = await this.records.unknown([...batch]);
      // If Redis has lost its data during the scan, every file looks like an orphan.
      if (orphans.length > 0 && (await this.records.refreshStoreMark()) === mark) {
        for (const file of orphans) await this.store.remove(file);
      }
      batch.clear();
    };
    for await (const file of this.store.olderThan(this.now() - ORPHAN_AGE)) {
      if (this.#stopped) return;
      if (markOf(file) === mark && batch.add(file).size === SCAN_BATCH) await check();
    }
    await check();
  }
}

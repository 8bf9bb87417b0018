import { digest } from '../../../src/base/id.js';
import type { InternalFiles } from '../../../src/files/files.js';
import { type CleanupContext, ToolError } from '../../../src/index.js';
import type { Backend, Place, StartOver } from '../backends/backend.js';
import { type SavedFile, Store } from '../backends/store.js';
import { classified, failure } from '../failures.js';
import { type FileState, type Job, PARTIAL, type PartialCopy } from './job.js';
import { SMALL } from './read.js';

/** Removes an unfinished copy or, with `keep`, leaves it for the same call to go on from. */
export async function settlePartial(
  partial: PartialCopy,
  backend: Backend,
  files: InternalFiles,
  keep: boolean,
): Promise<void> {
  const kept = keep && partial.resumable && partial.bytes > 0;
  const draft = backend instanceof Store ? (partial.saved as SavedFile).file : undefined;
  if (kept) await files.leave(partial.key, partial, draft);
  else await backend.discard?.(partial.path, partial.saved);
}

/** For a task's cleanup. Partial copies are removed after a cancel, and kept after a timeout or a failure. */
export async function cleanUp(
  destination: Promise<Place>,
  statesFor: (to: Place) => FileState[],
  ctx: CleanupContext,
): Promise<void> {
  try {
    const to = await destination;
    const { backend } = to;
    for (const { partial } of statesFor(to))
      if (partial)
        await settlePartial(
          partial,
          backend,
          ctx.files as InternalFiles,
          ctx.outcome !== 'cancelled',
        );
    await backend.tidy?.(ctx.outcome !== 'cancelled');
  } catch (error) {
    // Nothing has been written to a destination that is refused.
    if (!(classified(error) instanceof ToolError)) throw error;
  }
}

/** One file's state, as one attempt changes it. */
export class State {
  value: FileState;
  #looked = false;
  #inherited = false;
  #inheritedBytes: number;

  constructor(private readonly job: Job) {
    this.value = job.state.value ?? {};
    this.#inheritedBytes = this.value.partial?.inherited ?? 0;
  }

  /** Equal calls have equal keys, so a later one finds the partial copy. */
  get key(): string {
    const { source, to, path = '' } = this.job;
    return digest(source.id, to.backend.locate(to.path + path), ...(source.checksums ?? []));
  }

  report(done: number, total: number | undefined): void {
    const { changes = 0, noRanges, raw } = this.value;
    const restarts = changes + Number(!!noRanges) + Number(!!raw);
    const bytes = Math.min(done, total ?? done);
    this.job.progress(bytes, total, restarts, this.moved(bytes));
  }

  /** How many of a copy's bytes are this task's work. */
  moved(bytes: number): number {
    return Math.max(0, bytes - this.#inheritedBytes);
  }

  save(change: FileState, mayStop = false): Promise<void> {
    this.value = { ...this.value, ...change };
    return this.job.state.save(this.value, mayStop);
  }

  /** Takes over what an earlier call has left of a file of this size. Returns whether there was any. */
  async inherit(size: number): Promise<boolean> {
    if (this.#looked || this.value.partial || this.job.dryRun || size <= SMALL) return false;
    this.#looked = true;
    const { data: partial } = PARTIAL.safeParse(await this.job.files.take(this.key));
    this.#inheritedBytes = partial?.bytes ?? 0;
    if (partial) await this.save({ partial: { ...partial, inherited: partial.bytes } });
    return (this.#inherited = partial !== undefined);
  }

  /** For a partial copy that has become the file. */
  async forget(): Promise<void> {
    if (this.value.partial) await this.save({ partial: undefined });
  }

  async discard(): Promise<void> {
    const { partial } = this.value;
    if (!partial) return;
    // A worker that has been replaced must not remove its successor's work.
    await this.job.confirm();
    await this.job.to.backend.discard?.(partial.path, partial.saved);
    this.#inheritedBytes = 0;
    await this.forget();
  }

  async startOver(why: StartOver['why']): Promise<void> {
    const { changes = 0, noRanges } = this.value;
    const inherited = this.#inherited;
    this.#inherited = false;
    await this.discard();
    // A change since an earlier call is no change during this one.
    if (why === 'changed' && inherited) return;
    if (why === 'changed' && changes >= (this.job.maxChanges ?? 3)) {
      throw failure(
        'source_changed',
        `The source changed${changes > 0 ? ` ${changes + 1} times` : ''} during the transfer.`,
        'Try again once nothing is writing to it, or name one fixed version.',
      );
    }
    if (why === 'bad_ranges' && noRanges)
      throw failure(
        'bad_reply',
        'The origin sent a part of the file when asked for all of it.',
        'Use another source.',
      );
    if (why === 'changed') await this.save({ changes: changes + 1 });
    else await this.save(why === 'decoded' ? { raw: true } : { noRanges: true });
  }
}

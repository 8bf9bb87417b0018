import { ignore } from '../../../src/base/errors.js';
import { bytesIn } from '../../../src/files/blobs/ranges.js';
import type { ByteRange } from '../../../src/index.js';
import { type Content, StartOver, type Writer } from '../backends/backend.js';
import { countBytes } from './bandwidth.js';
import { fetchRanges } from './fetch.js';
import { CONNECTIONS, type Job, type PartialCopy } from './job.js';
import { read } from './read.js';
import type { State } from './state.js';

const MiB = 1024 * 1024;
const SAVE_BYTES = 16 * MiB;
const SAVE_INTERVAL = 2000;
/** With what the sockets hold, this keeps the loss from a crash under 64 MiB a connection. */
const MAX_UNSAVED = 40 * MiB;

/** Gives a writer the bytes that it lacks, and saves checkpoints. `first` is the reply that began the file. */
export async function fillWriter(
  job: Job,
  state: State,
  writer: Writer,
  partial: PartialCopy,
  first?: Content,
): Promise<void> {
  const { from, to, signal } = job;
  const { source, resumable } = partial;
  // A signed link may work only once.
  let repeatable = !from.backend.locate(from.path).includes('?');
  const save = async (): Promise<void> => {
    const bytes = bytesIn(writer.written);
    const saved = await writer.save();
    const mayStop = resumable && repeatable && !writer.rereads && bytes < source.size!;
    if (saved !== undefined) await state.save({ partial: { ...partial, saved, bytes } }, mayStop);
  };
  // With a checksum to check the joins, a version that a CDN varies or gets wrong does no harm.
  const ignoresVersion = !!from.backend.host && source.checksums!.length > 0;
  let [done, joined] = [bytesIn(writer.written), !first];
  const readRange = async (range: ByteRange, stop?: AbortSignal): Promise<Content> => {
    joined = true;
    const content = await read(job, from, {
      range,
      known: ignoresVersion ? { ...source, version: undefined } : source,
      signal: stop,
    });
    repeatable = true;
    partial.doubtful ||= !source.version || content.entry.version !== source.version;
    return content;
  };
  // Mirrors behind one name can each have their own version, which looks like a change.
  const parallel =
    first?.ranges !== 'maybe' && !state.value.changes && (from.backend.host ?? to.backend.host);
  const connections = parallel ? (job.connections ?? CONNECTIONS) : 1;
  const checkpointer = new Checkpointer(save, connections);
  const onBytes = (bytes: number): Promise<void> | undefined => {
    state.report((done += bytes), source.size);
    if (to.backend.host) countBytes('upload', bytes);
    return checkpointer.add(bytes);
  };

  if (first) await save();
  state.report(done, source.size);
  try {
    await fetchRanges(
      { read: readRange, writer, file: source, resumable, connections, first, received: onBytes },
      signal,
    );
  } finally {
    await checkpointer.settle();
    // A writer that has failed keeps what it saved before.
    await save().catch(ignore);
  }
  if (!joined || ignoresVersion || !from.backend.host) return;
  // A file may be rewritten in place while replies with its old version are open. Every byte was
  // checked as it came, so a source that has gone since is no reason to fail.
  await readRange({ start: 0, end: 1 }).then(
    (content) => content.close(),
    (error: unknown) =>
      error instanceof StartOver && error.why === 'changed' && Promise.reject(error),
  );
}

/** Saves checkpoints in the background, and pauses the transfer if they fall too far behind. */
class Checkpointer {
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

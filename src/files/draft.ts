import { codeOf, ignore } from '../base/errors.js';
import { isId } from '../base/id.js';
import { ToolContractError } from '../tool/errors.js';
import type { Draft, FileContent, StoredFile } from '../tool/files.js';
import type { BlobDraft, BlobStore, DraftOptions } from './blobs/blob-store.js';
import { prefixOf, type Ranges } from './blobs/ranges.js';
import { statusOf } from './blobs/s3/protocol.js';
import {
  diskFull,
  granted,
  isDiskFull,
  refusalError,
  wrongHash,
  wrongSize,
} from './file-errors.js';
import { type FileCatalog, type FileRecord, isRefused, type Reservation } from './file-catalog.js';
import { safeName } from './file-name.js';

/** What `ctx.files` is built on: the bytes, and the records. */
export interface FileDeps {
  store: BlobStore;
  catalog: FileCatalog;
}

interface Mark {
  format: typeof MARK_FORMAT;
  file: string;
  size?: number;
  state?: unknown;
}

const MAX_PATH_LENGTH = 4096;
const MARK_FORMAT = 1;
const MAX_RESERVE_AHEAD = 64 * 1024 * 1024;

export async function describe(store: BlobStore, record: FileRecord): Promise<StoredFile> {
  const { file, name, path, size, sha256, expiresAt } = record;
  const url = record.url ?? (await store.directLink(record, name, expiresAt - Date.now()));
  return { file, name, ...(path && { path }), size, sha256, url };
}

/** An unknown id is not an error. */
export async function removeFile({ store, catalog }: FileDeps, file: string): Promise<void> {
  const reply = await catalog.remove(file);
  if (!isRefused(reply)) await store.remove(file);
  else if (reply.refused !== 'not_found') throw refusalError(reply);
}

/** Starts writing, from zero, a draft that is already recorded in the catalog. */
export async function startDraft(
  deps: FileDeps,
  file: string,
  reservation: Reservation,
  size?: number,
): Promise<Draft> {
  const begun = deps.store.begin(file, optionsOf(deps, file, reservation, size));
  return new OpenDraft(
    deps,
    { file, size },
    await explainFailure(deps, file, begun),
    reservation.reserved,
  );
}

export async function resumeDraft(deps: FileDeps, text: string): Promise<Draft | undefined> {
  const mark = JSON.parse(text) as Mark;
  if (mark.format !== MARK_FORMAT || !isId(mark.file)) return undefined;
  const { file, size } = mark;
  const reservation = await deps.catalog.reserve(file, 0, 0);
  if (isRefused(reservation)) {
    if (reservation.refused !== 'not_found') throw refusalError(reservation);
    const record = await deps.catalog.use(file);
    return isRefused(record) ? undefined : committedDraft(deps.store, record, text);
  }
  const resumed = deps.store.resume(file, mark.state, optionsOf(deps, file, reservation, size));
  const blobDraft = await explainFailure(deps, file, resumed);
  return blobDraft && new OpenDraft(deps, { file, size }, blobDraft, reservation.reserved);
}

/** Throws if this writer has been replaced. */
async function confirm({ catalog }: FileDeps, file: string): Promise<void> {
  granted(await catalog.reserve(file, 0, 0));
}

function optionsOf(
  deps: FileDeps,
  file: string,
  { maxSize }: Reservation,
  size?: number,
): DraftOptions {
  return { size, maxSize, confirm: () => confirm(deps, file) };
}

/** Turns a failure of the store into its cause, where that is known. */
async function explainFailure<T>(deps: FileDeps, file: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    // A later attempt removes this one's blob, so check whether this one has lost its lock.
    if (codeOf(error) === 'ENOENT' || statusOf(error) === 404) await confirm(deps, file);
    if (!isDiskFull(error)) throw error;
    // A draft that has filled the disk blocks every other write, so it is removed at once.
    await removeFile(deps, file);
    throw diskFull(error);
  }
}

async function* chunksOf(content: FileContent): AsyncGenerator<Uint8Array> {
  const whole = typeof content === 'string' || content instanceof Uint8Array;
  for await (const chunk of whole ? [content] : content) {
    yield typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
  }
}

async function discard(content: FileContent): Promise<void> {
  for await (const chunk of chunksOf(content)) void chunk;
}

/** For a tool whose worker died between the commit and the end of the task. */
function committedDraft(store: BlobStore, record: FileRecord, mark: string): Draft {
  return {
    file: record.file,
    written: record.size > 0 ? [{ start: 0, end: record.size }] : [],
    write: discard,
    sync: () => Promise.resolve(mark),
    commit: () => describe(store, record),
  };
}

class OpenDraft implements Draft {
  readonly file: string;
  readonly #size: number | undefined;
  /** What each running write has taken so far. */
  readonly #writes = new Set<{ start: number; end: number }>();
  #appended: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(
    private readonly deps: FileDeps,
    { file, size }: { file: string; size?: number },
    private readonly blobDraft: BlobDraft,
    private reserved: number,
  ) {
    this.file = file;
    this.#size = size;
  }

  get written(): Ranges {
    return this.blobDraft.written;
  }

  write(content: FileContent, at?: number): Promise<void> {
    if (this.blobDraft.finished) return discard(content);
    if (at !== undefined) return this.#writeAt(content, at);
    const append = this.#appended.then(() => this.#writeAt(content, this.written.at(-1)?.end ?? 0));
    this.#appended = append.catch(ignore);
    return append;
  }

  async sync(): Promise<string> {
    const state = await explainFailure(this.deps, this.file, this.blobDraft.sync());
    const mark: Mark = { format: MARK_FORMAT, file: this.file, size: this.#size, state };
    return JSON.stringify(mark);
  }

  async commit(options: Parameters<Draft['commit']>[0]): Promise<StoredFile> {
    const { deps, file } = this;
    const { path } = options;
    if (path !== undefined && !(typeof path === 'string' && path.length <= MAX_PATH_LENGTH))
      throw new ToolContractError(
        `A file's path is text of at most ${MAX_PATH_LENGTH} characters.`,
      );
    await this.#appended;
    if (this.#writes.size > 0)
      throw new ToolContractError('A draft was committed while a write was running.');
    const size = prefixOf(this.written);
    if (size !== (this.written.at(-1)?.end ?? 0)) {
      throw new ToolContractError(`A draft was committed with nothing written at offset ${size}.`);
    }
    if (size !== (this.#size ?? size)) throw wrongSize(this.#size!, size);

    this.#closed = true;
    const { blob, sha256 } = await explainFailure(
      deps,
      file,
      this.blobDraft.finish(options.signal),
    );
    if (options.sha256 !== undefined && options.sha256.toLowerCase() !== sha256) {
      await removeFile(deps, file);
      throw wrongHash(options.sha256, sha256);
    }
    const name = safeName(options.name);
    const record = granted(await deps.catalog.commit({ file, blob, name, path, size, sha256 }));
    // The file is committed. Other blobs that cannot be removed now are removed with the file.
    await deps.store.remove(file, record.blob).catch(ignore);
    return describe(deps.store, record);
  }

  async #writeAt(content: FileContent, at: number): Promise<void> {
    if (this.#closed) throw new ToolContractError('A draft was written to after its commit.');
    if (!Number.isSafeInteger(at) || at < 0)
      throw new ToolContractError(`${at} is not an offset in a file.`);
    const taken = { start: at, end: at };
    this.#writes.add(taken);
    try {
      const writing = this.blobDraft.write(this.#checkChunks(content, taken), at);
      await explainFailure(this.deps, this.file, writing);
    } finally {
      this.#writes.delete(taken);
    }
  }

  async *#checkChunks(content: FileContent, taken: { end: number }): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunksOf(content)) {
      if (chunk.length === 0) continue;
      const [start, end] = [taken.end, taken.end + chunk.length];
      if (end > (this.#size ?? end)) throw wrongSize(this.#size!, 'more');
      if (end > this.reserved) await this.#reserve(end);
      // A byte that has been hashed or checkpointed must never change.
      if (
        [...this.written, ...this.#writes].some(
          (range) => range.end > range.start && range.start < end && start < range.end,
        )
      ) {
        throw new ToolContractError(
          `A draft was written twice between offsets ${start} and ${end}.`,
        );
      }
      taken.end = end;
      yield chunk;
    }
  }

  async #reserve(need: number): Promise<void> {
    const want = need + Math.min(need, MAX_RESERVE_AHEAD);
    const { reserved } = granted(await this.deps.catalog.reserve(this.file, need, want));
    this.reserved = Math.max(this.reserved, reserved);
  }
}

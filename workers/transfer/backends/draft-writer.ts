import type { BlobAddress, BlobDraft, BlobStore } from '../../../src/files/blobs/blob-store.js';
import { prefixOf } from '../../../src/files/blobs/ranges.js';
import { type Checksum, checksumsOf } from '../checksum.js';
import type { Entry, WriteOptions, Writer } from './backend.js';

/** An unfinished file: a draft of a blob store, which is in the folder of the task that began it. */
export interface SavedDraft {
  scratch: string;
  file: string;
  state?: unknown;
}

export interface DraftOptions {
  store: BlobStore;
  signal: AbortSignal;
  /** Throws if this attempt has been replaced. */
  confirm(this: void): Promise<void>;
  /** Gives the finished blob its name. */
  publish(blob: BlobAddress, size: number, checksums: Checksum[]): Promise<Entry>;
}

/** Writes a file as a draft of a blob store. `undefined` if the draft that was saved is lost. */
export async function draftWriter(
  draftOptions: DraftOptions,
  { scratch, file, state }: SavedDraft,
  { source, algorithms }: WriteOptions,
): Promise<Writer | undefined> {
  const { store, signal, confirm } = draftOptions;
  const terms = { size: source.size, maxSize: source.size ?? Infinity, confirm };
  const draft: BlobDraft | undefined = await (state
    ? store.resume(file, state, terms)
    : store.begin(file, terms));
  if (!draft) return undefined;
  return {
    get written() {
      return draft.written;
    },
    write: (chunks, at) => draft.write(chunks, at),
    save: async (): Promise<SavedDraft> => ({ scratch, file, state: await draft.sync() }),
    async commit() {
      const { blob, sha256 } = await draft.finish(signal);
      const size = prefixOf(draft.written);
      const content =
        algorithms.length > 1 && (await store.read({ file, blob }, { start: 0, end: size }));
      const checksums = content
        ? await checksumsOf(content, algorithms, size)
        : [`sha256:${sha256}`];
      const entry = await draftOptions.publish({ file, blob }, size, checksums);
      await store.remove(file);
      return entry;
    },
  };
}

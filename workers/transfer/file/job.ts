import { z } from 'zod';
import type { Pace } from '../../../src/base/net/send-blocks.js';
import type { InternalFiles } from '../../../src/files/files.js';
import type { InternalCheckpoint } from '../../../src/tool/context.js';
import type { Entry, Note, Place, ReadOptions } from '../backends/backend.js';
import type { Existing, Overwrite, Source } from './decide.js';

export const CONNECTIONS = 4;

/** An unfinished copy. */
export const PARTIAL = z.object({
  /** What a later task finds it by. */
  key: z.string(),
  path: z.string(),
  source: z.custom<Entry>(),
  /** What its writer saved, and how many bytes it had. */
  saved: z.unknown(),
  bytes: z.number(),
  /** How many of those an earlier task moved. */
  inherited: z.number().optional(),
  /** Whether bytes from different replies may be joined: a version or a checksum would show a change. */
  resumable: z.boolean(),
  /** Whether they were joined although the versions were missing or differed. */
  doubtful: z.boolean().optional(),
});
export type PartialCopy = z.infer<typeof PARTIAL>;

/** What one attempt at a file leaves for the next. */
export const FILE_STATE = z.object({
  /** How often the source has been seen to change. */
  changes: z.number().optional(),
  /** The source has got a range wrong, and is asked for none. */
  noRanges: z.boolean().optional(),
  /** The checksum was not that of the unpacked bytes, so it may be that of the packed ones. */
  raw: z.boolean().optional(),
  partial: PARTIAL.optional(),
});
export type FileState = z.infer<typeof FILE_STATE>;

/** The notes of a destination whose files do not carry their own, or an index of those that do. */
export interface NoteStore {
  find(file: Entry): Promise<Note | undefined>;
  /** Resolves once the note is durable, if the back end has no other. */
  add(file: Entry, note: Note): Promise<void>;
}

/** One file to copy. */
export interface Job {
  from: Place;
  /** What is known of it beforehand. Its checksums, and a size that has no version, must hold. */
  source: Source;
  /** A folder, and the path under it: by default, the source's name. */
  to: Place;
  path?: string;
  /** What a plan has found at the path: `null` for nothing. */
  existing?: Existing | null;
  /** An earlier attempt may have copied it, and died before it could say so. */
  again?: boolean;
  overwrite: Overwrite;
  dryRun?: boolean;
  /** A file that is there is read, whatever its note says. */
  verify?: boolean;
  /** Tells this transfer's copies from others. */
  task: string;
  notes: NoteStore;
  state: InternalCheckpoint<FileState>;
  files: InternalFiles;
  connections?: number;
  /** How often it starts again if the source changes. By default, 3 times. */
  maxChanges?: number;
  /** A call for one file: its result has a SHA-256, and it always looks for an earlier call's partial copy. */
  single?: boolean;
  contentType?: string;
  refusePages?: ReadOptions['refusePages'];
  signal: AbortSignal;
  pace?: Pace;
  /** Throws if this attempt has been replaced. */
  confirm(): Promise<void>;
  /** `moved` is `done`, less what an earlier task left. */
  progress(done: number, total: number | undefined, restarts: number, moved: number): void;
}

/** Confirms that this worker still has the task, with at most one call to Redis a second. */
export function confirmer(files: InternalFiles, signal: AbortSignal): () => Promise<void> {
  const FRESH = 1000;
  let last = { at: performance.now(), answer: Promise.resolve() };
  return async () => {
    // Again, if the worker was frozen while it waited for the answer.
    do {
      if (performance.now() - last.at >= FRESH)
        last = { at: performance.now(), answer: files.confirm() };
      await last.answer;
    } while (performance.now() - last.at >= 5 * FRESH);
    signal.throwIfAborted();
  };
}

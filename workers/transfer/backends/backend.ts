import type { Pace } from '../../../src/base/net/send-blocks.js';
import type { Ranges } from '../../../src/files/blobs/ranges.js';
import type { ByteRange, StoredFile } from '../../../src/index.js';
import type { Checksum } from '../checksum.js';

/**
 * One kind of storage, as one attempt at a task uses it. A path is whatever names a file there,
 * and a folder's path is empty or ends with a slash. Errors are for `classified`.
 */
export interface Backend {
  /** Absent if its files are local, and so are cheap to read again. */
  readonly host?: string;
  /** Whether a file carries its own note, which `stat` gives. */
  readonly keepsNotes?: boolean;
  /** A name for the path that is the same however it was reached. */
  locate(path: string): string;
  stat(path: string): Promise<Entry | undefined>;
  /** The files under a path, by their paths from there. If it names one file, that path is empty. */
  list?(path: string, options?: ListOptions): AsyncIterable<Page>;
  read(path: string, options?: ReadOptions): Promise<Content>;

  /** Throws if the folder cannot be written. `parent` is a task that has prepared it before. */
  prepare?(folder: string, parent?: string): Promise<void>;
  /** Gives a function that maps names of the same file to one, such as `A.txt` and `a.txt`. */
  folding?(): Promise<(path: string) => string>;
  /** Writes a small file at once. It may free `bytes`. */
  put?(path: string, bytes: Buffer, options: WriteOptions): Promise<Entry>;
  /** Begins a file of any size, or goes on from what its writer saved: `undefined` if that is lost. */
  begin?(path: string, options: WriteOptions, saved?: unknown): Promise<Writer | undefined>;
  /** Removes an unfinished file. One that has been committed since it was saved stays. */
  discard?(path: string, saved: unknown): Promise<void>;
  copiesFrom?(other: Backend): boolean;
  /** Has the server copy a file of a back end that it `copiesFrom`. `undefined` if it will not. */
  copy?(from: ServerCopy, path: string, options: WriteOptions): Promise<Entry | undefined>;
  /**
   * A file that is missing is no error. With `expected`, it throws `Occupied` if the file there has
   * another stamp, and it also removes the folders that are left empty.
   */
  remove?(path: string, expected?: Entry): Promise<void>;
  /** Makes the files so far survive a power cut. */
  sync?(): Promise<void>;
  /** Removes this task's temporary files. With `keepPartial`, its unfinished copies stay. */
  tidy?(keepPartial: boolean): Promise<void>;
}

/** A file or a folder of a back end. */
export interface Place {
  backend: Backend;
  path: string;
}

export interface Entry {
  path: string;
  size?: number;
  /** Differs if the content may have, as a strong ETag does. */
  version?: string;
  /** Tells this file from any other that has had its path. Absent if it may not be looked at. */
  stamp?: string;
  /** What the content must match. */
  checksums?: Checksum[];
  /** What a browser would call it. */
  name?: string;
  attributes?: Attributes;
  note?: Note;
  stored?: StoredFile;
  /** What is doubtful about its content. With `mayBeCut`, it must not replace a file. */
  warning?: string;
  mayBeCut?: boolean;
  /** What its back end needs to read further ranges. */
  hints?: Record<string, string | boolean | undefined>;
  /** Why it cannot be read. The path of a folder that cannot be listed ends with a slash. */
  problem?: { kind: string; message: string };
}

/** What a copy keeps, as far as its back end can. */
export interface Attributes {
  /** In milliseconds since 1970. */
  modifiedAt?: number;
  mode?: number;
  mediaType?: string;
  /** An object's own headers, such as `cache-control`, and its user metadata. */
  headers?: Record<string, string>;
}

/** What is known of a file at a destination, for as long as its stamp is the same. */
export interface Note {
  /** The transfer that wrote it. Absent if it was only found to be equal to its source. */
  task?: string;
  /** A digest of the source's address, and the version that the source had. */
  source: string;
  version?: string;
  checksums: Checksum[];
  /** The stamp of the file that had the path before. */
  replaces?: string;
}

export interface ListOptions {
  cursor?: unknown;
  /** These need not be looked at. A folder's path ends with a slash. */
  skip?(this: void, path: string): boolean;
  /** A folder on this machine that is left out, by whatever name the listing comes to it. */
  except?: string;
  /** If there are more files than this, only their number matters. */
  limit?: number;
}

export interface Page {
  entries: Entry[];
  /** JSON from which a later attempt can list the rest. */
  cursor?: unknown;
  /** The commit that is being listed. */
  revision?: string;
}

export interface ReadOptions {
  /** By default all of it, asked for in the plainest way. */
  range?: ByteRange;
  /** From an earlier read. It throws `StartOver` unless the file has that size and version. */
  known?: Entry;
  /** If the file has this version, the content may be empty. */
  unless?: string;
  /** The bytes as they are sent, whatever their `Content-Encoding`. */
  raw?: boolean;
  /** A checksum or a size is known, which will show if the file is cut short. */
  checked?: boolean;
  /** What the copy is to be called. */
  savedAs?: string;
  /** Fails on a web page. `suspect`: if the name suggests another kind of file. `unnamed`: unless it suggests a page. */
  refusePages?: 'suspect' | 'unnamed';
  signal?: AbortSignal;
}

export interface Content {
  entry: Entry;
  /** Where its bytes end: before or after the range that was asked for, or at `Infinity`. */
  end: number;
  /** Whether other ranges of the file can be read: `maybe` if it has not been seen to work. */
  ranges: 'yes' | 'maybe' | 'no';
  /** A chunk is good only until the next is asked for. */
  chunks: AsyncIterable<Buffer>;
  /** In place of `chunks`: all of them, for the caller to keep, if they have come already. */
  arrived?(): Buffer | undefined;
  close(): void;
}

export interface WriteOptions {
  /** The file that is copied. */
  source: Entry;
  /** What is at the path. It throws `Occupied`, and publishes nothing, if something else is. */
  replaces?: Entry;
  note?: Note;
  /** A writer gives `approve` the content's checksums by these. */
  algorithms: string[];
  /** Called just before the file takes its name, which it does only if this resolves. */
  approve(this: void, file: Entry): Promise<void>;
  pace?: Pace;
}

/** An unfinished file, which no one can see yet. */
export interface Writer {
  readonly written: Ranges;
  /** Concurrent writes must be within this many pieces of this size. By default, they may be anywhere. */
  readonly window?: { pieces: number; size: number };
  /** Set if, to go on from what it has saved, it would need the source from its start again. */
  readonly rereads?: boolean;
  /** If the chunks throw, it keeps what they gave. It may take less: `written` says. */
  write(chunks: AsyncIterable<Uint8Array>, at: number): Promise<void>;
  /** Makes what it can durable, and returns JSON for `begin` and `discard`, if there is any. */
  save(): Promise<unknown>;
  commit(): Promise<Entry>;
  /** Frees what it holds in this process. */
  close?(): Promise<void>;
}

export interface ServerCopy extends Place {
  /** Keeps JSON for `discard`. */
  save(state: unknown): Promise<void>;
}

/** The copy cannot be continued, and must start again from zero. */
export class StartOver extends Error {
  constructor(readonly why: 'changed' | 'bad_ranges' | 'decoded') {
    super(why);
  }
}

/** What is at the path is not what the write was to replace. */
export class Occupied extends Error {}

export function under({ backend, path }: Place, inner: string): Place {
  return { backend, path: path + inner };
}

export function asFolder(path: string): string {
  return path.replace(/[^/]$/, '$&/');
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

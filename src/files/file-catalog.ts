/** A committed file. */
export interface FileRecord {
  file: string;
  blob: string;
  name: string;
  path?: string;
  size: number;
  sha256: string;
  /** When the file is due to expire, at the latest, in milliseconds since 1970. */
  expiresAt: number;
  /** The same, at the earliest. The two differ while a task that keeps the file is live. */
  keptUntil: number;
  /** A signed link. Without one, the blob store's own is used. */
  url?: string;
}

export type Refused =
  | { refused: 'lock_lost' | 'not_found' | 'in_use' | 'quota_redis' }
  | { refused: 'too_large' | 'quota_bytes' | 'quota_files'; limit: number };

export interface Reservation {
  /** Bytes counted against the owner's quota for this draft. */
  reserved: number;
  /** The largest that a file may be. */
  maxSize: number;
}

/** How many more files and bytes an owner's quotas admit. */
export interface Room {
  files: number;
  bytes: number;
}

/**
 * Which files there are, as one writer sees them: an attempt at a task, or a request that brings
 * an upload. Arguments and replies are plain JSON, so it can be proxied to another process.
 */
export interface FileCatalog {
  /** What every new file id ends with: see store-mark.ts. */
  storeMark(): Promise<string>;
  /**
   * Records a draft and reserves `bytes` for it. It comes before any byte is stored. An id that is
   * `chosen`, not random, may have been used before.
   */
  begin(file: string, bytes: number, chosen?: boolean): Promise<Reservation | Refused>;
  /** Raises a draft's reservation to `need` at least, and towards `want`. */
  reserve(file: string, need: number, want: number): Promise<Reservation | Refused>;
  /** Makes a draft a file. If it is one already, the existing record is returned. */
  commit(
    record: Omit<FileRecord, 'expiresAt' | 'keptUntil' | 'url'>,
  ): Promise<FileRecord | Refused>;
  /** Finds a finished file, and keeps it while the writer's task lives. */
  use(file: string): Promise<FileRecord | Refused>;
  /** Forgets a file or a draft. The caller then removes its bytes. */
  remove(file: string): Promise<{ removed: true } | Refused>;
  room(): Promise<Room>;
  /** Until when a file or a draft is kept at least. */
  expiry(file: string): Promise<{ keptUntil: number } | Refused>;
  /** This and the next two are only for an attempt. `InternalFiles` describes them. */
  confirm(): Promise<{ held: true } | Refused>;
  leave(key: string, left: { state: unknown; draft?: string }): Promise<{ left: true } | Refused>;
  take(key: string): Promise<{ state?: unknown } | Refused>;
}

/** Enough of a catalog to tell which ids are of an owner's files. */
export type FileFinder = Pick<FileCatalog, 'storeMark' | 'use'>;

export function isRefused(reply: object): reply is Refused {
  return 'refused' in reply;
}

import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../base/id.js';
import type { Keyring, Sealed } from '../base/secret/keyring.js';
import type { Fence } from '../redis/claim.js';
import { listOf, type LuaList, type Namespace } from '../redis/namespace.js';
import type { FileCatalog, FileRecord, Refused, Reservation } from './file-catalog.js';
import { ensureStoreMark, readStoreMark } from './store-mark.js';

export interface FileLimits {
  maxFileSize: number;
  maxFileBytesPerOwner: number;
  maxFilesPerOwner: number;
}

/** Who is asking: an attempt (`fence`), a request with an upload (`writer`), or just the owner. */
export interface FileActor {
  owner: string;
  fence?: Fence;
  writer?: string;
}

interface SealedRecord extends Pick<
  FileRecord,
  'file' | 'blob' | 'size' | 'expiresAt' | 'keptUntil'
> {
  /** The name, the path and the hash, any of which would tell what the file is. */
  about: Sealed;
}

/** What `create_upload` was told, and the link that it gave. */
export interface UploadOptions {
  name: string;
  size?: number;
  sha256?: string;
  url: string;
}

/** How far an upload has durably got. */
export interface UploadProgress {
  offset: number;
  length?: number;
  mark?: string;
}

/** `metadata` is the `Upload-Metadata` that a tus client began with. */
export type Upload = { metadata?: string } & (
  | { finished: FileRecord }
  | {
      finished?: undefined;
      owner: string;
      options: UploadOptions;
      progress: UploadProgress;
      busy: boolean;
    }
);

const BATCH = 100;
const SWEEP_POLL = 100;

/** The records of files in Redis. lua/shared/file.lua describes them. */
export class FileRecords {
  #mark: Promise<string> | undefined;

  constructor(
    private readonly namespace: Namespace,
    private readonly keyring: Keyring,
    private readonly limits: FileLimits,
  ) {}

  catalog(actor: FileActor): FileCatalog {
    const run = <Reply>(script: string, args: object): Promise<Reply> => {
      const all = this.#withLimits({ ...actor, ...args });
      return actor.fence
        ? this.namespace.runWithRetry(script, all)
        : this.namespace.run(script, all);
    };
    const opened = (reply: SealedRecord | Refused): FileRecord | Refused =>
      'refused' in reply ? reply : this.#unseal(reply);
    const leftContext = (key: string): string => `left ${digest(actor.owner, key)}`;
    return {
      storeMark: () =>
        actor.fence ? this.namespace.untilAnswered(() => this.storeMark()) : this.storeMark(),
      async begin(file, bytes, chosen) {
        type Reply = Reservation | Refused | { sweeping: true };
        for (;;) {
          const reply = await run<Reply>('file-begin', { file, bytes, chosen });
          if (!('sweeping' in reply)) return reply;
          await sleep(SWEEP_POLL);
        }
      },
      reserve: (file, need, want) => run('file-reserve', { file, need, want }),
      commit: async ({ name, path, sha256, ...rest }) => {
        const about = this.keyring.seal({ name, path, sha256 }, `file ${rest.file}`);
        return opened(await run('file-commit', { ...rest, about }));
      },
      use: async (file) => opened(await run('file-use', { file })),
      remove: (file) => run('file-remove', { file }),
      room: () => run('file-room', {}),
      expiry: (file) => run('file-expiry', { file }),
      confirm: () => run('file-confirm', {}),
      leave: (key, { state, draft }) => {
        const sealed = this.keyring.seal({ state }, leftContext(key));
        return run('file-leave', { digest: digest(key), state: sealed, draft });
      },
      take: async (key) => {
        const reply = await run<{ state?: Sealed } | Refused>('file-take', { digest: digest(key) });
        if ('refused' in reply) return reply;
        // Nothing depends on it, so its key may have been retired.
        return this.keyring.tryOpen<{ state?: unknown }>(reply.state, leftContext(key)) ?? {};
      },
    };
  }

  storeMark(): Promise<string> {
    return (this.#mark ??= ensureStoreMark(this.namespace).catch((error: unknown) => {
      this.#mark = undefined;
      throw error;
    }));
  }

  /** Asks Redis again, which has another mark or none if it has lost its data. */
  refreshStoreMark(): Promise<string | undefined> {
    this.#mark = undefined;
    return readStoreMark(this.namespace);
  }

  /** Records a draft that no task owns, for `retention` and then as long again once it is finished. */
  expectUpload(
    owner: string,
    file: string,
    options: UploadOptions,
    retention: number,
  ): Promise<Reservation | Refused> {
    const upload = this.keyring.seal(options, `upload ${file}`);
    return this.namespace.run(
      'file-begin',
      this.#withLimits({ owner, file, bytes: options.size ?? 0, upload, retention }),
    );
  }

  /**
   * Reads an upload. With `takeOver`, that writer replaces any other: from the offset `at` if the
   * upload stands there, or from zero if none is given.
   */
  async upload(
    file: string,
    takeOver?: { writer: string; at?: number; metadata?: string },
  ): Promise<Upload | undefined> {
    type Reply = {
      entry?: SealedRecord;
      metadata?: Sealed;
      owner: string;
      upload: Sealed;
      progress: UploadProgress;
      busy: boolean;
    };
    const context = `metadata of upload ${file}`;
    const reply = await this.namespace.run<Reply | undefined>('file-upload', {
      file,
      ...takeOver,
      metadata: takeOver?.metadata ? this.keyring.seal(takeOver.metadata, context) : undefined,
    });
    if (!reply) return undefined;
    // The file does not depend on it, so its key may have been retired.
    const metadata = this.keyring.tryOpen<string>(reply.metadata, context);
    if (reply.entry) return { finished: this.#unseal(reply.entry), metadata };
    return { ...reply, metadata, options: this.keyring.open(reply.upload, `upload ${file}`) };
  }

  /** With `holdFor`, no other writer can take over for that long. */
  received(
    actor: FileActor,
    file: string,
    progress: UploadProgress,
    holdFor?: number,
  ): Promise<{ saved: true } | Refused> {
    return this.namespace.run('file-received', { ...actor, file, progress, holdFor });
  }

  /** For the bearer of a signed link, whoever that is. */
  async find(file: string): Promise<FileRecord | undefined> {
    const found = await this.namespace.run<SealedRecord | undefined>('file-find', { file });
    return found && this.#unseal(found);
  }

  /** Newest first. `undefined` if the cursor is not one of this owner's. */
  async list(
    owner: string,
    cursor?: string,
  ): Promise<{ records: FileRecord[]; nextCursor?: string } | undefined> {
    const context = `files of ${owner}`;
    const before = this.keyring.tryOpen<string>(cursor, context);
    if (cursor && !before) return undefined;
    type Reply = { entries: LuaList<SealedRecord>; last?: string };
    const { entries, last } = await this.namespace.run<Reply>('file-list', {
      owner,
      before,
      batch: BATCH,
    });
    return {
      records: listOf(entries).map((sealed) => this.#unseal(sealed)),
      nextCursor: last && this.keyring.seal(last, context),
    };
  }

  /** Returns files whose bytes are to be removed. Any not reported `emptied` in time come again. */
  async sweep(emptied: string[]): Promise<{ trash: string[]; more: boolean }> {
    type Reply = { trash: LuaList<string>; more: boolean };
    const { trash, more } = await this.namespace.run<Reply>('file-sweep', {
      emptied,
      batch: BATCH,
    });
    return { trash: listOf(trash), more };
  }

  /** True for one process in each `interval`. */
  async takeScan(interval: number): Promise<boolean> {
    const key = this.namespace.key('store-scanned');
    return (
      (await this.namespace.command((redis) => redis.set(key, '', 'PX', interval, 'NX'))) !== null
    );
  }

  /** Those of the ids that have no record. */
  async unknown(files: string[]): Promise<string[]> {
    const known = await this.namespace.command((redis) =>
      Promise.all(files.map((file) => redis.exists(this.namespace.key('file', file)))),
    );
    return files.filter((_file, index) => !known[index]);
  }

  async used(): Promise<number> {
    return Number(
      await this.namespace.command((redis) => redis.hget(this.namespace.key('file-usage'), 'all')),
    );
  }

  #withLimits(args: { owner: string; [more: string]: unknown }): object {
    const { maxFileSize, maxFileBytesPerOwner, maxFilesPerOwner } = this.limits;
    const limits = { size: maxFileSize, bytes: maxFileBytesPerOwner, files: maxFilesPerOwner };
    const quota = this.namespace.quotaOf(args.owner);
    return { ...args, limits, quota, keyId: this.keyring.ids[0] };
  }

  #unseal({ about, ...record }: SealedRecord): FileRecord {
    return {
      ...record,
      ...this.keyring.open<Pick<FileRecord, 'name' | 'path' | 'sha256'>>(
        about,
        `file ${record.file}`,
      ),
    };
  }
}

import type { Keyring } from '../base/secret/keyring.js';
import type { Fence } from '../redis/claim.js';
import type { Namespace } from '../redis/namespace.js';
import type { Settings } from '../settings/settings.js';
import type { BlobStore } from './blobs/blob-store.js';
import { openStore, storeOptions } from './blobs/open-store.js';
import {
  type FileCatalog,
  type FileFinder,
  type FileRecord,
  isRefused,
  type Refused,
} from './file-catalog.js';
import { Links } from './links.js';
import { FileRecords } from './records.js';
import { Sweeper } from './sweeper.js';

export interface FileServiceDeps {
  settings: Settings;
  namespace: Namespace;
  keyring: Keyring;
  now(): number;
}

export interface AttemptScope {
  namespace: Namespace;
  fence: Fence;
  owner: string;
  baseUrl?: string;
}

/** Throws a `SetupError` if the store cannot be used. It does not need Redis to be up. */
export async function openFileService(deps: FileServiceDeps): Promise<FileService> {
  return new FileService(deps, await openStore(storeOptions(deps.settings)));
}

/** The files of one deployment: their records in Redis, their bytes, and links to them. */
export class FileService {
  readonly records: FileRecords;
  readonly links: Links;
  readonly #sweeper: Sweeper;

  constructor(
    private readonly deps: FileServiceDeps,
    readonly store: BlobStore,
  ) {
    const now = (): number => deps.now();
    this.records = new FileRecords(deps.namespace, deps.keyring, deps.settings);
    this.links = new Links(deps.keyring, now);
    this.#sweeper = new Sweeper(this.records, store, now);
  }

  get settings(): Settings {
    return this.deps.settings;
  }

  now(): number {
    return this.deps.now();
  }

  catalogFor({ namespace, fence, owner, baseUrl }: AttemptScope): FileCatalog {
    const records = new FileRecords(namespace, this.deps.keyring, this.deps.settings);
    const plain = records.catalog({ owner, fence });
    const link = (reply: FileRecord | Refused): FileRecord | Refused =>
      isRefused(reply) ? reply : this.linked(reply, baseUrl);
    return {
      ...plain,
      commit: (record) => plain.commit(record).then(link),
      use: (file) => plain.use(file).then(link),
    };
  }

  /**
   * Unlike an attempt's catalog, it asks Redis for the mark only once in a process, and does not make
   * the task a reader, which would keep the file from being deleted during the task's cleanup.
   */
  finderFor(namespace: Namespace, owner: string): FileFinder {
    const { records } = this;
    return {
      storeMark: () => namespace.untilAnswered(() => records.storeMark()),
      use: (file) => namespace.untilAnswered(() => records.catalog({ owner }).use(file)),
    };
  }

  linked(record: FileRecord, baseUrl: string | undefined): FileRecord {
    return baseUrl ? { ...record, url: this.links.make('read', baseUrl, record) } : record;
  }

  sweep(): Promise<void> {
    return this.#sweeper.sweep();
  }

  /** `used` counts what drafts have reserved as well. */
  async space(): Promise<{ used: number; free?: number }> {
    const [used, free] = await Promise.all([this.records.used(), this.store.free()]);
    return { used, free };
  }

  close(): Promise<void> {
    this.#sweeper.stop();
    this.store.close();
    return Promise.resolve();
  }
}

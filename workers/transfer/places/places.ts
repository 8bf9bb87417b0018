import { setMaxListeners } from 'node:events';
import { resolve } from 'node:path';
import { digest } from '../../../src/base/id.js';
import {
  isS3Address,
  isUnder,
  parseS3Address,
  type S3Address,
} from '../../../src/base/net/s3-address.js';
import type { InternalFiles } from '../../../src/files/files.js';
import { type Checkpoint, type Files, ToolError } from '../../../src/index.js';
import { LOCAL_OWNER, ownerGroup } from '../../../src/task/owner.js';
import {
  addressUnder,
  isHubAddress,
  isInOwnFolder,
  isUrl,
  isWebAddress,
  OWN_FOLDER,
} from '../address.js';
import { asFolder, type Backend, type Place } from '../backends/backend.js';
import { Folder } from '../backends/folder/folder.js';
import { refused, Root, type RootKind } from '../backends/folder/root.js';
import { Http } from '../backends/http/http.js';
import { Put } from '../backends/http/put.js';
import type { Access } from '../backends/http/session.js';
import { Tus } from '../backends/http/tus.js';
import { HuggingFace } from '../backends/hugging-face.js';
import type { Daemon } from '../backends/rclone/daemon.js';
import type { RcloneRemote } from '../backends/rclone/program.js';
import { Rclone } from '../backends/rclone/rclone.js';
import { Store } from '../backends/store.js';
import { failure, inOwnStore, readOnly } from '../failures.js';
import type { TransferSettings } from '../settings.js';
import type { Connections } from './connections.js';
import { findRemote, type Remote } from './remotes.js';

export interface Task {
  taskId: string;
  owner: string;
  files: Files;
  signal: AbortSignal;
  attempt?: number;
}

type Headers = Record<string, string>;

/** Turns addresses into back ends for one attempt, if its owner may use them. */
export class Places {
  readonly settings: TransferSettings;
  readonly files: InternalFiles;
  readonly #opened = new Map<string, Promise<unknown>>();
  readonly #refusals = new Map<Remote, ToolError>();

  constructor(
    private readonly connections: Connections,
    readonly task: Task,
  ) {
    this.settings = connections.settings;
    this.files = task.files as InternalFiles;
    setMaxListeners(0, task.signal);
  }

  /** What notes call a transfer. It begins with its owner, who alone may replace its copies by default. */
  transferId(id: string): string {
    return `${digest(ownerGroup(this.task.owner)).slice(0, 12)}.${id}`;
  }

  /** What `NAME:path` stands for. It must never be shown. */
  expand(address: string): { url: string; remote?: Remote } {
    const { remote, path } = findRemote(address, this.task.owner, this.settings) ?? {};
    return remote
      ? { url: path ? addressUnder(remote.url, path) : remote.url, remote }
      : { url: address };
  }

  /** Whether it is a web or Hugging Face URL, as opposed to a path in a folder, a bucket or an rclone remote. */
  isEndpoint(address: string): boolean {
    const { url, remote } = this.expand(address);
    return isUrl(url) && !isS3Address(url) && !remote?.rclone;
  }

  /** `revision` is the commit at which to read a repository. */
  async source(
    address: string,
    { headers, revision }: { headers?: Headers; revision?: string } = {},
  ): Promise<Place> {
    const { url, remote } = this.expand(address);
    if (remote?.rclone) return this.#rclone(url, remote);
    if (!isUrl(url)) return this.local(url);
    if (isS3Address(url)) return this.#bucket(url, remote);
    if (!isHubAddress(url))
      return { backend: new Http(this.#access(remote, headers), url), path: '' };

    // HF_TOKEN is the operator's, so only the local owner may use it.
    const { hfEndpoint, hfToken } = this.settings;
    const token = remote ? remote.token : this.task.owner === LOCAL_OWNER && hfToken;
    const clientFor = this.connections.web(new URL(hfEndpoint).origin);
    const all = { ...headers, ...(token && { authorization: `Bearer ${token}` }) };
    const backend = new HuggingFace(
      { clientFor, headers: all, signal: this.task.signal },
      hfEndpoint,
      url,
      revision,
    );
    return { backend, path: backend.path };
  }

  /** The source's id in notes, and its location if it could also be a destination. */
  async identify(address: string): Promise<{ id: string; location?: string }> {
    if (this.isEndpoint(address)) return { id: digest('source', address) };
    const { backend, path } = await this.source(address);
    const location = backend.locate(path);
    return { id: digest('source', backend.host ? address : location), location };
  }

  local(path: string): Promise<Place> {
    return this.#folder('upload', path);
  }

  stored(file: string): Place {
    return { backend: new Store(this.files), path: file };
  }

  /** A folder to write in or, without an address, the file store. `task` tells a transfer's files from others there. */
  async destination(
    address: string | undefined,
    {
      task,
      paths,
      again = this.task.attempt !== 1,
    }: { task: string; paths: boolean; again?: boolean },
  ): Promise<Place> {
    if (address === undefined)
      return {
        backend: new Store(this.files, { task: this.transferId(task), paths, again }),
        path: '',
      };
    const { url } = this.#writable(address);
    if (this.isEndpoint(address)) {
      const nextStep = 'To send a stored file to a URL, use upload.';
      throw failure(
        'invalid_url',
        'Files can be written only to a path, to S3 or through rclone.',
        nextStep,
      );
    }
    const { backend, path } = await (isUrl(url)
      ? this.source(address)
      : this.#folder('download', url));
    if (isInOwnFolder(path)) throw refused('download', "That path is in Longhaul's own data.");
    return { backend, path: asFolder(path) };
  }

  /** A URL that takes a PUT, or a tus endpoint. */
  endpoint(
    address: string,
    protocol: 'put' | 'tus',
    headers: Headers | undefined,
    delivered: Checkpoint<boolean>,
  ): Place {
    const { url, remote } = this.#writable(address);
    const access = this.#access(remote, headers);
    return {
      backend: protocol === 'tus' ? new Tus(access, url) : new Put(access, url, delivered),
      path: '',
    };
  }

  #writable(address: string): { url: string; remote?: Remote } {
    const { url, remote } = this.expand(address);
    if (!remote || remote.write) return { url, remote };
    throw readOnly(remote.name);
  }

  #access(remote: Remote | undefined, headers: Headers | undefined): Access {
    const trusted = remote && isWebAddress(remote.url) ? new URL(remote.url).origin : undefined;
    const clientFor = this.connections.web(trusted);
    return {
      clientFor,
      headers: remote ? { ...headers, ...remote.headers } : headers,
      signal: this.task.signal,
    };
  }

  async #folder(kind: RootKind, address: string): Promise<Place> {
    const { uploadRoot, downloadRoot, dataDir, store = dataDir } = this.settings;
    const given = kind === 'upload' ? uploadRoot : downloadRoot;
    const root = await this.#once(kind, () => Root.open(kind, given, [dataDir, store]));
    const path = root.pathOf(address);
    const { taskId, signal } = this.task;
    const confirm = (): Promise<void> => this.files.confirm();
    return { backend: new Folder(root, { taskId, folder: asFolder(path), signal, confirm }), path };
  }

  /** The worker's credentials are not the caller's, so they are used only where the operator allows. */
  async #bucket(url: string, remote: Remote | undefined): Promise<Place> {
    const { allowBuckets = [], store: ownStore = '', maxFileSize, dataDir } = this.settings;
    const address = s3AddressOf(url);
    const store = isS3Address(ownStore) ? parseS3Address(ownStore) : undefined;
    if (store && isUnder(address, store)) throw inOwnStore();
    if (!remote && !allowBuckets.some((prefix) => isUnder(address, parseS3Address(prefix)))) {
      throw failure(
        'bucket_not_allowed',
        `The operator has not allowed transfers with that part of the bucket ${address.bucket}.`,
        'Use a presigned https URL, or ask the operator to add it to --allow-buckets.',
      );
    }
    const backend = await this.#once(
      `${remote?.name} ${address.bucket}`,
      async (): Promise<Backend> => {
        const open = await this.connections.bucket(address.bucket, remote);
        const spool = resolve(dataDir, 'spool', OWN_FOLDER);
        return open({
          signal: this.task.signal,
          confirm: () => this.files.confirm(),
          store,
          maxFileSize,
          spool,
        });
      },
    );
    return { backend, path: address.key };
  }

  #rclone(url: string, remote: Remote): Place {
    const path = url.slice(remote.url.length);
    const { taskId, signal } = this.task;
    // A refusal stands for the whole attempt, or each file would try the wrong password.
    const daemon = async (): Promise<Daemon> => {
      if (this.#refusals.has(remote)) throw this.#refusals.get(remote)!;
      return this.connections.rclone(remote as RcloneRemote).catch((error: unknown) => {
        if (error instanceof ToolError) this.#refusals.set(remote, error);
        throw error;
      });
    };
    const task = { taskId, folder: asFolder(path), signal, daemon };
    return { backend: new Rclone(remote.name, task), path };
  }

  #once<T>(key: string, open: () => Promise<T>): Promise<T> {
    if (!this.#opened.has(key)) this.#opened.set(key, open());
    return this.#opened.get(key) as Promise<T>;
  }
}

function s3AddressOf(url: string): S3Address {
  try {
    return parseS3Address(url);
  } catch (error) {
    const message = `That address is not valid: ${(error as RangeError).message}.`;
    throw failure('invalid_url', message, 'Correct the address.');
  }
}

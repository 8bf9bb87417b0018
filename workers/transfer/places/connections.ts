import { ignore } from '../../../src/base/errors.js';
import { AddressGuard } from '../../../src/base/net/address-guard.js';
import { HttpClient } from '../../../src/base/net/http-client.js';
import type { S3Connection } from '../../../src/files/blobs/s3/client.js';
import type { Backend } from '../backends/backend.js';
import { Daemon } from '../backends/rclone/daemon.js';
import type { RcloneRemote } from '../backends/rclone/program.js';
import type { S3Task } from '../backends/s3/s3.js';
import type { TransferSettings } from '../settings.js';
import type { Remote } from './remotes.js';

type OpenBucket = (task: S3Task) => Backend;

/** What a worker keeps from one transfer to the next: connections, credentials, buckets and rclone's processes. */
export class Connections {
  readonly #guarded: HttpClient;
  /** It has its own sockets, so that a caller's URL never reuses one that the guard has not checked. */
  readonly #trusted: HttpClient;
  readonly #buckets = new Map<string, Promise<OpenBucket>>();
  readonly #daemons = new Map<string, { started: Promise<Daemon>; ready: Promise<Daemon> }>();

  constructor(readonly settings: TransferSettings) {
    this.#guarded = new HttpClient(settings, new AddressGuard(settings.allowHosts));
    this.#trusted = new HttpClient(settings);
  }

  /** `trusted` is an origin that the operator has chosen, which the guard does not judge. */
  web(trusted?: string): (origin: string) => HttpClient {
    return (origin) => (origin === trusted ? this.#trusted : this.#guarded);
  }

  bucket(name: string, remote?: Remote): Promise<OpenBucket> {
    const key = `${remote?.name} ${name}`;
    if (!this.#buckets.has(key)) {
      const opening = openBucket(name, connectionOf(remote, this.settings));
      opening.catch(() => this.#buckets.delete(key));
      this.#buckets.set(key, opening);
    }
    return this.#buckets.get(key)!;
  }

  /** Starts the remote's rclone and logs in, unless it is running. */
  rclone(remote: RcloneRemote): Promise<Daemon> {
    const running = this.#daemons.get(remote.name);
    if (running) return running.ready;
    const forget = (): void =>
      void (this.#daemons.get(remote.name)?.ready === ready && this.#daemons.delete(remote.name));
    const started = Daemon.start(remote, this.settings.stallTimeout, forget);
    const ready: Promise<Daemon> = started.then((daemon) => daemon.logIn().then(() => daemon));
    ready.catch(() => (forget(), started.then((daemon) => daemon.end()))).catch(ignore);
    this.#daemons.set(remote.name, { started, ready });
    return ready;
  }

  /** Ends rclone's processes. Another worker that has the same tools starts them again. */
  async close(): Promise<void> {
    const all = [...this.#daemons.values()];
    this.#daemons.clear();
    await Promise.allSettled(all.map(async ({ started }) => (await started).end()));
  }
}

/** AWS's code for credentials is slow to load, so only those who use S3 pay for it. */
async function openBucket(name: string, connection: S3Connection): Promise<OpenBucket> {
  const { S3Client } = await import('../../../src/files/blobs/s3/client.js');
  const { S3 } = await import('../backends/s3/s3.js');
  const client = await S3Client.open(name, connection);
  return (task) => new S3(client, task);
}

/** The worker's key goes only to the worker's service, and a remote's key does not go there unasked. */
function connectionOf(remote: Remote | undefined, settings: TransferSettings): S3Connection {
  const { endpoint, region, accessKeyId, secretAccessKey, requesterPays } = remote ?? {};
  const common = { ...settings, region, requesterPays };
  if (accessKeyId && secretAccessKey)
    return { ...common, s3Endpoint: endpoint, keys: { accessKeyId, secretAccessKey } };
  if (!endpoint || endpoint === settings.s3Endpoint) return common;
  return { ...common, s3Endpoint: endpoint, keys: null };
}

import { AddressGuard } from '../../../src/base/net/address-guard.js';
import { HttpClient } from '../../../src/base/net/http-client.js';
import type { S3Connection } from '../../../src/files/blobs/s3/client.js';
import type { Backend } from '../backends/backend.js';
import type { S3Task } from '../backends/s3/s3.js';
import type { TransferSettings } from '../settings.js';
import type { Remote } from './remotes.js';

type OpenBucket = (task: S3Task) => Backend;

/** What a worker keeps from one transfer to the next: connections, credentials, and what it knows of buckets. */
export class Connections {
  readonly #guarded: HttpClient;
  /** Apart from the others, or a caller's URL could be given a socket that no guard has seen. */
  readonly #trusted: HttpClient;
  readonly #buckets = new Map<string, Promise<OpenBucket>>();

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

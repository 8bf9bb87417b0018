import { join, resolve } from 'node:path';
import { isS3Address, parseS3Address } from '../../base/net/s3-address.js';
import type { BlobStore } from './blob-store.js';
import { DiskStore } from './disk/store.js';
import type { S3Connection } from './s3/client.js';
import type { S3StoreOptions } from './s3/store.js';

/** Plain JSON, so that another process can open the same store. */
export type StoreOptions = { kind: 'disk'; directory: string } | ({ kind: 's3' } & S3StoreOptions);

interface StoreSettings extends S3Connection {
  store?: string;
  dataDir: string;
  namespace: string;
}

export function storeOptions(settings: StoreSettings): StoreOptions {
  const { dataDir, store = join(dataDir, 'files') } = settings;
  // Each namespace removes the files that it has no record of, so each needs its own folder.
  const folder = settings.namespace.replace(/^\./, '%2E');
  if (!isS3Address(store)) return { kind: 'disk', directory: resolve(store, folder) };

  const { bucket, key } = parseS3Address(store);
  const { s3Endpoint, stallTimeout, httpsProxy, noProxy } = settings;
  return {
    kind: 's3',
    bucket,
    prefix: `${key.replace(/[^/]$/, '$&/')}${folder}/`,
    spool: resolve(dataDir, 'spool', folder),
    connection: { s3Endpoint, stallTimeout, httpsProxy, noProxy },
  };
}

/** Throws a `SetupError` if the store cannot be used. */
export async function openStore(options: StoreOptions): Promise<BlobStore> {
  if (options.kind === 'disk') return DiskStore.open(options.directory);
  // AWS's code for credentials is slow to load, so only those who use S3 pay for it.
  const { S3Store } = await import('./s3/store.js');
  return S3Store.open(options);
}

import { join, resolve } from 'node:path';
import type { Settings } from '../settings/settings.js';
import type { ByteStore } from './byte-store.js';
import { DiskStore } from './disk-store.js';

/** Plain JSON, so that another process can open the same store. */
export type StoreOptions = { kind: 'disk'; directory: string };

export function storeOptions({ store, dataDir, namespace }: Settings): StoreOptions {
  // Each namespace sweeps what its own records do not know, so each has a folder to itself.
  const folder = namespace.replace(/^\./, '%2E');
  return { kind: 'disk', directory: resolve(store ?? join(dataDir, 'files'), folder) };
}

/** Throws a `SetupError` if the store cannot be used. */
export function openStore(options: StoreOptions): Promise<ByteStore> {
  return DiskStore.open(options.directory);
}

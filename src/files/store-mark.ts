import { newId } from '../base/id.js';
import type { Namespace } from '../redis/namespace.js';

// Deployments that differ only in their Redis may share a store. So each keeps a random mark in
// its Redis and ends every file id with it, and sweeps only orphans that have that mark.

const MARK_LENGTH = 8;

export function markOf(id: string): string {
  return id.slice(-MARK_LENGTH);
}

export function markedId(mark: string, id: string = newId()): string {
  return id.slice(0, -MARK_LENGTH) + mark;
}

/** `undefined` until the deployment begins its first file. */
export async function readStoreMark(namespace: Namespace): Promise<string | undefined> {
  const key = namespace.key('upkeep');
  return (await namespace.command((redis) => redis.hget(key, 'storeMark'))) ?? undefined;
}

export function ensureStoreMark(namespace: Namespace): Promise<string> {
  return namespace.run('store-mark', { mark: markOf(newId()) });
}

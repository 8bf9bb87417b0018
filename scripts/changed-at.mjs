import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const root = join(import.meta.dirname, '..');

/** When a file, or anything in a directory, last changed. Zero if it is not there. */
export function changedAt(path) {
  const stats = statSync(join(root, path), { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  const inside = readdirSync(join(root, path)).map((name) => changedAt(join(path, name)));
  return Math.max(stats.mtimeMs, ...inside);
}

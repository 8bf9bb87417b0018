import { z } from 'zod';
import type { Entry } from '../backends/backend.js';
import { algorithmOf } from '../checksum.js';

export const OVERWRITE = z.enum(['own', 'changed', 'always', 'never']);
export type Overwrite = z.infer<typeof OVERWRITE>;

/** What is known of a source. `id` is a digest of its address. */
export type Source = Pick<Entry, 'size' | 'version' | 'checksums'> & { id: string };

/** What is known of the file at the destination. Its `checksums` are those that were found by reading it. */
export type Existing = Pick<Entry, 'size' | 'stamp' | 'checksums' | 'note' | 'attributes'>;

/**
 * `done`: an earlier attempt of this transfer has copied it. `compare`: there is too little
 * evidence, so get a checksum or a version and ask again.
 */
export type Decision = 'copy' | 'skip' | 'done' | 'conflict' | 'compare';

/** An ETag that is made of the content's MD5, as S3's are. */
const CONTENT_ETAG = /^"[\da-f]{32}(-\d+)?"$/;

/** What to do with one file. `task` is the transfer that asks. */
export function decide(
  source: Source,
  existing: Existing | undefined,
  overwrite: Overwrite,
  task: string,
): Decision {
  if (!existing) return 'copy';
  const ofThisTask = existing.note?.task === task;
  // A source that has changed since an earlier attempt copied it does not undo that copy.
  const equal = isEqual(ofThisTask ? { ...source, size: undefined } : source, existing);
  if (ofThisTask && (equal ?? !source.checksums?.length)) return 'done';
  if (overwrite === 'never') return 'skip';
  if (overwrite === 'always') return 'copy';
  if (equal === undefined) return 'compare';
  if (equal) return 'skip';
  return mayReplace(existing, overwrite, task) ? 'copy' : 'conflict';
}

/** A transfer's id is `<owner>.<id>`. One of release 0.2 names no owner, and its copies are anyone's. */
export function mayReplace({ note }: Existing, overwrite: Overwrite, task: string): boolean {
  if (overwrite !== 'own') return overwrite !== 'never';
  return (
    note?.task !== undefined && task.startsWith(note.task.slice(0, note.task.indexOf('.') + 1))
  );
}

export function knownChecksums({ checksums = [], note }: Existing): string[] {
  return [...new Set([...checksums, ...(note?.checksums ?? [])])];
}

/** Only on evidence: a size alone, or a time, is never enough. `undefined` if there is none. */
export function isEqual(source: Source, existing: Existing): boolean | undefined {
  const { size, version, checksums = [] } = source;
  const { note, stamp } = existing;
  if (!stamp || (size ?? existing.size) !== existing.size) return false;
  if (checksums.length > 0) {
    const known = knownChecksums(existing);
    const lacking = checksums.filter((checksum) => !known.includes(checksum));
    if (lacking.length === 0) return true;
    const algorithms = known.map(algorithmOf);
    return lacking.some((checksum) => algorithms.includes(algorithmOf(checksum)))
      ? false
      : undefined;
  }
  if (version === undefined) return undefined;
  const noted = note?.source === source.id && note.version === version;
  return noted || (version === stamp && CONTENT_ETAG.test(version)) || undefined;
}

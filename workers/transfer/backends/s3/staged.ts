// Release 0.2 wrote a large download beside its key, and had S3 copy it into place.
import type { S3Client } from '../../../../src/files/blobs/s3/client.js';
import { S3Store } from '../../../../src/files/blobs/s3/store.js';
import { type Backend, type Entry, StartOver, type WriteOptions, type Writer } from '../backend.js';
import { type DraftOptions, draftWriter, type SavedDraft } from '../draft-writer.js';

export function isStaged(saved: unknown): saved is SavedDraft {
  return (saved as SavedDraft | undefined)?.scratch !== undefined;
}

export function stagingOf(
  client: S3Client,
  spool: string,
  { scratch }: SavedDraft,
): Promise<S3Store> {
  return S3Store.on(client, { prefix: `${scratch}/`, spool });
}

export function resumeStaged(
  backend: Backend,
  draftOptions: Omit<DraftOptions, 'publish'>,
  key: string,
  options: WriteOptions,
  saved: SavedDraft,
): Promise<Writer | undefined> {
  const publish: DraftOptions['publish'] = async ({ file, blob }, size, checksums) => {
    const path = `${saved.scratch}/${file}/${blob}`;
    const from = { backend, path, save: () => Promise.resolve() };
    const source = { ...options.source, size, version: (await backend.stat(path))?.version };
    const approve = (entry: Entry): Promise<void> => options.approve({ ...entry, checksums });
    const copied = await backend.copy!(from, key, { ...options, source, approve });
    if (!copied) throw new StartOver('changed');
    return copied;
  };
  return draftWriter({ ...draftOptions, publish }, saved, options);
}

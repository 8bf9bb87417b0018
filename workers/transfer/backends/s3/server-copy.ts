import { encodeKey } from '../../../../src/files/blobs/s3/client.js';
import { Multipart } from '../../../../src/files/blobs/s3/multipart.js';
import {
  isTransient,
  partSizeFor,
  rangeOfPart,
  statusOf,
} from '../../../../src/files/blobs/s3/protocol.js';
import { type Entry, Occupied, type ServerCopy, StartOver, type WriteOptions } from '../backend.js';
import { headersFor } from './metadata.js';
import type { Publisher } from './publisher.js';
import type { SavedUpload } from './writer.js';

/** One request may copy 5 GiB, but some services are silent while they do. */
const COPY_PART = 1024 ** 3;
/** The service lacks the call, or these credentials the right to read the source. */
const REFUSED = [400, 403, 405, 501];

/** Has S3 copy an object. `undefined` if it will not. */
export async function copyOnServer(
  publisher: Publisher,
  from: ServerCopy & { bucket: string },
  key: string,
  options: WriteOptions,
  copyPart = COPY_PART,
): Promise<Entry | undefined> {
  const { size = 0, version = '' } = options.source;
  const source = {
    'x-amz-copy-source': `/${from.bucket}/${encodeKey(from.path)}`,
    'x-amz-copy-source-if-match': version,
  };
  try {
    if (size <= copyPart) return await publisher.copy(key, source, options);
    const partSize = Math.max(copyPart, partSizeFor(size));
    const upload = await Multipart.begin(publisher.client, key, headersFor(key, options));
    for (let number = 1; number <= Math.ceil(size / partSize); number++) {
      await from.save({ id: upload.id, partSize, sent: number } satisfies SavedUpload);
      const { start, end } = rangeOfPart(number, partSize, size);
      const range = { 'x-amz-copy-source-range': `bytes=${start}-${end - 1}` };
      await upload.copy(number, end - start, { ...source, ...range }, publisher.signal);
    }
    return await publisher.complete(upload, size, options);
  } catch (error) {
    // S3 says 412 for the condition on the source as for that on the key.
    const changed =
      error instanceof Occupied
        ? (await from.backend.stat(from.path))?.version !== version
        : statusOf(error) === 412;
    if (changed) throw new StartOver('changed');
    if (isTransient(error) || !REFUSED.includes(statusOf(error) ?? 0)) throw error;
    return undefined;
  }
}

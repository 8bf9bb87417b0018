import { Readable } from 'node:stream';
import type { Reply } from '../../../base/net/http-client.js';
import type { ByteRange } from '../../../tool/files.js';
import type { S3Client } from './client.js';
import { unlessAbsent } from './protocol.js';

/**
 * A range of an object that never changes, over as many connections as it takes, so that its
 * reader may pause for any time. `undefined` if there is no such object.
 */
export async function readObject(
  client: S3Client,
  key: string,
  { start, end }: ByteRange,
  signal?: AbortSignal,
): Promise<Readable | undefined> {
  if (end <= start) return Readable.from([], { objectMode: false });
  const destroyed = new AbortController();
  let at = start;
  const open = (): Promise<Reply> => {
    const headers = { range: `bytes=${at}-${end - 1}` };
    return client.send({ method: 'GET', key, headers, signal: destroyed.signal });
  };
  const first = await unlessAbsent(open());
  if (!first) return undefined;

  let chunks: AsyncGenerator<Buffer> | undefined = first.body();
  async function next(): Promise<Buffer | null> {
    if (!chunks && at === end) return null;
    try {
      const { value, done } = await (chunks ??= (await open()).body()).next();
      if (done) return null;
      at += value.length;
      return Buffer.from(value);
    } catch (error) {
      chunks = undefined;
      throw error;
    }
  }
  return new Readable({
    signal,
    read() {
      client.repeating(next, destroyed).then(
        (chunk) => this.push(chunk),
        (error: Error) => this.destroy(error),
      );
    },
    destroy(error, done) {
      destroyed.abort();
      chunks?.return(undefined).catch(() => {});
      done(error);
    },
  });
}

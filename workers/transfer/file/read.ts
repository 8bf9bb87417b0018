// Reads for a job. Bytes from the network count towards the metrics and the bandwidth limit.
import { ignore } from '../../../src/base/errors.js';
import type { Content, Entry, Place, ReadOptions } from '../backends/backend.js';
import { type Checksum, checksumsOf, sha256In } from '../checksum.js';
import { countBytes } from './bandwidth.js';
import type { Existing } from './decide.js';
import type { Job } from './job.js';

/** A file up to this size is fetched whole into memory, and needs no checkpoint. */
export const SMALL = 2 * 1024 * 1024;

type Reader = Pick<Job, 'pace' | 'signal'>;

export async function read(reader: Reader, from: Place, options: ReadOptions): Promise<Content> {
  const content = await from.backend.read(from.path, options);
  if (from.backend.host) content.chunks = metered(reader, content.chunks);
  return content;
}

/** The whole content, if it is small and comes without a fault. Otherwise it can be read again from its start. */
export async function readSmall(
  reader: Reader,
  content: Content,
  report: (done: number) => void,
): Promise<Buffer | undefined> {
  const { size: expected } = content.entry;
  if ((expected ?? 0) > SMALL) return undefined;
  const whole = content.end === expected ? content.arrived?.() : undefined;
  if (whole) {
    await meter(reader, whole);
    report(whole.length);
    return whole;
  }

  const rest = content.chunks[Symbol.asyncIterator]();
  const head: Buffer[] = [];
  let size = 0;
  let next: Promise<IteratorResult<Buffer>> | undefined;
  while (size <= SMALL) {
    const got = await (next = rest.next()).catch(ignore);
    if (got?.done && size === (expected ?? size))
      return head.length === 1 ? head[0] : Buffer.concat(head);
    if (!got || got.done) break;
    head.push(Buffer.from(got.value));
    report((size += got.value.length));
    next = undefined;
  }
  if (size === 0) await next;
  content.chunks = (async function* () {
    yield* head;
    await next;
    yield* { [Symbol.asyncIterator]: () => rest };
  })();
  return undefined;
}

export async function checksumsAt(
  reader: Reader,
  place: Place,
  entry: Entry,
  algorithms: string[],
): Promise<Checksum[]> {
  if (entry.stored && algorithms.length === 1) return entry.checksums!;
  async function* chunks(): AsyncGenerator<Buffer> {
    const known = entry.version ? entry : undefined;
    for (let start = 0; start < entry.size!;) {
      const content = await read(reader, place, { range: { start, end: entry.size! }, known });
      try {
        for await (const chunk of content.chunks) {
          reader.signal.throwIfAborted();
          yield chunk;
        }
      } finally {
        content.close();
      }
      start = content.end;
    }
  }
  return checksumsOf(chunks(), algorithms, entry.size);
}

/** Some editors keep a file's size and time, so only reading it shows that it is still what its note says. */
export async function wasEdited(reader: Reader, place: Place, file: Existing): Promise<boolean> {
  const noted = sha256In(file.note?.checksums ?? []);
  if (!noted || place.backend.keepsNotes) return false;
  const found =
    file.checksums ?? (await checksumsAt(reader, place, { ...file, path: place.path }, ['sha256']));
  return noted !== sha256In(found);
}

async function* metered(reader: Reader, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) {
    await meter(reader, chunk);
    yield chunk;
  }
}

function meter({ pace }: Reader, { length }: Buffer): Promise<void> | undefined {
  countBytes('download', length);
  return pace?.(length);
}

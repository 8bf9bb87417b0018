// Bodies that are not simply the file: web pages, packed bodies, and those that may be cut short.
import { createHash } from 'node:crypto';
import { pipeline, type Transform } from 'node:stream';
import zlib from 'node:zlib';
import { codeOf, ignore } from '../../../../src/base/errors.js';
import type { Reply } from '../../../../src/base/net/http-client.js';
import { failure, TransientError } from '../../failures.js';
import type { Entry, ReadOptions } from '../backend.js';
import { mediaTypeOf } from '../../../../src/base/media-type.js';
import { expectsFile } from './naming.js';
import { isPage } from './reply.js';
import type { Session } from './session.js';

type Chunks = AsyncIterable<Buffer>;

const ARCHIVE = /\.(t?gz|gzip|bgz|svgz|br|t?zst)$/i;
const PAGE = /\.([sx]?html?|php\d?|as[hp]x?|jsp|cgi|cfm)$/i;
const HTML = /^\s*<(!doctype html|html|head|body|script|title)\b/i;
const MAX_PAGE = 16 * 1024 * 1024;
const FOLDER_INDEX = /<title>\s*(index of|directory listing)/i;

export const AS_SENT = 'The file came with a Content-Encoding, and is stored as it was sent.';

export const INSTEAD_OF_PAGE =
  'Use a direct link, or pass credentials in "headers". For a folder, give copy_files a "manifest"; for a Hugging Face repository, hf://org/name. If the page is meant, name it .html.';

/** The first chunk, and the same chunks again. */
export async function peek(chunks: Chunks): Promise<[Buffer, Chunks]> {
  const rest = chunks[Symbol.asyncIterator]();
  const first = await rest.next();
  async function* again(): AsyncGenerator<Buffer> {
    if (first.done) return;
    yield first.value;
    yield* { [Symbol.asyncIterator]: () => rest };
  }
  return [first.done ? Buffer.alloc(0) : first.value, again()];
}

/** Whether a browser might show it as a page, and not save it under the name that is `suggested`. */
export function mayBePage({ headers }: Reply, entry: Entry, suggested?: string): boolean {
  const untyped = !headers['content-type'] && (entry.size ?? 0) <= MAX_PAGE;
  if (!untyped && !isPage(entry)) return false;
  if (!suggested) return true;
  return PAGE.test(suggested) && !/^attachment/i.test(headers['content-disposition']!);
}

/** Throws if what came as a web page is unlikely to be what was meant. `head` is how it begins. */
export function refusePage(
  head: Buffer,
  entry: Entry,
  { first, last }: Session,
  { savedAs = '', refusePages }: ReadOptions,
): void {
  const text = head.toString('utf8', 0, 4096);
  if (!isPage(entry) && !HTML.test(text)) return;
  const name = savedAs || first.url.pathname;
  // Scripts label whatever they send as a page.
  const isTable = /^text\/|json/.test(mediaTypeOf(name) ?? '') && !text.trimStart().startsWith('<');
  const isIndex = FOLDER_INDEX.test(text) && !first.url.pathname.endsWith('/');
  const unnamed = (refusePages === 'unnamed' || isIndex) && !PAGE.test(name);
  if (isTable || !(unnamed || expectsFile(first.url, last.url, savedAs))) return;
  throw failure(
    'unexpected_page',
    `${last.url.host} sent a web page, such as ${isIndex ? "a folder's index" : 'a sign-in page'}, in place of a file.`,
    INSTEAD_OF_PAGE,
  );
}

/** What a browser would unpack the body with. An archive that is only labelled as packed has none. */
export function decoderFor(head: Buffer, entry: Entry, savedAs = ''): Transform | undefined {
  const { name = '', attributes, hints } = entry;
  const named = /\.\w+$/.test(savedAs) ? savedAs : name;
  if (ARCHIVE.test(named) || (!named.includes('.') && attributes?.mediaType?.includes('gzip')))
    return undefined;
  if (hints?.encoding === 'br') return zlib.createBrotliDecompress();
  if (hints?.encoding === 'deflate')
    return (head[0]! & 0x0f) === 8 ? zlib.createInflate() : zlib.createInflateRaw();
  return /^(x-)?gzip$/.test(String(hints?.encoding)) && head[0] === 0x1f
    ? zlib.createGunzip()
    : undefined;
}

export async function* decoded(chunks: Chunks, decoder: Transform, host: string): Chunks {
  async function* copies(): Chunks {
    for await (const chunk of chunks) yield Buffer.from(chunk);
  }
  try {
    yield* pipeline(copies(), decoder, ignore) as Chunks;
  } catch (error) {
    if (!/^(Z_|ERR__)/.test(String(codeOf(error)))) throw error;
    throw new TransientError('bad_reply', `${host} sent a body that cannot be unpacked.`);
  }
}

/** Whether the end of the body can be told from a dropped connection. */
export function isDelimited({ status, headers }: Reply): boolean {
  const chunked = /chunked\s*$/i.test(headers['transfer-encoding'] ?? '');
  return status !== 200 || 'content-length' in headers || chunked;
}

/** Asks a second time for a body that was ended by a close. It throws if more comes then. */
export async function* confirmed(chunks: Chunks, session: Session, entry: Entry): Chunks {
  const [first, second] = [createHash('sha256'), createHash('sha256')];
  let [size, again] = [0, 0];
  for await (const chunk of chunks) {
    first.update(chunk);
    size += chunk.length;
    yield chunk;
  }
  const reply = await session.get({}).catch(ignore);
  try {
    for await (const chunk of reply?.status === 200 ? reply.body() : []) {
      second.update(chunk.subarray(0, size - again));
      if ((again += chunk.length) > size) break;
    }
  } catch {
    // What did come is compared.
  } finally {
    reply?.close();
  }
  if (reply?.status !== 200 || !first.digest().equals(second.digest())) {
    entry.mayBeCut = true;
    entry.warning =
      'The size is unverified: the origin gave no length, and a second request did not confirm the file. It may be cut short. Pass sha256 to be sure.';
  } else if (again > size) {
    throw new TransientError('connection_lost', `${reply.host} closed the connection early.`);
  }
}

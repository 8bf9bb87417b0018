// What the head of a reply says about a file, over HTTP and from S3 alike.
import type { ReplyHead } from '../../../../src/base/net/http-client.js';
import type { ByteRange } from '../../../../src/index.js';
import type { Checksum } from '../../checksum.js';
import { failure, statusFailure } from '../../failures.js';
import { type Entry, type ReadOptions, StartOver } from '../backend.js';
import { UNKNOWN_TYPE } from '../../../../src/base/media-type.js';

/** From the strongest down, with the bytes that each has. */
const DIGESTS = Object.entries({ sha256: 32, sha512: 64, sha1: 20, md5: 16, crc32c: 4, crc32: 4 });

export function requestHeaders(
  { known, unless }: ReadOptions,
  range?: ByteRange,
): Record<string, string> {
  const headers: Record<string, string> = {};
  if (range) headers.range = `bytes=${range.start}-${range.end === Infinity ? '' : range.end - 1}`;
  if (range && known?.version) headers['if-range'] = known.version;
  if (unless?.startsWith('"')) headers['if-none-match'] = unless;
  return headers;
}

/** `bytes 0-9/100` has both; the reply to a range past the end has only the size. */
export function parseContentRange(header = ''): { range?: ByteRange; size: number } | undefined {
  const [, first, last, total] =
    /^bytes[ =]\s*(?:(\d{1,15})-(\d{1,15})|\*)\/(\d{1,15})$/i.exec(header.trim()) ?? [];
  if (!total) return undefined;
  const size = Number(total);
  if (!first) return { size };
  const range = { start: Number(first), end: Number(last) + 1 };
  return range.start < range.end && range.end <= size ? { range, size } : undefined;
}

export function entryOf(path: string, { status, headers }: ReplyHead): Entry {
  const { etag, 'last-modified': modified, 'content-length': length } = headers;
  // Neither of these is applied to the bytes. AWS's own clients leave the second on an object.
  const encoding =
    headers['content-encoding']
      ?.toLowerCase()
      .match(/[^\s,]+/g)
      ?.filter((name) => name !== 'identity' && name !== 'aws-chunked')
      .join() || undefined;
  const whole = length === undefined ? length : Math.min(Number(length), Number.MAX_SAFE_INTEGER);
  const size = status === 200 ? whole : parseContentRange(headers['content-range'])?.size;
  const modifiedAt = Date.parse(modified ?? '') || undefined;
  // RFC 9110, 8.8.2.2: a file can change twice in the second that its date names.
  const settled = modifiedAt && Date.parse(headers.date ?? '') - modifiedAt >= 1000;
  const version = etag ? (/^W\//i.test(etag) ? undefined : etag) : settled ? modified : undefined;
  const [, type = UNKNOWN_TYPE] =
    /^([\w.+-]{1,127}\/[\w.+-]{1,127})\s*(?:[;,]|$)/.exec(headers['content-type'] ?? '') ?? [];
  const attributes = { modifiedAt, mediaType: type.toLowerCase() };
  return { path, size, version, attributes, hints: { encoding, byDate: !etag } };
}

/** The strongest checksum that the headers give for the whole file, as it is sent. */
export function claimedChecksums({ headers }: ReplyHead, whole: boolean): Checksum[] {
  if (!Object.keys(headers).some((name) => /digest|hash|md5|checksum/.test(name))) return [];
  const text = (name: string): string => String(headers[name] ?? '');
  // Google unpacks a file that it stores packed, and still gives the hash of what it stores.
  const stored = text('x-goog-stored-content-encoding').replace('identity', '');
  if (stored && stored !== headers['content-encoding']) return [];
  const fields = [
    ...['repr-digest', 'digest', 'x-goog-hash', ...(whole ? ['content-digest'] : [])].map(text),
    `md5=${text('x-ms-blob-content-md5')}`,
    `md5=${whole ? text('content-md5') : ''}`,
    ...DIGESTS.map(([name]) => `${name}=${text(`x-checksum-${name}`)}`),
    ...DIGESTS.map(([name]) => `${name}=${whole ? text(`x-amz-checksum-${name}`) : ''}`),
  ];
  const claims = [...fields.join().matchAll(/([\w-]+)=:?([\w+/]+=*):?\s*(?=[,;]|$)/g)];
  for (const [algorithm, length] of DIGESTS) {
    for (const [, name = '', value = ''] of claims) {
      const digest = Buffer.from(
        value,
        value.length === 2 * length && !value.endsWith('=') ? 'hex' : 'base64',
      );
      const named = name.toLowerCase().replace('-', '').replace(/^sha$/, 'sha1');
      if (named === algorithm && digest.length === length)
        return [`${named}:${digest.toString('hex')}`];
    }
  }
  return [];
}

export function isPage({ attributes }: Entry): boolean {
  return /^(text\/html|application\/xhtml\+xml)$/.test(attributes?.mediaType ?? '');
}

/** Media types are not compared, since mirrors disagree on them. */
function differs(known: Entry, seen: Entry, { headers }: ReplyHead): boolean {
  const resized = known.size !== undefined && seen.size !== undefined && known.size !== seen.size;
  // A 206 to If-Range need not repeat Last-Modified.
  const version = known.hints?.byDate ? (headers['last-modified'] ?? known.version) : headers.etag;
  const renewed = known.version !== undefined && known.version !== version;
  return resized || renewed || known.hints?.encoding !== seen.hints?.encoding;
}

/** Checks a reply before any of it is written. Returns what it says of the file, and where its body ends. */
export function checkReply(
  path: string,
  reply: ReplyHead,
  { range: { start = 0 } = { start: 0, end: 0 }, known, unless }: ReadOptions,
): { entry: Entry; end: number } {
  const { status, headers, host } = reply;
  if (status === 304 && unless) return { entry: { path, version: unless }, end: 0 };
  const entry = entryOf(path, reply);
  // An empty file has no first byte. The type and the time are those of the error's page.
  if (status === 416 && !known && entry.size === 0)
    return { entry: { ...entry, attributes: undefined }, end: 0 };
  if (status === 416 && known) {
    // Nothing lies past the end, so the file is whole already. An error page need not carry the
    // file's validator, but under If-Range a changed file would have been sent.
    const same = !headers.etag || !known.version || headers.etag === known.version;
    if (same && entry.size === start && (known.size ?? start) === start)
      return { entry: { ...known, size: start }, end: start };
    throw new StartOver(entry.size === undefined ? 'bad_ranges' : 'changed');
  }
  if (status !== 200 && status !== 206) throw statusFailure(status, headers, host);
  if (known && differs(known, entry, reply)) {
    // A link that has expired may answer 200 with a page or a message, which is no new version.
    const type = entry.attributes?.mediaType ?? '';
    const isText = isPage(entry) || type === 'text/plain' || type === 'application/json';
    if (!isText || type === (known.attributes?.mediaType ?? type)) throw new StartOver('changed');
    throw failure(
      'forbidden',
      `${host} sent a page or a message in place of the rest of the file.`,
      'The link or the sign-in may have expired: get a new one.',
    );
  }
  if (status === 200) {
    if (start > 0) throw new StartOver('bad_ranges');
    return { entry, end: entry.size ?? Infinity };
  }
  const range = parseContentRange(headers['content-range'])?.range;
  const length = range && range.end - range.start;
  if (range?.start !== start || Number(headers['content-length'] ?? length) !== length)
    throw new StartOver('bad_ranges');
  return { entry, end: range.end };
}

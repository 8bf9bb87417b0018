// Between an object's headers and what a copy keeps.
import type { IncomingHttpHeaders } from 'node:http';
import { digest } from '../../../../src/base/id.js';
import type { Attributes, Note, WriteOptions } from '../backend.js';
import { mediaTypeOf, UNKNOWN_TYPE } from '../../../../src/base/media-type.js';
import { formatNote, parseNote } from '../note.js';

const NOTE = 'x-amz-meta-longhaul-copy';
/** As rclone writes them: seconds, and octal. */
const [TIME, MODE] = ['x-amz-meta-mtime', 'x-amz-meta-mode'];
const KEPT =
  /^(content-(type|encoding|language|disposition)|cache-control|expires|x-amz-meta-(?!longhaul-).*)$/;
const MAX_METADATA = 2048;

export function attributesIn(headers: IncomingHttpHeaders): Attributes {
  // The type that S3 gives by default says less than an extension does.
  const kept = Object.entries(headers).filter(
    ([name, value]) =>
      KEPT.test(name) && !(name === 'content-type' && String(value).endsWith('/octet-stream')),
  );
  const mode = /^[0-7]{3,7}$/.test(String(headers[MODE]))
    ? parseInt(String(headers[MODE]), 8)
    : undefined;
  return {
    modifiedAt:
      Number(headers[TIME]) * 1000 || Date.parse(headers['last-modified'] ?? '') || undefined,
    mode: mode && mode & 0o777,
    headers: Object.fromEntries(kept.map(([name, value]) => [name, String(value)])),
  };
}

/** Tools copy an object with its metadata, so a note names the key that it is about. */
export function noteIn(headers: IncomingHttpHeaders, key: string): Note | undefined {
  return parseNote(Buffer.from(String(headers[NOTE] ?? ''), 'base64url').toString(), stampOf(key));
}

export function headersFor(key: string, { source, note }: WriteOptions): Record<string, string> {
  const { modifiedAt, mode, mediaType = UNKNOWN_TYPE, headers: kept } = source.attributes ?? {};
  const headers: Record<string, string> = {
    'content-type': mediaTypeOf(key, source.name) ?? mediaType,
    ...kept,
  };
  let room =
    MAX_METADATA -
    Object.entries(kept ?? {})
      .flat()
      .join('').length;
  const add = (name: string, value: string): void => {
    if ((room -= name.length + value.length) >= 0) headers[name] = value;
  };
  // A note that does not fit leaves the object to the index, which has it too.
  if (note) add(NOTE, Buffer.from(formatNote(note, stampOf(key))).toString('base64url'));
  if (modifiedAt && !source.hints?.isObject) add(TIME, String(modifiedAt / 1000));
  if (mode && !source.hints?.isObject) add(MODE, (0o100000 | mode).toString(8));
  return headers;
}

function stampOf(key: string): string {
  return digest('key', key).slice(0, 12);
}

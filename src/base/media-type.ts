import { posix } from 'node:path';
import { lookup } from 'mime-types';

export const UNKNOWN_TYPE = 'application/octet-stream';

/** The media type of the first of these names whose extension is known. */
export function mediaTypeOf(...names: (string | undefined)[]): string | undefined {
  return names.map((name = '') => lookup(posix.extname(name))).find((type) => type !== false);
}

import { create } from 'content-disposition';

/** A `Content-Disposition` that is all ASCII, with the true name in `filename*` if it is not, or would be decoded. */
export function attachment(name: string): string {
  return create(name, { fallback: name.replace(/[^ -~]|%(?=[\da-f]{2})|=(?=\?)/gi, '_') });
}

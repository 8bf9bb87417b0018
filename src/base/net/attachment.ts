import { create } from 'content-disposition';

/** An ASCII `Content-Disposition`. A name that is not ASCII, or looks encoded, also goes in `filename*`. */
export function attachment(name: string): string {
  return create(name, { fallback: name.replace(/[^ -~]|%(?=[\da-f]{2})|=(?=\?)/gi, '_') });
}

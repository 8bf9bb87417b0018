import { mediaTypeOf } from '../base/media-type.js';
import { encoded } from '../base/net/url-text.js';
import { LIMITS } from '../task/limits.js';
import type { ToolResult } from '../task/result.js';
import type { FileRecord } from './file-catalog.js';

type Block = ToolResult['content'][number];

export const FILE_URI_PREFIX = 'longhaul://files/';

/** Any kind of link to a stored file has its id as the last folder: signed, presigned or `file://` too. */
export function fileIdIn(uri: string): string | undefined {
  return /^[^?#]*\/([0-9a-f]{32})\/[^/?#]*(?:[?#]|$)/.exec(uri)?.[1];
}

/** The URI ends with the name, because that is what VS Code shows. */
export function resourceLink({ file, name, size }: FileRecord): Block {
  const mimeType = mediaTypeOf(name);
  // VS Code reads a linked image for its model at once, but reading a large file returns only text.
  const misleads = size > LIMITS.resourceBytes && mimeType?.startsWith('image/');
  const uri = `${FILE_URI_PREFIX}${file}/${encoded(name)}`;
  return { type: 'resource_link', uri, name, size, ...(mimeType && !misleads && { mimeType }) };
}

/** Whether it is a link that Longhaul made, which only repeats what the structured result says. */
export function isFileLink({ type, uri }: Block): boolean {
  return type === 'resource_link' && typeof uri === 'string' && uri.startsWith(FILE_URI_PREFIX);
}

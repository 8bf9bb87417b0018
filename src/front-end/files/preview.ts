import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { isId } from '../../base/id.js';
import { bytesMissing, granted, refusalError } from '../../files/file-errors.js';
import { FILE_ID } from '../../files/file-schemas.js';
import type { FileService } from '../../files/file-service.js';
import { structuredResult } from '../../task/result.js';
import type { QuickTool } from '../../tool/quick-tool.js';

const MAX_LENGTH = 32 * 1024;
/** A character of UTF-8 has at most this many bytes after its first. */
const MAX_CONTINUATION = 3;

export function previewFile(
  files: FileService,
): QuickTool<{ file: string; offset: number; length: number }> {
  return {
    name: 'preview_file',
    description: 'Read up to 32 KiB of a stored text file, from any offset.',
    inputSchema: z.strictObject({
      file: FILE_ID,
      offset: z.int().nonnegative().default(0).describe('In bytes.'),
      length: z.int().positive().default(MAX_LENGTH).describe('The most bytes to read.'),
    }),
    outputSchema: z.object({
      file: z.string(),
      name: z.string(),
      size: z.number().describe('Of the whole file, in bytes.'),
      text: z.string().optional(),
      nextOffset: z.number().optional().describe('Where the rest begins, if there is more.'),
      note: z.string().optional().describe('Why there is no text.'),
    }),
    annotations: { readOnlyHint: true, openWorldHint: false },
    async call({ file, offset, length }, { owner }) {
      if (!isId(file)) throw refusalError({ refused: 'not_found' });
      const record = granted(await files.records.catalog({ owner }).use(file));
      const { name, size } = record;
      const start = Math.min(offset, size);
      const end = Math.min(start + Math.min(length, MAX_LENGTH), size);
      const stream = await files.store.read(record, { start, end });
      if (!stream) throw bytesMissing();
      const shown = textOf(await buffer(stream), start, size) ?? {
        note: 'This is not text in UTF-8. Its link, from list_files, serves the bytes.',
      };
      return structuredResult({ file, name, size, ...shown });
    },
  };
}

/** Leaves out a character that either end of the range cuts. `undefined` if it is not text. */
function textOf(
  bytes: Buffer,
  start: number,
  size: number,
): { text: string; nextOffset?: number } | undefined {
  if (bytes.includes(0)) return undefined;
  let skipped = 0;
  while (start > 0 && skipped < MAX_CONTINUATION && (bytes[skipped] ?? 0) >> 6 === 0b10) skipped++;
  const more = start + bytes.length < size;
  try {
    const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
    const text = decoder.decode(bytes.subarray(skipped), { stream: more });
    return { text, ...(more && { nextOffset: start + skipped + Buffer.byteLength(text) }) };
  } catch {
    return undefined;
  }
}

import { z } from 'zod';
import { isId } from '../../base/id.js';
import { describe } from '../../files/draft.js';
import { granted, refusalError } from '../../files/file-errors.js';
import { safeName } from '../../files/file-name.js';
import { FILE_ID, FILE_NAME, SHA256, STORED_FILE } from '../../files/file-schemas.js';
import type { FileService } from '../../files/file-service.js';
import { markedId } from '../../files/store-mark.js';
import { structuredResult } from '../../task/result.js';
import { ToolError } from '../../tool/errors.js';
import type { QuickTool } from '../../tool/quick-tool.js';
import { previewFile } from './preview.js';

/** The tools for stored files that a front end answers at once. */
export function fileTools(files: FileService): QuickTool[] {
  return [createUpload(files), listFiles(files), previewFile(files), deleteFile(files)];
}

function createUpload(
  files: FileService,
): QuickTool<{ name: string; size?: number; sha256?: string }> {
  return {
    name: 'create_upload',
    description:
      'Get a URL to which a file can be sent, so that its bytes do not pass through this conversation. ' +
      'Send it with HTTP PUT (curl -T FILE "URL"), or resumably with tus. The id works once all of it has arrived.',
    inputSchema: z.strictObject({
      name: FILE_NAME.describe('What to call the file.'),
      size: z.int().nonnegative().optional().describe('In bytes. Any other size is refused.'),
      sha256: SHA256.optional().describe('The expected hash. A file that differs is not kept.'),
    }),
    outputSchema: z.object({ file: z.string(), url: z.string(), expiresAt: z.string() }),
    annotations: { destructiveHint: false, openWorldHint: false },
    async call({ name, size, sha256 }, { owner, baseUrl }) {
      if (!baseUrl) {
        throw new ToolError('Over stdio there is no HTTP address to send a file to.', {
          kind: 'unavailable',
          nextStep: 'Connect over HTTP, or use download, or upload with "path".',
        });
      }
      const { uploadRetention } = files.settings;
      const file = markedId(await files.records.storeMark());
      const to = { file, name: safeName(name), expiresAt: files.now() + uploadRetention };
      const options = { name: to.name, size, sha256, url: files.links.make('write', baseUrl, to) };
      granted(await files.records.expectUpload(owner, to.file, options, uploadRetention));
      return structuredResult({
        file: to.file,
        url: options.url,
        expiresAt: new Date(to.expiresAt).toISOString(),
      });
    },
  };
}

function listFiles(files: FileService): QuickTool<{ cursor?: string }> {
  return {
    name: 'list_files',
    description: 'List your stored files, newest first, each with a fresh link.',
    inputSchema: z.object({
      cursor: z.string().optional().describe("The previous page's nextCursor."),
    }),
    outputSchema: z.object({
      files: z.array(
        STORED_FILE.extend({
          path: z.string().optional().describe('Where it stands in a set of files.'),
          expiresAt: z.string(),
        }),
      ),
      nextCursor: z.string().optional(),
    }),
    annotations: { readOnlyHint: true, openWorldHint: false },
    lists: true,
    async call({ cursor }, { owner, baseUrl }) {
      const page = await files.records.list(owner, cursor);
      if (!page) {
        throw new ToolError('That cursor did not come from list_files.', {
          kind: 'invalid_cursor',
          nextStep: 'Call list_files without a cursor.',
        });
      }
      const listed = page.records.map(async (entry) => ({
        ...(await describe(files.store, files.linked(entry, baseUrl))),
        expiresAt: new Date(entry.keptUntil).toISOString(),
      }));
      const { nextCursor } = page;
      return structuredResult({
        files: await Promise.all(listed),
        ...(nextCursor && { nextCursor }),
      });
    },
  };
}

function deleteFile(files: FileService): QuickTool<{ file: string }> {
  return {
    name: 'delete_file',
    description: 'Delete a stored file now, rather than when it expires. Its links stop working.',
    inputSchema: z.object({ file: FILE_ID }),
    outputSchema: z.object({ file: z.string() }),
    annotations: { destructiveHint: true, idempotentHint: true, openWorldHint: false },
    async call({ file }, { owner }) {
      if (!isId(file)) throw refusalError({ refused: 'not_found' });
      granted(await files.records.catalog({ owner }).remove(file));
      await files.store.remove(file);
      return structuredResult({ file });
    },
  };
}

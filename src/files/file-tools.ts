import { z } from 'zod';
import { isId } from '../task/id.js';
import { structuredResult } from '../task/result.js';
import { ToolError } from '../tool/errors.js';
import type { QuickTool } from '../tool/quick-tool.js';
import { describe } from './draft.js';
import { granted, refusalError } from './file-errors.js';
import { FILE_ID, STORED_FILE } from './file-schemas.js';
import type { FileService } from './file-service.js';

/** The tools for stored files that a front end answers at once. */
export function fileTools(files: FileService): QuickTool[] {
  return [listFiles(files), deleteFile(files)];
}

function listFiles(files: FileService): QuickTool<{ cursor?: string }> {
  return {
    name: 'list_files',
    description: 'List your stored files, newest first, each with a fresh link.',
    inputSchema: z.object({
      cursor: z.string().optional().describe('The nextCursor of the page before.'),
    }),
    outputSchema: z.object({
      files: z.array(STORED_FILE.extend({ expiresAt: z.string() })),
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
      const listed = page.entries.map(async (entry) => ({
        ...(await describe(files.store, files.linked(entry, baseUrl))),
        expiresAt: new Date(entry.expiresAt).toISOString(),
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
      granted(await files.records.catalogue({ owner }).remove(file));
      await files.store.remove(file);
      return structuredResult({ file });
    },
  };
}

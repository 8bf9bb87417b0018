import { z } from 'zod';
import type { JsonObject } from '../../../src/base/json.js';
import { STORED_FILE } from '../../../src/files/file-schemas.js';
import { defineTool, rawResult, type Tool } from '../../../src/index.js';
import { structuredResult } from '../../../src/task/result.js';
import { ADDRESS } from '../arguments.js';
import { INSTEAD_OF_PAGE } from '../backends/http/body.js';
import { CHECKSUM } from '../checksum.js';
import type { Connections } from '../places/connections.js';
import { Places } from '../places/places.js';
import { cleanUpSet, copySet, type SetResult } from '../sets/copy-set.js';
import { failureCounts, TOTALS } from '../sets/report.js';
import { OVERWRITE_ARGUMENT } from './one-file.js';

/** A host may show nothing of a failed copy but its message, so that names some of the files. */
const FAILURES_NAMED = 3;
const PATH_SHOWN = 80;
const CONFLICTS =
  ' For a conflict, exclude the file or choose another "to". Only if its owner agrees to lose it, pass overwrite: "changed".';

const GLOBS = z.array(z.string().trim().min(1).max(256)).max(100);

const INPUT = z
  .strictObject({
    from: ADDRESS.min(1)
      .optional()
      .describe(
        'A file or a whole folder: https://…, s3://bucket/prefix, hf://org/name@revision/path, hf://datasets/…, a path under the upload root, or REMOTE:path.',
      ),
    manifest: ADDRESS.min(1)
      .optional()
      .describe(
        'The URL or file id of a list: SHA256SUMS, URLs, JSON, JSON Lines or CSV. Relative entries are under "from", or next to the list.',
      ),
    files: z
      .array(
        z.strictObject({
          url: ADDRESS.min(1),
          path: z.string().optional().describe('Where it goes under "to". By default, its name.'),
          size: z.int().min(0).optional(),
          checksum: CHECKSUM.optional(),
        }),
      )
      .optional()
      .describe('A list of files, instead of from or manifest.'),
    to: z
      .string()
      .trim()
      .min(1)
      .max(2048)
      .optional()
      .describe(
        'The folder to copy into: a path under the download root, s3://bucket/prefix or REMOTE:path. By default, the file store.',
      ),
    include: GLOBS.optional().describe(
      'Copy only paths that match these globs, such as *.json or train/**.',
    ),
    exclude: GLOBS.optional().describe('Skip paths that match.'),
    overwrite: OVERWRITE_ARGUMENT,
    delete: z
      .boolean()
      .optional()
      .describe(
        'Delete files under "to" that the source lacks. Only unedited copies by Longhaul are deleted, unless overwrite is changed or always.',
      ),
    maxDelete: z
      .int()
      .min(0)
      .optional()
      .describe('If more files would be deleted, delete none. Default: half of the files.'),
    verify: z
      .boolean()
      .optional()
      .describe('Read each existing file and compare it with its source.'),
    dryRun: z.boolean().default(false).describe('Only report what would be done.'),
  })
  .refine(
    ({ from, manifest, files }) => (files ? !from && !manifest : Boolean(from ?? manifest)),
    'give "from", "manifest" or both, or else "files"',
  )
  .refine(
    (input) => input.to !== undefined || !(input.delete || input.verify),
    '"delete" and "verify" need "to"',
  )
  .refine(
    (input) => input.delete || input.maxDelete === undefined,
    '"maxDelete" needs delete: true',
  );

export function copyTool(connections: Connections): Tool {
  return defineTool({
    name: 'copy_files',
    title: 'Copy a set of files',
    description:
      'Copy a dataset, a model repository, a folder or a list of files, on all workers at once. It survives restarts, ' +
      'and checks every checksum that the source gives. Calling it again copies only missing or changed files.',
    inputSchema: INPUT,
    outputSchema: TOTALS.extend({
      report: STORED_FILE.extend({ expiresAt: z.string() }).describe(
        'JSON lines, one for each file. Read it with preview_file.',
      ),
      revision: z.string().optional().describe('The commit that was copied.'),
      warning: z.string().optional(),
    }),
    annotations: {
      readOnlyHint: false,
      destructiveHint: true,
      idempotentHint: true,
      openWorldHint: true,
    },
    pool: 'transfers',
    resumable: true,
    run: async (input, ctx) =>
      resultOf(await copySet(input, ctx, new Places(connections, ctx)), input.dryRun),
    cleanup: (input, ctx) => cleanUpSet(input, ctx, new Places(connections, ctx)),
  });
}

function diagnosticsOf(result: SetResult, dryRun: boolean): JsonObject | undefined {
  const { copied, skipped, failed, failures, deleted = 0, tooMany } = result;
  if (tooMany) {
    return {
      kind: 'too_many_deletions',
      outcome: 'failed',
      message: `The source lacks ${tooMany.files} of the files under "to", and at most ${tooMany.limit} may be deleted, so none ${dryRun ? 'would be' : 'was'}.`,
      nextStep: `Check that the source is whole. The report lists them as "kept". Only if they should all go, pass maxDelete: ${tooMany.files}.`,
    };
  }
  if (failed === 0) return undefined;
  const conflicts = failures.some(({ kind }) => kind === 'conflict');
  const pages = failures.some(({ kind }) => kind === 'unexpected_page');
  // That one is the operator's to mend, and is not about any file.
  const mismatch = failures.find(({ kind }) => kind === 'store_mismatch');
  const named = failures.slice(0, FAILURES_NAMED).map(({ path, kind }) => {
    const shown = path.length > PATH_SHOWN ? `…${path.slice(-PATH_SHOWN).toWellFormed()}` : path;
    return `${shown} (${kind})`;
  });
  if (failed > named.length) named.push(`and ${failed - named.length} more`);
  const others = dryRun || copied + skipped + deleted === 0 ? '' : ' The others are in place.';
  return {
    kind: mismatch?.kind ?? 'incomplete',
    outcome: 'failed',
    message: `${failed} of ${copied + skipped + deleted + failed} files ${dryRun ? 'would fail' : 'failed'}: ${named.join(', ')}.${others}`,
    nextStep: mismatch
      ? 'Ask the operator to give every worker of the pool the same folders, then make the same call again.'
      : `Deal with the causes, and make the same call again.${conflicts ? CONFLICTS : ''}${pages ? ` ${INSTEAD_OF_PAGE}` : ''}`,
  };
}

function resultOf(result: SetResult, dryRun: boolean): ReturnType<typeof rawResult> {
  const { tooMany: _tooMany, moreFailures: _moreFailures, ...shown } = result;
  const diagnostics = diagnosticsOf(result, dryRun);
  const counts = failureCounts(result);
  const structuredContent = {
    ...shown,
    ...(diagnostics && { diagnostics: { ...diagnostics, ...(counts && { counts }) } }),
  };
  return rawResult({
    ...structuredResult(structuredContent),
    ...(diagnostics && { isError: true }),
  });
}

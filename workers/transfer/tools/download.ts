import { z } from 'zod';
import { digest } from '../../../src/base/id.js';
import { safeName } from '../../../src/files/file-name.js';
import { FILE_NAME, SHA256, STORED_FILE } from '../../../src/files/file-schemas.js';
import {
  type CleanupContext,
  defineTool,
  rawResult,
  type Tool,
  type ToolContext,
} from '../../../src/index.js';
import { structuredResult } from '../../../src/task/result.js';
import { addressUnder, isHubAddress, isInOwnFolder, isUrl, splitAddress } from '../address.js';
import { ADDRESS, HEADERS } from '../arguments.js';
import { nameOf, type Place } from '../backends/backend.js';
import { CHECKSUM } from '../checksum.js';
import { failure } from '../failures.js';
import type { Outcome } from '../file/copy-file.js';
import type { Source } from '../file/decide.js';
import { CONNECTIONS } from '../file/job.js';
import type { Connections } from '../places/connections.js';
import { Places } from '../places/places.js';
import {
  cleanUpOneFile,
  type OneFile,
  OVERWRITE_ARGUMENT,
  runOneFile,
  WHAT_WAS_THERE,
} from './one-file.js';
import { legacyDownload } from './legacy.js';

const INPUT = z.strictObject({
  url: ADDRESS.describe('An http, https, s3:// or hf:// address, or REMOTE:path.'),
  to: ADDRESS.min(1)
    .optional()
    .describe(
      'A path under the download root, s3://bucket/key or REMOTE:path. End a folder with /. By default, the file store.',
    ),
  name: FILE_NAME.optional().describe("What to call the file. By default, the source's name."),
  overwrite: OVERWRITE_ARGUMENT,
  sha256: SHA256.optional().describe('The expected hash. A file that differs is not kept.'),
  checksum: CHECKSUM.optional(),
  headers: HEADERS.optional(),
  connections: z.int().min(1).max(16).default(CONNECTIONS).describe('The maximum to open at once.'),
});
/** A user's tool may call `run` itself, and then no default has been filled in. */
type Input = z.input<typeof INPUT>;

const OUTPUT = STORED_FILE.partial({ file: true, url: true, sha256: true }).extend({
  expiresAt: z.string().optional(),
  to: z.string().optional().describe('Where it is, in place of an id and a link.'),
  ...WHAT_WAS_THERE,
  mediaType: z.string().optional().describe('What the origin says that the file is.'),
  warning: z.string().optional().describe('What could not be verified, if anything.'),
});

export function downloadTool(connections: Connections): Tool {
  const { downloadRoot, allowBuckets, remotes } = connections.settings;
  return defineTool({
    name: 'download',
    title: 'Download a file',
    description:
      'Download a file of any size, by default into the file store. It survives restarts and dropped connections. ' +
      'Returns an id for other tools, the size, the SHA-256 and a link, never the content. For many files, use copy_files.',
    inputSchema: INPUT,
    outputSchema: OUTPUT,
    annotations: {
      readOnlyHint: false,
      destructiveHint: (downloadRoot ?? allowBuckets ?? remotes) !== undefined,
      openWorldHint: true,
    },
    pool: 'transfers',
    resumable: true,

    async run(input, ctx) {
      const result = await download(input, ctx, new Places(connections, ctx));
      return rawResult(structuredResult(result));
    },

    cleanup: (input, ctx) =>
      cleanUpOneFile(ctx, transferOf(input, ctx, new Places(connections, ctx))),
  });
}

function download(input: Input, ctx: ToolContext, places: Places): Promise<z.infer<typeof OUTPUT>> {
  const { overwrite = 'own', connections } = input;
  return runOneFile(
    ctx,
    places,
    transferOf(input, ctx, places),
    async () => ({
      ...(await sourceOf(input, places)),
      path: givenName(input),
      overwrite,
      connections,
      refusePages: 'suspect',
    }),
    (outcome) => resultOf(input, outcome, places),
  );
}

function transferOf(input: Input, ctx: ToolContext | CleanupContext, places: Places): OneFile {
  const { url, name, sha256, headers, to, checksum } = input;
  // Left out if absent, so that a transfer stored without these arguments keeps its id.
  const more = (to ?? checksum) ? [to, checksum] : [];
  const id = digest('download', JSON.stringify([url, name, sha256, headers, ...more]));
  return {
    id,
    destination: (task) =>
      places.destination(to && splitAddress(to).folder, { task, paths: false }),
    legacy: (place) =>
      legacyDownload(
        ctx,
        id,
        place,
        checksumsIn(input),
        (own) => givenName(input) ?? safeName(own),
      ),
  };
}

function givenName({ to = '', name }: Input): string | undefined {
  const last = splitAddress(to).name;
  if (/^\.\.?$|\p{Cc}/u.test(last) || isInOwnFolder(last))
    throw failure(
      'path_not_allowed',
      '"to" does not end with the name of a file.',
      'End a folder with /.',
    );
  return last || (name ? safeName(name) : undefined);
}

function checksumsIn({ sha256, checksum }: Input): string[] {
  return [...(sha256 ? [`sha256:${sha256}`] : []), ...(checksum ? [checksum] : [])];
}

async function sourceOf(input: Input, places: Places): Promise<{ from: Place; source: Source }> {
  const { url } = places.expand(input.url);
  const from = isUrl(url) && (await places.source(input.url, input));
  if (!from || (from.backend.list && /(^|\/)$/.test(from.path))) {
    const nextStep =
      'Give the whole address of one file, such as https://example.com/data.zip, or use copy_files.';
    throw failure(
      'invalid_url',
      'That is not the http, https, s3:// or hf:// address of a file.',
      nextStep,
    );
  }
  // The Hub lists a checksum for each file.
  const listed = isHubAddress(url) ? await from.backend.stat(from.path) : { checksums: [] };
  if (!listed)
    throw failure(
      'not_found',
      'The repository has no such file.',
      'For a folder or a glob, use copy_files.',
    );
  const { id } = await places.identify(input.url);
  return { from, source: { id, checksums: [...checksumsIn(input), ...(listed.checksums ?? [])] } };
}

async function resultOf(
  { to, name: given = '' }: Input,
  { file, sha256, source }: Outcome,
  places: Places,
): Promise<z.infer<typeof OUTPUT>> {
  const name = nameOf(file.path);
  const location = file.stored
    ? { ...file.stored, expiresAt: await places.files.expiresAt(file.stored.file) }
    : { to: splitAddress(to!).name ? to : addressUnder(to!, name), name, size: file.size!, sha256 };
  const hint =
    file.stored &&
    /[/\\]/.test(given) &&
    'The file is in the file store, and not at the path in "name". To write to a path, pass "to".';
  const warning = [source?.warning, hint].filter(Boolean).join(' ') || undefined;
  return { ...location, mediaType: source?.attributes?.mediaType, warning };
}

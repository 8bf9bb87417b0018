import { z } from 'zod';
import type { InternalCheckpoint } from '../../../src/tool/context.js';
import { digest } from '../../../src/base/id.js';
import { isS3Address } from '../../../src/base/net/s3-address.js';
import { FILE_ID } from '../../../src/files/file-schemas.js';
import {
  type Checkpoint,
  type CleanupContext,
  defineTool,
  type Tool,
  type ToolContext,
  ToolError,
} from '../../../src/index.js';
import { addressUnder, isUrl, splitAddress } from '../address.js';
import { ADDRESS, HEADERS } from '../arguments.js';
import { type Entry, nameOf } from '../backends/backend.js';
import { unconfirmed } from '../backends/http/put.js';
import { failure } from '../failures.js';
import type { Connections } from '../places/connections.js';
import { Places } from '../places/places.js';
import {
  cleanUpOneFile,
  type OneFile,
  OVERWRITE_ARGUMENT,
  runOneFile,
  WHAT_WAS_THERE,
} from './one-file.js';
import { legacyPut, legacyUpload, legacyVersion } from './legacy.js';

const INPUT = z
  .strictObject({
    file: FILE_ID.optional(),
    path: z
      .string()
      .max(4096)
      .optional()
      .describe("Instead of file: a path under the operator's upload root."),
    to: ADDRESS.describe(
      's3://bucket/key, REMOTE:path, or an http or https URL such as a presigned one.',
    ),
    overwrite: OVERWRITE_ARGUMENT,
    protocol: z
      .enum(['put', 'tus'])
      .optional()
      .describe('For a URL. Default put. Only tus can resume.'),
    headers: HEADERS.optional(),
    contentType: z
      .string()
      .max(255)
      .regex(/^[\w.+-]+\/[\w.+-]+( *;[ -~]*)?$/, 'must be a media type, such as image/png')
      .optional()
      .describe('The media type. For s3://, the default follows the extension.'),
  })
  .refine(
    ({ file, path }) => (file === undefined) !== (path === undefined),
    'give either "file" or "path"',
  )
  .refine(
    ({ to, protocol, headers = {} }) =>
      !isS3Address(to) || (protocol !== 'tus' && Object.keys(headers).length === 0),
    'an s3:// address takes no "protocol" or "headers"',
  )
  .refine(({ contentType, protocol, headers = {} }) => {
    const header = protocol === 'tus' ? 'upload-metadata' : 'content-type';
    return !contentType || !Object.keys(headers).some((name) => name.toLowerCase() === header);
  }, 'give the media type in "contentType" or in "headers", not both');
/** A user's tool may call `run` itself, and then no default has been filled in. */
type Input = z.input<typeof INPUT>;

export function uploadTool(connections: Connections): Tool {
  return defineTool({
    name: 'upload',
    title: 'Upload a file',
    description:
      'Send a stored file of any size to S3, a remote, a URL that takes PUT, or a tus endpoint. ' +
      'It survives restarts and dropped connections. A PUT replaces whatever is at its URL.',
    inputSchema: INPUT,
    outputSchema: z.object({
      to: z.string().describe('Where the file now is, without any query.'),
      size: z.number().optional(),
      sha256: z.string().optional(),
      ...WHAT_WAS_THERE,
    }),
    annotations: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
    pool: 'transfers',
    resumable: true,

    async run(input, ctx) {
      const places = new Places(connections, ctx);
      const transfer = transferOf(input, ctx, places);
      try {
        return await upload(input, ctx, places, transfer);
      } catch (error) {
        const failed = error instanceof ToolError && error.diagnostics.outcome === 'failed';
        throw failed && transfer.delivered.value ? unconfirmed(error.message) : error;
      }
    },

    cleanup: (input, ctx) =>
      cleanUpOneFile(ctx, transferOf(input, ctx, new Places(connections, ctx))),
  });
}

interface Upload extends OneFile {
  /** Whether a PUT may have been carried out although no reply said so. */
  delivered: Checkpoint<boolean>;
  /** What a checkpoint of release 0.2 leaves out. */
  source?: Entry;
}

function inFolder(to: string, places: Places): boolean {
  const { url } = places.expand(to);
  return isUrl(url) && !places.isEndpoint(to);
}

function transferOf(input: Input, ctx: ToolContext | CleanupContext, places: Places): Upload {
  const { file, path, to, protocol, headers, contentType } = input;
  // Left out if absent, so that a transfer stored without the argument keeps its id.
  const id = digest(
    'upload',
    JSON.stringify([file, path, to, protocol, headers, ...(contentType ? [contentType] : [])]),
  );
  const own = ctx.checkpoint(`put ${id}`, z.boolean());
  const delivered = {
    get value() {
      return own.value ?? legacyPut(ctx, id);
    },
    save: (value: boolean) => (own as InternalCheckpoint<boolean>).save(value, false),
  };
  const transfer: Upload = {
    id,
    delivered,
    destination: async (task) =>
      inFolder(to, places)
        ? places.destination(splitAddress(to).folder, { task, paths: false })
        : places.endpoint(to, protocol ?? 'put', headers, delivered),
    legacy: () => legacyUpload(ctx, id, transfer.source),
  };
  return transfer;
}

function upload(
  input: Input,
  ctx: ToolContext,
  places: Places,
  transfer: Upload,
): Promise<{ to: string }> {
  const { file = '', path, to, overwrite = 'own', contentType, protocol } = input;
  const { remote } = places.expand(to);
  const toFolder = inFolder(to, places);
  if (overwrite === 'never' && !toFolder && protocol !== 'tus') {
    const nextStep =
      'If its server takes that, send the header If-None-Match: * in place of "overwrite".';
    throw failure('invalid_url', 'A URL that takes a PUT cannot be asked what it holds.', nextStep);
  }
  return runOneFile(
    ctx,
    places,
    transfer,
    async () => {
      const from = path === undefined ? places.stored(file) : await places.local(path);
      const content = await from.backend.read(from.path, { range: { start: 0, end: 0 } });
      content.close();
      const { size, version, checksums = [], name } = content.entry;
      const began = path === undefined ? version : await legacyVersion(ctx, transfer.id);
      transfer.source = { ...content.entry, checksums, version: began };
      const id = digest('source', from.backend.locate(from.path));
      // As with `aws s3 cp`, an address that names a folder gets the file's own name.
      const key = toFolder ? splitAddress(to).name || name : '';
      if (toFolder) await places.source(addressUnder(splitAddress(to).folder, key!));
      return {
        from,
        source: { id, size, version, checksums },
        path: key,
        overwrite,
        contentType,
        maxChanges: 0,
      };
    },
    ({ file: { path: place, size }, sha256 }) => {
      const named = toFolder && (splitAddress(to).name ? to : addressUnder(to, nameOf(place)));
      return { to: named || (remote ? to : place), size, sha256 };
    },
  );
}

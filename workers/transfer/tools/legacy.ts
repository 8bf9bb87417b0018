// Reads what releases 0.1 and 0.2 saved of a download or an upload, so that it goes on from there.
import { z } from 'zod';
import { digest } from '../../../src/base/id.js';
import type { Checkpoint, ToolContext } from '../../../src/index.js';
import { OWN_FOLDER } from '../address.js';
import type { Entry, Place } from '../backends/backend.js';
import type { FileState } from '../file/job.js';

interface Task {
  taskId: string;
  checkpoint(key: string, schema: z.ZodUnknown): Checkpoint<unknown>;
}

const text = z.string().optional();
const DOWNLOAD = z.object({
  changes: z.number(),
  ranges: z.boolean(),
  draft: z
    .object({
      file: z.string(),
      mark: z.string(),
      name: z.string(),
      version: z.object({
        size: z.number().optional(),
        etag: text,
        modified: text,
        encoding: text,
        mediaType: text,
        strong: text,
      }),
      joinable: z.boolean(),
      rangeRefused: z.boolean().optional(),
    })
    .optional(),
});
const MULTIPART = z.object({ key: z.string(), id: z.string(), partSize: z.number() });
const TUS = z.object({ url: z.string() });

/** A task's first download and its first upload had the bare names as keys. */
function legacyKey(ctx: Task, tool: string, id: string, name: string): string {
  const first = ctx.checkpoint(`first ${tool}`, z.unknown()).value ?? id;
  return first === id ? name : `${name} ${id}`;
}

function read<T>(
  ctx: Task,
  tool: string,
  id: string,
  name: string,
  schema: z.ZodType<T>,
): T | undefined {
  return schema.safeParse(ctx.checkpoint(legacyKey(ctx, tool, id, name), z.unknown()).value).data;
}

/** `nameOf` gives the file's name from the one that the source suggested. */
export function legacyDownload(
  ctx: Task,
  id: string,
  to: Place,
  checksums: string[],
  nameOf: (suggested: string) => string,
): FileState | undefined {
  const { draft, changes, ranges } = read(ctx, 'download', id, 'download', DOWNLOAD) ?? {};
  if (!draft) return undefined;
  const { file, mark, name, joinable, rangeRefused, version } = draft;
  const { size, strong, etag, encoding, mediaType, modified } = version;
  const attributes = { mediaType, modifiedAt: Date.parse(modified ?? '') || undefined };
  const source: Entry = {
    path: '',
    name,
    size,
    version: strong,
    checksums,
    attributes,
    hints: { encoding, byDate: !etag, rangeRefused },
  };
  const scratch = `${to.path}${OWN_FOLDER}/${ctx.taskId}`;
  const { state } = JSON.parse(mark) as { state: unknown };
  const saved = to.backend.list ? { scratch, file, state } : { file, mark };
  const partial = {
    key: '',
    path: to.path + nameOf(name),
    source,
    saved,
    resumable: joinable,
    bytes: 0,
  };
  return { changes, noRanges: !ranges, partial };
}

/** `source` is the file as it was when the upload began. */
export function legacyUpload(
  ctx: Task,
  id: string,
  source: Entry = { path: '' },
): FileState | undefined {
  const s3 = read(ctx, 'upload', id, 's3', MULTIPART);
  const saved = s3 ?? read(ctx, 'upload', id, 'tus', TUS);
  return (
    saved && { partial: { key: '', path: s3?.key ?? '', source, saved, resumable: true, bytes: 0 } }
  );
}

/** The version that a file under the upload root had when release 0.2 began to send it. */
export async function legacyVersion(ctx: ToolContext, id: string): Promise<string | undefined> {
  if (!legacyUpload(ctx, id)) return undefined;
  const state = await ctx.step(legacyKey(ctx, 'upload', id, 'version'), () => '');
  return `"${digest(state)}"`;
}

/** Whether release 0.2 may have carried out a PUT although no reply said so. */
export function legacyPut(ctx: Task, id: string): boolean {
  return read(ctx, 'upload', id, 'put', z.boolean()) ?? false;
}

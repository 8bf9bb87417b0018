// Reads what releases 0.1 and 0.2 saved of a download or an upload, so that it goes on from there.
import { z } from 'zod';
import { digest } from '../../../src/base/id.js';
import type { Checkpoint } from '../../../src/index.js';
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

/** A task's first download and its first upload had the bare names as keys. */
export function releasedKey(ctx: Task, tool: string, id: string, name: string): string {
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
  return schema.safeParse(ctx.checkpoint(releasedKey(ctx, tool, id, name), z.unknown()).value).data;
}

/** `nameOf` gives the file's name from the one that the source suggested. */
export function releasedDownload(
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
    key: digest(id),
    path: to.path + nameOf(name),
    source,
    saved,
    joinable,
    bytes: 0,
  };
  return { changes, noRanges: !ranges, partial };
}

export function releasedUpload(ctx: Task, id: string, source: Entry): FileState | undefined {
  const s3 = read(
    ctx,
    'upload',
    id,
    's3',
    z.object({ key: z.string(), id: z.string(), partSize: z.number() }),
  );
  const saved = s3 ?? read(ctx, 'upload', id, 'tus', z.object({ url: z.string() }));
  return (
    saved && {
      partial: { key: digest(id), path: s3?.key ?? '', source, saved, joinable: true, bytes: 0 },
    }
  );
}

// A copy that release 0.2 began plans again. This removes what the release had stored for it.
import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import type { ByteRange, CleanupContext, Files, ResumableContext } from '../../../src/index.js';
import { isHubAddress, OWN_FOLDER } from '../address.js';
import type { Place } from '../backends/backend.js';
import type { Overwrite } from '../file/decide.js';
import { cleanUp } from '../file/state.js';
import { linesOf } from './lines.js';
import type { SetInput } from './listing.js';
import type { Line } from './report.js';

export const RELEASED_LISTING = ['listing file', z.string()] as const;
export const RELEASED_BATCH = z.object({
  listing: z.string(),
  to: z.string().optional(),
  dryRun: z.boolean(),
});

type Part = ByteRange & { files: number };
type Listing = { file: string; length: number; files: number; empty: boolean };
type Merged = { report: { file: string } };

/** Only the results of its batches name their reports, so its rounds are replayed exactly as it ran them. */
export async function clearReleasedCopy(
  {
    from = '',
    manifest,
    to,
    overwrite = 'own',
    dryRun,
  }: SetInput & { to?: string; overwrite?: Overwrite; dryRun?: boolean },
  ctx: ResumableContext,
): Promise<void> {
  const cleared = ctx.checkpoint('cleared', z.boolean());
  if (cleared.value || !ctx.checkpoint(...RELEASED_LISTING).value) return;
  const step = <T>(key: string): Promise<T | undefined> =>
    ctx.step(key, ignore) as Promise<T | undefined>;
  const listing = await step<Listing>('listing');
  if (!listing) return;
  const shared = {
    parent: ctx.taskId,
    listing: listing.file,
    empty: listing.empty,
    to,
    overwrite: overwrite === 'own' ? 'changed' : overwrite,
    dryRun,
    hub: !manifest && isHubAddress(from),
  };
  // A task that is retried after its cleanup has no listing left.
  const cut = (parts: Part[]): Promise<ByteRange[]> =>
    cutAsReleased(ctx.files, listing.file, parts).catch(() => []);

  const reports = [(await step<Merged>('report'))?.report.file];
  const waiting = await cut([{ start: 0, end: listing.length, files: listing.files }]);
  for (let round = 1; waiting.length > 0; round++) {
    const inputs = waiting.splice(0, 4000).map((range) => ({ ...shared, ...range }));
    const results = await ctx.map<{ report?: string; rest?: Part }>(
      `round ${round}`,
      'copy_files_batch',
      inputs,
    );
    const outputs = results.flatMap((result) => (result.ok ? result.value : []));
    reports.push(
      ...outputs.map(({ report }) => report),
      (await step<Merged>(`round ${round}`))?.report.file,
    );
    waiting.push(...(await cut(outputs.flatMap(({ rest }) => rest ?? []))));
  }
  for (const report of reports) if (report) await deleteReport(ctx.files, report).catch(ignore);
  await cleared.save(true);
}

/** In place of the rest of its work. */
export async function clearReleasedBatch(ctx: ResumableContext): Promise<object> {
  const state = z.object({ lines: z.record(z.string(), z.custom<Line>()) });
  await deleteStored(ctx.files, Object.values(ctx.checkpoint('batch', state).value?.lines ?? {}));
  return {};
}

/** No one goes on from its partial files, which are all in its own folder. */
export async function cleanUpReleasedBatch(
  destination: Promise<Place>,
  ctx: CleanupContext,
): Promise<void> {
  await cleanUp(destination, () => [], { ...ctx, outcome: 'cancelled' });
  const place = await destination.catch(ignore);
  if (place?.backend.host)
    await place.backend.discard!('', { scratch: `${place.path}${OWN_FOLDER}/${ctx.taskId}` });
}

async function cutAsReleased(files: Files, listing: string, parts: Part[]): Promise<ByteRange[]> {
  const most = Math.min(Math.ceil(parts.reduce((sum, part) => sum + part.files, 0) / 64), 256);
  const batches: ByteRange[] = [];
  for (const part of parts) {
    let [held, bytes, at] = [most, 0, part.start];
    for await (const lines of linesOf(files, listing, part)) {
      for (const line of lines) {
        const { size = 0 } = JSON.parse(line) as Line;
        if (held === most || bytes + size > 64 * 1024 * 1024) {
          batches.push({ start: at, end: at });
          [held, bytes] = [0, 0];
        }
        [held, bytes, at] = [held + 1, bytes + size, at + Buffer.byteLength(line) + 1];
        batches.at(-1)!.end = at;
      }
    }
  }
  return batches;
}

async function deleteReport(files: Files, report: string): Promise<void> {
  for await (const lines of linesOf(files, report))
    await deleteStored(
      files,
      lines.map((line) => JSON.parse(line) as Line),
    );
  await files.delete(report);
}

/** The file store is never compared with a set, so these would be there twice. */
async function deleteStored(files: Files, lines: Line[]): Promise<void> {
  for (const { file } of lines) if (file) await files.delete(file).catch(ignore);
}

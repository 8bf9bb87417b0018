import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import type { InternalFiles } from '../../../src/files/files.js';
import type { CleanupContext, ResumableContext, StoredFile } from '../../../src/index.js';
import type { InternalDetail } from '../../../src/task/attempt.js';
import { isWebAddress } from '../address.js';
import type { Place } from '../backends/backend.js';
import type { Overwrite } from '../file/decide.js';
import { retried } from '../file/retries.js';
import { cleanUp } from '../file/state.js';
import type { Places } from '../places/places.js';
import { deleteParts, type Ended, linesOfBatches, MAX_ROOM, startBatches } from './batch-tool.js';
import { LISTING, listSet, type SetInput } from './listing.js';
import { Notes } from './notes.js';
import { FEW, PLAN, type Plan, plan } from './plan.js';
import { count, type Line, type Tally } from './report.js';

/** The bytes of report lines that all the batches of a copy may keep in Redis. */
const ROOM = 8 * 1024 * 1024;

interface Input extends SetInput {
  to?: string;
  overwrite?: Overwrite;
  dryRun?: boolean;
}

export type SetResult = Tally &
  Pick<Plan, 'revision' | 'warning'> & { report: StoredFile & { expiresAt: string } };

/** Plans the copy, has its batches run as child tasks, and writes the report. */
export async function copySet(
  input: Input,
  ctx: ResumableContext,
  places: Places,
): Promise<SetResult> {
  const { files, settings } = places;
  const { from = '', manifest, to, overwrite = 'own', dryRun = false } = input;
  const destination = (): Promise<Place> =>
    places.destination(to, { task: ctx.taskId, paths: true });
  const saved = ctx.checkpoint('listed', LISTING);
  const planned = await once(ctx, 'plan', PLAN, () =>
    retried(ctx, 'plan', settings.transferRetries, async (advanced) => {
      const terms = { places, to: await destination(), overwrite, dryRun };
      return plan(await listSet(input, { ...terms, saved, advanced }), terms);
    }),
  );
  const { work, tally, revision, warning } = planned;
  await files.delete(saved.value!.file);

  let batches: Ended = { inputs: [], results: [] };
  if (work) {
    const settled = tally.copied + tally.skipped + tally.failed;
    const detail: InternalDetail = {
      ofChildren: true,
      message: 'Files',
      bytes: { done: 0, total: work.bytes },
    };
    ctx.progress(settled, settled + work.files, detail);
    const oneUrl = !manifest && isWebAddress(places.expand(from).url);
    const room = Math.min(MAX_ROOM, Math.floor(ROOM / work.ends.length));
    const shared = {
      copy: ctx.taskId,
      work: work.file,
      to,
      overwrite,
      dryRun,
      revision,
      oneUrl,
      room,
    };
    const { inputs, results } = startBatches(
      ctx,
      { ...shared, many: settled + work.files > FEW },
      0,
      work.ends,
    );
    batches = { inputs, results: await results };
  }

  const counts = await once(ctx, 'report', z.custom<SetResult>(), () =>
    retried(
      ctx,
      'report',
      settings.transferRetries,
      () => finishReport(planned, batches, files),
      true,
    ),
  );
  await deleteParts(files, batches);
  if (work && !dryRun && to !== undefined)
    await new Notes(await destination()).compact().catch(ignore);
  return { ...counts, revision, warning };
}

/** As a step, which would turn on Node's tracking of async context and so slow every file of the worker. */
async function once<T>(
  ctx: ResumableContext,
  key: string,
  schema: z.ZodType<T>,
  work: () => Promise<T>,
): Promise<T> {
  const saved = ctx.checkpoint(key, schema);
  if (saved.value === undefined) await saved.save(await work());
  return saved.value!;
}

async function finishReport(
  planned: Plan,
  batches: Ended,
  files: InternalFiles,
): Promise<SetResult> {
  const tally = structuredClone(planned.tally);
  if (planned.reserve) await files.delete(planned.reserve);
  const draft = await files.resume(planned.report);
  if (!draft) throw new Error('The draft of the report is lost.');
  async function* counted(): AsyncGenerator<string> {
    for await (const lines of linesOfBatches(files, batches)) {
      for (const line of lines) count(tally, JSON.parse(line) as Line);
      yield lines.map((line) => `${line}\n`).join('');
    }
  }
  await draft.write(counted());
  const stored = await draft.commit({ name: 'report.jsonl' });
  return { ...tally, report: { ...stored, expiresAt: await files.expiresAt(stored.file) } };
}

export async function cleanUpSet(
  { to, dryRun }: Input,
  ctx: CleanupContext,
  places: Places,
): Promise<void> {
  const files = [
    ctx.checkpoint('plan', PLAN).value?.work?.file,
    ctx.checkpoint('listed', LISTING).value?.file,
    // Release 0.2 kept its listing under this key.
    ctx.checkpoint('listing file', z.string()).value,
  ];
  for (const file of files) if (file) await ctx.files.delete(file);
  if (!dryRun)
    await cleanUp(places.destination(to, { task: ctx.taskId, paths: true }), () => [], ctx);
}

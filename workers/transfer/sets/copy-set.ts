import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import type { InternalFiles } from '../../../src/files/files.js';
import type { CleanupContext, ResumableContext, StoredFile } from '../../../src/index.js';
import type { InternalDetail } from '../../../src/task/attempt.js';
import { isWebAddress } from '../address.js';
import type { Place } from '../backends/backend.js';
import { retried } from '../file/retries.js';
import { cleanUp } from '../file/state.js';
import type { Places } from '../places/places.js';
import { deleteParts, type Ended, linesOfBatches, MAX_ROOM, startBatches } from './batch-tool.js';
import { linesOfUndone, runDeletions, type Undone } from './deletions.js';
import { LISTING, listSet, type SetInput } from './listing.js';
import { Notes } from './notes.js';
import { FEW, PLAN, type Plan, plan, workOf } from './plan.js';
import { count, type Line, type Tally } from './report.js';
import type { StoredWork } from './work.js';

/** The bytes of report lines that all the batches of a copy may keep in Redis. */
const ROOM = 8 * 1024 * 1024;

export type SetResult = Tally &
  Pick<Plan, 'revision' | 'warning'> &
  Pick<Undone, 'tooMany'> & { report: StoredFile & { expiresAt: string } };

/** Plans the copy, has its batches run as child tasks, and writes the report. */
export async function copySet(
  input: SetInput,
  ctx: ResumableContext,
  places: Places,
): Promise<SetResult> {
  const { files, settings } = places;
  const { from = '', manifest, to, overwrite = 'own', dryRun = false, verify } = input;
  const destination = (): Promise<Place> =>
    places.destination(to, { task: ctx.taskId, paths: true });
  const step = <T>(key: string, run: () => Promise<T>): Promise<T> =>
    once(ctx, key, z.custom<T>(), () => retried(ctx, key, settings.transferRetries, run, true));

  const saved = ctx.checkpoint('listed', LISTING);
  const planned = await once(ctx, 'plan', PLAN, () =>
    retried(ctx, 'plan', settings.transferRetries, async (advanced) => {
      const copy = { input, places, to: await destination(), overwrite, dryRun };
      return plan(await listSet(copy, saved, advanced), copy);
    }),
  );
  const { tally, revision, warning } = planned;
  await files.delete(saved.value!.file);

  const total = reportProgress(planned, ctx);
  const oneUrl = !manifest && isWebAddress(places.expand(from).url);
  const shared = { copy: ctx.taskId, to, overwrite, dryRun, verify, revision, oneUrl };
  const batches: Ended = { inputs: [], results: [] };
  const batchCount = workOf(planned).reduce((sum, { ends }) => sum + ends.length, 0);
  async function run(key: string, items: StoredWork | undefined): Promise<void> {
    if (!items) return;
    const room = Math.min(MAX_ROOM, Math.floor(ROOM / batchCount));
    const common = { ...shared, work: items.file, room, many: total > FEW };
    const { inputs, results } = startBatches(ctx, common, 0, items.ends, key);
    batches.results.push(...(await results));
    batches.inputs.push(...inputs);
  }

  await run('batches', planned.work);
  const hasFailed = async (key: string): Promise<boolean> =>
    tally.failed > 0 || step(`failed before ${key}`, () => anyFailed(files, batches));
  const { undone, tooMany } = await runDeletions(planned, input.maxDelete, { run, hasFailed });

  async function* lines(): AsyncGenerator<string[]> {
    yield* linesOfBatches(files, batches);
    yield* linesOfUndone(files, { undone, tooMany });
  }
  const counts = await step('report', () => finishReport(planned, lines(), files));
  await deleteParts(files, batches);
  if (batches.inputs.length > 0 && !dryRun && to !== undefined)
    await new Notes(await destination()).compact().catch(ignore);
  return { ...counts, revision, warning, tooMany };
}

/** The batches add their own progress to this. Returns how many files there are in all. */
function reportProgress(planned: Plan, ctx: ResumableContext): number {
  const { tally } = planned;
  const settled = tally.copied + tally.skipped + tally.failed;
  const all = workOf(planned);
  const total = all.reduce((sum, { files }) => sum + files, settled);
  const bytes = { done: 0, total: all.reduce((sum, one) => sum + one.bytes, 0) };
  const detail: InternalDetail = { ofChildren: true, message: 'Files', bytes };
  if (all.length > 0) ctx.progress(settled, total, detail);
  return total;
}

async function anyFailed(files: InternalFiles, batches: Ended): Promise<boolean> {
  for await (const lines of linesOfBatches(files, batches))
    if (lines.some((line) => (JSON.parse(line) as Line).status === 'failed')) return true;
  return false;
}

/** Like `ctx.step`, which would turn on Node's tracking of async context and so slow every file of the worker. */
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
  rest: AsyncIterable<string[]>,
  files: InternalFiles,
): Promise<SetResult> {
  const tally = structuredClone(planned.tally);
  if (planned.reserve) await files.delete(planned.reserve);
  const draft = await files.resume(planned.report);
  if (!draft) throw new Error('The draft of the report is lost.');
  async function* counted(): AsyncGenerator<string> {
    for await (const lines of rest) {
      for (const line of lines) count(tally, JSON.parse(line) as Line);
      yield lines.map((line) => `${line}\n`).join('');
    }
  }
  await draft.write(counted());
  const stored = await draft.commit({ name: 'report.jsonl' });
  return { ...tally, report: { ...stored, expiresAt: await files.expiresAt(stored.file) } };
}

export async function cleanUpSet(
  { to, dryRun }: SetInput,
  ctx: CleanupContext,
  places: Places,
): Promise<void> {
  const files = [
    ...workOf(ctx.checkpoint('plan', PLAN).value).map(({ file }) => file),
    ctx.checkpoint('listed', LISTING).value?.file,
    // Release 0.2 kept its listing under this key.
    ctx.checkpoint('listing file', z.string()).value,
  ];
  for (const file of files) if (file) await ctx.files.delete(file);
  if (!dryRun)
    await cleanUp(places.destination(to, { task: ctx.taskId, paths: true }), () => [], ctx);
}

import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import type { CleanupContext, ResumableContext, StoredFile } from '../../../src/index.js';
import type { InternalDetail } from '../../../src/task/attempt.js';
import { isWebAddress } from '../address.js';
import type { Place } from '../backends/backend.js';
import { TransientError } from '../failures.js';
import type { Overwrite } from '../file/decide.js';
import { retried } from '../file/retries.js';
import { cleanUp } from '../file/state.js';
import type { Places } from '../places/places.js';
import { deleteParts, linesOfBatches, MAX_ROOM, startBatches } from './batch-tool.js';
import { LISTED_SO_FAR, listSet, type SetInput } from './listing.js';
import { Notes } from './notes.js';
import { FEW, PLAN, type Plan, plan } from './plan.js';
import { count, type Line, type Tally } from './report.js';

/** The bytes of report lines that all the batches of a copy may keep in Redis. */
const ROOM = 8 * 1024 * 1024;
/** What a line of the report takes, at most times. */
const LINE_BYTES = 400;

interface Input extends SetInput {
  to?: string;
  overwrite: Overwrite;
  dryRun: boolean;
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
  const { to, overwrite = 'own', dryRun = false } = input;
  const destination = (): Promise<Place> =>
    places.destination(to, { task: ctx.taskId, paths: true });
  const planned = ctx.checkpoint('plan', PLAN);
  if (!planned.value) {
    await retried(ctx, 'plan', settings.transferRetries, async (advanced) => {
      const terms = { places, to: await destination(), overwrite, dryRun };
      const saved = ctx.checkpoint('listed', LISTED_SO_FAR);
      await planned.save(await plan(await listSet(input, { ...terms, saved, advanced }), terms));
    });
  }
  const { work, report: mark, revision, warning } = planned.value!;
  const tally = structuredClone(planned.value!.tally);

  // The files must not take the last of the quota, or there would be no report.
  const reserve =
    to === undefined && !dryRun && work
      ? await ctx.step('reserve', () =>
          files.draft({ size: work.files * LINE_BYTES }).then(({ file }) => file, ignore),
        )
      : undefined;
  const settled = tally.copied + tally.skipped + tally.failed;
  const detail: InternalDetail = {
    ofChildren: true,
    message: 'Files',
    bytes: { done: 0, total: work?.bytes ?? 0 },
  };
  ctx.progress(settled, settled + (work?.files ?? 0), detail);

  const { from = '', manifest } = input;
  const shared = {
    copy: ctx.taskId,
    to,
    overwrite,
    dryRun,
    revision,
    oneUrl: !manifest && isWebAddress(places.expand(from).url),
  };
  const { inputs = [], results } = work
    ? startBatches(
        ctx,
        {
          ...shared,
          work: work.file,
          many: settled + work.files > FEW,
          room: Math.min(MAX_ROOM, Math.floor(ROOM / work.ends.length)),
        },
        0,
        work.ends,
      )
    : {};
  const ended = (await results) ?? [];
  if (reserve) await files.delete(reserve);

  const result = await ctx.step('report', async () => {
    const draft = await files.resume(mark);
    if (!draft) throw new TransientError('store_error', 'The draft of the report is lost.');
    async function* counted(): AsyncGenerator<string> {
      for await (const lines of linesOfBatches(ctx, inputs, ended)) {
        for (const line of lines) count(tally, JSON.parse(line) as Line);
        yield lines.map((line) => `${line}\n`).join('');
      }
    }
    await draft.write(counted());
    const stored = await draft.commit({ name: 'report.jsonl' });
    return {
      ...tally,
      report: { ...stored, expiresAt: await files.expiresAt(stored.file) },
      revision,
      warning,
    };
  });
  await deleteParts(ctx, ended);
  if (work && !dryRun && to !== undefined)
    await new Notes(await destination()).compact().catch(ignore);
  return result;
}

export async function cleanUpSet(
  { to, dryRun }: Input,
  ctx: CleanupContext,
  places: Places,
): Promise<void> {
  const files = [
    ctx.checkpoint('plan', PLAN).value?.work?.file,
    ctx.checkpoint('listed', LISTED_SO_FAR).value?.file,
    // Release 0.2 kept its listing under this key.
    ctx.checkpoint('listing file', z.string()).value,
  ];
  for (const file of files) if (file) await ctx.files.delete(file);
  if (!dryRun)
    await cleanUp(places.destination(to, { task: ctx.taskId, paths: true }), () => [], ctx);
}

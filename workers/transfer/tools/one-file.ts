// What download and upload share: one file, with a checkpoint, retries and a cleanup of its own.
import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import { digest } from '../../../src/base/id.js';
import { type CleanupContext, type ToolContext, ToolError } from '../../../src/index.js';
import type { InternalDetail } from '../../../src/task/attempt.js';
import type { InternalCheckpoint } from '../../../src/tool/context.js';
import type { Place } from '../backends/backend.js';
import { paceOf } from '../file/bandwidth.js';
import { copyFile, type Outcome } from '../file/copy-file.js';
import { OVERWRITE } from '../file/decide.js';
import { confirmer, FILE_STATE, type FileState, type Job } from '../file/job.js';
import { retried } from '../file/retries.js';
import { cleanUp, settlePartial } from '../file/state.js';
import type { Places } from '../places/places.js';
import { Notes } from '../sets/notes.js';

export const OVERWRITE_ARGUMENT = OVERWRITE.default('own').describe(
  'Which existing files to replace. own: only unedited copies that Longhaul made for you. changed: any that differ. always: even equal ones. never: skip them all.',
);

export const WHAT_WAS_THERE = {
  skipped: z.boolean().optional().describe('A file was there, and has been left as it is.'),
  replaced: z.boolean().optional(),
};

const SAVED = FILE_STATE.extend({ result: z.looseObject({}).optional() });

/** A user's tool may run several transfers in one task. They are told apart by `id`, a digest of their arguments. */
export interface OneFile {
  id: string;
  /** `task` names the transfer among those of all tasks. */
  destination(task: string): Promise<Place>;
  /** Its state as release 0.2 saved it. */
  legacy(to: Place): FileState | undefined;
}

type JobArguments = Pick<
  Job,
  | 'from'
  | 'source'
  | 'path'
  | 'overwrite'
  | 'connections'
  | 'maxChanges'
  | 'contentType'
  | 'refusePages'
>;

/** Returns what `resultOf` makes of the outcome. A replay gets the same again. */
export async function runOneFile<Result extends object>(
  ctx: ToolContext,
  places: Places,
  transfer: OneFile,
  argumentsOf: () => Promise<JobArguments>,
  resultOf: (outcome: Outcome, to: Place) => Result | Promise<Result>,
): Promise<Result> {
  const { settings, files } = places;
  const saved: InternalCheckpoint<z.infer<typeof SAVED>> = ctx.checkpoint(
    `transfer ${transfer.id}`,
    SAVED,
  );
  if (saved.value?.result) return saved.value.result as Result;
  const task = digest(ctx.taskId, transfer.id);
  let to: Place | undefined;
  let shown: [done: number, total: number | undefined] | undefined;

  function report(bytes: number, final?: boolean): void {
    const [done, total] = shown ?? [bytes, bytes];
    const detail: InternalDetail = { unit: 'bytes', transfer: { id: transfer.id, bytes, final } };
    ctx.progress(done, total, detail);
  }

  async function attempt(advanced: (bytes: number, restarts: number) => void): Promise<Result> {
    const given = await argumentsOf();
    const { backend } = (to = await transfer.destination(task));
    // A folder that cannot take the file is refused now, and not after the download.
    if (!backend.host) await backend.prepare?.(to.path);
    const notes = new Notes(to);
    const add: Job['notes']['add'] = async (file, note) => {
      if (!backend.keepsNotes) await Promise.all([notes.add(file, note), notes.flush()]);
    };
    const outcome = await copyFile({
      ...given,
      to,
      task: places.transferId(task),
      single: true,
      notes: { add, find: (file) => notes.find(file) },
      state: { value: saved.value ?? transfer.legacy(to), save: saved.save.bind(saved) },
      files,
      signal: ctx.signal,
      pace: paceOf(settings, ctx.signal),
      confirm: confirmer(files, ctx.signal),
      progress(done, total, restarts, moved) {
        advanced(done, restarts);
        shown = [done, total];
        report(moved);
      },
    });
    report(outcome.moved, true);
    await backend.sync?.();
    if (!backend.keepsNotes && backend.list) await notes.compact().catch(ignore);
    const { status, replaced } = outcome;
    const result = {
      ...(await resultOf(outcome, to)),
      ...(replaced && { replaced }),
      ...(status === 'skipped' && { skipped: true }),
    };
    await saved.save({ result }, false);
    return result;
  }

  try {
    return await retried(ctx, transfer.id, settings.transferRetries, attempt);
  } catch (error) {
    // Now, and not in the cleanup: the same call may come again at once.
    const { partial } = saved.value ?? {};
    if (partial && to && error instanceof ToolError)
      await settlePartial(partial, to.backend, files, true).then(
        () => saved.save({}, false),
        ignore,
      );
    throw error;
  }
}

export async function cleanUpOneFile(ctx: CleanupContext, transfer: OneFile): Promise<void> {
  const saved = ctx.checkpoint(`transfer ${transfer.id}`, SAVED).value;
  // The checkpoint of a download that release 0.2 has finished still names its file.
  const legacy = (to: Place): FileState | undefined =>
    ctx.outcome === 'succeeded' ? undefined : transfer.legacy(to);
  await cleanUp(transfer.destination(''), (to) => [saved ?? legacy(to) ?? {}], ctx);
}

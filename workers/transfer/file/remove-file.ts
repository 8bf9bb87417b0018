import { type Entry, Occupied, type Place } from '../backends/backend.js';
import { classified } from '../failures.js';
import type { Existing } from './decide.js';
import type { Job } from './job.js';
import { wasEdited } from './read.js';

type Removal = Pick<Job, 'dryRun' | 'signal' | 'confirm'>;

/**
 * Deletes a file unless it has changed since a plan saw it, and returns whether it is gone. With a
 * note, it must also still be the copy that the note is of. Its errors are `classified`.
 */
export async function removeFile(job: Removal, place: Place, seen: Existing): Promise<boolean> {
  const { backend, path } = place;
  const isUnchanged = async ({ stamp, note }: Entry): Promise<boolean> => {
    if (stamp !== seen.stamp) return false;
    if (!seen.note) return true;
    return backend.keepsNotes
      ? note?.task === seen.note.task
      : !(await wasEdited(job, place, seen));
  };
  try {
    const found = await backend.stat(path);
    if (found && !(await isUnchanged(found))) return false;
    if (job.dryRun) return true;
    await job.confirm();
    // Also if an earlier attempt has removed it: that may have left its folder.
    await backend.remove!(path, { path, stamp: seen.stamp });
    return true;
  } catch (error) {
    if (error instanceof Occupied) return false;
    throw classified(error);
  }
}

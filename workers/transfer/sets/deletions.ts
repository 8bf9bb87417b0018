// Whether a mirror goes on to delete, once its files are copied.
import type { Files } from '../../../src/index.js';
import { linesOf } from './lines.js';
import type { Plan } from './plan.js';
import { failedLine, keptLine, type Line } from './report.js';
import type { Item, StoredWork } from './work.js';

export interface Undone {
  undone: StoredWork[];
  /** Set if nothing was deleted, because it would have passed this limit. */
  tooMany?: { files: number; limit: number };
}

interface Batches {
  run(key: string, work: StoredWork): Promise<void>;
  /** Whether any file has failed before the work of this key. */
  hasFailed(key: string): Promise<boolean>;
}

export async function runDeletions(
  planned: Plan,
  maxDelete: number | undefined,
  batches: Batches,
): Promise<Undone> {
  const files = (planned.obstacles?.files ?? 0) + (planned.deletions?.files ?? 0);
  const limit = maxDelete ?? Math.floor((planned.held ?? 0) / 2);
  const keys = (['obstacles', 'blocked', 'deletions'] as const).filter((key) => planned[key]);
  for (const [at, key] of keys.entries()) {
    const undone = keys.slice(at).map((one) => planned[one]!);
    if (await batches.hasFailed(key)) return { undone };
    if (files > limit) return { undone, tooMany: { files, limit } };
    await batches.run(key, planned[key]!);
  }
  return { undone: [] };
}

/** The report's lines of the files that stay, and of those that they keep out. */
export async function* linesOfUndone(
  files: Files,
  { undone, tooMany }: Undone,
): AsyncGenerator<string[]> {
  const why = `was not deleted, since ${tooMany ? 'too many would have gone' : 'a file or a folder failed'}.`;
  const problem = { kind: 'blocked', message: `What is in its way ${why}` };
  const lineOf = (item: Item): Line =>
    item.from ? failedLine(item, problem) : keptLine({ ...item.existing, ...item }, `It ${why}`);
  for (const { file } of undone)
    for await (const items of linesOf(files, file))
      yield items.map((item) => JSON.stringify(lineOf(JSON.parse(item) as Item)));
}

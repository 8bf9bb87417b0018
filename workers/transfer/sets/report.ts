import { channel } from 'node:diagnostics_channel';
import { z } from 'zod';
import { countsOf, type FailureCounts } from '../../../src/task/error-label.js';
import type { Outcome } from '../file/copy-file.js';

const MAX_FAILURES = 20;
const ended = channel('longhaul:transfer-file');

/** A line of the report. */
export interface Line {
  path: string;
  status: 'copied' | 'skipped' | 'failed' | 'deleted' | 'kept';
  replaced?: true;
  size?: number;
  sha256?: string;
  /** Its id, in the file store. */
  file?: string;
  warning?: string;
  kind?: string;
  message?: string;
}

/** What a copy's result says of its files. */
export const TOTALS = z.object({
  copied: z.number(),
  replaced: z.number().describe('How many of those took the place of another file.'),
  skipped: z.number(),
  failed: z.number(),
  deleted: z.number().optional(),
  kept: z.number().optional().describe('Files that the source lacks, and that were not deleted.'),
  bytes: z.number().describe('Of the files that were copied.'),
  failures: z
    .array(z.object({ path: z.string(), kind: z.string(), message: z.string() }))
    .describe(`The first ${MAX_FAILURES}.`),
  warnings: z.number().optional().describe('How many lines of the report have a "warning".'),
});
export const TALLY = TOTALS.extend({
  /** How many there are of each kind, after those in `failures`. */
  moreFailures: z.record(z.string(), z.number()).optional(),
});
export type Tally = z.infer<typeof TALLY>;

export function emptyTally(mirror = false): Tally {
  const ofMirror = mirror && { deleted: 0, kept: 0 };
  return { copied: 0, replaced: 0, skipped: 0, failed: 0, ...ofMirror, bytes: 0, failures: [] };
}

/** Every line is counted as it is written, so that the counts are always the report's. */
export function count(
  tally: Tally,
  { path, status, replaced, size = 0, kind = '', message = '', warning }: Line,
): void {
  tally[status] = (tally[status] ?? 0) + 1;
  if (replaced) tally.replaced++;
  if (status === 'copied') tally.bytes += size;
  if (status === 'failed' && tally.failed <= MAX_FAILURES)
    tally.failures.push({ path: path.slice(0, 1024), kind, message });
  else if (status === 'failed') addOne((tally.moreFailures ??= {}), kind);
  if (warning) tally.warnings = (tally.warnings ?? 0) + 1;
}

export function failureCounts(tally: Tally): FailureCounts | undefined {
  const { copied, skipped, deleted = 0, failures, moreFailures } = tally;
  const failed = { ...moreFailures };
  for (const { kind } of failures) addOne(failed, kind);
  const total = copied + skipped + deleted + tally.failed;
  return countsOf({ unit: 'files', total, failed });
}

function addOne(counts: Record<string, number>, kind: string): void {
  counts[kind] = (counts[kind] ?? 0) + 1;
}

export function lineOf(path: string, { status, replaced, file, sha256, source }: Outcome): Line {
  const warning = status === 'copied' ? source?.warning : undefined;
  return { path, status, replaced, size: file.size, sha256, file: file.stored?.file, warning };
}

export function failedLine(
  { path, size }: Pick<Line, 'path' | 'size'>,
  { kind, message }: { kind: string; message: string },
): Line {
  return { path, status: 'failed', size, kind, message };
}

export function keptLine({ path, size }: Pick<Line, 'path' | 'size'>, message: string): Line {
  return { path, status: 'kept', size, message };
}

/** Publishes what became of some files, for the worker's metrics. */
export function countFile(status: Line['status'], files = 1): void {
  for (let left = files; left > 0 && ended.hasSubscribers; left--) ended.publish({ status });
}

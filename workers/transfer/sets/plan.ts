import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import { formatSize } from '../../../src/base/quantity.js';
import { ToolError } from '../../../src/index.js';
import { type Entry, under } from '../backends/backend.js';
import { sha256In } from '../checksum.js';
import { classified, failure, kindOf, TransientError } from '../failures.js';
import { conflict } from '../file/copy-file.js';
import { decide, knownChecksums } from '../file/decide.js';
import type { Places } from '../places/places.js';
import { Extras } from './extras.js';
import { addressOf, type Copy, filesOf, type Listed, type Listing } from './listing.js';
import { Notes } from './notes.js';
import { checkPath, Clashes } from './paths.js';
import { count, countFile, emptyTally, failedLine, type Line, TALLY } from './report.js';
import { type Item, STORED_WORK, type StoredWork, Work } from './work.js';

/** A set of up to this many files is not worth a listing of a bucket, an index or a probe. */
export const FEW = 16;
const LINE_BYTES = 400;
/** If this many files from all over a set are refused, the whole copy fails. */
const PROBES = 8;
const AFFECTS_ALL_FILES =
  /^(unauthorized|forbidden|blocked_address|bad_certificate|bucket_not_allowed|unknown_remote|unknown_host|unreachable)$/;

export const PLAN = z.object({
  work: STORED_WORK.optional(),
  /** What a mirror does after that: it deletes what is in the way, writes what that kept out, and deletes the rest. */
  obstacles: STORED_WORK.optional(),
  blocked: STORED_WORK.optional(),
  deletions: STORED_WORK.optional(),
  /** How many files a mirror's destination has. */
  held: z.number().optional(),
  /** A draft of the report, with the lines of the files that need no work. */
  report: z.string(),
  /** An empty draft that keeps room for the rest of it, where the files could take the last of the quota. */
  reserve: z.string().optional(),
  tally: TALLY,
  revision: z.string().optional(),
  warning: z.string().optional(),
});
export type Plan = z.infer<typeof PLAN>;

export function workOf({ work, obstacles, blocked, deletions }: Partial<Plan> = {}): StoredWork[] {
  return [work, obstacles, blocked, deletions].flatMap((one) => one ?? []);
}

/** Compares a set with its destination, and moves no file. Every check that can fail the whole call is here. */
export async function plan(listing: Listing, copy: Copy): Promise<Plan> {
  const { input, places, to, dryRun } = copy;
  const notes = new Notes(to);
  const extras = input.delete ? new Extras(listing, copy, notes) : undefined;
  const { clashes, writes } = await survey(listing, copy, extras);
  const look = await lookupFor(listing.files, copy, notes);
  const [tally, report] = [emptyTally(input.delete), await places.files.draft()];
  const newWork = (): Work => new Work(places.files, listing.files);
  const [work, obstacles, blocked, deletions] = [newWork(), newWork(), newWork(), newWork()];
  async function sort(judged: (Line | Item)[], into: Work): Promise<string> {
    const lines = judged.filter((one) => 'status' in one);
    for (const line of lines) count(tally, line);
    await into.add(judged.filter((one) => !('status' in one)));
    return lines.map((line) => `${JSON.stringify(line)}\n`).join('');
  }
  async function* settled(): AsyncGenerator<string> {
    for await (const judged of extras?.judge() ?? []) {
      const isObstacle = ({ path }: Line | Item): boolean => extras!.isObstacle(path);
      yield await sort(judged.filter(isObstacle), obstacles);
      yield await sort(
        judged.filter((one) => !isObstacle(one)),
        deletions,
      );
    }
    let at = 0;
    for await (const page of filesOf(places.files, listing)) {
      const files = page.flatMap((file) => clashes.check(checkPath(file), at++) ?? []);
      const waits = new Set(
        files.filter(({ path, problem }) => !problem && extras?.isBlocked(path)),
      );
      const existing = dryRun ? null : undefined;
      await blocked.add([...waits].map((file) => itemOf(file, listing, existing)));
      const free = files.filter((file) => !waits.has(file));
      yield await sort(
        await Promise.all(free.map((file) => judge(file, listing, look, copy))),
        work,
      );
    }
  }
  try {
    await report.write(settled());
    await probe(work.samples(PROBES), listing, places);
    const stored = await work.store();
    const size = stored && writes && !to.backend.list && stored.files * LINE_BYTES;
    const reserve = size ? (await places.files.draft({ size }).catch(ignore))?.file : undefined;
    const planned = {
      work: stored,
      obstacles: await obstacles.store(),
      blocked: await blocked.store(),
      deletions: await deletions.store(),
      held: extras?.total,
      report: await report.sync(),
      reserve,
      tally,
      revision: listing.revision,
      warning: listing.warning,
    };
    for (const status of dryRun ? [] : (['skipped', 'failed', 'kept'] as const))
      countFile(status, tally[status] ?? 0);
    return planned;
  } catch (error) {
    await places.files.delete(report.file);
    await Promise.all([work, obstacles, blocked, deletions].map((one) => one.discard()));
    throw error;
  }
}

/** A first pass over the set: finds paths that clash, and checks that the destination can take it. */
async function survey(
  listing: Listing,
  { places, to, dryRun }: Copy,
  extras: Extras | undefined,
): Promise<{ clashes: Clashes; writes: boolean }> {
  const paths: string[] = [];
  const wanted = { files: 0, bytes: 0 };
  for await (const page of filesOf(places.files, listing)) {
    await extras?.addSource(page);
    for (const { path, size = 0, problem } of page.map(checkPath)) {
      paths.push(problem ? '' : path);
      if (problem) continue;
      wanted.files++;
      wanted.bytes += size;
    }
  }
  const writes = !dryRun && wanted.files > 0;
  if (writes) await to.backend.prepare?.(to.path);
  const clashes = new Clashes(paths, (writes && (await to.backend.folding?.())) || String);
  if (writes && !to.backend.list)
    await checkRoom(wanted.files - clashes.size, wanted.bytes, places);
  return { clashes, writes };
}

type Lookup = (path: string) => Promise<Entry | null | undefined>;

function itemOf(file: Listed, { base }: Listing, existing: Item['existing']): Item {
  const { path, size, version, checksums } = file;
  return { path, from: addressOf(file, base), size, version, checksums, existing };
}

/** A line for a file that needs no work, and otherwise its item. */
async function judge(
  file: Listed,
  listing: Listing,
  look: Lookup,
  { input, places, to, overwrite, dryRun }: Copy,
): Promise<Line | Item> {
  const { path, size, version, checksums, problem } = file;
  if (problem) return failedLine(file, problem);
  try {
    const found = await look(path);
    const existing = found && {
      size: found.size,
      stamp: found.stamp,
      note: found.note,
      attributes: found.attributes && { mode: found.attributes.mode },
    };
    const item = itemOf(file, listing, existing);
    if (found === null && dryRun) return { path, status: 'copied', size };
    if (!found) return item;

    const { id, location } = await places.identify(item.from!);
    // To replace a file with itself would only lose its mode and its times.
    const itself = location === to.backend.locate(to.path + path);
    if (input.verify && !itself) return item;
    const decision = itself
      ? 'skip'
      : decide({ id, size, version, checksums }, found, overwrite, places.transferId(''));
    if (decision === 'skip')
      return { path, status: 'skipped', size: found.size, sha256: sha256In(knownChecksums(found)) };
    // An object that the index lacks may have its own note.
    if (decision === 'conflict' && (found.note || !to.backend.keepsNotes)) throw conflict();
    return item;
  } catch (thrown) {
    const error = classified(thrown);
    if (!(error instanceof ToolError)) throw error;
    return failedLine(file, error.diagnostics);
  }
}

/** How to find out what is at a path. A bucket is listed, for as long as that costs less than asking for each file. */
async function lookupFor(files: number, { to, dryRun }: Copy, notes: Notes): Promise<Lookup> {
  const { backend } = to;
  const noted = async (found: Entry): Promise<Entry> =>
    Object.assign(found, { note: await notes.find(found) });
  if (!backend.list) return () => Promise.resolve(null);
  if (!backend.host)
    return (path) =>
      backend.stat(under(to, path).path).then((found) => (found ? noted(found) : null));
  if (files <= FEW) return () => Promise.resolve(undefined);

  const held = new Map<string, string>();
  let whole = true;
  try {
    for await (const { entries } of backend.list(to.path)) {
      for (const { path, size, stamp } of entries) held.set(path, `${size} ${stamp}`);
      whole = held.size <= 5 * files + 2000;
      if (!whole) break;
    }
  } catch (error) {
    if (kindOf(classified(error)) !== 'forbidden') throw error;
    return () => Promise.resolve(undefined);
  }
  // What is listed now is written much later, so a batch must look again unless the write itself does.
  let guarded: Promise<boolean> | undefined;
  return async (path) => {
    const [, size, stamp] = /^(\d+) (.*)$/s.exec(held.get(path) ?? '') ?? [];
    if (size !== undefined) return noted({ path: to.path + path, size: Number(size), stamp });
    return whole && (dryRun || (await (guarded ??= notes.guardsWrites()))) ? null : undefined;
  };
}

/** The report, the work and the reserve count too, and the listing will be gone. */
async function checkRoom(wanted: number, bytes: number, { files }: Places): Promise<void> {
  const room = await files.room();
  const lack =
    (wanted + 2 > room.files &&
      `${wanted} files, and you have room for ${Math.max(0, room.files - 2)} (--max-files-per-owner)`) ||
    (bytes > room.bytes &&
      `${formatSize(bytes)}, and you have room for ${formatSize(room.bytes)} (--max-file-bytes-per-owner)`);
  if (!lack) return;
  throw failure(
    'quota_exceeded',
    `The set has ${lack}. Nothing was copied.`,
    'Give "to", copy less with "include", or remove files with delete_file.',
  );
}

/** Throws if the source refuses all these files alike, as it does for want of credentials. */
async function probe(samples: string[], { revision }: Listing, places: Places): Promise<void> {
  let error: unknown;
  // A signed link may work only once.
  if (samples.some((from) => from.includes('?'))) return;
  for (const from of samples) {
    const ask = async (): Promise<void> => {
      const { backend, path } = await places.source(from, { revision });
      if (backend.host)
        (await backend.read(path, { range: { start: 0, end: 1 }, checked: true })).close();
    };
    error = await ask().catch(classified);
    if (!AFFECTS_ALL_FILES.test(kindOf(error) ?? (error as TransientError | undefined)?.kind ?? ''))
      return;
  }
  if (error instanceof TransientError) throw error;
  if (!(error instanceof ToolError)) return;
  throw new ToolError(
    `${error.message} So it went for each of ${PROBES} files that were tried, and nothing was copied.`,
    error.diagnostics,
  );
}

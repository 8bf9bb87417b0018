import { z } from 'zod';
import { ignore } from '../../../src/base/errors.js';
import {
  type ByteRange,
  type CleanupContext,
  defineTool,
  type Files,
  type ResumableContext,
  type Tool,
  ToolError,
} from '../../../src/index.js';
import type { MapResult } from '../../../src/tool/context.js';
import { OWN_FOLDER } from '../address.js';
import type { Place } from '../backends/backend.js';
import { Hosts, retried } from '../file/retries.js';
import { cleanUp } from '../file/state.js';
import type { Connections } from '../places/connections.js';
import { Places } from '../places/places.js';
import { Batch, FILE_STATES } from './batch.js';
import { linesOf } from './lines.js';
import { failedLine, type Line } from './report.js';
import { BATCH_INPUT, type BatchInput, readWork } from './work.js';

const NAME = 'copy_files_batch';
const CONCURRENCY = 256;
/** The most bytes of report lines in one batch's result. */
export const MAX_ROOM = 64 * 1024;
/** What a worker knows of a copy's hosts is forgotten this long after it last ran one of its batches. */
const HOSTS_LIFETIME = 30 * 60_000;

/** A batch's lines of the report, or a stored file of them if they are too many for a result. */
const OUTPUT = z.object({ lines: z.string().optional(), file: z.string().optional() });
type Output = z.infer<typeof OUTPUT>;

/** A batch of release 0.2. Its copy plans again, so there is only its cleanup left to do. */
const LEGACY_BATCH = z.object({
  listing: z.string(),
  to: z.string().optional(),
  dryRun: z.boolean(),
});

/** Batches that have been started as child tasks. */
interface Started {
  inputs: BatchInput[];
  results: Promise<MapResult<Output>[]>;
}

export type Ended = Omit<Started, 'results'> & { results: MapResult<Output>[] };

export function startBatches(
  ctx: ResumableContext,
  shared: Omit<BatchInput, keyof ByteRange>,
  start: number,
  ends: number[],
  key = 'batches',
): Started {
  const inputs = ends.map((end, at) => ({ ...shared, start: ends[at - 1] ?? start, end }));
  return {
    inputs,
    results: ctx.map<Output>(key, NAME, inputs, { concurrency: CONCURRENCY }),
  };
}

/** Their lines of the report. Some files of a batch that did not succeed may be in place all the same. */
export async function* linesOfBatches(
  files: Files,
  { inputs, results }: Ended,
): AsyncGenerator<string[]> {
  for (const [at, result] of results.entries()) {
    const input = inputs[at]!;
    if (!result.ok)
      yield (await readWork(files, input.work, input)).map((item) =>
        JSON.stringify(failedLine(item, result.error)),
      );
    else if (result.value.file) yield* linesOf(files, result.value.file);
    else yield result.value.lines!.split('\n');
  }
}

export async function deleteParts(files: Files, { results }: Ended): Promise<void> {
  for (const result of results)
    if (result.ok && result.value.file) await files.delete(result.value.file).catch(ignore);
}

async function outputOf(own: Line[], parts: Ended, room: number, files: Files): Promise<Output> {
  const all = own.map((line) => JSON.stringify(line));
  for await (const lines of linesOfBatches(files, parts)) all.push(...lines);
  const lines = all.join('\n');
  if (Buffer.byteLength(lines) <= room) return { lines };
  try {
    return { file: (await files.write('report part.jsonl', `${lines}\n`)).file };
  } catch (error) {
    // Its files are in place, and a full quota must not have them reported as failed.
    if (error instanceof ToolError) return { lines };
    throw error;
  }
}

/** Its partial files cannot be resumed, so its whole folder is removed. */
async function cleanUpLegacyBatch(to: Promise<Place>, ctx: CleanupContext): Promise<void> {
  await cleanUp(to, () => [], { ...ctx, outcome: 'cancelled' });
  const place = await to.catch(ignore);
  if (place?.backend.host)
    await place.backend.discard!('', { scratch: `${place.path}${OWN_FOLDER}/${ctx.taskId}` });
}

export function batchTool(connections: Connections): Tool {
  const { transferRetries } = connections.settings;
  const known = new Map<string, { hosts: Hosts; usedAt: number }>();
  function hostsOf(copy: string): Hosts {
    const usedAt = performance.now();
    for (const [other, entry] of known)
      if (entry.usedAt < usedAt - HOSTS_LIFETIME) known.delete(other);
    known.set(copy, { hosts: known.get(copy)?.hosts ?? new Hosts(transferRetries), usedAt });
    return known.get(copy)!.hosts;
  }

  async function run(input: BatchInput, ctx: ResumableContext): Promise<Output> {
    const places = new Places(connections, ctx);
    const again = ctx.attempt > 1 || !!input.part;
    const withRetries = <T>(work: () => Promise<T>): Promise<T> =>
      retried(ctx, 'batch', transferRetries, work, true);
    const { items, to } = await withRetries(async () => {
      const place = await places.destination(input.to, { task: input.copy, paths: true, again });
      if (!input.dryRun) await place.backend.prepare?.(place.path, input.copy);
      return { items: await readWork(ctx.files, input.work, input), to: place };
    });
    let parts: Started | undefined;
    const handOff = (at: number, files: number): void => {
      const rest = items.slice(at);
      const ends = rest.flatMap(({ end }, index) =>
        (index + 1) % files === 0 || index === rest.length - 1 ? end : [],
      );
      parts = startBatches(
        ctx,
        { ...input, room: MAX_ROOM, part: true },
        items[at - 1]?.end ?? input.start,
        ends,
      );
    };
    const own = await new Batch(input, items, ctx, {
      places,
      to,
      hosts: hostsOf(input.copy),
      again,
      handOff,
    }).run();

    const ended = { inputs: parts?.inputs ?? [], results: (await parts?.results) ?? [] };
    return withRetries(() => outputOf(own, ended, input.room, ctx.files));
  }

  return defineTool({
    name: NAME,
    description: 'Copy some of the files of a copy_files.',
    internal: true,
    inputSchema: z.looseObject({}).pipe(z.union([BATCH_INPUT, LEGACY_BATCH])),
    outputSchema: OUTPUT,
    pool: 'transfers',
    resumable: true,
    run: (input, ctx) => ('copy' in input ? run(input, ctx) : {}),
    async cleanup(input, ctx) {
      if (input.dryRun) return;
      const to = new Places(connections, ctx).destination(input.to, { task: '', paths: true });
      const states = Object.values(ctx.checkpoint(...FILE_STATES).value ?? {});
      await ('copy' in input ? cleanUp(to, () => states, ctx) : cleanUpLegacyBatch(to, ctx));
    },
  });
}

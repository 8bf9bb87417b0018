// The files of a copy that need work, and how they are cut into batches.
import { Readable } from 'node:stream';
import { z } from 'zod';
import type { ByteRange, Files } from '../../../src/index.js';
import type { Existing } from '../file/decide.js';
import { linesOf } from './lines.js';
import type { Listed } from './listing.js';

/** A set is cut into about this many batches, so that even a small one fills the pool. */
const BATCHES = 25;
const BATCH_FILES = 256;
const BATCH_BYTES = 64 * 1024 * 1024;
/** Batches grow past `BATCH_BYTES` rather than be more than a few times this many. */
const MAX_BATCHES = 4000;

/** A file that needs work, as its batch reads it. */
export interface Item extends Pick<Listed, 'path' | 'size' | 'version' | 'checksums'> {
  from: string;
  /** What is at its path: `null` for nothing, and absent if the batch is to look. */
  existing?: Existing | null;
}

/** A stored file of items, and the offsets in it at which its batches end. */
export const STORED_WORK = z.object({
  file: z.string(),
  ends: z.array(z.number()),
  files: z.number(),
  bytes: z.number(),
});

/** The items in a range of the stored work, each with the offset at which it ends. */
export async function readWork(
  files: Files,
  file: string,
  range: ByteRange,
): Promise<(Item & { end: number })[]> {
  const items: (Item & { end: number })[] = [];
  let end = range.start;
  for await (const lines of linesOf(files, file, range))
    for (const line of lines)
      items.push({ end: (end += Buffer.byteLength(line) + 1), ...(JSON.parse(line) as Item) });
  return items;
}

/** The items of a plan, kept as text, which takes far less memory. */
export class Work {
  readonly #pages: Buffer[] = [];
  readonly #lengths: number[] = [];
  readonly #sizes: number[] = [];
  readonly #sources: string[] = [];

  /** `listed` is how many files the set has. */
  constructor(private readonly listed: number) {}

  add(items: Item[]): void {
    const lines = items.map((item) => `${JSON.stringify(item)}\n`);
    for (const [at, { size = 0, from }] of items.entries()) {
      if (this.#sizes.length % Math.ceil(this.listed / 1024) === 0) this.#sources.push(from);
      this.#lengths.push(Buffer.byteLength(lines[at]!));
      this.#sizes.push(size);
    }
    this.#pages.push(Buffer.from(lines.join('')));
  }

  /** This many addresses from all over it. There are none if it is small, or the lesser part of the set. */
  samples(count: number): string[] {
    const sources = this.#sources;
    if (this.#sizes.length <= 2 * count || this.#sizes.length < this.listed / 2) return [];
    return Array.from(
      { length: count },
      (_none, at) => sources[Math.floor((at * sources.length) / count)]!,
    );
  }

  async store(files: Files): Promise<z.infer<typeof STORED_WORK> | undefined> {
    const sizes = this.#sizes;
    if (sizes.length === 0) return undefined;
    const { file } = await files.write('plan.jsonl', Readable.from(this.#pages));
    const ends = cutIntoBatches(sizes, this.#lengths);
    return { file, ends, files: sizes.length, bytes: sizes.reduce((sum, size) => sum + size, 0) };
  }
}

/** The offsets at which batches end, given each file's size and the length of its line. A large file is alone in its own. */
export function cutIntoBatches(sizes: number[], lengths: number[]): number[] {
  const mostFiles = Math.min(Math.ceil(sizes.length / BATCHES), BATCH_FILES);
  const mostBytes = Math.max(BATCH_BYTES, sizes.reduce((sum, size) => sum + size, 0) / MAX_BATCHES);
  const ends: number[] = [];
  let [files, bytes, offset] = [0, 0, 0];
  for (const [at, size] of sizes.entries()) {
    if (files === mostFiles || (files > 0 && bytes + size > mostBytes)) {
      ends.push(offset);
      [files, bytes] = [0, 0];
    }
    [files, bytes, offset] = [files + 1, bytes + size, offset + lengths[at]!];
  }
  return [...ends, offset];
}

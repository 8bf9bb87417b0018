// The files of a copy that need work, and how they are cut into batches.
import { z } from 'zod';
import type { ByteRange, Draft, Files } from '../../../src/index.js';
import { type Existing, OVERWRITE } from '../file/decide.js';
import { linesOf } from './lines.js';
import type { Listed } from './listing.js';

/** A set is cut into about this many batches, so that even a small one fills the pool. */
const BATCHES = 25;
const BATCH_FILES = 256;
const BATCH_BYTES = 64 * 1024 * 1024;
/** For a huge set, batches grow past `BATCH_BYTES` so that there are about this many. */
const MAX_BATCHES = 4000;
const WRITE_SIZE = 1024 * 1024;

/** A file that needs work, as its batch reads it. */
export interface Item extends Pick<Listed, 'path' | 'size' | 'version' | 'checksums'> {
  /** Absent if the file is to be deleted. */
  from?: string;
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
export type StoredWork = z.infer<typeof STORED_WORK>;

export const BATCH_INPUT = z.object({
  /** The task of the whole copy. */
  copy: z.string(),
  /** A range of its stored work. */
  work: z.string(),
  start: z.number(),
  end: z.number(),
  to: z.string().optional(),
  overwrite: OVERWRITE,
  dryRun: z.boolean(),
  verify: z.boolean().optional(),
  revision: z.string().optional(),
  /** The source is one URL, which may well be a folder's or a repository's page. */
  oneUrl: z.boolean().optional(),
  /** The set has more than a few files: its source is known to answer, and its notes are indexed. */
  many: z.boolean(),
  /** How many bytes of report lines its result may have. */
  room: z.number(),
  /** It is a part of another batch, and is not split again. */
  part: z.boolean().optional(),
});
export type BatchInput = z.infer<typeof BATCH_INPUT>;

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

/** The items of a plan, on their way into a stored file. */
export class Work {
  #draft?: Draft;
  #unwritten = '';
  readonly #lengths: number[] = [];
  readonly #sizes: number[] = [];
  readonly #sources: string[] = [];

  /** `listed` is how many files the set has. */
  constructor(
    private readonly files: Files,
    private readonly listed: number,
  ) {}

  async add(items: Item[]): Promise<void> {
    for (const item of items) {
      const line = `${JSON.stringify(item)}\n`;
      if (item.from && this.#sizes.length % Math.ceil(this.listed / 1024) === 0)
        this.#sources.push(item.from);
      this.#lengths.push(Buffer.byteLength(line));
      this.#sizes.push(item.size ?? 0);
      this.#unwritten += line;
    }
    if (this.#unwritten.length >= WRITE_SIZE) await this.#write();
  }

  /** Evenly spaced source addresses. There are none if the work is small, or under half of the set. */
  samples(count: number): string[] {
    const sources = this.#sources;
    if (this.#sizes.length <= 2 * count || this.#sizes.length < this.listed / 2) return [];
    return Array.from(
      { length: count },
      (_none, at) => sources[Math.floor((at * sources.length) / count)]!,
    );
  }

  async store(): Promise<StoredWork | undefined> {
    const sizes = this.#sizes;
    if (sizes.length === 0) return undefined;
    const { file } = await (await this.#write()).commit({ name: 'plan.jsonl' });
    const ends = cutIntoBatches(sizes, this.#lengths);
    return { file, ends, files: sizes.length, bytes: sizes.reduce((sum, size) => sum + size, 0) };
  }

  async discard(): Promise<void> {
    if (this.#draft) await this.files.delete(this.#draft.file);
  }

  async #write(): Promise<Draft> {
    const draft = (this.#draft ??= await this.files.draft());
    await draft.write(this.#unwritten);
    this.#unwritten = '';
    return draft;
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

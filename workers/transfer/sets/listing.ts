import { z } from 'zod';
import { isId } from '../../../src/base/id.js';
import { type Checkpoint, type Files, ToolError } from '../../../src/index.js';
import { addressUnder, isInOwnFolder, isUrl, isWebAddress, splitAddress } from '../address.js';
import { asFolder, type Entry, type Page, type Place } from '../backends/backend.js';
import { classified, failure, kindOf, TransientError } from '../failures.js';
import type { Overwrite } from '../file/decide.js';
import type { Places } from '../places/places.js';
import { globFilter } from './globs.js';
import { linesOf } from './lines.js';
import { pathOfUrl } from './manifest-entry.js';
import { readManifest } from './manifest.js';

const MAX_FILES = 1_000_000;
const MAX_PATH_BYTES = 256 * 1024 * 1024;

/** The arguments of `copy_files`. */
export interface SetInput {
  from?: string;
  manifest?: string;
  files?: { url: string; path?: string; size?: number; checksum?: string }[];
  include?: string[];
  exclude?: string[];
  to?: string;
  overwrite?: Overwrite;
  dryRun?: boolean;
  verify?: boolean;
  delete?: boolean;
  maxDelete?: number;
}

/** A copy that is being planned: its arguments, their defaults, and its opened destination. */
export interface Copy {
  input: SetInput;
  places: Places;
  to: Place;
  overwrite: Overwrite;
  dryRun: boolean;
}

/** One file of a set. Without `from`, it comes from its own path under the listing's `base`. */
export interface Listed extends Pick<Entry, 'path' | 'size' | 'version' | 'checksums' | 'problem'> {
  from?: string;
  /** Its line in a manifest. */
  line?: number;
}

export const LISTING = z.object({
  /** A stored file with a line for each file, since a large set would not fit in memory. */
  file: z.string(),
  files: z.number(),
  /** How many more the globs have left out. */
  skipped: z.number(),
  /** Where it goes on, if it was interrupted. */
  cursor: z.unknown().optional(),
  base: z.string().optional(),
  revision: z.string().optional(),
  warning: z.string().optional(),
});
export type Listing = z.infer<typeof LISTING>;

export function addressOf({ from, path }: Listed, base = ''): string {
  return from !== undefined && (isUrl(from) || !base) ? from : addressUnder(base, from ?? path);
}

/** The files that a call names and its globs let through. */
export async function listSet(
  copy: Copy,
  saved: Checkpoint<Listing>,
  advanced: (seen: number) => void,
): Promise<Listing> {
  const { input, places } = copy;
  const before = saved.value;
  if (before && before.cursor === undefined) return before;
  const globs = globFilter(input);
  const listing: Listing = { file: '', files: 0, skipped: 0, ...before };
  let bytes = 0;
  let interruption: { error: unknown } | undefined;

  function skip(path: string): boolean {
    const isFolder = path.endsWith('/');
    const skipped = isFolder ? globs.excludesFolder(path.slice(0, -1)) : !globs.accepts(path);
    if (skipped) listing.skipped++;
    return skipped;
  }

  function lineOf({ path: given, from, size, version, checksums, problem, line }: Listed): string {
    const path = given.startsWith('./') ? given.replace(/^(\.\/)+/, '') : given;
    if (skip(path)) return '';
    if (++listing.files > MAX_FILES) throw tooMany(`${MAX_FILES} files`);
    if ((bytes += path.length) > MAX_PATH_BYTES) throw tooMany('256 MiB of paths');
    return `${JSON.stringify({ path, from, size, version, checksums, problem, line })}\n`;
  }

  async function* text(): AsyncGenerator<string | Buffer> {
    if (before) yield* await places.files.read(before.file);
    try {
      for await (const page of pagesOf(copy, listing, skip)) {
        yield page.entries.map(lineOf).join('');
        [listing.cursor, listing.revision] = [page.cursor, page.revision];
        advanced(listing.files + listing.skipped);
      }
      listing.cursor = undefined;
      if (listing.files === 0) throw noFiles(listing.skipped);
    } catch (error) {
      const gotFurther = listing.cursor !== undefined && listing.cursor !== before?.cursor;
      if (!gotFurther || !(classified(error) instanceof TransientError))
        throw listing.skipped === 0 ? withGlobHint(error, input) : error;
      interruption = { error };
    }
  }

  listing.file = (await places.files.write('listing.jsonl', text())).file;
  await saved.save(listing);
  if (before) await places.files.delete(before.file);
  if (interruption) throw interruption.error;
  return listing;
}

export async function* filesOf(files: Files, { file }: Listing): AsyncGenerator<Listed[]> {
  for await (const lines of linesOf(files, file))
    yield lines.map((line) => JSON.parse(line) as Listed);
}

async function* pagesOf(
  { input: { from, manifest, files }, places, to }: Copy,
  listing: Listing,
  isSkipped: (path: string) => boolean,
): AsyncGenerator<Omit<Page, 'entries'> & { entries: Listed[] }> {
  if (manifest) return yield* manifestPages(manifest, from, listing, places);
  if (files) {
    const entries = files.map(({ url, path, size, checksum }) => ({
      from: url,
      path: path || (isWebAddress(url) ? pathOfUrl(url) : splitAddress(url).name),
      size,
      checksums: checksum ? [checksum] : undefined,
    }));
    return yield { entries };
  }

  const { backend, path } = await places.source(from!);
  const { url } = places.expand(from!);
  if (!backend.list) {
    const { pathname, hostname } = new URL(url);
    if (!pathname.endsWith('/'))
      return yield { entries: [{ path: pathOfUrl(url) || hostname, from }] };
    throw failure(
      'invalid_url',
      'A web server cannot list a folder.',
      'Give a "manifest" or "files" too, or the URL of one file.',
    );
  }
  // Otherwise the next call would copy the copy.
  const [source, destination] = [
    asFolder(backend.locate(path)),
    asFolder(to.backend.locate(to.path)),
  ];
  const inside =
    destination !== source && destination.startsWith(source)
      ? destination.slice(source.length)
      : undefined;
  const isLeftOut = (inner: string): boolean =>
    isInOwnFolder(inner) || (inside !== undefined && inner.startsWith(inside));
  const skip = (inner: string): boolean => isLeftOut(inner) || isSkipped(inner);
  const except = to.backend.list && !to.backend.host ? destination : undefined;
  const options = { cursor: listing.cursor, skip, except, limit: MAX_FILES };
  for await (const page of backend.list(path, options)) {
    const [only] = page.entries;
    if (only?.path === '')
      return yield { ...page, entries: [{ ...only, path: splitAddress(url).name, from }] };
    listing.base = from;
    yield { ...page, entries: page.entries.filter((entry) => !isLeftOut(entry.path)) };
  }
}

async function* manifestPages(
  address: string,
  from: string | undefined,
  listing: Listing,
  places: Places,
): AsyncGenerator<{ entries: Listed[] }> {
  const stored = isId(address);
  const base = (listing.base = from ?? (stored ? undefined : splitAddress(address).folder));
  const { backend, path } = stored ? places.stored(address) : await places.source(address);
  // A server must not choose which of the worker's own files and buckets are read.
  const foreign = !stored && /^(https?|hf|rclone):/i.test(places.expand(address).url);
  const isOutside = (source: string): boolean => {
    const [whole, folder] = [
      isUrl(source) ? source : addressUnder(base!, source),
      addressUnder(base!, ''),
    ];
    return (
      !isWebAddress(whole) &&
      (!whole.startsWith(folder) || whole.slice(folder.length).split(/[/\\]/).includes('..'))
    );
  };

  const content = await backend.read(path);
  async function* copies(): AsyncGenerator<Buffer> {
    for await (const chunk of content.chunks) yield Buffer.from(chunk);
    if (content.end < (content.entry.size ?? 0) || content.entry.mayBeCut)
      throw new TransientError('connection_lost', 'The manifest may have been cut short.');
  }
  try {
    for await (const entries of readManifest(copies(), (warning) => (listing.warning = warning))) {
      for (const entry of entries as Listed[]) {
        if (base === undefined && !isUrl(entry.from ?? '')) {
          const message = `Line ${entry.line} of the manifest is a relative path, and a stored list has no place of its own.`;
          throw failure('invalid_manifest', message, 'Give "from" too.');
        }
        if (foreign && entry.from !== undefined && isOutside(entry.from))
          entry.problem = {
            kind: 'path_not_allowed',
            message: 'It is not on the web, and is outside "from".',
          };
      }
      yield { entries };
    }
  } finally {
    content.close();
  }
}

function tooMany(limit: string): ToolError {
  return failure(
    'too_many_files',
    `The set has more than the limit of ${limit}.`,
    'Copy it in parts, with "include".',
  );
}

function noFiles(skipped: number): ToolError {
  if (skipped === 0) return failure('no_files', 'There are no files there.', 'Check the address.');
  const message = `None of the ${skipped} files there passes "include" and "exclude".`;
  return failure('no_files', message, 'A glob is matched against the path under the source.');
}

function withGlobHint(error: unknown, { from = '', manifest }: SetInput): unknown {
  const [, folder, glob] = /^(.*?)\/([^/]*[*?[{].*)$/s.exec(manifest ? '' : from) ?? [];
  if (!glob || !(error instanceof ToolError) || !/^(not_found|no_files)$/.test(kindOf(error)!))
    return error;
  const nextStep = `"from" takes no glob. Write from: ${JSON.stringify(folder)}, include: ${JSON.stringify([`/${glob}`])}.`;
  return new ToolError(error.message, { ...error.diagnostics, nextStep });
}

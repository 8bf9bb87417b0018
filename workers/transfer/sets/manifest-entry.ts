import { unescape } from 'node:querystring';
import { isUrl } from '../address.js';
import { parseChecksum } from '../checksum.js';
import { failure } from '../failures.js';

export interface ManifestEntry {
  path: string;
  from?: string;
  size?: number;
  checksums?: string[];
  line: number;
}

export type Warn = (text: string) => void;

/** Gives the entry in a row of values, or nothing if the row is a folder. */
export type RowReader = (values: unknown[], line: number) => ManifestEntry | undefined;

// These match a field's name in lower case, with its words run together. Of several patterns for
// one meaning, the first that matches any field counts.
const URLS = [
  /^(download)?url$/,
  /^(file|download|direct)?(ur[li]|link|href)s?$/,
  /(ur[li]|link)s?$/,
];
const PATHS = [/^path$/, /^(file|rel|relative|full)paths?$/, /^file(names?)?$/];
const PATHS_WITH_URL = [
  ...PATHS,
  /^(dest|destination|out|output|local|save|target)(path|file|filename)$|^(dest|destination|out|saveas)$/,
];
const PATHS_ALONE = [...PATHS, /(path|filename)$/];
/** Tables of anything have such a column, so it counts only beside a size or a hash. */
const NAMES = [/^(object)?key$/, /name$|file$/];
const SIZES = [/^size$/, /^(file|object)?(size(in)?(bytes?|b)?|bytes)$|^contentlength$/];
const FOLDER_FLAG = /^(isdir|type)$/;
/** A link or a hash that is about something other than the file's bytes. */
const ASIDE =
  /licen[sc]e|documentation|landing|page|html|profile|author|thumb|preview|commit|(type|algo|algorithm|method)$|(md5|sha\d+|sum)(url|link|file)$/;
const KNOWN_HASH = /md5|sha(1|224|256|384|512)(?!\d)/;
const OTHER_HASH =
  /crc(\d|$)|adler32|blake\d|b[23]sum|xxh|sha3(?!84)|sha512\d|ripemd|whirlpool|quickxor|xethash|hashesdropbox/;
const ANY_HASH = /checksum|digest|hash(?!tag)|^(sha|shasum|sum|integrity)$/;

const FORMS =
  'A manifest is a checksum file, a list of URLs or paths, a JSON array, JSON Lines, or CSV with a "url" or "path" column.';

export function refused(problem: string, nextStep = FORMS): Error {
  return failure('invalid_manifest', `The manifest ${problem}.`, nextStep);
}

/** `problem` must not quote the line, which may hold a signed URL. */
export function invalid(line: number, problem: string, nextStep = `Correct it. ${FORMS}`): Error {
  return failure('invalid_manifest', `Line ${line} of the manifest ${problem}.`, nextStep);
}

/** The decoded last segment of an absolute URL. It is empty if there is none. */
export function pathOfUrl(url: string): string {
  return URL.canParse(url) ? unescape(new URL(url).pathname.split('/').at(-1)!) : '';
}

/** The entry for a URL or path, which is saved as `named` if that is given. */
export function entryOf(address: string, line: number, named?: string): ManifestEntry {
  const from = literal(address, line);
  if (isUrl(from) && !URL.canParse(from)) throw invalid(line, 'has a URL that is not valid');
  const path = named ? literal(named, line) : isUrl(from) ? pathOfUrl(from) : from;
  return from === path ? { path, line } : { path, from, line };
}

function literal(text: string, line: number): string {
  if (text.includes('\0') || text.includes('\ufffd')) throw invalid(line, 'is not UTF-8 text');
  return text.replace(/^(\.\/)+/, '');
}

/** `text` is in hex or base64. `where` names its place for the error. */
export function addChecksum(entry: ManifestEntry, text: string, algorithm = '', where = ''): void {
  const inHex = (): string =>
    text.replace(/^(?:(\w+)[-:=])?([\w+/-]+=*)$/, (all, tag: string | undefined, data: string) =>
      /^[\da-f]+$/i.test(data) || data.length % 4
        ? all
        : (tag ? `${tag}:` : '') + Buffer.from(data, 'base64').toString('hex'),
    );
  const checksum = parseChecksum(text) ?? parseChecksum(inHex());
  if (!checksum?.startsWith(algorithm)) {
    const wanted = algorithm || 'md5, sha1, sha224, sha256, sha384 or sha512';
    throw invalid(entry.line, `has a checksum${where} that is not a whole ${wanted} hash`);
  }
  if (!entry.checksums?.includes(checksum))
    entry.checksums = [...(entry.checksums ?? []), checksum];
}

export function addSize(entry: ManifestEntry, text: string): void {
  const [, digits] = /^(\d+|\d{1,3}(?:[,'_\s]\d{3})+)(?:\.0)?\s?(?:b|bytes?)?$/i.exec(text) ?? [];
  const size = Number(digits?.replace(/\D/g, ''));
  if (Number.isSafeInteger(size)) entry.size = size;
  // A rounded or unknown size is no check. A bare fraction shows that the whole column is not bytes.
  else if (!/^\D*$|^-1$|\d\s?([kmgtp]i?(b|o|bytes?)?|e\+\d+)$/i.test(text))
    throw invalid(entry.line, 'has a size that is not a whole number of bytes');
}

/** Which of these fields, by position, hold what. More than one `url` or `path` is ambiguous. */
export function meaningsOf(names: string[]): Record<'url' | 'path' | 'size' | 'hashes', number[]> {
  const keys = names.map(keyOf).map((key) => (ASIDE.test(key) ? '' : key));
  const matching = (...patterns: RegExp[]): number[] =>
    keys.flatMap((key, at) => (patterns.some((pattern) => pattern.test(key)) ? [at] : []));
  const best = (patterns: RegExp[]): number[] =>
    patterns.map((pattern) => matching(pattern)).find((found) => found.length) ?? [];
  const [url, size, hashes] = [best(URLS), best(SIZES), matching(KNOWN_HASH, OTHER_HASH, ANY_HASH)];
  const described = hashes.length > 0 || matching(/size/).length > 0;
  const paths = url.length ? PATHS_WITH_URL : described ? [...PATHS_ALONE, ...NAMES] : PATHS_ALONE;
  return { url, path: best(paths), size, hashes };
}

/** For the columns of a table, or the fields of a JSON object. `sample` is the first row. */
export function rowReader(
  names: string[],
  sample: unknown[],
  start: number,
  warn: Warn,
): RowReader {
  const keys = names.map(keyOf);
  const listed = (all: number[]): string =>
    // In a table without a header, or an object keyed by address, a name is really a value.
    all
      .slice(0, 40)
      .map((at) => (/^[^/?=]{0,40}$/.test(names[at]!) ? `"${names[at]}"` : '…'))
      .join(', ');
  const { url, path, size, hashes } = meaningsOf(names);
  if (url.length + path.length === 0)
    url.push(
      ...[...keys.keys()].filter(
        (at) => typeof sample[at] === 'string' && isUrl(sample[at]) && !ASIDE.test(keys[at]!),
      ),
    );
  if (url.length + path.length === 0 || url.length > 1 || path.length > 1) {
    throw invalid(
      start,
      `has no one column that is plainly the URL or path, among ${listed([...keys.keys()])}`,
      'Name one column "url" or "path", and rename any other that could be taken for it.',
    );
  }
  const unchecked = hashes.filter((at) => OTHER_HASH.test(keys[at]!));
  const checked = hashes
    .filter((at) => !unchecked.includes(at))
    .map((at) => ({
      at,
      algorithm: KNOWN_HASH.exec(keys[at]!)?.[0],
      where: ` in ${listed([at])}`,
    }));
  const flag = keys.findIndex((key) => FOLDER_FLAG.test(key));
  // Under a name such as `etag` or `id`, hex may or may not be a hash of the file.
  const looksHashed = (at: number): boolean =>
    at !== path[0] && typeof sample[at] === 'string' && !!parseChecksum(sample[at]);
  const ignored = hashes.length ? unchecked : [...keys.keys()].filter(looksHashed);
  if (ignored.length) warn(`The manifest's hashes in ${listed(ignored)} were not checked.`);

  return (values, line) => {
    const text = (at = -1): string => {
      const value = values[at] ?? '';
      return typeof value === 'string' ? value : JSON.stringify(value);
    };
    if (/^(true|dir|directory)$/.test(text(flag)) && !url.length) return undefined;
    const odd = [...url, ...path].find((at) => typeof (values[at] ?? '') !== 'string');
    if (odd !== undefined) throw invalid(line, `has a ${listed([odd])} that is not a string`);
    const [from, named] = [text(url[0]), text(path[0])];
    if (!from && !named) throw invalid(line, 'has no URL or path');
    const entry = from ? entryOf(from, line, named) : entryOf(named, line);
    addSize(entry, text(size[0]));
    for (const { at, algorithm, where } of checked)
      if (text(at)) addChecksum(entry, text(at), algorithm, where);
    if (!entry.checksums && unchecked.some((at) => text(at))) {
      const problem = `has a hash in ${listed(unchecked)} of a kind that cannot be checked`;
      throw invalid(line, problem, 'Add an MD5, SHA-1 or SHA-2 hash, or remove that column.');
    }
    return entry;
  };
}

function keyOf(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\d]/gu, '');
}

import { unescape } from 'node:querystring';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { DecodeStream } from 'encoding-sniffer';
import { codeOf, ignore } from '../../../src/base/errors.js';
import { ENCODING } from '../../../src/base/text-file.js';
import { isUrl } from '../address.js';
import {
  addChecksum,
  addSize,
  entryOf,
  invalid,
  type ManifestEntry,
  refused,
  type Warn,
} from './manifest-entry.js';
import {
  EXTENSION,
  findHeader,
  type Form,
  jsonArrayForm,
  jsonLinesForm,
  MAX_ARRAY,
  MAX_LINE,
  SKIPPED,
  tableForm,
} from './manifest-table.js';

const MAX_MIB = 256;
/** How many lines tell the form, from the first that is not a comment. */
const HEAD_LINES = 30;

const GNU = /^\s*(\\?)([\da-f]{24,})[ \t][ *]?(.+)$/is;
const BSD = /^\s*(\\?)([\w-]+) ?\((.+)\) ?= ?([\da-f]+|[\w+/]{22,}=*)\s*$/is;
/** A hash, a size and a name. GNU's two spaces before a name such as `01 intro.mp3` are not that. */
const SIZED_HASH = /^\s*\w+(( |\t| {3,})\d+\s|  \d+(\t|  )|\t.*\t)/;
const ESCAPES: Record<string, string> = { '\\\\': '\\', '\\n': '\n', '\\r': '\r' };
const FETCH = /^(\S+)([ \t]+)(\d+|-)[ \t]+([^\t]+)$/;
const ARIA2_OPTION = /^\s+([a-z][a-z\d-]*)=(.*)$/;
const ERROR_WORD =
  /^(error|forbidden|unauthori[sz]ed|gone|null|undefined|\w*(denied|notfound)|nosuch\w+|[45]\d\d)$/i;

const COLUMNS = 'has columns, but no header names a "url" or "path" column';
/** Nearly any text is a path, so a list refuses the lines that are more likely something else. */
const NOT_PATHS: [RegExp, string][] = [
  [/^(```|---|[-*+>;] |[|<{[]|[├└│])/, 'is Markdown, YAML or other markup'],
  [
    /^[a-z_]+: |^[\w-]+(: | = )[^./]*$|:$|^[^/ ]* [^/]*[.!?]$/,
    'is a heading, a setting or a sentence',
  ],
  [/^(wget|curl|aria2c|aws s3|gsutil|rclone|rsync|scp|mkdir) /, 'is a command'],
  [
    /^[-dl][-rwxsStT]{9}|^PRE .*\/$|^\d{6,} \d+ |(^|\d\s+)\d{4}-\d\d-\d\d[ T]\d\d:\d\d\S*\s/,
    'is from a directory listing',
  ],
  [
    /(^|[\s,;|"])(\w+:)?[\da-f]{32,}($|[\s,;|"])(?<!^\w+)|^[\da-f]{8,}  /i,
    'has a checksum, but not in a known form',
  ],
  [/\t|\S {3}|[\s,;|"'(<]\w+:\/\//, COLUMNS],
  // Something follows a file's extension.
  [/\.[a-z]\w{0,7}([,;|](?!\w+=)\S|[,;]? [^./]*$)/i, COLUMNS],
  // A URL is followed by a name, or by a size and a name.
  [/^\/\/.*(\.[a-z]\w{0,7}[,;]? |[,;](\d+|-)[,;][a-z])/i, COLUMNS],
];

/**
 * Reads a manifest of any form, in pages. Its first lines tell the form, and a line that does not
 * fit it is an error. The caller checks that the paths are safe, distinct and not empty.
 */
export async function* readManifest(
  content: AsyncIterable<Uint8Array>,
  warn: Warn,
): AsyncGenerator<ManifestEntry[]> {
  const said = new Set<string>();
  const warnOnce = (text: string): void =>
    void (said.size < 10 && !said.has(text) && said.add(text) && warn(text));
  const page: ManifestEntry[] = [];
  const head: string[] = [];
  let [start, line] = [1, 0];
  let form: Form | undefined;
  const begin = (): Form => {
    const chosen = formOf(head, start, page, warnOnce);
    head.forEach((text, at) => chosen.read(text, start + at));
    return chosen;
  };
  for await (const lines of linesOf(content, warnOnce)) {
    for (const text of lines) {
      line++;
      if (text.length > MAX_LINE && !/^\s*[[<]/.test(head[0] ?? text))
        throw invalid(line, `is longer than ${MAX_LINE} characters`);
      if (form) form.read(text, line);
      else if (head.length === 0 && SKIPPED.test(text)) start++;
      else if (head.push(text) === HEAD_LINES || text.length > MAX_LINE) form = begin();
    }
    // The last entry waits, since aria2's options for it may follow.
    if (page.length > 1) yield page.splice(0, page.length - 1);
  }
  (form ?? begin()).end?.();
  if (page.length > 0) yield page;
}

/** The lines of each chunk. One that is too long for any form is cut, for its reader to refuse. */
async function* linesOf(content: AsyncIterable<Uint8Array>, warn: Warn): AsyncGenerator<string[]> {
  const chunks: AsyncIterable<string> = pipeline(
    unzipped(content),
    new DecodeStream(ENCODING),
    ignore,
  );
  let part: 'outside' | 'headers' | 'signed' | 'signature' = 'outside';
  /** Blanks the wrapping of a PGP clear-signed message, so that lines keep their numbers. */
  const unsigned = (text: string): string => {
    if (part === 'outside') {
      if (!text.startsWith('-----BEGIN PGP SIGNED MESSAGE-----')) return text;
      warn("The manifest's PGP signature was not checked.");
      part = 'headers';
    } else if (part === 'headers' && !text.trim()) part = 'signed';
    else if (text.startsWith('-----BEGIN PGP SIGNATURE-----')) part = 'signature';
    else if (text.startsWith('-----END PGP SIGNATURE-----')) part = 'outside';
    return part === 'signed' ? text.replace(/^- /, '').trimEnd() : '';
  };
  let rest = '';
  let afterReturn = false;
  for await (const text of chunks) {
    const lines = text.slice(afterReturn && text.startsWith('\n') ? 1 : 0).split(/\r\n?|\n/);
    afterReturn = text.endsWith('\r');
    lines[0] = rest + lines[0]!;
    rest = lines.at(-1)!.length > MAX_ARRAY ? '' : lines.pop()!;
    yield lines.map(unsigned);
  }
  const last = unsigned(rest);
  if (part !== 'outside') throw refused('ends before its PGP signature does', 'Get it again.');
  yield [last];
}

async function* unzipped(content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const source = (async function* () {
    yield* content;
  })();
  try {
    let head = Buffer.alloc(0);
    while (head.length < 2) {
      const next = await source.next();
      if (next.done) break;
      head = Buffer.concat([head, next.value]);
    }
    const whole = (async function* () {
      yield head;
      yield* source;
    })();
    const chunks: AsyncIterable<Uint8Array> =
      head[0] === 0x1f && head[1] === 0x8b ? pipeline(whole, createGunzip(), ignore) : whole;
    let bytes = 0;
    for await (const chunk of chunks) {
      bytes += chunk.length;
      if (bytes > MAX_MIB * 2 ** 20)
        throw refused(`is larger than ${MAX_MIB} MiB`, 'Split it, and copy each part by itself.');
      yield chunk;
    }
  } catch (error) {
    if (!String(codeOf(error)).startsWith('Z_')) throw error;
    throw refused('is a gzip file that is damaged or cut short', 'Get it again.');
  } finally {
    await source.return();
  }
}

function formOf(head: string[], start: number, page: ManifestEntry[], warn: Warn): Form {
  const lines = head.filter((text) => !SKIPPED.test(text));
  const [first = '', second = ''] = lines.map((text) => text.trim());
  if (first.startsWith('<')) {
    throw refused(
      'is an HTML or XML page, and not a list of files',
      'Use the URL of the raw file. If that is a sign-in page, pass credentials.',
    );
  }
  if (first.startsWith('[')) return jsonArrayForm(start, page, warn);
  if (first.startsWith('{')) return jsonLinesForm(page, warn);
  if (lines.some((text) => /[^\P{Cc}\t\f\x7f-\x9f]/u.test(text)))
    throw refused(
      'is a binary file, or has control characters',
      'Unpack it, or save it as plain text in UTF-8.',
    );
  if (GNU.test(first) || BSD.test(first)) {
    if (lines.every((text) => SIZED_HASH.test(text)))
      throw invalid(start, 'has more columns than a checksum and a name');
    return {
      read: (text, line) => void (SKIPPED.test(text) || page.push(checksumLine(text, line))),
    };
  }
  const header = isUrl(first) ? undefined : findHeader(head);
  if (header) return tableForm(header, start + header.at, page, warn);
  if (first.startsWith('"')) return jsonLinesForm(page, warn);
  const isBare = !first.includes('/') && !EXTENSION.test(first);
  if (isBare && (/[ ,;]/.test(first) || ERROR_WORD.test(first) || isUrl(second))) {
    const nextStep = 'Check that this is the list. Put "#" before a title, or "./" before a path.';
    throw invalid(
      start,
      problemOf(first) ?? 'is a title, a message or a row of a table, and not a URL or a path',
      nextStep,
    );
  }
  return { read: (text, line) => listLine(text, line, page, warn) };
}

function checksumLine(text: string, line: number): ManifestEntry {
  const gnu = GNU.exec(text);
  const [, escaped, tag = '', name, hash] = gnu ?? BSD.exec(text) ?? [];
  if (!name) throw invalid(line, 'is not a checksum and a name, as the first entry is');
  const unescaped = (escape: string): string => {
    if (!ESCAPES[escape]) throw invalid(line, 'has an unknown backslash escape');
    return ESCAPES[escape];
  };
  const entry = entryOf(escaped ? name.replace(/\\.?/gs, unescaped) : name, line);
  // OpenSSL 3 calls SHA-256 "SHA2-256".
  addChecksum(entry, gnu ? tag : `${tag.replace(/^sha2-/i, 'sha')}:${hash}`);
  return entry;
}

/** A URL or path alone, a line of aria2's input, or a line of BagIt's `fetch.txt`. */
function listLine(text: string, line: number, page: ManifestEntry[], warn: Warn): void {
  if (SKIPPED.test(text)) return;
  const last = page.at(-1);
  const option = last?.from && ARIA2_OPTION.exec(text);
  if (option) return applyOption(last, option[1]!, option[2]!.trim(), warn);
  const mirrors = text.trim().split('\t');
  const address = mirrors.every(isUrl) ? mirrors[0]! : text.trim();
  const fetched = fetchLine(address, line);
  // Trimming hides the padding of a column of sizes.
  const problem = !fetched && (/^\s+\d[\d.]*[KMGT]? /.test(text) ? COLUMNS : problemOf(address));
  if (problem) {
    const nextStep =
      'Give one URL or path on each line, or a table with a header. If this is a path, write the list as JSON.';
    throw invalid(line, problem, nextStep);
  }
  page.push(fetched ?? entryOf(address, line));
}

function problemOf(address: string): string | undefined {
  // A URL's host and query could look like columns, so only its path and its spaces count.
  const text = isUrl(address)
    ? address.replace(/\?\S*/, '.query').replace(/^[^/]*\/\/[^/\s]*/, '//')
    : address;
  return NOT_PATHS.find(([pattern]) => pattern.test(text))?.[1];
}

function fetchLine(text: string, line: number): ManifestEntry | undefined {
  const [, url = '', gap, size = '', path = ''] = FETCH.exec(text) ?? [];
  if (!isUrl(url) || /^[\da-f]{32,}$|==$/i.test(path)) return undefined;
  // `https://host/Report 2019 final.pdf` is one URL.
  const isWhole = (EXTENSION.test(url) || url.includes('?')) && EXTENSION.test(path);
  if (gap !== '\t' && !path.startsWith('data/') && !isWhole) return undefined;
  const entry = entryOf(
    url,
    line,
    path.replace(/%(0A|0D|25)/gi, (escape) => unescape(escape)),
  );
  addSize(entry, size);
  return entry;
}

/** The `dir` of entries, which may come before or after their `out`. */
const folders = new WeakMap<ManifestEntry, string>();

function applyOption(entry: ManifestEntry, name: string, value: string, warn: Warn): void {
  const { path } = entryOf(name === 'dir' ? value.replace(/\/?$/, '/') : value, entry.line);
  if (name === 'checksum') addChecksum(entry, value);
  else if (name === 'out') entry.path = (folders.get(entry) ?? '') + path;
  else if (name !== 'dir') warn(`The manifest's aria2 option "${name}" was ignored.`);
  else if (value) {
    folders.set(entry, path);
    entry.path = path + entry.path;
  }
}

import { type JSONVisitor, parse, printParseErrorCode, visit } from 'jsonc-parser';
import { isJsonObject } from '../../../src/base/json.js';
import { isUrl } from '../address.js';
import {
  entryOf,
  invalid,
  type ManifestEntry,
  meaningsOf,
  refused,
  type RowReader,
  rowReader,
  type Warn,
} from './manifest-entry.js';

/** A reader of one form. It adds what it finds to the page that it was made with. */
export interface Form {
  read(text: string, line: number): void;
  end?(): void;
}

export const MAX_LINE = 64 * 1024;
export const MAX_ARRAY = 16 * 1024 * 1024;

/** Blank lines, comments, and the line by which Excel names a delimiter. */
export const SKIPPED = /^\s*(#|\/\/\s|sep=.$|$)/;
export const EXTENSION = /\.(?=\d*[a-z])[a-z\d]{1,12}$/i;
const DELIMITERS = [',', ';', '\t', '|'];
const TOTAL = /^(grand |sub)?totals?:?( \(?\d+( \w+)?\)?)?$/i;
/** What an API or a package description calls the list that it wraps. */
const WRAPPED = /^(files|entries|items|resources|urls|paths|assets|contents|objects|siblings)$/i;
const MAX_DEPTH = 32;

export interface Header {
  /** Its position among the lines that were searched. */
  at: number;
  delimiter: string;
  names: string[];
}

/** The widest line that names an address column, or else the first that looks like a header. */
export function findHeader(lines: string[]): Header | undefined {
  const isValue = (cell: string): boolean =>
    /:\/\/|^\.\/|[\da-f]{32}/i.test(cell) || EXTENSION.test(cell);
  const width = ({ names }: Header): number => names.filter(Boolean).length;
  const firstEntry = lines.findIndex((text) => !/[\s,;]/.test(text) && isValue(text));
  const headers = lines
    .slice(0, firstEntry < 0 ? undefined : firstEntry + 1)
    .flatMap((text, at) =>
      DELIMITERS.map((delimiter) => ({ at, delimiter, names: cellsOf(text, delimiter) ?? [] })),
    )
    .filter(({ at }) => !SKIPPED.test(lines[at]!) && !lines[at]!.startsWith('|'))
    .filter(
      ({ names }) => names.some((name) => /^(url|path)$/i.test(name)) || !names.some(isValue),
    );
  const named = headers.filter((header) => {
    if (header.at > 0 && !lines.slice(header.at + 1).some(Boolean)) return false;
    const { url, path } = meaningsOf(header.names.map((name) => (name.includes('/') ? '' : name)));
    if (width(header) > 1) return url.length + path.length > 0;
    // One word could as well be a path, unless it comes first or URLs follow it.
    if (url.length && isUrl(lines[header.at + 1]?.replace('"', '') ?? ''))
      return !/[,;\t|]./.test(header.names.join(''));
    return (
      header.at === 0 && /^(urls?|(file|\w+[ _])?(path|file.?name))$/i.test(header.names.join(''))
    );
  });
  const isAligned = ({ at, delimiter, names }: Header): boolean =>
    names.every((name) => !/^\d|\//.test(name)) &&
    cellsOf(lines[at + 1] ?? '', delimiter)?.length === names.length;
  return (
    named.sort((a, b) => width(b) - width(a) || b.names.length - a.names.length)[0] ??
    headers.find(
      (header) => width(header) > 1 && isAligned(header) && !/, /.test(lines[header.at + 1]!),
    )
  );
}

/** The cells of a row of CSV, or nothing if its quotes are misplaced. */
function cellsOf(text: string, delimiter: string): string[] | undefined {
  if (!text.includes('"')) return text.split(delimiter).map((cell) => cell.trim());
  const cell = new RegExp(`(?: *"((?:[^"]|"")*)" *|([^"${delimiter}]*))([${delimiter}]|$)`, 'y');
  const cells: string[] = [];
  for (let found; (found = cell.exec(text));) {
    cells.push(found[1]?.replaceAll('""', '"') ?? found[2]!.trim());
    if (!found[3]) return cells;
  }
  return undefined;
}

/** `start` is the line of the header. What is above it is a title. */
export function tableForm(
  { delimiter, names }: Header,
  start: number,
  page: ManifestEntry[],
  warn: Warn,
): Form {
  const needed = names.findLastIndex(Boolean) + 1;
  let readRow: RowReader | undefined;
  /** A row whose quoted cell goes on in the next line. */
  let open: { text: string; line: number } | undefined;
  const row = (text: string, line: number): void => {
    const cells = cellsOf(text, delimiter);
    if (!cells) throw invalid(line, 'is not valid CSV: a quote is misplaced');
    const first = cells.find((cell) => !/^[-=]*$/.test(cell));
    if (!first || cells.every((cell, at) => cell === names[at])) return;
    if (TOTAL.test(first) && !/:\/\/|[\da-f]{32}|\.[a-z]/i.test(text))
      return warn(`Line ${line} of the manifest was taken for a total, and left out.`);
    readRow ??= rowReader(names, cells, start, warn);
    if (cells.length < needed || cells.slice(names.length).some(Boolean))
      throw invalid(line, `has ${cells.length} columns, but the header has ${names.length}`);
    const entry = readRow(cells, line);
    if (entry) page.push(entry);
  };
  return {
    read(text, line) {
      if (line <= start || (!open && SKIPPED.test(text))) return;
      const whole = open ? { text: `${open.text}\n${text}`, line: open.line } : { text, line };
      const hasOddQuotes = text.split('"').length % 2 === 0;
      open = hasOddQuotes === !open && whole.text.length <= MAX_LINE ? whole : undefined;
      if (!open) row(whole.text, whole.line);
    },
    end: () => open && row(open.text, open.line),
  };
}

export function jsonLinesForm(page: ManifestEntry[], warn: Warn): Form {
  const add = valueReader(page, warn);
  return {
    read(text, line) {
      if (SKIPPED.test(text)) return;
      let value: unknown;
      try {
        value = JSON.parse(text);
      } catch {
        throw invalid(
          line,
          'is not a whole JSON value',
          'Give a JSON array with no object around it, or one entry on each line.',
        );
      }
      add(value, line);
    },
  };
}

export function jsonArrayForm(start: number, page: ManifestEntry[], warn: Warn): Form {
  let whole = '';
  const read = (text: string): void => {
    whole += `${text}\n`;
    if (whole.length <= MAX_ARRAY + 2) return;
    throw refused(
      `is a JSON array of more than ${MAX_ARRAY} characters`,
      'Write it as JSON Lines: one entry on each line, with no array around them.',
    );
  };
  const lines: number[] = [];
  let depth = 0;
  const note = (line: number): void => void (depth === 1 && lines.push(start + line));
  const begin = (_offset: number, _length: number, line: number): void => {
    note(line);
    if (++depth > MAX_DEPTH) throw invalid(start + line, 'is nested too deeply');
  };
  const visitor: JSONVisitor = {
    onArrayBegin: begin,
    onObjectBegin: begin,
    onArrayEnd: () => void depth--,
    onObjectEnd: () => void depth--,
    onLiteralValue: (_value, _offset, _length, line) => note(line),
    onError(code, _offset, _length, line) {
      throw invalid(start + line, `is not valid JSON (${printParseErrorCode(code)})`);
    },
  };
  const end = (): void => {
    const options = { allowTrailingComma: true };
    visit(whole, visitor, options);
    const add = valueReader(page, warn);
    for (const [at, value] of (parse(whole, [], options) as unknown[]).entries())
      add(value, lines[at]!);
  };
  return { read, end };
}

/** Reads a JSON string or object. Objects mostly have the fields of the one before. */
function valueReader(page: ManifestEntry[], warn: Warn): (value: unknown, line: number) => void {
  let last: { shape: string; readRow: RowReader } | undefined;
  return (value, line) => {
    if (value && typeof value === 'string') return void page.push(entryOf(value, line));
    if (!isJsonObject(value)) throw invalid(line, 'has no URL or path');
    const fields = Object.entries(value).flatMap(([name, inner]): [string, unknown][] => {
      if (Array.isArray(inner) && WRAPPED.test(name))
        throw invalid(line, `has its list inside "${name}"`, 'Give that array by itself.');
      if (!isJsonObject(inner) || !/hash|checksum|digest/i.test(name)) return [[name, inner]];
      return Object.entries(inner).map(([kind, hash]) => [`${name}.${kind}`, hash]);
    });
    const [names, values] = [fields.map(([name]) => name), fields.map(([, inner]) => inner)];
    const shape = names.join('\n');
    if (last?.shape !== shape) last = { shape, readRow: rowReader(names, values, line, warn) };
    const entry = last.readRow(values, line);
    if (entry) page.push(entry);
  };
}

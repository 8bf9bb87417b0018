// A task's live output. A position in it counts the characters (UTF-16 code units) that came before,
// dropped ones included, over all attempts.

/** Whole lines, and how many characters were left out just before them. */
export interface Output {
  text: string;
  dropped: number;
}

/** One write to the task's log: whole lines, and the position after them. */
export interface OutputEntry {
  text: string;
  end: number;
}

/** What has come since a cursor, and the cursor to read on from. */
export interface OutputPage extends Output {
  cursor: number;
}

const STATUS_LENGTH = 200;

/** The last lines that fit in `max` characters, or else the end of the last line. */
export function lastLines(text: string, max: number): string {
  if (text.length <= max) return text;
  const from = text.length - max;
  const lineStart = text.indexOf('\n', from - 1) + 1;
  return text.slice(lineStart < text.length ? Math.max(lineStart, from) : from).toWellFormed();
}

/** The last line that is not blank, as a status shows it. */
export function statusLineOf(text: string): string | undefined {
  const trimmed = text.trimEnd();
  const line = trimmed.slice(trimmed.lastIndexOf('\n') + 1).trimStart();
  const short = line.length > STATUS_LENGTH ? `${line.slice(0, STATUS_LENGTH - 1)}…` : line;
  return short.replaceAll('\t', ' ').toWellFormed() || undefined;
}

/**
 * The latest `max` characters after `cursor`, back to the last gap. `entries` are newest first, and
 * no more of them are taken than are needed. `end` is the position that the record showed.
 */
export function pageOf(
  entries: Iterable<OutputEntry>,
  { cursor, end, max }: { cursor: number; end: number; max: number },
): OutputPage {
  let text = '';
  let start: number | undefined;
  for (const entry of entries) {
    if (entry.end <= cursor || entry.end !== (start ?? entry.end)) break;
    end = Math.max(end, entry.end);
    start = entry.end - entry.text.length;
    text = entry.text.slice(Math.max(0, cursor - start)) + text;
    if (text.length > max) break;
  }
  text = lastLines(text, max).toWellFormed();
  return { text, dropped: end - cursor - text.length, cursor: end };
}

/** In a failed command's message, what comes before its last lines. */
export const OUTPUT_QUOTE = ' Its output ends:\n';

import { StringDecoder } from 'node:string_decoder';
import { createContext, Script } from 'node:vm';
import { withoutEscapes } from '../../base/log/terminal-text.js';
import { lastLines } from '../../task/output.js';

/** The longest line. A longer one is broken here. */
const MAX_LINE = 2000;
/** A bar that is redrawn becomes a line of the live output at most this often. */
const REDRAW_INTERVAL = 2000;
/** How long the pattern may take for one chunk. */
const MATCH_TIMEOUT = 250;
export const TAIL_LENGTH = 8192;

/** Only a script in a context can be given a time limit. */
const lastMatch = new Script(
  'lines.findLast((line) => (groups = pattern.exec(line)?.groups)?.done)',
);
let matching: { lines?: string[]; pattern?: RegExp; groups?: Record<string, string> } | undefined;

export interface Listener {
  output(text: string): void;
  progress(done: number, total?: number): void;
  /** The pattern has taken too long, and is no longer tried. */
  onSlowPattern(): void;
}

/** Turns what a program prints into lines to read, as a terminal would show them, and finds its progress. */
export class Printed {
  /** The last lines. */
  tail = '';
  /** Whether there were more. */
  cut = false;
  readonly #decoder = new StringDecoder();
  /** The line that has not ended yet. */
  #rest = '';
  #redrawnAt = -Infinity;
  #total?: number;

  constructor(
    private readonly listener: Listener,
    private pattern?: RegExp,
  ) {}

  add(chunk: Buffer): void {
    const text = this.#rest + this.#decoder.write(chunk);
    const lines = text.slice(0, text.lastIndexOf('\n') + 1);
    this.#rest = text.slice(lines.length);
    // A progress bar never ends its line, but each redraw is complete. Other unfinished lines are not.
    const isBar = this.#rest.includes('\r');
    this.#findProgress(isBar ? text : lines);
    this.#show(lines);
    if (isBar) this.#showBar();
    if (this.#rest.length <= MAX_LINE) return;
    // Of a bar only the last drawings matter. Any other line that is so long is broken here.
    const kept = this.#rest.indexOf('\r', this.#rest.length - MAX_LINE);
    if (kept < 0) this.#show(`${this.#rest}\n`);
    this.#rest = kept < 0 ? '' : this.#rest.slice(kept);
  }

  end(): void {
    this.#rest += this.#decoder.end();
    if (this.#rest) this.add(Buffer.from('\n'));
  }

  #showBar(): void {
    if (performance.now() < this.#redrawnAt + REDRAW_INTERVAL) return;
    const drawing = readable(`${this.#rest}\n`);
    if (!drawing.trim()) return;
    this.#redrawnAt = performance.now();
    this.listener.output(drawing);
  }

  #show(lines: string): void {
    if (!lines) return;
    const text = readable(lines);
    this.listener.output(text);
    const all = this.tail + text;
    this.cut ||= all.length > TAIL_LENGTH;
    this.tail = lastLines(all, TAIL_LENGTH).toWellFormed();
  }

  #findProgress(text: string): void {
    if (!this.pattern || !text) return;
    const lines = withoutEscapes(text).split(/[\r\n]/);
    matching ??= createContext({});
    Object.assign(matching, {
      lines: lines.map((line) => line.slice(0, MAX_LINE)),
      pattern: this.pattern,
    });
    try {
      if (lastMatch.runInContext(matching, { timeout: MATCH_TIMEOUT }) === undefined) return;
    } catch {
      this.pattern = undefined;
      return this.listener.onSlowPattern();
    } finally {
      matching.lines = undefined;
    }
    const [done, total] = [matching.groups!.done, matching.groups!.total].map(Number);
    if (Number.isFinite(total)) this.#total = total;
    if (Number.isFinite(done)) this.listener.progress(done!, this.#total);
  }
}

/** Whole lines without controls. Of a line that was redrawn, only the last drawing stays. */
function readable(lines: string): string {
  const text = withoutEscapes(lines);
  if (!text.includes('\r')) return text;
  return text
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n');
}

import { StringDecoder } from 'node:string_decoder';
import { createContext, Script } from 'node:vm';

/** The longest line. A longer one is broken here. */
const MAX_LINE = 2000;
/** A bar that is redrawn becomes a line of the live output at most this often. */
const REDRAW_INTERVAL = 2000;
/** How long the pattern may take for one chunk. */
const MATCH_TIMEOUT = 250;
export const TAIL_LENGTH = 8192;

/** Colours, cursor moves and titles, and other control characters but the tab and line ends. */
// oxlint-disable-next-line no-control-regex
const CONTROLS =
  /\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|\([A-Z0-2])|[\0-\x08\v\f\x0e-\x1f\x7f-\x9f]/g;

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
  /** What has come since the last line or redraw. */
  #rest = '';
  #redrawnAt = -Infinity;
  #total?: number;

  constructor(
    private readonly listener: Listener,
    private pattern?: RegExp,
  ) {}

  add(chunk: Buffer): void {
    const text = this.#rest + this.#decoder.write(chunk);
    const lineEnd = text.lastIndexOf('\n') + 1;
    // A carriage return at the very end may be the first half of a line's end.
    const drawEnd = Math.max(
      lineEnd,
      text.length < 2 ? 0 : text.lastIndexOf('\r', text.length - 2) + 1,
    );
    const overlong = text.length - drawEnd > MAX_LINE;
    this.#rest = overlong ? '' : text.slice(drawEnd);
    this.#findProgress(/\r/.test(text.slice(lineEnd)) ? text : text.slice(0, lineEnd));
    this.#show(overlong ? `${text}\n` : text.slice(0, lineEnd));
    if (overlong || drawEnd === lineEnd) return;
    // Kept, so that the last drawing of a bar is its line if nothing is drawn over it.
    this.#rest = `\r${this.#rest}`;
    if (performance.now() < this.#redrawnAt + REDRAW_INTERVAL) return;
    this.#redrawnAt = performance.now();
    const drawing = readable(`${text.slice(lineEnd)}\n`);
    if (drawing.trim()) this.listener.output(drawing);
  }

  end(): void {
    if (this.#rest + this.#decoder.end()) this.add(Buffer.from('\n'));
  }

  #show(lines: string): void {
    if (!lines) return;
    const text = readable(lines);
    this.listener.output(text);
    const all = this.tail + text;
    this.cut ||= all.length > TAIL_LENGTH;
    const from = all.length - TAIL_LENGTH;
    const whole = from > 0 ? all.indexOf('\n', from - 1) + 1 : 0;
    this.tail = all.slice(whole < all.length ? whole : from).toWellFormed();
  }

  #findProgress(text: string): void {
    if (!this.pattern || !text) return;
    const lines = text.replace(CONTROLS, '').split(/[\r\n]/);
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
  const text = lines.replace(CONTROLS, '');
  if (!text.includes('\r')) return text;
  return text
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n');
}

import { manyLines, oneLine } from '../../base/log/terminal-text.js';

const BAR_WIDTH = 24;
/** How often progress is written to something that is not a terminal. */
const LOG_INTERVAL = 1000;

/** One line of status on standard error: redrawn in place on a terminal, and throttled elsewhere. */
export class StatusLine {
  #shown = '';
  #shownAt = -Infinity;

  /** `fraction` draws a bar. */
  show(message: string, fraction?: number): void {
    const { stderr } = process;
    const line = (fraction === undefined ? '' : `${bar(fraction)} `) + oneLine(message);
    const tooSoon = fraction !== undefined && performance.now() - this.#shownAt < LOG_INTERVAL;
    if (line === this.#shown || (!stderr.isTTY && tooSoon)) return;
    this.#shown = line;
    if (fraction !== undefined) this.#shownAt = performance.now();
    // Wrapping is off while it is written, or a long line would leave its first rows behind.
    stderr.write(stderr.isTTY ? `\r\x1b[K\x1b[?7l${line}\x1b[?7h` : `${line}\n`);
  }

  /** Writes whole lines above it. On a terminal, the next `show` draws it again. */
  print(lines: string): void {
    if (process.stderr.isTTY) this.clear();
    process.stderr.write(manyLines(lines));
  }

  clear(): void {
    if (process.stderr.isTTY && this.#shown) process.stderr.write('\r\x1b[K');
    this.#shown = '';
  }
}

function bar(fraction: number): string {
  const filled = Math.round(Math.min(Math.max(fraction, 0), 1) * BAR_WIDTH);
  return `[${'#'.repeat(filled)}${'-'.repeat(BAR_WIDTH - filled)}]`;
}

import { withoutControls } from '../../base/log/terminal-text.js';
import { LIMITS } from '../../task/limits.js';
import { lastLines, type Output } from '../../task/output.js';

/** `dropped` is the number of characters that were left out just before `text`. */
export type OnOutput = (text: string, dropped?: number) => void;

/** Holds the latest of a tool's output, and counts the rest. Control characters are removed in `take`. */
export class OutputBuffer {
  #text = '';
  #dropped = 0;

  constructor(private readonly max: number = LIMITS.outputPerWrite) {}

  get isEmpty(): boolean {
    return this.#text === '';
  }

  add(text: string, dropped = 0): void {
    if (dropped > 0) {
      this.#dropped += this.#text.length + dropped;
      this.#text = '';
    }
    this.#text += text.endsWith('\n') ? text : `${text}\n`;
    if (this.#text.length > 2 * this.max) this.#trim();
  }

  /** Empties it. */
  take(): Output {
    this.#trim();
    const output = { text: withoutControls(this.#text), dropped: this.#dropped };
    this.#text = '';
    this.#dropped = 0;
    return output;
  }

  #trim(): void {
    const kept = lastLines(this.#text, this.max);
    this.#dropped += this.#text.length - kept.length;
    this.#text = kept;
  }
}

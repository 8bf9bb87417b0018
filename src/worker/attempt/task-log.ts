import { LIMITS } from '../../task/limits.js';
import type { LogLine } from '../../task/attempt.js';
import type { Output } from '../../task/output.js';
import { asMessage } from '../../task/result.js';
import type { ToolLog } from '../../tool/context.js';
import { type OnOutput, OutputBuffer } from './output-buffer.js';

export type OnMessage = (level: LogLine['level'], message: string) => void;

const LEVELS = ['debug', 'info', 'warn', 'error'] as const;
/** The least time between two writes. */
const INTERVAL = 250;

/** `log`, but it also passes on the message of each line. Fields and errors are left out. */
export function withMessagesTo(onMessage: OnMessage | undefined, log: ToolLog): ToolLog {
  if (!onMessage) return log;
  const methods = LEVELS.map((level) => [
    level,
    (...args: Parameters<ToolLog['info']>): void => {
      log[level](...args);
      const message = args.slice(0, 2).find((arg) => typeof arg === 'string');
      if (message) onMessage(level, asMessage(message));
    },
  ]);
  // Not a copy: a tool in JavaScript may use more of the logger than its type shows.
  return Object.assign(Object.create(log) as ToolLog, Object.fromEntries(methods) as ToolLog);
}

/** Turns any number of messages, and any amount of output, into a few writes a second, one at a time. */
export class LogBatcher {
  #pending: LogLine[] = [];
  readonly #output = new OutputBuffer();
  #writing?: Promise<void>;
  #timer?: NodeJS.Timeout;
  #closed = false;

  /** `write` must not reject. */
  constructor(
    private readonly write: (lines: LogLine[], output?: Output) => Promise<void>,
    private readonly now: () => number,
  ) {}

  readonly add: OnMessage = (level, message) => {
    if (this.#closed) return;
    if (this.#pending.push({ time: this.now(), level, message }) > LIMITS.logLines)
      this.#pending.shift();
    if (!this.#writing && !this.#timer) this.#send();
  };

  readonly print: OnOutput = (text, dropped) => {
    if (this.#closed) return;
    this.#output.add(text, dropped);
    if (!this.#writing && !this.#timer) this.#send();
  };

  /** Resolves once everything so far has been written. What comes later is dropped. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#writing;
    clearTimeout(this.#timer);
    await this.#writePending();
  }

  #writePending(): Promise<void> | undefined {
    const output = this.#output.isEmpty ? undefined : this.#output.take();
    if (!output && this.#pending.length === 0) return undefined;
    return this.write(this.#pending.splice(0), output);
  }

  #send(): void {
    this.#timer = undefined;
    this.#writing = this.#writePending()?.then(() => {
      this.#writing = undefined;
      this.#timer = setTimeout(() => this.#send(), INTERVAL);
    });
  }
}

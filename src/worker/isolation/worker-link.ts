import { isJsonObject } from '../../base/json.js';
import type { InternalDetail } from '../../task/attempt.js';
import type { ToolContext, ToolLog } from '../../tool/context.js';
import type { AbortReason } from '../../tool/errors.js';
import type { Exit } from '../attempt/ending.js';
import { type OnOutput, OutputBuffer } from '../attempt/output-buffer.js';
import type { OnMessage } from '../attempt/task-log.js';
import type { Envelope, Services, ToolMessage, WorkerMessage } from './messages.js';

/** The least time between two reports of progress. The worker throttles them further. */
const PROGRESS_GAP = 50;
/** This many messages of output are sent at once in each span, so the last lines before a crash arrive. */
const OUTPUT_BURST = 8;
const OUTPUT_SPAN = 50;

/** The worker, as the process of an isolated tool reaches it. */
export class WorkerLink {
  readonly #requests = new Map<number, { resolve(v: unknown): void; reject(e: Error): void }>();
  #requested = 0;
  #progress?: Parameters<ToolContext['progress']>;
  #progressSentAt = -Infinity;
  #progressTimer?: NodeJS.Timeout;
  readonly #output = new OutputBuffer();
  #outputSpan = { from: -Infinity, sent: 0 };
  #outputTimer?: NodeJS.Timeout;
  /** The channel is full, and whatever is sent now would pile up in memory. */
  #backedUp = false;

  readonly services: Services = {
    remember: (...args) => this.#request('remember', args),
    forget: (...args) => this.#request('forget', args),
    sync: (...args) => this.#request('sync', args),
    storeMark: (...args) => this.#request('storeMark', args),
    begin: (...args) => this.#request('begin', args),
    reserve: (...args) => this.#request('reserve', args),
    commit: (...args) => this.#request('commit', args),
    use: (...args) => this.#request('use', args),
    remove: (...args) => this.#request('remove', args),
    room: (...args) => this.#request('room', args),
    expiry: (...args) => this.#request('expiry', args),
    confirm: (...args) => this.#request('confirm', args),
    leave: (...args) => this.#request('leave', args),
    take: (...args) => this.#request('take', args),
  };

  readonly log: ToolLog = {
    debug: this.#logAt('debug'),
    info: this.#logAt('info'),
    warn: this.#logAt('warn'),
    error: this.#logAt('error'),
  };

  readonly onMessage: OnMessage = (level, message) =>
    this.report({ kind: 'message', level, message });

  /** Throttled by reading the clock, because no timer fires while a tool blocks the event loop. */
  readonly progress: ToolContext['progress'] = (...args) => {
    this.#progress = args;
    const isFinal = (args[2] as InternalDetail | undefined)?.transfer?.final;
    if (isFinal || performance.now() - this.#progressSentAt >= PROGRESS_GAP) this.#flushProgress();
    else this.#progressTimer ??= setTimeout(() => this.#flushProgress(), PROGRESS_GAP);
  };

  /** Throttled in the same way. */
  readonly output: OnOutput = (text) => {
    this.#output.add(text);
    this.#offerOutput();
  };

  end(exit: Exit, reason: AbortReason['kind'] | undefined): void {
    this.#flushOutput();
    this.#flushProgress();
    const error = 'error' in exit && portable({ error: exit.error });
    this.report({ kind: 'ended', exit: { ...exit, ...error }, reason });
  }

  #offerOutput(): void {
    const now = performance.now();
    if (now - this.#outputSpan.from >= OUTPUT_SPAN) this.#outputSpan = { from: now, sent: 0 };
    if (!this.#backedUp && this.#outputSpan.sent++ < OUTPUT_BURST) return this.#flushOutput();
    if (this.#outputTimer) return;
    this.#outputTimer = setTimeout(() => {
      this.#outputTimer = undefined;
      this.#offerOutput();
    }, OUTPUT_SPAN);
  }

  #flushOutput(): void {
    if (this.#output.isEmpty) return;
    const envelope: Envelope = { longhaul: { kind: 'output', ...this.#output.take() } };
    this.#backedUp = process.send?.(envelope, () => (this.#backedUp = false)) === false;
  }

  #flushProgress(): void {
    clearTimeout(this.#progressTimer);
    if (this.#progress) this.report({ kind: 'progress', args: this.#progress });
    this.#progress = this.#progressTimer = undefined;
    this.#progressSentAt = performance.now();
  }

  report(report: ToolMessage): void {
    // If the worker has died, its watcher ends this process.
    process.send?.({ longhaul: report } satisfies Envelope, () => {});
  }

  settle({ id, value, failure }: Extract<WorkerMessage, { kind: 'reply' }>): void {
    const request = this.#requests.get(id);
    this.#requests.delete(id);
    if (failure === undefined) request?.resolve(value);
    else request?.reject(new Error(failure));
  }

  #request<Reply>(service: keyof Services, args: unknown[]): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const id = this.#requested++;
      this.#requests.set(id, { resolve, reject });
      this.report({ kind: 'request', id, service, args });
    });
  }

  #logAt(level: keyof ToolLog): ToolLog['info'] {
    return (first: object | string, message?: string) => {
      const line =
        typeof first === 'string'
          ? { fields: {}, message: first }
          : { fields: portable(first instanceof Error ? { err: first } : first), message };
      this.report({ kind: 'log', level, ...line });
    };
  }
}

/** Log fields can hold anything, and only plain data and errors can be sent. */
function portable(fields: object): object {
  const entries = Object.entries(isJsonObject(fields) ? fields : {}).map(([name, value]) => {
    try {
      if (value instanceof Error) return [name, structuredClone(value)];
      return [name, JSON.parse(JSON.stringify(value) ?? 'null') as unknown];
    } catch {
      return [name, value instanceof Error ? value.stack : '[not JSON]'];
    }
  });
  return Object.fromEntries(entries) as object;
}

import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../base/errors.js';
import type { JsonObject } from '../base/json.js';
import { SERVER_INFO } from '../base/net/json-rpc.js';
import { formatDuration } from '../base/quantity.js';
import { retry } from '../base/retry.js';
import type { Output, OutputPage } from '../task/output.js';
import { diagnosticsIn, reasonOf, type ToolResult } from '../task/result.js';
import type { Outcome, Status } from '../task/states.js';
import {
  CLIENT_CAPABILITIES,
  outcomeOf,
  OUTPUT_META,
  PROTOCOL_VERSION,
  TASKS_EXTENSION,
  VERSION_2026,
  type WireTask,
} from '../task/wire.js';
import { ClientError, fromRpcError, isTransient } from './errors.js';
import type { SendOptions, Transport } from './transport.js';

const REQUEST_TIMEOUT = 60_000;
/** A call runs the tool's `prepare`, which may be slow. */
const CALL_TIMEOUT = 3_660_000;
/** A stream can die without a sign, so each is given up after this long, and the task read again. */
const STREAM_LIFETIME = 15_000;
const RETRY_INTERVAL = 500;
const MAX_RETRY_AFTER = 60_000;

const ENVELOPE = {
  [PROTOCOL_VERSION]: VERSION_2026,
  'io.modelcontextprotocol/clientInfo': SERVER_INFO,
  [CLIENT_CAPABILITIES]: {
    elicitation: { form: {}, url: {} },
    extensions: { [TASKS_EXTENSION]: {} },
  },
};

export interface ConnectionOptions {
  /** For how many milliseconds a request is sent again after transient errors. Default 0. */
  retryFor?: number;
  onRetry?: () => void;
  /** Stops every request and wait, which then throws the signal's reason. */
  signal?: AbortSignal;
}

export interface TaskFilter {
  status?: Status;
  tool?: string;
  outcome?: Outcome;
  /** Leaves out the tasks from before this time. */
  since?: Date | string;
  /** Lists this task's children, which are otherwise left out. */
  parent?: string;
}

export interface ListedTask {
  taskId: string;
  tool: string;
  status: Status;
  statusMessage: string;
  createdAt: string;
  outcome?: Outcome;
  endedAt?: string;
  parent?: string;
  retryOf?: string;
  /** Such as "3 of 20 files failed: 2 not_found, 1 forbidden". */
  failures?: string;
  /** For a child: which of its map's inputs it was given, from 0. */
  item?: number;
}

interface Page {
  tasks: ListedTask[];
  nextCursor?: string;
}

export interface LogLine {
  time: string;
  level: string;
  message: string;
}

/** MCP 2026 and Longhaul's own methods, in their wire form, for the client and the command line. */
export class Connection {
  constructor(
    private readonly transport: Transport,
    private readonly options: ConnectionOptions = {},
  ) {}

  /** The same connection, with some options changed. */
  with(options: ConnectionOptions): Connection {
    return new Connection(this.transport, { ...this.options, ...options });
  }

  getTask(taskId: string): Promise<WireTask> {
    return this.request('tasks/get', { taskId });
  }

  /** The task as it is now, and after each change, until it has ended. A state may come twice. */
  async *follow(taskId: string): AsyncGenerator<WireTask> {
    const { signal } = this.options;
    for (;;) {
      const current = await this.getTask(taskId);
      yield current;
      if (outcomeOf(current)) return;
      for await (const task of this.#listen(taskId)) {
        signal?.throwIfAborted();
        yield task;
        if (outcomeOf(task)) return;
      }
      await sleep(RETRY_INTERVAL, undefined, { signal }).catch(ignore);
    }
  }

  /** Gives a function that takes each state of one task, and returns what it has printed since the last. */
  outputReader(): (task: WireTask) => Promise<Output | undefined> {
    let cursor = 0;
    return async ({ taskId, _meta }) => {
      if ((_meta?.[OUTPUT_META]?.cursor ?? 0) <= cursor) return undefined;
      try {
        const page = await this.request<OutputPage>('longhaul/tasks/output', { taskId, cursor });
        cursor = page.cursor;
        return { text: page.text, dropped: page.dropped };
      } catch (error) {
        // A child that has succeeded is gone at once, and its output with it.
        if (error instanceof ClientError && error.kind === 'not_found') return undefined;
        throw error;
      }
    };
  }

  async answer(taskId: string, key: string, answer: object): Promise<void> {
    await this.request('tasks/update', { taskId, inputResponses: { [key]: answer } });
  }

  /** Returns the task, which may have ended in another way before. */
  async cancel(taskId: string): Promise<WireTask> {
    await this.request('tasks/cancel', { taskId });
    return this.getTask(taskId);
  }

  /** Returns the id of the new task. */
  async retry(taskId: string, force?: boolean): Promise<string> {
    const made = await this.request<{ taskId: string }>('longhaul/tasks/retry', { taskId, force });
    return made.taskId;
  }

  async logs(taskId: string): Promise<LogLine[]> {
    return (await this.request<{ lines: LogLine[] }>('longhaul/tasks/logs', { taskId })).lines;
  }

  /** Newest first. A page is asked for only when it is needed. */
  async *list(filter: TaskFilter & { idPrefix?: string }): AsyncGenerator<ListedTask> {
    const params = { ...filter, since: isoTime('since', filter.since) };
    let cursor: string | undefined;
    do {
      const page = await this.request<Page>('longhaul/tasks/list', { ...params, cursor });
      yield* page.tasks;
      cursor = page.nextCursor;
    } while (cursor);
  }

  /** For the built-in tools that answer at once. */
  async callQuick<Output>(name: string, args: JsonObject): Promise<Output> {
    const params = { name, arguments: args };
    const result = await this.request<ToolResult & { resultType: string }>('tools/call', params);
    if (result.resultType !== 'complete') {
      const message = `This needs the built-in "${name}", but a tool of the deployment has taken its place, and was called instead.`;
      throw new ClientError('unsupported', message);
    }
    if (result.isError) throw new ClientError(diagnosticsIn(result).kind, reasonOf(result));
    return result.structuredContent as Output;
  }

  /** Sends a request, and again after each transient error until `retryFor` has passed. */
  async request<Result>(
    method: string,
    params: JsonObject = {},
    mirrored?: SendOptions['mirrored'],
  ): Promise<Result> {
    const { retryFor = 0, onRetry, signal } = this.options;
    const timeout = method === 'tools/call' ? CALL_TIMEOUT : REQUEST_TIMEOUT;
    let failingSince: number | undefined;
    let delay = RETRY_INTERVAL;
    const when = (error: unknown): boolean => {
      if (!isTransient(error) || retryFor === 0 || signal?.aborted) return false;
      failingSince ??= performance.now();
      const left = retryFor - (performance.now() - failingSince);
      if (left <= 0) {
        const message = `Gave up after ${formatDuration(retryFor)}: ${error.message}`;
        throw new ClientError(error.kind, message, { cause: error });
      }
      delay = Math.max(RETRY_INTERVAL, Math.min(error.retryAfter ?? 0, MAX_RETRY_AFTER, left));
      onRetry?.();
      return true;
    };
    try {
      const send = (): Promise<object> => this.#send(method, params, timeout, { mirrored });
      return (await retry(send, { when, delay: () => delay, signal })) as Result;
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof ClientError && typeof params.taskId === 'string')
        error.taskId = params.taskId;
      throw error;
    }
  }

  /** A task's notifications. If the stream fails it only ends, since the next read says why. */
  async *#listen(taskId: string): AsyncGenerator<WireTask> {
    const tasks = new Readable({ objectMode: true, read: ignore });
    const left = new AbortController();
    this.#send('subscriptions/listen', { notifications: { taskIds: [taskId] } }, STREAM_LIFETIME, {
      signal: left.signal,
      onNotification: ({ method, params }) =>
        method === 'notifications/tasks' && tasks.push(params),
    })
      .catch(ignore)
      .finally(() => tasks.push(null));
    try {
      yield* tasks;
    } finally {
      left.abort();
    }
  }

  async #send(
    method: string,
    params: JsonObject,
    timeout: number,
    options: Partial<SendOptions>,
  ): Promise<object> {
    this.options.signal?.throwIfAborted();
    // Not `AbortSignal.timeout`: Node 20 may collect one that only `AbortSignal.any` refers to.
    const late = new AbortController();
    const timer = setTimeout(
      () => late.abort(new ClientError('unreachable', `No answer in ${formatDuration(timeout)}.`)),
      timeout,
    );
    const signals = [late.signal, options.signal, this.options.signal];
    const _meta = { ...(params._meta as object), ...ENVELOPE };
    const reply = await this.transport(
      { jsonrpc: '2.0', id: 1, method, params: { ...params, _meta } },
      { ...options, signal: AbortSignal.any(signals.filter((signal) => signal !== undefined)) },
    ).finally(() => clearTimeout(timer));
    if ('error' in reply) throw fromRpcError(reply.error);
    return reply.result;
  }
}

/** Text is passed on as it is, for the front end to check. */
export function isoTime(name: string, time: Date | string | undefined): string | undefined {
  if (!(time instanceof Date)) return time;
  if (Number.isNaN(time.getTime())) throw new TypeError(`"${name}" is an invalid Date.`);
  return time.toISOString();
}

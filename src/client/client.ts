import { messageOf, SetupError } from '../base/errors.js';
import { type Duration, parseDuration } from '../base/quantity.js';
import type { ChildTool, Stored, Untyped } from '../tool/context.js';
import { type CallReply, callTool, type Named, nameAndArguments } from './call-tool.js';
import { Connection, type ListedTask, type TaskFilter } from './connection.js';
import { ClientError } from './errors.js';
import { unanswered } from './questions.js';
import { type Schedules, schedulesOn } from './schedules.js';
import { type Abortable, outputOf, type Task, taskOn, type WaitOptions } from './task.js';
import { type HttpOptions, httpTransport, parseMcpUrl, type Transport } from './transport.js';

export interface ClientOptions {
  /** The MCP URL of a front end, or of the load balancer before several. */
  url: string | URL;
  /** A bearer token, or a function that is asked for one before each request. */
  token?: HttpOptions['token'];
  /** How long a request is sent again while the front end or Redis is away. Default 2 minutes. */
  retryFor?: Duration;
}

export interface StartOptions extends WaitOptions {
  /** Calls with the same key and arguments get the same task. Default a new key for each call. */
  idempotencyKey?: string;
  /** The task does not start before this time. Text is an ISO time. */
  startAt?: Date | string;
}

/** The input may be left out if it needs no field. */
type Rest<Input> =
  Record<string, never> extends Input
    ? [input?: Input, options?: StartOptions]
    : [input: Input, options?: StartOptions];

/** Starts and follows the tasks of one owner. It holds no connection, so it needs no closing. */
export interface Client {
  /** Resolves once the task is stored. Throws a `ToolError` if the tool turns its input down. */
  start<Input, Output>(
    tool: ChildTool<Input, Output>,
    ...rest: Rest<NoInfer<Input>>
  ): Promise<Task<Stored<Output>>>;
  start<Output = Untyped>(tool: string, ...rest: Rest<object>): Promise<Task<Output>>;
  /** `start`, and then `result`. It also calls the built-in tools that make no task. */
  call<Input, Output>(
    tool: ChildTool<Input, Output>,
    ...rest: Rest<NoInfer<Input>>
  ): Promise<Stored<Output>>;
  call<Output = Untyped>(tool: string, ...rest: Rest<object>): Promise<Output>;
  /** A task that was started earlier. It sends no request; `tool` only gives the result its type. */
  task<Output>(id: string, tool: ChildTool<unknown, Output>): Task<Stored<Output>>;
  task<Output = Untyped>(id: string): Task<Output>;
  /** The owner's tasks, newest first. It fetches pages for as long as it is read. */
  list(filter?: TaskFilter, options?: Abortable): AsyncIterable<ListedTask>;
  readonly schedules: Schedules;
}

const DEFAULT_RETRY_FOR = 120_000;

const FIXES = {
  unreachable: 'Start a front end, or correct "url".',
  unauthorized: 'Pass it as "token".',
  url: 'Correct "url".',
  token: 'Correct "token".',
};

export function createClient(options: ClientOptions): Client {
  const url = options?.url && parseMcpUrl(String(options.url));
  if (!url) {
    throw new SetupError(
      'createClient needs a plain http or https "url".',
      'Write one like http://127.0.0.1:8420/mcp.',
    );
  }
  return clientOn(httpTransport({ url, token: options.token, fixes: FIXES }), options);
}

export function clientOn(transport: Transport, options: Pick<ClientOptions, 'retryFor'>): Client {
  const connection = new Connection(transport, { retryFor: readRetryFor(options) });
  const client = {
    async start(tool: Named, input?: object, options: StartOptions = {}): Promise<Task> {
      const reply = await send(connection, tool, input, options);
      if (reply.resultType === 'task') return taskOn(connection, reply.taskId, options.onQuestion);
      // For a call that was turned down, this throws.
      outputOf(reply);
      throw new ClientError('no_task', 'That tool has answered at once, with no task. Use "call".');
    },
    async call(tool: Named, input?: object, options: StartOptions = {}): Promise<unknown> {
      const reply = await send(connection, tool, input, options);
      if (reply.resultType === 'complete') return outputOf(reply);
      return taskOn(connection, reply.taskId).result(options);
    },
    task: (id: string) => taskOn(connection, id),
    list: (filter: TaskFilter = {}, { signal }: Abortable = {}) =>
      connection.with({ signal }).list(filter),
    schedules: schedulesOn(connection),
  };
  return client as Client;
}

function send(
  connection: Connection,
  tool: Named,
  input: object | undefined,
  { signal, onQuestion, idempotencyKey, startAt }: StartOptions,
): Promise<CallReply> {
  return callTool(connection.with({ signal }), {
    ...nameAndArguments(tool, input),
    idempotencyKey,
    startAt,
    async ask(question) {
      const answer = await onQuestion?.(question, {
        signal: signal ?? new AbortController().signal,
      });
      if (answer) return answer;
      throw unanswered(question, 'It makes no task until "onQuestion" has answered it.');
    },
  });
}

function readRetryFor({ retryFor = DEFAULT_RETRY_FOR }: Pick<ClientOptions, 'retryFor'>): number {
  try {
    return retryFor === Infinity ? retryFor : parseDuration(retryFor);
  } catch (error) {
    throw new SetupError(`"retryFor": ${messageOf(error)}.`);
  }
}

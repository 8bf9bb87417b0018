import type { JsonObject } from '../base/json.js';
import type { Duration } from '../base/quantity.js';
import type { Failure } from '../task/result.js';
import type { Outcome } from '../task/states.js';
import type { CallbackReply } from '../task/wait.js';
import type { AbortReason } from './errors.js';
import type { ExecOptions, ExecResult } from './exec.js';
import type { Files } from './files.js';
import type { Schema } from './schema.js';

type LogMethod = ((fields: object, message?: string) => void) & ((message: string) => void);

/** The part of a pino logger that tools use. Each line carries the task's id. */
export type ToolLog = Record<'debug' | 'info' | 'warn' | 'error', LogMethod>;

/** Stands for an instance whose content JSON leaves out. Store the fields that you need instead. */
interface LostInJson {
  readonly lostInJson: never;
}

/** Bodies, collections, streams and other built-in classes. */
type Opaque =
  | { arrayBuffer(): unknown }
  | Iterable<unknown>
  | AsyncIterable<unknown>
  | { readonly [Symbol.toStringTag]: string }
  | RegExp;

/** An `Error` is told by its keys, because any `{ name, message }` extends that type. */
type LosesContent<T> = T extends readonly unknown[]
  ? false
  : T extends Opaque
    ? true
    : T extends Error
      ? keyof Error extends keyof T
        ? true
        : false
      : false;

/** What a value is after a round trip through JSON: a `Date` has become a string. */
export type Stored<T> = unknown extends T
  ? T
  : T extends { toJSON(): infer Json }
    ? Json
    : T extends string | number | boolean | null | undefined | void
      ? T
      : T extends bigint | symbol | Map<unknown, unknown> | Set<unknown> | CallableFunction
        ? never
        : LosesContent<T> extends true
          ? LostInJson
          : { [Key in keyof T]: Stored<T[Key]> };

export interface Checkpoint<T> {
  /** The last value saved by this attempt or an earlier one. */
  readonly value: T | undefined;
  /** Durable once it resolves. It still works after `signal` has fired, unless the lock is lost. */
  save(value: T): Promise<void>;
}

/** The built-in tools say themselves whether a checkpoint is a good place to stop. */
export interface InternalCheckpoint<T> extends Checkpoint<T> {
  save(value: T, mayStop?: boolean): Promise<void>;
}

interface AnyQuestion {
  message: string;
  /** `false` lets a model answer, in a host that cannot ask its user. By default only a person may. */
  human?: boolean;
  /** Waits for `accept` or `decline`: a `cancel` leaves the question open. Ignored in `prepare`. */
  keepOpen?: boolean;
}

/** A form of flat fields: a zod object, or the JSON Schema of one. */
export interface FormQuestion<T> extends AnyQuestion {
  schema: Schema<unknown, T> | { type: 'object'; properties: JsonObject; required?: string[] };
}

/** Sends the user to a page, for what must not pass through the client, such as a sign-in. */
export interface UrlQuestion extends AnyQuestion {
  url: string;
}

export type FormAnswer<T> = { action: 'accept'; content: T } | { action: 'decline' | 'cancel' };
export type UrlAnswer = { action: 'accept' | 'decline' | 'cancel' };

/**
 * Asks the user. `key` names the question within the task: on replay the stored answer is
 * returned. Questions started together, as in `Promise.all`, are asked together.
 */
export interface Ask {
  <T = JsonObject>(key: string, question: FormQuestion<T>): Promise<FormAnswer<T>>;
  (key: string, question: UrlQuestion): Promise<UrlAnswer>;
}

type SampleContent = { type: string; text?: string; [field: string]: unknown };

/** The `params` of MCP's `sampling/createMessage`. */
export interface SampleRequest {
  messages: { role: 'user' | 'assistant'; content: SampleContent | SampleContent[] }[];
  maxTokens: number;
  systemPrompt?: string;
  [field: string]: unknown;
}

export interface SampleResult {
  role: 'user' | 'assistant';
  content: SampleContent | SampleContent[];
  model: string;
  stopReason?: string;
}

export interface ProgressDetail {
  message?: string;
  /** Shows the numbers as sizes. */
  unit?: 'bytes';
}

/** Who made the call. A child task has its parent's. */
export interface CallerContext {
  readonly owner: string;
  /** The scopes of the caller's credential, or `'all'` where there is no authentication. */
  readonly scopes: readonly string[] | 'all';
  /** The claims of the caller's JWT, or what `authenticate` returned as `claims`. */
  readonly claims: Readonly<JsonObject>;
}

interface TaskContext extends CallerContext {
  readonly taskId: string;
  readonly log: ToolLog;
  readonly files: Files;
  /** Fires when the work should stop. `signal.reason.kind` says why. */
  readonly signal: Omit<AbortSignal, 'reason'> & { readonly reason: AbortReason };
  /** A value that the tool saves as it goes, and finds again after a crash. */
  checkpoint<T>(key: string, schema: Schema<unknown, T>): Checkpoint<T>;
}

export interface ToolContext<Prepared = undefined> extends TaskContext {
  /** How many times `run` has been started for this task, this time included. */
  readonly attempt: number;
  /** What `prepare` returned. */
  readonly prepared: Prepared;
  /** Cheap enough to call for every chunk: it is throttled, and the last call is never lost. */
  progress(done: number, total?: number, detail?: string | ProgressDetail): void;
  /**
   * Runs `work` and stores its result; on replay the stored result is returned instead.
   * A crash between the work and the write repeats the work, so make it safe to repeat.
   */
  step<T>(key: string, work: () => T | Promise<T>): Promise<Stored<T>>;
  /**
   * Adds one or more lines to what the task's owner may read while it runs. A final newline is
   * implied. Call it freely: of a flood, only the latest is kept.
   */
  output(text: string): void;
  /**
   * Runs a program, with no shell, in a fresh folder. It has the worker's rights. It ends with the
   * attempt, along with all that it has started, and what it prints goes to `output`.
   */
  exec(argv: readonly string[], options?: ExecOptions): Promise<ExecResult>;
  readonly ask: Ask;
  /** Asks the client's model. Throws a `ToolError` if the client cannot, or will not. */
  sample(key: string, request: SampleRequest): Promise<SampleResult>;
}

/** A tool's definition, as far as its caller needs it. */
export interface ChildTool<Input, Output> {
  readonly name: string;
  readonly inputSchema: Schema<Input, unknown>;
  readonly outputSchema?: Schema<unknown, Output>;
}

/** How one input of a `ctx.map` ended. `kind` is the tool's, or else the child's outcome. */
export type MapResult<T> =
  | { ok: true; value: T }
  | { ok: false; error: Pick<Failure, 'kind' | 'outcome' | 'message' | 'result'> };

export interface Callback<T> {
  /** Takes one POST, of JSON or a form, from whoever has it. It is the same on replay. */
  readonly url: string;
  /** `{ ok: false }` once the timeout has passed. */
  wait(): Promise<CallbackReply<T>>;
}

/** What a tool that is named by a string gives. Only the caller knows what that is. */
// oxlint-disable-next-line typescript/no-explicit-any
export type Untyped = any;

/**
 * The context of a resumable tool. Each of these is a wait: it is remembered under its `key` like a
 * step, and while the task has nothing else to do it is parked, and uses no slot.
 */
export interface ResumableContext<Prepared = undefined> extends ToolContext<Prepared> {
  /** Runs a tool as a child task, and returns its output. Any other ending throws a `ToolError`. */
  call<Input, Output>(
    key: string,
    tool: ChildTool<Input, Output>,
    input: NoInfer<Input>,
  ): Promise<Stored<Output>>;
  call<Output = Untyped>(key: string, tool: string, input?: object): Promise<Output>;
  /** Runs a child task for each input, 100 at a time by default. One that fails stops nothing. */
  map<Input, Output>(
    key: string,
    tool: ChildTool<Input, Output>,
    inputs: readonly NoInfer<Input>[],
    options?: { concurrency?: number },
  ): Promise<MapResult<Stored<Output>>[]>;
  map<Output = Untyped>(
    key: string,
    tool: string,
    inputs: readonly object[],
    options?: { concurrency?: number },
  ): Promise<MapResult<Output>[]>;
  /** Waits for this long from the first call, or until this time. */
  sleep(key: string, until: Duration | Date): Promise<void>;
  /** Makes a URL for another system to POST to. The timeout counts from the first call. */
  callback<T = unknown>(
    key: string,
    options?: { schema?: Schema<unknown, T>; timeout?: Duration },
  ): Promise<Callback<T>>;
}

export interface CleanupContext<Prepared = undefined> extends TaskContext {
  readonly outcome: Outcome;
  readonly prepared: Prepared;
}

export interface PrepareContext extends CallerContext {
  readonly log: ToolLog;
  /** `prepare` runs again from the top after each answer, so it should only read. */
  readonly ask: Ask;
}

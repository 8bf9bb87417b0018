import { isAbsolute } from 'node:path';
import { z } from 'zod';
import { SetupError } from '../base/errors.js';
import type { JsonObject } from '../base/json.js';
import { type Duration, parseDuration } from '../base/quantity.js';
import { didYouMean } from '../base/suggestion.js';
import { LIMITS, POOL_NAME, type RateLimit } from '../task/limits.js';
import * as timing from '../task/timing.js';
import type {
  CleanupContext,
  PrepareContext,
  ResumableContext,
  Stored,
  ToolContext,
} from './context.js';
import type { RawResult } from './raw-result.js';
import { checkNow, type InputOf, isSchema, type OutputOf, type Schema } from './schema.js';

type Returned<Output> = Output extends Schema ? InputOf<Output> | RawResult : unknown;

/** Only a tool that can be replayed can wait for children, a time or a callback. */
type ContextOf<Prepared, Resumable> = [Resumable] extends [true]
  ? ResumableContext<Prepared>
  : ToolContext<Prepared>;

interface Description<
  Input extends Schema,
  Output extends Schema | undefined,
  Prepared,
  Resumable,
> {
  name: string;
  title?: string;
  description: string;
  /** An object schema. Leave it out for a tool without arguments. */
  inputSchema?: Input;
  outputSchema?: Output;
  /** MCP's hints, such as `readOnlyHint`. */
  annotations?: JsonObject;
  /** OAuth scopes that a caller must have, all of them. */
  scopes?: string[];
  /** Hides it from clients, so that only other tools can call it. */
  internal?: boolean;
  resumable?: Resumable;
  /** The pool of workers that runs it. Default `default`. */
  pool?: string;
  /** Whether a client may, must or must not call it as an MCP task. Default `optional`. */
  taskSupport?: 'optional' | 'required' | 'forbidden';
  /** Counted from creation or its start time; ends the task wherever it is. Default 24 hours. */
  timeout?: Duration;
  /** How long the result is kept after the end. Default 24 hours. */
  retention?: Duration;
  /** How many of its tasks may run at once, over all workers. Default no limit. */
  maxRunning?: number;
  /** At most `max` of its attempts start in any span of `per`, over all workers. Default no limit. */
  rateLimit?: { max: number; per: Duration };
  /**
   * Set it to `import.meta.url` to have `run` done in a process of its own, which loads that module.
   * The module must export the tool, and start nothing when it is loaded.
   */
  isolate?: string;
  /** Runs on the front end before the task exists. What it returns is `ctx.prepared`. */
  prepare?(input: OutputOf<Input>, ctx: PrepareContext): Prepared | Promise<Prepared>;
  run(
    input: OutputOf<Input>,
    ctx: ContextOf<Stored<Prepared>, Resumable>,
  ): NoInfer<Returned<Output> | Promise<Returned<Output>>>;
  /** Runs after any ending of a task that has started, and is retried if it throws. */
  cleanup?(input: OutputOf<Input>, ctx: CleanupContext<Stored<Prepared>>): unknown;
}

type RetryOptions =
  | {
      /** `run` may be started again from the top: after a crash, a deploy, a throw or a question. */
      resumable: true;
      /** Throws in a row, with no new step or checkpoint, that fail the task. Default 5. */
      retry?: { maxAttempts: number };
    }
  | { resumable?: false; retry?: never };

export type ToolDefinition<
  Input extends Schema = Schema,
  Output extends Schema | undefined = undefined,
  Prepared = undefined,
  Resumable extends boolean = boolean,
> = Description<Input, Output, Prepared, Resumable> & RetryOptions;

/** A checked definition with its defaults filled in. Durations are milliseconds. */
export interface Tool<Input = unknown, Output = unknown> {
  readonly name: string;
  readonly title?: string;
  readonly description: string;
  readonly inputSchema: Schema<Input, unknown>;
  readonly outputSchema?: Schema<unknown, Output>;
  readonly annotations?: JsonObject;
  readonly scopes: readonly string[];
  readonly internal?: boolean;
  readonly pool: string;
  readonly taskSupport: 'optional' | 'required' | 'forbidden';
  readonly timeout: number;
  readonly retention: number;
  readonly maxRunning?: number;
  readonly rateLimit?: Readonly<RateLimit>;
  readonly isolate?: string;
  readonly resumable: boolean;
  readonly retry: { readonly maxAttempts: number };
  prepare?(input: unknown, ctx: PrepareContext): unknown;
  run(input: unknown, ctx: ToolContext<unknown>): unknown;
  cleanup?(input: unknown, ctx: CleanupContext<unknown>): unknown;
}

const MARK = Symbol.for('longhaul.Tool');
const IN_PLACE = Symbol('waits in place');
const NOTE = Symbol.for('longhaul.Tool.note');
const CLOSE = Symbol.for('longhaul.Tool.close');
const BUILT_IN = Symbol.for('longhaul.Tool.builtIn');

export const SCOPES = z.array(z.string().regex(/^[!#-[\]-~]+$/, 'not an OAuth scope'));
export const POOL = z.string().regex(POOL_NAME, 'use 1 to 64 letters, digits, "_" or "-"');

const callback = z.custom((value) => typeof value === 'function', 'expected a function');
const schema = z.custom(isSchema, 'expected a zod 4 schema, such as z.object({})');
const moduleName = z.custom<string>(
  (value) => typeof value === 'string' && (value.startsWith('file:') || isAbsolute(value)),
  'write "isolate: import.meta.url", to name the module that exports the tool',
);

function span(min: number): z.ZodType<number, Duration> {
  return z
    .union([z.string(), z.number()], 'expected a duration, such as 20s')
    .transform((value, ctx) => {
      try {
        const ms = parseDuration(value);
        if (typeof value === 'number' && looksLikeSeconds(value)) {
          ctx.addIssue(
            `${value} is milliseconds. Write '${value}s' for seconds, or '${value}ms' to keep it`,
          );
          return z.NEVER;
        }
        if (ms >= min && ms <= timing.MAX_SPAN) return ms;
        ctx.addIssue(`must be between ${min}ms and 365d`);
      } catch (error) {
        ctx.addIssue((error as RangeError).message);
      }
      return z.NEVER;
    });
}

export const RATE_LIMIT = z.strictObject(
  { max: z.int().positive().max(LIMITS.startsPerSpan), per: span(1) },
  {
    error: ({ code }) =>
      code === 'invalid_type' ? 'write it as { max: 5, per: "1s" }' : undefined,
  },
);

export const DEFINITION = z.object({
  name: z.string().regex(/^[\w.-]{1,128}$/, 'use 1 to 128 letters, digits, "_", "-" or "."'),
  title: z.string().optional(),
  description: z.string(),
  inputSchema: schema.default(z.object({})),
  outputSchema: schema.optional(),
  annotations: z.record(z.string(), z.unknown()).optional(),
  scopes: SCOPES.default([]),
  internal: z.boolean().optional(),
  pool: POOL.default('default'),
  taskSupport: z.enum(['optional', 'required', 'forbidden']).default('optional'),
  timeout: span(1).default(timing.DEFAULT_TIMEOUT),
  retention: span(timing.MIN_RETENTION).default(timing.DEFAULT_RETENTION),
  maxRunning: z.int().positive().optional(),
  rateLimit: RATE_LIMIT.optional(),
  isolate: moduleName.optional(),
  resumable: z.boolean().default(false),
  retry: z
    .strictObject({ maxAttempts: z.int().positive() })
    .default({ maxAttempts: timing.DEFAULT_MAX_ATTEMPTS }),
  prepare: callback.optional(),
  run: callback,
  cleanup: callback.optional(),
});

/** Defines a tool whose calls run on workers, as durable tasks. Throws if the definition is wrong. */
export function defineTool<
  Input extends Schema = Schema<Record<string, never>>,
  Output extends Schema | undefined = undefined,
  Prepared = undefined,
  Resumable extends boolean = boolean,
>(
  definition: ToolDefinition<Input, Output, Prepared, Resumable>,
): Tool<InputOf<Input>, Output extends Schema ? OutputOf<Output> : unknown> {
  const wrong = (problem: string): SetupError =>
    new SetupError(`The tool ${JSON.stringify(definition.name)} is defined wrongly: ${problem}`);
  const known = Object.keys(DEFINITION.shape);
  const stray = Object.keys(definition).find((key) => !known.includes(key));
  if (stray) throw wrong(`"${stray}" is not an option.${didYouMean(stray, known)}`);
  if (definition.retry && !definition.resumable) {
    throw wrong('"retry" runs it again, so it needs "resumable: true".');
  }
  const checked = checkNow(DEFINITION, definition);
  if (!checked.ok) throw wrong(`${checked.problems}.`);
  return Object.freeze({ ...checked.value, [MARK]: true }) as never;
}

/** Such as 30 or 3600: under a second, or a multiple of 60 that is not a multiple of 1000. */
function looksLikeSeconds(amount: number): boolean {
  return (amount > 0 && amount < 1000) || (amount % 60 === 0 && amount % 1000 !== 0);
}

/** The same tool, but never parked: its questions come from work that a replay would begin anew. */
export function waitingInPlace(tool: Tool): Tool {
  return Object.freeze({ ...tool, [IN_PLACE]: true });
}

export function waitsInPlace(tool: Tool): boolean {
  return IN_PLACE in tool;
}

/** The same tool, whose description ends with what `note` gives for the caller's owner. */
export function withNote(tool: Tool, note: (owner: string) => string): Tool {
  return Object.freeze({ ...tool, [NOTE]: note });
}

/** The same tool, whose `close` ends what it keeps between tasks when a worker that has it closes. */
export function withClose(tool: Tool, close: () => Promise<void>): Tool {
  return Object.freeze({ ...tool, [CLOSE]: close });
}

export async function closeTool(tool: Tool): Promise<void> {
  await (tool as { [CLOSE]?: () => Promise<void> })[CLOSE]?.();
}

/** The same tool, marked as one of Longhaul's own. */
export function builtIn(tool: Tool): Tool {
  return Object.freeze({ ...tool, [BUILT_IN]: true });
}

/** A user's tool replaces a built-in one of the same name, unless that one is internal. */
export function isReplaceable(tool: Tool): boolean {
  return BUILT_IN in tool && !tool.internal;
}

export function descriptionFor(owner: string, tool: Tool): string {
  const note = (tool as { [NOTE]?: (owner: string) => string })[NOTE]?.(owner);
  return note ? `${tool.description} ${note}` : tool.description;
}

export function isTool(value: unknown): value is Tool {
  return typeof value === 'object' && value !== null && MARK in value;
}

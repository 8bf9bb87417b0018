import { Refusal } from '../base/errors.js';
import type { JsonObject } from '../base/json.js';
import { formatSize } from '../base/quantity.js';
import type { TaskRecord } from '../task/record.js';
import { readAsMeant } from './as-meant.js';
import { Defaults, type StoredDefaults } from './defaults.js';
import type { Tool } from './define-tool.js';
import { invalidArguments } from './errors.js';
import { prepare, type PrepareDeps } from './prepare.js';
import {
  enforcedBy,
  inexactIn,
  type Issue,
  pathOf,
  type Schema,
  summarise,
  validate,
} from './schema.js';
import { undeclaredIn, withoutHostFields } from './undeclared.js';

/** The caller's credential lacks scopes that a tool requires. */
export class MissingScopes extends Refusal {
  constructor(readonly required: readonly string[]) {
    super('scope', `This tool requires the scopes: ${required.join(' ')}.`);
  }
}

export interface ArgumentChecks {
  maxArgumentsSize: number;
  /** Called before arguments are refused for not fitting their schema. */
  onInvalid?(): void;
  /** Allows undeclared fields and inexact numbers, for arguments that were accepted before. */
  lenient?: boolean;
  /** What the schema's defaults gave when the call was first made. */
  defaults?: StoredDefaults;
}

/** What a new task's record and input are made from. */
export interface Admitted {
  task: Pick<TaskRecord, 'owner' | 'tool' | 'pool' | 'resumable' | 'cleanup' | 'retention'>;
  timeout: number;
  /** After the corrections of `readAsMeant`. */
  args: JsonObject;
  defaults?: StoredDefaults;
  prepared: unknown;
}

/**
 * Checks a call from a client or another task, and runs `prepare`. Nothing is written yet. Throws
 * a `ToolError` for what the caller should correct, and a `Refusal` for what it may not do.
 */
export async function admit(
  tool: Tool,
  given: JsonObject,
  deps: PrepareDeps & ArgumentChecks,
): Promise<Admitted> {
  const { owner, scopes } = deps;
  checkScopes(tool, scopes);
  const { args, input, defaults } = await readArguments(tool.inputSchema, given, deps);
  const { name, pool, resumable, retention, timeout } = tool;
  return {
    task: { owner, tool: name, pool, resumable, cleanup: tool.cleanup !== undefined, retention },
    timeout,
    args,
    defaults,
    prepared: tool.prepare && (await prepare(tool, input, deps)),
  };
}

export function mayCall(tool: Tool, scopes: PrepareDeps['scopes']): boolean {
  return scopes === 'all' || tool.scopes.every((scope) => scopes.includes(scope));
}

export function checkScopes(tool: Tool, scopes: PrepareDeps['scopes']): void {
  if (!mayCall(tool, scopes)) throw new MissingScopes(tool.scopes);
}

/** Checks the size of a call's arguments, and parses them with the tool's schema. */
export async function readArguments<Input>(
  schema: Schema<unknown, Input>,
  given: JsonObject,
  checks: ArgumentChecks,
): Promise<{ args: JsonObject; input: Input; defaults?: StoredDefaults }> {
  const bytes = Buffer.byteLength(JSON.stringify(given));
  checkSize(bytes, checks);
  const json = enforcedBy(schema);
  const taken = new Defaults(checks.defaults);
  const sent = withoutHostFields(json, given);
  const { meant: args, validation } = await readAsMeant(sent, {
    validate: (value) => validate(schema, value, taken),
    json,
    bytes,
  });
  const parsed = validation.issues ? undefined : validation.value;
  const own = checks.lenient ? [] : [...inexactIn(sent), ...undeclaredIn(json, args, parsed)];
  const input = summarise(own.length > 0 ? { issues: merge(own, validation.issues) } : validation);
  if (input.ok) {
    const defaults = taken.toStored();
    if (defaults) checkSize(Buffer.byteLength(JSON.stringify(defaults)), checks);
    return { args, input: input.value, defaults };
  }
  checks.onInvalid?.();
  throw invalidArguments(input.problems.replace(/([.?]); /g, '$1 ').replace(/(?<![.?])$/, '.'));
}

/** A strict schema finds undeclared keys too, but suggests no declared one. */
function merge(own: Issue[], found: readonly Issue[] = []): Issue[] {
  const places = new Set(own.map((issue) => pathOf(issue).join('.')));
  const isRepeat = (issue: Issue): boolean =>
    'keys' in issue && places.has(pathOf(issue).join('.'));
  return [...own, ...found.filter((issue) => !isRepeat(issue))];
}

function checkSize(bytes: number, { maxArgumentsSize: limit }: ArgumentChecks): void {
  if (bytes <= limit) return;
  throw new Refusal(
    'too_large',
    `The arguments are over the limit of ${formatSize(limit)} (--max-arguments-size). Send large data as a file, with create_upload.`,
  );
}

import { inexactNumbers, type JsonObject } from '../base/json.js';
import { LIMITS } from '../task/limits.js';
import type { Defaults } from './defaults.js';
import { wrongCall } from './errors.js';
import {
  DESCRIBING,
  describeInPart,
  describeZod,
  forJson,
  isZod,
  MAX_PROBLEMS,
  withDefaults,
} from './zod.js';

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Validation<T> =
  { readonly value: T; readonly issues?: undefined } | { issues: readonly Issue[] };

interface StandardSchema<Input, Output> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Validation<Output> | Promise<Validation<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

type Describe = (options: { target: string; libraryOptions?: JsonObject }) => JsonObject;

interface SelfDescribing {
  readonly '~standard': { readonly jsonSchema: Record<'input' | 'output', Describe> };
}

/** A zod 4 schema, or any other Standard Schema that can describe itself as JSON Schema. */
export type Schema<Input = unknown, Output = Input> = StandardSchema<Input, Output> &
  (SelfDescribing | { readonly _zod: object });

export type InputOf<S extends Schema> = NonNullable<S['~standard']['types']>['input'];
export type OutputOf<S extends Schema> = NonNullable<S['~standard']['types']>['output'];

export type Checked<T> = { ok: true; value: T } | { ok: false; problems: string };

export function isSchema(value: unknown): value is Schema {
  return isZod(value) || describesItself(value);
}

function describesItself(value: unknown): value is SelfDescribing {
  return (value as Partial<SelfDescribing> | undefined)?.['~standard']?.jsonSchema !== undefined;
}

export function toJsonSchema(schema: Schema, side: 'input' | 'output'): JsonObject {
  if (!describesItself(schema)) return describeZod(schema as never, side);
  const options = { target: 'draft-2020-12', ...(isZod(schema) && { libraryOptions: DESCRIBING }) };
  return schema['~standard'].jsonSchema[side](options);
}

const UNENFORCED = Symbol.for('longhaul.Schema.unenforced');

/** A schema that clients are shown, and that admits everything. */
export function unenforced(json: JsonObject): Schema {
  const jsonSchema = { input: () => json, output: () => json };
  const schema: Schema = { '~standard': { jsonSchema, validate: (value) => ({ value }) } };
  return Object.assign(schema, { [UNENFORCED]: true });
}

const enforced = new WeakMap<Schema, JsonObject>();

/** What a schema asks of its input, as far as JSON Schema can say. `{}` says nothing. */
export function enforcedBy(schema: Schema): JsonObject {
  let json = enforced.get(schema);
  if (json) return json;
  try {
    json = UNENFORCED in schema ? {} : toJsonSchema(schema, 'input');
  } catch {
    // Clients never see an internal tool, so its schema need not have a JSON Schema.
    json = isZod(schema) ? describeInPart(schema) : {};
  }
  enforced.set(schema, json);
  return json;
}

/** An issue for each number that may have been rounded on its way here. */
export function inexactIn(value: unknown): Issue[] {
  const message = 'a number beyond 2^53 cannot be passed on exactly; send it as a string';
  return inexactNumbers(value, MAX_PROBLEMS).map((path) => ({ path: [path], message }));
}

export async function check<T>(
  schema: Schema<unknown, T>,
  value: unknown,
  defaults?: Defaults,
): Promise<Checked<T>> {
  return summarise(await validate(schema, value, defaults));
}

/** For values that are needed at once. Throws if the schema has asynchronous refinements. */
export function checkNow<T>(schema: Schema<unknown, T>, value: unknown): Checked<T> {
  const validation = validate(schema, value);
  if (validation instanceof Promise) throw wrongCall('This schema must not be asynchronous.');
  return summarise(validation);
}

export function validate<T>(
  schema: StandardSchema<unknown, T>,
  value: unknown,
  defaults?: Defaults,
): Validation<T> | Promise<Validation<T>> {
  const parse = (checker: unknown): Validation<T> | Promise<Validation<T>> =>
    (checker as StandardSchema<unknown, T>)['~standard'].validate(value);
  if (!isZod(schema)) return parse(schema);
  return defaults ? withDefaults(schema, defaults, parse) : parse(forJson(schema));
}

export function pathOf({ path = [] }: Issue): PropertyKey[] {
  return path.map((part) => (typeof part === 'object' ? part.key : part));
}

export function summarise<T>(validation: Validation<T>): Checked<T> {
  if (!validation.issues) return { ok: true, value: validation.value };
  const problems = validation.issues.slice(0, MAX_PROBLEMS).map((issue) => {
    const { message } = issue;
    const field = pathOf(issue).map(String).join('.');
    // Both parts can quote the caller's keys, of any length and number.
    return (field ? `${field}: ${message}` : message).slice(0, LIMITS.messageLength).toWellFormed();
  });
  return { ok: false, problems: problems.join('; ') };
}

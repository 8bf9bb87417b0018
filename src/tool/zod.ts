// A tool's schemas come from its own project's zod, of any version from 4.0 on. So this file goes
// by `_zod`, the interface that zod keeps for libraries, and never by `instanceof`.
import { z } from 'zod';
import type { JsonObject } from '../base/json.js';
import type { Defaults } from './defaults.js';

type Zod = z.core.$ZodType;
type Payload = z.core.ParsePayload;
type Run = Zod['_zod']['run'];

/** How many problems a refusal lists, and so how many are worth finding. */
export const MAX_PROBLEMS = 10;

/** The problem that stands for the entries after those. */
export const UNCHECKED = 'the rest was not checked';

/** The types that travel as strings, since JSON lacks them. */
const AS_STRING: Partial<Record<string, StringForm>> = {
  date: {
    json: { type: 'string', format: 'date-time' },
    pattern: z.regexes.datetime({ offset: true }),
    expected: 'a date-time, such as 2030-01-31T09:00:00Z',
    read: (text) => new Date(text),
  },
  bigint: {
    json: { type: 'string', pattern: '^-?\\d+$' },
    pattern: /^-?\d+$/,
    expected: 'a string of digits',
    read: BigInt,
  },
};

interface StringForm {
  json: JsonObject;
  pattern: RegExp;
  expected: string;
  read(text: string): unknown;
}

const NOT_JSON = new Set('custom function map nan set symbol transform undefined void'.split(' '));

/** The fields of a definition that hold a schema, or a list of them. */
const PARTS = ['innerType', 'in', 'out', 'left', 'right', 'options', 'items'];
/** Those whose schema is run once for each entry, of as many as the caller likes. */
const REPEATED_PARTS = ['element', 'rest', 'keyType', 'valueType', 'catchall'];

/** Defaults are stored by field name, so a schema gets one copy for each name that it is used under. */
const copies = new WeakMap<Zod, Map<string, Zod>>();
const roots = new WeakMap<Zod, Zod>();

/** Zod's context of one parse carries its defaults, so that they outlast an `await`. */
const DEFAULTS = Symbol('defaults');
type Context = Parameters<Run>[1] & { [DEFAULTS]?: Defaults };
/** The same defaults, for code that zod calls synchronously but does not pass its context to. */
let handed: Defaults | undefined;

export function isZod(value: unknown): value is Zod {
  return typeof value === 'object' && value !== null && '_zod' in value;
}

/** The options with which zod describes dates and BigInts, and still refuses what JSON cannot hold. */
export const DESCRIBING = {
  unrepresentable: 'any',
  override({ zodSchema, jsonSchema }: { zodSchema: Zod; jsonSchema: JsonObject }): void {
    const { def, toJSONSchema } = zodSchema._zod;
    if (toJSONSchema) return;
    if (NOT_JSON.has(def.type)) throw new Error(`zod's "${def.type}" has no JSON Schema`);
    Object.assign(jsonSchema, { ...AS_STRING[def.type]?.json, ...jsonSchema });
  },
} as const;

/** For schemas that cannot describe themselves: those of zod 4.0, 4.1 and `zod/mini`. */
export function describeZod(schema: Zod, io: 'input' | 'output'): JsonObject {
  // Before 4.2, each copy of zod keeps descriptions in a registry of its own.
  const metadata = Object.assign(z.registry<JsonObject>(), {
    get: (part: Zod) => (part as Partial<z.ZodType>).meta?.() ?? z.globalRegistry.get(part),
  });
  return z.toJSONSchema(schema, { ...DESCRIBING, io, metadata });
}

/** An input's JSON Schema, with `{}` for what has none. */
export function describeInPart(schema: Zod): JsonObject {
  try {
    return z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  } catch {
    return {};
  }
}

/**
 * A copy of a schema for checking JSON. It reads dates and BigInts from strings, and it gives up on
 * an array or a record that has enough problems: for 1 MiB of bad input, zod itself lists 700,000
 * in 2.2 s of CPU time and 400 MiB, where the copy takes 16 ms.
 */
export function forJson(schema: Zod, field: string = ''): Zod {
  const name = schema._zod.def.type === 'object' ? '' : field;
  let byField = copies.get(schema);
  if (!byField) copies.set(schema, (byField = new Map()));
  let copy = byField.get(name);
  if (!copy) byField.set(name, (copy = copyOf(schema, name)));
  return copy;
}

/** Calls `parse` with a copy for JSON whose defaults come from `defaults`. */
export function withDefaults<T>(schema: Zod, defaults: Defaults, parse: (copy: Zod) => T): T {
  let root = roots.get(schema);
  if (!root) {
    const copy = forJson(schema);
    roots.set(schema, (root = z.core.clone(copy, copy._zod.def)));
    root._zod.run = (payload, context: Context) => {
      (context[DEFAULTS] = handed)?.restart();
      return copy._zod.run(payload, context);
    };
  }
  return handing(defaults, () => parse(root));
}

function handing<T>(defaults: Defaults | undefined, work: () => T): T {
  const outer = handed;
  handed = defaults;
  try {
    return work();
  } finally {
    handed = outer;
  }
}

function copyOf(schema: Zod, field: string): Zod {
  const copyPart = (part: Zod): Zod => forJson(part, field);
  const def = schema._zod.def as Zod['_zod']['def'] & JsonObject;
  const form = AS_STRING[def.type];
  if (form) return def.coerce ? schema : readingStrings(schema, form);

  const limit = new ProblemLimit();
  const changes: JsonObject = {};
  for (const name of PARTS) {
    const part = def[name] as Zod | Zod[] | undefined;
    if (part) changes[name] = Array.isArray(part) ? part.map(copyPart) : copyPart(part);
  }
  const repeated = REPEATED_PARTS.filter((name) => isZod(def[name]));
  for (const name of repeated) changes[name] = limit.entry(copyPart(def[name] as Zod));
  // A schema can hold itself only through these two, so they are copied when first used.
  if (def.type === 'object') changes.shape = lazyShape(def.shape as Record<string, Zod>);
  if (def.type === 'lazy')
    changes.getter = () => copyPart((schema as z.core.$ZodLazy)._zod.innerType);
  if (Object.keys(changes).length === 0) return schema;

  // Descriptors, because the getter behind `.default(() => …)` must run for each value.
  const { _cachedInner, ...kept } = Object.getOwnPropertyDescriptors(def);
  const fields: PropertyDescriptorMap = { ...kept, ...Object.getOwnPropertyDescriptors(changes) };
  const take = (compute: () => unknown): unknown =>
    handed ? handed.take(field, compute) : compute();
  if (kept.defaultValue)
    fields.defaultValue = { enumerable: true, get: () => take(() => def.defaultValue) };
  if (kept.catchValue) {
    const fallback = def.catchValue as (failure: unknown) => unknown;
    const value = (failure: unknown): unknown => take(() => fallback(failure));
    fields.catchValue = { enumerable: true, value };
  }
  const copy = z.core.clone(schema, Object.defineProperties({}, fields) as typeof def);
  if (repeated.length > 0) copy._zod.run = limit.container(copy._zod.run.bind(copy._zod));
  if (kept.defaultValue ?? kept.catchValue) {
    const run = copy._zod.run.bind(copy._zod);
    copy._zod.run = (payload, context: Context) =>
      handing(context[DEFAULTS], () => run(payload, context));
  }
  return copy;
}

function lazyShape(shape: Record<string, Zod>): object {
  const fields = Reflect.ownKeys(shape).map((key) => [
    key,
    {
      enumerable: true,
      configurable: true,
      get: () => forJson(shape[key as string]!, String(key)),
    },
  ]);
  return Object.defineProperties({}, Object.fromEntries(fields) as PropertyDescriptorMap);
}

function readingStrings(schema: Zod, form: StringForm): Zod {
  const copy = z.core.clone(schema, schema._zod.def);
  copy._zod.run = (payload, context) => {
    const text = payload.value;
    if (typeof text !== 'string') return schema._zod.run(payload, context);
    if (!form.pattern.test(text)) return refuse(payload, `expected ${form.expected}`);
    payload.value = form.read(text);
    return schema._zod.run(payload, context);
  };
  return copy;
}

/** Skips the remaining entries of a container that is already certain to be refused. */
class ProblemLimit {
  /** The innermost run of the container. Zod starts all of its entries before it awaits any. */
  #current?: { payload: Payload; full: boolean };

  container(run: Run): Run {
    return (payload, context) => {
      const outer = this.#current;
      this.#current = { payload, full: false };
      try {
        return run(payload, context);
      } finally {
        this.#current = outer;
      }
    };
  }

  /** Inherits from the schema, which other containers may share, and differs only in `run`. */
  entry(schema: Zod): Zod {
    const run: Run = (payload, context) =>
      this.#isFull() ? payload : schema._zod.run(payload, context);
    const internals: unknown = Object.create(schema._zod, { run: { value: run } });
    return Object.create(schema, { _zod: { value: internals } }) as Zod;
  }

  #isFull(): boolean {
    const current = this.#current;
    if (!current || current.full) return current !== undefined;
    const { issues } = current.payload;
    // A union's one issue holds all those of its options, however many they are.
    current.full = issues.length >= MAX_PROBLEMS || issues.at(-1)?.code === 'invalid_union';
    // This issue also keeps refinements from being run on entries that were not checked.
    if (current.full) refuse(current.payload, UNCHECKED);
    return current.full;
  }
}

function refuse(payload: Payload, message: string): Payload {
  payload.issues.push({ code: 'custom', message, input: payload.value });
  return payload;
}

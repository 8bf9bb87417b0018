// Many models send every field, blank if they do not mean it. Some hosts send numbers and objects as
// text, and a form has nothing else. What a schema admits as it was sent is never changed.
import { z } from 'zod';
import { inexactNumbers, isJsonObject, type JsonObject, nestsDeeperThan } from '../base/json.js';
import { LIMITS } from '../task/limits.js';
import { declares, requires, typesAt } from './json-schema.js';
import { type Issue, pathOf, type Validation } from './schema.js';
import { UNCHECKED } from './zod.js';

type Path = PropertyKey[];

/** Puts another value at a path, or leaves the property out if there is none. */
interface Change {
  path: Path;
  value?: unknown;
}

export interface Reading<T> {
  validate(value: JsonObject): Validation<T> | Promise<Validation<T>>;
  /** What `validate` admits, as JSON Schema. */
  json: JsonObject;
  /** The size of what was sent. */
  bytes: number;
  /** It came as a form, where `on` is true and a list of one looks like its entry. */
  form?: boolean;
}

/** A check finds only its first problems, so there are several. Together they read this many bytes. */
const MAX_BYTES_CHECKED = 2 ** 21;

const FORM_BOOLEAN = z.stringbool();

/**
 * Checks a value. A `null` or `""` that the schema refuses is taken as left out, and other text that
 * it refuses as what the text spells. Returns what was checked last, and leaves `given` as it is.
 */
export async function readAsMeant<T>(
  given: JsonObject,
  reading: Reading<T>,
): Promise<{ meant: JsonObject; validation: Validation<T> }> {
  let validation = await reading.validate(given);
  if (!validation.issues) return { meant: given, validation };

  let meant = given;
  /** What was wrong with each property that has been left out, in case it is a required one. */
  const asSent = new Map<string, Issue>();

  for (let read = 0; validation.issues && read < MAX_BYTES_CHECKED; read += reading.bytes) {
    const changes = validation.issues.flatMap((issue) =>
      changesFor(issue, [], meant, reading).map((change) => ({ ...change, issue })),
    );
    if (changes.length === 0) break;
    // Each time, since a readonly schema freezes what it has checked.
    meant = structuredClone(meant);
    for (const { path, value, issue } of changes) {
      const parent = valueAt(meant, path.slice(0, -1)) as object;
      if (value !== undefined) Reflect.set(parent, path.at(-1)!, value);
      else {
        Reflect.deleteProperty(parent, path.at(-1)!);
        asSent.set(JSON.stringify(path), issue);
      }
    }
    validation = await reading.validate(meant);
  }
  const issues = validation.issues?.map(
    (issue) => asSent.get(JSON.stringify(pathOf(issue))) ?? issue,
  );
  return { meant, validation: issues ? { issues } : validation };
}

export function isBlank(value: unknown): boolean {
  return value === null || value === '';
}

/** The changes that may mend an issue. `keys` and `errors` are zod's. */
function changesFor(
  issue: Issue & { keys?: string[]; errors?: Issue[][] },
  base: Path,
  sent: JsonObject,
  reading: Reading<unknown>,
): Change[] {
  const { json, form } = reading;
  const path = [...base, ...pathOf(issue)];
  const value = valueAt(sent, path);
  const blanksAmong = (keys: string[]): Change[] =>
    keys
      .map((key) => ({ path: [...path, key] }))
      .filter((blank) => isBlank(valueAt(sent, blank.path)) && declares(json, blank.path));

  if (typeof value === 'string') {
    const types = typesAt(json, path);
    const spelled = form ? readField(value, path, json) : [];
    const fitting = [...fromJsonText(value, path), ...spelled].filter((one) => isOf(types, one));
    if (fitting.length > 0) return [{ path, value: fitting[0] }];
  }
  if (isBlank(value)) return declares(json, path) ? [{ path }] : [];
  // A union is listed flat, so a model sends the fields of its other options too.
  if (issue.keys) return blanksAmong(issue.keys);
  if (issue.errors) {
    const options = issue.errors.map((issues) =>
      issues
        .filter(({ message }) => message !== UNCHECKED)
        .map((inner) => changesFor(inner, path, sent, reading)),
    );
    const mendable = options.filter((option) => option.every((changes) => changes.length > 0));
    return mendable.map((option) => option.flat()).toSorted((a, b) => a.length - b.length)[0] ?? [];
  }
  // A rule about a whole object, such as "a url or a file". A `null` that its field admits is meant.
  return isJsonObject(value) ? blanksAmong(Object.keys(value).filter((k) => value[k] === '')) : [];
}

/** What the text is the JSON of, unless that is text again or would be refused if it were sent so. */
function fromJsonText(text: string, path: Path): unknown[] {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return [];
  }
  if (typeof value === 'number') return numberIn(text);
  if (typeof value === 'string' || nestsDeeperThan(value, LIMITS.jsonDepth - path.length))
    return [];
  return inexactNumbers(value).length > 0 ? [] : [value];
}

/** A number with an exponent is a quantity, which may be rounded. A long row of digits may be an id. */
function numberIn(text: string): number[] {
  const number = Number(text);
  const exact = Math.abs(number) <= Number.MAX_SAFE_INTEGER;
  return exact || (Number.isFinite(number) && /^[^x]*e/i.test(text)) ? [number] : [];
}

/** What else a form's field may stand for. */
function readField(text: string, path: Path, json: JsonObject): unknown[] {
  if (text === '' && !requires(json, path)) return [];
  const list = typeof path.at(-1) === 'string' ? [[text]] : [];
  if (text.trim() === '') return [null, ...list];
  return [...numberIn(text), FORM_BOOLEAN.safeParse(text).data, ...list];
}

function isOf(types: Set<unknown>, value: unknown): boolean {
  if (typeof value === 'number') return types.has('number') || types.has('integer');
  return types.has(value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);
}

function valueAt(sent: JsonObject, path: Path): unknown {
  return path.reduce<unknown>((at, key) => (at as Record<PropertyKey, unknown>)?.[key], sent);
}

// A task's arguments are parsed for `prepare`, for each attempt and for `cleanup`. A default such as a
// random id must be the same every time, so the values that defaults gave are stored with the task.
// They are kept apart from the arguments, which an idempotency key must match.
import type { JsonObject } from '../base/json.js';

/** By field name, in the order of use. The last value is repeated for any further uses. */
export type StoredDefaults = Record<string, unknown[]>;

/** The defaults of one parse: those that are stored, or else new ones. */
export class Defaults {
  readonly #given = new Map<string, unknown[]>();

  constructor(private readonly stored: StoredDefaults = {}) {}

  /** Zod starts again if it finds that a schema is asynchronous. */
  restart(): void {
    this.#given.clear();
  }

  take(field: string, compute: () => unknown): unknown {
    const given = this.#given.get(field) ?? [];
    this.#given.set(field, given);
    const stored = Object.hasOwn(this.stored, field) ? this.stored[field]! : [];
    const known = decode(stored[Math.min(given.length, stored.length - 1)]);
    const value = known === undefined ? compute() : known;
    given.push(encode(value) ?? (value === null ? null : NOT_STORED));
    return value;
  }

  toStored(): StoredDefaults | undefined {
    if (this.#given.size === 0) return undefined;
    const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);
    return Object.fromEntries(
      [...this.#given].map(([field, values]) => {
        const differing = values.findLastIndex((value) => !same(value, values.at(-1)));
        return [field, values.slice(0, differing + 2)];
      }),
    );
  }
}

/** In place of a value that cannot be stored, such as a `Map`. Each parse computes it again. */
const NOT_STORED = ['none'];

/** As JSON, where each array begins with the name of what it stands for. */
function encode(value: unknown): unknown {
  if (typeof value === 'bigint') return ['bigint', String(value)];
  if (value instanceof Date) return ['date', value.getTime()];
  if (typeof value === 'number') return Number.isFinite(value) ? value : undefined;
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  const isList = Array.isArray(value);
  if (!isList && (value === undefined || Object.getPrototypeOf(value) !== Object.prototype))
    return undefined;
  const entries = Object.entries(value).map(([key, item]) => [key, encode(item)] as const);
  if (entries.some(([, item]) => item === undefined)) return undefined;
  return isList ? ['list', ...entries.map(([, item]) => item)] : Object.fromEntries(entries);
}

function decode(stored: unknown): unknown {
  if (typeof stored !== 'object' || stored === null) return stored;
  if (!Array.isArray(stored)) {
    const entries = Object.entries(stored as JsonObject);
    return Object.fromEntries(entries.map(([key, item]) => [key, decode(item)]));
  }
  const [kind, ...items] = stored as unknown[];
  if (kind === 'bigint') return BigInt(items[0] as string);
  if (kind === 'date') return new Date(items[0] as number);
  return kind === 'list' ? items.map(decode) : undefined;
}

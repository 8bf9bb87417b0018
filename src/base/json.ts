export type JsonObject = Record<string, unknown>;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

interface JsonOptions {
  /** Writes a BigInt, `NaN` or an infinity as a string, instead of throwing. */
  spellNumbers?: boolean;
  /** Also throws on an instance whose JSON form leaves its content out, such as a `Response`. */
  whole?: boolean;
}

/**
 * `JSON.stringify`, but it throws where that would lose data without a word: on a Map, a Set, a
 * function or a number that is not finite. `undefined` stays `undefined`.
 */
export function toJson(value: unknown, options: JsonOptions = {}): string | undefined {
  return JSON.stringify(value, (key, item: unknown) => {
    const oddNumber =
      typeof item === 'bigint' || (typeof item === 'number' && !Number.isFinite(item));
    if (oddNumber && options.spellNumbers) return String(item);
    const lossy =
      oddNumber ||
      typeof item === 'function' ||
      typeof item === 'symbol' ||
      item instanceof Map ||
      item instanceof Set ||
      item instanceof Promise;
    if (lossy) throw new TypeError(`${key ? JSON.stringify(key) : 'the value'} has no JSON form`);
    if (options.whole && isJsonObject(item) && hidesContent(item)) {
      const lost = `the ${item.constructor?.name || 'object'}${key && ` in ${JSON.stringify(key)}`}`;
      throw new TypeError(`${lost} would lose its content; pass only the fields that you need`);
    }
    return item;
  });
}

/** The inverse of `toJson`. */
export function fromJson(json: string | undefined): unknown {
  return json === undefined ? undefined : JSON.parse(json);
}

/** JSON takes only enumerable fields: not private ones, internal slots or a class's getters. */
function hidesContent(item: object): boolean {
  const classes: object[] = [];
  for (let at = Reflect.getPrototypeOf(item); at; at = Reflect.getPrototypeOf(at)) classes.push(at);
  // The last is `Object.prototype`, of whichever realm.
  classes.pop();
  if (Object.keys(item).length === 0) {
    return classes.length > 0 || Object.getOwnPropertyNames(item).length > 0;
  }
  const hasGetter = (prototype: object): boolean =>
    Object.values(Object.getOwnPropertyDescriptors(prototype)).some((field) => 'get' in field);
  return item instanceof Error || classes.some(hasGetter);
}

/** JSON with sorted keys, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_key, item: unknown) =>
    isJsonObject(item)
      ? Object.fromEntries(Object.entries(item).toSorted(([a], [b]) => (a < b ? -1 : 1)))
      : item,
  );
}

/** The paths of the numbers in a value that are too large for `JSON.parse` to have read exactly. */
export function inexactNumbers(value: unknown, limit: number = Infinity): string[] {
  const found: string[] = [];
  const path: string[] = [];
  const visit = (item: unknown): void => {
    if (!holdsInexact(item)) return;
    if (typeof item === 'number') return void found.push(path.join('.'));
    for (const key of Object.keys(item as object)) {
      if (found.length >= limit) return;
      path.push(key);
      visit((item as JsonObject)[key]);
      path.pop();
    }
  };
  visit(value);
  return found;
}

/** Every call's arguments come through here, so it allocates nothing. */
function holdsInexact(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return false;
  if (Array.isArray(value)) return value.some(holdsInexact);
  for (const key in value) if (holdsInexact((value as JsonObject)[key])) return true;
  return false;
}

/** Whether arrays and objects nest deeper than `limit`. Never recurses further than that. */
export function nestsDeeperThan(value: unknown, limit: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return limit === 0 || Object.values(value).some((item) => nestsDeeperThan(item, limit - 1));
}

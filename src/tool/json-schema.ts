import { canonicalJson, isJsonObject, type JsonObject } from '../base/json.js';

const COMBINATORS = ['oneOf', 'anyOf', 'allOf'];
/** It would point nowhere in the flat schema. */
const REFERENCE_INTO_COMBINATOR = /"\$ref":"#\/(oneOf|anyOf|allOf)\//;

/** One shape that an object may have. */
interface Form {
  properties: JsonObject;
  required: string[];
  description?: string;
}

/**
 * An input schema with no union or intersection at its top, where some model APIs refuse one. It
 * admits more than the original, so a description says which fields go together. One that lists
 * fields of its own is an object already, and MCP asks that its constraints be kept (SEP-2106).
 */
export function flatten(root: JsonObject): JsonObject {
  if ('properties' in root || !COMBINATORS.some((name) => name in root)) return root;
  if (REFERENCE_INTO_COMBINATOR.test(JSON.stringify(root))) return root;
  const { oneOf: _oneOf, anyOf: _anyOf, allOf: _allOf, ...rest } = root;
  const forms = formsOf({ ...root, description: undefined }, root);
  const names = [...new Set(forms.flatMap((form) => Object.keys(form.properties)))];
  const schemasOf = (name: string): unknown[] =>
    forms
      .filter((form) => Object.hasOwn(form.properties, name))
      .map((form) => form.properties[name]);
  const properties = Object.fromEntries(names.map((name) => [name, either(schemasOf(name))]));
  const required = names.filter((name) => forms.every((form) => form.required.includes(name)));
  const flat: JsonObject = { ...rest, properties, required };
  if (forms.length < 2) return flat;

  // Some hosts drop the description of the schema itself, so it goes on the discriminator if it can.
  const tag = required.find((name) => forms.every((form) => choicesOf(form.properties[name])));
  const described = tag === undefined ? flat : properties[tag]!;
  const usage = `Give one of: ${forms.map((form) => usageOf(form, tag)).join(' | ')}`;
  described.description = [described.description, usage].filter(Boolean).join(' ');
  return flat;
}

/** Whether the schema names the property at this path, as it does not an entry of a list or a record. */
export function declares(root: JsonObject, path: readonly PropertyKey[]): boolean {
  const parents = schemasAt(root, path.slice(0, -1));
  return parents.some((schema) => Object.hasOwn(propertiesOf(schema), path.at(-1) ?? ''));
}

export function requires(root: JsonObject, path: readonly PropertyKey[]): boolean {
  const parents = schemasAt(root, path.slice(0, -1));
  return parents.some((schema) => listOf(schema.required).includes(path.at(-1)));
}

/** The JSON types that the schema names for the value at this path, in any of its options. */
export function typesAt(root: JsonObject, path: readonly PropertyKey[]): Set<unknown> {
  const typeOf = (choice: unknown): string => (choice === null ? 'null' : typeof choice);
  return new Set(
    schemasAt(root, path).flatMap((schema) => schema.type ?? choicesOf(schema)?.map(typeOf)),
  );
}

function schemasAt(root: JsonObject, path: readonly PropertyKey[]): JsonObject[] {
  let schemas = alternativesOf(root, root);
  for (const key of path) {
    schemas = [...new Set(schemas.flatMap((schema) => alternativesOf(partOf(schema, key), root)))];
  }
  return schemas;
}

/** The schema of an entry of a list, or of a property. */
export function partOf(schema: JsonObject, key: PropertyKey): unknown {
  if (typeof key === 'number') return listOf(schema.prefixItems)[key] ?? schema.items;
  const properties = propertiesOf(schema);
  return Object.hasOwn(properties, key) ? properties[String(key)] : schema.additionalProperties;
}

/** A schema, and all that it refers to or combines. `choose` may leave out options of a union. */
export function alternativesOf(
  schema: unknown,
  root: JsonObject,
  choose: (options: unknown[]) => unknown[] = (options) => options,
): JsonObject[] {
  if (!isJsonObject(schema)) return [];
  if (!(schema.$ref ?? schema.allOf ?? schema.oneOf ?? schema.anyOf)) return [schema];
  const found = new Set([schema]);
  for (const next of found) {
    const options = [...choose(listOf(next.oneOf)), ...choose(listOf(next.anyOf))];
    const parts = [targetOf(next, root), ...listOf(next.allOf), ...options];
    for (const part of parts.filter(isJsonObject)) found.add(part);
  }
  return [...found];
}

/** A wrapped server's schema may refer to itself, or multiply out to any number of forms. */
const MAX_FORMS = 200;

function formsOf(schema: unknown, root: JsonObject, above: unknown[] = []): Form[] {
  if (!isJsonObject(schema) || above.includes(schema)) return [];
  if (![schema.type ?? 'object'].flat().includes('object')) return [];
  const within = (part: unknown): Form[] => formsOf(part, root, [...above, schema]);
  const choices = [
    ...[targetOf(schema, root) ?? [], listOf(schema.allOf)].flat().map(within),
    ...[schema.oneOf, schema.anyOf].map((options) => listOf(options).flatMap(within)),
  ];
  const own: Form = {
    properties: propertiesOf(schema),
    required: listOf(schema.required).map(String),
    description: typeof schema.description === 'string' ? schema.description : undefined,
  };
  return choices
    .filter((options) => options.length > 0)
    .reduce(
      (forms, options) =>
        forms.flatMap((form) => options.map((option) => both(form, option))).slice(0, MAX_FORMS),
      [own],
    );
}

function both(a: Form, b: Form): Form {
  const properties = { ...a.properties };
  for (const [name, schema] of Object.entries(b.properties)) {
    properties[name] = { ...(properties[name] as object), ...(schema as object) };
  }
  const description = b.description ?? a.description;
  return { properties, required: [...a.required, ...b.required], description };
}

/** The schema of a property that several forms have. */
function either(schemas: unknown[]): JsonObject {
  const distinct = [...new Map(schemas.map((schema) => [canonicalJson(schema), schema])).values()];
  const first = { ...(distinct[0] as JsonObject) };
  if (distinct.length === 1) return first;
  const alike = (schema: unknown): boolean =>
    choicesOf(schema) !== undefined && (schema as JsonObject).type === first.type;
  if (!distinct.every(alike)) return { anyOf: distinct };
  return { type: first.type, enum: [...new Set(distinct.flatMap(choicesOf))] };
}

/** Such as `{kind: "file", path, mode?}`. */
function usageOf({ properties, required, description }: Form, tag: string | undefined): string {
  const fields = Object.keys(properties).map((name) => {
    if (name !== tag) return required.includes(name) ? name : `${name}?`;
    const choices = choicesOf(properties[name])!.map((choice) => JSON.stringify(choice));
    return `${name}: ${choices.join(' or ')}`;
  });
  const about = description ?? (tag && (properties[tag] as Pick<Form, 'description'>).description);
  return `{${fields.join(', ')}}${about ? ` (${about})` : ''}`;
}

export function choicesOf(schema: unknown): unknown[] | undefined {
  if (!isJsonObject(schema)) return undefined;
  if ('const' in schema) return [schema.const];
  return Array.isArray(schema.enum) ? schema.enum : undefined;
}

/** What a `$ref` within the same schema points to. */
function targetOf({ $ref }: JsonObject, root: JsonObject): unknown {
  if (typeof $ref !== 'string' || !/^#(\/|$)/.test($ref)) return undefined;
  const names = $ref.split('/').slice(1);
  return names.reduce<unknown>((at, name) => (at as JsonObject | undefined)?.[name], root);
}

export function propertiesOf({ properties }: JsonObject): JsonObject {
  return isJsonObject(properties) ? properties : {};
}

export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

// Most schemas drop a field that they do not name, and the work is then done without it. This goes by
// the JSON Schema, which is what the caller was shown, whichever library made it.
import { isJsonObject, type JsonObject } from '../base/json.js';
import { didYouMean } from '../base/suggestion.js';
import { isBlank } from './as-meant.js';
import { alternativesOf, choicesOf, listOf, partOf, propertiesOf } from './json-schema.js';
import type { Issue } from './schema.js';
import { MAX_PROBLEMS } from './zod.js';

/** What Gemini CLI, Cursor and n8n, in that order, add to a call's arguments. */
const HOST_FIELDS = ['wait_for_previous', 'random_string', 'toolCallId'];

/** Without the fields that a host has added, unless the schema takes them. */
export function withoutHostFields(root: JsonObject, args: JsonObject): JsonObject {
  if (admitsAnything(root)) return args;
  const added = HOST_FIELDS.filter(
    (name) => name in args && !alternativesOf(root, root).some((schema) => takes(schema, name)),
  );
  if (added.length === 0) return args;
  return Object.fromEntries(Object.entries(args).filter(([name]) => !added.includes(name)));
}

/** The fields, at any depth, that the schema does not take. `parsed` is what it made of `args`. */
export function undeclaredIn(root: JsonObject, args: JsonObject, parsed: unknown): Issue[] {
  const issues: Issue[] = [];

  function visit(parts: unknown[], value: object, output: unknown, path: PropertyKey[]): void {
    const schemas = parts.flatMap((part) => optionsFor(part, root, value));
    if (schemas.length === 0 || schemas.some(admitsAnything)) return;
    const isList = Array.isArray(value);
    for (const key of isList ? value.keys() : Object.keys(value)) {
      if (issues.length >= MAX_PROBLEMS) return;
      const item = (value as JsonObject)[key];
      if (typeof key === 'string' && !isKept(schemas, key, output)) {
        const all = parts.flatMap((part) => alternativesOf(part, root));
        const elsewhere = all.some((schema) => takes(schema, key));
        // A union is listed flat, so a model sends the fields of its other options as blanks.
        if (elsewhere && isBlank(item)) continue;
        const names = schemas.flatMap((schema) => Object.keys(propertiesOf(schema)));
        const hint = elsewhere ? ' It does not go with the other fields.' : didYouMean(key, names);
        const message = `Unrecognized key: ${JSON.stringify(key.slice(0, 128))}`;
        issues.push({ path, message: hint ? `${message}.${hint}` : message });
      } else if (typeof item === 'object' && item !== null) {
        const inner = schemas.map((schema) => partOf(schema, key)).filter(isJsonObject);
        visit(inner, item, (output as JsonObject | undefined)?.[key], [...path, key]);
      }
    }
  }
  if (!isPlainlyDeclared(root, args)) visit([root], args, parsed, []);
  return issues;
}

/** A quick yes for most calls: those that name only listed properties, and meet no union on the way. */
function isPlainlyDeclared(schema: unknown, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return true;
  if (!isJsonObject(schema) || isComposed(schema)) return false;
  if (Array.isArray(value))
    return !schema.prefixItems && value.every((item) => isPlainlyDeclared(schema.items, item));
  const properties = propertiesOf(schema);
  for (const key in value) {
    if (!Object.hasOwn(properties, key)) return false;
    if (!isPlainlyDeclared(properties[key], (value as JsonObject)[key])) return false;
  }
  return true;
}

/** The parts of a schema that apply to a value: of a union, the options that it may be. */
function optionsFor(part: unknown, root: JsonObject, value: object): JsonObject[] {
  return alternativesOf(part, root, (options) => {
    const fitting = options.filter((option) => mayBe(option, root, value));
    return fitting.length > 0 ? fitting : options;
  });
}

/** Goes only by the type, the required fields and those that tell options apart. */
function mayBe(option: unknown, root: JsonObject, value: object): boolean {
  return alternativesOf(option, root, () => []).every((schema) => {
    const type = Array.isArray(value) ? 'array' : 'object';
    if (![schema.type ?? type].flat().includes(type)) return false;
    if (!listOf(schema.required).every((name) => Object.hasOwn(value, String(name)))) return false;
    return Object.entries(propertiesOf(schema)).every(([name, field]) => {
      const given = (value as JsonObject)[name];
      return given === undefined || (choicesOf(field)?.includes(given) ?? true);
    });
  });
}

function isKept(schemas: JsonObject[], key: string, output: unknown): boolean {
  if (!schemas.some((schema) => takes(schema, key))) return false;
  if (schemas.length === 1 || !isJsonObject(output) || key in output) return true;
  // Of several options that fit, the first is used. Its output shows whether that one lacks the key.
  return !schemas.some(
    (schema) =>
      'properties' in schema &&
      !takes(schema, key) &&
      Object.keys(output).every((name) => takes(schema, name)),
  );
}

function takes(schema: JsonObject, key: string): boolean {
  if (Object.hasOwn(propertiesOf(schema), key) || 'patternProperties' in schema) return true;
  const { additionalProperties: others = schema.unevaluatedProperties } = schema;
  if (others !== undefined) return others !== false;
  return !('properties' in schema) && !isComposed(schema) && schema.type === 'object';
}

function admitsAnything(schema: JsonObject): boolean {
  return !('type' in schema || 'properties' in schema || isComposed(schema));
}

function isComposed(schema: JsonObject): boolean {
  return '$ref' in schema || 'anyOf' in schema || 'oneOf' in schema || 'allOf' in schema;
}

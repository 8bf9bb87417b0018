// A command's arguments: their schemas, and the local names of those that are files.
import { z } from 'zod';
import { isId } from '../../src/base/id.js';
import { isJsonObject, type JsonObject } from '../../src/base/json.js';
import { checkNow } from '../../src/tool/schema.js';
import { invalid } from './template.js';

const FILE = 'The id of a stored file, or an address that download takes.';
const LIMIT = /^(min|max|exclusive|multipleOf|pattern|format|items|properties)/;
const SUBSCHEMAS = ['items', 'prefixItems', 'additionalProperties', 'anyOf', 'oneOf', 'allOf'];
const EXTENSION = /(\.tar)?\.[a-z\d]{1,12}$/i;

export function takesFiles({ type, items }: JsonObject): boolean {
  return type === 'file' || (type === 'array' && isJsonObject(items) && items.type === 'file');
}

/** Throws an error that says what is wrong with the JSON Schema. */
export function argumentSchema({ optional, default: fallback, ...json }: JsonObject): z.ZodType {
  const plain = !takesFiles(json)
    ? json
    : json.type === 'file'
      ? asString(json)
      : { ...json, items: asString(json.items as JsonObject) };
  const schema = z.fromJSONSchema(enforceable(plain) as never);
  if (fallback === undefined) return optional ? schema.optional() : schema;
  const checked = checkNow(schema, fallback);
  if (!checked.ok) throw new RangeError(`its "default" does not fit: ${checked.problems}`);
  return schema.default(fallback);
}

/** Zod ignores a limit that has no `type` beside it, and those of an array that has no `items`. */
function enforceable(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(enforceable);
  if (!isJsonObject(schema)) return schema;
  const types = [schema.type].flat();
  if (types.includes('file'))
    throw new RangeError('only an argument, or the "items" of one, can be a "file"');
  const limit = Object.keys(schema).find((key) => LIMIT.test(key));
  if (limit && !schema.type) throw new RangeError(`"${limit}" needs a "type" beside it`);
  const copy: JsonObject = {
    ...(types.includes('array') && !schema.prefixItems && { items: {} }),
    ...schema,
  };
  for (const key of SUBSCHEMAS) if (key in copy) copy[key] = enforceable(copy[key]);
  if (isJsonObject(copy.properties)) {
    const fields = Object.entries(copy.properties).map(([key, field]) => [key, enforceable(field)]);
    copy.properties = Object.fromEntries(fields);
  }
  return copy;
}

function asString({ description, ...file }: JsonObject): JsonObject {
  return {
    ...file,
    type: 'string',
    description: typeof description === 'string' ? `${description} ${FILE}` : FILE,
  };
}

/**
 * The arguments with a local name in place of each file, and what to put under each of those
 * names. `nameOf` gives the name of a stored file. Of a caller's names, only the extension is used.
 */
export async function withLocalFiles(
  input: Record<string, JsonObject>,
  given: JsonObject,
  nameOf: (file: string) => string | Promise<string>,
): Promise<{ args: JsonObject; inputs: Record<string, string> }> {
  const [args, inputs] = [{ ...given }, {} as Record<string, string>];
  for (const [name, schema] of Object.entries(input)) {
    const value = given[name] as string | string[] | undefined;
    if (!takesFiles(schema) || value === undefined) continue;
    const paths: string[] = [];
    for (const source of [value].flat().map((text) => text.trim())) {
      if (!isId(source) && !/^[\w.+-]{2,}:[^\0]+$/.test(source))
        throw invalid(
          name,
          'give the id of a stored file, or an address such as https://example.com/a.zip',
        );
      const original = isId(source) ? await nameOf(source) : pathIn(source);
      // With the prefix, it is never `result.json`, or a module that a script would import.
      const stem = Array.isArray(value) ? `input-${name}.${paths.length + 1}` : `input-${name}`;
      const path = stem + (EXTENSION.exec(original)?.[0] ?? '');
      inputs[path] = source;
      paths.push(path);
    }
    args[name] = Array.isArray(value) ? paths : paths[0];
  }
  return { args, inputs };
}

function pathIn(address: string): string {
  return /^https?:/i.test(address) ? (URL.parse(address)?.pathname ?? '') : address;
}

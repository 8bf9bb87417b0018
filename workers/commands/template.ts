// A command line with placeholders, and how a call's arguments fill it in.
import { isJsonObject, type JsonObject } from '../../src/base/json.js';
import { invalidArguments, type ToolError } from '../../src/tool/errors.js';
import { alternativesOf, choicesOf, partOf } from '../../src/tool/json-schema.js';

/** Text, or the place of an argument. */
export type Part = string | { name: string };
export type Word = readonly Part[];

export interface Template {
  words: readonly Word[];
  /** The JSON Schema of each argument. */
  input: Record<string, JsonObject>;
  /** The index of the `--` after which the program reads no options, if there is one. */
  endOfOptions?: number;
}

export const ARGUMENT_NAME = /^[A-Za-z_][\w-]*$/;
/** `${…}`, `{{escaped}}` or `{name}`. Other braces, as in `{print $1}`, are text. */
const TOKEN = /(\$\{[^{}]*\}|\{\{+[A-Za-z_][\w-]*\}\}+|\{[A-Za-z_][\w-]*\})/;

/** `fill` gives the text of a `${…}`, which is not scanned for placeholders. */
export function parseWord(text: string, fill = (variable: string): string => variable): Word {
  return text.split(TOKEN).flatMap((piece, at): Part[] => {
    if (at % 2 === 0) return piece ? [piece] : [];
    if (piece.startsWith('$')) return [fill(piece)];
    return [piece.startsWith('{{') ? piece.slice(1, -1) : { name: piece.slice(1, -1) }];
  });
}

export function namesIn(word: Word): string[] {
  return word.flatMap((part) => (typeof part === 'string' ? [] : part.name));
}

/** Throws a `ToolError` for a value that could become an option, or that no program can be given. */
export function argvOf({ words, input, endOfOptions }: Template, args: JsonObject): string[] {
  const valueOf = (name: string): unknown => (Object.hasOwn(args, name) ? args[name] : undefined);
  return words.flatMap((word, at) => {
    if (namesIn(word).some((name) => (valueOf(name) ?? null) === null)) return [];
    const [first = ''] = word;
    const rest = word
      .slice(1)
      .map((part) => (typeof part === 'string' ? part : textOf(part.name, valueOf(part.name))));
    if (typeof first === 'string') return [first + rest.join('')];

    const [value, schema] = [valueOf(first.name), input[first.name] ?? {}];
    const isList = Array.isArray(value) && word.length === 1;
    return (isList ? value : [value]).map((item: unknown, index) => {
      const own = textOf(first.name, item);
      const text = own + rest.join('');
      if (!text.startsWith('-') || at > (endOfOptions ?? Infinity)) return text;
      // An empty value would leave the start of the word to whatever follows it.
      const isDefault = [schema.default].flat().includes(item);
      if (own && (isDefault || allows(isList ? partOf(schema, index) : schema, item))) return text;
      throw invalid(
        first.name,
        'it would begin a word with "-", which a program takes for an option',
      );
    });
  });
}

/** Whether the author has asked for this very value, or for a number. */
function allows(schema: unknown, value: unknown): boolean {
  if (!isJsonObject(schema)) return false;
  return alternativesOf(schema, schema).some(
    (option) =>
      choicesOf(option)?.includes(value) ??
      (typeof value === 'number' &&
        [option.type].flat().some((type) => type === 'number' || type === 'integer')),
  );
}

function textOf(name: string, value: unknown): string {
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  if (text.includes('\0'))
    throw invalid(name, 'it contains a NUL character, which cannot be passed to a program');
  return text;
}

export function invalid(name: string, problem: string): ToolError {
  return invalidArguments(`${name}: ${problem}.`);
}

// What a file of commands may hold. `commands.schema.json`, for editors, is generated from it.
import { z } from 'zod';
import type { JsonObject } from '../../src/base/json.js';
import { didYouMean } from '../../src/base/suggestion.js';
import { DEFINITION } from '../../src/tool/define-tool.js';
import { isInsideWorkingDirectory, progressPatternOf } from '../../src/tool/exec.js';
import { ARGUMENT_NAME } from './template.js';

const TYPE = z.enum(['string', 'integer', 'number', 'boolean', 'array', 'object', 'null', 'file']);

function only<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `there is no such key.${didYouMean(issue.keys[0]!, Object.keys(shape))}`
        : undefined,
  });
}

function keywords(names: string, schema: z.ZodType): Record<string, z.ZodType> {
  return Object.fromEntries(names.split(' ').map((name) => [name, schema.optional()]));
}

/** Closed, unlike JSON Schema, since a mistyped limit would otherwise let every value through. */
const ARGUMENT = only({
  type: z
    .union([TYPE, z.array(TYPE.exclude(['file']))], `write one of ${TYPE.options.join(', ')}`)
    .optional()
    .describe('"file" takes a file id or an address, and becomes a local path.'),
  optional: z.boolean().optional().describe('If it is left out, so are the words that name it.'),
  ...keywords('title description pattern format $comment', z.string()),
  ...keywords('minimum maximum exclusiveMinimum exclusiveMaximum multipleOf', z.number()),
  ...keywords('minLength maxLength minItems maxItems', z.int().nonnegative()),
  ...keywords('enum examples anyOf oneOf allOf prefixItems', z.array(z.unknown())),
  ...keywords('items properties patternProperties propertyNames', z.looseObject({})),
  ...keywords('default const additionalProperties', z.unknown()),
  ...keywords('uniqueItems deprecated', z.boolean()),
  required: z
    .array(z.string(), 'an argument is required unless it has a "default" or "optional": true')
    .optional(),
});

const WORD = z.string('write it in quotes').regex(/^[^\0]*$/, 'it may not have a NUL');

const TOOL_OPTIONS = DEFINITION.omit({
  name: true,
  inputSchema: true,
  outputSchema: true,
  isolate: true,
  prepare: true,
  run: true,
  cleanup: true,
}).shape;

const COMMAND = only({
  ...TOOL_OPTIONS,
  description: z.string('say what the tool does').describe('What the model is told of the tool.'),
  run: z
    .array(WORD, 'write a list of words, such as ["gzip", "-k", "{file}"]; there is no shell')
    .min(1, 'name a program')
    .describe('The program and its arguments. {name} stands for an argument. There is no shell.'),
  input: z
    .record(z.string().regex(ARGUMENT_NAME, 'use letters, digits, "_" or "-"'), ARGUMENT)
    .optional()
    .describe('A JSON Schema for each argument.'),
  stdin: z.literal('json').optional().describe('Sends the arguments to the program as JSON.'),
  env: z
    .record(z.string().regex(/^[^=\0]+$/), WORD)
    .optional()
    .describe("Added to the program's environment."),
  outputs: z
    .array(WORD.refine(isInsideWorkingDirectory, 'it must be inside the working directory'))
    .optional()
    .describe('Names and globs in the working directory, which become stored files.'),
  progress: z
    .string()
    .refine(progressPatternOf, 'write a regular expression with a group (?<done>…)')
    .optional()
    .describe('A pattern for a printed line, with the groups "done" and, optionally, "total".'),
  successCodes: z.array(z.int().min(0).max(255)).min(1).optional().describe('Default [0].'),
});
export type Written = z.input<typeof COMMAND>;

export const COMMANDS_FILE = z
  .object({ $schema: z.string().optional() }, 'write an object, as { "NAME": { "run": […] } }')
  .catchall(COMMAND);

export function editorSchema(): JsonObject {
  const json = z.toJSONSchema(COMMANDS_FILE, { io: 'input', target: 'draft-7' });
  // VS Code reads the last two.
  return { title: 'Longhaul commands', ...json, allowComments: true, allowTrailingCommas: true };
}

import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { defineTool } from '../../src/index.js';
import { runTool } from '../../src/testing.js';
import { readArguments } from '../../src/tool/admit.js';
import { checkCallback, checkForm } from '../../src/tool/answers.js';
import { toJsonSchema, unenforced } from '../../src/tool/schema.js';

const read = async (schema: any, args: any, more = {}) =>
  (await readArguments(schema, args, { maxArgumentsSize: Infinity, ...more })).args;
const form = (shape: z.ZodRawShape, fields: object) =>
  checkForm(toJsonSchema(z.object(shape), 'input'), fields);

const flags = z.object({ dryRun: z.boolean().optional() });
const tree: z.ZodType = flags.extend({ below: z.lazy(() => tree).optional() });
const tagged = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('a') }),
  flags.extend({ kind: z.literal('b') }),
]);
const overlapping = z.union([z.object({ id: z.int() }), flags.extend({ id: z.int() })]);
const typo = { dry_run: true };

describe('an undeclared argument', () => {
  test.each([
    ['at the top', flags, typo],
    ['of a strict schema', flags.strict(), typo],
    ['of zod/mini', mini.object({ dryRun: mini.optional(mini.boolean()) }), typo],
    ['in a list', z.object({ all: z.array(flags.nullable()) }), { all: [null, typo] }],
    ['in a record', z.record(z.string(), flags), { a: typo }],
    ['in a loose object', z.looseObject({ a: flags }), { a: typo }],
    ['deep in a tree', tree, { below: { below: typo } }],
    ['before a transform', flags.transform(() => 1), typo],
    ['in JSON text', z.object({ a: flags }), { a: JSON.stringify(typo) }],
    ['beside a part with no JSON Schema', flags.extend({ a: z.custom().optional() }), typo],
  ])('%s is refused once, with the nearest name', async (_, schema, sent) => {
    await expect(read(schema, sent)).rejects.toThrow(
      /^Invalid arguments: [\w.: ]*Unrecognized key: "dry_run"\. Did you mean "dryRun"\?$/,
    );
  });

  test.each([
    [tagged, { kind: 'a', dryRun: true }],
    [overlapping, { id: 1, dryRun: true }],
  ])('of an option that is not the one used is refused (%#)', async (schema, sent) => {
    await expect(read(schema, sent)).rejects.toThrow(/"dryRun"\. It does not go with/);
  });

  test.each([
    ['a loose schema', flags.loose(), typo],
    ['a field of any shape', z.object({ a: z.unknown() }), { a: typo }],
    [
      'a wrapped server',
      unenforced(toJsonSchema(flags.strict(), 'input')),
      { ...typo, toolCallId: 1 },
    ],
    ['an intersection', flags.and(z.object({ a: z.int() })), { a: 1, dryRun: true }],
    ["another option's blank", tagged, { kind: 'a', dryRun: null }],
    ['a schema that names a field of a host', z.object({ toolCallId: z.int() }), { toolCallId: 1 }],
  ])('is no matter for %s', async (_, schema, sent) => {
    expect(await read(schema, sent)).toEqual(sent);
  });

  test('that a host has added is dropped', async () => {
    const sent = { dryRun: true, wait_for_previous: true, random_string: 'x', toolCallId: 'x' };
    expect(await read(flags.strict(), sent)).toEqual({ dryRun: true });
  });

  test('is let through if it has been accepted before, as is a long number', async () => {
    const sent = { ...typo, id: 2 ** 60 };
    expect(await read(flags, sent, { lenient: true })).toEqual(sent);
  });

  test('fails a child', async () => {
    const child = defineTool({ name: 'child', description: '', inputSchema: flags, run: () => 1 });
    const parent = defineTool({
      name: 'parent',
      description: '',
      resumable: true,
      run: async (_, ctx) => ({ all: await ctx.map('m', child, [{}, typo as never]) }),
    });
    expect((await runTool(parent, {})).output).toMatchObject({
      all: [{ ok: true }, { ok: false, error: { kind: 'invalid_arguments' } }],
    });
  });
});

describe('a number beyond 2^53', () => {
  const id = '812345678901234567';
  test('is refused in arguments and in a callback', async () => {
    const sent = JSON.parse(`{"a":[-${id}]}`);
    await expect(read(z.looseObject({}), sent)).rejects.toThrow(/a\.0: .*send it as a string/);
    expect(() => checkCallback(undefined, sent)).toThrow(/a\.0: .*send it as a string/);
  });

  test('is not made of text, unless that has an exponent', async () => {
    const shape = { n: z.number(), all: z.array(z.number()).optional() };
    await expect(read(z.object(shape), { n: id })).rejects.toThrow(/n: /);
    await expect(read(z.object(shape), { n: 1, all: `[${id}]` })).rejects.toThrow(/all: /);
    await expect(form(shape, { n: id })).rejects.toThrow(/n: /);
    expect(await read(z.object(shape), { n: '6e23' })).toEqual({ n: 6e23 });
  });
});

describe('text', () => {
  const kinds: [z.ZodType, unknown][] = [
    [z.int(), 42],
    [z.number(), -0.5],
    [z.boolean(), false],
    [z.literal([1, 2]), 2],
    [z.string(), '42'],
    [z.union([z.int(), z.string()]), '7'],
    [z.array(z.int().nullable()), [1, 2]],
    [z.object({ n: z.int() }), { n: 1 }],
  ];
  const wrappers: ((schema: z.ZodType) => z.ZodType)[] = [
    (schema) => schema.nullable(),
    (schema) => schema.optional(),
    (schema) => schema.readonly(),
    (schema) => z.lazy(() => schema),
    (schema) => z.union([z.literal('auto'), schema]),
    (schema) => schema.transform((value) => value),
  ];
  const field = fc
    .tuple(fc.constantFrom(...kinds), fc.array(fc.constantFrom(...wrappers), { maxLength: 3 }))
    .map(([[schema, value], wraps]) => ({
      schema: wraps.reduce((s, wrap) => wrap(s), schema),
      value,
    }));
  const spell = (value: unknown) => (typeof value === 'string' ? value : JSON.stringify(value));

  test('is read as what it spells, however the schema is composed', async () => {
    const fields = fc.dictionary(fc.constantFrom('a', 'b', 'c'), field);
    const property = fc.asyncProperty(fields, async (all) => {
      const each = (pick: (one: (typeof all)[string]) => any) =>
        Object.fromEntries(Object.entries(all).map(([name, one]) => [name, pick(one)]));
      const [shape, meant] = [each(({ schema }) => schema), each(({ value }) => value)];
      const sent = each(({ value }) => spell(value));
      expect(await read(z.object(shape), sent)).toEqual(meant);
      expect(await read(z.object(shape), meant)).toBe(meant);
      const posted = each(({ value }) => (Array.isArray(value) ? value.map(spell) : spell(value)));
      expect(await form(shape, posted)).toEqual(meant);
    });
    await fc.assert(property, { seed: 1 });
  });

  test.each([
    [z.boolean(), '1'],
    [z.boolean(), 'no'],
    [z.int(), '0x10'],
    [z.int().max(8), '9'],
    [z.array(z.string()), 'a'],
    [z.array(z.unknown()), '['.repeat(999) + ']'.repeat(999)],
  ])('that spells nothing that fits is refused (%#)', async (a, text) => {
    await expect(read(z.object({ a }), { a: text })).rejects.toThrow(/a: /);
  });

  test.each([
    [z.boolean().nullable(), 'on', true],
    [z.int().nullable(), '007', 7],
    [z.int().nullable(), '', null],
    [z.int().optional(), '', undefined],
    [z.array(z.int()).nullable(), '1', [1]],
    [z.array(z.string()).optional(), '1', ['1']],
  ])('of a form is read as browsers write it (%#)', async (a, text, meant) => {
    expect(await form({ a }, { a: text })).toEqual({ a: meant });
  });
});

describe('a computed default', () => {
  const id = z.string().default(() => randomUUID());
  let count = 0;

  test.each([
    ['at the top', z.object({ id, other: id }), {}],
    ['in each entry', z.object({ all: z.array(z.object({ id })) }), { all: [{}, { id: 'a' }, {}] }],
    ['of a date', z.object({ at: z.date().default(() => new Date(++count)) }), {}],
    ['of an object', z.object({ o: z.any().default(() => ({ all: [BigInt(++count)] })) }), {}],
    [
      'in a prefault',
      z.object({ o: z.object({ id }).prefault({}), n: z.int().prefault(() => ++count) }),
      {},
    ],
    ['of a catch', z.object({ n: z.int().catch(() => ++count) }), { n: 'x' }],
    [
      'after an await',
      z
        .object({ id })
        .loose()
        .refine(async () => true)
        .pipe(z.object({ id, late: id }) as any),
      {},
    ],
  ])('%s is the same in prepare, each attempt and cleanup', async (_, inputSchema, sent) => {
    const seen: unknown[] = [];
    const note = (input: unknown) => void seen.push(input);
    const tool = defineTool({
      name: 't',
      description: '',
      internal: true,
      resumable: true,
      inputSchema,
      prepare: note,
      cleanup: note,
      run(input, ctx) {
        note(input);
        if (ctx.attempt === 1) throw new Error('Once more.');
      },
    });
    await runTool(tool, sent as never);
    expect(seen).toHaveLength(4);
    expect(seen).toEqual(seen.map(() => seen[0]));
    await runTool(tool, sent as never);
    expect(seen.at(-1)).not.toEqual(seen[0]);
  });

  test('that is constant is stored once for a whole list', async () => {
    const schema = z.object({ all: z.array(z.object({ n: z.int().default(1) })) });
    const { defaults } = await readArguments(
      schema,
      { all: [{}, {}, {}] },
      { maxArgumentsSize: 99 },
    );
    expect(defaults).toEqual({ n: [1] });
  });
});

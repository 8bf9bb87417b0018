import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { defineTool } from '../../src/index.js';
import { runTool } from '../../src/testing.js';
import { checkAnswer } from '../../src/tool/answers.js';
import { describeTool } from '../../src/tool/describe.js';
import { check } from '../../src/tool/schema.js';

const tool = (more: object) => defineTool({ name: 't', description: '', run() {}, ...more });
const AT = '2030-01-31T09:00:00.000Z';
const DATE_TIME = { type: 'string', format: 'date-time' };

describe('a date', () => {
  test.each([
    ['z.date()', z.object({ at: z.date() })],
    ['z.coerce.date()', z.object({ at: z.coerce.date() })],
    ['zod/mini', mini.object({ at: mini.date() })],
  ])('of %s is a date-time to the client and a Date to the tool', async (_, schema) => {
    const run = ({ at }: { at: Date }) => ({ at: new Date(at.getTime() + 1) });
    const dated = tool({ inputSchema: schema, outputSchema: schema, run });
    const listed: any = describeTool(dated, true);
    expect(listed.inputSchema.properties.at).toEqual(DATE_TIME);
    expect(listed.outputSchema.anyOf[0].properties.at).toEqual(DATE_TIME);
    const { output } = await runTool(dated, { at: '2030-01-31T10:00:00+01:00' } as never);
    expect(output).toEqual({ at: '2030-01-31T09:00:00.001Z' });
  });

  test('is read wherever it stands', async () => {
    const tree: z.ZodType = z.object({
      at: z.date().optional(),
      get below() {
        return z.array(
          z.union([
            z.tuple([z.date()]),
            z.record(
              z.string(),
              z.lazy(() => tree),
            ),
          ]),
        );
      },
    });
    const value = (at: unknown) => ({ at, below: [[at], { a: { at, below: [] } }] });
    expect(await check(tree, value(AT))).toEqual({ ok: true, value: value(new Date(AT)) });
    expect(tree.safeParse(value(AT)).success).toBe(false);
  });

  test.each([
    ['tomorrow', 'expected a date-time'],
    ['2030-02-31T09:00:00Z', 'expected a date-time'],
    ['2020-01-31T09:00:00Z', 'Too small'],
  ])('such as %s is refused', async (at, why) => {
    const checked = await check(z.object({ at: z.date().min(new Date(AT)) }), { at });
    expect(checked).toEqual({ ok: false, problems: expect.stringContaining(`at: ${why}`) });
  });

  test('comes back from a checkpoint and from a form', async () => {
    const run = async (_input: unknown, ctx: any) => {
      const saved = ctx.checkpoint('at', z.date());
      if (!saved.value) await saved.save(new Date(AT));
      const answer = await ctx.ask('when', { message: '', schema: z.object({ at: z.date() }) });
      return { gap: answer.content.at.getTime() - saved.value.getTime() };
    };
    const ran = await runTool(
      tool({ run, resumable: true }),
      {},
      { answers: { when: { at: AT } } },
    );
    expect(ran).toMatchObject({ attempts: ['parked', 'succeeded'], output: { gap: 0 } });
  });
});

test('a BigInt is a string of digits to the client', async () => {
  const schema = z.object({ n: z.bigint() });
  const run = ({ n }: { n: bigint }) => ({ n: n + 1n });
  const big = tool({ inputSchema: schema, outputSchema: schema, run });
  expect((await runTool(big, { n: 2n ** 64n } as never)).output).toEqual({
    n: '18446744073709551617',
  });
});

test('what JSON cannot hold is still refused at the start', () => {
  const mapped = tool({ inputSchema: z.object({ a: z.map(z.string(), z.string()) }) });
  expect(() => describeTool(mapped, true)).toThrow(/cannot be described.*"map"/);
});

describe('a large input', () => {
  let checks = 0;
  const field = z.unknown().refine(() => ++checks < 0);
  const row = z.object({ a: field.optional() });
  const rows = Array.from({ length: 1000 }, () => ({ a: 1 }));
  const keyed = Object.fromEntries(rows.map((value, index) => [`k${index}`, value]));

  test.each([
    ['an array', z.array(row), rows],
    ['arrays in an array', z.array(z.array(row)), [rows, rows, rows]],
    ['unions in an array', z.array(z.union([z.array(row), z.null()])), [rows, rows, rows]],
    ['the rest of a tuple', z.tuple([]).rest(row), rows],
    ['the values of a record', z.record(z.string(), row), keyed],
    [
      'the keys of a record',
      z.record(
        z.string().refine(() => ++checks < 0),
        z.any(),
      ),
      keyed,
    ],
    ['a catchall', z.object({}).catchall(row), keyed],
  ])('is checked only as far as its tenth problem: %s', async (_, schema, value) => {
    checks = 0;
    expect((await check(schema as z.ZodType, value)).ok).toBe(false);
    expect(checks).toBe(10);
  });

  test('of 340,000 rows is refused if they lack their fields, and passes if they may', async () => {
    const text = z.string();
    const five = z.object({ a: text, b: text, c: text, d: text, e: text });
    const input = { rows: Array.from({ length: 340_000 }, () => ({})) };
    const strict = await check(z.object({ rows: z.array(five) }), input);
    expect(strict).toEqual({
      ok: false,
      problems: expect.stringMatching(/^rows\.0\.a: .*rows\.1\.e: [^;]*$/),
    });
    expect((await check(z.object({ rows: z.array(five.partial()) }), input)).ok).toBe(true);
  });

  test('is not quoted back whole', async () => {
    const { problems }: any = await check(z.strictObject({}), keyed);
    expect(problems).toHaveLength(1000);
  });

  test('as an answer is refused', () => {
    const properties = { tags: { type: 'array', items: { type: 'string' } } };
    const params = { requestedSchema: { type: 'object', properties } };
    const result = { action: 'accept', content: { tags: Array(130_000).fill(0) } };
    expect(() => checkAnswer({ key: 'k', kind: 'form', params }, { result })).toThrow(
      /not valid: tags\.0/,
    );
  });
});

test('stopping early changes no verdict and no value', async () => {
  const small = z.number().max(5);
  const schemas: z.ZodType[] = [
    z.array(small).refine((all) => all.every((n) => n.toFixed())),
    z.array(small.catch(0)),
    z.array(small).catch([]),
    z.union([z.array(small), z.array(z.union([z.number(), z.string()]))]),
    z.array(z.number().refine(async (n) => n < 9)),
    z.array(z.unknown()).pipe(z.tuple([small], small)),
    z.intersection(z.array(small), z.array(z.int())),
    z.array(small.nullable().transform(String)).readonly(),
    z.json(),
  ];
  const entry = fc.oneof({ arbitrary: fc.nat(9), weight: 20 }, fc.constantFrom('a', null));
  const inputs = fc.array(entry, { maxLength: 60, size: 'max' });
  const agrees = fc.asyncProperty(fc.constantFrom(...schemas), inputs, async (schema, input) => {
    const [ours, zods]: any[] = [await check(schema, input), await schema.safeParseAsync(input)];
    expect([ours.ok, ours.value]).toEqual([zods.success, zods.data]);
  });
  await fc.assert(agrees, { seed: 1, numRuns: 400 });
});

test('a default that is computed is computed for each call', async () => {
  let next = 0;
  const schema = z.object({ id: z.number().default(() => ++next) });
  expect(await check(schema, {})).not.toEqual(await check(schema, {}));
});

test.each([
  { timeout: 3600 },
  { timeout: 300 },
  { retention: 604_800 },
  { rateLimit: { max: 5, per: 60 } },
])('%j is refused, since it looks like seconds', (options) => {
  expect(() => tool(options)).toThrow(/is milliseconds\. Write '\d+s'/);
});

test.each([{ timeout: 60_000, retention: 3_600_000 }, { timeout: '3600ms' }])(
  '%j is not',
  (options) => {
    expect(() => tool(options)).not.toThrow();
  },
);

import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { createClient } from '../../../src/client.js';
import { defineTool, rawResult, type ToolError } from '../../../src/index.js';
import { runTool } from '../../../src/testing.js';
import { describeTool } from '../../../src/tool/describe.js';
import { serve } from '../../client/serving.js';

const diagnostics = { kind: 'incomplete', outcome: 'failed', message: 'No.', nextStep: 'Look.' };
const result = { failures: ['a.txt'], diagnostics };

const failing = defineTool({
  name: 'failing',
  description: 'Fails, with or without more than its diagnostics.',
  inputSchema: z.object({ bare: z.boolean() }),
  run: ({ bare }) =>
    rawResult({ content: [], structuredContent: bare ? { diagnostics } : result, isError: true }),
});

const catching = defineTool({
  name: 'catching',
  description: 'Gives the errors of a call and a map.',
  resumable: true,
  run: async (_input, ctx) => ({
    called: await ctx
      .call('call', failing, { bare: false })
      .catch((error: ToolError) => error.result),
    mapped: await ctx.map('map', failing, [{ bare: false }, { bare: true }]),
  }),
});

const careless = defineTool({
  name: 'careless',
  description: "Does not catch its child's error.",
  outputSchema: z.strictObject({ failures: z.number() }),
  resumable: true,
  run: (_input, ctx) => ctx.call('call', failing, { bare: false }) as never,
});

let longhaul: Awaited<ReturnType<typeof serve>>;
beforeAll(async () => void (longhaul = await serve({ tools: [failing, catching, careless] })));
afterAll(() => longhaul.close());
const client = () => createClient({ url: longhaul.url, token: 'ada' });

test("ctx.call and ctx.map give a failed child's result", async () => {
  const error = { kind: 'incomplete', outcome: 'failed', message: 'No.' };
  const mapped = [
    { ok: false, error: { ...error, result } },
    { ok: false, error },
  ];
  expect(await client().call(catching, {})).toEqual({ called: result, mapped });
  expect((await runTool(catching, {})).output).toEqual({ called: result, mapped });
});

test("the client's error has the result, if that says more than the diagnostics", async () => {
  await expect(client().call(failing, { bare: false })).rejects.toMatchObject({
    diagnostics,
    result,
  });
  const task = await client().start(failing, { bare: true });
  await expect(task.result()).rejects.not.toHaveProperty('result');
});

test('a parent that does not catch the error keeps its fields, and fits its listed schema', async () => {
  await expect(client().call(careless, {})).rejects.toMatchObject({ result });
  expect((await runTool(careless, {})).result?.structuredContent).toEqual(result);
  const listed = z.fromJSONSchema(describeTool(careless, true).outputSchema as never);
  expect(listed.safeParse(result).success).toBe(true);
});

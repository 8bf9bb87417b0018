import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, type PrepareContext, rawResult, ToolError } from 'longhaul';
import { z } from 'zod';

// The tools that the conformance suite's scenarios call, written as a user's would be.

const description = 'A fixture of the conformance suite.';
const Confirmation = z.object({ confirm: z.boolean() });

const IMAGE = { type: 'image', data: 'iVBORw0KGgo=', mimeType: 'image/png' };
const AUDIO = { type: 'audio', data: 'UklGRg==', mimeType: 'audio/wav' };
const RESOURCE = {
  type: 'resource',
  resource: { uri: 'test://resource', mimeType: 'text/plain', text: 'Embedded.' },
};

function returning(name: string, ...content: { type: string; text?: string }[]) {
  return defineTool({ name, description, run: () => rawResult({ content }) });
}

function asking(name: string, properties: Record<string, object>) {
  return defineTool({
    name,
    description,
    inputSchema: z.object({ message: z.string().default('Fill in.') }),
    run: async ({ message }, ctx) =>
      JSON.stringify(await ctx.ask('form', { message, schema: { type: 'object', properties } })),
  });
}

function sampling(name: string) {
  return defineTool({
    name,
    description,
    inputSchema: z.object({ prompt: z.string().default('Say something.') }),
    async run({ prompt }, ctx) {
      const messages = [{ role: 'user' as const, content: { type: 'text', text: prompt } }];
      const reply = await ctx.sample('capital_question', { messages, maxTokens: 100 });
      return `LLM response: ${JSON.stringify(reply.content)}`;
    },
  });
}

async function askFirst(ctx: PrepareContext, key: string, shape: z.ZodRawShape) {
  return JSON.stringify(await ctx.ask(key, { message: `${key}?`, schema: z.object(shape) }));
}

function preparing(name: string, prepare: (ctx: PrepareContext) => Promise<string>, options = {}) {
  return defineTool({
    name,
    description,
    prepare: (_input, ctx) => prepare(ctx),
    run: (_input, ctx) => `state-ok ${ctx.prepared}`,
    ...options,
  });
}

export const taskTools = [
  defineTool({
    name: 'greet',
    description,
    taskSupport: 'forbidden',
    inputSchema: z.object({ name: z.string() }),
    run: ({ name }) => `Hello, ${name}!`,
  }),
  defineTool({
    name: 'slow_compute',
    description,
    inputSchema: z.object({ seconds: z.number(), label: z.string().optional() }),
    run: ({ seconds, label }, { signal }) =>
      sleep(seconds * 1000, `Computed ${label}.`, { signal }),
  }),
  defineTool({
    name: 'failing_job',
    description,
    taskSupport: 'required',
    async run() {
      await sleep(1000);
      throw new ToolError('The job failed, as it always does.');
    },
  }),
  defineTool({
    name: 'protocol_error_job',
    description,
    run: () => Promise.reject(new Error('Crash.')),
  }),
  defineTool({
    name: 'confirm_delete',
    description,
    resumable: true,
    inputSchema: z.object({ filename: z.string() }),
    async run({ filename }, ctx) {
      const answer = await ctx.ask('confirm', {
        message: `Delete ${filename}?`,
        schema: Confirmation,
      });
      return answer.action === 'accept' && answer.content.confirm
        ? `Deleted ${filename}.`
        : 'Kept.';
    },
  }),
  defineTool({
    name: 'multi_input',
    description,
    resumable: true,
    run: (_input, ctx) =>
      Promise.all([
        ctx.ask('name', { message: 'Name?', schema: z.object({ name: z.string() }) }),
        ctx.ask('confirm', { message: 'Sure?', schema: Confirmation }),
      ]),
  }),
  preparing('test_tool_with_task', (ctx) => askFirst(ctx, 'user_name', { name: z.string() }), {
    taskSupport: 'required',
  }),
];

const titled = (...values: string[]) =>
  values.map((value) => ({ const: value, title: `The ${value}` }));
const OPTIONS = { type: 'string', enum: ['option1', 'option2', 'option3'] };

export const callTools = [
  returning('test_simple_text', { type: 'text', text: 'Plain text.' }),
  returning('test_image_content', IMAGE),
  returning('test_audio_content', AUDIO),
  returning('test_embedded_resource', RESOURCE),
  returning('test_multiple_content_types', { type: 'text', text: 'Mixed.' }, IMAGE, RESOURCE),
  returning('test_logging_tool', { type: 'text', text: 'Nothing is logged to the client.' }),
  defineTool({
    name: 'test_error_handling',
    description,
    run: () => Promise.reject(new ToolError('No.')),
  }),
  defineTool({ name: 'test_reconnection', description, run: () => sleep(200, 'Done.') }),
  defineTool({
    name: 'test_tool_with_progress',
    description,
    async run(_input, ctx) {
      for (const done of [0, 50, 100]) {
        await sleep(50);
        ctx.progress(done, 100);
      }
      return 'Done.';
    },
  }),
  sampling('test_sampling'),
  sampling('test_missing_capability'),
  asking('test_elicitation', { username: { type: 'string' }, email: { type: 'string' } }),
  asking('test_streaming_elicitation', { value: { type: 'string' } }),
  asking('test_elicitation_sep1034_defaults', {
    name: { type: 'string', default: 'John Doe' },
    age: { type: 'integer', default: 30 },
    score: { type: 'number', default: 95.5 },
    status: { type: 'string', enum: ['active', 'inactive', 'pending'], default: 'active' },
    verified: { type: 'boolean', default: true },
  }),
  asking('test_elicitation_sep1330_enums', {
    untitledSingle: OPTIONS,
    titledSingle: { type: 'string', oneOf: titled('value1', 'value2') },
    legacyEnum: { type: 'string', enum: ['opt1', 'opt2'], enumNames: ['One', 'Two'] },
    untitledMulti: { type: 'array', items: OPTIONS },
    titledMulti: { type: 'array', items: { anyOf: titled('value1', 'value2') } },
  }),
  defineTool({
    name: 'routed',
    description,
    inputSchema: z.object({ region: z.string().meta({ 'x-mcp-header': 'Region' }) }),
    run: ({ region }) => region,
  }),
  defineTool({
    name: 'json_schema_2020_12_tool',
    description,
    inputSchema: z
      .strictObject({
        name: z.string().optional(),
        address: z
          .object({ street: z.string(), city: z.string() })
          .meta({ id: 'address', $anchor: 'addressDef' }),
        contactMethod: z.enum(['phone', 'email']),
        phone: z.string().optional(),
        email: z.string().optional(),
      })
      .meta({
        allOf: [{ anyOf: [{ required: ['phone'] }, { required: ['email'] }] }],
        if: { properties: { contactMethod: { const: 'phone' } }, required: ['contactMethod'] },
        // oxlint-disable-next-line unicorn/no-thenable -- a keyword of JSON Schema
        then: { required: ['phone'] },
        else: { required: ['email'] },
      }),
    run: () => 'Done.',
  }),
];

const ROUND_TRIP = 'test_input_required_result';

export const roundTripTools = [
  preparing(`${ROUND_TRIP}_elicitation`, (ctx) => askFirst(ctx, 'user_name', { name: z.string() })),
  preparing(`${ROUND_TRIP}_request_state`, (ctx) => askFirst(ctx, 'confirm', { ok: z.boolean() })),
  preparing(`${ROUND_TRIP}_tampered_state`, (ctx) => askFirst(ctx, 'confirm', { ok: z.boolean() })),
  preparing(
    `${ROUND_TRIP}_multi_round`,
    async (ctx) =>
      (await askFirst(ctx, 'step1', { name: z.string() })) +
      (await askFirst(ctx, 'step2', { color: z.string() })),
  ),
  sampling(`${ROUND_TRIP}_sampling`),
  sampling(`${ROUND_TRIP}_capabilities`),
];

import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { defineTool, rawResult, RetryLater, ToolError } from '../../src/index.js';
import { runTool, type ToolRun } from '../../src/testing.js';

const tool = (run: (ctx: any) => unknown, more: object = {}) =>
  defineTool({ name: 't', description: '', resumable: true, run: (_, ctx) => run(ctx), ...more });
const run = (work: (ctx: any) => unknown, more?: object) => runTool(tool(work, more), {});
const warnings = ({ logs }: ToolRun) =>
  logs.filter(({ level }) => level === 'warn').map(({ message }) => message);

const content = [{ type: 'text', text: 'No such month.' }];
const rows = { outputSchema: z.object({ rows: z.number().optional() }) };

describe('a failure that is returned', () => {
  test.each([
    ['an MCP result', { content, isError: true }, {}],
    ['an MCP result that the outputSchema would strip', { content, isError: true }, rows],
    ['a ToolError', new ToolError('No such month.'), rows],
  ])('as %s is a tool error', async (_, value, more) => {
    const { attempts, result } = await run(() => value, more);
    expect([attempts, result!.isError]).toEqual([['tool_error'], true]);
    expect(result!.content[0]!.text).toMatch(/^No such month\./);
  });

  test.each([
    [new RetryLater('1m'), 'postponed'],
    [new Error('Broken'), 'retried'],
  ])('as %s counts as thrown', async (error, ending) => {
    const { attempts } = await run((ctx) => (ctx.attempt === 1 ? error : 'done'));
    expect(attempts).toEqual([ending, 'succeeded']);
  });

  test('by prepare or cleanup counts as thrown', async () => {
    const refused = await run(() => 1, { prepare: () => new ToolError('No.') });
    expect(refused).toMatchObject({ outcome: 'tool_error', attempts: [] });
    expect((await run(() => 1, { cleanup: () => new Error('No.') })).cleanup).toBe('failed');
  });

  test('brings in nothing but text', async () => {
    const link = { type: 'resource_link', uri: 'file:///a' };
    const { result } = await run(() => ({ content: [link], isError: true, _meta: { a: 1 } }));
    const text = JSON.stringify(link);
    expect(result).toEqual({ content: [{ type: 'text', text }], isError: true });
  });
});

describe('data that looks like a result stays data', () => {
  const declared = { outputSchema: z.object({ content: z.any(), isError: z.boolean() }) };
  test.each([
    ['with a field of its own', { content, isError: true, id: 7 }, {}, 0],
    ['inside a field', { reply: { content, isError: true } }, {}, 0],
    ['if the outputSchema declares it', { content, isError: true }, declared, 0],
    ['with a warning, if it is no failure', { content }, {}, 1],
  ])('%s', async (_, value, more, warned) => {
    const ran = await run(() => value, more);
    expect(ran.output).toEqual(value);
    expect(warnings(ran)).toHaveLength(warned);
  });
});

describe('after the tool has run to its end', () => {
  test('numbers that JSON lacks are sent as strings', async () => {
    const { output } = await run(() => ({ inserted: 12n, mean: NaN, most: [-Infinity] }));
    expect(output).toEqual({ inserted: '12', mean: 'NaN', most: ['-Infinity'] });
  });

  const cycle: Record<string, unknown> = {};
  cycle.secret = cycle;
  const throwing = z.object({}).refine(() => JSON.parse('secret'));
  test.each([
    ['a mismatch', { rows: 'many' }, rows, /outputSchema: rows/],
    ['a NaN for a number', { rows: NaN }, rows, /outputSchema: rows/],
    ['a raw mismatch', rawResult({ content }), rows, /outputSchema/],
    ['a schema that throws', {}, { outputSchema: throwing }, /cannot be read/],
    ['a Map', { secret: new Map() }, {}, /"secret" has no JSON form/],
    ['a cycle', cycle, {}, /not JSON/],
    ['a Response', new Response('a'), {}, /the Response would lose its content/],
    ['an Error inside', { sent: 1, reason: new Error('Bounced') }, {}, /the Error in "reason"/],
    ['a wrong rawResult', rawResult({} as never), {}, /content array/],
  ])('%s is not retried, and the client is told that it ran', async (_, value, more, why) => {
    const { attempts, error } = await run(() => value, more);
    expect([attempts, String(error)]).toEqual([['failed'], expect.stringMatching(why)]);
    const { shown } = error as { shown: string };
    expect(shown).toMatch(/^The tool ran to its end, but /);
    expect(shown).not.toContain('secret');
  });
});

describe('a step', () => {
  class Account {
    id = 1;
    get balance() {
      return 2;
    }
  }
  class Row {
    id = 1;
    save() {}
  }

  test.each([
    [new Response('a'), 'the Response'],
    [{ reply: new Headers({ a: 'b' }) }, 'the Headers in "reply"'],
    [Object.assign(new Error('a'), { code: 1 }), 'the Error'],
    [/a/, 'the RegExp'],
    [new Uint8Array(2), 'the Uint8Array'],
    [new Account(), 'the Account'],
    [rawResult({ content }), 'the Object'],
  ])('whose value would lose its content fails the task (%#)', async (value, what) => {
    for (const work of [
      (ctx: any) => ctx.step('get', () => value).catch(() => 'caught'),
      (ctx: any) => ctx.checkpoint('get', z.unknown()).save(value),
      (ctx: any) => ctx.call('get', 't', { value: [value] }),
    ]) {
      const { attempts, error } = await run(work);
      expect([attempts, String(error)]).toEqual([['failed'], expect.stringContaining(what)]);
    }
  });

  test('whose value JSON keeps does not', async () => {
    const kept = [{}, Object.create(null), new Row(), new Date(), new URL('a:b'), Buffer.from('a')];
    const ran = await run((ctx) => ctx.step('get', () => kept));
    expect([ran.outcome, warnings(ran)]).toEqual(['succeeded', []]);
  });

  test('is not alone in that: prepare fails too', async () => {
    await expect(run(() => 1, { prepare: () => new Response('a') })).rejects.toThrow(
      /the Response/,
    );
  });
});

describe('RetryLater', () => {
  test('takes a date, and does not wait for one that has passed', () => {
    const before = Date.now();
    const { delay } = new RetryLater(new Date(before + 60_000));
    expect(delay).toBeLessThanOrEqual(60_000);
    expect(delay).toBeGreaterThanOrEqual(before + 60_000 - Date.now());
    expect(new RetryLater(new Date(0)).delay).toBe(0);
  });
});

test.each<[string, (ctx: any) => unknown]>([
  ['ctx.step needs a key and a function', (ctx) => ctx.step('x', Promise.reject(new Error()))],
  ['ctx.step needs a key and a function', (ctx) => ctx.step(() => 1).catch(() => 'caught')],
  ['ctx.step needs a key and a function', (ctx) => ctx.step(undefined, () => 1)],
  ['ctx.checkpoint needs a key and a schema', (ctx) => ctx.checkpoint('x')],
  ['ctx.checkpoint needs a key and a schema', (ctx) => ctx.checkpoint('x', 0)],
  [
    'asynchronous',
    (ctx) =>
      ctx
        .checkpoint(
          'x',
          z.any().refine(async () => true),
        )
        .save(1),
  ],
  ['ctx.ask needs a key and a question', (ctx) => ctx.ask({ message: 'Sure?' })],
  ['ctx.sample needs a key and a request', (ctx) => ctx.sample({ messages: [] })],
  ['RetryLater needs a duration', () => new RetryLater('soon')],
  ['RetryLater needs a duration', () => new RetryLater(new Date(NaN))],
  ['RetryLater needs a duration', () => new RetryLater(undefined as never)],
])('a wrong call is named with its line, and not retried: %s (%#)', async (mistake, work) => {
  const { attempts, error } = await run(work);
  expect(attempts).toEqual(['failed']);
  expect(String(error)).toContain(mistake);
  expect(String(error)).toMatch(/The call is at \S+results\.test\.ts:\d+\.$/);
});

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { payments, refundOrder } from '../../examples/approve-refund.js';
import { compressFile } from '../../examples/compress-file.js';
import { exportOrders } from '../../examples/export-orders.js';
import { transcodeVideo, transcoder } from '../../examples/transcode-video.js';
import { monthlySales, yearlySales } from '../../examples/yearly-sales.js';
import { defineTool, ToolError } from '../../src/index.js';
import { runTool } from '../../src/testing.js';
import { deploy } from '../support/deployment.js';
import { ROOT } from '../support/programs.js';
import { Wire2026 } from '../support/wire.js';

const EXAMPLES = join(ROOT, 'examples');
const month = { month: '2026-01' };
const video = { source: 'https://example.com/talk.mov' };

describe.concurrent('the examples', () => {
  test('export the same file however often their worker dies', async () => {
    const [calm, stormy] = await Promise.all([
      runTool(exportOrders, month),
      runTool(exportOrders, month, { crashAfter: ['count', 'page', { progress: 500 }, 11] }),
    ]);
    expect(String(calm.files[0]!.content).split('\n')).toHaveLength(1002);
    expect(stormy.attempts).toHaveLength(5);
    expect(stormy.output).toMatchObject({ rows: 1000, sha256: calm.output!.sha256 });
  });

  test('refund once, and only with approval', async () => {
    const ask = (approval: any, more = {}) =>
      runTool(refundOrder, { order: 'A' }, { answers: { approval }, ...more });
    expect((await ask('decline')).outcome).toBe('tool_error');
    expect((await ask({ approve: false })).outcome).toBe('tool_error');
    await expect(ask('cancel')).rejects.toThrow('which has keepOpen');
    expect(payments.refunds.size).toBe(0);
    expect((await ask({ approve: true }, { crashAfter: 'refund' })).output).toEqual({
      refund: 're_1',
      cents: 4200,
    });
    expect(payments.refunds.size).toBe(1);
  });

  test('compress a file under its own name', async () => {
    const run = await runTool(compressFile, (files) => files.write('a b.txt', 'text'));
    expect(run.output).toMatchObject({ name: 'a b.txt.gz' });
    expect(String(gunzipSync(run.files.at(-1)!.content))).toBe('text');
  });

  test('add up the months that they can, and name the others', async () => {
    const flaky = defineTool({
      name: monthlySales.name,
      description: '',
      inputSchema: z.object({ month: z.string() }),
      run: (input) => (input.month === '2026-02' ? new ToolError('Closed.') : { cents: 1 }),
    });
    const run = await runTool(
      yearlySales,
      { year: 2026 },
      { tools: [flaky], crashAfter: 'months' },
    );
    expect(run.output).toEqual({ cents: 11, missing: [{ month: '2026-02', reason: 'Closed.' }] });
  });

  test('all run on real workers', async () => {
    const modules = readdirSync(EXAMPLES).filter((name) => name.endsWith('.ts'));
    expect(modules).toEqual([
      'approve-refund.ts',
      'compress-file.ts',
      'count-primes.ts',
      'export-orders.ts',
      'transcode-video.ts',
      'yearly-sales.ts',
    ]);
    await using longhaul = await deploy({
      env: { LONGHAUL_TOOLS: modules.map((name) => join(EXAMPLES, name)).join() },
    });
    const client = new Wire2026(longhaul.url);
    const output = async (tool: string, args: object) =>
      (await client.run(tool, args)).result.structuredContent;

    expect(await output('count_primes', { below: 100_000 })).toEqual({ primes: 9592 });

    expect(await output('yearly_sales', { year: 2026 })).toEqual({ cents: 780_000, missing: [] });
    expect(await output('transcode_video', video)).toEqual({ url: `${video.source}.webm` });

    const csv = await (await fetch((await output('export_orders', month)).url)).text();
    const [{ file }] = (await client.call('list_files')).structuredContent.files;
    const compressed = await fetch((await output('compress_file', { file })).url);
    expect(String(gunzipSync(await compressed.arrayBuffer()))).toBe(csv);

    const taskId = await client.create('refund_order', { order: 'A-17' });
    expect((await client.asking(taskId)).statusMessage).toContain('Refund $42.00 for order A-17?');
    await client.answer(taskId, { approval: { approve: true } });
    expect((await client.ended(taskId)).result.structuredContent.cents).toBe(4200);
  });
});

test.each([
  [{ callbacks: { finished: { status: 'done', url: 'https://example.com/a' } } }, 'succeeded'],
  [{ callbacks: { finished: { status: 'failed', error: 'No codec.' } } }, 'tool_error'],
  [{}, 'tool_error'],
  [{ cancelAfter: 'job' }, 'cancelled'],
])('the webhook example submits one job, and leaves none: %j', async (options, outcome) => {
  const submit = vi.spyOn(transcoder, 'submit').mockResolvedValue();
  const cancel = vi.spyOn(transcoder, 'cancel');
  onTestFinished(() => void vi.restoreAllMocks());
  const run = await runTool(transcodeVideo, video, { crashAfter: 'finished', ...options });
  expect(run.outcome).toBe(outcome);
  expect(submit).toHaveBeenCalledOnce();
  expect(cancel.mock.calls).toEqual(outcome === 'succeeded' ? [] : [[submit.mock.calls[0]![0].id]]);
});

// A checkpointed export: a crash or a deploy costs one page, and the file has each row once.
//   longhaul start --tools examples/export-orders.ts
//   longhaul call export_orders month=2026-01
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool } from 'longhaul';
import { z } from 'zod';

const PAGE = 100;

/** Stands in for your database. Pages go by id, so that they do not shift as rows are added. */
const orders = {
  count: async (_month: string) => 1000,
  async after(month: string, lastId: number, signal: AbortSignal) {
    await sleep(20, undefined, { signal });
    const length = Math.min(PAGE, 1000 - lastId);
    return Array.from({ length }, (_, index) => ({ id: lastId + index + 1, month, cents: 1999 }));
  },
};

export const exportOrders = defineTool({
  name: 'export_orders',
  description: 'Export a month of orders as a CSV file.',
  inputSchema: z.object({ month: z.string().regex(/^\d{4}-\d{2}$/, 'write it as 2026-01') }),
  outputSchema: z.object({ rows: z.int(), url: z.string(), sha256: z.string() }),
  resumable: true,
  timeout: '6h',
  async run({ month }, ctx) {
    const total = await ctx.step('count', () => orders.count(month));

    // The place in the table and the state of the file are saved together, so they always agree.
    const saved = ctx.checkpoint(
      'page',
      z.object({ lastId: z.int(), rows: z.int(), mark: z.string() }),
    );
    const resumed = saved.value && (await ctx.files.resume(saved.value.mark));
    const draft = resumed ?? (await ctx.files.draft());
    let { lastId, rows } = (resumed && saved.value) ?? { lastId: 0, rows: 0 };
    if (!resumed) await draft.write('id,month,cents\n');

    for (;;) {
      const page = await orders.after(month, lastId, ctx.signal);
      if (page.length === 0) break;
      await draft.write(
        page.map((order) => `${order.id},${order.month},${order.cents}\n`).join(''),
      );
      lastId = page.at(-1)!.id;
      rows += page.length;
      ctx.progress(rows, total, 'Exporting');
      await saved.save({ lastId, rows, mark: await draft.sync() });
    }
    const { url, sha256 } = await draft.commit({ name: `orders-${month}.csv` });
    return { rows, url, sha256 };
  },
});

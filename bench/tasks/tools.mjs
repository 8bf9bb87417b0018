// Plain JavaScript, so that no compiler is loaded into the processes that are measured.
import { appendFileSync } from 'node:fs';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool } from 'longhaul';
import { z } from 'zod';

/** The system's monotonic clock, which all processes share, in milliseconds. */
const clock = () => Number(process.hrtime.bigint()) / 1e6;

export const tools = [
  defineTool({ name: 'noop', description: 'Does nothing.', run: () => 'ok' }),
  defineTool({ name: 'nap', description: 'Takes 50 ms.', run: () => sleep(50, 'ok') }),
  defineTool({
    name: 'exec',
    description: 'Runs a program.',
    inputSchema: z.object({ argv: z.array(z.string()), progress: z.string().optional() }),
    run: ({ argv, progress }, ctx) => ctx.exec(argv, { progress }),
  }),
  defineTool({
    name: 'sleeper',
    description: 'Sleeps for an hour.',
    resumable: true,
    timeout: '2h',
    run: (_input, ctx) => ctx.sleep('hour', '1h'),
  }),
  defineTool({
    name: 'fan_out',
    description: 'Maps a tool over empty inputs, and counts the children that succeed.',
    inputSchema: z.object({
      tool: z.string(),
      count: z.number(),
      concurrency: z.number().optional(),
    }),
    resumable: true,
    timeout: '2h',
    async run({ tool, count, concurrency }, ctx) {
      const inputs = Array.from({ length: count }, () => ({}));
      const results = await ctx.map('all', tool, inputs, { concurrency });
      return { succeeded: results.filter(({ ok }) => ok).length };
    },
  }),
  defineTool({
    name: 'timed',
    description: 'Says when it started and ended.',
    async run() {
      const startedAt = clock();
      await sleep(40);
      return { startedAt, endedAt: clock() };
    },
  }),
  defineTool({
    name: 'cancellable',
    description: 'Notes when its signal fires.',
    async run(_input, ctx) {
      ctx.progress(1);
      await once(ctx.signal, 'abort');
      appendFileSync(process.env.BENCH_ABORTS, `${clock()}\n`);
    },
  }),
];

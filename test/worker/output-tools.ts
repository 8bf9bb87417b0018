import { defineTool } from 'longhaul';
import { z } from 'zod';
import { passGate } from '../fixtures/scratch.js';

const printing = {
  description: 'Prints, floods, logs, and waits at gates.',
  inputSchema: z.object({ steps: z.array(z.record(z.string(), z.any())) }),
  resumable: true as const,
  async run({ steps }: { steps: Record<string, any>[] }, ctx: any) {
    for (const { print, flood = 0, log, gate, sleep, child } of steps) {
      if (print) ctx.output(print);
      for (let chunk = 0; chunk < flood; chunk++) ctx.output(`${'x'.repeat(63)}\n`.repeat(1024));
      if (log) ctx.log.info(log);
      if (gate) await passGate(`${ctx.taskId}-${gate}`, ctx.signal);
      if (sleep) await ctx.sleep('nap', sleep);
      if (child) await ctx.call('child', 'prints', { steps: child });
    }
    return 'done';
  },
};

export const prints = defineTool({ ...printing, name: 'prints' });
export const isolated = defineTool({ ...printing, name: 'isolated', isolate: import.meta.url });

import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool } from 'longhaul';
import { z } from 'zod';
import { scripted } from '../fixtures/tools.js';

export { scriptedTools } from '../fixtures/tools.js';

/** Children have tools of their own, so that the counters tell them from the clients' calls. */
export const childTools = [
  scripted('branch', { internal: true, resumable: true }),
  scripted('leaf', { internal: true }),
];

export const scheduled = scripted('scheduled');

/** The noisy owner's: see noisy.ts. */
export const noiseTools = [
  defineTool({
    name: 'noise',
    description: 'Works for ever, or maps over children that throw.',
    inputSchema: z.object({ text: z.string().optional(), children: z.number().optional() }),
    resumable: true,
    async run({ children }, ctx) {
      if (children) return void (await ctx.map('all', 'noise_child', Array(children).fill({})));
      const at = ctx.checkpoint('at', z.number());
      for (;;) {
        await at.save((at.value ?? 0) + 1);
        await sleep(1000, undefined, { signal: ctx.signal });
      }
    },
  }),
  defineTool({
    name: 'noise_child',
    description: 'Throws.',
    internal: true,
    run: () => Promise.reject(new Error('Noise.')),
  }),
];

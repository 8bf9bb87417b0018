import { defineTool, type ExecOptions } from 'longhaul';
import { z } from 'zod';

/** Runs a shell script, whose `$1` and so on are `args`. */
function shell(name: string, options: object = {}) {
  return defineTool({
    name,
    description: 'Runs a script.',
    inputSchema: z.looseObject({ script: z.string(), args: z.array(z.string()).default([]) }),
    run: ({ script, args, ...more }, ctx) =>
      ctx.exec(['sh', '-c', script, 'sh', ...args], more as ExecOptions),
    ...options,
  });
}

export const sh = shell('sh');
export const resumable = shell('resumable', { resumable: true });
export const hasty = shell('hasty', { timeout: '2s' });
export const isolated = shell('isolated', { isolate: import.meta.url });

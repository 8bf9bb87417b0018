import type { ToolContext } from './context.js';
import type { Tool } from './define-tool.js';

/** The same tool, with its calls of `ctx.progress` going to `progress` and not to the runner. */
export function divertProgress(tool: Tool, progress: ToolContext['progress']): Tool {
  return { ...tool, run: (input, ctx) => tool.run(input, { ...ctx, progress }) };
}

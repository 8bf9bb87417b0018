import { z } from 'zod';
import { STORED_FILE } from '../../src/files/file-schemas.js';
import { defineTool, type Tool } from '../../src/tool/define-tool.js';
import { withLocalFiles } from './arguments.js';
import type { Command } from './config.js';
import { argvOf } from './template.js';

const OUTPUT = z.object({
  exitCode: z.int(),
  output: z.string().describe('The end of what it printed.'),
  files: z.array(STORED_FILE.extend({ path: z.string().optional() })),
  result: z.unknown().optional().describe('What it wrote to result.json.'),
  log: STORED_FILE.optional().describe('All that it printed, if that is more than output.'),
});

export function commandTool({ name, template, inputSchema, stdin, exec, options }: Command): Tool {
  return defineTool({
    ...(options as { description: string }),
    name,
    inputSchema,
    outputSchema: OUTPUT,
    // Refuses a call before it becomes a task. The worker checks again, as its file may be newer.
    async prepare(given) {
      argvOf(template, (await withLocalFiles(template.input, given, () => '')).args);
    },
    async run(given, ctx) {
      const nameOf = async (file: string): Promise<string> => (await ctx.files.get(file)).name;
      const { args, inputs } = await withLocalFiles(template.input, given, nameOf);
      return ctx.exec(argvOf(template, args), {
        ...exec,
        inputs,
        stdin: stdin && `${JSON.stringify(args)}\n`,
      });
    },
  });
}

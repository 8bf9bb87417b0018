// A tool that runs a program: gzip, here in the place of ffmpeg or pg_dump.
//   longhaul start --tools examples/compress-file.ts
//   longhaul files put big.log
//   longhaul call compress_file file=<the id that it printed>
import { defineTool } from 'longhaul';
import { z } from 'zod';

export const compressFile = defineTool({
  name: 'compress_file',
  description: 'Compress one of your files with gzip.',
  inputSchema: z.object({ file: z.string(), level: z.int().min(1).max(9).default(6) }),
  // It has no checkpoint, but starting again from nothing does no harm.
  resumable: true,
  async run({ file, level }, ctx) {
    const { name } = await ctx.files.get(file);
    // There is no shell, and after "--" no name is an option. A cancel or a crash ends the program.
    const { files } = await ctx.exec(['gzip', '--force', `-${level}`, '--', name], {
      inputs: { [name]: file },
      outputs: ['*.gz'],
    });
    return files[0];
  },
});

// A tool that drives a child process: gzip, here in the place of ffmpeg or pg_dump.
//   longhaul start --tools examples/compress-file.ts
//   longhaul files put big.log
//   longhaul call compress_file file=<the id that it printed>
import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { defineTool } from 'longhaul';
import { z } from 'zod';

export const compressFile = defineTool({
  name: 'compress_file',
  description: 'Compress one of your files with gzip.',
  inputSchema: z.object({ file: z.string(), level: z.int().min(1).max(9).default(6) }),
  // It has no checkpoint, but starting again from nothing does no harm.
  resumable: true,
  async run({ file, level }, ctx) {
    const { name, size } = await ctx.files.get(file);
    const source = await ctx.files.read(file);
    const draft = await ctx.files.draft();

    // No shell, so no argument can become a command. The signal kills it on a cancel or a deploy.
    const gzip = spawn('gzip', [`-${level}`], { signal: ctx.signal });
    const exited = new Promise((resolve, reject) => gzip.on('close', resolve).on('error', reject));
    let read = 0;
    async function* counting(chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        ctx.progress((read += chunk.length), size, { unit: 'bytes' });
        yield chunk;
      }
    }

    try {
      const [code, complaint] = await Promise.all([
        exited,
        text(gzip.stderr),
        pipeline(source, counting, gzip.stdin),
        draft.write(gzip.stdout),
      ]);
      // The draft becomes a file only now, so a failure never leaves half of one.
      if (code === 0) return await draft.commit({ name: `${name}.gz` });
      throw new Error(`gzip exited with ${String(code)}: ${complaint}`);
    } finally {
      gzip.kill();
    }
  },
});

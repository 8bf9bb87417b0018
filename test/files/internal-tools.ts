import { text } from 'node:stream/consumers';
import { defineTool } from 'longhaul';
import { z } from 'zod';
import type { InternalFiles } from '../../src/files/files.js';

export { scriptedTools } from '../fixtures/tools.js';

function relay(name: string, isolate?: string) {
  return defineTool({
    name,
    description: 'Leaves half a file behind, or finishes the half that it is left.',
    inputSchema: z.object({}),
    isolate,
    async run(_input, ctx) {
      const files = ctx.files as InternalFiles;
      await files.confirm();
      const left = (await files.take(name)) as { mark: string } | undefined;
      if (!left) {
        const draft = await files.draft({ file: await files.idFor(name) });
        await draft.write('one ');
        await files.leave(name, { mark: await draft.sync() }, draft.file);
        return { left: draft.file };
      }
      const draft = (await files.resume(left.mark))!;
      await draft.write('two');
      const { file } = await draft.commit({ name });
      return {
        text: await text(await files.read(await files.idFor(name))),
        room: await files.room(),
        expiresAt: await files.expiresAt(file),
      };
    },
  });
}

export const relays = [relay('relay'), relay('isolated_relay', import.meta.url)];

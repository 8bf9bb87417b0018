import { defineTool } from 'longhaul';
import { isOpen, note } from '../fixtures/scratch.js';
import { scriptedTools } from '../fixtures/tools.js';

const blocking = defineTool({
  name: 'blocking',
  description: 'In its first attempt, blocks the event loop until its gate opens.',
  resumable: true,
  run(_input, ctx) {
    note(ctx, 'started');
    const nothing = new Int32Array(new SharedArrayBuffer(4));
    while (ctx.attempt === 1 && !isOpen(ctx.taskId)) Atomics.wait(nothing, 0, 0, 10);
    return `attempt ${ctx.attempt}`;
  },
});

const originals = [blocking, ...scriptedTools].filter(({ name }) =>
  ['once', 'resumable', 'hasty', 'blocking'].includes(name),
);

/** A copy of each tool in each lane's pool, less the one that TEST_WITHOUT names. */
export const laneTools = process.env
  .TEST_LANES!.split(',')
  .flatMap((pool) =>
    originals
      .filter(({ name }) => name !== process.env.TEST_WITHOUT)
      .map((tool) => ({ ...tool, name: `${pool}.${tool.name}`, pool })),
  );

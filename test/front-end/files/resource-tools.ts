import { defineTool, rawResult } from 'longhaul';
import { z } from 'zod';

const inputSchema = z.object({ data: z.looseObject({}), content: z.array(z.any()).default([]) });
const fixture = { description: 'A fixture.', inputSchema };

export const give = defineTool({
  ...fixture,
  name: 'give',
  run: ({ data, content }) => rawResult({ content, structuredContent: data }),
});

export const giveIsolated = defineTool({
  ...fixture,
  name: 'give_isolated',
  isolate: import.meta.url,
  run: ({ data }) => data,
});

export const refuse = defineTool({
  ...fixture,
  name: 'refuse',
  run: ({ data }) => rawResult({ content: [], structuredContent: data, isError: true }),
});

export const brief = defineTool({
  name: 'brief',
  description: 'Writes a file that soon expires.',
  retention: '1s',
  run: (_input, ctx) => ctx.files.write('brief.txt', 'soon gone'),
});

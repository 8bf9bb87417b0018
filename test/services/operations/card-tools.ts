import { defineTool } from 'longhaul';
import { z } from 'zod';
import { passGate } from '../../fixtures/scratch.js';

export const build = defineTool({
  name: 'build',
  title: 'Build the site',
  description: 'Prints its lines, and its last one when its gate opens.',
  inputSchema: z.object({ lines: z.array(z.string()) }),
  async run({ lines }, ctx) {
    for (const line of lines.slice(0, -1)) ctx.output(`${line}\n`);
    ctx.progress(3, 8, 'Rendering pages');
    await passGate(ctx.taskId, ctx.signal);
    ctx.output(`${lines.at(-1)}\n`);
    return 'Built.';
  },
});

const titled = (...titles: string[]) => titles.map((title) => ({ const: title[0], title }));

export const survey = defineTool({
  name: 'survey',
  title: 'Publish a release',
  description: 'Asks for a field of each kind, and returns the answer.',
  resumable: true,
  run: (_input, ctx) =>
    ctx.ask('all', {
      message: 'How should this release be published?',
      schema: {
        type: 'object',
        required: ['name', 'channel'],
        properties: {
          name: { type: 'string', minLength: 2, description: 'As the changelog shows it.' },
          contact: { type: 'string', format: 'email' },
          ends: { type: 'string', format: 'date-time' },
          day: { type: 'string', format: 'date' },
          at: { type: 'string', format: 'date-time', default: '2030-01-31T09:00:00Z' },
          copies: { type: 'integer', minimum: Number.MIN_SAFE_INTEGER, default: 2 },
          share: { type: 'number', title: 'Share of users' },
          channel: { type: 'string', enum: ['stable', 'beta'] },
          size: { type: 'string', oneOf: titled('Small', 'Large') },
          regions: { type: 'array', items: { anyOf: titled('Europe', 'Asia') } },
          tags: { type: 'array', items: { type: 'string' } },
          notify: { type: 'boolean', title: 'Notify subscribers', description: 'By email.' },
        },
      },
    }),
});

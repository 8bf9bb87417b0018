import { defineTool } from 'longhaul';

export const patient = defineTool({
  name: 'patient',
  description: 'Sleeps for a moment, and could for a month.',
  resumable: true,
  timeout: '30d',
  async run(_input, ctx) {
    await ctx.sleep('nap', '1s');
    return 'Woke up.';
  },
});

import { expect, test } from 'vitest';
import { z } from 'zod';
import { defineTool, RetryLater, type ToolContext } from '../../../src/index.js';
import { runTool } from '../../../src/worker/testing/run-tool.js';
import { transferTools } from '../../../workers/transfers.js';
import { bytes, KiB, sha256, startOrigin } from '../../support/origin.js';

const allowHosts = ['127.0.0.1'];
const [download, upload] = transferTools({ allowHosts }) as any[];

const running = (run: (ctx: ToolContext) => Promise<unknown>) =>
  defineTool({
    name: 'several',
    description: 'Runs transfers.',
    inputSchema: z.object({}),
    resumable: true,
    run: async (_input, ctx) => (await run(ctx), 'done'),
  });

test.each(['in turn', 'at once'])(
  'two downloads %s, with one ETag, each resume their own file',
  async (how) => {
    const contents = [bytes(10 * KiB, 0), bytes(10 * KiB, 1)];
    const origins = await Promise.all(
      contents.map((content) =>
        startOrigin((hit) =>
          hit.index === 1
            ? hit.reply(503, { 'retry-after': 1 })
            : hit.serve(content, { etag: '"same"', cutAfter: hit.index === 0 ? KiB : undefined }),
        ),
      ),
    );
    const tool = running(async (ctx) => {
      const get = ({ url }: { url: string }) => download.run({ url, connections: 1 }, ctx);
      if (how === 'in turn') for (const origin of origins) await get(origin);
      else
        for (const one of await Promise.allSettled(origins.map(get)))
          if ('reason' in one) throw one.reason;
    });
    const { outcome, files } = await runTool(tool, {});
    expect(outcome).toBe('succeeded');
    expect(files.map((file) => file.sha256).toSorted()).toEqual(contents.map(sha256).toSorted());
    for (const { hits } of origins) expect(hits[2]!.start).toBe(KiB);
  },
);

test('a download continues from a checkpoint of release 0.1', async () => {
  const content = bytes(10 * KiB);
  const origin = await startOrigin((hit) => hit.serve(content, { etag: '"a"' }));
  const tool = running(async (ctx) => {
    const saved = ctx.checkpoint('download', z.unknown());
    if (saved.value) return download.run({ url: origin.url, connections: 1 }, ctx);
    const draft = await ctx.files.draft({ size: content.length });
    await draft.write(content.subarray(0, KiB));
    const version = { size: content.length, etag: '"a"', strong: '"a"' };
    const rest = { name: 'a', version, joinable: true, openEnded: false };
    await saved.save({
      changes: 0,
      ranges: true,
      draft: { file: draft.file, mark: await draft.sync(), ...rest },
    });
    throw new RetryLater(1);
  });
  const { files } = await runTool(tool, {});
  expect([files[0]!.sha256, origin.hits[0]!.start]).toEqual([sha256(content), KiB]);
});

test('the cleanup of a download that an earlier release has finished keeps its file', async () => {
  const tool = running(async (ctx) => {
    const draft = await ctx.files.draft();
    await draft.write('whole');
    const rest = { mark: await draft.sync(), name: 'a', version: {}, joinable: true };
    const state = { changes: 0, ranges: true, draft: { file: draft.file, ...rest } };
    await ctx.checkpoint('download', z.unknown()).save(state);
    await draft.commit({ name: 'a' });
    await download.cleanup({ url: 'http://127.0.0.1/a' }, { ...ctx, outcome: 'succeeded' });
  });
  expect(await runTool(tool, {})).toMatchObject({ outcome: 'succeeded', files: [{ name: 'a' }] });
});

test('two uploads in one task each send their own file', async () => {
  const received: string[] = [];
  const { url } = await startOrigin(async (hit) => {
    received.push(`${hit.request.url} ${String(await hit.received())}`);
    hit.reply(200);
  });
  const tool = running(async (ctx) => {
    for (const name of ['a', 'b']) {
      const { file } = await ctx.files.write(name, name);
      await upload.run({ file, to: `${url}/${name}`, headers: { 'if-none-match': '*' } }, ctx);
    }
  });
  expect((await runTool(tool, {})).outcome).toBe('succeeded');
  expect(received).toEqual(['/a a', '/b b']);
});

test.each(['socks5://me:secret@127.0.0.1:1080', 'not a proxy'])(
  'the proxy %s fails only a transfer that would use it',
  async (httpsProxy) => {
    const { url } = await startOrigin((hit) => hit.serve(bytes(10)));
    const [behind] = transferTools({ allowHosts, httpsProxy }) as any[];
    expect((await runTool(behind, { url })).outcome).toBe('succeeded');
    const { result, attempts } = await runTool(behind, { url: url.replace('http', 'https') });
    expect(attempts).toHaveLength(1);
    expect(result!.structuredContent).toMatchObject({
      diagnostics: { kind: 'proxy_refused', nextStep: expect.stringContaining('HTTPS_PROXY') },
    });
    expect(JSON.stringify(result)).not.toContain('secret');
  },
);

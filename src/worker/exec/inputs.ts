import { createWriteStream } from 'node:fs';
import { lstat, mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { isId } from '../../base/id.js';
import { mayCall } from '../../tool/admit.js';
import type { ToolContext } from '../../tool/context.js';
import type { Tool } from '../../tool/define-tool.js';
import { isRetryLater, ToolError } from '../../tool/errors.js';
import { unwrapRawResult } from '../../tool/raw-result.js';

/** Changes whenever the file at the path is modified or replaced. */
export async function stampAt(path: string): Promise<string> {
  const { size, mtimeNs, ino } = await lstat(path, { bigint: true });
  return `${size} ${mtimeNs} ${ino}`;
}

/** Copies each input into the folder. Returns their stamps, by name. */
export async function stageInputs(
  folder: string,
  inputs: Record<string, string>,
  ctx: ToolContext<unknown>,
  download: Tool | undefined,
): Promise<Map<string, string>> {
  const stamps = new Map<string, string>();
  for (const [name, source] of Object.entries(inputs)) {
    const file = isId(source) ? source : await fetchFile(source, ctx, download);
    const [path, content] = [join(folder, name), await ctx.files.read(file)];
    await mkdir(dirname(path), { recursive: true });
    await pipeline(content, createWriteStream(path, { flags: 'wx' }), { signal: ctx.signal });
    stamps.set(join(name), await stampAt(path));
  }
  return stamps;
}

/** Downloads into the file store with the task's checkpoints, so that a later attempt can resume. */
async function fetchFile(url: string, ctx: ToolContext<unknown>, download?: Tool): Promise<string> {
  if (!download) {
    throw new ToolError(
      'This tool cannot fetch addresses, and takes only the ids of stored files.',
      {
        kind: 'invalid_arguments',
        nextStep: 'Store the file with download or create_upload, and pass its id.',
      },
    );
  }
  if (!mayCall(download, ctx.scopes)) {
    const message = `To fetch an address requires the scopes: ${download.scopes.join(' ')}.`;
    throw new ToolError(message, { kind: 'scope', nextStep: "Pass a stored file's id." });
  }
  for (;;) {
    try {
      const result = unwrapRawResult(await download.run({ url }, ctx as never))!;
      return result.structuredContent!.file as string;
    } catch (error) {
      // The calling tool may not be resumable, so `RetryLater` is waited out here.
      if (!isRetryLater(error)) throw error;
      await sleep(error.delay, undefined, { signal: ctx.signal });
    }
  }
}

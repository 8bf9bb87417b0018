import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { runTool } from '../../../src/worker/testing/run-tool.js';
import { type TransferOptions, transferTools } from '../../../workers/transfers.js';
import { temporaryDirectory } from '../../support/process.js';

/** The tools of a new worker, without Redis and without the waits between retries. Paths are under `root`. */
export function worker(options: TransferOptions = {}, remotes?: object) {
  const [root, own] = [temporaryDirectory(), temporaryDirectory()];
  if (remotes) writeFileSync(join(own, 'remotes.json'), JSON.stringify(remotes));
  const tools = transferTools({
    allowHosts: ['127.0.0.1'],
    transferRetries: 2,
    dataDir: own,
    uploadRoot: root,
    downloadRoot: root,
    remotes: remotes && join(own, 'remotes.json'),
    ...options,
  });
  /** Returns the structured result. */
  async function call(name: string, args: object, owner?: string): Promise<any> {
    const tool = tools.find((one) => one.name === name)!;
    const { result, error } = await runTool(tool, args as never, { tools, owner });
    if (!result) throw error;
    return result.structuredContent;
  }
  return { root, call, tools };
}

/** Matches a result that is a tool error of this kind, whose advice has these words. */
export function failed(kind: string, advice = '') {
  return { diagnostics: { kind, nextStep: expect.stringContaining(advice) } };
}

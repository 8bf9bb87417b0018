import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { findRedis } from '../../src/cli/redis/binary.js';
import { bytes, KiB, sha256, startOrigin } from '../support/origin.js';
import { gone } from '../support/process-tree.js';
import { isAlive } from '../support/process.js';
import { ROOT } from '../support/programs.js';
import type { Sandbox } from './sandbox.js';

const CONTENT = bytes(256 * KiB);
export const HASH = sha256(CONTENT);
export const REFUND_TOOL = join(ROOT, 'examples/approve-refund.ts');
export const SETTINGS = { LONGHAUL_INLINE_WAIT: '300ms', LONGHAUL_ALLOW_HOSTS: '127.0.0.1' };

/** A file whose download stops part-way, until `finish`. */
export async function slowFile() {
  let finish!: () => void;
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const origin = await startOrigin((hit) =>
    hit.serve(CONTENT, { holdAfter: KiB, until: finished }),
  );
  return { input: { url: `${origin.url}/data.bin` }, origin, finish };
}

/** Gives a `stdio` that a host launches its Redis and its settings. */
export async function prepareForStdio(sandbox: Sandbox) {
  const { command, env } = await findRedis();
  const libraries = `LD_LIBRARY_PATH=${env.LD_LIBRARY_PATH ?? ''}`;
  // The real PATH, since the command may be a bare name, which the sandbox's would lead back here.
  sandbox.addCommand('redis-server', 'env', `PATH=${env.PATH}`, libraries, command);
  const settings = Object.entries({ ...SETTINGS, LONGHAUL_WORKERS: '1' });
  sandbox.write('project/.env', settings.map((setting) => setting.join('=')).join('\n'));
}

/** Ends what `stdio` has started in the background, which would outlive a test that left a task live. */
export async function killSupervised({ home }: Sandbox) {
  const log = readFileSync(join(home, '.local/state/longhaul/supervisor.log'), 'utf8');
  const pids = [...new Set(log.match(/(?<="(pid|redisPid)":)\d+/g))].map(Number);
  const alive = pids.filter(isAlive);
  // Frozen first, or one of them might start another again.
  for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of alive) process.kill(pid, signal);
  await gone(...pids);
}

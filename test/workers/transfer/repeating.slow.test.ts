// A call that is made again goes on from the partial file of one that failed.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { bytes, type Hit, MiB, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN, onDisk } from './outcomes.js';
import { hashesIn, hashesOf, resultOf } from './sets.js';

const root = temporaryDirectory();
const CONTENT = bytes(3 * MiB);
let longhaul: Deployment;
let client: Wire2026;
let folders = 0;

beforeAll(async () => {
  longhaul = await deploy({
    env: { ...BUILT_IN, LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_TRANSFER_RETRIES: '0' },
  });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

describe.concurrent.each([
  ['download', 'the store'],
  ['download', 'a folder'],
  ['copy_files', 'the store'],
  ['copy_files', 'a folder'],
])('%s to %s', (tool, destination) => {
  /** Makes a call that gets one MiB, and ends as `ending` says. */
  async function interrupted(ending: string | number) {
    let answer = (hit: Hit): unknown =>
      hit.index > 0
        ? hit.reply(Number(ending))
        : hit.serve(CONTENT, typeof ending === 'number' ? { cutAfter: MiB } : { holdAfter: MiB });
    const origin = await startOrigin((hit) => answer(hit));
    const to = destination === 'a folder' ? join(root, `set${++folders}/`) : undefined;
    const args = { [tool === 'download' ? 'url' : 'from']: `${origin.url}/a`, to };
    const taskId = await client.create(tool, args);
    if (ending === 'cancel') {
      await client.until(
        taskId,
        ({ _meta: { 'longhaul/progress': progress } }) => (progress.bytes ?? progress).done === MiB,
      );
      await client.cancel(taskId);
    }
    await longhaul.reaches(taskId, 'done');

    /** Returns the first byte that is asked for of the rest. */
    async function repeat(content: Buffer) {
      const before = origin.hits.length;
      answer = (hit) => hit.serve(content);
      const task = await client.run(tool, args);
      const file =
        tool === 'download' ? task.result.structuredContent : (await resultOf(task)).lines[0];
      expect(file).toMatchObject({ sha256: sha256(content) });
      if (to) {
        await until(() => readdirSync(join(to, '.longhaul-copy')).join() === 'notes');
        expect(hashesIn(to)).toEqual(hashesOf({ a: content }));
      }
      return Math.max(...origin.hits.slice(before).map(({ start }) => start));
    }
    return { to, repeat };
  }

  test.each([503, 403, 401])('goes on after a %i', async (status) => {
    expect(await (await interrupted(status)).repeat(CONTENT)).toBe(MiB);
  });

  test('starts again if the source has changed since', async () => {
    const { repeat } = await interrupted(503);
    // It asks for the rest first, and so finds out.
    expect(await repeat(bytes(3 * MiB, 1))).toBe(MiB);
  });

  test.each(['cancel', 404])('keeps nothing after a %s', async (ending) => {
    const { to, repeat } = await interrupted(ending);
    if (to) await until(() => !existsSync(join(to, '.longhaul-copy')));
    expect(await repeat(CONTENT)).toBe(0);
  });
});

test('the store then holds the files that it lists, and no partial one', async () => {
  const { files } = (await client.call('list_files')).structuredContent;
  await expect
    .poll(
      () =>
        onDisk(longhaul)
          .filter((name) => !name.includes('/'))
          .toSorted(),
      { timeout: 20_000 },
    )
    .toEqual(files.map(({ file }: any) => file).toSorted());
});

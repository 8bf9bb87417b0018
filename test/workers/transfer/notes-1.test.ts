// Notes of format 1, as release 0.2 wrote them. test/services/upgrade runs that release itself.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { noteIn } from '../../../workers/transfer/backends/s3/metadata.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { type Origin, sha256, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { ROOT } from '../../support/programs.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN } from './outcomes.js';
import { fateOf } from './replacing.js';
import { holds, resultOf, writeTree } from './sets.js';

const { copies, notes } = JSON.parse(
  readFileSync(join(ROOT, 'test/fixtures/stored/notes-1.json'), 'utf8'),
) as { copies: any[]; notes: Record<string, string> };
const root = temporaryDirectory();
let longhaul: Deployment;
let origin: Origin;

beforeAll(async () => {
  origin = await startOrigin((hit) => {
    const [etag, content] = hit.request.url!.includes('changed') ? ['"2"', 'new'] : ['"1"', 'old'];
    return hit.request.headers['if-none-match'] === etag
      ? hit.reply(304)
      : hit.serve(Buffer.from(content), { etag });
  });
  writeTree(root, { 'remotes.json': JSON.stringify({ web: { url: `${origin.url}/` } }) });
  longhaul = await deploy({
    env: {
      ...BUILT_IN,
      LONGHAUL_DOWNLOAD_ROOT: root,
      LONGHAUL_REMOTES: join(root, 'remotes.json'),
    },
  });
});
afterAll(() => longhaul.close());

/** No program can choose a file's inode. With `inPlace`, a note gets its file's new inode and time, and no other change. */
function restore(to: string, inPlace: boolean) {
  const texts = { ...notes };
  for (const { path, content, mtimeNs, ino } of copies) {
    writeTree(to, { [path]: content });
    const now = statSync(join(to, path), { bigint: true });
    for (const name of inPlace ? Object.keys(texts) : [])
      texts[name] = texts[name]!.replace(` ${mtimeNs} ${ino}"`, ` ${now.mtimeNs} ${now.ino}"`);
  }
  writeTree(join(to, '.longhaul-copy/notes'), texts);
}

test.each([
  ['in place', 'replaced', 304],
  ['moved to another disk', 'conflict', 206],
])('in a folder that is %s, a copy that is out of date is: %s', async (how, fate, status) => {
  const to = join(root, how);
  restore(to, how === 'in place');
  writeTree(to, { 'edited é.txt': 'mine' });
  const files = copies.map(({ path }) => ({ url: `web:${path}`, path }));
  const { lines } = await resultOf(
    await new Wire2026(longhaul.url).run('copy_files', { files, to }),
  );
  expect(Object.fromEntries(lines.map((line: any) => [line.path, fateOf(line)]))).toEqual({
    'same.txt': 'skipped',
    'dir/changed.txt': fate,
    'edited é.txt': 'conflict',
  });
  const asked = origin.hits.findLast(({ request }) => request.url === '/same.txt')!;
  expect(asked.response.statusCode).toBe(status);
  await holds(to, {
    'same.txt': 'old',
    'dir/changed.txt': fate === 'replaced' ? 'new' : 'old',
    'edited é.txt': 'mine',
  });
});

test("an object's metadata shows it to be Longhaul's own, and what it was made from", () => {
  const [{ path, metadata }] = copies;
  expect(noteIn({ 'x-amz-meta-longhaul-copy': metadata['longhaul-copy'] }, `set/${path}`)).toEqual({
    task: expect.stringMatching(/^[\da-f]{32}$/),
    source: expect.stringMatching(/^[\da-f]{32}$/),
    version: '"1"',
    checksums: [`sha256:${sha256('old')}`],
  });
});

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { deployProcesses, type ProcessDeployment } from '../../support/deployment.js';
import { bytes, MiB, sha256, startOrigin } from '../../support/origin.js';
import { gone } from '../../support/process-tree.js';
import { ROOT } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { stored } from '../../workers/transfer/outcomes.js';

const ENV = {
  LONGHAUL_TOOLS: join(ROOT, 'test/worker/exec/tools.ts'),
  LONGHAUL_LOCK_DURATION: '3s',
  LONGHAUL_GRACE: '1s',
};
/** A script, a program and a helper that ignores SIGTERM. It notes their ids and its folder in `$1`. */
const FAMILY = `sleep 300 & one=$!; (trap "" TERM; sleep 300) & echo $$ $one $! "$PWD" >"$1.new"; mv "$1.new" "$1"; wait`;

type Harm = (longhaul: ProcessDeployment, client: Wire2026, taskId: string) => unknown;
const kill: Harm = ({ workers }) => workers[0]!.kill();

describe('a command, all that it has started, and its folder are gone', () => {
  test.each<[string, string, Harm, string]>([
    ['a cancel', 'sh', (_, client, taskId) => client.cancel(taskId), 'cancelled'],
    ['a timeout', 'hasty', () => {}, 'timed_out'],
    ['a stop', 'sh', ({ workers }) => workers[0]!.stop(), 'interrupted'],
    ['kill -9', 'sh', kill, 'interrupted'],
    ["kill -9 of an isolated tool's worker", 'isolated', kill, 'interrupted'],
  ])('after %s', async (_, tool, harm, outcome) => {
    await using longhaul = await deployProcesses({ env: ENV });
    const [client, note] = [new Wire2026(longhaul.url), join(longhaul.directory, 'family')];
    const taskId = await client.create(tool, { script: FAMILY, args: [note] });
    const words = (await until(() => readFileSync(note, 'utf8'))).trim().split(' ');
    await harm(longhaul, client, taskId);
    await gone(...words.slice(0, 3));
    await until(() => !existsSync(words[3]!), 'the folder to go');
    expect((await longhaul.reaches(taskId, 'done')).outcome).toBe(outcome);
  });
});

test('a command is gone even if its worker dies at the moment of starting it', async () => {
  const hook = `--import=${join(import.meta.dirname, 'die-at-spawn.mjs')}`;
  await using longhaul = await deployProcesses({ env: ENV, workers: 0 });
  await longhaul.addWorker({ NODE_OPTIONS: hook });
  const note = join(longhaul.directory, 'family');
  await new Wire2026(longhaul.url).create('sh', { script: FAMILY, args: [note] });
  const words = (await until(() => readFileSync(note, 'utf8'))).trim().split(' ');
  expect(words.slice(0, 3).join()).toMatch(/^\d+,\d+,\d+$/);
  await gone(...words.slice(0, 3));
});

test('a resumable command runs again in a fresh folder, and its input is fetched once', async () => {
  await using longhaul = await deployProcesses({ env: ENV });
  const [client, note] = [new Wire2026(longhaul.url), join(longhaul.directory, 'ran')];
  const content = bytes(3 * MiB);
  const origin = await startOrigin((hit) => hit.serve(content));
  const taskId = await client.create('resumable', {
    script: '[ -e "$1" ] || { touch left "$1"; sleep 300; }; ls; cp in.bin out.bin',
    args: [note],
    inputs: { 'in.bin': `${origin.url}/a.bin` },
    outputs: ['out.bin'],
  });
  await until(() => existsSync(note));
  await Promise.all([longhaul.workers[0]!.kill(), longhaul.addWorker()]);
  const { output, files } = (await client.ended(taskId)).result.structuredContent;
  expect([output, files[0].sha256, origin.hits.length]).toEqual(['in.bin\n', sha256(content), 1]);
});

test("inputs keep to the caller's files and to the guards, and outputs and logs to the quota", async () => {
  const limits = {
    LONGHAUL_TOKENS: 'ada:ada,bob:bob',
    LONGHAUL_ALLOW_HOSTS: '',
    LONGHAUL_MAX_FILE_BYTES_PER_OWNER: '1MiB',
  };
  await using longhaul = await deployProcesses({ env: { ...ENV, ...limits } });
  const [ada, bob] = ['ada', 'bob'].map((token) => new Wire2026(longhaul.url, { token }));
  const run = async (args: object) =>
    (await ada!.run('sh', { script: 'true', ...args })).result.structuredContent;
  const origin = await startOrigin((hit) => hit.reply(200));

  expect((await run({ inputs: { a: await stored(bob!, 'his') } })).diagnostics.kind).toBe(
    'not_found',
  );
  expect((await run({ inputs: { a: origin.url } })).diagnostics.kind).toBe('blocked_address');
  expect((await run({ inputs: { a: '/etc/passwd' } })).diagnostics.kind).toBe('invalid_url');
  expect(
    (await run({ script: 'echo 1 >a; head -c 2000000 /dev/zero >b', outputs: ['*'] })).diagnostics,
  ).toMatchObject({ kind: 'quota_exceeded', message: expect.stringContaining('"b"') });
  expect(await run({ script: 'seq 1000000' })).toEqual({
    exitCode: 0,
    files: [],
    output: expect.stringMatching(/1000000\n$/),
  });
  expect([origin.hits, (await ada!.call('list_files')).structuredContent.files]).toEqual([[], []]);
});

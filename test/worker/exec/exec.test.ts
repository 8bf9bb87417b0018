import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, type ExecResult, type Files, RetryLater } from 'longhaul';
import { type RunOptions, runTool } from 'longhaul/testing';
import { describe, expect, test, vi } from 'vitest';
import { builtIn } from '../../../src/tool/define-tool.js';
import { makeFolder, removeStaleFolders } from '../../../src/worker/exec/work-folder.js';
import { gone } from '../../support/process-tree.js';
import { temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { sh } from './tools.js';

async function run(script: string, more: object = {}) {
  const ran = await runTool(sh, { script, ...more });
  return { ...ran, got: ran.result?.structuredContent as any };
}
const using = (work: (ctx: any) => unknown, options?: RunOptions) =>
  runTool(
    defineTool({ name: 'using', description: 'Uses it.', run: (_, ctx) => work(ctx) }),
    {},
    options,
  );

describe.concurrent('ctx.exec', () => {
  test('gives both streams in the order printed, and removes its folder', async () => {
    const { got } = await run(
      'pwd; echo a >&2; echo b; echo c >/dev/stderr; printf d >/dev/stdout',
    );
    const [folder, ...lines] = got.output.split('\n');
    expect({ ...got, output: lines.join() }).toEqual({
      exitCode: 0,
      output: 'a,b,c,d,',
      files: [],
    });
    expect(existsSync(folder)).toBe(false);
  });

  test('passes each argument as one word, and refuses a NUL', async () => {
    const args = ['; rm -rf ~', '$(id)', 'a\nb', '', '*'];
    expect((await run('printf "<%s>" "$@"', { args })).got.output).toBe(`<${args.join('><')}>\n`);
    expect((await run('true', { args: ['a\0'] })).got.diagnostics.kind).toBe('invalid_arguments');
  });

  test("has nothing of the worker's environment, no terminal, and the input that it is given", async ({
    onTestFinished,
  }) => {
    vi.stubEnv('DATABASE_PASSWORD', 'secret').stubEnv('LONGHAUL_NOTE', 'ours');
    vi.stubEnv('NO_PROXY', '*');
    onTestFinished(() => void vi.unstubAllEnvs());
    const { got } = await run('env | cut -d= -f1; cat; cat /dev/tty 2>/dev/null || :', {
      env: { MINE: '1' },
    });
    const names = got.output.trim().split('\n');
    expect(names).toEqual(expect.arrayContaining(['MINE', 'PATH']));
    expect(names).not.toContain('DATABASE_PASSWORD');
    expect(names).toContain('NO_PROXY');
    expect(names.filter((name: string) => name.startsWith('LONGHAUL_'))).toEqual([]);
    expect((await run('cat /dev/stdin', { stdin: 'given' })).got.output).toBe('given\n');
    expect((await run('true', { stdin: 'x'.repeat(1e6) })).outcome).toBe('succeeded');
  });

  test.each([
    ['echo why; exit 3', {}, 3, /^sh exited with code 3\. Its output ends:\nwhy$/],
    ['exit 0', { successCodes: [1] }, 0, /code 0/],
    ['kill -9 $$', {}, 137, /killed by SIGKILL, as happens when memory runs out/],
    ['kill -SEGV $$', { successCodes: [139] }, 139, /killed by SIGSEGV\.$/],
  ])('fails for %s, with what it has made', async (script, more, exitCode, message) => {
    const { got } = await run(`echo 1 >a.txt; ${script}`, { outputs: ['a.txt', 'b.txt'], ...more });
    expect(got).toMatchObject({
      exitCode,
      files: [{ name: 'a.txt' }],
      diagnostics: { kind: 'command_failed', message: expect.stringMatching(message) },
    });
  });

  test('says that a program is not installed, and what is wrong with a call', async () => {
    const { result } = await using((ctx) => ctx.exec(['no-such-program']));
    expect(result!.structuredContent!.diagnostics).toMatchObject({ kind: 'not_installed' });
    for (const options of [
      { outputs: ['../x'] },
      { inputs: { '/x': 'a' } },
      { progress: '\\d+' },
      { output: [] },
    ])
      expect(String((await using((ctx) => ctx.exec(['true'], options))).error)).toContain(
        "ctx.exec's",
      );
  });

  test('stores what its outputs match, but no link and no unchanged input', async () => {
    const script =
      'mkdir -p d/e; cp in.csv b.csv; echo 1 | tee d/e/f.txt d/deep.csv >g.bin; ln -s /etc/passwd l.csv; ln -s /etc d/etc';
    const ran = await runTool(sh, async (files: Files) => ({
      script,
      inputs: { 'in.csv': (await files.write('-y', 'a,b')).file },
      outputs: ['*.csv', 'd/**/*.txt', 'none*', './g.bin'],
    }));
    const { files } = ran.output as ExecResult;
    expect(files.map(({ name, path }) => path ?? name)).toEqual(['b.csv', 'd/e/f.txt', 'g.bin']);
    expect(String(ran.files.find(({ name }) => name === 'b.csv')!.content)).toBe('a,b');
    expect((await run('mkdir d; : >d/a', { outputs: ['d/'] })).got.files).toMatchObject([
      { path: 'd/a' },
    ]);
  });

  test.each([
    ['true', ['out.mp4'], 'missing_output', '"out.mp4" was not written'],
    ['ln -s /etc/passwd out', ['out'], 'missing_output', '"out" is a link'],
    ['ln -s /etc d', ['d/passwd'], 'missing_output', '"d/passwd" was not written'],
    ['mkfifo out', ['out'], 'missing_output', '"out" is a link or a device'],
    ['touch $(seq 1001)', ['*'], 'too_many_files', 'more than 1000'],
    ['echo "{" >result.json', [], 'bad_result', 'result.json'],
    ['echo [812345678901234567] >result.json', [], 'bad_result', '2^53'],
  ])('fails after %s', async (script, outputs, kind, text) => {
    const { got, files } = await run(script, { outputs });
    expect(got.diagnostics).toMatchObject({ kind, message: expect.stringContaining(text) });
    expect(files).toEqual([]);
  });

  test('fails if its folder cannot be listed, and does not just find no outputs', async () => {
    const { outcome, error } = await run('d=$PWD; cd ..; rmdir "$d"; ln -s "$d" "$d"', {
      outputs: ['*'],
    });
    expect([outcome, error]).toMatchObject(['failed', { code: 'ELOOP' }]);
    expect((await run('mkdir d; chmod 0 d', { outputs: ['*'] })).outcome).toBe('succeeded');
  });

  test('gives result.json, and all of a long output as a file', async () => {
    const { got, files, progress } = await run(
      'printf \'\\357\\273\\277{"a":1}\' >result.json; seq 5000',
      { progress: '^(?<done>\\d+)$' },
    );
    expect(got).toMatchObject({
      result: { a: 1 },
      output: expect.stringMatching(/^\d{4}\n[^]*\n5000\n$/),
      log: { name: 'output.log' },
    });
    expect(String(files[0]!.content).split('\n')).toHaveLength(5001);
    expect(progress.at(-1)).toEqual({ done: 5000 });
  });

  test.each([
    ['leaves a child that holds its output open', 'sleep 300 & echo $!'],
    ['leaves one that ignores SIGTERM', 'trap "" TERM; sleep 300 & echo $!'],
  ])('ends a program that %s', async (_, script) => {
    const { got } = await run(script);
    await gone(got.output.trim());
    expect(got.exitCode).toBe(0);
  });

  test('ends a program that its tool has not waited for', async () => {
    const note = join(temporaryDirectory(), 'pid');
    const { outcome } = await using((ctx) => {
      void ctx.exec(['sh', '-c', 'echo $$ >"$0.new"; mv "$0.new" "$0"; sleep 300', note]);
      return until(() => existsSync(note));
    });
    await gone(readFileSync(note, 'utf8').trim());
    expect(outcome).toBe('succeeded');
  });

  test.each<[string, (signal: AbortSignal) => Promise<unknown>]>([
    ['is being fetched', (signal) => sleep(3_600_000, undefined, { signal })],
    ['is to be tried again later', () => Promise.reject(new RetryLater('1h'))],
  ])('gives up an input that %s, once its tool has returned', async (_, fetch) => {
    let fetching = false;
    const download = defineTool({
      name: 'download',
      description: 'Never gets the file.',
      run(_input, ctx) {
        fetching = true;
        return fetch(ctx.signal);
      },
    });
    const { outcome } = await using(
      (ctx) => {
        void ctx.exec(['true'], { inputs: { a: 'https://files.invalid/a' } });
        return until(() => fetching);
      },
      { tools: [builtIn(download)] },
    );
    expect(outcome).toBe('succeeded');
  });

  test("a worker's start removes the folders of dead processes, and no others", async () => {
    const own = dirname(await makeFolder());
    const [dead, live] = [2 ** 22 + 1, process.ppid].map((pid) =>
      own.replace(`-${process.pid}-`, `-${pid}-`),
    );
    for (const folder of [dead!, live!]) mkdirSync(join(folder, 'left'), { recursive: true });
    await removeStaleFolders();
    expect([dead!, live!, own].map(existsSync)).toEqual([false, true, true]);
    rmSync(live!, { recursive: true });
  });
});

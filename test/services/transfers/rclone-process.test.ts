// rclone's process: that it is there, starts again, and ends with its worker.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { deploy, deployProcesses } from '../../support/deployment.js';
import { bytes, MiB } from '../../support/origin.js';
import { gone } from '../../support/process-tree.js';
import { Process, runCli, temporaryDirectory } from '../../support/process.js';
import { ROOT } from '../../support/programs.js';
import { PATH_WITH_RCLONE, startSshd } from '../../support/rclone-servers.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN } from '../../workers/transfer/outcomes.js';
import { hashesIn, holds, resultOf, writeTree } from '../../workers/transfer/sets.js';

let keys: object;
beforeAll(async () => {
  vi.stubEnv('PATH', PATH_WITH_RCLONE);
  ({ keys } = await startSshd());
});

function setUp(more = {}) {
  const [served, root] = [temporaryDirectory(), temporaryDirectory()];
  const remotes = join(temporaryDirectory(), 'remotes.json');
  writeFileSync(
    remotes,
    JSON.stringify({ far: { rclone: { ...keys, ...more }, path: served, write: true } }),
  );
  const env = {
    ...BUILT_IN,
    LONGHAUL_REMOTES: remotes,
    LONGHAUL_UPLOAD_ROOT: root,
    LONGHAUL_DOWNLOAD_ROOT: root,
  };
  return { served, root, remotes, env };
}

function rcloneOf(parent: number) {
  const line = execFileSync('ps', ['-ww', '-o', 'pid=,args=', '--ppid', String(parent)], {
    encoding: 'utf8',
  });
  const [args = '', pid, socket = ''] = /(\d+) rclone rcd .*?unix:\/\/(\S+).*/.exec(line) ?? [];
  return { pid: Number(pid), args, socket };
}

test('it is started again if it dies in mid-copy, and does not outlive a kill -9', async () => {
  const { served, root, env } = setUp({ pass: '${VENDOR}' });
  const tree = { large: bytes(6 * MiB) };
  writeTree(served, tree);
  const limited = { ...env, VENDOR: 's3cret', LONGHAUL_MAX_BANDWIDTH: '6MiB' };
  await using longhaul = await deployProcesses({ env: limited });
  const [client, worker] = [new Wire2026(longhaul.url), longhaul.workers[0]!];
  for (const [from, to, folder] of [
    ['far:', 'out', join(root, 'out')],
    ['out', 'far:back', join(served, 'back')],
  ] as const) {
    const copying = client.run('copy_files', { from, to });
    const begun = () =>
      Object.keys(hashesIn(folder)).some((path) => statSync(join(folder, path)).size > 0);
    await until(() => existsSync(folder) && begun());
    const first = rcloneOf(worker.pid);
    process.kill(first.pid, 'SIGKILL');
    expect(await resultOf(await copying)).toMatchObject({ copied: 1 });
    await holds(folder, tree);
    expect(rcloneOf(worker.pid).pid).not.toBe(first.pid);
  }

  const { pid, args, socket } = rcloneOf(worker.pid);
  expect(args + worker.stderr).not.toContain('s3cret');
  expect(readFileSync(`/proc/${pid}/environ`, 'utf8')).not.toMatch(/(^|\0)(LONGHAUL_|VENDOR)/);
  expect(statSync(dirname(dirname(socket))).mode & 0o77).toBe(0);
  await worker.kill('SIGKILL');
  await gone(pid);
  await until(() => !existsSync(socket));
});

test('it ends when an embedded worker is closed', async () => {
  const { served, env } = setUp();
  writeTree(served, { a: 'a' });
  await using longhaul = await deploy({ env });
  await new Wire2026(longhaul.url).run('download', { url: 'far:a' });
  const { pid, socket } = rcloneOf(process.pid);
  expect(existsSync(socket)).toBe(true);
  await longhaul.workers[0]!.stop();
  await gone(pid);
  expect(existsSync(socket)).toBe(false);
});

test('it keeps no process alive, and takes a temporary folder of any length', async () => {
  const { served, remotes } = setUp();
  writeTree(served, { a: 'a' });
  const TMPDIR = join(temporaryDirectory(), 'long'.repeat(30));
  mkdirSync(TMPDIR);
  const script = `
    import { runTool } from '${ROOT}/dist/src/worker/testing/run-tool.js';
    import { transferTools } from '${ROOT}/dist/workers/transfers.js';
    const [download] = transferTools({ remotes: '${remotes}' });
    console.log((await runTool(download, { url: 'far:a' })).result.structuredContent.size);`;
  const env = { TMPDIR, PATH: PATH_WITH_RCLONE };
  const child = new Process(process.execPath, ['--input-type=module', '-e', script], { env });
  expect([await child.closed, child.stdout, child.stderr]).toEqual([0, '1\n', '']);
});

test('a worker does not start if rclone is missing or old, or a key is mistyped; a front end does', async () => {
  const [none, old] = [temporaryDirectory(), temporaryDirectory()];
  writeFileSync(join(old, 'rclone'), '#!/bin/sh\necho rclone v1.60.1-DEV', { mode: 0o755 });
  const { env } = setUp();
  await using longhaul = await deploy({ workers: 0, env });
  await longhaul.spawnFrontEnd({ PATH: none });
  for (const [more, problem] of [
    [{ PATH: none }, 'rclone is not installed'],
    [{ PATH: old }, 'rclone 1.60 is too old'],
    [setUp({ password: 's3cret' }).env, 'the key "password"'],
  ] as const) {
    const options = { env: { ...longhaul.env, ...more } };
    const [worker, doctor] = await Promise.all([
      runCli(['worker'], options),
      runCli(['doctor'], options),
    ]);
    expect(worker.code).not.toBe(0);
    for (const { stdout, stderr } of [worker, doctor]) {
      expect((stdout + stderr).replaceAll('\\"', '"')).toContain(problem);
      expect(stdout + stderr).not.toContain('s3cret');
    }
  }
});

import { execFileSync } from 'node:child_process';
import { appendFileSync, closeSync, existsSync, openSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { FIXTURE_TOOLS } from '../../support/deployment.js';
import { longhaul, runCli, temporaryDirectory } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';

function smallDisk() {
  const path = temporaryDirectory();
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=64m', 'tmpfs', path]);
  onTestFinished(() => void execFileSync('umount', ['--lazy', path]));
  return path;
}

function fill(path: string) {
  expect(() => appendFileSync(path, Buffer.alloc(65 * 1024 * 1024))).toThrow(/ENOSPC/);
}

test('the private Redis lives through a full disk, and files can be purged without it', async () => {
  const disk = smallDisk();
  const env = { LONGHAUL_DATA_DIR: disk, TEST_SCRATCH: temporaryDirectory() };
  const flags = ['--port', '0', '--admin-port', '0', '--workers', '1', '--tools', FIXTURE_TOOLS];
  const start = async () => {
    const supervisor = longhaul(['start', '--no-auth', ...flags], { env });
    onTestFinished(async () => void (await supervisor.stop()));
    await until(() => supervisor.stdout.includes('Ctrl-C') || !supervisor.alive);
    expect(supervisor.stdout, supervisor.stderr).toContain('Longhaul is ready');
    const client = new Wire2026(/MCP +(\S+)/.exec(supervisor.stdout)![1]!);
    const run = async (steps: object[] = []) =>
      client.ended(await until(() => client.create('resumable', { steps })));
    const deaths = () => supervisor.logs.filter(({ msg }) => /Redis died/.test(msg)).length;
    return Object.assign(supervisor, { client, run, deaths });
  };

  // A restart on a full disk comes up.
  const first = await start();
  const { taskId } = await first.run([{ write: ['a.txt', 'text'] }]);
  await first.stop();
  const store = join(disk, 'files/longhaul');
  const [file] = readdirSync(store);
  fill(join(disk, 'other'));
  const second = await start();
  expect((await second.run()).status).toBe('completed');

  // With the reserve spent too, Redis waits, and is not started in vain.
  fill(join(disk, 'other'));
  await second.logged(/is full, so the private Redis cannot run.*files purge/);
  expect(second.deaths()).toBe(1);
  rmSync(join(disk, 'other'));
  expect((await second.run()).status).toBe('completed');

  // The reserve comes back, and sees Redis through the next time.
  await until(() => existsSync(join(disk, 'redis/reserve')));
  const hog = join(store, file!, 'draft');
  fill(hog);
  await until(() => second.deaths() === 2);
  expect((await second.run()).status).toBe('completed');
  await second.stop();

  fill(hog);
  const refused = await runCli(['start', ...flags], { env });
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringMatching(/^.*files purge.*\n$/)]);
  expect((await runCli(['files', 'purge'], { env })).stdout).toContain(file);
  expect(existsSync(hog)).toBe(true);
  expect((await runCli(['files', 'purge', file!], { env })).stdout).toMatch(/^Freed 6\d/);
  expect((await (await start()).client.get(taskId)).status).toBe('completed');
});

test('a process whose log is on a full disk goes on', () => {
  const disk = smallDisk();
  const log = openSync(join(disk, 'log'), 'a');
  fill(join(disk, 'other'));
  const logger = new URL('../../../dist/src/base/log/logger.js', import.meta.url);
  const program = `const log = (await import('${logger.href}')).createLog('test', 'info');
    log.info('one'); setImmediate(() => (log.info('two'), setImmediate(console.log, 'alive')));`;
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', program], {
    stdio: ['ignore', 'pipe', log],
  });
  closeSync(log);
  expect(String(output)).toBe('alive\n');
});

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createLog } from '../../src/base/log/logger.js';
import { Faults } from '../../src/process/faults.js';
import { Periodic } from '../../src/process/periodic.js';
import { runCommand } from '../support/command.js';
import { Deployment, type Worker } from '../support/deployment.js';
import { ROOT } from '../support/programs.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';

const DOCUMENTED = /^ACL SETUSER tasks on >PASSWORD (.*)$/m
  .exec(readFileSync(join(ROOT, 'docs/operations.md'), 'utf8'))![1]!
  .split(' ');
const QUEUES = '~{longhaul:*';
const CHANNELS = '&{longhaul}:*';

/** A deployment, not yet started, whose user has the documented rights but for one. */
async function restricted(without?: string) {
  const redis = await startRedis({ tcp: true });
  const allow = (...rules: string[]) => redis.client.acl('SETUSER', 'tasks', ...rules);
  await allow('on', '>secret', ...DOCUMENTED.filter((rule) => rule !== without));
  const env = { REDIS_URL: redis.url.replace('//', '//tasks:secret@') };
  return Object.assign(new Deployment(redis, env), { allow });
}

async function readiness({ adminUrl }: Worker) {
  const response = await fetch(`${adminUrl}/readyz`);
  return `${response.status} ${await response.text()}`;
}
const becomes = (process: Worker, state: RegExp) =>
  until(async () => state.test(await readiness(process)), `readiness to be ${state}`);
const errorsOf = ({ logs }: Worker) =>
  logs.filter(({ level }) => level === 'error').map(({ msg }) => msg);

describe.concurrent('an error of Redis that is no outage', () => {
  test("without the queues' keys: logged once, not ready, in doctor, and over when mended", async () => {
    await using longhaul = await restricted(QUEUES);
    const doctor = () => runCommand(['doctor'], { env: longhaul.env });
    expect((await doctor()).stdout).toMatch(/^FAIL +pools .*NOPERM.*\n +Fix: .*ACL/m);

    await longhaul.start({});
    const processes = [...longhaul.frontEnds, ...longhaul.workers];
    for (const process of processes) expect(await readiness(process)).toMatch(/^503 .*NOPERM/);
    const client = new Wire2026(longhaul.url);
    const taskId = await client.create('once');
    const { stdout } = await doctor();
    expect(stdout).toMatch(/^FAIL +processes +The front end .* is not ready.*NOPERM/m);
    expect(stdout).toMatch(/^FAIL +processes +The worker .* is not ready.*NOPERM/m);

    await longhaul.allow(QUEUES);
    expect((await client.ended(taskId)).status).toBe('completed');
    for (const process of processes) {
      await becomes(process, /^200/);
      expect(errorsOf(process)).toEqual([expect.stringMatching(/NOPERM.*ACL/)]);
    }
    await until(async () => (await doctor()).code === 0);
  });

  test.each([
    ['channels', 'resetchannels', CHANNELS],
    ['INFO', '-info', '+info'],
    ["the wait for a queue's jobs", '-bzpopmin', '+bzpopmin'],
    ['a command inside a script', '-time', '+time'],
  ])('a running worker that loses the right to %s', async (_, revoke, grant) => {
    await using longhaul = await restricted();
    const worker = await longhaul.addWorker();
    expect(await readiness(worker)).toMatch(/^200/);
    await longhaul.allow(revoke);
    await becomes(worker, /^503 Redis refused a command/);
    await longhaul.allow(grant);
    await becomes(worker, /^200/);
    expect(errorsOf(worker)).toEqual([expect.stringMatching(/^Redis refused a command/)]);
  });

  test('a Redis that answers, but takes no writes', async () => {
    await using longhaul = await restricted();
    const frontEnd = await longhaul.addFrontEnd();
    await longhaul.redis.client.config('SET', 'min-replicas-to-write', '1');
    await becomes(frontEnd, /^503 .*NOREPLICAS/);
    await longhaul.redis.client.config('SET', 'min-replicas-to-write', '0');
    await becomes(frontEnd, /^200/);
    expect(errorsOf(frontEnd)).toEqual([expect.stringMatching(/NOREPLICAS/)]);
  });

  test.each(['~{longhaul}:*', CHANNELS])('without %s, a start fails and says why', async (rule) => {
    await using longhaul = await restricted(rule);
    await expect(longhaul.addWorker()).rejects.toMatchObject({
      name: 'SetupError',
      message: expect.stringMatching(/NOPERM.*ACL/),
    });
  });
});

test('other periodic work is logged once for each run of failures, and is no fault', async () => {
  const lines: string[] = [];
  const log = createLog('test', 'info', { write: (line) => void lines.push(line) });
  const faults = new Faults(log);
  const fails = [true, true, true, false, true, true];
  const work = async () => {
    if (fails.shift()) throw new Error('The bucket is away.');
  };
  const periodic = new Periodic('file sweep', 1, work, { log, faults });
  await until(() => fails.length === 0);
  await periodic.stop();
  expect([lines.length, faults.current]).toEqual([2, undefined]);
});

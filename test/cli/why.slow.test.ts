import { afterAll, beforeAll, expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';
import { serveTree, smallFiles } from '../workers/transfer/sets.js';

let longhaul: Deployment;
let ada: Wire2026;
beforeAll(async () => {
  const env = {
    LONGHAUL_TOKENS: 'ada:a',
    LONGHAUL_TASK_LOGS: 'true',
    LONGHAUL_KEEP_FAILED: 'true',
  };
  longhaul = await deploy({ env });
  ada = new Wire2026(longhaul.url, { token: 'a' });
});
afterAll(() => longhaul.close());

const why = (args: string[], env = {}) =>
  runCommand(['tasks', 'why', ...args], { env: { ...longhaul.env, ...env } });

test("it shows any owner's failure, children and log, but no arguments, and is audited", async () => {
  const steps = [
    { value: 'ARGUMENT' },
    { map: ['m', 'once', [{ steps: [] }, { steps: [{ toolError: 'No paper.' }] }]] },
    { log: ['warn', 'Low on ink.'] },
    { toolError: 'Not printed.' },
  ];
  const { taskId } = await ada.run('resumable', { steps });
  const [text, json] = [
    await why([taskId.slice(0, 8).toUpperCase()]),
    await why([taskId, '--json']),
  ];
  expect(text.stdout).toMatch(/owner +ada\n[^]*Not printed[^]*scripted +No paper[^]*Low on ink/);
  expect(JSON.parse(json.stdout)).toMatchObject({
    outcome: 'tool_error',
    diagnostics: { kind: 'scripted', message: 'Not printed.' },
    failedChildren: [{ tool: 'once', item: 1, diagnostics: { message: 'No paper.' } }],
    log: [{ level: 'warn', message: 'Low on ink.' }],
  });
  expect(text.stdout + json.stdout).not.toContain('ARGUMENT');
  const audited = () =>
    [...longhaul.frontEnds, ...longhaul.workers]
      .flatMap(({ logs }) => logs)
      .filter((line) => line.audit === 'inspected' && line.taskId === taskId);
  await until(() => audited().length === 2);
  expect(audited()[0]).toMatchObject({ owner: 'ada', tool: 'resumable', by: 'command' });
});

test("it names a copy's failed files, and its report", async () => {
  const origin = await serveTree(smallFiles(2), (hit, path) =>
    path === 'd1/f1.bin' ? (hit.reply(403), true) : undefined,
  );
  const { taskId } = await ada.run('copy_files', { manifest: origin.sums });
  const { stdout } = await why([taskId]);
  expect(stdout).toMatch(/^d1\/f1.bin +forbidden/m);
  expect(await (await fetch(/^report +(\S+)/m.exec(stdout)![1]!)).text()).toContain('d0/f0.bin');
});

test('it shows no result of a success, and nothing without the secret', async () => {
  const echoed = await ada.run('echo', { text: 'RESULT' });
  const { stdout } = await why([echoed.taskId, '--json']);
  expect(stdout).toContain('succeeded');
  expect(stdout).not.toContain('RESULT');

  const { taskId } = await ada.run('once', { steps: [{ toolError: 'No.' }] });
  const refusals = [
    [taskId, { LONGHAUL_SECRET: 'another-secret-for-tests' }, /a key that LONGHAUL_SECRET lacks/],
    [taskId, { LONGHAUL_SECRET: '' }, /needs the deployment's secret/],
    ['0'.repeat(32), {}, /No task has the id/],
    [' ', {}, /not a task's id/],
  ] as const;
  for (const [id, env, message] of refusals)
    expect(await why([id], env)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
});

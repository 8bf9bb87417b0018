import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Deployment } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { calling, childrenOf, deployWorkflows } from './workflows.js';

let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  longhaul = await deployWorkflows({ LONGHAUL_CONCURRENCY: '32' });
  client = new Wire2026(longhaul.url);
});
afterAll(() => longhaul.close());

const start = (...steps: object[]) => client.create('resumable', { steps });
const gate = (name: string) => ({ gate: `${name}-self` });
const counted = (count: number, done: number) => ({
  progress: [count, null, { bytes: { done, total: done } }],
});
const moved = (done: number, total: number) => ({ progress: [done, total, { unit: 'bytes' }] });
const goal = { progress: [3, 20, { ofChildren: true, bytes: { done: 300, total: 2000 } }] };

async function expectShown(taskId: string, count: number, done: number, total = 2000) {
  const { progress } = await until(async () => {
    const record = await longhaul.record(taskId);
    return record.progress?.bytes?.done === done && record;
  }, `${done} bytes to be shown`);
  expect(progress).toMatchObject({ done: count, bytes: { done, total } });
}

test('a goal shows its own part and that of each descendant, once', async () => {
  const leaf = calling('once', gate('a'), counted(1, 100), gate('b'), counted(2, 200), gate('c'));
  const own = { step: ['own', counted(4, 400), gate('a'), counted(5, 500)] };
  const root = await start(goal, calling('resumable', { together: [leaf, own] }, gate('end')));
  await expectShown(root, 7, 700);
  const [middle] = await childrenOf(longhaul, root);
  const [last] = await childrenOf(longhaul, middle);
  longhaul.openGate(`a-${last}`);
  await expectShown(root, 8, 800);
  longhaul.openGate(`a-${middle}`);
  await expectShown(root, 9, 900);
  await longhaul.reaches(middle, 'parked');
  longhaul.openGate(`b-${last}`);
  await expectShown(root, 10, 1000);
  longhaul.openGate(`c-${last}`);
  await longhaul.effect(middle, 'started', 2);
  await expectShown(root, 10, 1000);
  await client.cancel(root);
});

test('a goal under a plain parent gives it all its bytes', async () => {
  const root = await start(calling('resumable', goal, calling('once', counted(1, 100), gate('a'))));
  await expectShown(root, 0, 400, 400);
  await client.cancel(root);
});

test("a tool's own report in bytes stands for its children's", async () => {
  const child = calling('once', moved(10, 50), gate('a'));
  const root = await start(
    calling('resumable', child, moved(20, 80), calling('resumable', moved(5, 5), gate('a'))),
  );
  await expectShown(root, 0, 10, 50);
  const [middle] = await childrenOf(longhaul, root);
  longhaul.openGate(`a-${(await childrenOf(longhaul, middle))[0]}`);
  await until(async () => (await longhaul.record(middle)).children.bytes.done === 15);
  await expectShown(root, 0, 20, 80);
  await client.cancel(root);
});

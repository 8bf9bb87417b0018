import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Deployment } from '../../support/deployment.js';
import { Wire2026 } from '../../support/wire.js';
import { deployKeeping } from './retry/retrying.js';

let longhaul: Deployment;
beforeAll(async () => void (longhaul = await deployKeeping({ LONGHAUL_TOKENS: 'ada:a,bob:b' })));
afterAll(() => longhaul.close());

test.each([
  ['refuse', { isError: true }],
  ['ask', { resultType: 'input_required' }],
])('a repeat finds its task, though prepare would now %s', async (change, otherwise) => {
  const [gate, other] = [randomUUID(), randomUUID()];
  const call = (token: string, key: string, args: object = { gate }) =>
    new Wire2026(longhaul.url, { token }).call('prepared_once', args, {
      _meta: { 'longhaul/idempotencyKey': key },
    });
  const { taskId } = await call('a', gate);
  const before = await longhaul.taskIds();
  for (const name of [gate, other]) longhaul.openGate(`${name}-${change}`);

  expect(await call('a', gate)).toMatchObject({ resultType: 'task', taskId });
  expect(await call('a', 'another key')).toMatchObject(otherwise);
  expect(await call('a', gate, { gate: other })).toMatchObject(otherwise);
  expect(await call('b', gate)).toMatchObject(otherwise);
  expect(await longhaul.taskIds()).toEqual(before);
});

import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';
import { until } from '../support/until.js';
import { Wire2025, Wire2026 } from '../support/wire.js';

const TOKENS = { LONGHAUL_TOKENS: 'ada:a,bob:b', LONGHAUL_RATE_LIMIT: '0' };
const REFUSED = { code: -32000, data: { reason: 'max_redis_bytes_per_owner' } };

/** Repeats the work until it is refused. */
async function fill(work: () => Promise<unknown>) {
  for (let done = 0; done < 1000; done++) await work();
}

test('by default an owner gets a quarter of maxmemory, and the rest is there for others', async () => {
  const redis = { config: { maxmemory: '32mb' } };
  await using longhaul = await deploy({ workers: 0, env: TOKENS, redis });
  const [ada, bob] = ['a', 'b'].map((token) => new Wire2026(longhaul.url, { token }));
  const large = { text: 'x'.repeat(900_000) };
  const made: string[] = [];
  await expect(fill(async () => made.push(await ada!.create('echo', large)))).rejects.toMatchObject(
    REFUSED,
  );
  expect(made).toHaveLength(6);
  await bob!.create('echo', large);

  // An ended task keeps no arguments.
  await ada!.cancel(made[0]!);
  await ada!.create('echo', large);
});

test('ended tasks count until they expire', async () => {
  const env = { ...TOKENS, LONGHAUL_MAX_REDIS_BYTES_PER_OWNER: '30KiB' };
  await using longhaul = await deploy({ workers: 0, env });
  const ada = new Wire2026(longhaul.url, { token: 'a' });
  const fleeting = await ada.create('fleeting');
  const churn = async () => ada.cancel(await ada.create('once'));
  await expect(fill(churn)).rejects.toMatchObject(REFUSED);
  await ada.cancel(fleeting);
  await until(() => ada.create('once'), 'the fleeting task to expire');
  expect(await longhaul.record(fleeting)).toBeNull();
});

test('a running task may go on to twice the quota, and then its steps and results are refused', async () => {
  await using longhaul = await deploy({ env: { LONGHAUL_MAX_REDIS_BYTES_PER_OWNER: '100KiB' } });
  const client = new Wire2026(longhaul.url);
  const kindOf = async (step: object) =>
    (await client.run('once', { steps: [step] })).result.structuredContent?.diagnostics.kind;
  expect(await kindOf({ saveBytes: 120_000 })).toBeUndefined();
  expect(await kindOf({ saveBytes: 200_000 })).toBe('quota_exceeded');
  expect(await kindOf({ bytes: 200_000 })).toBe('result_budget');
});

test("sessions keep to a share of the owner's quota", async () => {
  await using longhaul = await deploy({
    workers: 0,
    env: { LONGHAUL_MAX_REDIS_BYTES_PER_OWNER: '12KiB' },
  });
  for (let opened = 0; opened < 5; opened++) await Wire2025.connect(longhaul.url);
  expect(await longhaul.redis.client.zcard(longhaul.key('sessions:local'))).toBe(3);
});

import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../support/deployment.js';
import type { Env } from '../support/process.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';
import { describeBytes } from './suite-bytes.js';
import { describeCrashes } from './suite-crashes.js';
import { describeFiles } from './suite-files.js';
import { describeIncoming } from './suite-incoming.js';

/** What differs from one kind of store to another. */
export interface StoreKind {
  /** Called for each process, so that it can have a data directory of its own. */
  env(): Env;
  /** All that the store holds for the deployment, each with the id of its file in its name. */
  held(longhaul: Deployment): Promise<string[]> | string[];
}

export interface Stage extends StoreKind {
  longhaul: Deployment;
  client: Wire2026;
  stranger: Wire2026;
  /** What the store holds of one file. */
  heldOf(file: string): Promise<string[]>;
}

/** The tests that every store must pass. */
export function describeStore(kind: StoreKind) {
  const stage = { ...kind } as Stage;
  beforeAll(async () => {
    const env = {
      LONGHAUL_TOOLS: join(import.meta.dirname, 'tools.ts'),
      LONGHAUL_TOKENS: 'me:my-token,stranger:their-token',
      LONGHAUL_LOCK_DURATION: '2s',
      ...kind.env(),
    };
    const longhaul = (stage.longhaul = await deploy({ env, frontEnds: 0, workers: 0 }));
    // Only a worker that a test is going to kill needs a short lock.
    const patient = { ...kind.env(), LONGHAUL_LOCK_DURATION: '15s' };
    await Promise.all([
      longhaul.addFrontEnd(kind.env()),
      longhaul.addFrontEnd(kind.env()),
      longhaul.addWorker(patient),
    ]);
    stage.client = new Wire2026(longhaul.frontEnds[0]!.url, { token: 'my-token' });
    stage.stranger = new Wire2026(longhaul.frontEnds[0]!.url, { token: 'their-token' });
    stage.heldOf = async (file) =>
      (await kind.held(longhaul)).filter((name) => name.includes(file));
  });
  afterAll(() => stage.longhaul.close());

  describe('at rest', () => {
    describe.concurrent('bytes', () => {
      describeBytes(stage);
    });
    describe.concurrent('files', () => {
      describeFiles(stage);
    });
    describe.concurrent('incoming uploads', () => {
      describeIncoming(stage);
    });
  });
  describe('crashes', () => {
    describeCrashes(stage);
  });

  test('once every file is deleted, nothing is left in the store or in Redis', async () => {
    const { longhaul, client } = stage;
    const ids = await longhaul.redis.client.zrange(longhaul.key('file-timers'), '0', '-1');
    for (const file of ids) await client.call('delete_file', { file });
    await until(
      async () => (await longhaul.redis.client.keys('*}:file*')).length === 0,
      'the records to go',
    );
    expect(await kind.held(longhaul)).toEqual([]);
  });
}

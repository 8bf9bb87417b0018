import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { terminalsFor } from '../../cli/terminals.js';
import { offsetOf } from '../../files/suite-incoming.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { bytes, MiB, sha256 } from '../../support/origin.js';
import { longhaul as start } from '../../support/process.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN } from '../../workers/transfer/outcomes.js';

const content = bytes(6 * MiB);
let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  longhaul = await deploy({ workers: 0, env: BUILT_IN });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
});
afterAll(() => longhaul.close());

const { terminal, between } = terminalsFor(() => client.url);

test('put continues where it was killed', async () => {
  const proxy = await between('PATCH', ({ request }) => {
    let seen = 0;
    request.on('data', (chunk) => (seen += chunk.length) > MiB && request.unpipe().resume());
  });
  const { cwd, options, files } = terminal(proxy.url);
  writeFileSync(join(cwd, 'local'), content);
  const killed = start(['files', 'put', 'local'], options);
  await until(() => proxy.seen()[0]!.request.complete);
  await killed.kill();
  const offset = await until(() =>
    offsetOf(new URL(proxy.seen()[0]!.request.url!, client.url).href),
  );

  expect((await files('put', 'local', '--json')).stdout).toContain(sha256(content));
  expect(proxy.seen().map(({ request }) => Number(request.headers['upload-offset']))).toEqual([
    0,
    offset,
  ]);
  expect(readdirSync(join(cwd, 'state/longhaul/uploads'))).toEqual([]);
});

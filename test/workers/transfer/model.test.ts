import { join } from 'node:path';
import { test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { temporaryDirectory } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { expectModelHolds, folderAt } from './model.js';
import { BUILT_IN } from './outcomes.js';

test('random copies to a folder, with faults, restarts and cancels, do as the model says', async () => {
  const root = temporaryDirectory();
  const roots = { LONGHAUL_DOWNLOAD_ROOT: root, LONGHAUL_UPLOAD_ROOT: root };
  await using longhaul = await deploy({ env: { ...BUILT_IN, ...roots } });
  let copies = 0;
  await expectModelHolds(
    {
      longhaul,
      client: new Wire2026(longhaul.url),
      root,
      newDestination: () => folderAt(join(root, `copy${++copies}`)),
      async replaceWorker() {
        await longhaul.workers.pop()!.close();
        await longhaul.addWorker();
      },
    },
    3,
  );
});

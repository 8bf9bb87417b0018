import { execFileSync } from 'node:child_process';
import { join, relative, resolve } from 'node:path';
import { defineConfig, type Plugin } from 'vitest/config';

const root = import.meta.dirname;
execFileSync(process.execPath, [join(root, 'scripts/build.mjs')], { stdio: 'inherit' });

const SOURCE = /^(src|workers)[\\/]/;

/**
 * A test that imports a `.js` from src/ or workers/ gets the built file, which Node loads once.
 * Neither `vi.mock` nor `vi.resetModules` reaches those: a test that needs them imports the `.ts`.
 */
const built: Plugin = {
  name: 'built',
  enforce: 'pre',
  resolveId(source, importer) {
    if (!importer || SOURCE.test(relative(root, importer)) || !/^\..*\.js$/.test(source))
      return null;
    const path = relative(root, resolve(importer, '..', source));
    return SOURCE.test(path) ? join(root, 'dist', path) : null;
  },
};

const SLOW = 'test/**/*.slow.test.ts';
const HELM = 'test/services/helm';
const VSCODE = 'test/hosts/vscode.test.ts';

const project = (name: string, folder: string, options: object = {}) => ({
  extends: true as const,
  test: {
    name,
    include: [`${folder}/**/*.test.ts`],
    globalSetup: ['test/support/global-setup.ts'],
    setupFiles: ['test/support/setup.ts'],
    ...options,
  },
});

export default defineConfig({
  oxc: { target: 'node20' },
  plugins: [built],
  test: {
    // Tests mostly wait, so there are more at once than a small machine has cores.
    maxWorkers: 4,
    // Loading Longhaul and its dependencies anew for each file would cost more than most files do.
    isolate: false,
    server: { deps: { external: [/\/dist\/(src|workers)\//] } },
    // Only a hang should meet these: tests wait for states, on machines of any speed.
    testTimeout: 300_000,
    hookTimeout: 300_000,
    projects: [
      project('core', 'test', { exclude: ['test/{faults,services,hosts}/**', SLOW] }),
      project('slow', 'test', { include: [SLOW] }),
      project('faults', 'test/faults'),
      project('services', 'test/services', { isolate: true, exclude: [`${HELM}/**`] }),
      project('helm', HELM),
      project('hosts', 'test/hosts', { exclude: [VSCODE] }),
      project('vscode', 'test/hosts', { include: [VSCODE] }),
    ],
  },
});

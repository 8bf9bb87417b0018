import { defineConfig } from 'vitest/config';

const test = {
  globalSetup: ['test/support/global-setup.ts'],
  setupFiles: ['test/support/setup.ts'],
  // Only a hang should meet these: tests wait for states, on machines of any speed.
  testTimeout: 300_000,
  hookTimeout: 300_000,
};

export default defineConfig({
  oxc: { target: 'node20' },
  test: {
    // Tests mostly wait for other processes, so there are more at once than a small machine has cores.
    maxWorkers: 3,
    projects: [
      {
        extends: true,
        test: {
          ...test,
          name: 'core',
          include: ['test/**/*.test.ts'],
          exclude: ['test/services/**'],
        },
      },
      {
        extends: true,
        test: { ...test, name: 'services', include: ['test/services/**/*.test.ts'] },
      },
    ],
  },
});

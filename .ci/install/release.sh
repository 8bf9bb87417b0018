# The releases that the tests in test/services/upgrade run beside this build.
node --input-type=module --eval "
  import { createJiti } from 'jiti';
  const { buildRelease } = await createJiti(import.meta.url).import('./test/support/release.ts');
  for (const release of ['0.1', '0.2']) await buildRelease(release);
"

import fc from 'fast-check';
import { aroundAll } from 'vitest';
import { tidyUp } from './process.js';

fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 20_260_728) });
// Not an afterAll, which one that throws before it would keep from running.
aroundAll((runFile) => runFile().finally(tidyUp));

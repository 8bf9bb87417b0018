import fc from 'fast-check';
import { afterAll } from 'vitest';
import { tidyUp } from './process.js';

fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 20_260_728) });
afterAll(tidyUp);

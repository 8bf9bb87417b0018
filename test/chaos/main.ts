// npm run chaos -- [--seed N] [--tasks N] [--faults N] [--patience SECONDS] [--control]
import { parseArgs } from 'node:util';
import { tidyUp } from '../support/process.js';
import { groupBy } from './checker.js';
import { runChaos } from './run.js';

const SHOWN = 5;

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    tasks: { type: 'string', default: '2100' },
    faults: { type: 'string', default: '55' },
    patience: { type: 'string', default: '60' },
    control: { type: 'boolean', default: false },
  },
});

function count(flag: 'seed' | 'tasks' | 'faults' | 'patience'): number {
  if (/^[1-9]\d{0,8}$/.test(values[flag])) return Number(values[flag]);
  console.error(`--${flag} takes a whole number from 1 up.`);
  process.exit(2);
}

const options = {
  seed: count('seed'),
  tasks: count('tasks'),
  faults: count('faults'),
  patience: count('patience') * 1000,
  control: values.control,
};
// The exit ends every process that the run has started, frozen ones too.
for (const signal of ['SIGINT', 'SIGTERM'])
  process.on(signal, () => void tidyUp().then(() => process.exit(130)));

const { summary, violations } = await runChaos({ ...options, report: console.error }).finally(
  tidyUp,
);
console.log(
  JSON.stringify({ ...options, seconds: Math.round(process.uptime()), ...summary }, null, 2),
);
for (const [rule, found] of groupBy(violations, ({ rule }) => rule)) {
  console.log(`\n${rule}: ${found.length}`);
  for (const { detail } of found.slice(0, SHOWN)) console.log(`  ${detail}`);
}
console.log(`\n${options.tasks} tasks, ${options.faults} faults, ${violations.length} violations`);
process.exit(violations.length > 0 ? 1 : 0);

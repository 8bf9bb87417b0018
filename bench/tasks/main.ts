// `npm run bench` measures everything; `npm run bench -- polling neighbour:tus` only what is named.
// BENCH_ROUNDS sets the number of rounds. BENCH_SCALE=0.1 runs a tenth of each large count, at which
// no quota is reached. With BENCH_PROFILE set to a directory, each Node process leaves a CPU profile there.
// It reads /proc, so it needs Linux.
import { cpus, loadavg } from 'node:os';
import { tidyUp } from '../../test/support/process.js';
import { backlog, endurance, history, idle, storage, streams } from './capacity.js';
import { commands } from './commands.js';
import { latency } from './latency.js';
import { type Figure, ROUNDS } from './measure.js';
import { NEIGHBOUR } from './neighbour/rows.js';
import { callBesideRestate, goOffline, mapBesideRestate } from './restate.js';
import { Testbed } from './testbed.js';
import { pipeline, polling, roundTrip, scaling } from './throughput.js';
import { map, mapScaling, sleeping } from './workflows.js';

const ALL: Record<string, () => Promise<Figure[]>> = {
  polling,
  roundTrip,
  pipeline,
  'restate:call': callBesideRestate,
  'restate:map': mapBesideRestate,
  idle,
  latency,
  commands,
  scaling,
  backlog,
  history,
  streams,
  storage,
  endurance,
  'workflows:map': map,
  'workflows:scaling': mapScaling,
  'workflows:sleeping': sleeping,
  ...NEIGHBOUR,
};

/** `neighbour` stands for every `neighbour:…`, and so do `workflows` and `restate`. */
const namedBy = (word: string): string[] =>
  Object.keys(ALL).filter((name) => name === word || name.startsWith(`${word}:`));

const words = process.argv.slice(2);
const wanted = words.length > 0 ? words.flatMap(namedBy) : Object.keys(ALL);
const unknown = words.find((word) => namedBy(word).length === 0);
if (unknown) {
  console.error(`There is no benchmark "${unknown}". Choose among ${Object.keys(ALL).join(', ')}.`);
  process.exit(1);
}

if (wanted.some((name) => name.startsWith('restate:'))) goOffline();

const machine = `${cpus().length} × ${cpus()[0]?.model}, load ${loadavg()[0]?.toFixed(1)}`;
console.log(`${machine}; Node ${process.version}; ${ROUNDS} rounds\n`);
console.log('| work | measured | target | met |\n|---|---|---|---|');
for (const name of wanted) {
  try {
    for (const { what, measured, target = '', met } of await ALL[name]!()) {
      console.log(`| ${what} | ${measured} | ${target} | ${met ? 'yes' : target && '**no**'} |`);
    }
  } finally {
    await Testbed.closeAll();
    await tidyUp();
  }
}

import fc from 'fast-check';
import { CLIENT_PATHS, type ClientPath } from '../../src/task/states.js';

const KINDS = [
  'once',
  'resumable',
  'retrying',
  'asking',
  'asking in place',
  'erring',
  'transfer',
  'tree',
  'abandoning',
  'sleeping',
  'called back',
  'copy',
] as const;

/** One call that a client will make. */
export interface Call {
  number: number;
  kind: (typeof KINDS)[number];
  path: Exclude<ClientPath, 'child' | 'schedule'>;
  /** How long its tool works, in milliseconds. */
  work: number;
  /** If set, its client cancels it this long after it has been acknowledged. */
  cancelAfter?: number;
}

export interface Fault {
  target: 'worker' | 'front end' | 'Redis';
  /** A signal, or what happens to the network between the process and Redis. */
  harm: 'SIGKILL' | 'SIGSTOP' | 'SIGTERM' | 'cut' | 'delay';
  /** Chooses among the target's processes. */
  victim: number;
  /** How long a freeze, an outage or a bad network lasts: some within the lock, some past it. */
  lasts: number;
}

/** A fault, and the calls that are made over the `pause` before it. */
export interface Round {
  calls: Call[];
  pause: number;
  fault: Fault;
}

export const LOCK_DURATION = 3000;

const FAULTS: Pick<Fault, 'target' | 'harm'>[] = [
  { target: 'worker', harm: 'SIGKILL' },
  { target: 'front end', harm: 'SIGKILL' },
  { target: 'worker', harm: 'SIGSTOP' },
  { target: 'Redis', harm: 'SIGKILL' },
  { target: 'worker', harm: 'SIGTERM' },
  { target: 'front end', harm: 'SIGSTOP' },
  { target: 'front end', harm: 'SIGTERM' },
  { target: 'worker', harm: 'cut' },
  { target: 'front end', harm: 'cut' },
  { target: 'worker', harm: 'delay' },
  { target: 'front end', harm: 'delay' },
];

/** The same seed gives the same calls and faults. How they interleave is up to the machine. */
export function plan(seed: number, tasks: number, faults: number): Round[] {
  const draw = <T>(numRuns: number, from: fc.Arbitrary<T>) =>
    fc.sample(from, { seed, numRuns, unbiased: true });
  const calls = draw(
    tasks,
    fc.record({
      kind: fc.constantFrom(...KINDS, 'once', 'resumable'),
      path: fc.constantFrom(
        ...CLIENT_PATHS.filter((path) => path !== 'child' && path !== 'schedule'),
      ),
      work: fc.nat(1000),
      cancelAfter: fc.oneof({ weight: 6, arbitrary: fc.constant(undefined) }, fc.nat(1000)),
    }),
  ).map((call, number) => ({ ...call, number }));

  // Every kind of fault comes once before any comes again, so that a short run has them all.
  const decks = draw(
    Math.ceil(faults / FAULTS.length),
    fc.shuffledSubarray(FAULTS, { minLength: FAULTS.length }),
  );
  const timing = fc.record({
    pause: fc.integer({ min: 1000, max: 2500 }),
    victim: fc.nat(99),
    lasts: fc.integer({ min: 200, max: 2 * LOCK_DURATION }),
  });
  return draw(faults, timing).map(({ pause, ...rest }, round) => ({
    calls: calls.filter(({ number }) => number % faults === round),
    pause,
    fault: { ...decks.flat()[round]!, ...rest },
  }));
}

import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Ending } from '../../../src/task/attempt.js';
import { errorResult } from '../../../src/task/result.js';
import { TRANSITIONS } from '../../../src/task/states.js';
import { callDigest } from '../../../src/task/wait.js';
import { startRedis } from '../../support/redis.js';
import { type Kind, LOCK, Model } from './model.js';
import { loadScripts, PREFIX, Scripts } from './scripts.js';
import { WAITS } from './waits.js';

const HOUR = 3_600_000;
/** As a child gives it, so that a retry of its parent can keep it. */
const result = { content: [], structuredContent: { call: callDigest(WAITS.map.tool, {}) } };
const SUCCESS = { kind: 'succeeded', final: true, result, bytes: 300 } as Ending;

const TOOL_ERROR = { kind: 'tool_error', outcome: 'failed', message: 'No.', nextStep: '' } as const;

const owner = fc.constantFrom('ann', 'bob');
const key = fc.constantFrom('small', 'large');
const wait = fc.constantFrom(...Object.keys(WAITS), 'map');
const often = fc.nat(7).map((n) => n > 0);
/** Which one of whatever there is by then; mostly a current one, sometimes any. */
const choice = fc.record({ index: fc.nat(99), current: often });

const ending = fc.constantFrom<Ending[]>(
  SUCCESS,
  { ...SUCCESS, kind: 'tool_error', result: errorResult(TOOL_ERROR) } as Ending,
  { kind: 'failed', final: true },
  { kind: 'interrupted', final: true },
  { kind: 'retried', final: false, delay: 1000 },
  { kind: 'postponed', final: false, delay: 2 * LOCK },
  { kind: 'handed_off', final: false },
  ...Array(3).fill({ kind: 'parked', final: false }),
);

const kind = fc.record({
  owner,
  pool: fc.constantFrom('one', 'one', 'two'),
  tool: fc.constantFrom('free', 'capped', 'paced', 'paced', 'both'),
  resumable: often,
  cleanup: fc.boolean(),
  timeout: fc.constantFrom(3 * LOCK, HOUR, HOUR),
  retention: fc.constantFrom(1000, HOUR, HOUR),
  keepFailed: fc.constantFrom(undefined, true, true),
});

type Choice = { index: number; current: boolean };
const pick = <T>({ index, current }: Choice, those: T[], all: T[]) => {
  const among = current ? those : all;
  return among.length > 0 ? [among[index % among.length]!] : [];
};
const aJob = (model: Model, which: Choice) => pick(which, model.dueJobs, model.scripts.jobs);
const aClaim = (model: Model, which: Choice) => pick(which, model.heldClaims, model.claims);
const aTask = (model: Model, which: Choice) =>
  pick(
    which,
    model.tasks.filter(({ outcome }) => !outcome),
    model.tasks,
  );
const anEndedTask = (model: Model, which: Choice) =>
  pick(
    which,
    model.tasks.filter(({ keepFailed, outcome, retriedAs }) => keepFailed && outcome && !retriedAs),
    model.tasks,
  );

/** Each operation's weight, its arguments, and what it does with them. */
const OPERATIONS: Record<
  string,
  [number, fc.Arbitrary<unknown>[], (model: Model, ...args: any[]) => unknown]
> = {
  create: [8, [kind], (m, made) => m.create(made)],
  createForLater: [
    2,
    [kind, fc.constantFrom(-1000, 1500, 4 * LOCK)],
    (m, made, ms) => m.create(made, ms),
  ],
  claim: [
    14,
    [choice, often],
    (m, which, hasTool) => aJob(m, which).map((job) => m.claim(job, hasTool)),
  ],
  heartbeat: [1, [choice], (m, which) => aClaim(m, which).map((claim) => m.heartbeat(claim))],
  progress: [1, [choice], (m, which) => aClaim(m, which).map((claim) => m.progress(claim))],
  remember: [3, [choice], (m, which) => aClaim(m, which).map((claim) => m.remember(claim))],
  release: [1, [choice], (m, which) => aClaim(m, which).map((claim) => m.release(claim))],
  begin: [
    10,
    [choice, wait, kind],
    (m, which, begun, childKind) =>
      aClaim(m, which).map((claim) => m.begin(claim, begun, childKind)),
  ],
  post: [2, [choice], (m, which) => aTask(m, which).map((task) => m.post(task))],
  finish: [
    7,
    [choice, ending, often],
    (m, which, how, staying) => aClaim(m, which).map((claim) => m.finish(claim, how, !staying)),
  ],
  cleaned: [
    3,
    [choice, fc.constantFrom('succeeded', 'failed', 'handed_off')],
    (m, which, how) => aClaim(m, which).map((claim) => m.cleaned(claim, how)),
  ],
  answer: [
    3,
    [choice, often, key],
    (m, which, own, asked) =>
      aTask(m, which).map((task) => m.answer(task, own ? task.owner : 'eve', asked)),
  ],
  cancel: [
    3,
    [choice, often],
    (m, which, own) => aTask(m, which).map((task) => m.cancel(task, own ? task.owner : 'eve')),
  ],
  retry: [
    4,
    [choice, often],
    (m, which, own) => anEndedTask(m, which).map((task) => m.retry(task, own ? task.owner : 'eve')),
  ],
  follow: [
    2,
    [choice, key],
    (m, which, session) => aTask(m, which).map((task) => m.follow(task, session)),
  ],
  wait: [4, [fc.constantFrom(1500, 0.6 * LOCK, LOCK)], (m, ms) => m.scripts.wait(ms)],
  // As a tool does it: too rare a pair to be left to chance.
  beginAndPark: [
    3,
    [choice, wait, kind],
    (m, which, begun, childKind) =>
      aClaim(m, which).map(async (claim) => {
        await m.begin(claim, begun, childKind);
        await m.check();
        await m.finish(claim, { kind: 'parked', final: false }, false);
      }),
  ],
  // Calls that are made together share one run of their script, and its tallies.
  createMany: [
    1,
    [fc.array(kind, { maxLength: 4 })],
    (m, kinds: Kind[]) => kinds.map((made) => m.create(made)),
  ],
  claimAll: [1, [], (m) => m.dueJobs.map((job) => m.claim(job, true))],
  finishAll: [1, [ending], (m, how) => m.heldClaims.map((claim) => m.finish(claim, how, false))],
  wakeNeeding: [2, [], (m) => m.wakeNeeding()],
  reconcile: [4, [], (m) => m.reconcile()],
};

type Operation = [name: string, ...args: unknown[]];

const sequenceOf = (names: string[], maxLength: number): fc.Arbitrary<Operation[]> => {
  const operations = names.map((name) => {
    const [weight, args] = OPERATIONS[name]!;
    return { weight, arbitrary: fc.tuple(fc.constant(name), ...args) };
  });
  return fc.array(fc.oneof(...operations), { maxLength, size: 'max' });
};

/** Willing workers and clients must be able to end every task, and time must then erase them all. */
async function windDown(model: Model) {
  const step = (work: Promise<unknown>) => work.then(() => model.check());
  for (let round = 0; model.tasks.some(({ state }) => state !== 'done'); round++) {
    expect(round, 'a task is stuck').toBeLessThan(40);
    await step(model.wakeNeeding());
    for (const job of model.dueJobs) await step(model.claim(job, true));
    for (const claim of model.heldClaims) {
      await step(model.finish(claim, SUCCESS, false));
      await step(model.cleaned(claim, 'succeeded'));
    }
    for (const task of model.tasks.filter(({ state }) => state === 'parked')) {
      for (const key of ['small', 'large'] as const)
        await step(model.answer(task, task.owner, key));
    }
    await step(model.scripts.wait(LOCK).then(() => model.reconcile()));
  }
  await step(model.scripts.wait(2 * HOUR).then(() => model.reconcile()));
  const left = Object.keys(await model.scripts.read()).map((name) => name.slice(PREFIX.length));
  expect(left.filter((name) => !/^(counters|pools|sequence|upkeep|usage:\d+)$/.test(name))).toEqual(
    [],
  );
}

/** Returns a function that lists what the models saw, so that a test can tell how much it proved. */
async function agreeOn(sequences: fc.Arbitrary<Operation[]>, runs: number) {
  const redis = await startRedis({ config: { appendonly: 'no' } });
  loadScripts(redis.client);
  const models: Model[] = [];
  await fc.assert(
    fc.asyncProperty(sequences, async (sequence) => {
      const model = new Model(await Scripts.on(redis.client));
      for (const [name, ...args] of sequence) {
        await Promise.all([OPERATIONS[name]![2](model, ...args)].flat());
        await model.check();
      }
      await windDown(model);
      models.push(model);
    }),
    { numRuns: Number(process.env.TEST_RUNS ?? runs) },
  );
  await redis.close();
  return (seenBy: (model: Model) => Iterable<string>) =>
    [...new Set(models.flatMap((model) => [...seenBy(model)]))].toSorted();
}

test('the scripts agree with a model of the design, whatever is done in whatever order', async () => {
  const seen = await agreeOn(sequenceOf(Object.keys(OPERATIONS), 150), 50);

  const table = Object.entries(TRANSITIONS).flatMap(([from, to]) =>
    Object.values(to).map((state) => `${from} ${state}`),
  );
  const resolved = ({ tasks }: Model) =>
    tasks.flatMap(({ waits }) => [...waits].flatMap(([name, { order }]) => (order ? name : [])));
  expect(seen(resolved)).toEqual(Object.keys(WAITS).toSorted());
  expect(seen(({ reasons }) => reasons)).toEqual(['owner', 'rate', 'start', 'tool']);
  expect(seen(({ moves }) => moves)).toEqual(table.toSorted());
});

// Among all the operations, a retry with children to keep would be too rare.
test('they agree on the retries of a task whose first child has succeeded', async () => {
  const kept = { owner: 'ann', pool: 'one', tool: 'free', resumable: true, cleanup: false };
  const made = { ...kept, timeout: HOUR, retention: HOUR, keepFailed: true };
  const [first, second] = [0, 1].map((index) => ({ index, current: true }));
  const start: Operation[] = [
    ['create', made],
    ['claim', first, true],
    ['begin', first, 'callback', made],
    ['begin', first, 'map', made],
    ['claim', first, true],
    ['finish', second, SUCCESS, true],
  ];
  const names = 'claim remember begin finish cancel retry post wait reconcile'.split(' ');
  const sequences = sequenceOf(names, 100).map((rest) => [...start, ...rest]);

  const seen = await agreeOn(sequences, 60);
  expect(seen(({ takenOver }) => takenOver)).toEqual(['arguments', 'child', 'step']);
});

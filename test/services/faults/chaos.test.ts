import { beforeAll, describe, expect, test } from 'vitest';
import { labelOf } from '../../chaos/calls.js';
import { check, type History } from '../../chaos/checker.js';
import { runChaos } from '../../chaos/run.js';

const rulesOf = (violations: { rule: string }[]) => [
  ...new Set(violations.map(({ rule }) => rule)),
];

describe('a short run with every kind of fault', () => {
  let run: Awaited<ReturnType<typeof runChaos>>;
  beforeAll(async () => {
    run = await runChaos({ seed: 1, tasks: 140, faults: 7, patience: 45_000 });
  }, 300_000);

  test('breaks no rule', () => {
    expect(run.violations).toEqual([]);
    expect(Object.keys(run.summary.faults)).toHaveLength(7);
    expect(run.summary.requestsRetried).toBeGreaterThan(0);
  });

  type Forgery = (history: History, story: History['stories'][number]) => unknown;
  test.each<[string, Forgery]>([
    ['lost', (_, story) => story.sightings.push({ state: 'missing' })],
    ['changed', (_, story) => story.sightings.push({ state: 'working' })],
    [
      'repeated',
      ({ effects }, { call, taskId }) =>
        effects.push({ taskId: taskId!, event: labelOf(call), pid: 0 }),
    ],
    ['wrong', (_, { call }) => (call.kind = 'erring')],
    [
      'uncleaned',
      (history) => (history.effects = history.effects.filter(({ event }) => event !== 'cleanup')),
    ],
    ['miscounted', ({ stories }, story) => stories.splice(stories.indexOf(story), 1)],
  ])('would have been failed for a task that was %s', (rule, forge) => {
    const history = structuredClone(run.history);
    forge(
      history,
      history.stories.find(
        ({ call, last }) => call.kind === 'once' && last?.state === 'succeeded',
      )!,
    );
    expect(rulesOf(check(history))).toEqual([rule]);
  });
});

test('without the reconciler, the checker finds tasks that are stuck', async () => {
  const { violations, history } = await runChaos({
    seed: 1,
    tasks: 40,
    faults: 1,
    patience: 5000,
    control: true,
  });
  expect(rulesOf(violations)).toContain('stuck');
  // Nothing wakes a task from its backoff, whereas a slow machine would hold up the others too.
  const succeeded = history.stories.filter(({ last }) => last?.state === 'succeeded');
  const kinds = succeeded.map(({ call }) => call.kind);
  expect(kinds).toContain('once');
  expect(kinds).not.toContain('retrying');
});

import { beforeAll, describe, expect, test } from 'vitest';
import { labelOf } from '../../chaos/calls.js';
import { check, type History, PROMPT } from '../../chaos/checker.js';
import { runChaos } from '../../chaos/run.js';
import type { Timetable } from '../../chaos/schedules.js';
import type { Effect } from '../../support/deployment.js';

const rulesOf = (violations: { rule: string }[]) => [
  ...new Set(violations.map(({ rule }) => rule)),
];

describe('a short run with every kind of fault', () => {
  let run: Awaited<ReturnType<typeof runChaos>>;
  beforeAll(async () => {
    run = await runChaos({ seed: 1, tasks: 165, faults: 11, patience: 45_000 });
  }, 300_000);

  test('breaks no rule', () => {
    expect(run.violations).toEqual([]);
    expect(Object.keys(run.summary.faults)).toHaveLength(11);
    expect(run.summary.childrenStarted).toBeGreaterThan(0);
    expect(run.summary.noisyOwnerRefused).toContain('max_redis_bytes_per_owner');
    expect(run.summary.requestsRetried).toBeGreaterThan(0);
  });

  type Forgery = (history: History, story: History['stories'][number]) => unknown;
  test.each<[string, Forgery]>([
    ['lost', (_, story) => story.sightings.push({ state: 'missing' })],
    ['refused', (_, story) => (story.refusal = 'max_tasks')],
    ['late', (_, story) => (story.acceptedAt! -= 2 * PROMPT)],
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
    [
      'unheard',
      (history, { taskId }) =>
        (history.webhooks = history.webhooks.filter(({ body }) => body.data.taskId !== taskId)),
    ],
    ['misheard', ({ webhooks }) => webhooks.push({ ...webhooks[0]!, id: 'another' })],
    ['miscounted', ({ metrics }) => (metrics[0] += 'longhaul_queue_jobs{pool="other"} 1\n')],
    ['miscounted', ({ usage }) => usage.push({ tool: 'once', tasks: 1 })],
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

  test.each<[string, (runs: Timetable['runs'], history: History) => unknown]>([
    [
      'misfired',
      (runs) =>
        runs.splice(
          runs.findIndex(({ outcome }) => outcome === 'skipped'),
          1,
        ),
    ],
    ['misfired', (runs) => runs.push({ ...runs[0]!, taskId: 'another' })],
    [
      'overlapped',
      (runs, { effects }) =>
        (effects.find(
          ({ taskId, event }) =>
            taskId === runs.findLast((one) => one.outcome === 'succeeded')!.taskId &&
            event === 'started',
        )!.time = 0),
    ],
    ['stopped', (_, { timetable }) => (timetable!.calmFrom = Infinity)],
  ])('would have been failed for a schedule that %s', (rule, forge) => {
    const history = structuredClone(run.history);
    forge(history.timetable!.runs, history);
    expect(rulesOf(check(history))).toEqual([rule]);
  });

  type TreeForgery = (history: History, root: History['stories'][number], leaf: Effect) => unknown;
  test.each<[string, string, TreeForgery]>([
    ['a parent left waiting', 'unwoken', (_, root) => (root.last = { state: 'working' })],
    ['a leaf started twice', 'duplicated', ({ effects }, _, leaf) => effects.push(leaf)],
    [
      'a branch made twice',
      'duplicated',
      ({ effects }, { call }, leaf) => effects.push({ ...leaf, event: `${labelOf(call)}.0` }),
    ],
    [
      'a child left live',
      'orphaned',
      ({ children }, _, leaf) => (children[leaf.taskId] = { state: 'working' }),
    ],
    [
      'a child left queued',
      'orphaned',
      ({ metrics }) => (metrics[0] += 'longhaul_tasks_created_total{tool="leaf"} 1\n'),
    ],
  ])('would have been failed for %s', (_, rule, forge) => {
    const history = structuredClone(run.history);
    const root = history.stories.find(
      ({ call, last }) =>
        call.kind === 'tree' &&
        last?.state === 'succeeded' &&
        last.text!.includes(`${labelOf(call)}.0.0`),
    )!;
    forge(
      history,
      root,
      history.effects.find(({ event }) => event === `${labelOf(root.call)}.0.0`)!,
    );
    expect(rulesOf(check(history))).toContain(rule);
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

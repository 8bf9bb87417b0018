import { MAX_DEATHS } from '../../src/task/timing.js';
import type { Effect } from '../support/deployment.js';
import type { Received } from '../support/receiver.js';
import { labelOf, proofOf, toolOf } from './calls.js';
import type { Story } from './client.js';
import { isLive, type Sighting } from './paths.js';
import { LOCK_DURATION } from './plan.js';
import { brokenBySchedules, type Timetable } from './schedules.js';
import { isTreeResult, rootOf } from './trees.js';

/** What a run leaves to be judged. None of it is read from Redis. */
export interface History {
  /** `last` is a look from outside after the run; `fetched` is the hash of the files that it made. */
  stories: (Story & { last?: Sighting; statusMessage?: string; fetched?: string })[];
  /** What the one webhook for `task.ended` was sent, repeats included. */
  webhooks: Received[];
  effects: Effect[];
  /** A last look at each child that started, by id. One that succeeded is soon `missing`. */
  children: Record<string, Sighting>;
  /** The text of `/metrics` on each front end. */
  metrics: string[];
  /** The rows of the operator page's Usage view. */
  usage: { tool: string; tasks: number }[];
  timetable?: Timetable;
}

export interface Violation {
  rule:
    | 'lost'
    | 'stuck'
    | 'refused'
    | 'late'
    | 'unwoken'
    | 'changed'
    | 'repeated'
    | 'duplicated'
    | 'orphaned'
    | 'wrong'
    | 'uncleaned'
    | 'unheard'
    | 'misheard'
    | 'miscounted'
    | 'misfired'
    | 'overlapped'
    | 'stopped'
    | 'crashed';
  detail: string;
}

type Tale = History['stories'][number];

const CHILD_SERIES = /\{tool="(branch|leaf|copy_files_batch|noise|noise_child|scheduled)"/;
/** Faults that overlap can keep a task from starting for a few lock durations. */
export const PROMPT = 8 * LOCK_DURATION;

export function check(history: History): Violation[] {
  const { stories, effects, children, metrics } = history;
  const byTask = groupBy(effects, ({ taskId }) => taskId);
  const byEvent = groupBy(effects, ({ event }) => event);
  const byRoot = groupBy(effects, ({ event }) => rootOf(event) ?? '');
  const ofTasks = stories.flatMap((story) => {
    const own = byTask.get(story.taskId ?? '') ?? [];
    const childRuns = byRoot.get(labelOf(story.call)) ?? [];
    const descendants = [...groupBy(childRuns, ({ event }) => event).values()].map((runs) => ({
      runs,
      effects: byTask.get(runs[0]!.taskId)!,
      live: runs.some(({ taskId }) => isLive(children[taskId]!)),
    }));
    const broken = [
      ...brokenRules(story, own, byEvent.get(labelOf(story.call)) ?? []),
      ...brokenByTree(story, descendants),
    ];
    const detail = JSON.stringify({
      ...story,
      params: undefined,
      sightings: story.sightings.slice(-3),
    });
    return broken.map((rule) => ({ rule, detail }));
  });
  // The counters also know of the children that never started.
  const allEnded = stories.every(({ last }) => last && !isLive(last));
  const orphans = (allEnded ? metrics.map(liveChildren) : []).filter((live) => live > 0);
  return [
    ...ofTasks,
    ...unheardOf(history).map(({ taskId }): Violation => ({ rule: 'unheard', detail: taskId! })),
    ...misheard(history),
    ...brokenBySchedules(history),
    ...orphans.map((live): Violation => ({
      rule: 'orphaned',
      detail: `${live} children are live`,
    })),
    ...metrics.flatMap((text) => miscounts(stories, text)),
    ...miscountedUsage(history),
  ];
}

/** One place in a tree. `runs` has an entry for each time that a tool began there, under any id. */
interface Descendant {
  runs: Effect[];
  effects: Effect[];
  live: boolean;
}

function brokenByTree({ call, last }: Tale, descendants: Descendant[]): Violation['rule'][] {
  if (!last || descendants.length === 0) return [];
  const isLeaf = ({ event }: Effect) => call.kind === 'tree' && event.split('.').length === 3;
  const hasLiveLeaf = descendants.some(({ runs, live }) => live && isLeaf(runs[0]!));
  return namesOf({
    unwoken: call.kind === 'tree' && isLive(last) && !hasLiveLeaf,
    duplicated: descendants.some(({ runs: [first, ...later] }) =>
      later.some((run) => isLeaf(run) || run.taskId !== first!.taskId),
    ),
    orphaned: !isLive(last) && descendants.some(({ live }) => live),
    uncleaned: descendants.some(
      ({ effects, live }) => !live && !effects.some(({ event }) => event === 'cleanup'),
    ),
  });
}

function namesOf(rules: Partial<Record<Violation['rule'], boolean>>): Violation['rule'][] {
  return Object.entries(rules).flatMap(([rule, broken]) => (broken ? (rule as never) : []));
}

/** `runs` has an entry for each time that a tool began on this call, under whichever task id. */
function brokenRules(story: Tale, effects: Effect[], runs: Effect[]): Violation['rule'][] {
  const { call, taskId, last, cancelledAt } = story;
  const all = [...story.sightings, ...(last ? [last] : [])];
  if (all.some(({ state }) => state === 'missing')) return ['lost'];
  const endedAt = story.sightings.findIndex((seen) => !isLive(seen));
  if (endedAt < 0 || !last) return ['stuck'];

  const ending = all[endedAt]!;
  const count = (event: string) => effects.filter((effect) => effect.event === event).length;
  return namesOf({
    // One request may have been under way as the cancel was acknowledged.
    changed:
      all
        .slice(endedAt)
        .some(({ state, text }) => state !== ending.state || text !== ending.text) ||
      endedAt > (cancelledAt ?? Infinity) + 1,
    repeated:
      runs.some((run) => run.taskId !== taskId) || (toolOf(call) === 'once' && runs.length > 1),
    refused: story.refusal !== undefined,
    late: Number(effects[0]?.time) > story.acceptedAt! + PROMPT,
    wrong: !isRight(story, ending, count),
    uncleaned: count('started') > 0 && count('cleanup') === 0,
  });
}

function isRight(
  { call, fetched }: Tale,
  { state, text }: Sighting,
  count: (event: string) => number,
) {
  if (state === 'cancelled') return call.cancelAfter !== undefined;
  if (state === 'interrupted') return toolOf(call) === 'once' || count('started') >= MAX_DEATHS;
  if (call.kind === 'tree')
    return state === 'succeeded' && isTreeResult(JSON.parse(text!), labelOf(call));
  const proof = proofOf(call);
  if (call.kind === 'copy') return state === 'succeeded' && fetched === proof;
  const witnessed = call.kind === 'transfer' ? fetched === proof : count('left') > 0;
  return (
    state === (call.kind === 'erring' ? 'tool_error' : 'succeeded') &&
    text?.includes(proof) &&
    witnessed
  );
}

/** The tasks that their clients have seen end, and of which the webhook has not been told. */
export function unheardOf({ stories, webhooks }: Pick<History, 'stories' | 'webhooks'>): Tale[] {
  const heard = new Set(webhooks.map(({ body }) => body.data?.taskId));
  return stories.filter(
    ({ taskId, sightings }) => taskId && !sightings.every(isLive) && !heard.has(taskId),
  );
}

/** Each message must be about a client's task, give its outcome, and repeat under one id. */
function misheard({ stories, webhooks }: History): Violation[] {
  const outcomes = new Map(stories.map(({ taskId, last }) => [taskId, last?.state]));
  return [...groupBy(webhooks, ({ body }) => body.data?.taskId)].flatMap(([taskId, messages]) => {
    const right = messages.every(
      ({ id, body }) =>
        id === messages[0]!.id && body.data && body.data.outcome === outcomes.get(taskId),
    );
    return right ? [] : { rule: 'misheard', detail: JSON.stringify(messages.slice(0, 3)) };
  });
}

/** The outcome counters must equal the history, and the queues must be empty. */
function miscounts(stories: Tale[], text: string): Violation[] {
  const ended = stories.filter(({ last }) => last && !isLive(last));
  const expected = groupBy(
    ended,
    ({ call, last }) =>
      `longhaul_tasks_finished_total{tool="${toolOf(call)}",outcome="${last!.state}"}`,
  );
  const shown = new Map(
    seriesIn(text, 'tasks_finished_total|queue_jobs').filter(([name]) => !CHILD_SERIES.test(name)),
  );
  return [...new Set([...shown.keys(), ...expected.keys()])].flatMap((series) => {
    const [is, should] = [shown.get(series), expected.get(series)?.length ?? 0];
    return is === should ? [] : { rule: 'miscounted', detail: `${series} is ${is}, not ${should}` };
  });
}

/** Usage must count each client's task that has ended, once. */
function miscountedUsage({ stories, usage }: History): Violation[] {
  const ended = stories.filter(({ last }) => last && !isLive(last));
  return [...groupBy(ended, ({ call }) => toolOf(call))].flatMap(([tool, { length }]) => {
    const is = usage.reduce((sum, row) => sum + (row.tool === tool ? row.tasks : 0), 0);
    return is === length
      ? []
      : { rule: 'miscounted', detail: `${tool} has a usage of ${is} tasks, not ${length}` };
  });
}

/** How many children have been created and have not ended, by the counters. */
export function liveChildren(text: string): number {
  const total = (metric: string) =>
    seriesIn(text, metric).reduce(
      (sum, [name, value]) => sum + (CHILD_SERIES.test(name) ? value : 0),
      0,
    );
  return total('tasks_created_total') - total('tasks_finished_total');
}

function seriesIn(text: string, metrics: string): [string, number][] {
  const lines = text.matchAll(new RegExp(`^(longhaul_(?:${metrics})\\{.*\\}) (\\S+)$`, 'gm'));
  return [...lines].map(([, series, value]) => [series!, Number(value)]);
}

export function groupBy<T>(items: T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

import { MAX_DEATHS } from '../../src/task/timing.js';
import type { Effect } from '../support/deployment.js';
import { labelOf, proofOf, toolOf } from './calls.js';
import type { Story } from './client.js';
import { isLive, type Sighting } from './paths.js';

/** What a run leaves to be judged. None of it is read from Redis. */
export interface History {
  /** `last` is a look from outside after the run; `fetched` is the hash of what its link served. */
  stories: (Story & { last?: Sighting; fetched?: string })[];
  effects: Effect[];
  /** The text of `/metrics` on each front end. */
  metrics: string[];
}

export interface Violation {
  rule:
    'lost' | 'stuck' | 'changed' | 'repeated' | 'wrong' | 'uncleaned' | 'miscounted' | 'crashed';
  detail: string;
}

type Tale = History['stories'][number];

export function check({ stories, effects, metrics }: History): Violation[] {
  const byTask = groupBy(effects, ({ taskId }) => taskId);
  const byEvent = groupBy(effects, ({ event }) => event);
  const ofTasks = stories.flatMap((story) => {
    const own = byTask.get(story.taskId ?? '') ?? [];
    const broken = brokenRules(story, own, byEvent.get(labelOf(story.call)) ?? []);
    const detail = JSON.stringify({
      ...story,
      params: undefined,
      sightings: story.sightings.slice(-3),
    });
    return broken.map((rule) => ({ rule, detail }));
  });
  return [...ofTasks, ...metrics.flatMap((text) => miscounts(stories, text))];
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
  const rules = {
    // One request may have been under way as the cancel was acknowledged.
    changed:
      all
        .slice(endedAt)
        .some(({ state, text }) => state !== ending.state || text !== ending.text) ||
      endedAt > (cancelledAt ?? Infinity) + 1,
    repeated:
      runs.some((run) => run.taskId !== taskId) || (toolOf(call) === 'once' && runs.length > 1),
    wrong: !isRight(story, ending, count),
    uncleaned: count('started') > 0 && count('cleanup') === 0,
  };
  return Object.entries(rules).flatMap(([rule, broken]) => (broken ? (rule as never) : []));
}

function isRight(
  { call, fetched }: Tale,
  { state, text }: Sighting,
  count: (event: string) => number,
) {
  if (state === 'cancelled') return call.cancelAfter !== undefined;
  if (state === 'interrupted') return toolOf(call) === 'once' || count('started') >= MAX_DEATHS;
  const proof = proofOf(call);
  const witnessed = call.kind === 'transfer' ? fetched === proof : count('left') > 0;
  return (
    state === (call.kind === 'erring' ? 'tool_error' : 'succeeded') &&
    text?.includes(proof) &&
    witnessed
  );
}

/** The outcome counters must equal the history, and the queues must be empty. */
function miscounts(stories: Tale[], text: string): Violation[] {
  const ended = stories.filter(({ last }) => last && !isLive(last));
  const expected = groupBy(
    ended,
    ({ call, last }) =>
      `longhaul_tasks_finished_total{tool="${toolOf(call)}",outcome="${last!.state}"}`,
  );
  const lines = [
    ...text.matchAll(/^(longhaul_(?:tasks_finished_total|queue_jobs)\{.*\}) (\S+)$/gm),
  ];
  const shown = new Map(lines.map(([, series, value]) => [series!, Number(value)]));
  return [...new Set([...shown.keys(), ...expected.keys()])].flatMap((series) => {
    const [is, should] = [shown.get(series), expected.get(series)?.length ?? 0];
    return is === should ? [] : { rule: 'miscounted', detail: `${series} is ${is}, not ${should}` };
  });
}

export function groupBy<T>(items: T[], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

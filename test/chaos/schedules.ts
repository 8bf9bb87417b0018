import { setTimeout as sleep } from 'node:timers/promises';
import type { Run, Schedule } from '../../src/task/schedule.js';
import { until } from '../support/until.js';
import { Wire2026 } from '../support/wire.js';
import type { History, Violation } from './checker.js';

const PERIOD = 2000;
/** How long each schedule's runs work. */
const WORK = { quick: 0, middling: 1500, long: 2500 };

export interface Timetable {
  /** Every run that was ever listed, as it was last seen. */
  runs: (Run<string> & { name: string })[];
  /** No fault came after this. */
  calmFrom: number;
}

/** Puts the schedules, and reads their runs before they are forgotten. */
export async function startSchedules(url: string, token: string) {
  const client = new Wire2026(url, { token });
  const ask = (method: string, params = {}) =>
    client.request(`longhaul/schedules/${method}`, params);
  const cron = `*/${PERIOD / 1000} * * * * *`;
  for (const [name, work] of Object.entries(WORK))
    await ask('put', { name, cron, tool: 'scheduled', input: { steps: [{ sleep: work }] } });

  const seen = new Map<string, Timetable['runs'][number]>();
  async function look() {
    const { schedules }: { schedules: Schedule[] } = await ask('list');
    for (const { name, runs } of schedules)
      for (const run of runs.toReversed())
        seen.set(`${name} ${run.at} ${run.taskId}`, { ...run, name });
    return [...seen.values()];
  }
  let looking = true;
  const looks = (async () => {
    while (looking)
      await look()
        .catch(() => {})
        .then(() => sleep(500));
  })();

  return {
    async stop(patience: number): Promise<Timetable> {
      looking = false;
      await looks;
      const calmFrom = Date.now();
      const going = async () => stoppedIn({ runs: await look(), calmFrom }).length === 0;
      await until(going, 'the schedules to go on', patience).catch(() => {});
      for (const name of Object.keys(WORK)) await until(() => ask('pause', { name }));
      return { runs: await until(look), calmFrom };
    },
  };
}

function stoppedIn({ runs, calmFrom }: Timetable): string[] {
  const good = runs.filter(
    ({ at, outcome }) => outcome === 'succeeded' && Date.parse(at) > calmFrom,
  );
  return Object.keys(WORK).filter((name) => !good.some((run) => run.name === name));
}

export function brokenBySchedules({ timetable, effects, metrics }: History): Violation[] {
  if (!timetable) return [];
  const broken = stoppedIn(timetable).map((detail): Violation => ({ rule: 'stopped', detail }));
  const timeOf = ({ taskId }: Run<string>, event: string) =>
    Number(effects.find((effect) => effect.taskId === taskId && effect.event === event)?.time);
  for (const name of Object.keys(WORK)) {
    const runs = timetable.runs.filter((run) => run.name === name);
    for (const [before, run] of pairsIn(runs))
      if (Date.parse(run.missedSince ?? run.at) !== Date.parse(before.at) + PERIOD)
        broken.push({ rule: 'misfired', detail: JSON.stringify([before, run]) });
    for (const [before, run] of pairsIn(runs.filter(({ taskId }) => taskId)))
      if (timeOf(run, 'started') < timeOf(before, 'cleanup'))
        broken.push({ rule: 'overlapped', detail: JSON.stringify([before, run]) });
  }

  const listed = timetable.runs.filter(({ taskId }) => taskId).length;
  const made = /^longhaul_tasks_created_total\{tool="scheduled",path="schedule"\} (\d+)/m.exec(
    metrics[0]!,
  )?.[1];
  const refused = timetable.runs.filter(({ outcome }) => outcome === 'refused').length;
  if (Number(made) !== listed || refused > 0)
    broken.push({
      rule: 'misfired',
      detail: `${made} tasks for ${listed} runs, and ${refused} refused`,
    });
  return broken;
}

function pairsIn<T>(items: T[]): [T, T][] {
  return items.slice(1).map((item, at) => [items[at]!, item]);
}

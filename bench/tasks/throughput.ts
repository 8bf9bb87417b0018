import { join } from 'node:path';
import { buildRelease } from '../../test/support/release.js';
import { until } from '../../test/support/until.js';
import { cpuTime } from '../cpu-time.js';
import { metered } from './cpu-cost.js';
import { LoadClient } from './load-client.js';
import {
  clock,
  type Contender,
  type Figure,
  interleave,
  median,
  rate,
  ratio,
  scaled,
  spread,
} from './measure.js';
import { type Fleet, fleetOf, type Running, Testbed } from './testbed.js';

export const CLIENTS = 16;
export const SLOTS = 32;
const ROUND = 3000;
/** Node takes some thousands of requests to compile what they run. */
const WARM_UP = 9000;
const BATCH = scaled(10_000);
const here = (name: string): string => join(import.meta.dirname, name);

/** Has every client do the work over and over, for one round. */
export function busy<Client>(
  clients: Client[],
  work: (client: Client) => Promise<unknown>,
): Contender {
  return (warmingUp) => rate(clients, warmingUp ? WARM_UP : ROUND, work);
}

/**
 * It replies in JSON, which is quicker than its default of SSE. It has only the 2025 protocol, so
 * that is the baseline for both versions. It uses one core where Longhaul is three processes, so the
 * ratios rise with the number of cores.
 */
async function startSdk(): Promise<Running> {
  return (await Testbed.open()).run(here('baseline-sdk.mjs'));
}

async function fleetOfRelease(release: '0.1' | '0.2'): Promise<Fleet> {
  return fleetOf(1, SLOTS, undefined, join(await buildRelease(release), 'dist/src/cli/main.js'));
}

export async function polling(): Promise<Figure[]> {
  const [sdk, fleet, released] = await Promise.all([
    startSdk(),
    fleetOf(1, SLOTS),
    fleetOfRelease('0.2'),
  ]);
  const poll = async (url: string, version: 2025 | 2026): Promise<Contender> => {
    const clients = await LoadClient.many(CLIENTS, url, version);
    const tasks = new Map<LoadClient, string>();
    for (const client of clients) tasks.set(client, await client.create('noop'));
    return busy(clients, (client) => client.request('tasks/get', { taskId: tasks.get(client) }));
  };
  const sides = [fleet, released].flatMap(({ url }) => [poll(url, 2025), poll(url, 2026)]);
  const [baseline, older, newer, olderBefore, newerBefore] = await interleave(
    ...(await Promise.all([poll(sdk.url, 2025), ...sides])),
  );
  return [
    ratio('tasks/get, 2025', older!, baseline!, { atLeast: 2.6 }),
    ratio('tasks/get, 2026', newer!, baseline!, { atLeast: 2.5 }),
    ratio("tasks/get, 2025, beside 0.2's", older!, olderBefore!, { atLeast: 1 }),
    ratio("tasks/get, 2026, beside 0.2's", newer!, newerBefore!, { atLeast: 1 }),
  ];
}

export async function createToResult(client: LoadClient): Promise<unknown> {
  return client.request('tasks/result', { taskId: await client.create('noop') });
}

export async function roundTrip(): Promise<Figure[]> {
  const [server, fleet, released] = await Promise.all([
    startSdk(),
    fleetOf(1, SLOTS),
    fleetOfRelease('0.1'),
  ]);
  const side = async ({ url }: { url: string }): Promise<Contender> =>
    busy(await LoadClient.many(CLIENTS, url, 2025), createToResult);
  const longhaul = metered('a call, Longhaul', fleet.processes, await side(fleet));
  const before = metered('a call, Longhaul 0.1', released.processes, await side(released));
  const sdk = metered('a call, the SDK', { server: server.process }, await side(server));
  const [ours, , theirs] = await interleave(longhaul.run, before.run, sdk.run);
  const [redis, redisBefore] = [longhaul.costIn('Redis'), before.costIn('Redis')];
  return [
    ratio('create to result', ours!, theirs!, { atLeast: 0.7 }),
    ratio("Redis's CPU, beside 0.1's", redis, redisBefore, { atMost: 1 }, ' µs'),
    ...[longhaul, before, sdk].map((one) => one.cost()),
  ];
}

/**
 * Each side has a Redis, a producer and a worker of its own. The producer times each batch. The bare
 * jobs have no priority. A task costs Redis less here than in `roundTrip`, since writes are batched
 * across concurrent tasks: up to 64 here, and about two with 16 clients.
 */
export async function pipeline(): Promise<Figure[]> {
  const costs: Record<string, number[][]> = { Longhaul: [], BullMQ: [] };
  const sides = Object.keys(costs).map(async (side) => {
    const testbed = await Testbed.open({ LONGHAUL_CONCURRENCY: '64' });
    const worker = await (side === 'Longhaul'
      ? testbed.worker()
      : testbed.run(here('baseline-bullmq.mjs')));
    const producer = await testbed.run(here('producer.mjs'), side, String(BATCH));
    const spent = async (): Promise<number[]> => [
      ...[testbed.redis, producer, worker].map(({ process }) => cpuTime(process.pid).own * 1e6),
      await testbed.info('total_commands_processed'),
    ];
    return async () => {
      const before = await spent();
      const perSecond = Number(await (await fetch(producer.url)).text());
      costs[side]!.push((await spent()).map((total, index) => (total - before[index]!) / BATCH));
      return perSecond;
    };
  });
  const [ours, theirs] = await interleave(...(await Promise.all(sides)));
  return [
    ratio('store, queue and runner', ours!, theirs!, { atLeast: 0.4 }),
    ...Object.entries(costs).map(([side, rounds]) => {
      const [redis, making, running, commands] = [0, 1, 2, 3].map((index) =>
        Math.round(median(rounds.map((round) => round[index]!))),
      );
      const measured = `Redis ${redis} µs (${commands} commands), producer ${making} µs, worker ${running} µs`;
      return { what: `CPU for a task, ${side}`, measured };
    }),
  ];
}

export async function scaling(): Promise<Figure[]> {
  const fleets = [4, 1].map(async (size) => {
    const { testbed, url } = await fleetOf(size, 4);
    const clients = await LoadClient.many(CLIENTS, url, 2026);
    return async () => {
      const [count, before, startedAt] = [240 * size, await testbed.finished('nap'), clock()];
      await spread(clients, count, (client) => client.create('nap'));
      const done = async (): Promise<boolean> => (await testbed.finished('nap')) === before + count;
      await until(done, 'the tasks', 60_000, 10);
      return (count * 1000) / (clock() - startedAt);
    };
  });
  const [four, one] = await interleave(...(await Promise.all(fleets)));
  return [ratio('four workers to one', four!, one!, { atLeast: 3.6 })];
}

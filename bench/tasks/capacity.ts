import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/until.js';
import { LoadClient } from './load-client.js';
import { type Figure, interleave, rate, ratio, scaled, show, spread } from './measure.js';
import { residentMemory, type Running, Testbed } from './testbed.js';
import { createToResult } from './throughput.js';

/** Waits until the reconciler has seen every job once, which it does for a task that has to wait. */
export async function settle(testbed: Testbed): Promise<void> {
  const soon = (): Promise<number> =>
    testbed.redis.client.zcount('{longhaul}:task-timers', 0, Date.now() + 60_000);
  await until(async () => (await soon()) === 0, 'the reconciler', 300_000);
  await until(async () => (await testbed.info('aof_rewrite_in_progress')) === 0);
}

/** The milliseconds of CPU time that Redis uses in a second. */
export async function idleCpu(testbed: Testbed): Promise<number> {
  const cpu = async (): Promise<number> =>
    (await testbed.info('used_cpu_user')) + (await testbed.info('used_cpu_sys'));
  const before = await cpu();
  await sleep(4000);
  return (((await cpu()) - before) * 1000) / 4;
}

/** What a front end and a worker send, not counting what their scripts run inside Redis. */
export async function idle(): Promise<Figure[]> {
  const seconds = 30;
  const testbed = await Testbed.open();
  await Promise.all([testbed.frontEnd(), testbed.worker()]);
  await sleep(2000);
  const monitor = await testbed.redis.client.monitor();
  let commands = 0;
  monitor.on('monitor', (_time, _args, source) => source === 'lua' || commands++);
  await sleep(seconds * 1000);
  monitor.disconnect();
  return [
    {
      what: 'commands from an idle front end and worker',
      measured: `${show(commands / seconds)} a second`,
      target: 'at most 10',
      met: commands / seconds <= 10,
    },
  ];
}

/** Live tasks that are queued for a pool with no worker. */
export async function backlog(): Promise<Figure[]> {
  const counts = [100_000, 10_000].map(scaled);
  const sides = [];
  for (const count of counts) {
    const testbed = await Testbed.open();
    const { url, adminUrl } = await testbed.frontEnd();
    const ids: string[] = [];
    await spread(await LoadClient.many(32, url, 2026), count, async (client) =>
      ids.push(await client.create('noop')),
    );
    await settle(testbed);
    sides.push({ testbed, ids, url, adminUrl });
  }
  type Side = (typeof sides)[number];

  const cost =
    (work: (client: LoadClient, side: Side) => Promise<unknown>) => async (side: Side) => {
      const client = await LoadClient.connect(side.url, 2026);
      return 1000 / (await rate([client], 1000, () => work(client, side)));
    };
  const costs: Record<string, (side: Side) => Promise<number>> = {
    "Redis's idle CPU": ({ testbed }) => idleCpu(testbed),
    get: cost((client, { ids }) =>
      client.request('tasks/get', { taskId: ids[Math.floor(Math.random() * ids.length)] }),
    ),
    list: cost((client) => client.request('tools/call', { name: 'list_tasks' })),
    scrape: cost(async (_, { adminUrl }) => (await fetch(`${adminUrl}/metrics`)).text()),
    // Each is cancelled again, so that the number of live tasks stays as it is.
    'create and cancel': cost(async (client) =>
      client.request('tasks/cancel', { taskId: await client.create('noop') }),
    ),
  };

  const figures: Figure[] = [];
  for (const [what, measure] of Object.entries(costs)) {
    const [large, small] = await interleave(...sides.map((side) => () => measure(side)));
    const unit = what.includes('CPU') ? ' ms/s' : ' ms';
    figures.push(
      ratio(
        `${what}, ${counts.map(show).join(' live tasks to ')}`,
        large!,
        small!,
        { atMost: 1.3 },
        unit,
      ),
    );
  }
  return figures;
}

/** Ended tasks, of which the oldest page's worth were cancelled and the rest have succeeded. */
export async function history(): Promise<Figure[]> {
  const counts = [100_000, 10_000].map(scaled);
  const since = new Date().toISOString();
  const sides: Running[] = [];
  for (const count of counts) {
    const testbed = await Testbed.open({ LONGHAUL_CONCURRENCY: '64' });
    const frontEnd = await testbed.frontEnd();
    const clients = await LoadClient.many(32, frontEnd.url, 2026);
    await spread(clients, 50, async (client) =>
      client.request('tasks/cancel', { taskId: await client.create('nap') }),
    );
    const worker = await testbed.worker();
    await spread(clients, count - 50, (client) => client.create('noop'));
    await until(async () => (await testbed.finished('noop')) === count - 50, 'the tasks', 900_000);
    await worker.process.kill('SIGTERM');
    await settle(testbed);
    sides.push(frontEnd);
  }

  const list = (filter: Record<string, unknown>) => (client: LoadClient) =>
    client.request('longhaul/tasks/list', filter);
  const pages: Record<string, (client: LoadClient, side: Running) => Promise<unknown>> = {
    'a page of a filter that matches few': list({ tool: 'nap', outcome: 'cancelled', since }),
    'a page of a filter that matches most': list({ status: 'completed', since }),
  };
  const figures: Figure[] = [];
  for (const [what, read] of Object.entries(pages)) {
    const cost = (side: Running) => async () => {
      const client = await LoadClient.connect(side.url, 2026);
      return 1000 / (await rate([client], 1000, () => read(client, side)));
    };
    const [large, small] = await interleave(...sides.map(cost));
    const title = `${what}, ${counts.map(show).join(' ended tasks to ')}`;
    figures.push(ratio(title, large!, small!, { atMost: 1.3 }, ' ms'));
  }
  return figures;
}

export async function streams(): Promise<Figure[]> {
  const testbed = await Testbed.open();
  const frontEnd = await testbed.frontEnd();
  const creator = await LoadClient.connect(frontEnd.url, 2026);
  const before = await testbed.info('connected_clients');
  const open: LoadClient[] = [];
  for (let stream = 0; stream < scaled(5000); stream++) {
    const [listener, taskId] = await Promise.all([
      LoadClient.connect(frontEnd.url, 2026),
      creator.create('noop'),
    ]);
    open.push(listener);
    await new Promise<void>((resolve, reject) => {
      listener.connection.onData = (text) => text.includes('"notifications/tasks"') && resolve();
      listener
        .request('subscriptions/listen', { notifications: { taskIds: [taskId] } })
        .catch(reject);
    });
  }
  const [memory, after] = [residentMemory(frontEnd), await testbed.info('connected_clients')];
  for (const listener of open) listener.close();
  return [
    {
      what: `${show(open.length)} open streams`,
      measured: `${memory.toFixed(0)} MiB; Redis connections ${before} before, ${after} with them`,
      target: 'under 300 MiB; no more connections',
      met: memory < 300 && after <= before,
    },
  ];
}

export async function storage(): Promise<Figure[]> {
  const count = scaled(20_000);
  const testbed = await Testbed.open();
  const clients = await LoadClient.many(16, (await testbed.frontEnd()).url, 2025);
  const used = async (): Promise<number> =>
    (await testbed.info('used_memory')) - (await testbed.info('mem_not_counted_for_evict'));
  const empty = await used();
  const perTask = async (state: string): Promise<Figure> => {
    await settle(testbed);
    const kib = ((await used()) - empty) / count / 1024;
    return {
      what: `Redis memory for ${state} task`,
      measured: `${kib.toFixed(2)} KiB`,
      target: 'under 3 KiB',
      met: kib < 3,
    };
  };
  await spread(clients, count, (client) => client.create('noop'));
  const queued = await perTask('a queued');
  await testbed.worker();
  await until(async () => (await testbed.finished('noop')) === count, 'the tasks', 300_000);
  return [queued, await perTask('an ended')];
}

/** Flat is taken to mean: no more than a tenth more at the end than after the first quarter. */
export async function endurance(): Promise<Figure[]> {
  const testbed = await Testbed.open({ LONGHAUL_CONCURRENCY: '16' });
  const processes = { 'front end': await testbed.frontEnd(), worker: await testbed.worker() };
  const clients = await LoadClient.many(16, processes['front end'].url, 2025);
  const step = scaled(50_000);
  const readings: number[][] = [];
  for (let quarter = 0; quarter < 4; quarter++) {
    await spread(clients, step, createToResult);
    readings.push(Object.values(processes).map(residentMemory));
  }
  return Object.keys(processes).map((name, index) => {
    const series = readings.map((reading) => reading[index]!);
    return {
      what: `${name} memory after each ${show(step)} tasks`,
      measured: `${series.map((mib) => mib.toFixed(0)).join(', ')} MiB`,
      target: 'flat',
      met: series[3]! <= 1.1 * series[0]!,
    };
  });
}

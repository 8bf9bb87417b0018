// A schedule's state, under any order of changes and of firings that come late. On the scripts alone.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Keyring } from '../../src/base/secret/keyring.js';
import { Namespace } from '../../src/redis/namespace.js';
import { type Due, ScheduleRecords } from '../../src/redis/schedules.js';
import { firingOf, timesAfter } from '../../src/task/cron.js';
import { startRedis } from '../support/redis.js';
import { loadScripts, PREFIX, Scripts } from './model/scripts.js';

const DAY = 86_400_000;
const TIMES = { name: 'a', cron: '*/5 * * * * *', timeZone: 'UTC' };
const TASK = { owner: 'ada', tool: 'tool', pool: 'default', resumable: false, cleanup: false };
const MOVES = ['put', 'pause', 'resume', 'remove', 'run', 'end', 'lease', 'fire'] as const;

async function play(scripts: Scripts, moves: [(typeof MOVES)[number], number][]) {
  const { schedules, tasks } = scripts;
  const id = schedules.idOf('ada', 'a');
  const read = async () => (await schedules.read(id))?.schedule;
  const next = () => timesAfter(TIMES, scripts.now, 1)[0]!;
  /** Each stays in hand for good, as with a front end that freezes or sends a command again. */
  const leases: (Due & { now: number })[] = [];
  const fired: number[] = [];
  let live: string | undefined;

  async function create(firing: any) {
    const paused = (await read())?.paused;
    const made = await tasks.create({
      task: { ...TASK, path: 'schedule', retention: DAY },
      timeout: DAY,
      input: { arguments: {}, askable: [] },
      firing,
      maxTasks: 1000,
      maxTasksPerOwner: 1000,
    });
    if (made.refused) return false;
    expect([live, firing.next && paused]).toEqual([undefined, undefined]);
    live = made.task.id;
    return true;
  }

  const perform = {
    put: () => schedules.put({ ...TIMES, ...TASK, next: next() }, { arguments: {} }, 1),
    pause: () => schedules.pause(id),
    resume: () => read().then((found) => found && schedules.resume(found, next())),
    remove: () => schedules.remove(id),
    run: () => create({ id, run: { at: scripts.now, manual: true } }),
    end: async () => live && tasks.cancel('ada', live).then(() => (live = undefined)),
    async lease(choice: number) {
      await scripts.advance(choice * 2000);
      const { due, now } = await schedules.lease(['tool'], 0);
      leases.unshift(...due.map((one) => ({ ...one, now })));
    },
    async fire(choice: number) {
      const lease = leases[choice % 2] ?? leases[0];
      if (!lease) return;
      const firing = firingOf(lease.schedule, lease.now);
      const made = !lease.running && (await create(firing));
      if (!made && !(await schedules.recordRun(firing, { outcome: 'skipped' }))) return;
      expect(firing.run.missedSince ?? firing.run.at).toBeGreaterThan(fired.at(-1) ?? 0);
      fired.push(firing.run.at);
    },
  };

  for (const [move, choice] of [['put', 0] as const, ...moves, ['remove', 0] as const]) {
    await scripts.advance(1);
    await perform[move](choice);
    const [schedule, keys] = [await read(), await scripts.read()];
    const indexes = {
      schedules: schedule,
      'schedule-timers': schedule && !schedule.paused,
      [`schedule-run:${id}`]: live,
      'schedules:paused': schedule?.paused,
      'schedules:failing': schedule?.failing && !schedule.paused,
    };
    for (const [name, has] of Object.entries(indexes))
      expect(PREFIX + name in keys, name).toBe(Boolean(has));
    const { runs = [] } = schedule ?? {};
    expect(runs.length).toBeLessThanOrEqual(20);
    for (const { taskId, outcome } of runs.filter((run) => run.taskId))
      expect(outcome).toBe(taskId === live ? 'working' : 'cancelled');
  }
  return fired.length;
}

test('no due time fires twice, no runs overlap, and the indexes follow the record', async () => {
  const redis = await startRedis();
  loadScripts(redis.client);
  const often = fc.constantFrom('lease', 'fire', 'lease', 'fire', 'put', 'resume');
  const move = fc.tuple(
    fc.oneof({ arbitrary: often, weight: 2 }, fc.constantFrom(...MOVES)),
    fc.nat(7),
  );
  let fired = 0;
  const property = fc.asyncProperty(
    fc.array(move, { minLength: 40, maxLength: 60 }),
    async (moves) => {
      fired += await play(await Scripts.on(redis.client), moves);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 20, unbiased: true }).finally(() => redis.close());
  expect(fired).toBeGreaterThan(30);
});

test('schedules that wait for a front end with their tool hold up no others', async () => {
  const redis = await startRedis();
  loadScripts(redis.client);
  const scripts = await Scripts.on(redis.client);
  const put = (name: string, tool: string, next: number) =>
    scripts.schedules.put({ ...TIMES, name, owner: 'ada', tool, next }, { arguments: {} }, 1000);
  await Promise.all(Array.from({ length: 250 }, (_, n) => put(`s${n}`, 'gone', 1000)));
  await put('last', 'tool', 2000);
  async function pass() {
    const names = [];
    for (let more = true; more;) {
      const leased = await scripts.schedules.lease(['tool'], 1000);
      names.push(...leased.due.map(({ schedule }) => schedule.name));
      more = leased.more;
    }
    return names;
  }
  expect(await pass()).toEqual(['last']);
  await scripts.advance(1000);
  expect(await pass()).toHaveLength(250);
  await redis.close();
});

test('corrupt schedules keep no others from being listed, leased or resealed', async () => {
  const redis = await startRedis();
  loadScripts(redis.client);
  await Scripts.on(redis.client);
  const namespace = new Namespace(redis.client, 'model', () => {});
  const under = (...secrets: string[]) => new ScheduleRecords(namespace, new Keyring(secrets));
  const old = under('old');
  const damage = [['record', '{'], ['record', 'null'], ['record', '{}'], ['input', 'x'], []];
  for (const [n, [field, value]] of damage.entries()) {
    await old.put({ ...TIMES, ...TASK, name: `s${n}`, next: 1000 }, { arguments: { n } }, 9);
    const key = namespace.key('schedule', old.idOf('ada', `s${n}`));
    if (field) await redis.client.hset(key, field, value!);
  }
  const { schedules } = await old.page({ owner: 'ada' });
  expect(schedules.map(({ name }) => name)).toEqual(['s3', 's4']);
  expect((await old.lease(['tool'], 0)).due).toHaveLength(2);
  await under('new', 'old').reseal();
  const resealed = await under('new').read(old.idOf('ada', 's4'));
  expect(resealed?.call).toEqual({ arguments: { n: 4 } });

  // Replacing or removing one gives back its place, its bytes and its key.
  const put = old.put({ ...TIMES, ...TASK, name: 's0', next: 1000 }, { arguments: {} }, 5);
  expect(await put).toMatchObject({ schedule: { name: 's0' } });
  for (const name of ['s0', 's1', 's2', 's3', 's4'])
    expect(await old.remove(old.idOf('ada', name))).toMatchObject({ name, owner: 'ada' });
  expect(await old.remove(old.idOf('ada', 's1'))).toBeUndefined();
  const totals = ['keys', 'bytes'].map((name) => namespace.key(name));
  expect(await redis.client.keys(namespace.key('schedule*'))).toEqual([]);
  expect(await Promise.all(totals.map((key) => redis.client.hgetall(key)))).toEqual([{}, {}]);
  await redis.close();
});

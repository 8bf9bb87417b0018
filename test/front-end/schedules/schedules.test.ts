import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { newId } from '../../../src/base/id.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { RARELY, schedulesOf } from './schedules.js';

const DAY = 86_400_000;
let longhaul: Deployment;
const as = (token: string) => schedulesOf(longhaul, { token });

beforeAll(async () => {
  longhaul = await deploy({
    frontEnds: 3,
    env: {
      LONGHAUL_NO_AUTH: undefined,
      LONGHAUL_TOKENS: 'ada:ada files:write admin,ada:weak,bob:bob,eve:eve,few:few',
      LONGHAUL_RATE_LIMIT: '0',
    },
  });
});
afterAll(() => longhaul.close());

const gated = (gate: string) => ({ input: { steps: [{ gate }] } });

describe.concurrent('a schedule', () => {
  test('makes one task for each due time, among three front ends', async () => {
    const { ask, put, runs } = as('bob');
    await put('often', { cron: '* * * * * *', tool: 'echo', input: { text: 'a secret' } });
    await until(async () => (await ask('get', 'often')).runs[1]);
    const paused = await ask('pause', 'often');
    expect(paused).not.toHaveProperty('next');
    const made = await runs(
      'often',
      ...paused.runs.toReversed().map((run: any) => run.outcome.replace('working', 'succeeded')),
    );
    for (const [nth, { at, missedSince = at }] of made.slice(1).entries())
      expect(Date.parse(missedSince)).toBe(Date.parse(made[nth].at) + 1000);

    const records = await Promise.all((await longhaul.taskIds()).map((id) => longhaul.record(id)));
    expect(new Set(records.flatMap(({ id, tool }) => (tool === 'echo' ? id : [])))).toEqual(
      new Set(made.flatMap(({ taskId }) => taskId ?? [])),
    );
    const stored = await longhaul.redis.client.hvals(longhaul.key('schedule:/3:bob/often'));
    expect(String(stored)).toMatch(/often/);
    expect(String(stored)).not.toMatch(/a secret/);
  });

  test('skips a time, and refuses a run, until the last run and its cleanup are over', async () => {
    const { ask, put, runs, makeDue } = as('bob');
    const gate = newId();
    await put('busy', { input: { cleanup: [{ gate }] } });
    const tries = await Promise.allSettled(Array.from({ length: 9 }, () => ask('run', 'busy')));
    expect(tries.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
    await runs('busy', 'succeeded');
    await makeDue('busy');
    const [{ taskId, manual }] = await runs('busy', 'succeeded', 'skipped');
    expect(manual).toBe(true);
    await expect(ask('run', 'busy')).rejects.toThrow('has not ended');
    longhaul.openGate(gate);
    await longhaul.reaches(taskId, 'done');
    await ask('run', 'busy');
  });

  test('makes one run after three days, and shows the gap', async () => {
    const { ask, put, runs, makeDue } = as('bob');
    const time = new Date(Date.now() - DAY / 2);
    const { next } = await put('gap', { cron: `0 ${time.getUTCHours()} * * *` });
    const missedSince = await makeDue('gap', Date.parse(next) - 3 * DAY);
    const at = new Date(Date.parse(next) - DAY).toISOString();
    expect(await runs('gap', 'succeeded')).toMatchObject([{ at, missedSince }]);
    expect(await ask('get', 'gap')).toMatchObject({ next });
  });

  test('that is put again at its due time runs once', async () => {
    const { put, runs, makeDue } = as('bob');
    await put('again');
    const at = await makeDue('again');
    while ((await put('again')).runs.length === 0);
    expect(await runs('again', 'succeeded')).toMatchObject([{ at }]);
  });

  test('stays paused when it is put again, and drops the times that it has missed', async () => {
    const { ask, put, makeDue, idOf } = as('bob');
    const { next } = await put('rest');
    await ask('pause', 'rest');
    expect(await put('rest')).toMatchObject({ paused: true, upcoming: [] });
    const key = longhaul.key(`schedule:${idOf('rest')}`);
    const record = JSON.parse((await longhaul.redis.client.hget(key, 'record'))!);
    await longhaul.redis.client.hset(key, 'record', JSON.stringify({ ...record, next: 1000 }));
    expect(await ask('resume', 'rest')).toMatchObject({ paused: false, next, runs: [] });
    const at = await makeDue('rest');
    const resumed = await ask('resume', 'rest');
    expect(resumed.runs[0]?.at ?? resumed.next).toBe(at);
  });

  test('that is removed lets its run end, and one of the same name starts afresh after it', async () => {
    const { ask, put, client } = as('bob');
    const gate = newId();
    await put('anew', gated(gate));
    const { taskId } = await ask('run', 'anew');
    await ask('remove', 'anew');
    await expect(ask('remove', 'anew')).rejects.toThrow('no schedule of that name');
    await put('anew');
    await expect(ask('run', 'anew')).rejects.toThrow('has not ended');
    longhaul.openGate(gate);
    expect(await client.ended(taskId)).toMatchObject({ status: 'completed' });
    expect(await ask('get', 'anew')).toMatchObject({ runs: [] });
    await ask('run', 'anew');
  });

  test('that is corrupt keeps neither its run from ending, nor others from firing', async () => {
    const { ask, put, client, runs, makeDue, idOf } = as('eve');
    const gate = newId();
    await Promise.all([put('corrupt', gated(gate)), put('sound')]);
    const { taskId } = await ask('run', 'corrupt');
    await longhaul.redis.client.hset(longhaul.key(`schedule:${idOf('corrupt')}`), 'record', '{');
    await longhaul.redis.client.zadd(longhaul.key('schedule-timers'), 0, idOf('corrupt'));
    await makeDue('sound');
    longhaul.openGate(gate);
    expect(await client.ended(taskId)).toMatchObject({ status: 'completed' });
    await runs('sound', 'succeeded');
    expect(await ask('remove', 'corrupt')).toMatchObject({ name: 'corrupt' });
  });

  test('runs with its stored scopes, and not for a weaker token or another owner', async () => {
    const { put, runs, makeDue, client } = as('ada');
    const call = { tool: 'scoped', input: { steps: [{ caller: 1 }] } };
    await expect(as('weak').put('mine', call)).rejects.toThrow(/scope/);
    await put('mine', call);
    await expect(as('weak').ask('run', 'mine')).rejects.toThrow(/scope/);
    for (const method of ['get', 'run', 'pause', 'resume', 'remove'])
      await expect(as('few').ask(method, 'mine')).rejects.toThrow('no schedule of that name');
    expect((await as('few').ask('list')).schedules).toEqual([]);

    await makeDue('mine');
    const [{ taskId }] = await runs('mine', 'succeeded');
    const { result } = await client.get(taskId);
    expect(JSON.parse(result.content[0].text)).toMatchObject({
      owner: 'ada',
      scopes: ['files:write', 'admin'],
    });
  });

  test.each([
    [{ cron: '0 2 30 2 *' }, 'that date never comes'],
    [{ cron: '0 2 31 4,6 *' }, 'that date never comes'],
    [{ cron: '0 2 * *' }, 'five fields'],
    [{ cron: '' }, 'five fields'],
    [{ cron: '0 24 * * *' }, '0-23'],
    [{ cron: '@reboot' }, 'is wrong'],
    [{ timeZone: 'Europe/Berlim' }, 'no time zone "Europe/Berlim"'],
    [{ timezone: 'Europe/Berlin' }, 'timezone'],
    [{ name: '../a' }, 'letters, digits'],
    [{ tool: 'ecoh' }, /no tool "ecoh".*echo/],
    [{ tool: 'echo', input: { text: 1 } }, 'Invalid arguments'],
    [{ tool: 'prepared' }, 'asks a question'],
  ])('is refused for %j', async (wrong, cause) => {
    const message = expect.stringMatching(cause);
    await expect(as('few').put('wrong', wrong)).rejects.toMatchObject({ code: -32602, message });
  });

  test('gives its next three times', async () => {
    const { upcoming } = await as('bob').put('leap', { cron: RARELY, timeZone: 'Asia/Kolkata' });
    expect(upcoming).toEqual(Array(3).fill(expect.stringMatching(/-02-28T21:37:00/)));
  });
});

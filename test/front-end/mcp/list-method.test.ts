import { expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';
import { childrenOf } from '../../worker/waits/workflows.js';

const LIST = 'longhaul/tasks/list';
const env = { LONGHAUL_TOKENS: 'ada:a,bob:b', LONGHAUL_RATE_LIMIT: '0' };
const idsOf = ({ tasks }: any) => tasks.map(({ taskId }: any) => taskId);

test("filters an owner's tasks, in both versions, and shows another owner none of them", async () => {
  await using longhaul = await deploy({ env });
  const ada = new Wire2026(longhaul.url, { token: 'a' });
  const inputs = [{ steps: [{ toolError: 'No.' }] }, {}, { steps: [{ park: ['nap', '1m'] }] }];
  const slow = await ada.create('once', { steps: [{ gate: 'self' }, { throw: 'Broken.' }] });
  const early = (await ada.run('once', { steps: [{ toolError: 'No.' }] })).taskId;
  const echo = (await ada.run('echo', { text: 'hi' })).taskId;
  const parent = await ada.create('resumable', { steps: [{ map: ['m', 'resumable', inputs] }] });
  await ada.until(parent, ({ statusMessage }) => statusMessage.includes('2 of 3'));
  const [failedChild, liveChild] = await childrenOf(longhaul, parent, 2);
  longhaul.openGate(slow);
  const { endedAt } = await longhaul.reaches(slow, 'done');
  const since = new Date(endedAt).toISOString();

  const cases: [object, unknown[]][] = [
    [{}, [parent, echo, early, slow]],
    [{ status: 'failed' }, [slow, early]],
    [{ status: 'working' }, [parent]],
    [{ outcome: 'tool_error' }, [early]],
    [{ status: 'completed', outcome: 'failed' }, []],
    [{ tool: 'echo' }, [echo]],
    [{ tool: 'none such' }, []],
    [{ status: 'failed', since }, [slow]],
    [{ parent }, [liveChild, failedChild]],
    [{ parent, outcome: 'tool_error' }, [failedChild]],
    [{ idPrefix: echo.slice(0, 8) }, [echo]],
    [{ idPrefix: echo, tool: 'once' }, []],
    [{ idPrefix: failedChild!.slice(0, 8) }, [failedChild]],
    [{ idPrefix: failedChild, parent }, [failedChild]],
  ];
  const ada2025 = await Wire2025.connect(longhaul.url, { token: 'a' });
  const bob = new Wire2026(longhaul.url, { token: 'b' });
  for (const [filter, ids] of cases) {
    for (const client of [ada, ada2025])
      expect([filter, idsOf(await client.request(LIST, filter))]).toEqual([filter, ids]);
    expect(idsOf(await bob.request(LIST, filter))).toEqual([]);
  }
  expect((await ada.request(LIST, { outcome: 'failed' })).tasks).toMatchObject([
    { taskId: slow, status: 'failed', outcome: 'failed', endedAt: since, tool: 'once' },
  ]);
});

test('pages, misses no task that ends meanwhile, and names a bad filter', async () => {
  await using longhaul = await deploy({ env, workers: 0 });
  const [ada, bob] = ['a', 'b'].map((token) => new Wire2026(longhaul.url, { token }));
  const oldest = await ada!.create('once');
  await Promise.all(Array.from({ length: 50 }, () => ada!.create('once')));
  const { tasks, nextCursor: cursor } = await ada!.request(LIST, { tool: 'once' });
  expect(tasks).toHaveLength(50);
  await ada!.cancel(oldest);
  const last = await ada!.request(LIST, { tool: 'once', cursor });
  expect([idsOf(last), last.nextCursor]).toEqual([[oldest], undefined]);

  const refusals: [object, RegExp][] = [
    [{ cursor }, /Invalid cursor/],
    [{ since: 'last night' }, /since: use an ISO time/],
    [{ outcome: 'broken' }, /outcome: .*"tool_error"/],
    [{ idPrefix: 'abc' }, /first 4 characters/],
    [{ tools: 'once' }, /"tools"/],
  ];
  for (const [filter, message] of refusals) {
    await expect(bob!.request(LIST, filter)).rejects.toMatchObject({
      code: -32602,
      message: expect.stringMatching(message),
    });
  }
});

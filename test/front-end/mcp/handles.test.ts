import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { sdkClient } from '../../support/official.js';
import { until } from '../../support/until.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';

let longhaul: Deployment;
/** A front end that hands out a handle at once. The other waits for as long as any test runs. */
let hasty: string;
let patient: string;
beforeAll(async () => {
  longhaul = await deploy({ env: { LONGHAUL_CONCURRENCY: '64', LONGHAUL_INLINE_WAIT: '10m' } });
  patient = longhaul.frontEnds[0]!.url;
  hasty = (await longhaul.addFrontEnd({ LONGHAUL_INLINE_WAIT: '1ms' })).url;
});
afterAll(() => longhaul.close());

const ADA = { action: 'accept', content: { value: 'Ada' } };
let calls = 0;

/** A script whose task can be found by its effect, for a client that has not been told the id. */
function marked() {
  const mark = `mark ${calls++}`;
  const started = async () => (await until(() => longhaul.effects(undefined, mark)[0])).taskId;
  return {
    params: { name: 'once', arguments: { steps: [{ note: mark }, { gate: 'self' }] } },
    started,
  };
}

describe.concurrent.each(['2026-07-28', '2025-11-25', '2025-06-18', '2025-03-26'])(
  'a %s client without Tasks',
  (version) => {
    const connect = async (url: string, capabilities = {}) =>
      version === '2026-07-28'
        ? new Wire2026(url, { capabilities })
        : Wire2025.connect(url, { version, capabilities });

    test('gets the result of a short tool in the first reply', async () => {
      const result = await (
        await connect(patient)
      ).call('once', { steps: [{ sleep: 200 }, { value: 'quick' }] });
      expect(result.content).toEqual([{ type: 'text', text: 'quick' }]);
    });

    test('gets a handle for a long one, finds it again, and waits for the result', async () => {
      const client = await connect(hasty);
      const handle = await client.call('once', {
        steps: [{ progress: [1, 4] }, { gate: 'self' }, { value: 'slow' }],
      });
      const { taskId, status } = handle.structuredContent;
      expect([handle.isError, status]).toEqual([undefined, 'working']);
      expect(handle.content[0].text).toMatch(/goes on.*Do not call once again.*call wait_task/);
      expect(handle.structuredContent.nextStep).toContain(`wait_task with {"taskId":"${taskId}",`);

      const listed = await until(async () => {
        const { tasks } = (await client.call('list_tasks', { status: 'working' }))
          .structuredContent;
        return tasks.find((task: any) => task.taskId === taskId && task.progress);
      });
      expect(listed).toMatchObject({ tool: 'once', progress: { done: 1, total: 4 } });
      expect(
        (await client.call('wait_task', { taskId, seconds: 0.05 })).structuredContent.status,
      ).toBe('working');

      const waiting = client.call('wait_task', { taskId, seconds: 600 });
      longhaul.openGate(taskId);
      expect((await waiting).content).toEqual([{ type: 'text', text: 'slow' }]);
    });

    test('is shown a question in the handle, and answers it with answer_task', async () => {
      const client = await connect(patient);
      const handle = await client.call('resumable', { steps: [{ ask: 'name' }] });
      const { taskId, questions } = handle.structuredContent;
      expect(questions).toMatchObject([
        { key: 'name', message: 'What is name?', schema: { required: ['value'] } },
      ]);
      expect(handle.content[0].text).toContain('answer_task');

      const wrong = await client.call('answer_task', { taskId, answers: { name: { value: 5 } } });
      expect([wrong.isError, wrong.content[0].text]).toEqual([
        true,
        expect.stringContaining('value'),
      ]);
      await client.call('answer_task', { taskId, answers: { name: { value: 'Ada' } } });
      expect((await client.call('wait_task', { taskId, seconds: 600 })).structuredContent).toEqual(
        ADA,
      );
    });

    test('gets a task that failed as a tool error, from the call and from wait_task', async () => {
      const client = await connect(patient);
      const result = await client.call('once', { steps: [{ throw: 'password=hunter2' }] });
      const { kind, message, nextStep, taskId } = result.structuredContent.diagnostics;
      expect([result.isError, kind]).toEqual([true, 'failed']);
      expect(result.content).toEqual([{ type: 'text', text: `${message}\n${nextStep}` }]);
      expect(JSON.stringify(result)).not.toContain('hunter2');
      expect(await client.call('wait_task', { taskId })).toEqual(result);
    });

    test('is offered the handle tools', async () => {
      const { tools } = await (await connect(patient)).request('tools/list');
      expect(tools.map(({ name }: any) => name)).toEqual(
        expect.arrayContaining(['wait_task', 'list_tasks', 'cancel_task', 'answer_task']),
      );
    });
  },
);

describe.concurrent('questions during a wait', () => {
  test('a 2025 client is asked on the call, and a model may not answer for it', async () => {
    const client = await Wire2025.connect(hasty);
    const { taskId } = (
      await client.call('resumable', { steps: [{ gate: 'self' }, { ask: 'name' }] })
    ).structuredContent;
    const reply = await client.start('tools/call', {
      name: 'wait_task',
      arguments: { taskId, seconds: 600 },
    });
    longhaul.openGate(taskId);
    const request = await reply.next('elicitation/create');
    const refused = await client.call('answer_task', { taskId, answers: { name: ADA } });
    expect(refused.structuredContent.diagnostics.kind).toBe('human_required');
    await client.at(patient).respond(request, ADA);
    expect((await reply.result()).structuredContent).toEqual(ADA);
  });

  test('a 2026 client is asked by a round trip, which does not start the tool again', async () => {
    const client = new Wire2026(patient, { capabilities: { elicitation: {} } });
    const args = { steps: [{ note: 'round trip' }, { ask: 'name' }] };
    const { inputRequests, requestState } = await client.call('once', args);
    expect(inputRequests.name.method).toBe('elicitation/create');
    const result = await client.call('once', args, { requestState, inputResponses: { name: ADA } });
    expect(result.structuredContent).toEqual(ADA);
    expect(longhaul.effects(undefined, 'round trip')).toHaveLength(1);
  });

  test('answer_task refuses a question that does not say human: false', async () => {
    const client = await Wire2025.connect(patient, { capabilities: {} });
    const handle = await client.call('resumable', { steps: [{ ask: { key: 'ok' } }] });
    const { taskId } = handle.structuredContent;
    expect(handle.content[0].text).toContain(`longhaul tasks answer ${taskId}`);
    expect((await client.call('answer_task', { taskId, answers: { ok: ADA } })).isError).toBe(true);
    expect((await client.get(taskId)).status).toBe('input_required');
  });
});

describe.concurrent("a person's open question", () => {
  const APPROVAL = { steps: [{ ask: { key: 'ok', human: true, keepOpen: true } }] };
  const CANCEL = { action: 'cancel' };
  const waitFor = (taskId: string, seconds: number) => ({
    name: 'wait_task',
    arguments: { taskId, seconds },
  });
  const answer = (taskId: string) => new Wire2026(patient).answer(taskId, { ok: ADA.content });

  test('holds wait_task until it is answered', async () => {
    const client = await Wire2025.connect(patient, { capabilities: {} });
    const { taskId } = (await client.call('resumable', APPROVAL)).structuredContent;
    const waiting = await client.start('tools/call', waitFor(taskId, 600));
    await answer(taskId);
    expect((await waiting.result()).structuredContent).toEqual(ADA);
  });

  test('is not sent again by the next wait, unless its answer was invalid', async () => {
    const client = await Wire2025.connect(patient);
    const { taskId } = await new Wire2026(patient).asking(
      await new Wire2026(patient).create('resumable', APPROVAL),
    );
    const asked = async () => {
      const reply = await client.start('tools/call', waitFor(taskId, 0.2));
      await reply.ended;
      return reply.of('elicitation/create')[0];
    };
    const request = await until(asked);
    expect(await asked()).toBeUndefined();

    await client.respond(request, { action: 'accept', content: { value: 5 } });
    await client.respond(await until(asked), ADA);
    expect((await client.request('tools/call', waitFor(taskId, 600))).structuredContent).toEqual(
      ADA,
    );
  });

  test('stays open when a 2025 host dismisses it, and is not sent again', async () => {
    const client = await Wire2025.connect(patient);
    const call = await client.start('tools/call', { name: 'resumable', arguments: APPROVAL });
    await client.respond(await call.next('elicitation/create'), CANCEL);
    const { taskId, status, nextStep } = (await call.result()).structuredContent;
    expect(status).toBe('input_required');
    expect(nextStep).toContain(`longhaul tasks answer ${taskId}`);

    const waiting = await client.start('tools/call', waitFor(taskId, 600));
    await answer(taskId);
    expect((await waiting.result()).structuredContent).toEqual(ADA);
    expect(waiting.of('elicitation/create')).toEqual([]);
  });

  test('stays open when a 2026 host dismisses it, and is asked again only after a while', async () => {
    const client = new Wire2026(patient, { capabilities: { elicitation: {} } });
    const { requestState } = await client.call('resumable', APPROVAL);
    const again = { requestState, inputResponses: { ok: CANCEL } };
    const { taskId } = (await client.call('resumable', APPROVAL, again)).structuredContent;
    const wait = () => client.request('tools/call', waitFor(taskId, 0.05));
    expect((await wait()).structuredContent.status).toBe('input_required');

    await longhaul.reaches(taskId, 'parked');
    await longhaul.amend(taskId, ({ questions }) => {
      for (const question of Object.values<any>(questions)) question.dismissedAt -= 300_000;
    });
    expect((await wait()).inputRequests).toHaveProperty('ok');
  });

  test('stays open for a client with Tasks, which is told once, and may still decline', async () => {
    const client = new Wire2026(patient);
    const { taskId } = await client.asking(await client.create('resumable', APPROVAL));
    await longhaul.reaches(taskId, 'parked');
    const reply = (ok: object) =>
      client.request('tasks/update', { taskId, inputResponses: { ok } });
    await reply(CANCEL);
    const dismissed = await client.get(taskId);
    expect(dismissed.statusMessage).toContain(`longhaul tasks answer ${taskId}`);
    await reply(CANCEL);
    expect(await client.get(taskId)).toEqual(dismissed);
    await reply({ action: 'decline' });
    expect((await client.ended(taskId)).result.structuredContent).toEqual({ action: 'decline' });
  });
});

describe.concurrent('a silent wait', () => {
  test('is offered for at most 50 s', async () => {
    const { tools } = await new Wire2026(patient).request('tools/list');
    const { inputSchema } = tools.find(({ name }: any) => name === 'wait_task');
    expect(inputSchema.properties.seconds.maximum).toBe(50);
  });

  test('sends progress that always rises, and real progress after it', async () => {
    const { url } = await longhaul.addFrontEnd({ LONGHAUL_KEEP_ALIVE: '100ms' });
    const steps = [{ gate: 'self' }, { progress: [1, 2] }, { gate: 'self again' }];
    const taskId = await new Wire2026(url).create('once', { steps });
    const client = await Wire2025.connect(url);
    const reply = await client.start('tools/call', {
      name: 'wait_task',
      arguments: { taskId, seconds: 600 },
      _meta: { progressToken: 't' },
    });
    await until(() => reply.of('notifications/progress').length >= 2);
    longhaul.openGate(taskId);
    await reply.next('notifications/progress', ({ progress }) => progress > 1);
    longhaul.openGate(`${taskId} again`);
    await reply.ended;
    const values = reply.of('notifications/progress').map(({ params }) => params.progress);
    expect(values).toEqual([...new Set(values)].toSorted((a, b) => a - b));
    expect(values.at(-1)).toBeCloseTo(1, 6);
  });
});

describe.concurrent('calling a request off', () => {
  test('in the first wait, notifications/cancelled at any replica cancels the task', async () => {
    const { params, started } = marked();
    const client = await Wire2025.connect(patient);
    await client.start('tools/call', params, 'first');
    const taskId = await started();
    await client.at(hasty).notify('notifications/cancelled', { requestId: 'first' });
    expect((await client.ended(taskId)).status).toBe('cancelled');
  });

  test("in the first wait, a 2026 client's disconnect cancels the task", async () => {
    const { params, started } = marked();
    const client = new Wire2026(patient, { capabilities: {} });
    const steps = [{ progress: [1] }, ...params.arguments.steps];
    const reply = await client.start('tools/call', {
      ...params,
      arguments: { steps },
      _meta: { progressToken: 1 },
    });
    const taskId = await started();
    reply.abort();
    expect((await new Wire2026(patient).ended(taskId)).status).toBe('cancelled');
  });

  test.each([
    { version: '2025-11-25', blanks: 1 },
    { version: '2025-06-18', blanks: 0 },
  ])(
    "a $version client's disconnect leaves it running, to be resumed",
    async ({ version, blanks }) => {
      const { params, started } = marked();
      const client = await Wire2025.connect(patient, { version });
      const reply = await client.start('tools/call', params, 'first');
      const taskId = await started();
      await until(() => reply.lastEventId);
      reply.abort();
      const resumed = await client.stream(reply.lastEventId);
      await until(() => resumed.lastEventId);
      longhaul.openGate(taskId);
      expect(await resumed.result()).toEqual({ content: [] });
      expect([reply.blanks, resumed.blanks]).toEqual([blanks, blanks]);
    },
  );

  test('cancelling wait_task ends only the wait', async () => {
    const client = await Wire2025.connect(hasty);
    const { taskId } = (await client.call('once', { steps: [{ gate: 'self' }] })).structuredContent;
    const reply = await client.start(
      'tools/call',
      { name: 'wait_task', arguments: { taskId, seconds: 600 } },
      'wait',
    );
    await client.notify('notifications/cancelled', { requestId: 'wait' });
    await reply.ended;
    longhaul.openGate(taskId);
    expect((await client.ended(taskId)).status).toBe('completed');
  });

  test('a front end that stops gives the waiting client its handle', async () => {
    const { params, started } = marked();
    const leaving = await longhaul.addFrontEnd();
    const calling = new Wire2026(leaving.url, { capabilities: {} }).request('tools/call', params);
    const taskId = await started();
    await leaving.stop();
    expect((await calling).structuredContent).toMatchObject({ taskId, status: 'working' });
  });
});

describe.concurrent('odds and ends', () => {
  test('the wait that a handle names changes with time, so that no host sees a loop', async () => {
    const client = await Wire2025.connect(hasty);
    const waitIn = ({ structuredContent }: any) =>
      JSON.parse(/\{.*\}/.exec(structuredContent.nextStep)![0]);
    const first = waitIn(await client.call('once', { steps: [{ gate: 'self' }] }));
    const second = waitIn(await client.call('wait_task', { ...first, seconds: 1.1 }));
    expect(second.elapsed).toBeGreaterThan(first.elapsed);
    longhaul.openGate(first.taskId);
  });

  test('an interrupted task tells the model not to repeat it', async () => {
    await using own = await deploy({ env: { LONGHAUL_GRACE: '1ms' } });
    await using client = await sdkClient(own.url);
    const { params, started } = marked();
    const calling = client.callTool({ ...params, name: 'typed' });
    await started();
    await own.workers[0]!.stop();
    expect(await calling).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('Do NOT repeat the call without checking') }],
      structuredContent: { diagnostics: { kind: 'interrupted', outcome: 'unknown' } },
    });
  });

  test('the official client accepts a handle and a tool error from a tool with an output schema', async () => {
    await using client = await sdkClient(hasty);
    const handle = await client.callTool({
      name: 'typed',
      arguments: { steps: [{ gate: 'never' }] },
    });
    const { taskId } = handle.structuredContent as { taskId: string };
    const cancelled = await client.callTool({ name: 'cancel_task', arguments: { taskId } });
    expect(cancelled.structuredContent).toMatchObject({ status: 'cancelled' });
    const failed = await client.callTool({ name: 'typed', arguments: { steps: 5 } });
    expect(failed.structuredContent).toMatchObject({ diagnostics: { kind: 'invalid_arguments' } });
    const unknown = await client.callTool({ name: 'cancel_task', arguments: { taskId: 'nope' } });
    expect(unknown.structuredContent).toMatchObject({ diagnostics: { kind: 'not_found' } });
  });

  test('a client from before Tasks can call a required tool, and send a batch', async () => {
    const client = await Wire2025.connect(patient, { version: '2025-03-26' });
    const batch = [
      { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'required' } },
      { jsonrpc: '2.0', method: 'notifications/initialized' },
      { jsonrpc: '2.0', id: 2, method: 'ping' },
    ];
    const reply = await client.http('POST', batch);
    await reply.ended;
    expect(reply.messages[0]).toMatchObject([
      { id: 1, result: { content: [] } },
      { id: 2, result: {} },
    ]);
  });

  test('a mistyped tool name gets a suggestion', async () => {
    await expect(new Wire2026(patient).call('wait_tsak')).rejects.toThrow(
      'Did you mean "wait_task"?',
    );
  });
});

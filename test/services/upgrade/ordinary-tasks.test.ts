// During a rolling deploy, processes of the release and of this build finish each other's tasks.
import { deepStrictEqual } from 'node:assert';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { type Deployment, deploy } from '../../support/deployment.js';
import { bytes, MiB, sha256, startOrigin } from '../../support/origin.js';
import { spawnReleased, watchNewFormats } from '../../support/release.js';
import { until } from '../../support/until.js';
import { Wire2025, Wire2026 } from '../../support/wire.js';

const LARGE = 'x'.repeat(30_000);
const textOf = (task: any) => task.result.content[0].text;

describe.each(['old', 'new'])('with only a worker that is %s', (side) => {
  let longhaul: Deployment;
  let newFormats: Awaited<ReturnType<typeof watchNewFormats>>;
  /** The front end of the worker's side, and the one of the other. */
  let near: Wire2026, far: Wire2026;

  beforeAll(async () => {
    longhaul = await deploy({ workers: 0 });
    newFormats = await watchNewFormats(longhaul);
    await Promise.all([
      spawnReleased(longhaul, 'front end'),
      side === 'old' ? spawnReleased(longhaul, 'worker') : longhaul.addWorker(),
    ]);
    const [fresh, old] = longhaul.frontEnds.map(({ url }) => new Wire2026(url));
    [near, far] = side === 'old' ? [old!, fresh!] : [fresh!, old!];
  });
  afterEach(async () => deepStrictEqual(await newFormats.written(), []));
  afterAll(async () => {
    newFormats.close();
    await longhaul.close();
  });

  test("it runs the other side's call, which both front ends know by its idempotency key", async () => {
    const create = (client: Wire2026) =>
      client.create('echo', { text: 'hi' }, { _meta: { 'longhaul/idempotencyKey': 'one' } });
    const taskId = await create(far);
    for (const client of [far, near])
      expect((await client.ended(taskId)).result.structuredContent).toEqual({ text: 'hi' });
    expect(await create(near)).toBe(taskId);
  });

  test.each([
    ['small', 'once', 'Name?'],
    ['small', 'resumable', 'Name?'],
    ['large', 'once', LARGE],
    ['large', 'resumable', LARGE],
  ])('its %s questions in %s are answered through both sides', async (_, tool, message) => {
    const together = ['a', 'b'].map((key) => ({ ask: { key, message } }));
    const taskId = await far.create(tool, { steps: [{ together }] });
    const answer = async (client: Wire2026, key: string) => {
      const task = await client.until(taskId, ({ inputRequests }) => inputRequests?.[key]);
      expect(task.inputRequests[key].params.message).toBe(message);
      await client.answer(taskId, { [key]: { value: `${key}!` } });
    };
    await answer(near, 'a');
    await answer(far, 'b');
    expect(JSON.parse(textOf(await far.ended(taskId)))).toMatchObject([
      { content: { value: 'a!' } },
      { content: { value: 'b!' } },
    ]);
  });

  test.each([
    ['running', { gate: 'self' }],
    ['parked', { ask: 'name' }],
  ])('it cleans up after a %s task that the other side cancels', async (state, wait) => {
    const taskId = await near.create('resumable', {
      steps: [{ save: 'half' }, { note: 'saved' }, wait],
    });
    await longhaul.effect(taskId, 'saved');
    await longhaul.reaches(taskId, state);
    await far.cancel(taskId);
    await longhaul.reaches(taskId, 'done');
    expect(longhaul.effects(taskId, 'cleanup')).toMatchObject([
      { outcome: 'cancelled', at: 'half' },
    ]);
    expect((await near.get(taskId)).status).toBe('cancelled');
  });

  test('the other side serves and deletes a file that it writes', async () => {
    const task = await far.run('once', { steps: [{ write: ['note.txt', 'kept'] }] });
    const { file, url } = JSON.parse(textOf(task));
    expect(await (await fetch(through(far, url))).text()).toBe('kept');
    await far.call('delete_file', { file });
    expect((await fetch(through(near, url))).status).toBe(404);
  });

  test('it sends on a file whose tus upload went through both sides', async () => {
    const content = bytes(3000);
    const { file, url } = (await far.call('create_upload', { name: 'in.bin' })).structuredContent;
    const tus = { 'tus-resumable': '1.0.0' };
    await fetch(url, { method: 'POST', headers: { ...tus, 'upload-length': '3000' } });
    for (const [index, client] of [far, near, far].entries()) {
      const offset = index * 1000;
      const { status } = await fetch(through(client, url), {
        method: 'PATCH',
        headers: {
          ...tus,
          'upload-offset': String(offset),
          'content-type': 'application/offset+octet-stream',
        },
        body: new Uint8Array(content.subarray(offset, offset + 1000)),
      });
      expect(status).toBe(204);
    }

    let received: Buffer | undefined;
    const origin = await startOrigin(async (hit) => {
      received = await hit.received();
      hit.reply(200);
    });
    expect((await far.run('upload', { file, to: origin.url })).result.isError).toBeFalsy();
    expect(received).toEqual(content);
  });

  test('a 2025 session moves between the sides in the middle of a question', async () => {
    const session = await Wire2025.connect(far.url, { capabilities: { elicitation: {} } });
    const moved = session.at(near.url);
    const stream = await session.stream();
    const taskId = await moved.create('resumable', {
      steps: [{ ask: { key: 'q', message: LARGE } }],
    });
    const question = await stream.next('elicitation/create');
    expect(question.params.message).toBe(LARGE);
    await moved.respond(question, { action: 'accept', content: { value: 'yes' } });
    await stream.next('notifications/tasks/status', ({ status }) => status === 'completed');
    const result = await session.request('tasks/result', { taskId });
    expect(result.content[0].text).toContain('yes');
    stream.abort();
  });
});

/** The same link, at this client's front end. */
function through(client: Wire2026, link: string) {
  const { pathname, search } = new URL(link);
  return new URL(pathname + search, client.url);
}

/** Stops the only worker, and starts one of the other side. */
async function handOff(longhaul: Deployment, to: 'old' | 'new') {
  await longhaul.workers.at(-1)!.stop();
  await (to === 'old' ? spawnReleased(longhaul, 'worker') : longhaul.addWorker());
}

test.concurrent(
  'steps and checkpoints last through a hand-off to the release, and back',
  async () => {
    await using longhaul = await deploy();
    const client = new Wire2026(longhaul.url);
    const taskId = await client.create('resumable', {
      steps: [
        { step: ['first'] },
        { early: [1, { save: 'by the new' }, { note: 'waiting' }, { gate: 'self' }] },
        { step: ['second'] },
        {
          early: [
            2,
            { noteSaved: true },
            { save: 'by the old' },
            { note: 'waiting' },
            { gate: 'self' },
          ],
        },
        { noteSaved: true },
      ],
    });
    await longhaul.effect(taskId, 'waiting');
    await handOff(longhaul, 'old');
    await longhaul.effect(taskId, 'waiting', 2);
    await handOff(longhaul, 'new');

    expect(await longhaul.reaches(taskId, 'done')).toMatchObject({
      outcome: 'succeeded',
      attempt: 3,
    });
    const events = longhaul.effects(taskId).map(({ event }) => event);
    expect(events.filter((event) => /^(step|saved) /.test(event))).toEqual([
      'step first',
      'step second',
      'saved by the new',
      'saved by the old',
    ]);
  },
);

test.concurrent.each([
  ['continued by this build', 'old', 'new', MiB],
  ['begun again by the release', 'new', 'old', 0],
] as const)('a download that is handed off is %s', async (_how, first, second, start) => {
  await using longhaul = await deploy();
  if (first === 'old') await handOff(longhaul, first);
  const client = new Wire2026(longhaul.url);
  const content = bytes(3 * MiB);
  const origin = await startOrigin((hit) =>
    hit.serve(content, hit.index === 0 ? { holdAfter: MiB } : {}),
  );
  const taskId = await client.create('download', { url: `${origin.url}/data.bin` });
  await until(async () => (await longhaul.record(taskId)).progress.done === MiB, 'the first MiB');
  await handOff(longhaul, second);

  const { structuredContent: file } = (await client.ended(taskId)).result;
  expect(origin.hits[1]).toMatchObject({ start, sent: content.length - start });
  expect(file.sha256).toBe(sha256(content));
  const served = await (
    await fetch(through(new Wire2026(longhaul.frontEnds[0]!.url), file.url))
  ).arrayBuffer();
  expect(sha256(new Uint8Array(served))).toBe(file.sha256);
});

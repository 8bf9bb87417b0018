import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment, FIXTURE_TOOLS } from '../support/deployment.js';
import { type Hit, type Origin, startOrigin } from '../support/origin.js';
import { CLI } from '../support/process.js';
import { ROOT } from '../support/programs.js';
import { until } from '../support/until.js';
import { Conversation, entryFor, HOSTS_PAGE } from './conversation.js';
import { agents, type Host, HOSTS } from './hosts.js';
import { isRunning } from './model.js';
import { installed } from './sandbox.js';
import {
  HASH,
  killSupervised,
  prepareForStdio,
  REFUND_TOOL,
  SETTINGS,
  slowFile,
} from './set-up.js';

const ASK_USER = /Ask the user to run \\?"(.*?)\\?"/;

const named = (hosts: Host[]) => hosts.map((host) => [host.name, host] as const);

/** A stream in a session can be resumed only once it has begun. */
function isUnderWay({ request, response }: Hit): boolean {
  return response.headersSent || !request.headers['mcp-session-id'];
}

function testOnEitherTransport({ host, model, sandbox }: Conversation) {
  test('finishes a slow transfer', async () => {
    const file = await slowFile();
    const started = await model.call('download', file.input);
    expect(started).toSatisfy(isRunning);
    file.finish();
    expect(await model.follow(started)).toContain(HASH);
  });

  test('shows a tool error, and what to do about it', async () => {
    const { url } = await startOrigin((hit) => hit.reply(404));
    const shown = await model.follow(await model.call('download', { url }));
    expect(shown).toMatch(/answered with status 404[^]*Check the URL/);
  });

  test('cancels', async () => {
    const file = await slowFile();
    const started = await model.call('download', file.input);
    const request = await file.origin.hit(0);
    expect(await model.cancel(started)).toMatch(/cancelled|stopped/i);
    await request.closed;
  });

  if (host.interactive) return;

  test('leaves an approval open, for the command that its model is shown', async () => {
    let shown = await model.call('refund_order', { order: 'A-17' });
    while (!ASK_USER.test(shown)) shown = await model.wait(shown);
    sandbox.addCommand('longhaul', process.execPath, CLI);
    await sandbox.run('sh', '-c', `echo yes | ${ASK_USER.exec(shown)![1]}`);
    expect(await model.follow(shown)).toMatch(/refund\W+re_\d+/);
  });
}

describe.for(named(HOSTS))('%s over HTTP', ([, host]) => {
  const conversation = new Conversation(host);
  const { model } = conversation;
  let longhaul: Deployment;
  /** Stands at the address in the docs, to see the host's requests and to cut them off. */
  let proxy: Origin;
  let sent = '';
  const openProxy = () => once(proxy.server.listen(8420, '127.0.0.1'), 'listening');
  const closeProxy = () => proxy.server.close().closeAllConnections();

  async function restartFrontEnd(awayMs: number) {
    closeProxy();
    await Promise.all([sleep(awayMs), longhaul.frontEnds.at(-1)!.close(), longhaul.addFrontEnd()]);
    await openProxy();
  }

  beforeAll(async () => {
    const LONGHAUL_TOOLS = `${FIXTURE_TOOLS},${REFUND_TOOL}`;
    longhaul = await deploy({ env: { ...SETTINGS, LONGHAUL_TOOLS, LONGHAUL_NO_AUTH: '' } });
    proxy = await startOrigin((hit) => {
      hit.request.on('data', (chunk) => (sent += chunk));
      return hit.relay(longhaul.frontEnds.at(-1)!.url);
    });
    closeProxy();
    await openProxy();
    const token = (await runCommand(['token'], { env: longhaul.env })).stdout.trim();
    // A front end leaves this in its user's home, which is not the sandbox's.
    conversation.sandbox.write('.local/state/longhaul/tokens/8420', { pid: process.pid, token });
    await conversation.start(
      entryFor(host, 'http://127.0.0.1:8420/mcp').replace(/\bTOKEN\b/, token),
    );
  });

  afterAll(async () => {
    await conversation.end().finally(closeProxy);
    await longhaul.close();
  });

  testOnEitherTransport(conversation);

  test('has the version, and takes the path, that docs/hosts.md says', async () => {
    const file = await slowFile();
    const earlier = sent.length;
    const started = await model.call('download', file.input);
    await model.cancel(started);

    // A 2026 request names its version. Any other has that of its session's `initialize`.
    const version =
      /\/protocolVersion":"(.+?)"/.exec(sent.slice(earlier)) ??
      /"protocolVersion":"(.+?)"/.exec(sent);
    const row = HOSTS_PAGE.split('\n').find((line) => line.startsWith(`| ${host.name} `));
    expect(row?.split(/ *\| */).slice(2, 5)).toEqual([
      readFileSync(installed(`hosts/${host.directory}/.packages`), 'utf8')
        .trim()
        .split('@')
        .at(-1),
      version?.[1],
      started.includes('wait_task') ? 'handles' : 'tasks',
    ]);
  });

  test('outlasts a front end that is away for 3 s during a wait', async () => {
    const file = await slowFile();
    const started = await model.call('download', file.input);
    const earlier = proxy.hits.length;
    const waiting = model.wait(started);
    await until(() => proxy.hits.slice(earlier).some(isUnderWay));

    const restarted = restartFrontEnd(3000).then(file.finish);
    let shown = await waiting;
    // A host that cannot resume the wait shows an error, and a model then tries again.
    for (let tries = host.failsCutCall ? 10 : 0; tries > 0 && !shown.includes(HASH); tries--) {
      await sleep(1000);
      shown = await model.wait(started);
    }
    await restarted;
    expect(shown).toContain(HASH);
  });

  test('says not to repeat an at-most-once task that was interrupted', async () => {
    const started = await model.call('once', { steps: [{ gate: 'self' }] });
    await longhaul.effect(/[\da-f]{32}/.exec(started)![0], 'started');
    await longhaul.workers.at(-1)!.close();
    await longhaul.addWorker();
    expect(await model.follow(started)).toMatch(/Outcome unknown[^]*Do NOT repeat/);
  });

  if (host.interactive) return;

  test('lets its model wait six times in a row', async () => {
    const file = await slowFile();
    let shown = await model.call('download', file.input);
    for (let waits = 0; waits < 6; waits++) shown = await model.wait(shown, { seconds: 0.3 });
    file.finish();
    expect(await model.follow(shown)).toContain(HASH);
  });
});

describe.for(named(HOSTS.filter((host) => host !== agents)))('%s over stdio', ([, host]) => {
  const conversation = new Conversation(host);
  const { sandbox } = conversation;

  beforeAll(async () => {
    await prepareForStdio(sandbox);
    const entry = entryFor(host, 'stdio');
    await conversation.start(
      entry.replace('/path/to/longhaul', ROOT).replace('/path/to/tools.ts', REFUND_TOOL),
    );
  });

  afterAll(async () => {
    await conversation.end().finally(() => killSupervised(sandbox));
  });

  testOnEitherTransport(conversation);
});

// The task card, in a host.
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { APPS } from '../../front-end/mcp/apps.js';
import { deploy, type Deployment, FIXTURE_TOOLS } from '../../support/deployment.js';
import { sdkClient } from '../../support/official.js';
import { until } from '../../support/until.js';
import { expectText, openBrowser } from './browser.js';
import { openChat } from './card-host.js';

const env = {
  LONGHAUL_TOOLS: `${FIXTURE_TOOLS},${join(import.meta.dirname, 'card-tools.ts')}`,
  LONGHAUL_INLINE_WAIT: '0',
};
const HELD = { steps: [{ progress: [1, 4] }, { gate: 'self' }] };
let browser: Browser;
let longhaul: Deployment;
beforeAll(
  async () => void ([browser, longhaul] = await Promise.all([openBrowser(), deploy({ env })])),
);
afterAll(() => Promise.all([browser.close(), longhaul.close()]));

const asInVsCode = (toolCallId: string) => ({
  toolCall: { toolCallId, toolName: 'mcp_longhaul_once' },
});
/** Runs the timers of every card that are due in the next minute. */
const skipMinute = (page: Page) => page.clock.runFor(60_000);

test('follows a task to its end, tells the host once, and stops polling', async () => {
  const chat = await openChat(browser, longhaul.url, { clock: true });
  const card = await chat.call('build', { lines: ['first', 'second', 'last'] });
  await expectText(
    card.main,
    /Build the site\s+Running[^]*Rendering pages\s+3 of 8 \(37%\)[^]*second$/,
  );
  expect(await card.main.getByRole('progressbar').getAttribute('aria-valuenow')).toBe('37');
  expect(card.told).toEqual([]);

  longhaul.openGate(card.taskId);
  await expectText(card.main, /Done in \S+\s+first\nsecond\nlast$/);
  await until(() => card.told.length, 'the host to be told');
  const calls = card.calls.length;
  await skipMinute(chat.page);
  expect(card.calls).toHaveLength(calls);
  const text = expect.stringContaining(`call wait_task with {"taskId":"${card.taskId}"}`);
  expect(card.told).toEqual([{ content: [{ type: 'text', text }] }]);
  expect([chat.errors, chat.requests]).toEqual([[], []]);
});

test('takes no room for a quick call, or for one that made no task', async () => {
  const chat = await openChat(browser, longhaul.url, { clock: true });
  const taskId = await chat.client.create('echo', { text: 'quick' });
  await longhaul.reaches(taskId, 'done');
  await longhaul.amend(taskId, (record) => (record.endedAt = record.createdAt + 5));
  const quick = await chat.draw('echo', { text: 'quick' });
  await quick.bridge.sendToolResult(await chat.client.request('tasks/result', { taskId }));
  const refused = await chat.call('echo', {});
  await skipMinute(chat.page);
  expect([await quick.height(), await refused.height()]).toEqual(['0', '0']);
});

test('the next day, shows the ending that the host kept, or that the task has expired', async () => {
  const chat = await openChat(browser, longhaul.url);
  const args = { steps: [{ toolError: 'The disk is full.' }] };
  const handle = await chat.client.call('fleeting', { steps: [{ gate: 'self' }] });
  longhaul.openGate(handle.structuredContent.taskId);
  const taskId = await chat.client.create('once', args);
  const result = await chat.client.request('tasks/result', { taskId });
  await until(async () => !(await longhaul.record(handle.structuredContent.taskId)), 'its expiry');

  const kept = await chat.draw('once', args);
  await kept.bridge.sendToolResult(result);
  await expectText(kept.main, /Failed\s+The disk is full\.$/);
  const expired = await chat.draw('fleeting', {});
  await expired.bridge.sendToolResult(handle);
  await expectText(expired.main, /Expired\s+The server no longer keeps/);
  expect([kept.calls, kept.told, expired.told]).toEqual([[], [], []]);
});

test('says that the server is away, and recovers', async () => {
  await using own = await deploy({ env });
  const chat = await openChat(browser, own.url);
  const card = await chat.call('once', HELD);
  await expectText(card.main, /1 of 4/);
  await own.frontEnds[0]!.stop();
  await expectText(card.main, /Reconnecting[^]*1 of 4[^]*not answering/);
  await own.addFrontEnd();
  await expectText(card.main, /^once\s+Running(?![^]*not answering)/);
});

test('keeps HTML as text, and opens files and links through the host', async () => {
  const chat = await openChat(browser, longhaul.url);
  const html = '<img src=x onerror=alert(1)>';
  const url = 'https://example.com/sign-in?to=<b>';
  const printing = await chat.call('build', { lines: [html, ''] });
  const card = await chat.call('resumable', {
    steps: [{ ask: { key: 'link', message: html, url } }, { write: ['a&amp;b.txt', 'Saved'] }],
  });
  await printing.main.getByText(html).waitFor();
  await card.main.getByText(html).waitFor();
  await card.button('Open link').click();
  await card.button('Done').click();

  await expectText(card.main, /Done in/);
  const { structuredContent: file } = await chat.client.call('wait_task', { taskId: card.taskId });
  await card.button(file.name).click();
  await expect.poll(() => card.opened).toEqual([url, file.url]);
  expect(await (await fetch(file.url)).text()).toBe('Saved');

  const link = { type: 'resource_link', uri: 'command:quit', name: html };
  const linking = await chat.call('once', { steps: [{ raw: { content: [link] } }] });
  await linking.button(html).click();
  await expect.poll(() => linking.opened).toEqual([link]);
  for (const { main } of [printing, card, linking])
    expect(await main.locator('img').count()).toBe(0);
  await printing.button('Cancel').click();
  await longhaul.reaches(printing.taskId, 'done');
});

test('takes a person’s answer to each kind of field, which the model cannot give', async () => {
  const chat = await openChat(browser, longhaul.url, { theme: 'dark', width: 320 });
  const { main, taskId, button } = await chat.call('survey', {});
  await expectText(main, /Needs input/);
  const answers = { all: { name: 'model', channel: 'beta' } };
  const refusal = await chat.client.call('answer_task', { taskId, answers });
  expect(refusal.structuredContent.diagnostics.kind).toBe('human_required');
  expect(await main.evaluate('document.documentElement.scrollWidth - innerWidth')).toBe(0);

  await button('Submit').click();
  await expect.poll(() => main.getByLabel('Name').and(main.locator(':focus')).count()).toBe(1);
  await chat.page.keyboard.type('Spring');
  await main.getByLabel('Contact').fill('ada@localhost');
  await main.getByLabel('Day').fill('2030-02-01');
  await main.getByLabel('Share of users').fill('0.5');
  await main.getByLabel('Channel').selectOption('beta');
  await main.getByLabel('Size').selectOption('Large');
  await main.getByLabel('Asia').check();
  await main.getByLabel('Tags').fill('one\ntwo\n');
  await main.getByLabel('Notify').press('Space');
  await button('Submit').click();
  await expectText(main, /not valid: contact/);
  await main.getByLabel('Contact').fill('ada@example.com');
  await chat.page.keyboard.press('Enter');

  await expectText(main, /Done in/);
  const { structuredContent } = await chat.client.call('wait_task', { taskId });
  expect(structuredContent.content).toEqual({
    name: 'Spring',
    contact: 'ada@example.com',
    day: '2030-02-01',
    at: '2030-01-31T09:00:00.000Z',
    copies: 2,
    share: 0.5,
    channel: 'beta',
    size: 'L',
    regions: ['A'],
    tags: ['one', 'two'],
    notify: true,
  });
  expect(chat.errors).toEqual([]);
});

test('finds its task without a handle, also when drawn again, and Cancel stops the work', async () => {
  const chat = await openChat(browser, longhaul.url, { storage: true });
  const first = await chat.client.create('once', HELD);
  const earlier = await chat.draw('once', HELD, asInVsCode('a'));
  await expectText(earlier.main, /Running/);
  const second = await chat.client.create('once', HELD);
  const card = await chat.draw('once', HELD, asInVsCode('b'));
  await longhaul.effect(second, 'started');
  await card.button('Cancel').press('Enter');
  await longhaul.effect(second, 'aborted');
  await expectText(card.main, /^once\s+Cancelled/);
  expect((await chat.client.get(first)).status).toBe('working');

  const again = await chat.draw('once', HELD, asInVsCode('b'));
  await expectText(again.main, /^once\s+Cancelled/);
  expect(card.told).toEqual([]);
  await chat.client.cancel(first);
});

test('twenty cards follow their tasks with no request held open, and send a message where there is no context', async () => {
  await using own = await deploy({
    env: { ...env, LONGHAUL_CONCURRENCY: '20' },
  });
  const chat = await openChat(browser, own.url, { capabilities: { message: {} } });
  const cards = [];
  for (let made = 0; made < 20; made++) cards.push(await chat.call('once', HELD));
  for (const { main } of cards) await expectText(main, /Running[^]*1 of 4/);
  expect(await own.redis.client.keys(own.key('streams*'))).toEqual([]);
  for (const { taskId } of cards) own.openGate(taskId);
  for (const { told } of cards)
    await expect.poll(() => told, { timeout: 45_000 }).toMatchObject([{ role: 'user' }]);
  expect([chat.errors, chat.requests]).toEqual([[], []]);
});

test('is served over stdio, where it finds its task too', async () => {
  await using client = await sdkClient({ env: longhaul.env }, APPS);
  const { contents } = await client.readResource({ uri: 'ui://longhaul/task.html' });
  expect(contents).toMatchObject([{ mimeType: 'text/html;profile=mcp-app' }]);
  const handle: any = await client.callTool({ name: 'once', arguments: HELD });
  const { taskId } = handle.structuredContent;
  const call = { tool: 'once', arguments: HELD, age: 0 };
  const found = await client.callTool({ name: 'longhaul_card_read', arguments: { call } });
  expect(found.structuredContent).toEqual({ taskId });
  longhaul.openGate(taskId);
});

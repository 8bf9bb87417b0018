import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createClient } from '../../../src/client.js';
import { runCommand } from '../../support/command.js';
import {
  deployProcesses,
  type ProcessDeployment,
  type FrontEnd,
} from '../../support/deployment.js';
import { startOrigin } from '../../support/origin.js';
import { Wire2026 } from '../../support/wire.js';
import { expectText, openBrowser, visit } from './browser.js';

const TOKEN = 'an-admin-token-for-tests';
const OWNER = '<img src=x><b>owner</b>';
let longhaul: ProcessDeployment;
let browser: Browser;
let open: FrontEnd;
let guarded: FrontEnd;
let client: Wire2026;

beforeAll(async () => {
  const env = { LONGHAUL_TOKENS: `${OWNER}:client-token`, LONGHAUL_POOL: 'default' };
  longhaul = await deployProcesses({ frontEnds: 0, workers: 0, env });
  [open, guarded, browser] = await Promise.all([
    longhaul.addFrontEnd(),
    longhaul.addFrontEnd({ LONGHAUL_ADMIN_TOKEN: TOKEN }),
    openBrowser(),
    longhaul.addWorker(),
  ]);
  client = new Wire2026(open.url, { token: 'client-token' });
});
afterAll(() => Promise.all([browser.close(), longhaul.close()]));

test('an operator follows a task, reads its attempts, and cancels it', async () => {
  const { page, errors } = await visit(browser, open.adminUrl);
  await expectText(page.locator('#none'), /No task is live/);
  const steps = [
    { early: [1, { throw: 'private' }] },
    { progress: [1, 4, 'private'] },
    { gate: 'half' },
    { progress: [3, 4] },
    { gate: 'never' },
  ];
  const taskId = await client.create('resumable', { steps });
  await client.create('elsewhere');

  const row = page.getByRole('row', { name: taskId.slice(0, 8) });
  await expectText(row, /running\s+1 of 4 \(25%\)/);
  expect(await row.getByRole('progressbar').getAttribute('value')).toBe('0.25');
  await expectText(
    page.getByRole('article', { name: 'default' }),
    /flowing\s+Pause\s+1 of 8 slots in use/,
  );
  await expectText(page.getByRole('article', { name: 'other' }), /no workers[^]*waiting\s+1/);
  expect(await row.getByRole('cell').nth(2).textContent()).toBe(OWNER);

  await row.getByRole('link').click();
  const timeline = page.getByRole('list', { name: 'Timeline' });
  const pid = longhaul.workers[0]!.pid;
  await expectText(
    timeline,
    new RegExp(`Attempt 1: threw[^]*Waiting[^]*Attempt 2: running[^]*pid ${pid}`),
  );

  // The page is drawn again each second, which must not take the keyboard's place away.
  const cancel = page.getByRole('button', { name: 'Cancel task' });
  await cancel.focus();
  longhaul.openGate('half');
  await expectText(row, /3 of 4 \(75%\)/);
  expect(await row.getByRole('progressbar').getAttribute('value')).toBe('0.75');
  const confirm = page.getByRole('dialog').getByRole('button', { name: 'Cancel 1 task' });
  await page.keyboard.press('Enter');
  await confirm.waitFor();
  await page.keyboard.press('Escape');
  await confirm.waitFor({ state: 'hidden' });
  expect((await client.get(taskId)).status).toBe('working');

  await page.keyboard.press('Enter');
  await confirm.waitFor();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await expectText(timeline, /Attempt 2: cancelled/);
  expect((await client.get(taskId)).status).toBe('cancelled');
  expect(await cancel.count()).toBe(0);
  expect(await page.content()).not.toContain('private');
  expect(errors).toEqual([]);
});

test('an operator goes from a parent to a child, and back', async () => {
  const inputs = [{ steps: [{ toolError: 'private' }] }, { steps: [{ gate: 'never' }] }];
  const together = [{ map: ['private', 'once', inputs] }, { callback: { key: 'private hook' } }];
  const taskId = await client.create('resumable', { steps: [{ together }] });
  const { page, errors } = await visit(browser, `${open.adminUrl}/#${taskId}`);
  const panel = page.getByRole('complementary');
  await expectText(panel, /resumable\s+parked[^]*2 in all: 1 failed, 1 live/);
  await expectText(page.getByRole('list', { name: 'Timeline' }), /for child tasks and a callback/);
  await expectText(page.locator('#waits'), /1 for a callback, 1 for children/);
  await panel.getByRole('link', { name: '2 in all' }).click();
  await expectText(page.locator('#list'), /2 tasks\s+children of[^]*running[^]*tool error/);
  const children = page.getByRole('list', { name: 'Children' });
  await expectText(children, /once item 1\s+running[^]*once item 0\s+tool error/);
  expect(await page.content()).not.toContain('private');

  await children.getByRole('link').last().click();
  await expectText(panel, /^once\s+tool error/);
  await panel.getByRole('link', { name: taskId.slice(0, 8) }).click();
  await expectText(panel, /^resumable\s+parked/);
  expect(errors).toEqual([]);
  await client.cancel(taskId);
});

test('the start of an id finds a task that has ended, and a pasted id opens it', async () => {
  const { taskId } = await client.run('echo', { text: 'a' });
  const { page } = await visit(browser, open.adminUrl);
  const filter = page.getByRole('searchbox');
  await filter.fill('nothing like it');
  await expectText(page.getByRole('alert'), /only 0-9 and a-f/);
  await filter.fill(taskId.slice(0, 8));
  await expectText(page.locator('#list'), /^1 task[^]*echo[^]*succeeded/);
  await filter.fill(` ${taskId.toUpperCase()} `);
  await expectText(page.getByRole('complementary'), /echo\s+succeeded/);
  await filter.fill('0'.repeat(32));
  await expectText(page.getByRole('complementary'), /may have expired/);
});

test('an operator runs a schedule, finds it failing among many, pauses it and removes it', async () => {
  const { page, errors } = await visit(browser, open.adminUrl);
  await page.getByRole('article', { name: 'default' }).waitFor();
  const section = page.getByRole('region', { name: 'Schedules' });
  expect(await section.count()).toBe(0);

  const { schedules } = createClient({ url: open.url, token: 'client-token' });
  const input = { steps: [{ toolError: 'private' }] };
  const schedule = { cron: '0 2 29 2 *', timeZone: 'Europe/Berlin', tool: 'once', input };
  const names = [...Array.from({ length: 20 }, (_, n) => `export-${n}`), 'mirror'];
  await Promise.all(names.map((name) => schedules.put(name, schedule)));
  await section.getByRole('link', { name: 'Next schedules' }).click();
  const row = section.getByRole('article', { name: 'mirror' });
  await expectText(
    row,
    /<b>owner<\/b>\s+once\s+0 2 29 2 \* · Europe\/Berlin\s+active\s+next Feb 2/,
  );

  const confirm = async (name: string) => {
    await row.getByRole('button', { name }).click();
    await page.getByRole('dialog').getByRole('button', { name }).click();
  };
  await confirm('Run now');
  await expectText(page.getByRole('complementary'), /^once\s+tool error/);
  await page.goto(open.adminUrl);
  await section.getByRole('link', { name: 'failing 1' }).click();
  await expectText(page.locator('#schedule-list'), /^mirror[^]*failing[^]*tool error/);
  const [run] = (await schedules.get('mirror')).runs;
  expect(await row.getByRole('link').getAttribute('href')).toBe(`#${run!.taskId}`);
  const metrics = await (await fetch(`${open.adminUrl}/metrics`)).text();
  expect(metrics.match(/^longhaul_schedules.*/gm)).toEqual([
    'longhaul_schedules{state="active"} 20',
    'longhaul_schedules{state="paused"} 0',
    'longhaul_schedules{state="failing"} 1',
  ]);
  const sent = await (await fetch(`${open.adminUrl}/operator/schedules?schedules=failing`)).text();
  expect(sent).not.toContain('private');

  await row.getByRole('button', { name: 'Pause' }).click();
  await section.getByRole('link', { name: 'paused 1' }).click();
  await row.getByRole('button', { name: 'Resume' }).click();
  await section.getByRole('link', { name: 'failing 1' }).click();
  await confirm('Remove');
  await expectText(section, /All 20[^]*None matches/);
  await Promise.all(names.slice(0, -1).map((name) => schedules.remove(name)));
  await section.waitFor({ state: 'hidden' });
  expect(errors).toEqual([]);
});

test('with a token set, the page asks for it, and remembers it across a reload', async () => {
  const { page } = await visit(browser, guarded.adminUrl.replace('127.0.0.1', 'other.test'));
  const signIn = async (token: string) => {
    await page.getByLabel('Admin token').fill(token);
    await page.keyboard.press('Enter');
  };
  await signIn('not-the-admin-token');
  await expectText(page.getByRole('alert'), /not the admin token/);
  expect(await page.getByRole('main').count()).toBe(0);
  await signIn(TOKEN);
  await page.getByRole('article', { name: 'default' }).waitFor();
  await page.reload();
  await expectText(page.getByRole('banner'), /2 front ends · 1 worker/);
});

test("by default start's link signs in, and leaves the token in no address", async () => {
  const { adminUrl } = await longhaul.addFrontEnd({ LONGHAUL_NO_AUTH: '' });
  const token = (await runCommand(['token'], { env: longhaul.env })).stdout.trim();
  const { page } = await visit(browser, adminUrl);
  await page.getByLabel('Admin token').waitFor();
  const sent: string[] = [];
  page.on('request', (request) => sent.push(`${request.url()} ${request.headers().referer}`));
  // Into a tab that has the page already, and then into a new one.
  await page.goto(`${adminUrl}/#token=${token}`);
  for (const tab of [page, (await visit(browser, `${adminUrl}/#token=${token}`)).page]) {
    await tab.getByRole('article', { name: 'default' }).waitFor();
    expect(tab.url()).toBe(`${adminUrl}/`);
  }
  expect(sent.join()).not.toContain(token);
  await longhaul.frontEnds.at(-1)!.stop();
});

test('with no token, under a name that is not loopback, it says what to set', async () => {
  const { page } = await visit(browser, open.adminUrl.replace('127.0.0.1', 'other.test'));
  await expectText(page.getByRole('alert'), /Set LONGHAUL_ADMIN_TOKEN/);
  expect(await page.getByRole('main').count()).toBe(0);
});

test.each(['other.test', '127.0.0.1'])(
  'a page on another port of %s can neither cancel a task nor frame the page',
  async (host) => {
    const taskId = await client.create('elsewhere');
    const action = `${open.adminUrl}/operator/tasks/${taskId}/cancel`;
    const html = `<form method="post" action="${action}"><button>Go</button></form><iframe src="${open.adminUrl}/"></iframe>`;
    const site = await startOrigin((hit) => hit.reply(200, { 'content-type': 'text/html' }, html));
    const { page, errors } = await visit(browser, `http://${host}:${site.port}`);
    await expect.poll(() => errors.join(), { timeout: 45_000 }).toMatch(/frame-ancestors/);

    await page.evaluate(
      (url) => fetch(url, { method: 'POST', mode: 'no-cors' }).then(Boolean, Boolean),
      action,
    );
    const [response] = await Promise.all([
      page.waitForResponse(action),
      page.getByRole('button').click(),
    ]);
    expect(response.status()).toBe(403);
    expect((await client.get(taskId)).status).toBe('working');
  },
);

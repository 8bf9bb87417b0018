// The page under hasty hands, a slow link and mistyped addresses, and while workers stop.
import { join } from 'node:path';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deploy, type Deployment } from '../../support/deployment.js';
import { ROOT } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { button, expectText, linkTo, openBrowser, visit } from './browser.js';

let longhaul: Deployment;
let browser: Browser;
let client: Wire2026;

beforeAll(async () => {
  const env = { LONGHAUL_RATE_LIMIT: '0', LONGHAUL_POOL: 'default' };
  [longhaul, browser] = await Promise.all([deploy({ env }), openBrowser()]);
  client = new Wire2026(longhaul.url);
});
afterAll(() => Promise.all([browser.close(), longhaul.close()]));

const open = (rest = '') => visit(browser, `${longhaul.frontEnds[0]!.adminUrl}/${rest}`);
const queue = (length: number) =>
  Promise.all(Array.from({ length }, () => client.create('elsewhere')));
const focused = (page: Page) => page.locator(':focus');

/** Keeps requests from the front end until the function that it gives is called. */
async function holdBack(page: Page, url: RegExp) {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  await page.route(url, (route) => released.then(() => route.continue()));
  return release;
}

test.each([
  ['a second Enter', (page: Page) => page.keyboard.press('Enter')],
  [
    'the second half of a double click',
    (page: Page) => button(page, 'Stop').dispatchEvent('click', { detail: 2 }),
  ],
])('%s does not stop Cancel all', async (_, again) => {
  await queue(60);
  const { page } = await open('?tool=elsewhere');
  const release = await holdBack(page, /operator\/cancel\?/);
  await button(page, 'Cancel all…').click();
  await button(page, 'Cancel 60 tasks').press('Enter');
  await button(page, 'Stop').waitFor();
  await again(page);
  release();
  await expectText(page.getByRole('dialog'), /^Cancelled 60 tasks\s+Close/);
  await button(page, 'Cancel all…').waitFor({ state: 'detached' });
  await button(page, 'Close').press('Enter');
  await expectText(focused(page), /^0 tasks/);
});

test('Stop and Escape give the final count', async () => {
  await queue(101);
  const { page } = await open('?tool=elsewhere');
  for (const [left, stop] of [
    [51, () => button(page, 'Stop').click()],
    [1, () => page.keyboard.press('Escape')],
  ] as const) {
    const release = await holdBack(page, /operator\/cancel\?/);
    await button(page, 'Cancel all…').click();
    await button(page, `Cancel ${left + 50} tasks`).click();
    await button(page, 'Stop').waitFor();
    await stop();
    release();
    await expectText(
      page.getByRole('dialog'),
      new RegExp(`^Cancelled 50 tasks\\s+Stopped, with ${left} tasks? left`),
    );
    await button(page, 'Close').click();
    await expectText(page.locator('#summary'), new RegExp(`^${left} task`));
  }
});

test('on a slow link, the buttons and links go by the filter that the form shows', async () => {
  await queue(2);
  const taskId = await client.create('once', { steps: [{ gate: 'never' }] });
  await longhaul.effect(taskId, 'started');
  const { page } = await open();
  await linkTo(page, taskId).waitFor();
  const release = await holdBack(page, /operator\/overview/);
  await page.getByLabel('Tool').selectOption('once');
  expect(await page.getByRole('link', { name: 'running' }).getAttribute('href')).toMatch(/=once/);
  await button(page, 'Cancel all…').click();
  await expectText(page.getByRole('dialog'), /Filter: live, tool once[^]*Cancel 1 task/);
  release();
  await client.cancel(taskId);
});

test('a mistake in the address is named, and the filter can be cleared', async () => {
  const { page } = await open();
  for (const [query, message] of [
    ['status=failure', /^The filter's status cannot be "failure": use one of all, /],
    ['parent=abc', /parent cannot be "abc": use a task's whole id/],
    ['since=1w', /since cannot be "1w": use a duration such as 30m, 12h or 7d/],
    ['schedules=broken&status=', /schedules cannot be "broken": use paused or failing/],
  ] as const) {
    await page.goto(new URL(`?${query}`, page.url()).href);
    await expectText(page.getByRole('alert'), message);
    await page.getByRole('link', { name: 'Clear the filter' }).click();
    await expectText(page.locator('#summary'), /^\d+ task/);
  }
});

test('an owner is trimmed, and Retry all is not offered where nothing is kept', async () => {
  const { taskId } = await client.run('once', { steps: [{ toolError: 'No.' }] });
  const { page } = await open('?status=ended');
  const owner = page.getByLabel('Owner');
  await owner.pressSequentially('local ');
  expect([await owner.inputValue(), page.url()]).toEqual([
    'local ',
    expect.stringMatching(/=local$/),
  ]);
  await page.reload();
  await linkTo(page, taskId).waitFor();
  expect(await button(page, 'Retry all…').count()).toBe(0);
});

test('after a cancel, a pause or a resume by keyboard, the focus is where the button was', async () => {
  const [taskId] = await queue(1);
  const { page } = await open(`#${taskId}`);
  const confirm = (name: string) => page.getByRole('dialog').getByRole('button', { name });
  await button(page, 'Cancel task').press('Enter');
  await confirm('Cancel 1 task').press('Enter');
  await expectText(focused(page), /^elsewhere\s+cancelled/);

  await page.getByRole('article', { name: 'other' }).getByRole('button').press('Enter');
  await confirm('Pause').press('Enter');
  await expectText(focused(page), /^other\s+paused/);
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await expectText(focused(page), /^other\s+no workers/);
});

test('each dialog starts clean', async () => {
  const keeping = await longhaul.addFrontEnd({ LONGHAUL_KEEP_FAILED: 'true' });
  const taskId = await new Wire2026(keeping.url).create('once', { steps: [{ gate: 'never' }] });
  await keeping.stop();
  await longhaul.effect(taskId, 'started');
  await client.cancel(taskId);
  const { page } = await open(`#${taskId}`);
  for (const tick of [true, false]) {
    await button(page, 'Retry task').click();
    expect(await button(page, 'Retry 0 tasks').isDisabled()).toBe(true);
    await page.getByRole('checkbox').setChecked(tick);
    await button(page, 'Go back').click();
  }
  await button(page, 'Pause').first().click();
  expect(await page.getByRole('dialog').getByRole('button', { name: 'Pause' }).isEnabled()).toBe(
    true,
  );
});

test('a pool whose tasks are all held by a rate limit is not called idle', async () => {
  const env = { LONGHAUL_TOOLS: join(ROOT, 'test/fixtures/paced-tools.ts') };
  await using paced = await deploy({ env });
  const caller = new Wire2026(paced.url);
  await caller.run('daily');
  await caller.create('daily');
  const { page } = await visit(browser, paced.frontEnds[0]!.adminUrl);
  await expectText(page.locator('#tasks'), /held\s+Queued behind the rate limit/);
  await expectText(page.getByRole('article', { name: 'default' }), /at a limit/);
});

test('a worker that drains, and then is killed, is described as such', async () => {
  await longhaul.workers[0]!.stop();
  const worker = await longhaul.spawnWorker({ LONGHAUL_LOCK_DURATION: '5m' });
  const steps = [{ progress: [1, 4] }, { gate: 'never' }];
  const taskId = await client.create('once', { steps });
  const { lock } = await until(async () => {
    const record = await longhaul.record(taskId);
    return record.progress && record;
  });
  const { page } = await open(`#${taskId}`);
  process.kill(worker.pid, 'SIGTERM');
  await expectText(
    page.getByRole('article', { name: 'default' }),
    /draining[^]*No worker takes tasks · 1 task still on a stopping worker/,
  );

  await worker.kill();
  await longhaul.amend(taskId, (record) => (record.progress.rate = 5));
  // In place of waiting for it to drop out.
  await longhaul.redis.client.hdel(longhaul.key('roster'), lock.worker);
  const panel = page.getByRole('complementary');
  await expectText(panel, /worker gone[^]*So far: 1 of 4 \(25%\)\n[^]*Attempt 1: worker gone/);
  expect(await panel.innerText()).not.toContain('running');
});

// What an operator does from day to day, each on a deployment of its own.
import { hostname } from 'node:os';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { startOrigin } from '../../support/origin.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { button, expectText, linkTo, openBrowser, visit } from './browser.js';

const env = {
  LONGHAUL_TOKENS: 'ada:a,bob:b',
  LONGHAUL_RATE_LIMIT: '0',
  LONGHAUL_KEEP_FAILED: 'true',
  LONGHAUL_POOL: 'default,transfers',
};
let browser: Browser;
beforeAll(async () => void (browser = await openBrowser()));
afterAll(() => browser.close());

async function start() {
  const longhaul = await deploy({ env });
  const [ada, bob] = ['a', 'b'].map((token) => new Wire2026(longhaul.url, { token }));
  const frontEnd = longhaul.frontEnds[0]!;
  const audited = (audit: string) =>
    frontEnd.logs.filter((line) => line.audit === audit && line.by === 'operator');
  const parts = { ada: ada!, bob: bob!, admin: frontEnd.adminUrl, audited };
  return { ...parts, longhaul, [Symbol.asyncDispose]: () => longhaul.close() };
}

const many = (length: number, make: () => Promise<string>) =>
  Promise.all(Array.from({ length }, make));
const focused = (page: Page) => page.locator(':focus');
const scrolled = (page: Page) => page.evaluate<number>('scrollY');

test('finds a download that failed, reads its kind, and retries it', async () => {
  await using site = await start();
  const { longhaul, ada, bob, admin, audited } = site;
  let status = 404;
  const origin = await startOrigin((hit) => hit.reply(status, {}, 'private'));
  const { taskId } = await ada.run('download', { url: `http://127.0.0.1:${origin.port}/private` });
  await bob.run('once', { steps: [{ throw: 'private' }] });
  await ada.run('echo', { text: 'private' });
  await longhaul.workers[0]!.stop();
  await longhaul.addWorker();

  const { page, errors } = await visit(browser, admin);
  await page.getByRole('link', { name: 'failures 2' }).click();
  await page.getByLabel('Time').selectOption('Last hour');
  await page.getByLabel('Owner').fill('ada');
  await expectText(page.locator('#summary'), /^1 task\b/);
  await page.reload();
  await expectText(
    page.locator('#tasks'),
    /download\s+ada\s+tool error\s+not_found.*\s+1\s[^]*ended after/,
  );
  await linkTo(page, taskId).click();
  const panel = page.getByRole('complementary');
  await expectText(panel, /error kind\s+not_found/);
  await expectText(panel, new RegExp(`on ${hostname()}, pid ${process.pid} \\(gone\\)`));

  status = 200;
  await button(page, 'Retry task').click();
  await button(page, 'Retry 1 task').click();
  await expectText(
    panel,
    new RegExp(`^download\\s+succeeded[^]*retry of\\s+${taskId.slice(0, 8)}`),
  );
  expect(audited('retried')).toMatchObject([{ taskId, owner: 'ada' }]);
  expect(await page.content()).not.toContain('private');
  expect(errors).toEqual([]);
});

test('cancels 500 tasks by a filter, and none that came after they were counted', async () => {
  await using site = await start();
  const { ada, bob, admin, audited } = site;
  const wanted = await many(500, () => ada.create('elsewhere'));
  const spared = [
    await bob.create('elsewhere'),
    await ada.create('once', { steps: [{ gate: 'never' }] }),
  ];
  const { page, errors } = await visit(browser, `${admin}/?owner=ada`);
  await expectText(page.locator('#summary'), /^501 tasks/);
  await page.getByLabel('Tool').selectOption('elsewhere');
  await expectText(page.locator('#summary'), /^500 tasks/);
  await page.getByRole('link', { name: 'Next page' }).click();
  await page.getByRole('link', { name: 'First page' }).waitFor();

  await button(page, 'Cancel all…').click();
  await button(page, 'Cancel 500 tasks').waitFor();
  spared.push(await ada.create('elsewhere'));
  await button(page, 'Cancel 500 tasks').click();
  await expectText(page.getByRole('dialog'), /^Cancelled 500 tasks\s+Close/);
  expect(new Set(audited('cancelled').map(({ taskId }) => taskId))).toEqual(new Set(wanted));
  for (const taskId of spared) expect((await site.longhaul.record(taskId)).outcome).toBeUndefined();
  expect(errors).toEqual([]);
});

test('retries all that match, but those of unknown outcome only if told to', async () => {
  await using site = await start();
  const { longhaul, ada, admin, audited } = site;
  const refused = (await ada.run('once', { steps: [{ toolError: 'No.' }] })).taskId;
  const cutShort = await ada.create('once', { steps: [{ gate: 'never' }] });
  await longhaul.effect(cutShort, 'started');
  await ada.cancel(cutShort);
  await longhaul.reaches(cutShort, 'done');
  await ada.run('echo', { text: 'a' });

  const { page } = await visit(browser, `${admin}/?status=ended`);
  await button(page, 'Pause').first().click();
  await page.getByRole('dialog').getByRole('button', { name: 'Pause' }).click();
  await expectText(page.getByRole('article', { name: 'default' }), /paused/);
  await button(page, 'Retry all…').click();
  await expectText(
    page.getByRole('dialog'),
    /1 left out: succeeded\s+Include 1 task whose outcome/,
  );
  await button(page, 'Retry 1 task').click();
  await expectText(page.getByRole('dialog'), /^Retried 1 task\s+Close/);
  expect(audited('retried')).toMatchObject([{ taskId: refused }]);

  await button(page, 'Close').click();
  await button(page, 'Retry all…').click();
  expect(await button(page, 'Retry 0 tasks').isDisabled()).toBe(true);
  await page.getByRole('checkbox').check();
  await button(page, 'Retry 1 task').click();
  await until(() => audited('retried')[1]?.taskId === cutShort);
  await button(page, 'Close').click();
  await button(page, 'Resume').click();
  await page.getByRole('link', { name: 'running 1' }).waitFor();
});

test('a row keeps its focus and the page its place, and an outage shows without misleading', async () => {
  await using site = await start();
  const { longhaul, ada, admin } = site;
  const ids: string[] = [];
  while (ids.length < 40) ids.unshift(await ada.create('elsewhere'));
  const { page } = await visit(browser, admin);
  const panel = page.getByRole('complementary');

  await linkTo(page, ids[1]!).focus();
  await ada.cancel(ids[0]!);
  await linkTo(page, ids[0]!).waitFor({ state: 'detached' });
  await page.keyboard.press('Enter');
  await expectText(focused(page), new RegExp(`^elsewhere[^]*${ids[1]}`));
  await page.keyboard.press('Escape');
  await panel.waitFor({ state: 'hidden' });
  expect(await focused(page).innerText()).toBe(ids[1]!.slice(0, 8));

  await linkTo(page, ids[30]!).click();
  await button(page, 'Cancel task').waitFor();
  const place = await scrolled(page);
  expect(place).toBeGreaterThan(1000);
  await panel.getByRole('link', { name: 'Close' }).click();
  await panel.waitFor({ state: 'hidden' });
  expect(await scrolled(page)).toBe(place);

  await linkTo(page, ids[30]!).click();
  await button(page, 'Cancel task').waitFor();
  await longhaul.redis.process.kill();
  const banner = page.locator('#problem');
  await expectText(banner, /Redis is unavailable.*is from .*, \d+s ago/);
  expect((await banner.boundingBox())!.y).toBeGreaterThanOrEqual(0);
  expect(await scrolled(page)).toBe(place);
  await linkTo(page, ids[31]!).click();
  expect(await panel.innerText()).toContain(ids[31]);
  expect(await button(page, 'Cancel task').count()).toBe(0);

  await longhaul.redis.start();
  await banner.waitFor({ state: 'hidden' });
  await button(page, 'Cancel task').click();
  await expectText(page.getByRole('dialog'), new RegExp(`Cancel task ${ids[31]!.slice(0, 8)}`));
});

test('at 390 px a bar and the panel fit, and times and counts have one form', async () => {
  await using site = await start();
  const { longhaul, ada, admin } = site;
  const startAt = new Date(Date.now() + 3_600_000).toISOString();
  await ada.create('once', {}, { _meta: { 'longhaul/startAt': startAt } });
  const steps = [{ progress: [3_167_100, 6_210_000] }, { gate: 'never' }];
  const taskId = await ada.create('once', { steps });
  await until(async () => (await longhaul.record(taskId)).progress);
  await longhaul.amend(taskId, (record) => {
    record.progress.movedAt = record.lock.since = Date.now() - 45_000;
  });
  const viewport = { width: 390, height: 700 };
  const { page } = await visit(browser, admin, {
    viewport,
    locale: 'en-GB',
    timezoneId: 'Asia/Tokyo',
  });
  const list = page.locator('#tasks');
  await expectText(list, /3,167,100 of 6,210,000 \(51%\), no progress for/);
  const inTokyo = new Date(startAt).toLocaleTimeString('en-GB', { timeZone: 'Asia/Tokyo' });
  await expectText(list, new RegExp(`Scheduled to start at \\d+ \\w+,? (at )?${inTokyo}\\.`));

  await linkTo(page, taskId).click();
  await button(page, 'Cancel task').waitFor();
  for (const part of [list.getByRole('progressbar'), page.getByRole('complementary')]) {
    const { x, y, width, height } = (await part.boundingBox())!;
    expect(
      Math.min(x, y, viewport.width - x - width, viewport.height - y - height),
    ).toBeGreaterThanOrEqual(0);
  }
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(viewport.width);
});

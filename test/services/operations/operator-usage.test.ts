import { expect, onTestFinished, test } from 'vitest';
import { DAY } from '../../../src/task/timing.js';
import { deploy } from '../../support/deployment.js';
import { Wire2026 } from '../../support/wire.js';
import { expectText, openBrowser, visit } from './browser.js';

test('the page shows who used what, by day and by owner and tool', async () => {
  await using longhaul = await deploy({ env: { LONGHAUL_TOKENS: 'ada:a' } });
  const browser = await openBrowser();
  onTestFinished(() => browser.close());
  const { page, errors } = await visit(browser, longhaul.frontEnds[0]!.adminUrl);
  await page.getByText('Usage', { exact: true }).click();
  await expectText(page.locator('#usage-body'), /No task has ended/);

  await new Wire2026(longhaul.url, { token: 'a' }).run('once', { steps: [{ throw: 'No.' }] });
  for (const daysAgo of [2, 3, 9, 20, 40]) {
    const key = longhaul.key(`usage:${Math.floor(Date.now() / DAY) - daysAgo}`);
    await longhaul.redis.client.hset(key, 'download <b>bob', `300 2 60000 ${daysAgo * 2 ** 30}`);
  }
  await page.getByLabel('Period').selectOption('30');
  await page.getByLabel('Figure').selectOption('bytes');
  await expectText(page.locator('#usage figcaption'), /^Bytes by day \(UTC\), at most 20 GiB$/);
  const usage = page.locator('#usage');
  expect(await usage.locator('tbody tr').allInnerTexts()).toEqual([
    '<b>bob\tdownload\t1,200\t8\t4m\t34 GiB',
    expect.stringMatching(/^ada\tonce\t1\t1\t\S+\t0 B$/),
  ]);
  expect(await usage.getByRole('img').count()).toBe(31);
  const heightOf = async (name: RegExp) =>
    (await usage.getByRole('img', { name }).locator('span').boundingBox())!.height;
  expect((await heightOf(/: 9 GiB$/)) / (await heightOf(/: 20 GiB$/))).toBeCloseTo(9 / 20);

  await page.setViewportSize({ width: 375, height: 700 });
  expect(await page.evaluate<number>('document.documentElement.scrollWidth')).toBe(375);
  expect(await usage.getByRole('columnheader').count()).toBe(6);
  expect(errors).toEqual([]);
});

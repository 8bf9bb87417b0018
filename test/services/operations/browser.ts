import { type Browser, chromium, type Locator, type Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { program } from '../../support/programs.js';

/** A Chromium that can reach loopback and nothing else. `other.test` is another site there. */
export function openBrowser() {
  return chromium.launch({
    executablePath: program('chromium'),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-proxy-server',
      '--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}

/** Opens a page for the length of the test, and gathers what goes wrong in it. */
export async function visit(
  browser: Browser,
  url: string,
  options?: Parameters<Browser['newPage']>[0],
) {
  const page = await browser.newPage(options);
  onTestFinished(() => page.close());
  const errors: string[] = [];
  page.on('pageerror', ({ message }) => errors.push(message));
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  await page.goto(url);
  return { page, errors };
}

export const expectText = (locator: Locator, pattern: RegExp) =>
  expect.poll(() => locator.innerText(), { timeout: 45_000 }).toMatch(pattern);

export const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });

/** The link to a task in the operator page's list. */
export const linkTo = (page: Page, taskId: string) =>
  page.locator('#tasks').getByRole('link', { name: taskId.slice(0, 8) });

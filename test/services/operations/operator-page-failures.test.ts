// Finding out what failed, as in production: two front ends behind a TLS proxy with a path prefix.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runCommand } from '../../support/command.js';
import { deploy, type Deployment } from '../../support/deployment.js';
import { indexEntriesOf } from '../../support/index-entries.js';
import { startMinio } from '../../support/origin-servers.js';
import { bytes, type Origin, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { program } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { button, expectText, linkTo, openBrowser, visit } from './browser.js';

const TOKEN = 'an-admin-token-for-tests';
let longhaul: Deployment;
let browser: Browser;
let proxy: Origin;
let ada: Wire2026;

/** Strips `/ops` or `/staging` as an ingress does, and takes the front ends in turn. */
function startProxy() {
  const [key, cert] = [join(longhaul.directory, 'key.pem'), join(longhaul.directory, 'cert.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=other.test'.split(' ');
  execFileSync(program('openssl'), [...request, '-keyout', key, '-out', cert], { stdio: 'ignore' });
  return startOrigin(
    (hit) => {
      const rest = /^\/(?:ops|staging)\/?(.*)/.exec(hit.request.url!)?.[1];
      if (rest === undefined) return hit.reply(404);
      hit.request.url = `/${rest}`;
      hit.request.headers['x-forwarded-for'] = '192.0.2.1';
      return hit.relay(longhaul.frontEnds[hit.index % 2]!.adminUrl);
    },
    { key: readFileSync(key), cert: readFileSync(cert) },
  );
}

beforeAll(async () => {
  const starting = startMinio(temporaryDirectory(), ['data']);
  browser = await openBrowser();
  const env = {
    LONGHAUL_TOKENS: 'ada:a',
    LONGHAUL_ADMIN_TOKEN: TOKEN,
    LONGHAUL_KEEP_FAILED: 'true',
    LONGHAUL_RATE_LIMIT: '0',
    LONGHAUL_POOL: 'default,transfers',
    LONGHAUL_S3_ENDPOINT: (await starting).url,
    LONGHAUL_ALLOW_BUCKETS: 's3://data',
  };
  longhaul = await deploy({ env, frontEnds: 2 });
  proxy = await startProxy();
  ada = new Wire2026(longhaul.url, { token: 'a' });
});
afterAll(() => Promise.all([browser.close(), longhaul.close()]));

const addressOf = (path: string) => `https://other.test:${proxy.port}${path}`;
const open = (query: string, options?: object) =>
  visit(browser, addressOf(`/ops/${query}#token=${TOKEN}`), {
    ignoreHTTPSErrors: true,
    ...options,
  });
const tasksCommand = async (...args: string[]) =>
  (await runCommand(['tasks', ...args, '--url', longhaul.url, '--token', 'a'])).stdout;

test('the prefix works without its slash, and its token goes to no other prefix', async () => {
  const { page } = await visit(browser, addressOf(`/ops?status=all#token=${TOKEN}`), {
    ignoreHTTPSErrors: true,
  });
  await expectText(page.getByRole('banner'), /2 front ends · 1 worker/);
  expect(page.url()).toBe(addressOf('/ops/?status=all'));
  await page.goto(addressOf('/ops'));
  await page.getByRole('link', { name: 'Metrics' }).click();
  await expectText(page.locator('body'), /longhaul_pool_slots/);

  const sent = page.waitForRequest(/staging\/operator\/overview/);
  await page.goto(addressOf('/staging/'));
  expect((await sent).headers().authorization).toBeUndefined();
  await page.getByLabel('Admin token').waitFor();
});

test('a copy to S3 shows its batches while it runs, and then how many files failed', async () => {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  const statuses: Record<string, number> = {
    '/private-3': 404,
    '/private-4': 404,
    '/private-5': 403,
  };
  const origin = await startOrigin(async (hit) => {
    const status = statuses[hit.request.url!];
    if (status) return hit.reply(status);
    return hit.serve(bytes(1000), { holdAfter: 10, until: released });
  });
  const files = Array.from({ length: 20 }, (_, at) => ({
    url: `${origin.url}/private-${at}`,
    size: 1000,
  }));
  const taskId = await ada.create('copy_files', { files, to: 's3://data/private' });
  const { page, errors } = await open('?tool=copy_files');
  const panel = page.getByRole('complementary');
  await linkTo(page, taskId).click();
  await expectText(panel, /batches\s+\d+ live/);
  await panel.getByRole('link', { name: /\d+ live/ }).click();
  await expectText(page.locator('#list'), /^\d+ batch(es)?\s+of [^]*\sbatch\s/);
  expect(await panel.innerText()).not.toMatch(/child|in all/);

  release();
  await ada.ended(taskId);
  await page.goto(addressOf('/ops/?status=failures&tool=copy_files'));
  const words = /3 of 20 files failed: 2 not_found, 1 forbidden/;
  await expectText(page.locator('#tasks'), words);
  await linkTo(page, taskId).click();
  await expectText(panel, new RegExp(`${words.source}[^]*longhaul tasks why ${taskId}`));
  expect(await panel.innerText()).not.toMatch(/child|batch|in all/);
  expect(await page.content()).not.toContain('private');
  expect(errors).toEqual([]);

  const [list, shown] = await Promise.all([tasksCommand('list'), tasksCommand('show', taskId)]);
  expect(list).toMatch(words);
  expect(shown).toMatch(words);
  expect(shown).not.toContain('in all');
});

test('a map says how many children failed, a child which it was, and a phone lists them', async () => {
  const inputs = Array.from({ length: 30 }, (_, at) => ({
    steps: at >= 17 ? [{ toolError: 'private' }] : [],
  }));
  const { taskId } = await ada.run('resumable', { steps: [{ map: ['private', 'once', inputs] }] });
  const viewport = { width: 390, height: 700 };
  const { page } = await open('?status=ended&tool=resumable', { viewport });
  await expectText(page.locator('#tasks'), /succeeded\s+13 of 30 children failed/);
  await linkTo(page, taskId).click();
  const panel = page.getByRole('complementary');
  await expectText(panel, new RegExp(`longhaul tasks why ${taskId}`));
  await panel.getByRole('link', { name: 'and 3 more' }).click();
  await panel.waitFor({ state: 'hidden' });
  await expectText(page.locator('#summary'), /^13 tasks\s+children of/);
  expect((await page.locator('#summary').boundingBox())!.y).toBeLessThan(viewport.height / 2);
  await page.getByRole('row', { name: 'item 17' }).click();
  await expectText(panel, /item\s+17 of its map/);
  expect(await page.content()).not.toContain('private');
  expect(await tasksCommand('list', '--parent', taskId)).toContain('Item 17: private');
});

test('a parent whose children all succeeded has no link to them', async () => {
  const { taskId } = await ada.run('resumable', { steps: [{ mapMany: ['a', 'once', 2, {}] }] });
  const { page } = await open(`?id=${taskId}`);
  await linkTo(page, taskId).click();
  await expectText(page.getByRole('complementary'), /2 in all: 2 succeeded/);
  expect(await page.getByRole('link', { name: 'in all' }).count()).toBe(0);
});

test('failures whose retry has succeeded are marked, and can be hidden', async () => {
  const { taskId } = await ada.run('required', { steps: [{ failUntil: 'mended' }] });
  const other = await ada.run('required', { steps: [{ toolError: 'No.' }] });
  const { page, errors } = await open('?status=failures&tool=required');
  const retry = async (outcome: string) => {
    await button(page, 'Retry task').click();
    await button(page, 'Retry 1 task').click();
    await page.getByRole('dialog').waitFor({ state: 'hidden' });
    await expectText(
      page.getByRole('complementary'),
      new RegExp(`^required\\s+${outcome}[^]*retry of`),
    );
  };
  await linkTo(page, taskId).click();
  await retry('tool error');
  await expectText(page.getByRole('row', { name: taskId.slice(0, 8) }), /tool error\s+retried/);
  longhaul.openGate('mended');
  await retry('succeeded');
  await expectText(page.getByRole('row', { name: taskId.slice(0, 8) }), /retry succeeded/);

  await page.getByRole('link', { name: 'Hide 2 whose retry succeeded' }).click();
  await page.getByRole('link', { name: 'failures 1' }).waitFor();
  await expectText(page.locator('#summary'), /^1 task\b/);
  expect(await page.locator('#tasks a').allInnerTexts()).toEqual([other.taskId.slice(0, 8)]);
  await page.getByRole('link', { name: 'Show 2 whose retry succeeded' }).click();
  await page.getByRole('link', { name: 'failures 3' }).waitFor();
  expect(errors).toEqual([]);

  // Once the task has expired, the sweep must find its entries where they have moved to.
  const { client } = longhaul.redis;
  const entries = async () =>
    (await client.zrange(longhaul.key('index'), '0', '-1')).filter((entry) =>
      entry.endsWith(taskId),
    );
  expect((await entries()).toSorted()).toEqual(
    indexEntriesOf(await longhaul.record(taskId)).toSorted(),
  );
  await client.del(longhaul.key(`task:${taskId}`));
  await client.zadd(longhaul.key('task-expiries'), 1, taskId);
  await until(async () => (await entries()).length === 0);
});

test('held tasks and callback waits are explained, and Cancel all spans the front ends', async () => {
  const waiting = await ada.create('resumable', { steps: [{ callback: { key: 'private' } }] });
  const { url } = await longhaul.effect(waiting, 'callback');
  const steps = [{ gate: 'never' }];
  await Promise.all(Array.from({ length: 60 }, () => ada.create('capped', { steps })));
  const { page, errors } = await open('');
  await page.getByRole('link', { name: 'parked 1' }).click();
  await expectText(page.locator('#tasks'), /parked\s+Waiting for a callback\./);
  await linkTo(page, waiting).click();
  await expectText(page.getByRole('list', { name: 'Timeline' }), /Waiting for a callback/);
  expect(await page.content()).not.toContain(new URL(url as string).pathname);
  await fetch(url as string, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{}',
  });
  await expectText(page.getByRole('complementary'), /^resumable\s+succeeded/);

  await page.getByRole('link', { name: 'held 58' }).click();
  await expectText(page.locator('#tasks'), /held\s+Queued behind a limit on running tasks/);
  await button(page, 'Cancel all…').click();
  await button(page, 'Cancel 58 tasks').click();
  await expectText(page.getByRole('dialog'), /^Cancelled 58 tasks\s+Close/);
  await page.keyboard.press('Escape');
  await page.getByRole('link', { name: 'live 2' }).waitFor();
  expect(errors).toEqual([]);
});

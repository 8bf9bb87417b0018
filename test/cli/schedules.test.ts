import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../src/client.js';
import { runCommand } from '../support/command.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { listenOnLoopback } from '../support/ports.js';
import { temporaryDirectory } from '../support/process.js';
import { hashesIn, hashesOf, writeTree } from '../workers/transfer/sets.js';

const [uploads, downloads] = [temporaryDirectory(), temporaryDirectory()];
const LEAP_DAY = '0 2 29 2 *';
let longhaul: Deployment;
beforeAll(async () => {
  const roots = { LONGHAUL_UPLOAD_ROOT: uploads, LONGHAUL_DOWNLOAD_ROOT: downloads };
  longhaul = await deploy({ env: { ...roots, LONGHAUL_TOKENS: 'ada:ada,bob:bob,eve:eve' } });
});
afterAll(() => longhaul.close());

const schedules = (...args: string[]) =>
  runCommand(['schedules', ...args], {
    env: { LONGHAUL_URL: longhaul.url, LONGHAUL_TOKEN: 'ada' },
  });
const json = async (...args: string[]) => JSON.parse((await schedules(...args, '--json')).stdout);

test('a mirror is added, run, shown, paused, resumed and removed', async () => {
  writeTree(join(uploads, 'vendor'), { 'a.csv': 'one' });
  const call = 'copy_files from=vendor to=lake delete=true'.split(' ');
  const add = ['add', 'mirror', '--cron', LEAP_DAY, '--tz', 'Europe/Berlin', ...call];
  expect((await schedules(...add)).stdout).toMatch(
    /^Saved mirror. Its next runs, in Europe\/Berlin:\n( {2}\d{4}-02-29 02:00:00\n){3}$/,
  );
  expect(await json('show', 'mirror')).toMatchObject({
    input: { from: 'vendor', to: 'lake', delete: true },
    next: expect.stringMatching(/02-29T01:00:00.000Z$/),
  });

  const ran = await schedules('run', 'mirror');
  expect(ran).toMatchObject({ code: 0, stdout: expect.stringMatching(/^copied +1$/m) });
  expect(hashesIn(join(downloads, 'lake'))).toEqual(hashesOf({ 'a.csv': 'one' }));
  const taskId = /^Task (\w+)/.exec(ran.stderr)![1];
  expect((await schedules('show', 'mirror')).stdout).toContain(
    `succeeded  ${taskId}  started by hand`,
  );

  expect((await schedules('pause', 'mirror')).stdout).toBe('Paused mirror.\n');
  expect((await schedules(...add)).stdout).toContain('It is still paused.');
  expect((await schedules('list')).stdout).toMatch(
    /\nmirror +copy_files +0 2 29 2 \* +Europe\/Berlin +paused .* succeeded\n$/,
  );
  expect((await schedules('resume', 'mirror')).stdout).toMatch(/02:00:00 in Europe\/Berlin/);
  expect(await json('remove', 'mirror')).toEqual({ name: 'mirror', removed: true });
  expect(await json('list')).toEqual({ schedules: [] });
});

test.each([
  [['add', 'a', '--cron', '0 2 30 2 *', 'echo', 'text=a'], /that date never comes/],
  [['add', 'a', '--cron', '0', '2', '*', '*', '*', 'echo'], /five fields, in quotes/],
  [['add', 'a', '--cron', LEAP_DAY, '--tz', 'Europe/Berlim', 'echo'], /no time zone/],
  [['add', 'a', '--cron', LEAP_DAY, 'ecko'], /Did you mean "echo"/],
  [['add', 'a', '--cron', LEAP_DAY, 'echo'], /text/],
  [['add', 'a b', '--cron', LEAP_DAY, 'echo', 'text=a'], /letters, digits/],
  [['remove', 'absent'], /no schedule of that name/],
])('%j is refused in one line', async (args, why) => {
  const { code, stderr } = await schedules(...args);
  expect(stderr).toMatch(why);
  expect([code, stderr.split('\n').length]).toEqual([1, 2]);
});

test('arguments cannot drive the terminal', async () => {
  await schedules('add', 'odd', '--cron', LEAP_DAY, 'echo', 'text=\u001B[2J\u009B2J');
  const { stdout } = await schedules('show', 'odd');
  expect(stdout).toContain('[2J');
  expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  await schedules('remove', 'odd');
});

test('the client lists every page, of its own owner only', async () => {
  const as = (token: string) => createClient({ url: longhaul.url, token }).schedules;
  const names = Array.from({ length: 101 }, (_, n) => `s${100 + n}`);
  const schedule = { cron: LEAP_DAY, tool: 'echo', input: { text: 'a' } };
  await Promise.all(names.map((name) => as('bob').put(name, schedule)));
  expect((await as('bob').list()).map(({ name }) => name)).toEqual(names);
  await expect(as('ada').get('s100')).rejects.toMatchObject({ kind: 'not_found' });
});

test('after a lost reply, the client repeats a put and a remove, but never a run', async () => {
  const sent: string[] = [];
  const lossy = createServer(async (request, response) => {
    const method = String(request.headers['mcp-method']).split('/').at(-1)!;
    const headers = Object.entries(request.headers).filter(([name]) =>
      /^(mcp-|content-type|accept$|authorization)/.test(name),
    );
    const body = await text(request);
    const reply = await fetch(longhaul.url, { method: 'POST', body, headers: headers as never });
    if (sent.includes(method)) response.writeHead(reply.status).end(await reply.text());
    else response.destroy();
    sent.push(method);
  });
  onTestFinished(() => void lossy.close().closeAllConnections());
  const client = createClient({ url: `127.0.0.1:${await listenOnLoopback(lossy)}`, token: 'eve' });

  await client.schedules.put('a', { cron: LEAP_DAY, tool: 'echo', input: { text: 'a' } });
  await expect(client.schedules.run('a')).rejects.toMatchObject({ kind: 'unreachable' });
  await client.schedules.remove('a');
  expect(sent).toEqual(['put', 'put', 'run', 'remove', 'remove']);
});

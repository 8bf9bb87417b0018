import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deploy, type Deployment } from '../support/deployment.js';
import { bytes, MiB, sha256 } from '../support/origin.js';
import { Wire2026 } from '../support/wire.js';
import { BUILT_IN, stored } from '../workers/transfer/outcomes.js';
import { terminalsFor } from './terminals.js';

const content = bytes(6 * MiB);
let longhaul: Deployment;
let client: Wire2026;
beforeAll(async () => {
  longhaul = await deploy({ workers: 0, env: BUILT_IN });
  client = new Wire2026(longhaul.frontEnds[0]!.url);
});
afterAll(() => longhaul.close());

const { terminal, between } = terminalsFor(() => client.url);

describe.concurrent('longhaul files', () => {
  test('puts, lists, gets and deletes a file', async () => {
    const { cwd, files, read } = terminal();
    writeFileSync(join(cwd, 'local'), content);
    const put = await files('put', 'local', '--name', 'données.bin', '--json');
    const { file, ...rest } = JSON.parse(put.stdout);
    expect(rest).toEqual({ name: 'données.bin', size: content.length, sha256: sha256(content) });
    expect(put.stderr).toMatch(/\[#*-*\] .* of 6 MiB/);

    const [list, get] = await Promise.all([files('list'), files('get', file)]);
    expect(list.stdout).toMatch(new RegExp(`${file} +6 MiB .* données.bin`));
    expect([get.code, read('données.bin')]).toEqual([0, sha256(content)]);
    expect(await files('get', file, 'local')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('--force'),
    });
    expect((await files('delete', file)).code).toBe(0);
    expect(await files('get', file)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^longhaul: You have no such file.*\n$/),
    });
  });

  test.each([
    ['the start of the file', content, [MiB]],
    ['something else', bytes(MiB, 'other'), [MiB, 0]],
  ])('get continues a partial file that holds %s', async (_what, held, starts) => {
    const proxy = await between('GET');
    const { cwd, files, read } = terminal(proxy.url);
    writeFileSync(join(cwd, 'out.part'), held.subarray(0, MiB));
    expect((await files('get', await stored(client, content), 'out')).code).toBe(0);
    expect([read('out'), existsSync(join(cwd, 'out.part'))]).toEqual([sha256(content), false]);
    expect(proxy.seen().map((hit) => hit.start)).toEqual(starts);
  });

  test('put takes an empty file, and refuses a directory or a missing one in a line', async () => {
    const { cwd, files } = terminal();
    writeFileSync(join(cwd, 'empty'), '');
    const [empty, ...refused] = await Promise.all(
      ['empty', '.', 'absent'].map((path) => files('put', path)),
    );
    expect(empty!.stdout).toMatch(/^[\da-f]{32}\n$/);
    expect((await files('delete', empty!.stdout.trim())).code).toBe(0);
    for (const reply of refused)
      expect(reply).toMatchObject({ code: 1, stderr: expect.stringMatching(/^longhaul: .*\n$/) });
  });
});

test('list_files pages through every file, newest first, and refuses a strange cursor', async () => {
  const made: string[] = [];
  for (let index = 0; index < 101; index++) made.unshift(await stored(client, ''));
  const first = (await client.call('list_files')).structuredContent;
  const second = (await client.call('list_files', { cursor: first.nextCursor })).structuredContent;
  expect([...first.files, second.files[0]].map(({ file }) => file)).toEqual(made);
  expect(second.nextCursor).toBeUndefined();
  expect((await client.call('list_files', { cursor: 'x' })).isError).toBe(true);
});

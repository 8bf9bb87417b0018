import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { newId } from '../../../src/base/id.js';
import { addressUnder } from '../../../workers/transfer/address.js';
import { Http } from '../../../workers/transfer/backends/http/http.js';
import { deployProcesses, type ProcessDeployment } from '../../support/deployment.js';
import { type Server, startNginx } from '../../support/origin-servers.js';
import { bytes, MiB, sha256 } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { program } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { Wire2026 } from '../../support/wire.js';
import { access, contentAt, putAt } from '../../workers/transfer/backends/sites.js';
import { backendSuite } from '../../workers/transfer/backends/suite.js';
import {
  BUILT_IN,
  expectFailure,
  expectFile,
  fetched,
  progressed,
} from '../../workers/transfer/outcomes.js';
import { writeTree } from '../../workers/transfer/sets.js';

const directory = temporaryDirectory();
const served = (name: string) => join(directory, 'www', name);
const content = bytes(40 * MiB);
let nginx: Server;
let longhaul: ProcessDeployment;
let client: Wire2026;

beforeAll(async () => {
  [nginx, longhaul] = await Promise.all([
    startNginx(directory),
    deployProcesses({ frontEnds: 2, env: BUILT_IN }),
  ]);
  client = new Wire2026(longhaul.frontEnds[0]!.url);
  writeFileSync(served('content'), content);
});
afterAll(() => longhaul.close());

const site = (folder: string) => ({
  url: (name: string) => addressUnder(`${nginx.url}/${folder}`, name),
  plant: (name: string, body: Buffer) => writeTree(served(folder), { [name]: body }),
  seen: (name: string) => contentAt(served(`${folder}/${name}`)),
});

backendSuite('nginx', {
  can: ['read', 'change'],
  open() {
    const { url, plant } = site(newId());
    return { at: (name) => ({ backend: new Http(access, url(name)), path: '' }), plant };
  },
});

backendSuite('nginx, taking a PUT', {
  can: ['begin'],
  open() {
    const { url, seen } = site(`dav/${newId()}`);
    return { at: (name) => putAt(url(name)), seen };
  },
});

test("a folder's index is not taken for a file", async () => {
  writeTree(served('pub'), { 'a.csv': 'a' });
  const task = await client.run('download', { url: `${nginx.url}/index/pub` });
  expect(expectFailure(task, 'unexpected_page').nextStep).toContain('manifest');
});

test('a file that is kept packed is unpacked', async () => {
  const table = bytes(3 * MiB).toString('hex');
  writeFileSync(served('table.csv.gz'), gzipSync(table));
  await expectFile(await client.run('download', { url: `${nginx.url}/gzip/table.csv` }), table);
});

const curl = (...args: string[]) =>
  promisify(execFile)(program('curl'), ['-fsS', '--noproxy', '*', ...args], { cwd: directory });

test('a link works with curl -O, and with curl -C - on another replica', async () => {
  const { url } = await expectFile(
    await client.run('download', { url: `${nginx.url}/content`, name: 'saved.bin' }),
    content,
  );
  const saved = join(directory, 'saved.bin');
  await curl('-O', url);
  truncateSync(saved, 5 * MiB);
  const elsewhere = url.replace(new URL(url).origin, new URL(longhaul.frontEnds[1]!.url).origin);
  expect((await curl('-C', '-', '-O', '-w', '%{size_download}', elsewhere)).stdout).toBe(
    String(35 * MiB),
  );
  expect(sha256(readFileSync(saved))).toBe(sha256(content));
});

test('curl -T sends a file in', async () => {
  const { url, file } = (await client.call('create_upload', { name: 'in.bin' })).structuredContent;
  const { stdout } = await curl('-T', served('content'), url);
  expect(JSON.parse(stdout)).toEqual({
    file,
    name: 'in.bin',
    size: content.length,
    sha256: sha256(content),
  });
});

test('an origin that allows two connections is downloaded with two', async () => {
  const task = await client.run('download', { url: `${nginx.url}/two/content`, connections: 8 });
  await expectFile(task, content);
  expect((await longhaul.record(task.taskId)).attempt).toBe(1);
});

test('a file rewritten in place between two workers is not mixed', async () => {
  const changed = bytes(content.length, 'changed');
  writeFileSync(served('changing'), content);
  utimesSync(served('changing'), 1e9, 1e9);
  const taskId = await client.create('download', {
    url: `${nginx.url}/slow/changing`,
    connections: 1,
  });
  await progressed(client, taskId, MiB);
  await longhaul.workers[0]!.kill('SIGTERM');
  writeFileSync(served('changing'), changed, { flag: 'r+' });
  await longhaul.addWorker();
  await expectFile(await client.ended(taskId), changed);
});

test(
  'a file of more than 4 GiB is whole, and its link serves the far end',
  { timeout: 300_000 },
  async () => {
    const [far, end] = [4096 * MiB, bytes(3 * MiB)];
    const sparse = await open(served('big'), 'w');
    await sparse.write(end, 0, end.length, far);
    await sparse.close();
    const taskId = await client.create('download', { url: `${nginx.url}/big` });
    const [hash, zeros] = [createHash('sha256'), Buffer.alloc(MiB)];
    for (let at = 0; at < far; at += MiB) hash.update(zeros);
    await until(
      async () => (await longhaul.record(taskId)).outcome,
      'the download to end',
      280_000,
    );

    const { size, sha256: got, url } = (await client.ended(taskId)).result.structuredContent;
    expect([size, got]).toEqual([far + end.length, hash.update(end).digest('hex')]);
    expect(sha256(await fetched(url, { headers: { range: `bytes=${far}-` } }))).toBe(sha256(end));
  },
);

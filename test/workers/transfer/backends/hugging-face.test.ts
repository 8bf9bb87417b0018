import { downloadFile, listFiles, modelInfo } from '@huggingface/hub';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { HttpClient } from '../../../../src/base/net/http-client.js';
import { HuggingFace } from '../../../../workers/transfer/backends/hugging-face.js';
import { startHub } from '../../../support/hub.js';
import { bytes, sha256, startOrigin } from '../../../support/origin.js';
import { anyText } from '../../../support/parsing.js';

const TOKEN = 'hf_secret';
const WEIGHTS = bytes(5000);
const ODD = 'data/a b+c%20#?é.txt';
const FILES = { 'README.md': 'hello\n', [ODD]: 'odd', 'data/deep/w.bin': { lfs: WEIGHTS } };

async function all<T>(items: AsyncIterable<T>) {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}

const client = new HttpClient({ stallTimeout: 60_000 });

function open(address: string, hub: string, token?: string) {
  const headers = token ? { authorization: `Bearer ${token}` } : undefined;
  return new HuggingFace({ clientFor: () => client, headers }, hub, address);
}

async function list(address: string, { url }: { url: string }, token?: string) {
  const backend = open(address, url, token);
  return (await all(backend.list(backend.path))).flatMap(({ entries }) => entries);
}

const refused = (kind: string, words: string) => ({
  diagnostics: { kind, message: expect.stringContaining(words) },
});

describe('the stand-in', () => {
  test('serves the official client, whose token stays away from the CDN', async () => {
    const hub = await startHub({ token: TOKEN, pageSize: 2 });
    const repo = 'datasets/acme/set';
    hub.commit(repo, FILES, 'refs/convert/parquet');
    hub.restrict(repo, 'private');
    const anonymous = { repo, hubUrl: hub.url, revision: 'refs/convert/parquet' };
    const known = { ...anonymous, accessToken: TOKEN };

    expect(await all(listFiles({ ...known, recursive: true }))).toMatchObject([
      { type: 'file', path: 'README.md', size: 6 },
      { type: 'directory', path: 'data' },
      { type: 'file', path: ODD },
      { type: 'directory', path: 'data/deep' },
      { type: 'file', path: 'data/deep/w.bin', lfs: { oid: sha256(WEIGHTS), size: 5000 } },
    ]);
    expect(hub.hits).toHaveLength(3);
    expect(await (await downloadFile({ ...known, path: ODD }))!.text()).toBe('odd');
    const weights = await downloadFile({ ...known, path: 'data/deep/w.bin' });
    expect(Buffer.from(await weights!.arrayBuffer())).toEqual(WEIGHTS);
    expect(hub.cdn.hits.map((hit) => hit.request.headers.authorization)).toEqual([
      undefined,
      undefined,
    ]);
    expect(await downloadFile({ ...known, path: 'missing' })).toBeNull();
    await expect(all(listFiles(anonymous))).rejects.toMatchObject({ statusCode: 401 });
  });

  test('tells the official client the commit of a branch', async () => {
    const hub = await startHub();
    const sha = hub.commit('acme/model', FILES);
    const asked = { name: 'acme/model', hubUrl: hub.url, revision: 'main' };
    expect(await modelInfo({ ...asked, additionalFields: ['sha'] })).toMatchObject({ sha });
  });
});

describe('a listing', () => {
  test('gives each file its size and its checksum', async () => {
    const hub = await startHub();
    hub.commit('acme/model', FILES);
    const entries = await list('hf://acme/model', hub);
    expect(entries).toMatchObject([
      {
        path: 'README.md',
        size: 6,
        // From `echo hello | git hash-object --stdin`.
        checksums: ['git:ce013625030ba8dba906f756967f9e9ca394464a'],
      },
      { path: ODD },
      { path: 'data/deep/w.bin', size: 5000, checksums: [`sha256:${sha256(WEIGHTS)}`] },
    ]);
  });

  test.each([
    ['/data', [ODD.slice(5), 'deep/w.bin']],
    ['@main/data/deep/', ['w.bin']],
    ['/README.md', ['']],
    [`@main/${ODD}`, ['']],
    ['@refs/convert/parquet', ['default/0.parquet']],
    ['@refs/convert/parquet/default', ['0.parquet']],
    ['@refs%2Fconvert%2Fparquet/default/0.parquet', ['']],
  ])('lists hf://datasets/acme/set%s', async (rest, paths) => {
    const hub = await startHub({ pageSize: 1 });
    hub.commit('datasets/acme/set', FILES);
    hub.commit('datasets/acme/set', { 'default/0.parquet': 'x' }, 'refs/convert/parquet');
    const entries = await list(`hf://datasets/acme/set${rest}`, hub);
    expect(entries.map((entry) => entry.path)).toEqual(paths);
  });

  test('lists 2,500 files in three pages of one commit, while the branch moves', async () => {
    const hub = await startHub();
    const paths = Array.from({ length: 2500 }, (_, i) => `${i}.txt`);
    const sha = hub.commit('acme/model', Object.fromEntries(paths.map((path) => [path, 'old'])));
    const backend = open('hf://acme/model', hub.url);
    hub.before = ({ index }) => index > 0 && hub.commit('acme/model', { '2499.txt': 'new' });
    const pages = await all(backend.list(''));
    const found = pages.flatMap(({ entries }) => entries);
    expect(pages[0]!.revision).toBe(sha);
    expect(found.map((entry) => entry.path)).toEqual(paths);
    expect(hub.hits.filter((hit) => hit.request.url!.includes('/tree/'))).toHaveLength(3);
    expect(await (await fetch(backend.locate('2499.txt'))).text()).toBe('old');
  });

  test.each([
    ['hf://acme/none', TOKEN, 'not_found', 'acme/none is not among the models'],
    ['hf://acme/private', undefined, 'unauthorized', 'or it is private'],
    ['hf://acme/gated', undefined, 'unauthorized', 'is gated'],
    ['hf://acme/gated', 'hf_other', 'forbidden', 'is gated'],
    ['hf://acme/private@v9', TOKEN, 'not_found', 'no branch, tag or commit "v9"'],
    ['hf://acme/gated/dat', TOKEN, 'not_found', 'no file or folder "dat"'],
    ['hf://acme/gated/no/such', TOKEN, 'not_found', 'no file or folder "no/such"'],
    ['hf://acme/private/../../x', TOKEN, 'invalid_url', 'not the address'],
    ['hf://acme/private@%2e%2e', TOKEN, 'invalid_url', 'not the address'],
    ['hf://datasets/acme/my set', TOKEN, 'invalid_url', 'not the address'],
    ['hf://buckets/acme/data', TOKEN, 'invalid_url', 'bucket cannot be listed'],
    ['hf://', TOKEN, 'invalid_url', 'not the address'],
  ])('refuses %s with the token %s as %s', async (address, token, kind, words) => {
    const hub = await startHub({ token: TOKEN });
    for (const access of ['private', 'gated'] as const) {
      hub.commit(`acme/${access}`, FILES);
      hub.restrict(`acme/${access}`, access);
    }
    await expect(list(address, hub, token)).rejects.toMatchObject(refused(kind, words));
  });

  test('takes 429 as a transient error', async () => {
    const hub = await startHub();
    hub.rateLimit = 280;
    const transient = { name: 'TransientError', kind: 'rate_limited', retryAfter: 280_000 };
    await expect(list('hf://acme/model', hub)).rejects.toMatchObject(transient);
  });

  test('asks no other origin for a page, and refuses pages in a circle and a reply that is no listing', async () => {
    const other = await startOrigin((hit) => hit.reply(200, {}, '[]'));
    for (const [next, body, words] of [
      [`${other.url}/?again`, '[]', 'in a circle'],
      ['?again', '[]', 'in a circle'],
      ['?more', '<html>', 'not of the Hugging Face API'],
    ]) {
      const hub = await startOrigin((hit) =>
        hit.index === 0
          ? hit.reply(200, {}, JSON.stringify({ sha: 'a'.repeat(40) }))
          : hit.reply(200, { link: `<${next}>; rel="next"` }, body),
      );
      await expect(list('hf://a/b', hub)).rejects.toMatchObject(refused('bad_reply', words!));
    }
    expect(other.hits).toEqual([]);
  });

  test('refuses any address, or asks only about a repository', async () => {
    const piece = fc.oneof(anyText, fc.constantFrom('/', '@', '..', '%2e', '%', '?', '#', '\\'));
    const hub = await startOrigin((hit) =>
      hit.reply(
        200,
        {},
        hit.request.url!.includes('/tree/') ? '[]' : JSON.stringify({ sha: 'a'.repeat(40) }),
      ),
    );
    await fc.assert(
      fc.asyncProperty(fc.array(piece), async (pieces) => {
        const ended = await list(`hf://a/b${pieces.join('')}`, hub).catch(
          (error) => error.diagnostics?.kind ?? error,
        );
        expect([[], 'invalid_url']).toContainEqual(ended);
      }),
    );
    for (const { request } of hub.hits)
      expect(request.url).toMatch(/^\/api\/models\/a\/b[^/]*\/(revision|tree)\/./);
  });
});

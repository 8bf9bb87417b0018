import { join } from 'node:path';
import { downloadFile, listFiles, modelInfo } from '@huggingface/hub';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { HttpClient } from '../../../../src/base/net/http-client.js';
import { HuggingFace } from '../../../../workers/transfer/backends/hugging-face.js';
import { startHub } from '../../../support/hub.js';
import { bytes, type Hit, sha256, startOrigin } from '../../../support/origin.js';
import { anyText } from '../../../support/parsing.js';
import { failed, worker } from '../calls.js';
import { hashesIn, hashesOf, smallFiles } from '../sets.js';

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
    ['@main/data/deep/', ['w.bin']],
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
    ['hf://', TOKEN, 'invalid_url', 'not the address'],
  ])('refuses %s with the token %s as %s', async (address, token, kind, words) => {
    const hub = await startHub({ token: TOKEN });
    for (const access of ['private', 'gated'] as const) {
      hub.commit(`acme/${access}`, FILES);
      hub.restrict(`acme/${access}`, access);
    }
    await expect(list(address, hub, token)).rejects.toMatchObject(refused(kind, words));
  });

  test('waits as long as a 429 says', async () => {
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

describe('a call', () => {
  const tree = smallFiles(13);
  const pageOf = ({ request }: Hit) =>
    request.url!.includes('/tree/')
      ? Number(/cursor=(\d+)/.exec(request.url!)?.[1] ?? 0) / 2 + 1
      : 0;

  /** Copies through a mirror, which passes on links to the Hub. Returns the pages that it was asked for. */
  async function mirrored(meddle: (hit: Hit) => unknown, under = '') {
    const hub = await startHub({ pageSize: 2 });
    hub.commit('acme/model', tree);
    const mirror = await startOrigin((hit) => {
      expect(hit.request.url).toMatch(new RegExp(`^${under}/(api|acme)/`));
      hit.request.url = hit.request.url!.slice(under.length);
      return meddle(hit) || hit.relay(hub.url);
    });
    const { root, call } = worker({ hfEndpoint: mirror.url + under });
    expect(await call('copy_files', { from: 'hf://acme/model', to: 'm' })).toMatchObject({
      copied: 13,
    });
    expect(hashesIn(join(root, 'm'))).toEqual(hashesOf(tree));
    expect(hub.hits).toHaveLength(1 + 8 + 13);
    return mirror.hits.map(pageOf).filter(Boolean);
  }

  test.each([
    ['429', [6], (hit: Hit) => hit.reply(429, { ratelimit: '"api";r=0;t=200' })],
    ['503', [2, 3, 4, 5, 6, 8], (hit: Hit) => hit.reply(503)],
    ['half a page', [8], (hit: Hit) => hit.serve(Buffer.from('[{},{}]'), { cutAfter: 3 })],
  ])('that gets %s on the pages %j goes on from there', async (_what, pages, fail) => {
    const left = new Set(pages);
    const asked = await mirrored((hit) => left.delete(pageOf(hit)) && (fail(hit), true));
    expect(asked).toEqual([1, 2, 3, 4, 5, 6, 7, 8, ...pages].toSorted((a, b) => a - b));
  });

  test.each(['', '/hub/proxy'])(
    "asks a mirror at %j for the Hub's own next page",
    async (under) => {
      expect(await mirrored(() => false, under)).toHaveLength(8);
    },
  );

  test.each([
    ['download', { url: 'hf://acme/model/README.md' }, { name: 'README.md', size: 6 }],
    ['download', { url: `hf://acme/model@main/${ODD}` }, { size: 3 }],
    ['download', { url: 'hf://acme/model/data/deep/w.bin' }, { sha256: sha256(WEIGHTS) }],
    ['download', { url: 'hf://acme/model' }, failed('invalid_url', 'copy_files')],
    ['download', { url: 'hf://acme/model/data' }, failed('not_found', 'copy_files')],
    ['download', { url: 'hf://acme/model/*.parquet' }, failed('not_found', 'copy_files')],
    ['download', { url: 'hf://buckets/acme/b/x' }, failed('invalid_url', '/resolve/')],
    ['copy_files', { from: 'hf://buckets/acme/b' }, failed('invalid_url', '/resolve/')],
    ['copy_files', { from: 'hf://acme/model/*.md' }, failed('not_found', 'include: ["/*.md"]')],
    [
      'copy_files',
      { from: 'hf://acme/model@main/data/**/*.bin' },
      failed('not_found', 'from: "hf://acme/model@main/data"'),
    ],
  ])('of %s with %j works, or says what to type', async (tool, args, expected) => {
    const hub = await startHub();
    hub.commit('acme/model', FILES);
    expect(await worker({ hfEndpoint: hub.url }).call(tool, args)).toMatchObject(expected);
  });

  test.each(['private', 'gated'] as const)(
    'for a %s repository by another owner takes a remote',
    async (access) => {
      const hub = await startHub({ token: TOKEN });
      hub.commit('acme/model', FILES);
      hub.restrict('acme/model', access);
      const remotes = { hub: { url: 'hf://', token: TOKEN, owners: ['ann'] } };
      const { call } = worker({ hfEndpoint: hub.url, hfToken: TOKEN }, remotes);
      const copy = (from: string, owner: string) => call('copy_files', { from }, owner);
      expect(await copy('hf://acme/model', 'ann')).toMatchObject(
        failed('unauthorized', '"url": "hf://", "token" and "owners"'),
      );
      expect(await copy('hub:acme/model', 'ann')).toMatchObject({ copied: 3 });
      expect(await call('download', { url: 'hub:acme/model/README.md' }, 'ann')).toMatchObject({
        size: 6,
      });
      expect(await copy('hub:acme/model', 'bob')).toMatchObject(failed('unknown_remote'));
    },
  );
});

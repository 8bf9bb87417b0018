import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadWorkerTools } from '../../../src/cli/load-tools.js';
import { readSettings } from '../../../src/cli/settings.js';
import { anonymousOwner } from '../../../src/task/owner.js';
import { findRemote, parseRemotes } from '../../../workers/transfer/places/remotes.js';
import { parseTransferSettings } from '../../../workers/transfer/settings.js';
import { transferTools } from '../../../workers/transfers.js';
import { deploy } from '../../support/deployment.js';
import { anyText, neverCrashes } from '../../support/parsing.js';
import { temporaryDirectory } from '../../support/process.js';
import { Wire2026 } from '../../support/wire.js';
import { BUILT_IN } from './outcomes.js';

const FILE = `{
  // Comments and trailing commas are fine.
  "hub": { "url": "https://data.test/sets", "headers": { "Authorization": "Bearer \${NO_HUB:-s3cret}" } },
  "lake": {
    "url": "s3://lake/raw", "endpoint": "https://s3.test", "region": "eu-west-1",
    "accessKeyId": "key",
    "secretAccessKey": "\${NO_LAKE_SECRET}", "write": true, "owners": ["ada"],
  },
}`;

function saved(content: string | Buffer) {
  const path = join(temporaryDirectory(), 'remotes.json');
  writeFileSync(path, content);
  return path;
}
const settings = parseTransferSettings({ remotes: saved(Buffer.from(`\uFEFF${FILE}`, 'utf16le')) });

function outcome(address: string, owner = 'bob', given = settings) {
  try {
    return findRemote(address, owner, given);
  } catch (error: any) {
    return error.diagnostics;
  }
}

test('a remote has its variables filled in, and its address made a folder', () => {
  expect(outcome('hub:').remote).toEqual({
    name: 'hub',
    url: 'https://data.test/sets/',
    headers: { Authorization: 'Bearer s3cret' },
    write: false,
  });
  expect(parseRemotes(FILE, 'r.json', { NO_LAKE_SECRET: 'x/y\n' })[1]!.remote).toEqual({
    name: 'lake',
    url: 's3://lake/raw/',
    endpoint: 'https://s3.test',
    region: 'eu-west-1',
    accessKeyId: 'key',
    secretAccessKey: 'x/y',
    write: true,
  });
});

test('a path is literal, and other addresses are left alone', () => {
  for (const path of ['', 'a/', 'a b/50%.csv', '.hidden/a..b/...', 'é?#:%41'])
    expect(outcome(`hub:${path}`).path).toBe(path);
  for (const other of ['https://a.test/b', 'hub://a', 'C:\\a', 'c:/a', '/a/b:c', './hub:a', 'hub'])
    expect(outcome(other)).toBeUndefined();
});

test('a path cannot lead out of its remote', () => {
  const paths = String.raw`.. ../x a/../../x ./x /x \x a//b ..\x %2e%2e/x .%2E%2fx %252e%252e/x ..;/x ..%20/x ．．/x a%00 %ff/%2e%2e`;
  for (const path of [...paths.split(' '), 'a\nb', '\ud800'])
    expect(outcome(`hub:${path}`).kind, path).toBe('path_not_allowed');

  const piece = fc.constantFrom('.', '..', '/', '\\', '%2e', '%2F', '%5c', '%25', 'a', '?', '\t');
  const anyPath = fc.oneof(anyText, fc.string({ unit: piece, maxLength: 6 }));
  const staysInside = fc.property(anyPath, (path) => {
    const found = outcome(`hub:a/${path}`);
    expect([undefined, 'path_not_allowed']).toContain(found.kind);
    if (found.kind) return;
    for (const sent of [found.path, unescape(found.path)])
      expect(new URL(found.remote.url + sent).href).toMatch(/^https:\/\/data\.test\/sets\/a\//);
  });
  fc.assert(staysInside, { seed: 1, numRuns: 1000 });
});

test("another owner's remote looks like none, and anonymous callers have none", () => {
  const without = parseTransferSettings({ remotes: saved('{"hub":{"url":"https://a.test"}}') });
  expect(outcome('lake:../x')).toEqual(outcome('lake:../x', 'bob', without));
  expect(outcome('lake:x').kind).toBe('unknown_remote');
  expect(outcome('hub:x', anonymousOwner('192.0.2.1')).kind).toBe('unknown_remote');
  expect(outcome('lake:x', 'ada').kind).toBe('remote_not_ready');
});

test.each([
  ['"url": "https://u:s3cret@a.test"', 'no credentials'],
  ['"url": "https://a.test/?key=s3cret"', 'or query'],
  ['"url": s3cret', 'not JSON'],
  ['"url": "s3://lake/../s3cret"', 'S3 key'],
  ['"url": "https://a.test", "headers": { "A": "s3cret\\nb" }', 'one line'],
  ['"url": "https://a.test", "headers": { "A": "Bearer\u00a0s3cret" }', 'ASCII'],
  ['"url": "https://a.test", "headers": { "A: Bearer s3cret": "" }', 'name of a header'],
  ['"url": "https://a.test", "owner": ["s3cret"]', 'takes only'],
  ['"url": "https://a.test", "write": "no"', 'true or false'],
  ['"url": "https://a.test", "secretAccessKey": "s3cret"', 'only an s3'],
  ['"url": "s3://lake", "secretAccessKey": "s3cret"', 'accessKeyId'],
  ['"url": "s3://lake", "headers": { "A": "s3cret" }', 'takes them'],
  ['"url": "s3://lake", "rclone": "s3cret"', 'either'],
  ['"url": "s3://lake", "path": "s3cret"', 'only an rclone'],
  ['"rclone": ":sftp,pass=s3cret:"', 'only the name'],
  ['"rclone": { "pass": "s3cret" }', '"type"'],
  ['"rclone": { "type": "sftp", "pass": ["s3cret"] }', 'an object of its keys'],
  ['"rclone": { "type": "sftp", "pass": "s3cret\\u0000" }', 'null'],
])('%s stops the start, with its line and without its secret', (entry, cause) => {
  const start = () => transferTools({ remotes: saved(`{\n"hub": {\n${entry}\n}}`) });
  expect(start).toThrow(new RegExp(`^(?=.*line 3\\b)(?=.*${cause})(?!.*s3cret)`));
});

test('any file is read, or refused with a SetupError', () => {
  const key = fc.constantFrom(
    'url',
    'headers',
    'owners',
    'write',
    'region',
    'accessKeyId',
    'rclone',
    'path',
  );
  const value = fc.oneof(fc.jsonValue(), fc.constantFrom('s3://lake', 'http://a.test', '${X}'));
  const files = fc.dictionary(key, value).map((hub) => JSON.stringify({ hub }));
  const parse = (text: string) => parseRemotes(text, 'r.json', {});
  fc.assert(neverCrashes(parse, 'SetupError', fc.oneof(anyText, files)), { seed: 1, numRuns: 500 });
});

test("a front end needs no secret, and names each caller's own remotes", async () => {
  const env = {
    ...BUILT_IN,
    LONGHAUL_REMOTES: saved(FILE),
    LONGHAUL_TOKENS: 'ada:ada-token,bob:bob-token',
  };
  await using longhaul = await deploy({ workers: 0, env });
  const described = async (token: string) => {
    const { tools } = await new Wire2026(longhaul.url, { token }).request('tools/list');
    return tools.find(({ name }: any) => name === 'download').description;
  };
  expect(await described('ada-token')).toMatch(/: hub \(read only\), lake \(read and write\)\.$/);
  expect(await described('bob-token')).toMatch(/: hub \(read only\)\.$/);
});

test('a worker does not start without a variable', () => {
  const { settings: given } = readSettings({ remotes: saved(FILE) }, {});
  expect(() => loadWorkerTools(given, undefined as never)).toThrow(/line 7.*Set NO_LAKE_SECRET/);
});

import { afterAll, beforeAll, expect, test } from 'vitest';
import { countCommands } from '../../support/commands-sent.js';
import { deployProcesses, type ProcessDeployment } from '../../support/deployment.js';
import { startMinio } from '../../support/origin-servers.js';
import { bytes, KiB, MiB, type Origin, startOrigin } from '../../support/origin.js';
import { temporaryDirectory } from '../../support/process.js';
import { Wire2025 } from '../../support/wire.js';
import { BUILT_IN } from '../../workers/transfer/outcomes.js';
import { serveTree, smallFiles, writeTree } from '../../workers/transfer/sets.js';

const root = temporaryDirectory();
let longhaul: ProcessDeployment;
let client: Wire2025;
/** In front of MinIO, to count what passes. */
let proxy: Origin;

beforeAll(async () => {
  const minio = await startMinio(temporaryDirectory(), ['data']);
  proxy = await startOrigin((hit) => hit.relay(minio.url));
  const env = {
    ...BUILT_IN,
    LONGHAUL_CONCURRENCY: '8',
    LONGHAUL_S3_ENDPOINT: proxy.url,
    LONGHAUL_ALLOW_BUCKETS: 's3://data',
    LONGHAUL_UPLOAD_ROOT: root,
  };
  longhaul = await deployProcesses({ workers: 2, env });
  client = await Wire2025.connect(longhaul.frontEnds[0]!.url);
});
afterAll(() => longhaul.close());

/** These run once in a while, so how often depends on the machine. */
const PERIODIC = /^(announce|audit|file-confirm|heartbeat|progress|reconcile|remember|confirm)$/;

async function costOf(tool: string, args: object) {
  const [requests, commands] = [proxy.hits.length, await countCommands(longhaul.redis)];
  const taskId = await client.create(tool, args);
  const { structuredContent: result } = await client.request('tasks/result', { taskId });
  const s3 = proxy.hits.slice(requests).map(({ request }) => request);
  const sent = s3.reduce((sum, { headers }) => sum + Number(headers['content-length'] ?? 0), 0);
  const counts = Object.entries(await commands()).filter(([sender]) => !PERIODIC.test(sender));
  return { result, s3, sent, redis: counts.reduce((sum, [, count]) => sum + count, 0) };
}

test('2,000 small files take a request each, few Redis commands, and next to nothing again', async () => {
  const origin = await serveTree(smallFiles(2000, 16 * KiB));
  const args = { manifest: origin.sums, to: 's3://data/first' };
  const first = await costOf('copy_files', args);
  expect(first.result).toMatchObject({ copied: 2000 });
  expect(first.s3.length).toBeLessThanOrEqual(2200);
  // That leaves a thousand of the 6,000 for those that run by the clock.
  expect(first.redis).toBeLessThanOrEqual(5000);

  const again = await costOf('copy_files', args);
  expect(again.result).toMatchObject({ skipped: 2000 });
  expect(again.s3.length).toBeLessThanOrEqual(60);

  const onward = await costOf('copy_files', { from: args.to, to: 's3://data/second' });
  expect(onward.result).toMatchObject({ copied: 2000 });
  const withBytes = onward.s3
    .filter(({ url }) => url!.endsWith('.bin'))
    .filter(({ method, headers }) => method === 'GET' || Number(headers['content-length']) > 0);
  // One byte shows that the source may be read.
  expect(withBytes.map(({ headers }) => headers.range)).toEqual(['bytes=0-0']);
});

test('a large file goes to its own key, once', async () => {
  const large = bytes(96 * MiB);
  writeTree(root, { large });
  const url = `${(await serveTree({ large })).url}/large`;
  for (const [tool, args] of [
    ['download', { url, to: 's3://data/a/large' }],
    ['upload', { path: 'large', to: 's3://data/b/large' }],
    ['copy_files', { from: url, to: 's3://data/c' }],
  ] as const) {
    const { result, s3, sent } = await costOf(tool, args);
    expect(result.size ?? result.bytes).toBe(large.length);
    expect(s3.filter(({ headers }) => headers['x-amz-copy-source'])).toEqual([]);
    const parts = s3.filter(({ method }) => method === 'PUT');
    expect(parts.filter((part) => !/^\/data\/\w\/large\?/.test(part.url!))).toEqual([]);
    expect(Math.floor(sent / MiB)).toBe(96);
  }
});

test('a tiny download to S3 takes four requests at most', async () => {
  const url = `${(await serveTree({ tiny: 'x' })).url}/tiny`;
  const { result, s3 } = await costOf('download', { url, to: 's3://data/tiny' });
  expect(result).toMatchObject({ size: 1 });
  expect(s3.length).toBeLessThanOrEqual(4);
});

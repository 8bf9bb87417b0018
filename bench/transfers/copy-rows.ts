import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deployProcesses, type ProcessDeployment } from '../../test/support/deployment.js';
import { bytes, sha256 } from '../../test/support/origin.js';
import { Wire2025 } from '../../test/support/wire.js';
import { compare, type Cost, costIn, peakMemory, run } from './measure.js';
import { inMiB, type Row } from './rows.js';
import type { Testbed } from './testbed.js';

const FILE_SIZE = 64 * 1024;
const PER_FOLDER = 100;
/** The seconds that one worker needs under the limit of the row `workers`. */
const LIMITED_TIME = 16;

type Side = 'longhaul' | 'rclone' | 's5cmd';

interface Route {
  title: string;
  from: 'nginx' | 'slow origin' | 'folder' | 'S3';
  to: 'folder' | 'S3';
}

const TO_FOLDER: Route = { title: 'HTTP to a folder', from: 'nginx', to: 'folder' };
const TO_S3: Route = { title: 'HTTP to S3', from: 'nginx', to: 'S3' };
const FROM_S3: Route = { title: 'S3 to a folder', from: 'S3', to: 'folder' };
const FOLDER_TO_S3: Route = { title: 'a folder to S3', from: 'folder', to: 'S3' };
const DISTANT: Route = {
  title: 'from an origin that takes 50 ms to answer',
  from: 'slow origin',
  to: 'folder',
};

/** The name of each side's latest copy, by side and route. */
const latest = new Map<string, string>();
let copies = 0;

const pathOf = (index: number): string => `${Math.floor(index / PER_FOLDER)}/${index}.bin`;

/** Has nginx serve a set, with a list for Longhaul and index pages for rclone. Returns its name. */
export function served(testbed: Testbed, count: number): string {
  const name = `set-${count}`;
  const root = join(testbed.directory, 'www', name);
  if (existsSync(root)) return name;
  const writeIndex = (folder: string, links: string[]): void =>
    writeFileSync(
      join(root, folder, 'index.html'),
      links.map((link) => `<a href="${link}"></a>`).join(''),
    );
  const folders: string[] = [];
  let sums = '';
  for (let first = 0; first < count; first += PER_FOLDER) {
    const [folder, names] = [`${first / PER_FOLDER}/`, [] as string[]];
    mkdirSync(join(root, folder), { recursive: true });
    for (let index = first; index < Math.min(first + PER_FOLDER, count); index++) {
      const content = bytes(FILE_SIZE, index);
      writeFileSync(join(root, pathOf(index)), content);
      sums += `${sha256(content)}  ${pathOf(index)}\n`;
      names.push(`${index}.bin`);
    }
    writeIndex(folder, names);
    folders.push(folder);
  }
  writeIndex('', folders);
  writeFileSync(join(root, 'SHA256SUMS'), sums);
  return name;
}

/** From the call to its result, which must have these counts. */
export async function copy(
  longhaul: ProcessDeployment,
  args: object,
  counts: Record<string, number>,
): Promise<Cost> {
  const client = await Wire2025.connect(longhaul.frontEnds[0]!.url);
  const processes = [...longhaul.workers, ...longhaul.frontEnds, longhaul.redis.process];
  const pids = processes.filter(({ alive }) => alive).map(({ pid }) => pid);
  return costIn(pids, async () => {
    const result = await client.request('tasks/result', {
      taskId: await client.create('copy_files', args),
    });
    if (Object.entries(counts).some(([name, count]) => result.structuredContent?.[name] !== count))
      throw new Error(`The copy went wrong: ${JSON.stringify(result)}`);
  });
}

/** Removes the last copy under this key, and returns a name for the next. */
export function emptyDestination(testbed: Testbed, key: string): string {
  const last = latest.get(key);
  // Far quicker than asking MinIO to, and the name is never used again.
  for (const root of last ? ['copies', 'minio/bench'] : [])
    rmSync(join(testbed.directory, root, last!), { recursive: true, force: true });
  latest.set(key, `copy-${++copies}`);
  return latest.get(key)!;
}

/**
 * One side's copy of the set: to an empty destination, or `again` to that of its last one. For a copy
 * `again`, Longhaul asks nginx only for the list, while rclone asks about each file.
 */
async function copySet(
  testbed: Testbed,
  side: Side,
  route: Route,
  count: number,
  again: boolean,
): Promise<Cost> {
  const { directory, longhaul, nginx } = testbed;
  const set = served(testbed, count);
  if (route.from === 'S3' && !existsSync(join(directory, 'minio/bench', set)))
    await testbed.rclone(
      'copy',
      join(directory, 'www', set),
      `:s3:bench/${set}`,
      '--include=*.bin',
      '--transfers=16',
    );
  const key = `${side} ${route.title}`;
  if (again && !latest.has(key)) await copySet(testbed, side, route, count, false);
  const name = again ? latest.get(key)! : emptyDestination(testbed, key);
  await run('sync', ['--file-system', directory]);

  const origin = route.from === 'slow origin' ? await testbed.slowOrigin(50) : nginx;
  const [local, copied] = [join(directory, 'www', set), join(directory, 'copies', name)];

  if (side === 's5cmd') {
    const from = route.from === 'S3' ? `s3://bench/${set}/*` : `${local}/*/*.bin`;
    return testbed.s5cmd('cp', from, route.to === 'S3' ? `s3://bench/${name}/` : `${copied}/`);
  }
  if (side === 'rclone') {
    const from =
      { S3: `:s3:bench/${set}`, folder: local }[route.from as string] ??
      `:http,url='${origin}':${set}/`;
    const flags = [
      // rclone asks about each file before it fetches it, with its checkers.
      ...(route === DISTANT ? ['--transfers=64', '--checkers=64'] : ['--transfers=16']),
      '--include=*.bin',
      // With nothing to transfer, this makes it fail.
      `--error-on-no-transfer=${!again}`,
    ];
    return testbed.rclone('copy', from, route.to === 'S3' ? `:s3:bench/${name}` : copied, ...flags);
  }
  const source = { S3: { from: `s3://bench/${set}/` }, folder: { from: set, include: ['*.bin'] } }[
    route.from as string
  ] ?? { manifest: `${origin}/${set}/SHA256SUMS` };
  const to = route.to === 'S3' ? `s3://bench/${name}` : name;
  return copy(longhaul, { ...source, to }, { [again ? 'skipped' : 'copied']: count });
}

function beside(peers: Side[], routes: Route[], target: string, again = false): Row {
  return async (testbed, rounds, _size, files) => {
    for (const route of routes) {
      const title = route.title + (again ? ', with nothing changed' : '');
      console.log(`${files} files of 64 KiB, ${title} (target: ${target})`);
      const measure = (side: Side) => () => copySet(testbed, side, route, files, again);
      await compare(
        rounds,
        measure('longhaul'),
        Object.fromEntries(peers.map((peer) => [peer, measure(peer)])),
      );
    }
  };
}

const urlToS3: Row = async (testbed, rounds, size) => {
  console.log(`${inMiB(size)}, a URL straight to S3 (target: 1.2×)`);
  const source = await testbed.source(size);
  const url = `${testbed.nginx}/${source.name}`;
  const files = [{ url, checksum: `sha256:${source.sha256}` }];
  const next = (side: Side): string => `bench/${emptyDestination(testbed, `${side} URL`)}`;
  await compare(
    rounds,
    () => copy(testbed.longhaul, { files, to: `s3://${next('longhaul')}` }, { copied: 1 }),
    {
      'rclone copyurl': () =>
        testbed.rclone('copyurl', url, `:s3:${next('rclone')}/${source.name}`),
    },
  );
};

const workers: Row = async (testbed, rounds) => {
  const count = 100;
  const limit = Math.ceil((count * FILE_SIZE) / LIMITED_TIME);
  console.log(
    `${count} files of 64 KiB on four workers, each under --max-bandwidth ${limit} (target: about 0.25×)`,
  );
  const manifest = `${testbed.nginx}/${served(testbed, count)}/SHA256SUMS`;
  const env = {
    LONGHAUL_TOOLS: '',
    LONGHAUL_DOWNLOAD_ROOT: testbed.longhaul.env.LONGHAUL_DOWNLOAD_ROOT,
    LONGHAUL_MAX_BANDWIDTH: String(limit),
  };
  const [four, one] = [await deployProcesses({ workers: 4, env }), await deployProcesses({ env })];
  const on = (longhaul: ProcessDeployment) => (): Promise<Cost> =>
    copy(longhaul, { manifest, to: emptyDestination(testbed, 'workers') }, { copied: count });
  await compare(rounds, on(four), { 'one worker': on(one) });
  await Promise.all([four.close(), one.close()]);
};

const manyFiles: Row = async (testbed) => {
  const count = 200_000;
  console.log(`A worker's peak memory for ${count} files of 1 KiB (target: 250 MiB)`);
  const source = await testbed.source(1024);
  const entry = {
    url: `${testbed.nginx}/${source.name}`,
    size: source.size,
    sha256: source.sha256,
  };
  const lines = Array.from(
    { length: count },
    (_none, index) => `${JSON.stringify({ ...entry, path: pathOf(index) })}\n`,
  );
  writeFileSync(join(testbed.directory, 'www/many.jsonl'), lines.join(''));
  const args = { manifest: `${testbed.nginx}/many.jsonl`, to: emptyDestination(testbed, 'many') };
  for (const outcome of ['copied', 'skipped']) {
    await testbed.replaceWorker('SIGTERM');
    const idle = peakMemory(testbed.worker.pid);
    const { seconds } = await copy(testbed.longhaul, args, { [outcome]: count });
    const peak = inMiB(peakMemory(testbed.worker.pid));
    console.log(`  ${outcome}: ${peak} (${inMiB(idle)} before it), in ${seconds.toFixed(1)} s`);
  }
};

export const COPY_ROWS: Record<string, Row> = {
  toFolder: beside(['rclone'], [TO_FOLDER], '2.0×'),
  toS3: beside(['rclone'], [TO_S3], '1.1×'),
  unchanged: beside(['rclone'], [TO_FOLDER, TO_S3], '1.0×', true),
  distant: beside(['rclone'], [DISTANT], '1.0×'),
  folderAndS3: beside(['rclone', 's5cmd'], [FOLDER_TO_S3, FROM_S3], 'none'),
  urlToS3,
  workers,
  manyFiles,
};

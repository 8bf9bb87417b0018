// Random copies to one destination, beside a model of who wrote each of its files.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect } from 'vitest';
import type { Deployment } from '../../support/deployment.js';
import { bytes, MiB, sha256 } from '../../support/origin.js';
import { until } from '../../support/until.js';
import type { Wire2026 } from '../../support/wire.js';
import { hashesIn, resultOf, serveTree, writeTree } from './sets.js';

/** A destination, as its user reaches it. */
export interface Destination {
  address: string;
  /** Of every file but Longhaul's notes. */
  hashes(): Promise<Record<string, string>>;
  write(path: string, content: Buffer): Promise<unknown>;
  remove(path: string): Promise<unknown>;
}

export interface World {
  longhaul: Deployment;
  client: Wire2026;
  /** Both the upload root and the download root. */
  root: string;
  newDestination(): Destination;
  /** Ends a worker with no time to tidy up, and starts another. */
  replaceWorker(): Promise<void>;
}

export function folderAt(address: string): Destination {
  mkdirSync(address);
  return {
    address,
    hashes: async () => hashesIn(address),
    write: async (path, content) => writeTree(address, { [path]: content }),
    remove: async (path) => rmSync(join(address, path), { force: true }),
  };
}

const FOLDERS = ['', 'a/', 'a/b c/', '名/é/', '.hidden/'];
const NAMES = ['f', 'F g+%20#?&', '-é́', "it's (1)"];
const often = <T>(usual: T, ...rare: T[]) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 2 * rare.length }, ...rare.map(fc.constant));

const ROUND = fc.record({
  overwrite: often('own', 'changed', 'always', 'never'),
  mirror: fc.constantFrom(
    {},
    { delete: true },
    { delete: true, maxDelete: 40 },
    { delete: true, maxDelete: 1 },
  ),
  verify: often(false, true),
  ending: fc.constantFrom('none', 'cancel', 'kill'),
  /** The ending comes with this request to the origin. */
  after: fc.integer({ min: 1, max: 12 }),
  /** For each file in turn. */
  events: fc.array(
    fc.record({
      source: often('same', 'changed', 'resized', 'removed'),
      user: often('nothing', 'writes', 'writes the same', 'removes', 'writes meanwhile'),
      fault: often('none', 'cut', 'no ranges', 'gone'),
    }),
    { minLength: 40, maxLength: 40 },
  ),
});

const SCENARIO = fc.record({
  source: fc.constantFrom('checksums', 'names', 'folder'),
  files: fc.array(
    fc.record({
      folder: fc.constantFrom(...FOLDERS),
      name: fc.constantFrom(...NAMES),
      size: fc.oneof(
        { arbitrary: fc.constantFrom(0, 20, 70_000), weight: 12 },
        fc.constantFrom(3 * MiB, 9 * MiB),
      ),
    }),
    { minLength: 4, maxLength: 40, size: 'max' },
  ),
  rounds: fc.array(ROUND, { minLength: 3, maxLength: 3 }),
});

type Of<A> = A extends fc.Arbitrary<infer T> ? T : never;
type Held = { hash: string; own: boolean } | undefined;

/** What must become of a file, by the manual. */
function fateOf(hash: string, held: Held, overwrite: string, verify: boolean) {
  if (!held) return 'copied';
  if (overwrite === 'always') return 'replaced';
  if (held.hash === hash) return 'skipped';
  if (overwrite === 'never') return verify ? 'conflict' : 'skipped';
  return held.own || overwrite === 'changed' ? 'replaced' : 'conflict';
}

/** A cancelled copy's batches, and its cleanup, end after it does. */
function isIdle({ redis }: Deployment) {
  const isJob = (key: string) => /:(active|wait|prioritized)$/.test(key);
  return until(async () => !(await redis.client.keys('*')).some(isJob));
}

let serial = 0;

async function play(world: World, scenario: Of<typeof SCENARIO>) {
  const { client } = world;
  const to = world.newDestination();
  const local = folderAt(join(world.root, `source${++serial}`));
  const paths = scenario.files.map(({ folder, name }, n) => `${folder}${name}${n}`);
  const tree: Record<string, Buffer> = { sure: Buffer.from('The source is never empty.') };
  const held = new Map<string, Held>();
  /** S3 cannot tell who put back the very bytes that Longhaul had written. */
  const everCopied = new Set<string>();
  let events = new Map<string, Of<typeof ROUND>['events'][number]>();
  let onRequest = () => {};

  async function userWrites(path: string, content: Buffer) {
    held.set(path, { hash: sha256(content), own: false });
    await to.write(path, content);
  }
  const intrusions: Promise<void>[] = [];
  const origin = await serveTree(tree, (hit, path) => {
    const event = events.get(path);
    if (!event || !tree[path]) return;
    onRequest();
    if (event.fault === 'gone') return (hit.reply(404), true);
    const { length } = tree[path];
    const needed = length > 0 && held.get(path)?.hash !== sha256(tree[path]);
    if (event.user === 'writes meanwhile' && needed && held.get(path)?.own !== false) {
      intrusions.push(userWrites(path, bytes(30, ++serial)));
      return { holdAfter: 0, until: intrusions.at(-1) };
    }
    if (event.fault !== 'cut') return { ranges: event.fault !== 'no ranges' };
    event.fault = 'none';
    return { cutAfter: length > 50_000 ? length >> 1 : undefined };
  });
  const source = {
    checksums: { manifest: origin.sums },
    names: { manifest: origin.list },
    folder: { from: local.address },
  }[scenario.source];

  async function change(round: Of<typeof ROUND>) {
    events = new Map(paths.map((path, n) => [path, { ...round.events[n]! }]));
    for (const [n, path] of paths.entries()) {
      const event = events.get(path)!;
      const size = scenario.files[n]!.size + (event.source === 'resized' ? 1 : 0);
      if (event.source === 'removed') {
        delete tree[path];
        await local.remove(path);
      } else if (event.source !== 'same' || !tree[path]) {
        await local.write(path, (tree[path] = bytes(size, ++serial)));
      }
      const content = tree[path];
      if (event.user === 'writes') await userWrites(path, bytes(size || 5, ++serial));
      if (event.user === 'writes the same' && content && !everCopied.has(path + sha256(content)))
        await userWrites(path, content);
      if (event.user === 'removes' && held.delete(path)) await to.remove(path);
    }
  }

  function copied(path: string) {
    held.set(path, { hash: sha256(tree[path]!), own: true });
    everCopied.add(path + sha256(tree[path]!));
  }

  async function copy(round: Partial<Of<typeof ROUND>> = {}) {
    const { overwrite = 'own', verify = false, ending } = round;
    const mirror: { delete?: boolean; maxDelete?: number } = round.mirror ?? {};
    let { after = 0 } = round;
    const limit = mirror.maxDelete ?? Math.floor(held.size / 2);
    const extras = mirror.delete ? [...held.keys()].filter((path) => !tree[path]) : [];
    const doomed = extras.filter((path) => held.get(path)!.own || /changed|always/.test(overwrite));
    const due = new Promise<void>((resolve) => (onRequest = () => void (--after || resolve())));
    const args = { ...source, ...mirror, to: to.address, overwrite, verify };
    const taskId = await client.create('copy_files', args);
    const ended = client.ended(taskId);
    if (scenario.source !== 'folder') await Promise.race([due, ended]);
    if (ending === 'kill') await world.replaceWorker();
    if (ending === 'cancel') await client.cancel(taskId).catch(() => {});
    const task = await ended;
    const fate = (path: string) => fateOf(sha256(tree[path]!), held.get(path), overwrite, verify);

    if (task.status === 'cancelled') await isIdle(world.longhaul);
    await Promise.all(intrusions);
    if (task.status === 'cancelled') {
      const found = await to.hashes();
      for (const path of doomed) if (!found[path] && doomed.length <= limit) held.delete(path);
      const mayBeNew = Object.keys(tree).filter((path) => /copied|replaced/.test(fate(path)));
      for (const path of mayBeNew.filter((one) => found[one] === sha256(tree[one]!))) {
        // It cannot be seen whether an equal file was replaced, so its user removes it.
        if (held.get(path)?.hash !== found[path]) copied(path);
        else if (held.delete(path)) await to.remove(path);
      }
    } else {
      const result = await resultOf(task);
      const told = Object.fromEntries<string>(
        result.lines.map((line: any) => [
          line.path,
          line.kind ?? (line.replaced ? 'replaced' : line.status),
        ]),
      );
      const isMissed = (path: string) =>
        events.get(path)?.fault === 'gone' && told[path] === 'not_found';
      const expected = Object.keys(tree).map((path) => [
        path,
        isMissed(path) ? 'not_found' : fate(path),
      ]);
      const failed = expected.some(([, outcome]) => /not_found|conflict/.test(outcome!));
      const deleted = failed || doomed.length > limit ? [] : doomed;
      for (const path of extras) expected.push([path, deleted.includes(path) ? 'deleted' : 'kept']);
      expect(told).toEqual(Object.fromEntries(expected));
      for (const path of deleted) held.delete(path);
      const moved = Object.keys(told).filter((path) => /copied|replaced/.test(told[path]!));
      expect(result.bytes).toBe(moved.reduce((sum, path) => sum + tree[path]!.length, 0));
      expect(result.replaced).toBe(moved.filter((path) => held.has(path)).length);
      moved.forEach(copied);
    }
    const hashes = Object.fromEntries([...held].map(([path, file]) => [path, file!.hash]));
    await expect.poll(() => to.hashes(), { timeout: 30_000, interval: 200 }).toEqual(hashes);
  }

  await local.write('sure', tree.sure!);
  for (const round of scenario.rounds) {
    await change(round);
    await copy(round);
  }
  events.clear();
  await copy();
  origin.served();
  await copy();
  // Only a file in conflict may have to be fetched again, to see whether it still is.
  const fetchedAgain = origin
    .served()
    .filter((path) => held.get(path)!.own && tree[path]!.length > 0);
  expect(fetchedAgain).toEqual([]);
}

/** No file of the user's is lost, none is torn, the counts are right, and a repeat converges. */
export function expectModelHolds(world: World, numRuns: number) {
  return fc.assert(
    fc.asyncProperty(fc.noBias(SCENARIO), (scenario) => play(world, scenario)),
    { numRuns: Number(process.env.TEST_RUNS ?? numRuns), endOnFailure: true },
  );
}

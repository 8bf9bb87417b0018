// What every back end must do. A new one describes itself as a `Subject`, and calls `backendSuite`.
/* oxlint-disable vitest/expect-expect, vitest/no-conditional-tests, vitest/valid-title -- `when` makes the tests. */
import { hash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { bytesIn, gapsIn } from '../../../../src/files/blobs/ranges.js';
import {
  type Attributes,
  type Entry,
  type ListOptions,
  Occupied,
  type Place,
  type ReadOptions,
  StartOver,
  type WriteOptions,
  type Writer,
} from '../../../../workers/transfer/backends/backend.js';
import { classified, kindOf } from '../../../../workers/transfer/failures.js';
import { bytes, KiB, MiB, sha256 } from '../../../support/origin.js';
import { until } from '../../../support/until.js';

/** A place that is empty at first. Its files are known by their names there. */
export interface Site {
  /** As a new attempt would open it. The empty name is that of the whole site. */
  at(name: string): Place | Promise<Place>;
  /** Writes a file as a stranger would. */
  plant?(name: string, content: Buffer): unknown;
  /** The file as a stranger sees it. */
  seen?(name: string): Buffer | undefined | Promise<Buffer | undefined>;
  /** How many unfinished files it holds for the name `a`. */
  unfinished?(): number | Promise<number>;
  /** Whether so many bytes have arrived, where a cut loses those that are on their way. */
  holds?(size: number): boolean;
}

export interface Subject {
  open(this: void): Site | Promise<Site>;
  /** Its optional methods are named too, so that losing one fails a test and does not skip any. */
  can: (
    | (typeof METHODS)[number]
    | 'read'
    /** A file can be rewritten under its name. */
    | 'change'
    /** Its listing has several pages for `MANY` files. */
    | 'page'
    /** It shows nothing before `approve`. A URL has the file as soon as it has the last byte. */
    | 'withhold'
    /** It replaces only the file that it is told to. */
    | 'guard'
    | 'resume'
    | 'write without a size'
  )[];
  keeps?: (keyof Attributes)[];
  /** It keeps an unfinished file in units of this size. */
  unit?: number;
}

const METHODS = ['list', 'put', 'begin', 'discard', 'copy', 'remove'] as const;
export const MANY = 5;
const NAMES = ['a b+c%20#?&=.txt', "数据/é (1)'*!.csv", '.hidden/..dots', '-$HOME;~,@'];
const SMALL = bytes(70 * KiB);
const OTHER = bytes(71 * KiB, 'other');
const ATTRIBUTES: Attributes = {
  modifiedAt: 1_500_000_000_000,
  mode: 0o700,
  headers: { 'content-type': 'image/jpeg', 'cache-control': 'no-cache', 'x-amz-meta-by': 'me' },
};

export function backendSuite(title: string, { open, can, keeps = [], unit = 32 * KiB }: Subject) {
  const large = bytes(2 * unit + 1000, 'large');

  /** A test of the back ends that can do all of this. */
  function when(needs: Subject['can'], name: string, body: (site: Required<Site>) => unknown) {
    if (needs.every((need) => can.includes(need)))
      test(name, async () => void (await body((await open()) as Required<Site>)));
  }

  describe(title, () => {
    when([], 'has the methods that it is tested for, and one name for a file', async (site) => {
      const [one, again] = [await site.at('a'), await site.at('a')];
      expect(METHODS.filter((name) => one.backend[name])).toEqual(
        METHODS.filter((name) => can.includes(name)),
      );
      expect(one.backend.locate(one.path)).toBe(again.backend.locate(again.path));
    });

    when(['read'], 'reads a file of any name, and an empty one', async (site) => {
      for (const [at, name] of NAMES.entries()) {
        const content = bytes(at * 1000, name);
        await site.plant(name, content);
        const place = await site.at(name);
        // A bare URL is only ever read.
        if (can.includes('list') || can.includes('put'))
          expect(await stat(place)).toMatchObject({ size: content.length });
        for (const range of [undefined, { start: 0, end: Infinity }])
          expect(await read(place, { range })).toMatchObject({ hash: sha256(content) });
      }
    });

    when(['read'], 'has no entry for a file that is missing, and cannot read it', async (site) => {
      await site.plant('absent.txt', SMALL);
      const place = await site.at('absent');
      expect(await stat(place)).toBeUndefined();
      expect(kindOf(await read(place).catch(classified))).toBe('not_found');
    });

    when(['read'], 'reads ranges of the version that it has seen', async (site) => {
      await site.plant('a', SMALL);
      const place = await site.at('a');
      const { entry: known } = await read(place);
      expect(known.version).toBeDefined();
      const size = SMALL.length;
      for (const [start, end] of [
        [0, 1],
        [1, 66 * KiB],
        [size - 1, size],
        [5, size + 5],
        [5, Infinity],
      ] as const)
        expect(await read(place, { range: { start, end }, known })).toMatchObject({
          hash: sha256(SMALL.subarray(start, end)),
          end: Math.min(end, size),
          entry: { size, version: known.version },
        });
    });

    when(['change'], 'starts over if the file has grown, shrunk or been emptied', async (site) => {
      for (const changed of [OTHER, OTHER.subarray(0, 50), OTHER.subarray(0, 0)]) {
        await site.plant('a', SMALL);
        const { entry: known } = await read(await site.at('a'));
        await site.plant('a', changed);
        const range = { start: 100, end: 200 };
        await expect(read(await site.at('a'), { range, known })).rejects.toEqual(
          new StartOver('changed'),
        );
      }
    });

    when(['list'], 'lists what is under a folder, or the one file', async (site) => {
      for (const name of [...NAMES.map((one) => `in/${one}`), 'in-too/x', 'inn'])
        await site.plant(name, SMALL);
      const files = NAMES.toSorted().map((path) => ({ path, size: SMALL.length }));
      for (const name of ['in', 'in/'])
        expect(entriesOf(await pages(await site.at(name)))).toMatchObject(files);
      expect(entriesOf(await pages(await site.at('inn')))).toMatchObject([{ path: '' }]);
    });

    when(['page'], 'lists the rest from any cursor', async (site) => {
      for (let at = 0; at < MANY; at++) await site.plant(`${at} +%`, SMALL);
      const all = await pages(await site.at(''));
      expect([all.length > 1, entriesOf(all).length]).toEqual([true, MANY]);
      for (const [at, { cursor }] of all.slice(0, -1).entries()) {
        const rest = await pages(await site.at(''), { cursor: asJson(cursor) });
        expect(entriesOf(rest)).toEqual(entriesOf(all.slice(at + 1)));
      }
    });

    const ways = [
      ['put', 'put', SMALL, put],
      ['begin', 'a writer of a small file', SMALL, write],
      ['begin', 'a writer of a large file', large, write],
      ['copy', 'a copy of a small file', SMALL, copy],
      ['copy', 'a copy of a large file', large, copy],
    ] as const;
    for (const [method, way, content, send] of ways) {
      when([method], `${way} writes it once approved`, async (site) => {
        let approved: unknown[] = [];
        const approve = async ({ size }: Entry) =>
          void (approved = [size, can.includes('withhold') && (await site.seen('a'))]);
        const entry = await send(site, 'a', content, { approve });
        expect(approved).toEqual([content.length, can.includes('withhold') && undefined]);
        expect(entry.size).toBe(content.length);
        await expectSeen(site, 'a', content);
        if (can.includes('guard'))
          expect(await stat(await site.at('a'))).toHaveProperty('stamp', entry.stamp!);
      });

      when([method], `${way} fails if it is not approved`, async (site) => {
        const approve = () => Promise.reject(new Error('No.'));
        await expect(send(site, 'a', content, { approve })).rejects.toThrow('No.');
        if (can.includes('withhold')) await expectSeen(site, 'a', undefined);
      });

      when([method, 'guard'], `${way} replaces only the file that it is told to`, async (site) => {
        const [first, second] = [OTHER, OTHER.subarray(1)];
        const appears = { approve: async () => void (await site.plant('a', first)) };
        await expect(send(site, 'a', content, appears)).rejects.toThrow(Occupied);
        await expectSeen(site, 'a', first);

        const replaces = await stat(await site.at('a'));
        const edited = { replaces, approve: async () => void (await site.plant('a', second)) };
        await expect(send(site, 'a', content, edited)).rejects.toThrow(Occupied);
        await expectSeen(site, 'a', second);

        await send(site, 'a', content, { replaces: await stat(await site.at('a')) });
        await expectSeen(site, 'a', content);
      });

      if (keeps.length > 0)
        when([method], `${way} keeps ${keeps.join(', ')}`, async (site) => {
          const note = { task: 'task', source: 'source', checksums: [] };
          await send(site, 'a', content, { note }, ATTRIBUTES);
          const place = await site.at('a');
          const entry = (await stat(place))!;
          for (const key of keeps)
            expect(entry.attributes).toMatchObject({ [key]: ATTRIBUTES[key] });
          if (place.backend.keepsNotes) expect(entry.note).toMatchObject({ task: 'task' });
        });

      if (content === SMALL)
        when([method], `${way} takes any name, and no bytes`, async (site) => {
          for (const [at, name] of NAMES.entries()) {
            await send(site, name, bytes(at * 1000, name));
            await expectSeen(site, name, bytes(at * 1000, name));
          }
        });
    }

    when(['write without a size'], 'writes a file whose size is not known', async (site) => {
      for (const size of [0, 1, unit, unit + 1]) {
        const content = large.subarray(0, size);
        const writer = await begin(site, `${size}`, optionsFor('', undefined));
        await writer.write(chunksOf(content), 0);
        expect(await finish(writer)).toMatchObject({ size });
        await expectSeen(site, `${size}`, content);
      }
    });

    when(['withhold'], 'takes its pieces in any order, and hashes them in order', async (site) => {
      let checksums;
      const approve = async (file: Entry) => void ({ checksums } = file);
      const options = optionsFor('a', large.length, { algorithms: ['sha256', 'md5'], approve });
      const writer = await begin(site, 'a', options);
      for (const start of writer.window?.size === Infinity
        ? [0, unit, 2 * unit]
        : [unit, 0, 2 * unit])
        await writer.write(chunksOf(large.subarray(start, start + unit)), start);
      await finish(writer);
      expect(checksums).toEqual([`sha256:${sha256(large)}`, `md5:${hash('md5', large)}`]);
      await expectSeen(site, 'a', large);
    });

    /** Its source fails after one unit and a little. */
    async function interrupted(site: Required<Site>, options: WriteOptions) {
      const writer = await begin(site, 'a', options);
      async function* failing() {
        yield* chunksOf(large.subarray(0, unit + 10));
        await until(() => (site as Site).holds?.(unit) ?? true);
        throw new Error('Cut.');
      }
      await expect(writer.write(failing(), 0)).rejects.toThrow('Cut.');
      const saved = asJson(await writer.save());
      await writer.close?.();
      await expectSeen(site, 'a', undefined);
      return saved;
    }

    when(['resume'], 'goes on from what it saved', async (site) => {
      const options = optionsFor('a', large.length);
      const writer = await begin(site, 'a', options, await interrupted(site, options));
      expect(bytesIn(writer.written)).toBeGreaterThanOrEqual(unit);
      await fill(writer, large);
      await finish(writer);
      await expectSeen(site, 'a', large);
      expect(await site.unfinished()).toBe(0);
    });

    when(['discard'], 'discards an unfinished file, and then cannot go on', async (site) => {
      const options = optionsFor('a', large.length);
      const saved = await interrupted(site, options);
      const { backend, path } = await site.at('a');
      expect(await site.unfinished()).toBe(1);
      for (const _ of ['once', 'again']) await backend.discard!(path, saved);
      expect(await site.unfinished()).toBe(0);
      expect(await backend.begin!(path, options, saved)).toBeUndefined();
    });

    // As after a crash between the commit and the checkpoint that follows it.
    when(['put', 'discard'], 'discards nothing of a committed file', async (site) => {
      const options = optionsFor('a', large.length);
      const saved = await interrupted(site, options);
      const writer = await begin(site, 'a', options, saved);
      await fill(writer, large);
      await finish(writer);
      const { backend, path } = await site.at('a');
      await backend.discard!(path, saved);
      await expectSeen(site, 'a', large);
    });

    when(['copy'], 'starts a copy over if its source has changed', async (site) => {
      for (const content of [SMALL, large]) {
        await site.plant('source', content);
        const [from, to] = [await site.at('source'), await site.at('a')];
        const source = (await stat(from))!;
        await site.plant('source', bytes(content.length, 'changed'));
        const options = optionsFor('a', source.size, { source });
        await expect(
          to.backend.copy!({ ...from, save: async () => {} }, to.path, options),
        ).rejects.toEqual(new StartOver('changed'));
        await expectSeen(site, 'a', undefined);
      }
    });

    when(['remove'], 'removes one file, whether or not it is there', async (site) => {
      for (const name of ['a', 'ab']) await site.plant(name, SMALL);
      const { backend, path } = await site.at('a');
      for (const _ of ['once', 'again']) await backend.remove!(path);
      await expectSeen(site, 'a', undefined);
      await expectSeen(site, 'ab', SMALL);
    });

    when(
      ['remove'],
      'removes only the file that it is told to, and frees its folder’s name',
      async (site) => {
        await site.plant('d/e/a', SMALL);
        const { backend, path } = await site.at('d/e/a');
        const before = (await backend.stat(path))!;
        await site.plant('d/e/a', OTHER);
        await expect(backend.remove!(path, before)).rejects.toBeInstanceOf(Occupied);
        await expectSeen(site, 'd/e/a', OTHER);

        const now = (await backend.stat(path))!;
        for (const _ of ['once', 'again']) await backend.remove!(path, now);
        await expectSeen(site, 'd/e/a', undefined);
        await site.plant('d', SMALL);
        await expectSeen(site, 'd', SMALL);
      },
    );
  });
}

type Sending = [Required<Site>, string, Buffer, Partial<WriteOptions>?, Attributes?];

export function optionsFor(
  name: string,
  size: number | undefined,
  more?: Partial<WriteOptions>,
  attributes?: Attributes,
): WriteOptions {
  const source = { path: name, name, size, attributes };
  return { source, algorithms: ['sha256'], approve: async () => {}, ...more };
}

async function put(...[site, name, content, more, attributes]: Sending) {
  const { backend, path } = await site.at(name);
  const options = optionsFor(name, content.length, more, attributes);
  return backend.put!(path, Buffer.from(content), options);
}

async function write(...[site, name, content, more, attributes]: Sending) {
  const writer = await begin(site, name, optionsFor(name, content.length, more, attributes));
  await fill(writer, content);
  return finish(writer);
}

async function copy(...[site, name, content, more, attributes]: Sending) {
  await site.plant(`${name} source`, content);
  const [from, { backend, path }] = [await site.at(`${name} source`), await site.at(name)];
  expect(backend.copiesFrom!(from.backend)).toBe(true);
  const source = { ...(await stat(from))!, attributes, hints: undefined };
  const options = optionsFor(name, content.length, { source, ...more });
  return (await backend.copy!({ ...from, save: async () => {} }, path, options))!;
}

async function begin(site: Site, name: string, options: WriteOptions, saved?: unknown) {
  const { backend, path } = await site.at(name);
  return (await backend.begin!(path, options, saved))!;
}

export async function fill(writer: Writer, content: Buffer) {
  for (let gap; (gap = gapsIn(writer.written, { start: 0, end: content.length })[0]);)
    await writer.write(chunksOf(content.subarray(gap.start, gap.end)), gap.start);
}

function finish(writer: Writer) {
  return writer.commit().finally(() => writer.close?.());
}

/** As a source gives them: each in the memory of the last, and across the bounds of any part. */
export async function* chunksOf(content: Buffer) {
  const chunk = Buffer.alloc(Math.min(MiB + 1, Math.ceil(content.length / 3)));
  for (let at = 0; at < content.length; at += chunk.length)
    yield chunk.subarray(0, content.copy(chunk, 0, at));
}

function stat({ backend, path }: Place) {
  return backend.stat(path);
}

async function read({ backend, path }: Place, options?: ReadOptions) {
  const content = await backend.read(path, options);
  const chunks = [];
  for await (const chunk of content.chunks) chunks.push(Buffer.from(chunk));
  content.close();
  return { entry: content.entry, end: content.end, hash: sha256(Buffer.concat(chunks)) };
}

async function pages({ backend, path }: Place, options?: ListOptions) {
  const found = [];
  for await (const page of backend.list!(path, options)) found.push(page);
  return found;
}

function entriesOf(listed: { entries: Entry[] }[]) {
  return listed.flatMap(({ entries }) => entries).toSorted((a, b) => (a.path < b.path ? -1 : 1));
}

async function expectSeen(site: Required<Site>, name: string, content: Buffer | undefined) {
  const seen = await site.seen(name);
  expect(seen && sha256(seen)).toBe(content && sha256(content));
}

function asJson(value: unknown): unknown {
  return JSON.parse(JSON.stringify(value));
}

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { newId } from '../../../../src/base/id.js';
import type { Note } from '../../../../workers/transfer/backends/backend.js';
import { Folder } from '../../../../workers/transfer/backends/folder/folder.js';
import { Root } from '../../../../workers/transfer/backends/folder/root.js';
import { Notes } from '../../../../workers/transfer/sets/notes.js';
import { temporaryDirectory } from '../../../support/process.js';
import { until } from '../../../support/until.js';

async function newFolder() {
  const directory = temporaryDirectory();
  const { signal } = new AbortController();
  const task = { taskId: newId(), folder: '', signal, confirm: async () => {} };
  const backend = new Folder(await Root.open('download', directory, []), task);
  const place = { backend, path: '' };
  return {
    index: join(directory, '.longhaul-copy/notes/index'),
    notes: (paths?: string[]) => new Notes(place, paths),
    async add(entries: [path: string, stamp: string, note: Note][]) {
      const notes = new Notes(place);
      for (const [path, stamp, note] of entries) void notes.add({ path, stamp }, note);
      await notes.flush();
    },
  };
}

const text = fc.string({ unit: 'grapheme', maxLength: 6 }).map((one) => `${one}\n"\u2028`);
const NOTE = fc.record(
  { source: text, checksums: fc.array(text), task: text, version: text },
  { requiredKeys: ['source', 'checksums'] },
);

test('any note is found by its path and stamp alone, among any rubbish', async () => {
  const entries = fc.uniqueArray(fc.tuple(text, text, NOTE), { selector: ([path]) => path });
  await fc.assert(
    fc.asyncProperty(entries, fc.uint8Array({ maxLength: 200 }), async (given, rubbish) => {
      const folder = await newFolder();
      await folder.add([['first', '1', { source: '', checksums: [] }]]);
      await folder.add(given);
      writeFileSync(join(folder.index, '-0bad'), rubbish);
      for (const notes of [folder.notes(), folder.notes(given.map(([path]) => path))]) {
        for (const [path, stamp, note] of given) {
          expect(await notes.find({ path, stamp })).toEqual(note);
          expect(await notes.find({ path, stamp: `${stamp}.` })).toBeUndefined();
        }
      }
    }),
    { numRuns: 20 },
  );
});

test('merged, they stay few, and keep the note of a file whose successor never took its name', async () => {
  const folder = await newFolder();
  const paths = Array.from({ length: 1500 }, (_, n) => `f${n}`);
  const note = { source: 's'.repeat(200), checksums: [], task: 't' };
  for (let round = 1; round <= 10; round++) {
    const replaces = String(round - 1);
    await folder.add(paths.map((path) => [path, String(round), { ...note, replaces }]));
  }
  const reader = folder.notes();
  await folder.notes().compact();
  expect(readdirSync(folder.index)).toHaveLength(16);
  for (const path of paths) {
    const found = ['8', '9', '10'].map((stamp) => reader.find({ path, stamp }));
    expect((await Promise.all(found)).map((one) => one?.replaces)).toEqual([undefined, '8', '9']);
  }
});

test('merged, they lose the notes of deleted files', async () => {
  const folder = await newFolder();
  const note = { source: 's', checksums: [], task: 't' };
  for (let n = 0; n < 9; n++) await folder.add([[`f${n}`, '1', note]]);
  const notes = folder.notes();
  // Lines are ordered by the millisecond.
  const addedBy = Date.now();
  await until(() => Date.now() > addedBy);
  for (let n = 1; n < 10; n++) notes.forget(`f${n}`);
  await notes.flush();
  await notes.compact();
  const [segment] = readdirSync(folder.index);
  expect(readFileSync(join(folder.index, segment!), 'utf8').split('\n')).toHaveLength(1);
  expect(await folder.notes().find({ path: 'f0', stamp: '1' })).toEqual(note);
});

test("a copy stays Longhaul's own when another transfer notes that it has found it there", async () => {
  const folder = await newFolder();
  const [file, found] = [
    { path: 'a', stamp: '1' },
    { source: 's', checksums: [] },
  ];
  await folder.add([['a', '1', { ...found, task: 'first' }]]);
  for (let later = 0; later < 9; later++) await folder.add([['a', '1', found]]);
  expect(await folder.notes().find(file)).toMatchObject({ task: 'first' });

  const stale = folder.notes();
  await folder.notes().compact();
  expect(readdirSync(folder.index)).toHaveLength(1);
  expect(await stale.find(file)).toMatchObject({ task: 'first' });
});

import { expect, test } from 'vitest';
import { decide, type Existing, type Source } from '../../../workers/transfer/file/decide.js';

const ETAG = `"${'a'.repeat(32)}"`;
const file = { size: 3, stamp: 'stamp' };
const noted = (note: object) => ({
  ...file,
  note: { source: 'source', version: 'v1', checksums: ['sha256:aa'], ...note },
});
const [own, seen, justCopied] = [noted({ task: 'past' }), noted({}), noted({ task: 'this' })];

const EQUAL = 'skip skip copy skip';
const UNKNOWN = 'compare compare copy skip';
const FOREIGN = 'conflict copy copy skip';
const OUTDATED = 'copy copy copy skip';

// The outcomes are under own, changed, always and never.
test.each<[string, Partial<Source>, Existing | undefined, string]>([
  ['nothing', {}, undefined, 'copy copy copy copy'],
  ["a user's file of another size", { size: 4 }, file, FOREIGN],
  ["a user's file of the same size", { size: 3, version: 'v1' }, file, UNKNOWN],
  ["a user's file that is not yet hashed", { checksums: ['md5:bb'] }, file, UNKNOWN],
  ['one with that hash', { checksums: ['md5:bb'] }, { ...file, checksums: ['md5:bb'] }, EQUAL],
  ['one with another', { checksums: ['md5:bb'] }, { ...file, checksums: ['md5:cc'] }, FOREIGN],
  ['one that was equal, and still is', { version: 'v1' }, seen, EQUAL],
  ['one that was equal, and no longer is', { checksums: ['sha256:bb'] }, seen, FOREIGN],
  ['a file that may not be looked at', { version: 'v1' }, {}, FOREIGN],
  ["an object with the source's MD5", { version: ETAG }, { ...file, stamp: ETAG }, EQUAL],
  ['one with the same opaque ETag', { version: '"1"' }, { ...file, stamp: '"1"' }, UNKNOWN],
  ['a copy with that hash', { checksums: ['sha256:aa'], version: 'v2' }, own, EQUAL],
  ['a copy with another', { checksums: ['sha256:bb'], version: 'v1' }, own, OUTDATED],
  ['a copy with only one of two', { checksums: ['sha256:aa', 'md5:bb'] }, own, UNKNOWN],
  ['a copy of that version', { version: 'v1' }, own, EQUAL],
  ['a copy of that version, of another size', { version: 'v1', size: 4 }, own, OUTDATED],
  ["another owner's copy", { checksums: ['sha256:bb'] }, noted({ task: 'bob.past' }), FOREIGN],
  ['a copy of another version', { version: 'v2' }, own, UNKNOWN],
  ['a copy of another source', { id: 'other', version: 'v1' }, own, UNKNOWN],
  ['a copy of a source with no version', { size: 3 }, own, UNKNOWN],
  ["an earlier attempt's copy", {}, justCopied, 'done done done done'],
  ['one whose source has grown since', { size: 4 }, justCopied, 'done done done done'],
  [
    "an earlier attempt's copy with another hash",
    { checksums: ['sha256:bb'] },
    justCopied,
    OUTDATED,
  ],
])('where there is %s', (_what, source, existing, outcomes) => {
  const decided = (['own', 'changed', 'always', 'never'] as const).map((overwrite) =>
    decide({ id: 'source', ...source }, existing, overwrite, 'this'),
  );
  expect(decided.join(' ')).toBe(outcomes);
});

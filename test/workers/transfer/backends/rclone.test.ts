import { posix } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { causeOf } from '../../../../workers/transfer/backends/rclone/causes.js';
import { checkVersion } from '../../../../workers/transfer/backends/rclone/program.js';
import { leavesRoot } from '../../../../workers/transfer/backends/rclone/rclone.js';
import { entryOf } from '../../../../workers/transfer/backends/rclone/read.js';
import { kindOf } from '../../../../workers/transfer/failures.js';
import { anyText, neverCrashes } from '../../../support/parsing.js';

const RUNS = { seed: 1, numRuns: 300 };

test('versions are compared as numbers', () => {
  for (const version of ['1.73.0', '1.100.0-beta.1', '2.0']) checkVersion(`rclone v${version}\n`);
  expect(() => checkVersion('rclone v1.9.0')).toThrow('too old');
  fc.assert(neverCrashes(checkVersion, 'SetupError', anyText), RUNS);
});

test('a listing and a read give a file the same version', () => {
  const dates = fc.date({ min: new Date(1000), max: new Date('2200'), noInvalidDate: true });
  const agree = fc.property(dates, fc.nat(), (date, size) => {
    const listed = entryOf('a', size, date.toISOString().replace('Z', '999999+00:00'));
    expect(listed.version).toBeDefined();
    expect(listed).toEqual(entryOf('a', size, date.toUTCString()));
  });
  fc.assert(agree, RUNS);
  expect([entryOf('a', -1, '2020-01-01').version, entryOf('a', 1, '').version]).toEqual([
    undefined,
    undefined,
  ]);
});

test("an error's text never shows a secret", () => {
  const secrets = fc.tuple(anyText, anyText).map((ends) => ends.join('s3cret'));
  const hidden = fc.property(anyText, secrets, anyText, (before, secret, after) => {
    expect(causeOf(before + secret + after, 'far', [secret]).message).not.toContain('s3cret');
  });
  fc.assert(hidden, RUNS);
});

test("a file's name is not taken for a cause", () => {
  const path = 'a/unable to authenticate';
  for (const text of [`open /pub/${path}: permission denied`, `"${path}": permission denied`])
    expect(kindOf(causeOf(text, 'far', [], path))).toBe('forbidden');
});

test('a path that is let through stays under the root, however rclone reads it', () => {
  const parts = fc.array(fc.constantFrom('.', '．', '/', '／', '‛', 'a'), { maxLength: 8 });
  const stays = fc.property(parts, (chosen) => {
    const path = chosen.join('');
    const read = path.replaceAll('‛', '').replaceAll('．', '.').replaceAll('／', '/');
    fc.pre(!leavesRoot(path));
    expect(`${posix.resolve('/root', read)}/`).toMatch(/^\/root\//);
  });
  fc.assert(stays, RUNS);
});

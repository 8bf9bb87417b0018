import { expect, test } from 'vitest';
import { countsOf, describeCounts, labelOf } from '../../src/task/error-label.js';
import { ToolError } from '../../src/tool/errors.js';
import { count, emptyTally, failureCounts } from '../../workers/transfer/sets/report.js';
import { deploy } from '../support/deployment.js';
import { Wire2026 } from '../support/wire.js';

test("an error's kind or class is on the record and in the log, for an ending and a delay", async () => {
  await using longhaul = await deploy();
  const client = new Wire2026(longhaul.url);
  const logged = (taskId: string, message: RegExp) =>
    longhaul.workers[0]!.logged(message, { taskId });
  const raw = {
    isError: true,
    content: [],
    structuredContent: { diagnostics: { kind: 'ada@example.com' } },
  };

  for (const [step, error] of [
    [{ toolError: 'No.' }, { kind: 'scripted' }],
    [{ throw: 'Broken.' }, { class: 'Error' }],
    [{ notJson: true }, { class: 'ToolContractError' }],
    [{ raw }, undefined],
  ]) {
    const { taskId } = await client.run('once', { steps: [step] });
    expect((await longhaul.record(taskId)).error).toEqual(error);
    expect((await logged(taskId, /Task ended/)).error).toEqual(error);
  }

  const counts = { unit: 'rows', total: 9, failed: { bad_date: 1, 'ada@example.com': 2 } };
  const counted = { ...raw, structuredContent: { diagnostics: { counts } } };
  const { taskId } = await client.run('typed', { steps: [{ raw: counted }] });
  const failures = '3 of 9 rows failed: 1 bad_date, 2 other';
  expect(await logged(taskId, /Task ended/)).toMatchObject({ failures });
  expect((await client.get(taskId))._meta).toMatchObject({ 'longhaul/workflow': { failures } });
  expect(JSON.stringify(await longhaul.record(taskId))).not.toContain('ada@');

  const delayed = await client.create('resumable', { steps: [{ later: '1m' }] });
  const error = { class: 'RetryLater' };
  expect((await longhaul.reaches(delayed, 'delayed')).delay.error).toEqual(error);
  expect(await logged(delayed, /run later/)).toMatchObject({ error });
});

test.each([
  'no such order',
  'a@example.com',
  '/etc/passwd',
  '4111111111111111',
  'x'.repeat(41),
  'a\n',
  '',
  404,
])('%j is no label', (word) => expect(labelOf('kind', word)).toBeUndefined());

test('counts keep the eight most frequent kinds, however often they are checked', () => {
  const failed = Object.fromEntries('abcdefghij'.split('').map((kind, at) => [kind, at + 1]));
  const counts = { unit: 'rows', total: 99, failed: { other: 20, none: 0, ...failed } };
  const { diagnostics } = new ToolError('No.', { counts });
  expect(describeCounts(countsOf(diagnostics.counts)!)).toBe(
    '75 of 99 rows failed: 10 j, 9 i, 8 h, 7 g, 6 f, 5 e, 4 d, 3 c, 23 other',
  );
});

test.each([
  { unit: "ada's files" },
  { total: 1 },
  { total: '3' },
  { total: 4111111111111111 },
  { failed: {} },
  { failed: [2] },
  { failed: { a: 1.5 } },
  { failed: { a: 2, b: -1 } },
  { failed: { a: 'private' } },
])('counts with %j are left out', (change) =>
  expect(countsOf({ unit: 'files', total: 3, failed: { a: 2 }, ...change })).toBeUndefined(),
);

test('a copy counts all its failures by kind', () => {
  const tally = emptyTally();
  for (let at = 0; at < 30; at++)
    count(tally, { path: 'a', status: 'failed', kind: at < 25 ? 'not_found' : 'forbidden' });
  count(tally, { path: 'b', status: 'copied' });
  const failed = { not_found: 25, forbidden: 5 };
  expect(failureCounts(tally)).toEqual({ unit: 'files', total: 31, failed });
});

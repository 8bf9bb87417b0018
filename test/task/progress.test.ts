import { expect, test } from 'vitest';
import { progressOf } from '../../src/task/progress.js';
import { describeProgress, describeStatus } from '../../src/task/status-message.js';

const DOWNLOAD = { done: 2 ** 20, total: 2 ** 22, unit: 'bytes', rate: 10038.017491829 };
const PARENT = { state: 'parked', lock: undefined, waits: { children: 1 } };
const COPY = { ...PARENT, goal: {} };

function shown(progress: object, seconds: number, record: object = {}) {
  const task = { state: 'running', lock: { since: 0 }, progress: { movedAt: 0, ...progress } };
  return progressOf({ ...task, ...record } as never, seconds * 1000)!;
}

test('a rate is rounded, and a slow one keeps its digits', () => {
  expect(shown(DOWNLOAD, 1).rate).toBe(10038);
  expect(shown({ done: 1, rate: 1 / 300 }, 1).rate).toBe(0.00333);
});

test.each([
  ['a moving count', DOWNLOAD, 29, {}, '1 MiB of 4 MiB (25%), 9.8 KiB/s, 5m 14s left'],
  ['a stall', DOWNLOAD, 45, {}, '1 MiB of 4 MiB (25%), no progress for 45s'],
  ['a stall before any rate', { done: 1 }, 45, {}, '1, no progress for 45s'],
  ['a slow count', { done: 2, total: 3, rate: 0.02 }, 45, {}, '2 of 3 (66%), 0.02/s, 50s left'],
  ['a slow count that stalls', { done: 2, rate: 0.02 }, 180, {}, '2, no progress for 3m'],
  ['a finished count', { done: 3, total: 3 }, 45, {}, '3 of 3 (100%)'],
  ['a new attempt', { done: 1 }, 45, { lock: { since: 40_000 } }, '1'],
  ['an open question', { done: 1, rate: 1 }, 45, { questions: { id: {} } }, '1'],
  ['children that may take any time', { done: 1 }, 45, PARENT, '1'],
  ['children that count to a goal', { done: 1 }, 45, COPY, '1, no progress for 45s'],
  ['a task on no worker', { done: 1, rate: 1 }, 45, { state: 'delayed' }, '1'],
])('%s', (_, progress, seconds, record, text) => {
  expect(describeProgress(shown(progress, seconds, record))).toBe(text);
});

test.each([
  [PARENT, 'Waiting for child tasks. An operator has paused the pool "big". So far: 1'],
  [COPY, 'An operator has paused the pool "big". 1'],
])('a parent in a paused pool says so', (task, text) => {
  const known = { progress: { done: 1 }, questions: [], served: true, paused: true };
  expect(describeStatus({ ...task, pool: 'big' } as never, known)).toBe(text);
});

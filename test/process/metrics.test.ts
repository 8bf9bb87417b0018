import { EventEmitter } from 'node:events';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { METRICS } from '../../src/process/metrics/definitions.js';
import { Instruments } from '../../src/process/metrics/instruments.js';
import { observeRequests } from '../../src/process/metrics/observed.js';
import type { Telemetry } from '../../src/task/telemetry.js';
import { countFile } from '../../workers/transfer/sets/report.js';
import { deploy, type Deployment } from '../support/deployment.js';
import { bytes, startOrigin } from '../support/origin.js';
import { until } from '../support/until.js';
import { Wire2025, Wire2026 } from '../support/wire.js';
import { METRICS_ENV, metricsOf, namesFrom, namesIn, scrape } from './scraping.js';

let longhaul: Deployment;
let client: Wire2026;
beforeEach(async () => {
  longhaul = await deploy({ env: METRICS_ENV });
  client = new Wire2026(longhaul.url);
});
afterEach(() => longhaul.close());

const frontEnd = () => longhaul.frontEnds[0]!;
const worker = () => longhaul.workers[0]!;
const { value, expectMetric } = metricsOf(() => longhaul);

describe('before any work', () => {
  test('each process reports exactly what the catalogue says that it does', async () => {
    expect(namesIn(await scrape(frontEnd())).toSorted()).toEqual(
      namesFrom('shared', 'front end', 'every process').toSorted(),
    );
    expect(namesIn(await scrape(worker())).toSorted()).toEqual(
      namesFrom('worker', 'every process').toSorted(),
    );
  });

  test('every counter and histogram has its series, at 0', async () => {
    const text = (await scrape(frontEnd())) + (await scrape(worker()));
    const events = Object.values(METRICS).filter(
      ({ type, name }) => type !== 'gauge' && !name.endsWith('seconds_total'),
    );
    for (const { name } of events) {
      const values = [...text.matchAll(new RegExp(`^${name}\\S* (.*)$`, 'gm'))].map(([, v]) => v);
      expect(new Set(values), name).toEqual(new Set(['0']));
    }
  });

  test('/targets lists every admin port for Prometheus', async () => {
    const targets = [frontEnd(), worker()].map(({ adminUrl }) => new URL(adminUrl).host).toSorted();
    expect(await (await fetch(`${frontEnd().adminUrl}/targets`)).json()).toEqual([{ targets }]);
  });
});

test('creations are counted by client path, and a repeated call is not', async () => {
  const _meta = { 'longhaul/idempotencyKey': 'same' };
  await client.ended(await client.create('echo', { text: 'a' }, { _meta }));
  await client.create('echo', { text: 'a' }, { _meta });
  const older = await Wire2025.connect(longhaul.url);
  await older.ended(await older.create('echo', { text: 'b' }));
  await older.call('echo', { text: 'c' });
  for (const path of ['tasks_2026', 'tasks_2025', 'handle']) {
    await expectMetric(`tasks_created_total{tool="echo",path="${path}"}`, 1);
  }
  await expectMetric('tasks_finished_total{tool="echo",outcome="succeeded"}', 3);
  await expectMetric('task_duration_seconds_count{tool="echo"}', 3, worker());
});

test('nothing that a client chooses becomes a label', async () => {
  await client.call('echo', { text: 7 });
  await client.call('chosen_tool').catch(Boolean);
  await (await Wire2025.connect(longhaul.url)).request('chosen/method').catch(Boolean);
  const taskId = (await client.run('echo', { text: 'chosen text' })).taskId;
  expect(await value('tasks_rejected_total{reason="invalid_arguments"}')).toBe(1);
  expect(await value('request_duration_seconds_count{method="unknown"}')).toBe(1);
  const text = (await scrape(frontEnd())) + (await scrape(worker()));
  expect(text).not.toMatch(new RegExp(`chosen|"local"|${taskId}`));
});

test('queue wait leaves out backoff and waiting for input', async () => {
  const waited = async () => (await value('queue_wait_seconds_sum{pool="default"}', worker()))!;
  const before = await waited();
  const steps = [{ early: [1, { throw: 'once' }] }, { ask: 'name' }];
  const taskId = await client.create('resumable', { steps });
  const { history } = await longhaul.reaches(taskId, 'parked');
  await expectMetric('tasks_awaiting_input', 1);
  await client.answer(taskId, {
    [Object.keys((await client.get(taskId)).inputRequests)[0]!]: { value: 'x' },
  });
  const done = await longhaul.reaches(taskId, 'done');

  const betweenAttempts =
    done.history[2].startedAt -
    done.createdAt -
    (history[0].endedAt - history[0].startedAt) -
    (history[1].endedAt - history[1].startedAt);
  const shortestBackoff = 500;
  expect(1000 * ((await waited()) - before)).toBeLessThan(betweenAttempts - shortestBackoff);
  for (const outcome of ['retried', 'parked', 'succeeded']) {
    await expectMetric(`attempts_total{tool="resumable",outcome="${outcome}"}`, 1);
  }
  await expectMetric('cleanups_total{tool="resumable",outcome="succeeded"}', 1);
  await expectMetric('attempt_duration_seconds_count{tool="resumable"}', 3, worker());
  await expectMetric('tasks_awaiting_input', 0);
});

test('tasks that wait are counted by kind, and only their children are jobs', async () => {
  const waits = [
    { ask: 'name' },
    { together: [{ park: ['a', '10m'] }, { park: ['b', '10m'] }] },
    { together: [{ park: ['a', '10m'] }, { callback: {} }] },
    { mapMany: ['all', 'elsewhere', 5, {}, { concurrency: 2 }] },
  ];
  const kinds = Object.entries({ question: 1, sleep: 2, callback: 1, children: 1 });
  const ids = await Promise.all(waits.map((wait) => client.create('resumable', { steps: [wait] })));
  await Promise.all(ids.map((taskId) => longhaul.reaches(taskId, 'parked')));
  for (const [kind, count] of kinds) await expectMetric(`tasks_waiting{kind="${kind}"}`, count);
  await expectMetric('tasks_awaiting_input', 1);
  for (const state of ['waiting', 'active', 'delayed', 'held'])
    await expectMetric(`queue_jobs{pool="default",state="${state}"}`, 0);
  await expectMetric('queue_oldest_job_age_seconds{pool="default"}', 0);
  await expectMetric('pool_slots_used{pool="default"}', 0);
  await expectMetric('queue_jobs{pool="other",state="waiting"}', 2);
  await expectMetric('tasks_created_total{tool="elsewhere",path="child"}', 2);

  await Promise.all(ids.map((taskId) => client.cancel(taskId)));
  for (const [kind] of kinds) await expectMetric(`tasks_waiting{kind="${kind}"}`, 0);
  await expectMetric('queue_jobs{pool="other",state="waiting"}', 0);
});

test('a job over a running cap is held, and is not demand', async () => {
  const args = { steps: [{ gate: 'cap' }] };
  const ids = await Promise.all([1, 2, 3, 4, 5].map(() => client.create('capped', args)));
  await expectMetric('queue_jobs{pool="default",state="held"}', 3);
  await expectMetric('queue_jobs{pool="default",state="active"}', 2);
  await expectMetric('queue_jobs{pool="default",state="waiting"}', 0);
  await expectMetric('queue_oldest_job_age_seconds{pool="default"}', 0);
  await expectMetric('worker_slots_used{pool="default"}', 2, worker());
  await expectMetric('pool_slots_used{pool="default"}', 2);
  await expectMetric('pool_slots{pool="default"}', 3);
  longhaul.openGate('cap');
  await Promise.all(ids.map((taskId) => longhaul.reaches(taskId, 'done')));
});

test("a pool without workers shows its prioritised jobs as waiting, and its oldest job's age", async () => {
  const first = await client.create('elsewhere');
  await client.create('elsewhere');
  await until(
    async () => (await longhaul.redis.client.zcard('{longhaul:other}:other:prioritized')) === 2,
  );
  expect(await value('queue_jobs{pool="other",state="waiting"}')).toBe(2);
  expect(await value('pool_workers{pool="other"}')).toBe(0);
  expect(await value('pool_workers{pool="default"}')).toBe(1);

  const age = await until(() => value('queue_oldest_job_age_seconds{pool="other"}'));
  expect(1000 * age).toBeLessThanOrEqual(Date.now() + 1 - (await longhaul.record(first)).createdAt);
});

test('a cancel is timed, and a tool that ignores it is counted', async () => {
  for (const gate of ['gate', 'deafGate']) {
    const taskId = await client.create('once', { steps: [{ [gate]: 'never' }] });
    await longhaul.effect(taskId, 'started');
    await client.cancel(taskId);
  }
  await expectMetric('cancel_to_stop_seconds_count{tool="once"}', 2, worker());
  await expectMetric('attempts_abandoned_total{tool="once"}', 1, worker());
  await expectMetric('task_duration_seconds_count{tool="once"}', 2);
});

test('transfers count their bytes, and the store its space', async () => {
  const content = bytes(300_000);
  const origin = await startOrigin(async (hit) =>
    hit.request.method === 'PUT' ? hit.received().then(() => hit.reply(200)) : hit.serve(content),
  );
  const { file } = (await client.run('download', { url: origin.url, connections: 1 })).result
    .structuredContent;
  await client.run('upload', { file, to: `${origin.url}/copy` });
  await expectMetric('transfer_bytes_total{direction="download"}', content.length, worker());
  await expectMetric('transfer_bytes_total{direction="upload"}', content.length, worker());
  await expectMetric('store_used_bytes', content.length);
  expect(await value('store_free_bytes')).toBeGreaterThan(0);
  for (const status of ['copied', 'copied', 'failed'] as const) countFile(status);
  await expectMetric('transfer_files_total{status="copied"}', 2, worker());
  await expectMetric('transfer_files_total{status="failed"}', 1, worker());

  const later = await longhaul.addWorker();
  expect(await value('transfer_bytes_total{direction="download"}', later)).toBe(0);
});

test('requests are timed in seconds, and dropped notifications are added up', async () => {
  const instruments = new Instruments();
  const telemetry: Telemetry = new EventEmitter();
  observeRequests(instruments, telemetry, ['ping']);
  telemetry.emit('request', { method: 'ping', duration: 250 });
  for (const count of [1, 4]) telemetry.emit('dropped', { count });
  const lines = (await instruments.text()).split('\n');
  expect(lines).toContain('longhaul_request_duration_seconds_sum{method="ping"} 0.25');
  expect(lines).toContain('longhaul_notifications_dropped_total 5');
});

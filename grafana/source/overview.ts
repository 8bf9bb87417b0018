import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import { METRICS as M } from '../../src/process/metrics/definitions.js';
import { board, figure, graph, stack } from './panels.js';
import { highest, level, named, percentile, rate, rise, select, share } from './promql.js';

const failed = { outcome: 'failed|timed_out|interrupted' };
const failures = rate(M.tasksFinished, { where: failed });
const answers = rate(M.tasksFinished, {
  where: { outcome: 'succeeded|tool_error|failed|timed_out|interrupted' },
});

/** Are tasks flowing? */
export const overview: Dashboard = board('overview', 'overview', [
  [
    figure({
      title: 'Waiting',
      about: 'Jobs that are ready for a slot.',
      queries: [level(M.queueJobs, { where: { state: 'waiting' } })],
    }),
    figure({
      title: 'Active',
      about: 'Jobs that a worker is running.',
      queries: [level(M.queueJobs, { where: { state: 'active' } })],
    }),
    figure(
      {
        title: 'Oldest wait',
        about: 'If it keeps rising, a pool needs workers.',
        unit: 's',
        queries: [highest(M.oldestJobAge)],
      },
      { green: null, yellow: 60, red: 900 },
    ),
    figure({
      title: 'Awaiting input',
      about: 'Tasks with a question for their client.',
      queries: [level(M.awaitingInput)],
    }),
    figure(
      {
        title: 'Failure ratio',
        about: 'Tool errors and cancels are not failures.',
        unit: 'percentunit',
        queries: [share(failures, answers)],
      },
      { green: null, yellow: 0.01, red: 0.1 },
    ),
    figure(
      {
        title: 'Redis is up',
        about: 'Whether every process can reach it.',
        unit: 'bool_yes_no',
        queries: [{ expr: `min(${select(M.redisUp.name)})`, legend: '' }],
      },
      { red: null, green: 1 },
    ),
  ],
  [
    figure({
      title: 'Tasks ended in this time range',
      about: 'Exact counts, by outcome.',
      queries: [rise(M.tasksFinished, { by: ['outcome'] })],
    }),
  ],
  [
    stack({
      title: 'Tool errors by tool',
      about:
        'Such as a command that exits with an error, or a copy with failed files. No alert counts these.',
      unit: 'ops',
      queries: [rate(M.tasksFinished, { by: ['tool'], where: { outcome: 'tool_error' } })],
    }),
    stack({
      title: 'Failures by tool',
      about: 'Tasks that threw, timed out or were interrupted.',
      unit: 'ops',
      queries: [rate(M.tasksFinished, { by: ['tool'], where: failed })],
    }),
  ],
  [
    stack({
      title: 'Tasks created',
      about:
        'By how their client follows them. A child is made by another task, and a run by its schedule.',
      unit: 'ops',
      queries: [rate(M.tasksCreated, { by: ['path'] })],
    }),
    stack({
      title: 'Tasks ended',
      about: 'Should keep up with those created.',
      unit: 'ops',
      queries: [rate(M.tasksFinished, { by: ['outcome'] })],
    }),
    stack({
      title: 'Jobs',
      about:
        'Delayed jobs wait for a retry or a start time; held ones are over a cap or a rate limit.',
      queries: [level(M.queueJobs, { by: ['state'] })],
    }),
  ],
  [
    graph({
      title: 'Task duration',
      about: 'From creation to the end, with every wait.',
      unit: 's',
      queries: [percentile(95, M.taskDuration, { by: ['tool'] })],
    }),
    stack({
      title: 'Attempts ended',
      about:
        'Many that died or were retried make tasks slow before any fails. Deploys and preemption hand tasks off.',
      unit: 'ops',
      queries: [rate(M.attempts, { by: ['outcome'] })],
    }),
    graph({
      title: 'Cancel to stop',
      about: 'A slow tool is not heeding its signal.',
      unit: 's',
      queries: [percentile(95, M.cancelToStop, { by: ['tool'] })],
    }),
  ],
  [
    stack({
      title: 'Requests',
      about: 'Polling with tasks/get is usually most of them.',
      unit: 'ops',
      queries: [rate(M.requestDuration, { by: ['method'] })],
    }),
    graph({
      title: 'Request duration',
      about: 'Calls, results and subscriptions may wait on purpose; tasks/get never does.',
      unit: 's',
      queries: [percentile(95, M.requestDuration, { by: ['method'] })],
    }),
    stack({
      title: 'Rejected',
      about: 'Each reason but invalid_arguments and idempotency_conflict names a limit or a scope.',
      unit: 'ops',
      queries: [rate(M.tasksRejected, { by: ['reason'] })],
    }),
  ],
  [
    graph({
      title: 'Open waits',
      about:
        'Tasks, by what they wait for. A parked task takes no slot, so more workers do not help.',
      queries: [level(M.tasksWaiting, { by: ['kind'] })],
    }),
    graph({
      title: 'Faults absorbed',
      about: 'All 0 in good health. Expired locks are workers that died or froze.',
      unit: 'ops',
      queries: [
        rate(M.repairs, { by: ['kind'] }),
        named(
          'cleanups',
          rate(M.cleanups, { by: ['outcome'], where: { outcome: 'retried|failed' } }),
        ),
        named('tasks retried by request', rate(M.tasksRetried)),
        named('abandoned attempts', rate(M.attemptsAbandoned)),
        named('dropped notifications', rate(M.notificationsDropped)),
      ],
    }),
    graph({
      title: 'Redis memory',
      about: 'New tasks are refused from 80% of the limit. A limit of 0 is none.',
      unit: 'bytes',
      queries: [named('used', level(M.redisMemory)), named('limit', level(M.redisMemoryLimit))],
    }),
  ],
  [
    stack({
      title: 'Webhook deliveries',
      about: 'An abandoned delivery has used up its retries; a rejected one got 410 or 413.',
      unit: 'ops',
      queries: [rate(M.webhookDeliveries, { by: ['outcome'] })],
    }),
    stack({
      title: 'Webhook failures',
      about: 'Why attempts failed. A blocked address counts as connection_refused.',
      unit: 'ops',
      queries: [rate(M.webhookFailures, { by: ['reason'] })],
    }),
    stack({
      title: 'Schedules',
      about: 'The last run of a failing one did not succeed. The operator page names them.',
      queries: [level(M.schedules, { by: ['state'] })],
    }),
  ],
]);

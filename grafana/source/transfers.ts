import type { Dashboard } from '@grafana/grafana-foundation-sdk/dashboard';
import { METRICS as M } from '../../src/process/metrics/definitions.js';
import { board, figure, graph, stack } from './panels.js';
import { level, named, percentile, rate, rise } from './promql.js';

const where = { tool: 'download|upload|copy_files' };
const space = [named('used', level(M.storeUsed)), named('free', level(M.storeFree))];

/** Are bytes moving, and is there room for them? */
export const transfers: Dashboard = board('transfers', 'transfers', [
  [
    figure({
      title: 'Transfers now',
      about: 'Jobs in the transfers pool.',
      queries: [level(M.queueJobs, { by: ['state'], where: { pool: 'transfers' } })],
    }),
    figure({
      title: 'Bytes moved in this time range',
      about: 'An estimate; bytes sent twice count twice.',
      unit: 'bytes',
      queries: [rise(M.transferBytes, { by: ['direction'] })],
    }),
    figure({
      title: 'File store',
      about: 'S3 has no figure for what is free.',
      unit: 'bytes',
      queries: space,
    }),
  ],
  [
    figure({
      title: 'Transfers ended in this time range',
      about: 'A tool error is a source or a destination that refused.',
      queries: [rise(M.tasksFinished, { by: ['outcome'], where })],
    }),
    figure({
      title: 'Files of sets in this time range',
      about:
        'A skipped file was at its destination already. A mirror deletes what the source lacks, or keeps it if it may not.',
      queries: [rise(M.transferFiles, { by: ['status'] })],
    }),
  ],
  [
    stack({
      title: 'Throughput',
      about: 'At 0 with active transfers, the other end has stalled.',
      unit: 'binBps',
      queries: [rate(M.transferBytes, { by: ['direction'] })],
    }),
    graph({
      title: 'Throughput by worker',
      about: "A flat top is a worker's network, disk or core: add workers, not slots.",
      unit: 'binBps',
      queries: [rate(M.transferBytes, { by: ['instance'] })],
    }),
    stack({
      title: 'Files a second',
      about: 'For a set of small files, this shows progress better than bytes do.',
      unit: 'ops',
      queries: [rate(M.transferFiles, { by: ['status'] })],
    }),
  ],
  [
    stack({
      title: 'Attempts ended',
      about:
        'A transfer that is postponed, handed off, preempted or whose worker died goes on from its checkpoint.',
      unit: 'ops',
      queries: [rate(M.attempts, { by: ['outcome'], where })],
    }),
    graph({
      title: 'Transfer duration',
      about: 'From creation to the end, with every wait.',
      unit: 's',
      queries: [50, 95].map((rank) => percentile(rank, M.taskDuration, { by: ['tool'], where })),
    }),
    stack({
      title: 'File store',
      about: 'Used includes what unfinished files have reserved.',
      unit: 'bytes',
      queries: space,
    }),
  ],
]);

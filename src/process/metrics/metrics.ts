import { withTimeout } from '../../base/timeout.js';
import { VERSION } from '../../base/version.js';
import type { Namespace } from '../../redis/namespace.js';
import type { Processes, ProcessInfo } from '../../redis/processes.js';
import type { ServerInfo } from '../../redis/server-info.js';
import { readStatistics } from '../../redis/statistics.js';
import type { Telemetry } from '../../task/telemetry.js';
import type { Registry } from '../../tool/registry.js';
import { METRICS } from './definitions.js';
import { Instruments } from './instruments.js';
import {
  DIRECTIONS,
  FILE_STATUSES,
  observeAttempts,
  observeEndings,
  observeRequests,
  observeTransfers,
} from './observed.js';
import {
  reportCounters,
  reportPools,
  reportSchedules,
  reportSpace,
  reportWaits,
} from './shared.js';

export interface Metrics {
  contentType: string;
  scrape(): Promise<string>;
}

export interface MetricsDeps {
  namespace: Namespace;
  processes: Processes;
  telemetry: Telemetry;
  tools: Registry;
  health: { info: ServerInfo | undefined };
  files: { space(): Promise<{ used: number; free?: number }> };
}

/** A frozen Redis or a hung disk must not outlast Prometheus's scrape timeout. */
const READ_TIMEOUT = 2000;

/** What a front end has seen itself, and the state of the whole deployment. */
export function frontEndMetrics(deps: MetricsDeps, methods: readonly string[]): Metrics {
  const { namespace, processes, telemetry, tools, health, files } = deps;
  const observed = new Instruments();
  observeEndings(observed, telemetry, tools);
  observeRequests(observed, telemetry, methods);
  return metricsOf(observed, async (read) => {
    const [statistics, space] = await Promise.all([
      orNothing(readStatistics(namespace, processes)),
      orNothing(files.space()),
    ]);
    reportProcess(read, 'front_end', statistics !== undefined);
    if (!statistics) return;
    reportCounters(read, statistics, tools);
    reportPools(read, statistics);
    reportWaits(read, statistics);
    reportSchedules(read, statistics);
    reportSpace(read, health.info, space);
  });
}

/** Asks nothing of Redis, so that a scrape costs it the same however many workers there are. */
export function workerMetrics(
  deps: MetricsDeps,
  pools: readonly string[],
  load: () => ProcessInfo['pools'],
): Metrics {
  const { telemetry, tools, health } = deps;
  const observed = new Instruments();
  observeEndings(observed, telemetry, tools);
  observeAttempts(observed, telemetry, tools, pools);
  const transferred = observeTransfers();
  return metricsOf(observed, (read) => {
    reportProcess(read, 'worker', health.info !== undefined);
    const bytes = read.counter(METRICS.transferBytes, { direction: DIRECTIONS });
    for (const direction of DIRECTIONS) bytes.inc({ direction }, transferred(direction));
    const files = read.counter(METRICS.transferFiles, { status: FILE_STATUSES });
    for (const status of FILE_STATUSES) files.inc({ status }, transferred(status));
    const slots = read.gauge(METRICS.workerSlots);
    const used = read.gauge(METRICS.workerSlotsUsed);
    const now = load();
    for (const pool of pools) {
      slots.set({ pool }, now[pool]?.slots ?? 0);
      used.set({ pool }, now[pool]?.used ?? 0);
    }
  });
}

/** Each scrape reads into instruments of its own, so that none shows a stale or half-set value. */
function metricsOf(
  observed: Instruments,
  fill: (read: Instruments) => Promise<void> | void,
): Metrics {
  return {
    contentType: Instruments.contentType,
    async scrape() {
      const read = new Instruments();
      await fill(read);
      return `${await read.text()}\n${await observed.text()}`;
    },
  };
}

function reportProcess(on: Instruments, role: 'front_end' | 'worker', redisUp: boolean): void {
  const { user, system } = process.cpuUsage();
  on.gauge(METRICS.redisUp).set(Number(redisUp));
  on.gauge(METRICS.buildInfo).set({ role, version: VERSION, node: process.versions.node }, 1);
  on.gauge(METRICS.processMemory).set(process.memoryUsage.rss());
  on.counter(METRICS.processCpu, {}).inc((user + system) / 1e6);
  on.counter(METRICS.eventLoopBusy, {}).inc(performance.eventLoopUtilization().active / 1000);
}

function orNothing<T>(reading: Promise<T>): Promise<T | undefined> {
  return withTimeout(READ_TIMEOUT, reading).catch(() => undefined);
}

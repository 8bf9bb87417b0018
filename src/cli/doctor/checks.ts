import { formatSize } from '../../base/quantity.js';
import { keysInUse, SAME_SECRET } from '../../process/deployment-check.js';
import type { ProbeReply } from '../../process/store-probe.js';
import type { ProcessInfo } from '../../redis/processes.js';
import {
  checkServer,
  fatal,
  type Finding,
  isNearlyFull,
  type ServerInfo,
  warning,
} from '../../redis/server-info.js';
import type { PoolStatus } from '../../redis/statistics.js';
import { configurationOf } from '../supervisor/configuration.js';

/** One thing that was looked at. `summary` says how it is, if there are no findings. */
export interface Check {
  name:
    | 'settings'
    | 'commands'
    | 'remotes'
    | 'oauth'
    | 'redis'
    | 'processes'
    | 'pools'
    | 'secrets'
    | 'store';
  summary: string;
  findings: Finding[];
}

export function checkRedis(info: ServerInfo, location: string, allowVolatile: boolean): Check {
  const findings = checkServer(info, allowVolatile);
  const used = formatSize(info.usedMemory ?? 0);
  const memory = info.maxMemory ? `${used} of ${formatSize(info.maxMemory)}` : used;
  if (isNearlyFull(info)) {
    findings.push(
      fatal(
        `Redis uses ${memory}, so new tasks are refused.`,
        'Raise its "maxmemory", or shorten the retention of tools with large results.',
      ),
    );
  }
  const facts = [
    info.appendOnly && 'append-only',
    info.replicas && counted(info.replicas, 'replica'),
    !info.appendOnly && !info.replicas && 'may be volatile',
    info.evictionPolicy ? 'no eviction' : 'may evict',
    `${memory} used`,
  ];
  const summary = `${info.version ?? 'an unknown version'} at ${location}: ${facts.filter(Boolean).join(', ')}`;
  return { name: 'redis', summary, findings };
}

export function checkProcesses(processes: readonly ProcessInfo[], namespace: string): Check {
  const frontEnds = processes.filter(({ role }) => role === 'front end').length;
  const workers = processes.length - frontEnds;
  const versions = [...new Set(processes.map(({ version }) => version))].toSorted();
  const findings: Finding[] = [];
  const where = `in the namespace "${namespace}"`;
  if (frontEnds === 0) {
    findings.push(
      fatal(`No front end is running ${where}.`, 'Run "longhaul serve", or correct --namespace.'),
    );
  }
  if (workers === 0)
    findings.push(fatal(`No worker is running ${where}.`, 'Run "longhaul worker".'));
  for (const info of processes) {
    if (!info.fault) continue;
    findings.push(fatal(`${nameOf(info)} is not ready: ${info.fault}`, 'See its log for the fix.'));
  }
  if (versions.length > 1) {
    findings.push(
      warning(`Several versions are running: ${versions.join(', ')}.`, 'Finish the deploy.'),
    );
  }
  const summary = `${counted(frontEnds, 'front end')} and ${counted(workers, 'worker')}, version ${versions.join(', ')}`;
  return { name: 'processes', summary, findings };
}

/** A pool needs a worker if a front end has a tool for it, or if work is left in it, unless it is paused. */
export function checkPools(pools: PoolStatus[], processes: readonly ProcessInfo[]): Check {
  const offered = processes.flatMap((info) =>
    info.role === 'front end' ? Object.keys(info.pools) : [],
  );
  const findings = pools.flatMap(({ pool, depth, workers, pausedAt }) => {
    if (pausedAt) {
      return warning(
        `The pool "${pool}" has been paused since ${new Date(pausedAt).toISOString()}, and has ${counted(depth.waiting, 'job')} waiting.`,
        `Run "longhaul pools resume ${pool}".`,
      );
    }
    const jobs = depth.waiting + depth.delayed + depth.held;
    if (workers > 0 || (jobs === 0 && !offered.includes(pool))) return [];
    const backlog = jobs > 0 ? `, which has ${counted(jobs, 'job')} to run` : '';
    return fatal(
      `No worker serves the pool "${pool}"${backlog}.`,
      configurationOf(pool)
        ? 'Start the host whose "longhaul stdio" made these tasks, or cancel them.'
        : `Run "longhaul worker --pool ${pool}", with the front ends' --tools.`,
    );
  });
  const served = pools
    .filter(({ workers }) => workers > 0)
    .map(
      ({ pool, workers, slots }) =>
        `${pool} (${counted(workers, 'worker')}, ${counted(slots, 'slot')})`,
    );
  return { name: 'pools', summary: served.join(', ') || 'none is in use', findings };
}

/** `own` is the keys of this command's secret, if it has one. */
export function checkSecrets(
  stored: string[],
  processes: readonly ProcessInfo[],
  own: string[] | undefined,
): Check {
  const inUse = keysInUse(stored, processes);
  const lackedBy = (ids: string[]): string => inUse.filter((id) => !ids.includes(id)).join(', ');
  const findings = processes.flatMap((info) => {
    const lacked = lackedBy(info.keyIds.split(','));
    return lacked
      ? fatal(`${nameOf(info)} lacks a secret that is in use (key ${lacked}).`, SAME_SECRET)
      : [];
  });
  const lacked = lackedBy(own ?? []);
  if (lacked && own) {
    findings.push(
      fatal(
        `The secret here is not one that the deployment can use: key ${lacked} is missing.`,
        SAME_SECRET,
      ),
    );
  } else if (lacked) {
    findings.push(
      warning(
        'There is no secret here to compare with the running processes.',
        "Set the deployment's LONGHAUL_SECRET or --data-dir.",
      ),
    );
  }
  const summary =
    inUse.length > 0
      ? `every process has the keys in use (${inUse.join(', ')})`
      : 'no key is in use';
  return { name: 'secrets', summary, findings };
}

export function checkStore(
  location: string,
  processes: readonly ProcessInfo[],
  replies: Map<string, ProbeReply>,
): Check {
  const findings = processes.flatMap((info) => {
    const reply = replies.get(info.id);
    const name = nameOf(info);
    if (!reply) {
      return warning(
        `${name} did not answer a test of its store.`,
        'See whether it is frozen or its store hangs, and run this again.',
      );
    }
    if (reply.problem) {
      return fatal(
        `${name} cannot write to its store (${reply.problem}).`,
        'Give its user the right to write there, or make room.',
      );
    }
    if (reply.sees) return [];
    return fatal(
      `${name} cannot read a file written to ${location}.`,
      'Give every process, and this command, the same --store: one volume and one user for all, or an S3 bucket.',
    );
  });
  const shared = processes.length > 0 ? ', and shared by every process' : '';
  return { name: 'store', summary: `${location} is writable${shared}`, findings };
}

function nameOf({ role, host, pid }: ProcessInfo): string {
  return `The ${role} on ${host} (pid ${pid})`;
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

import { messageOf, SetupError } from '../base/errors.js';
import type { Log } from '../base/log/logger.js';
import type { Keyring } from '../base/secret/keyring.js';
import { serverOf } from '../redis/connection.js';
import type { Maintenance } from '../redis/maintenance.js';
import type { Namespace } from '../redis/namespace.js';
import type { Processes, ProcessInfo } from '../redis/processes.js';
import { checkServer, fatal, type Finding, type ServerInfo } from '../redis/server-info.js';
import type { Settings } from '../settings/settings.js';

export const SAME_SECRET =
  'Give every process the same LONGHAUL_SECRET, and keep an old one in the list until its tasks and files have expired.';

export interface DeploymentCheckDeps {
  info: ServerInfo;
  settings: Settings;
  namespace: Namespace;
  maintenance: Maintenance;
  processes: Processes;
  keyring: Keyring;
  log: Log;
}

/** Stops a process from starting where it could lose tasks, or could not read them. */
export async function checkDeployment(deps: DeploymentCheckDeps): Promise<void> {
  const report = (findings: Finding[]): void => {
    const first = findings.find(({ severity }) => severity === 'fatal');
    if (first) throw new SetupError(first.problem, first.fix);
    for (const { problem, fix } of findings) deps.log.warn(`${problem} ${fix}`);
  };
  // In this order: a Redis that is too old cannot run the script that lists the processes.
  report(checkServer(deps.info, deps.settings.allowVolatileRedis));
  report(await checkWait(deps));
  report(await checkKeys(deps));
}

/** Some managed services and ACLs withhold `WAIT`, and every call would then fail. */
async function checkWait({ info, settings, namespace }: DeploymentCheckDeps): Promise<Finding[]> {
  if (!(settings.redisReplicas ?? info.replicas)) return [];
  return namespace.command(async (redis) => {
    try {
      await (await serverOf(redis, namespace.key(''))).wait(0, 1);
      return [];
    } catch (error) {
      if (!/^(NOPERM|ERR unknown command)/.test(messageOf(error))) throw error;
      return [
        fatal(
          'Redis refuses WAIT, so Longhaul cannot tell when a replica has a task.',
          'Allow that command. If a failover may lose tasks, pass --redis-replicas 0.',
        ),
      ];
    }
  });
}

/** The keys of what is stored, and those that running processes encrypt with. */
export function keysInUse(stored: string[], processes: readonly ProcessInfo[]): string[] {
  return [...new Set([...stored, ...processes.map(({ keyIds }) => keyIds.split(',')[0]!)])];
}

async function checkKeys({
  maintenance,
  processes,
  keyring,
}: Pick<DeploymentCheckDeps, 'maintenance' | 'processes' | 'keyring'>): Promise<Finding[]> {
  const [stored] = await Promise.all([maintenance.keysInUse(), processes.refresh()]);
  const lacking = keysInUse(stored, processes.running).filter((id) => !keyring.ids.includes(id));
  if (lacking.length === 0) return [];
  const problem = `This deployment uses a secret that this process lacks (key ${lacking.join(', ')}).`;
  return [fatal(problem, SAME_SECRET)];
}

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ignore, SetupError } from '../../base/errors.js';
import { createLog } from '../../base/log/logger.js';
import type { RedisAddress } from '../../base/net/redis-address.js';
import { generatedSecret } from '../../base/secret/generated.js';
import { Keyring } from '../../base/secret/keyring.js';
import { Faults } from '../../process/faults.js';
import { Health } from '../../process/health.js';
import { connect, type Connection } from '../../redis/connection.js';
import { Namespace } from '../../redis/namespace.js';
import { Pauses } from '../../redis/pauses.js';
import { Processes } from '../../redis/processes.js';
import { Queues } from '../../redis/queue/queues.js';
import type { ServerInfo } from '../../redis/server-info.js';
import { type PoolStatus, readStatistics } from '../../redis/statistics.js';
import { readUsage } from '../../redis/usage.js';
import type { Settings } from '../../settings/settings.js';
import { type UsageKey, type UsageRow, UsageSums } from '../../task/usage.js';
import { explain, type Explanation } from './explain.js';
import { locateRedis } from './locate.js';

/** A command's connection to a running deployment. It does not register as one of its processes. */
export class Deployment {
  readonly address: RedisAddress;
  readonly namespace: Namespace;
  readonly processes: Processes;
  readonly queues: Queues;
  readonly pauses: Pauses;

  constructor(private readonly settings: Settings) {
    this.address = locateRedis(settings);
    this.namespace = new Namespace(connect(this.address, 'fail'), settings.namespace, ignore);
    this.processes = new Processes(this.namespace, 0);
    this.queues = new Queues(this.namespace.connection, settings.namespace);
    this.pauses = new Pauses(this.namespace, this.processes, this.queues);
  }

  /** Waits for Redis, on the caller's `others` too. */
  reach(...others: Connection[]): Promise<ServerInfo> {
    const log = createLog('command', 'silent');
    const connections = [this.namespace.connection, ...others];
    const health = new Health(this.namespace, connections, { log, faults: new Faults(log) });
    return health.reach(this.address, this.settings.redisWait, new AbortController().signal);
  }

  async pools(): Promise<PoolStatus[]> {
    return (await readStatistics(this.namespace, this.processes)).pools;
  }

  async usage(since: number, by: UsageKey[]): Promise<UsageRow[]> {
    await this.processes.refresh();
    const sums = new UsageSums(by);
    for await (const { rows } of readUsage(this.namespace, since, this.processes.now()))
      sums.add(rows);
    return sums.rows;
  }

  async explain(id: string): Promise<Explanation> {
    const keyring = await keyringOf(this.settings);
    if (keyring) return explain(this.namespace, keyring, id);
    throw new SetupError(
      "Reading a task's failure needs the deployment's secret, and there is none here.",
      "Set the deployment's LONGHAUL_SECRET or --data-dir.",
    );
  }

  async close(): Promise<void> {
    await this.queues.close();
    this.namespace.connection.disconnect();
  }
}

/** Never generates a secret: a command should leave nothing behind that a later start would use. */
export async function keyringOf({ secret, dataDir }: Settings): Promise<Keyring | undefined> {
  if (!secret && !existsSync(join(dataDir, 'secret'))) return undefined;
  return new Keyring(secret ?? [await generatedSecret(dataDir)]);
}

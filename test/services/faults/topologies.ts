import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../support/ports.js';
import { temporaryDirectory } from '../../support/process.js';
import { launchRedis, startRedis, type TestRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

/** Several servers, of which `primary` holds the namespace and two are its replicas. */
export interface Topology extends AsyncDisposable {
  url: string;
  primary: TestRedis;
  replicas: TestRedis[];
  /** The primaries of a cluster that hold no task records. */
  others: TestRedis[];
}

/** How long a server is silent before its peers give it up. A loaded machine must not reach it. */
const DOWN_AFTER = 3000;

const startNode = (config = {}) =>
  startRedis({ tcp: true, config: { 'repl-diskless-sync-delay': '0', ...config } });
const several = <T>(length: number, make: () => Promise<T>) =>
  Promise.all(Array.from({ length }, make));
const closing = (nodes: TestRedis[]) => async () =>
  void (await Promise.all(nodes.map((node) => node.close())));

export async function startReplicated(): Promise<Topology> {
  const primary = await startNode();
  const replicas = await several(2, () => startNode({ replicaof: `127.0.0.1 ${primary.port}` }));
  await inStep(primary);
  const close = closing([primary, ...replicas]);
  return { url: primary.url, primary, replicas, others: [], [Symbol.asyncDispose]: close };
}

export async function startSentinel(): Promise<Topology> {
  const servers = await startReplicated();
  const sentinels = await several(3, async () => {
    const port = await freePort();
    const file = join(temporaryDirectory(), 'sentinel.conf');
    const config = [
      `port ${port}`,
      'bind 127.0.0.1',
      'requirepass watchword',
      `sentinel monitor tasks 127.0.0.1 ${servers.primary.port} 2`,
      `sentinel down-after-milliseconds tasks ${DOWN_AFTER}`,
      `sentinel failover-timeout tasks ${DOWN_AFTER}`,
    ];
    writeFileSync(file, config.join('\n'));
    return { port, process: await launchRedis([file, '--sentinel']) };
  });
  const knowsAll = (log: string) => log.match(/\+(slave|sentinel) /g)!.length >= 4;
  await until(() => sentinels.every(({ process }) => knowsAll(process.stdout)));
  const hosts = sentinels.map(({ port }) => `127.0.0.1:${port}`).join(',');
  return {
    ...servers,
    url: `redis+sentinel://${hosts}/tasks?sentinelPassword=watchword`,
    async [Symbol.asyncDispose]() {
      await Promise.all(sentinels.map(({ process }) => process.kill()));
      await servers[Symbol.asyncDispose]();
    },
  };
}

/** Three primaries: one for the records, one for the queue of the default pool, one for the rest. */
export async function startCluster(): Promise<Topology> {
  const buses = await several(5, freePort);
  const nodes = await Promise.all(
    buses.map((bus) =>
      startNode({
        'cluster-enabled': 'yes',
        // Or the second replica would leave for a primary that has none.
        'cluster-migration-barrier': '2',
        'cluster-port': String(bus),
        'cluster-node-timeout': String(DOWN_AFTER),
      }),
    ),
  );
  const [primary, queues, rest, ...replicas] = nodes as [
    TestRedis,
    TestRedis,
    TestRedis,
    ...TestRedis[],
  ];
  const cluster = (node: TestRedis, ...args: (string | number)[]): Promise<any> =>
    node.client.call('CLUSTER', ...args);

  const ours = [
    await cluster(primary, 'KEYSLOT', 'longhaul'),
    await cluster(primary, 'KEYSLOT', 'longhaul:default'),
  ];
  const slots = Array.from({ length: 16_384 }, (_, slot) => slot);
  await cluster(primary, 'ADDSLOTS', ours[0]);
  await cluster(queues, 'ADDSLOTS', ours[1]);
  await cluster(rest, 'ADDSLOTS', ...slots.filter((slot) => !ours.includes(slot)));
  for (const [index, node] of nodes.entries()) {
    await cluster(node, 'SET-CONFIG-EPOCH', index + 1);
  }
  for (const [index, node] of nodes.entries()) {
    for (const peer of nodes.slice(index + 1))
      await cluster(peer, 'MEET', '127.0.0.1', node.port, buses[index]!);
  }
  const id = await cluster(primary, 'MYID');
  for (const replica of replicas) await until(() => cluster(replica, 'REPLICATE', id));
  for (const node of nodes) {
    await until(async () => /cluster_state:ok/.test(await cluster(node, 'INFO')));
    await until(async () => (await cluster(node, 'REPLICAS', id)).length === 2);
  }
  await inStep(primary);
  const others = [queues, rest];
  const hosts = [primary, ...others].map(({ port }) => `127.0.0.1:${port}`).join(',');
  return {
    url: `redis+cluster://${hosts}`,
    primary,
    replicas,
    others,
    [Symbol.asyncDispose]: closing(nodes),
  };
}

export function promoted({ replicas }: Topology): Promise<TestRedis> {
  return until(async () => {
    for (const replica of replicas)
      if ((await replica.client.role())[0] === 'master') return replica;
  }, 'a replica to be promoted');
}

function inStep(primary: TestRedis) {
  return until(
    async () => (await primary.client.info('replication')).match(/state=online/g)!.length === 2,
  );
}

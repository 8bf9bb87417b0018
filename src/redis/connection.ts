import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { ignore } from '../base/errors.js';
import type { RedisAddress } from '../base/net/redis-address.js';

export type Connection = Redis | Cluster;

/**
 * What a connection does while Redis is away. With `fail`, a client is told at once. With `wait`,
 * commands are held and sent again, so that a worker loses no result. Every script that a worker
 * runs must therefore be safe to repeat.
 */
export type OfflineMode = 'fail' | 'wait';

const COMMAND_TIMEOUT = 3000;
/** A server that vanishes without a word is left after this long, and not at TCP's own limit. */
const SOCKET_TIMEOUT = 10_000;

/** Reconnects for ever, and often: a worker has only one lock duration to take its tasks back. */
function retryDelay(attempt: number): number {
  return Math.min(attempt * 50, 250);
}

export function connect(address: RedisAddress, offline: OfflineMode): Connection {
  const waits = offline === 'wait';
  const options: RedisOptions = {
    username: address.username,
    password: address.password,
    tls: tlsOptions(address),
    connectTimeout: COMMAND_TIMEOUT,
    disconnectTimeout: 200,
    keepAlive: 5000,
    socketTimeout: SOCKET_TIMEOUT,
    commandTimeout: waits ? undefined : COMMAND_TIMEOUT,
    maxRetriesPerRequest: waits ? null : 0,
    autoResendUnfulfilledCommands: waits,
    // After a failover, the old primary is a replica that accepts connections but no writes.
    reconnectOnError: ({ message }) => message.startsWith('READONLY') && (waits ? 2 : 1),
  };
  const connection =
    address.kind === 'cluster'
      ? new Cluster(address.nodes, {
          redisOptions: options,
          enableOfflineQueue: waits,
          clusterRetryStrategy: retryDelay,
          slotsRefreshInterval: 5000,
          // By default a name is replaced by its address, which no certificate is made out to.
          dnsLookup: (name, found) => found(null, name),
        })
      : new Redis({
          ...options,
          ...locate(address),
          db: address.db,
          enableOfflineQueue: waits,
          retryStrategy: retryDelay,
        });
  if (connection instanceof Redis) corkWrites(connection);
  // Outages are reported once, by the health check, and not by each connection's every retry.
  return connection.on('error', ignore);
}

/**
 * Has the commands of one turn of the event loop leave in one system call, BullMQ's too. Without it a
 * front end answers 15% fewer polls, and Redis spends four times as long on each.
 */
function corkWrites(redis: Redis): void {
  const send = redis.sendCommand.bind(redis);
  redis.sendCommand = (command, pipeline) => {
    const stream = redis.stream as Redis['stream'] | undefined;
    if (stream?.writableCorked === 0) {
      stream.cork();
      setImmediate(() => stream.uncork());
    }
    return send(command, pipeline);
  };
}

/**
 * A connection to subscribe on. Every node of a cluster hears every message, so it goes to one of
 * them at a time: the cluster client would replace a lost subscription without saying so.
 */
export function connectToListen(address: RedisAddress): Connection {
  if (address.kind !== 'cluster') return connect(address, 'fail');
  const { nodes } = address;
  const connection = connect({ ...address, kind: 'single' }, 'fail');
  let losses = 0;
  return connection.on('close', () => {
    Object.assign(connection.options, nodes[++losses % nodes.length]);
  });
}

function tlsOptions(address: RedisAddress): ConnectionOptions | undefined {
  if (!address.tls || address.kind === 'socket') return undefined;
  const names = address.nodes.map(({ host }) => host).filter((host) => !isIP(host));
  return {
    servername: soleNameOf(address),
    // Clusters and sentinels announce servers by IP address, which certificates seldom list.
    checkServerIdentity(host, certificate) {
      const mismatch = checkServerIdentity(host, certificate);
      const hasOurName = (): boolean =>
        names.some((name) => !checkServerIdentity(name, certificate));
      return mismatch && isIP(host) && hasOurName() ? undefined : mismatch;
    },
  };
}

/** Hosted servers often share an address, and are told apart by the name in the TLS handshake. */
function soleNameOf(address: RedisAddress): string | undefined {
  if (address.kind !== 'single' || address.nodes.length > 1) return undefined;
  return address.nodes.find(({ host }) => !isIP(host))?.host;
}

function locate(address: RedisAddress): RedisOptions {
  if (address.kind === 'socket') return { path: address.path };
  if (address.kind !== 'sentinel') return { ...address.nodes[0] };
  return {
    sentinels: address.nodes,
    name: address.master,
    sentinelPassword: address.sentinelPassword,
    sentinelRetryStrategy: retryDelay,
    sentinelCommandTimeout: COMMAND_TIMEOUT,
    sentinelTLS: address.tls ? {} : undefined,
    enableTLSForSentinelMode: address.tls,
    failoverDetector: true,
  };
}

/** The server that holds `key`, for commands that name no key, such as `INFO` and `WAIT`. */
export async function serverOf(connection: Connection, key: string): Promise<Redis> {
  if (!(connection instanceof Cluster)) return connection;
  const primary = connection.slots[await connection.cluster('KEYSLOT', key)]?.[0];
  const server = connection
    .nodes('master')
    .find(({ options }) => `${options.host}:${options.port}` === primary);
  if (!server) throw new Error('The cluster has no primary for this namespace.');
  return server;
}

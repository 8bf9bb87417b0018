import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf, SetupError } from '../base/errors.js';
import type { Log } from '../base/log/logger.js';
import { describeAddress, type RedisAddress } from '../base/net/redis-address.js';
import type { Connection } from '../redis/connection.js';
import { isReply, RedisFault } from '../redis/fault.js';
import type { Namespace } from '../redis/namespace.js';
import { isNearlyFull, readServerInfo, type ServerInfo } from '../redis/server-info.js';
import type { Faults } from './faults.js';

const BAD_CREDENTIALS = /^(NOAUTH|WRONGPASS|NOPERM|ERR.*(AUTH|password))/;

/** What a process knows of its Redis. */
export class Health {
  /** As of the last check that Redis answered. */
  hasReplica = false;
  #info?: ServerInfo;
  #lastError?: unknown;

  constructor(
    private readonly namespace: Namespace,
    private readonly connections: Connection[],
    private readonly deps: { log: Log; faults: Faults },
  ) {
    for (const connection of connections) {
      for (const event of ['error', 'node error']) {
        connection.on(event, (error: unknown) => this.#note(error));
      }
    }
  }

  /** As of the last check; `undefined` while Redis is away. */
  get info(): ServerInfo | undefined {
    return this.#connected() ? this.#info : undefined;
  }

  get nearlyFull(): boolean {
    return this.#info !== undefined && isNearlyFull(this.#info);
  }

  /** Logs each outage once. */
  async check(): Promise<void> {
    const { log, faults } = this.deps;
    const wasUp = this.#info !== undefined;
    try {
      this.#info = await this.#read();
    } catch (error) {
      if (error instanceof RedisFault) return faults.report(error, 'health check');
      this.#info = undefined;
      const err = this.#lastError ?? error;
      if (wasUp) log.error({ err }, 'Redis is unavailable; waiting for it');
      return;
    }
    this.#lastError = undefined;
    if (!wasUp) log.info('Redis is back');
    faults.age();
  }

  /** Waits for Redis to answer for the first time. */
  async reach(address: RedisAddress, timeoutMs: number, signal: AbortSignal): Promise<ServerInfo> {
    const place = describeAddress(address);
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      if (this.#connected()) {
        this.#info = await this.#read().catch((error: Error) => {
          if (error instanceof RedisFault) throw error;
          this.#note(error.cause);
          return undefined;
        });
        if (this.#info) return this.#info;
      }
      const why = this.#lastError ? messageOf(this.#lastError) : 'no answer';
      if (BAD_CREDENTIALS.test(why)) {
        throw new SetupError(
          `Redis at ${place} refused the login (${why}).`,
          'Correct the user and password in REDIS_URL.',
        );
      }
      if (performance.now() > deadline) {
        throw new SetupError(
          `Cannot reach Redis at ${place} (${why}).`,
          'Start it, or correct REDIS_URL.',
        );
      }
      await sleep(10, undefined, { signal });
    }
  }

  async #read(): Promise<ServerInfo> {
    const info = await readServerInfo(this.namespace);
    this.hasReplica = !!info.replicas;
    return info;
  }

  /** A cluster client follows a node's error, such as a bad certificate, with vague ones. */
  #note(error: unknown): void {
    if (!this.#lastError || codeOf(error) || isReply(error)) this.#lastError = error;
  }

  #connected(): boolean {
    return this.connections.every(({ status }) => status === 'ready');
  }
}

import { hostname } from 'node:os';
import { newId } from '../base/id.js';
import { listOf, type LuaList, type Namespace } from './namespace.js';

/** A running process, as it describes itself. */
export interface ProcessInfo {
  id: string;
  role: 'front end' | 'worker';
  host: string;
  pid: number;
  version: string;
  /** The format that it stores. */
  format: number;
  /** Its keys, joined by commas; the first one writes. */
  keyIds: string;
  /** The `host:port` of its admin port, if it listens on one. */
  admin?: string;
  /** What Redis is refusing it, if anything. */
  fault?: string;
  /** For a front end, the pools of its tools, without slots. A stopping worker has none either. */
  pools: Record<string, { slots: number; used: number }>;
}

/** It says where the process runs, so a task's attempts still say that once their worker has gone. */
export function newProcessId(): string {
  return [hostname(), process.pid, newId().slice(0, 12)].join('/');
}

/** `undefined` for an id in the history of a task of 0.1, which is only random. */
export function placeOf(processId: string): Pick<ProcessInfo, 'host' | 'pid'> | undefined {
  const [host = '', pid] = processId.split('/');
  return pid ? { host, pid: Number(pid) } : undefined;
}

/** Who is running in this namespace, and what time it is there. */
export class Processes {
  /** What delayed tasks need of a worker, as of a worker's last `announce`: see `unmet_need`. */
  needs: string[] = [];
  /** The pools that are paused, as of the reconciler's last pass. */
  paused: string[] = [];
  #running: ProcessInfo[] = [];
  #readAt = -Infinity;
  #reading?: Promise<void>;
  #clockOffset = Date.now() - performance.now();

  /** A process that stays silent for `lifetime` drops out. */
  constructor(
    private readonly namespace: Namespace,
    private readonly lifetime: number,
  ) {}

  /** Redis's time, which is the only time that Longhaul goes by. */
  now(): number {
    return Math.round(performance.now() + this.#clockOffset);
  }

  /** As of the last read. */
  get running(): readonly ProcessInfo[] {
    return this.#running;
  }

  serves(pool: string): boolean {
    return this.#running.some(({ role, pools }) => role === 'worker' && pools[pool]?.slots);
  }

  /** Reads the list again, unless what is known is younger than `maxAge`. */
  async refresh(maxAge = 0): Promise<void> {
    if (performance.now() - this.#readAt < maxAge) return;
    this.#reading ??= this.#exchange(undefined, true).finally(() => (this.#reading = undefined));
    await this.#reading;
  }

  /** Only front ends read the list as they renew: they tell clients of pools without workers. */
  announce(info: ProcessInfo): Promise<void> {
    return this.#exchange(info, info.role === 'front end');
  }

  async leave(id: string): Promise<void> {
    await this.namespace.command((redis) => redis.hdel(this.namespace.key('roster'), id));
  }

  async #exchange(info: ProcessInfo | undefined, list: boolean): Promise<void> {
    type Reply = { now: number; processes?: LuaList<ProcessInfo>; needs?: LuaList<string> };
    const reply = await this.namespace.run<Reply>('announce', {
      process: info,
      list,
      lifetime: this.lifetime,
    });
    this.#clockOffset = reply.now - performance.now();
    if (reply.needs) this.needs = listOf(reply.needs);
    if (!list) return;
    this.#running = listOf(reply.processes);
    this.#readAt = performance.now();
  }
}

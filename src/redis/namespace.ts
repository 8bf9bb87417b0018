import { Unavailable } from '../base/errors.js';
import { retry } from '../base/retry.js';
import type { TelemetryMap } from '../task/telemetry.js';
import { Batcher } from './batcher.js';
import { type Connection, serverOf } from './connection.js';
import { faultOf, isReply, RedisFault } from './fault.js';
import { Replication } from './replication.js';
import { assemble } from './scripts.js';

/** The job that a queued task should have. */
export interface Job {
  taskId: string;
  generation: number;
  tool: string;
  pool: string;
  priority: number;
}

/** What a script asks its caller to do once it has committed. */
export type Effect =
  | ({ kind: 'enqueue' | 'dequeue' } & Job)
  | { kind: 'reconcile'; delay: number }
  | ({ kind: 'paused' | 'resumed' } & TelemetryMap['paused'][0])
  | ({ kind: 'inspected' } & TelemetryMap['inspected'][0])
  | ({ kind: 'created' } & TelemetryMap['created'][0])
  | ({ kind: 'ended' } & TelemetryMap['ended'][0])
  | ({ kind: 'cleanupFailed' } & TelemetryMap['cleanupFailed'][0]);

/** An array from a script. Lua writes an empty one as `{}`. */
export type LuaList<T> = T[] | Record<string, never>;

export function listOf<T>(list: LuaList<T> | undefined): T[] {
  return Array.isArray(list) ? list : [];
}

/** Redis did not answer. If the command had been sent, it may have been carried out. */
export class RedisUnavailable extends Unavailable {
  override readonly outage = 'redis_unavailable';

  constructor(
    readonly sent: boolean,
    cause: unknown,
  ) {
    super('Redis is unavailable.', 'Try again shortly.', { cause });
  }
}

/** A call's JSON, and its payload: see `run_batch` in lua/shared/base.lua. */
type Call = [json: string, payload: string];
/** A reply's JSON, and its fields. */
type RawReply = [json: string, fields: string[] | null];
type ScriptCommand = (prefix: string, ...calls: string[]) => Promise<RawReply[number][]>;
type Sender = (call: Call) => Promise<RawReply>;

interface ScriptReply<Reply> {
  reply: Reply;
  effects?: Effect[];
  failure?: string;
}

/**
 * The three scripts that every task needs. Others overtake a batch that is still open, which is
 * safe: whatever depends on one of these waits for its reply.
 */
const BATCHED = new Set(['create', 'claim', 'finish']);

/** One namespace of one Redis: its keys and its scripts. */
export class Namespace {
  /** While this is set, every command fails as it would in an outage. */
  withheld = false;
  readonly #prefix: string;
  readonly #senders = new Map<string, Sender>();
  #replication?: Replication;

  /** `onDenied` hears of each command that the ACL refuses, whatever its sender does next. */
  constructor(
    readonly connection: Connection,
    readonly name: string,
    private readonly onEffect: (effect: Effect) => void,
    private readonly onDenied?: (fault: RedisFault) => void,
    /** The bytes that an owner may have in Redis, if there is a limit. */
    readonly quotaOf: (owner: string) => number | undefined = () => undefined,
    private readonly hasReplica: () => boolean = () => false,
  ) {
    this.#prefix = `{${name}}:`;
  }

  /** The same name as `key()` gives in a script. Pub/sub channels are named this way too. */
  key(name: string, suffix?: string): string {
    return suffix === undefined ? this.#prefix + name : `${this.#prefix}${name}:${suffix}`;
  }

  /** Runs `lua/<script>.lua` and applies its effects. `args` must hold no `null`. */
  run<Reply>(script: string, args: object, payload?: string): Promise<Reply> {
    return this.runThen(script, args, payload, (reply: Reply) => reply);
  }

  /** The same, but it awaits `use` before it applies the effects, which it does even if that throws. */
  async runThen<Reply, Result>(
    script: string,
    args: object,
    payload: string | undefined,
    use: (reply: Reply, fields: Map<string, string>) => Result | Promise<Result>,
  ): Promise<Result> {
    const [json, list] = await this.#senderOf(script)([JSON.stringify(args), payload ?? '']);
    const { reply, effects = [], failure } = JSON.parse(json) as ScriptReply<Reply>;
    const fields = new Map<string, string>();
    for (let at = 0; list && at < list.length; at += 2) fields.set(list[at]!, list[at + 1]!);
    try {
      if (failure) throw new RedisFault(failure, script);
      return await use(reply, fields);
    } finally {
      for (const effect of effects) this.onEffect(effect);
    }
  }

  /** As `run`, but it tries until Redis answers or the process closes its connection. */
  runWithRetry<Reply>(script: string, args: object, payload?: string): Promise<Reply> {
    return this.untilAnswered(() => this.run<Reply>(script, args, payload));
  }

  untilAnswered<T>(work: () => Promise<T>): Promise<T> {
    return retry(work, {
      when: (error) => error instanceof RedisUnavailable && this.connection.status !== 'end',
      ref: false,
    });
  }

  /** Sends plain commands. An outage becomes `RedisUnavailable`; any other error `RedisFault`. */
  async command<T>(send: (redis: Connection) => Promise<T>): Promise<T> {
    if (this.withheld) throw new RedisUnavailable(false, new Error('The process is starting.'));
    const connected = this.connection.status === 'ready';
    try {
      return await send(this.connection);
    } catch (error) {
      this.#noteDenial(error);
      throw faultOf(error) ?? new RedisUnavailable(connected && !isReply(error), error);
    }
  }

  /** Whether a write must wait. Without a number of `replicas`, it does while Redis has one. */
  needsReplicas(replicas: number | undefined): boolean {
    return replicas === undefined ? this.hasReplica() : replicas > 0;
  }

  /** Whether the replicas that are needed have, within a short wait, all that has been written. */
  async replicated(replicas: number | undefined): Promise<boolean> {
    if (!this.needsReplicas(replicas)) return true;
    try {
      const server = await serverOf(this.connection, this.#prefix);
      if (this.#replication?.server !== server) {
        this.#replication = new Replication(server, this.key('replicated'), replicas ?? 1);
      }
      return await this.#replication.caughtUp(() => this.needsReplicas(replicas));
    } catch (error) {
      this.#noteDenial(error);
      // A failover ends a wait with one of several errors, and they all mean "not known".
      return false;
    }
  }

  #noteDenial(error: unknown): void {
    const fault = faultOf(error);
    if (fault?.code === 'NOPERM') this.onDenied?.(fault);
  }

  #senderOf(script: string): Sender {
    let sender = this.#senders.get(script);
    if (!sender) this.#senders.set(script, (sender = this.#define(script)));
    return sender;
  }

  #define(script: string): Sender {
    const name = `longhaul-${script}`;
    const commands = this.connection as unknown as Record<string, ScriptCommand | undefined>;
    if (!commands[name]) {
      this.connection.defineCommand(name, { numberOfKeys: 1, lua: assemble(script) });
    }
    const send = async (calls: Call[]): Promise<RawReply[]> => {
      const replies = await this.command(() => commands[name]!(this.#prefix, ...calls.flat()));
      return calls.map((_call, at) => replies.slice(2 * at, 2 * at + 2) as RawReply);
    };
    if (!BATCHED.has(script)) return async (call) => (await send([call]))[0]!;
    const batcher = new Batcher(send);
    return (call) => batcher.add(call, call[0].length + call[1].length);
  }
}

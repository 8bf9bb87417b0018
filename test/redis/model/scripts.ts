import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Redis } from 'ioredis';
import { Keyring } from '../../../src/base/secret/keyring.js';
import { Attempts } from '../../../src/redis/attempts.js';
import { Maintenance } from '../../../src/redis/maintenance.js';
import { type Job, Namespace } from '../../../src/redis/namespace.js';
import { ScheduleRecords } from '../../../src/redis/schedules.js';
import { assemble } from '../../../src/redis/scripts.js';
import { TaskRecords } from '../../../src/redis/tasks.js';
import { type Keyspace, readKeyspace } from '../../support/keyspace.js';
import { ROOT } from '../../support/programs.js';

export const PREFIX = '{model}:';
const keyring = new Keyring(['a-secret-for-the-model']);

/** Loads the real scripts with one change: they read the time from a key, which `Scripts` sets. */
export function loadScripts(redis: Redis) {
  for (const file of readdirSync(join(ROOT, 'src/redis/lua')).filter((name) =>
    name.endsWith('.lua'),
  )) {
    const script = file.replace('.lua', '');
    const lua = assemble(script).replace("call('TIME')", "call('HMGET', 'clock', 's', 'us')");
    redis.defineCommand(`longhaul-${script}`, { numberOfKeys: 1, lua });
  }
}

/** The stores on an empty Redis, with no queue, no processes and a clock that stands still. */
export class Scripts {
  readonly tasks: TaskRecords;
  readonly attempts: Attempts;
  readonly maintenance: Maintenance;
  readonly schedules: ScheduleRecords;
  /** Every job that a script has asked for, however stale. */
  readonly jobs: Job[] = [];
  /** The id of a task each time that it is said to have ended. */
  readonly ended: string[] = [];
  /** The ids of each task's children, in the order in which they were made. */
  readonly children = new Map<string, string[]>();
  /** How soon a script last asked for a pass of the reconciler. */
  passIn?: number;
  /** Far ahead, so that Redis itself expires nothing. */
  now = Date.UTC(2200, 0);

  private constructor(private readonly redis: Redis) {
    const namespace = new Namespace(redis, 'model', (effect) => {
      if (effect.kind === 'enqueue') this.jobs.push(effect);
      if (effect.kind === 'created' && effect.parent)
        this.children.set(effect.parent, [
          ...(this.children.get(effect.parent) ?? []),
          effect.taskId,
        ]);
      if (effect.kind === 'reconcile') this.passIn = effect.delay;
      if (effect.kind === 'ended') this.ended.push(effect.taskId);
    });
    this.tasks = new TaskRecords(namespace, keyring);
    this.attempts = new Attempts(namespace, keyring);
    this.maintenance = new Maintenance(namespace);
    this.schedules = new ScheduleRecords(namespace, keyring);
  }

  static async on(redis: Redis) {
    await redis.flushall();
    const scripts = new Scripts(redis);
    await scripts.wait(0);
    return scripts;
  }

  read(): Promise<Keyspace> {
    return readKeyspace(this.redis, `${PREFIX}*`);
  }

  async advance(ms: number) {
    this.now += ms;
    await this.redis.hset('clock', {
      s: Math.floor(this.now / 1000),
      us: (this.now % 1000) * 1000,
    });
  }

  /** Moves the clock on, and expires keys as Redis would. */
  async wait(ms: number) {
    await this.advance(ms);
    for (const [key, { expiresAt = Infinity }] of Object.entries(await this.read())) {
      if (expiresAt < this.now) await this.redis.del(key);
    }
  }
}

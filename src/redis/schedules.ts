import type { JsonObject } from '../base/json.js';
import type { Keyring, Sealed } from '../base/secret/keyring.js';
import type { Firing, Run, ScheduleRecord, Times } from '../task/schedule.js';
import { listOf, type LuaList, type Namespace } from './namespace.js';
import type { TaskCaller } from './sealing.js';

/** What is sealed of a schedule: the call that each of its runs makes. */
export interface ScheduledCall extends TaskCaller {
  arguments: JsonObject;
}

export interface ScheduleFilter {
  /** By default, those of every owner and project. */
  owner?: string;
  state?: 'paused' | 'failing';
  /** The `next` of the page before. */
  after?: string;
  size?: number;
}

export interface Due {
  schedule: ScheduleRecord;
  /** Its last task is still live. */
  running: boolean;
}

type Put =
  | { schedule: ScheduleRecord }
  | { refused: 'max_schedules_per_owner' | 'max_redis_bytes_per_owner' };

const PAGE = 100;
/** If a front end dies while it fires a schedule, another fires it this much later. */
const LEASE = 2000;

/** Schedules in Redis: see lua/shared/schedule.lua. `project` is as in `ScheduleRecord`. */
export class ScheduleRecords {
  constructor(
    private readonly namespace: Namespace,
    private readonly keyring: Keyring,
    readonly project = '',
  ) {}

  /** The length keeps one owner's ids from being the start of another's. */
  idOf(owner: string, name: string): string {
    return `${this.project}/${owner.length}:${owner}/${name}`;
  }

  async put(
    fields: Times & Pick<ScheduleRecord, 'owner' | 'tool' | 'next'>,
    call: ScheduledCall,
    max: number,
  ): Promise<Put> {
    const { namespace, project, keyring } = this;
    const { owner, name } = fields;
    const schedule = { ...fields, id: this.idOf(owner, name), project, keyId: keyring.currentId };
    const args = { schedule, max, ofOwner: this.idOf(owner, ''), quota: namespace.quotaOf(owner) };
    const reply = await namespace.run<Put>('schedule-put', args, this.#seal(schedule.id, call));
    return 'schedule' in reply ? { schedule: fromLua(reply.schedule) } : reply;
  }

  /** Throws `Unavailable` if its key is lacking. */
  async read(id: string): Promise<{ schedule: ScheduleRecord; call: ScheduledCall } | undefined> {
    const [schedule, input] = await this.#stored(id);
    return schedule && { schedule, call: this.keyring.open(input, `schedule ${id}`) };
  }

  /** By owner, and then by name. */
  async page({
    owner,
    state,
    after,
    size = PAGE,
  }: ScheduleFilter): Promise<{ schedules: ScheduleRecord[]; next?: string }> {
    const { namespace } = this;
    const prefix = owner === undefined ? '' : this.idOf(owner, '');
    const from = `(${after?.startsWith(prefix) ? after : prefix}`;
    return namespace.command(async (redis) => {
      const set = namespace.key('schedules', state);
      const ids = await redis.zrangebylex(set, from, `(${prefix}~`, 'LIMIT', 0, size + 1);
      const found = await Promise.all(
        ids.slice(0, size).map((id) => redis.hget(namespace.key('schedule', id), 'record')),
      );
      const next = ids.length > size ? ids[size - 1] : undefined;
      return { schedules: found.flatMap((json, at) => parse(json, ids[at]!) ?? []), next };
    });
  }

  /** Those whose tool is not among `tools` are left to other front ends for `toolWait`. */
  async lease(
    tools: string[],
    toolWait: number,
  ): Promise<{ due: Due[]; now: number; more: boolean }> {
    const args = {
      project: this.project,
      tools: Object.fromEntries(tools.map((name) => [name, true])),
      toolWait,
      lease: LEASE,
      batch: PAGE,
    };
    const reply = await this.namespace.run<{ due: LuaList<Due>; now: number; more: boolean }>(
      'schedule-lease',
      args,
    );
    return { ...reply, due: listOf(reply.due) };
  }

  /** Records a due time that makes no task. */
  async recordRun(firing: Firing, ending: Pick<Run, 'outcome' | 'error'>): Promise<boolean> {
    return Boolean(await this.#change('run', { ...firing, run: { ...firing.run, ...ending } }));
  }

  pause(id: string): Promise<ScheduleRecord | undefined> {
    return this.#change('pause', { id });
  }

  resume({ id, version }: ScheduleRecord, next: number): Promise<ScheduleRecord | undefined> {
    return this.#change('resume', { id, version, next });
  }

  remove(id: string): Promise<ScheduleRecord | undefined> {
    return this.#change('remove', { id });
  }

  /** Seals every schedule that can be opened with the current key, so that the old secret can go. */
  async reseal(): Promise<void> {
    const { ids, currentId: keyId } = this.keyring;
    for (let after: string | undefined = ''; ids.length > 1 && after !== undefined;) {
      const { schedules, next } = await this.page({ after });
      for (const { id } of schedules.filter((one) => one.keyId !== keyId)) {
        // Again, if it has been fired or put meanwhile.
        for (;;) {
          const [schedule, input] = await this.#stored(id);
          const call = this.keyring.tryOpen<ScheduledCall>(input, `schedule ${id}`);
          if (!schedule || !call) break;
          const args = { id, version: schedule.version, keyId };
          if (await this.#change('reseal', args, this.#seal(id, call))) break;
        }
      }
      after = next;
    }
  }

  async #stored(id: string): Promise<[ScheduleRecord | undefined, Sealed]> {
    const key = this.namespace.key('schedule', id);
    const [json, input] = await this.namespace.command((redis) =>
      redis.hmget(key, 'record', 'input'),
    );
    return [parse(json, id), input ?? ''];
  }

  #seal(id: string, call: ScheduledCall): Sealed {
    return this.keyring.seal(call, `schedule ${id}`);
  }

  async #change(
    change: string,
    args: object,
    payload?: string,
  ): Promise<ScheduleRecord | undefined> {
    const schedule = await this.namespace.run<ScheduleRecord | undefined>(
      'schedule-change',
      { change, ...args },
      payload,
    );
    return schedule && fromLua(schedule);
  }
}

/** A corrupt one counts as missing, as it does for `load_schedule` in Lua. */
function parse(json: string | null | undefined, id: string): ScheduleRecord | undefined {
  try {
    const schedule = JSON.parse(json ?? '') as ScheduleRecord;
    return schedule.id === id ? fromLua(schedule) : undefined;
  } catch {
    return undefined;
  }
}

function fromLua(schedule: ScheduleRecord): ScheduleRecord {
  return { ...schedule, runs: listOf(schedule.runs) };
}

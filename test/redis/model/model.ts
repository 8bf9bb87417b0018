import { deepStrictEqual, equal, ok } from 'node:assert';
import { newId } from '../../../src/base/id.js';
import type { Claim } from '../../../src/redis/claim.js';
import type { Job } from '../../../src/redis/namespace.js';
import type { Creation } from '../../../src/redis/tasks.js';
import type { Ending } from '../../../src/task/attempt.js';
import type { TaskRecord } from '../../../src/task/record.js';
import { type Outcome, type State, TRANSITIONS } from '../../../src/task/states.js';
import { MAX_CLEANUP_ATTEMPTS, MAX_DEATHS } from '../../../src/task/timing.js';
import type { Keyspace } from '../../support/keyspace.js';
import { checkIndexes, recordsOf } from './indexes.js';
import { PREFIX, type Scripts } from './scripts.js';
import { checkUsage } from './usage.js';
import { StoredWaits } from '../../../src/redis/waits.js';
import { WAITS, type WaitKey } from './waits.js';

export const LOCK = 10_000;
const MAX_LIVE_PER_OWNER = 5;
const RUNNING_PER_OWNER = 2;
const RATE = { max: 2, per: LOCK };
const INPUT = { arguments: {}, askable: [] };

export interface Kind {
  owner: string;
  pool: string;
  /** The tool `capped` runs one task at a time, `paced` has a rate limit, and `both` has both. */
  tool: 'free' | 'capped' | 'paced' | 'both';
  resumable: boolean;
  cleanup: boolean;
  timeout: number;
  retention: number;
  keepFailed?: true;
}

const isCapped = (tool: string) => tool === 'capped' || tool === 'both';
const isPaced = (tool: string) => tool === 'paced' || tool === 'both';

/** What the design says of a task, worked out from the operations alone. */
interface Expected extends Kind {
  id: string;
  startAt: number;
  deadline: number;
  /** `waiting` stands for queued, held and delayed alike. */
  state: 'waiting' | 'running' | 'parked' | 'done';
  outcome?: Outcome;
  attempt: number;
  deaths: number;
  failedCleanups: number;
  /** `seen` is how many resolved waits its attempt knows of. */
  lock?: { claim: Claim; until: number; capped: boolean; seen: number };
  waits: Map<WaitKey, ExpectedWait>;
  resolved: number;
  children: Expected[];
  parent?: { task: Expected; wait: ExpectedWait; index: number };
  /** What a retry may take over: whether it has a step, and which items of its map succeeded. */
  work: { step: boolean; items: Set<number> };
  retriedAs?: string;
}

interface ExpectedWait {
  due?: number;
  /** Set once it is resolved. */
  order?: number;
  posted?: boolean;
  /** For a map: the kind of its children, and those that have been made or were kept. */
  kind?: Kind;
  items: Pick<Expected, 'outcome'>[];
}

/** Does each operation to the real scripts and to a plain model of the design, and compares them. */
export class Model {
  readonly tasks: Expected[] = [];
  /** Every claim that was ever granted, however stale. */
  readonly claims: Claim[] = [];
  /** The moves that have been seen, as `from to`. */
  readonly moves = new Set<string>();
  /** Why tasks have been seen to wait. */
  readonly reasons = new Set<string>();
  /** What retries have been seen to take over. */
  readonly takenOver = new Set<string>();
  readonly #starts: { tool: string; at: number }[] = [];
  readonly #waits = new Map<Claim, StoredWaits>();
  /** The kind of the children that `map` is about to make. */
  #childKind!: Kind;
  readonly #finished = new Set<Claim>();
  #keyspace: Keyspace = {};
  #records = new Map<string, any>();

  constructor(readonly scripts: Scripts) {}

  /** The newest job of each task that should be waiting for a worker. */
  get dueJobs(): Job[] {
    return this.scripts.jobs.filter((job) => this.#isDue(job));
  }

  get heldClaims(): Claim[] {
    return this.tasks.flatMap(({ lock }) => lock?.claim ?? []);
  }

  async create(kind: Kind, startIn?: number) {
    const startAt = startIn === undefined ? undefined : this.scripts.now + startIn;
    this.#admit(kind, await this.#write(kind, { startAt }), startAt);
  }

  async retry(old: Expected, owner: string) {
    const record = this.#records.get(old.id);
    const original = record?.kept === 'steps' ? (record.original ?? old.id) : undefined;
    const { pool, tool, resumable, cleanup, timeout, retention, keepFailed } = old;
    const kind = { owner, pool, tool, resumable, cleanup, timeout, retention, keepFailed };
    const creation = await this.#write(kind, { retryOf: old.id, original });

    const found = record && owner === old.owner;
    if (found && this.#records.has(old.retriedAs!)) {
      ok(!creation.refused && creation.repeated && creation.task.id === old.retriedAs);
      return this.#unchanged();
    }
    const kept = keepFailed && old.state === 'done' && old.outcome !== 'succeeded';
    if (!found || !kept || old.retriedAs) {
      equal(creation.refused, 'expired');
      return this.#unchanged();
    }
    const retry = this.#admit(kind, creation);
    if (!retry) return this.#unchanged();
    old.retriedAs = retry.id;
    if (resumable && !(cleanup && old.attempt > 0)) retry.work = old.work;
    this.takenOver.add('arguments');
  }

  async claim(job: Job, hasTool: boolean) {
    const task = this.#task(job.taskId);
    const claim = await this.scripts.attempts.claim(
      { taskId: job.taskId, generation: job.generation, token: newId() },
      {
        worker: 'worker',
        lockDuration: LOCK,
        replicas: 0,
        hasTool,
        resumable: task.resumable,
        maxRunning: isCapped(task.tool) ? 1 : undefined,
        rateLimit: isPaced(task.tool) ? RATE : undefined,
        maxRunningPerOwner: RUNNING_PER_OWNER,
      },
    );
    if (!this.#isDue(job)) return this.#unchanged();
    // The reconciler ends these.
    if (!task.outcome && (this.scripts.now >= task.deadline || this.#isOrphan(task))) {
      return deepStrictEqual([claim, this.scripts.passIn], [undefined, 0]);
    }
    const limited = this.#isCapped(task) || this.#room(task.tool) <= 0;
    const granted = task.state === 'waiting' && hasTool && (Boolean(task.outcome) || !limited);
    // Room under a rate limit may be meant for another task. `reconcile` checks that it is used.
    const mayGiveWay = granted && !task.outcome && this.#hasRival(task);
    if (!mayGiveWay) equal(claim !== undefined, granted);
    if (!claim) return;
    ok(this.scripts.now >= task.startAt, 'no task starts early');
    if (!task.outcome) this.#starts.push({ tool: task.tool, at: this.scripts.now });
    this.claims.push(claim);
    task.state = 'running';
    task.lock = {
      claim,
      until: this.scripts.now + LOCK,
      capped: !task.outcome,
      seen: task.resolved,
    };
    if (!task.outcome) task.attempt++;

    await claim.load();
    equal(claim.memos().length, Number(task.work.step), 'it has its steps, and no others');
    if (claim.task.retryOf && task.attempt === 1 && task.work.step) this.takenOver.add('step');
    const admit = async () => {
      const { timeout, ...child } = this.#childKind;
      return { task: { ...child, path: 'child' as const }, timeout, input: INPUT };
    };
    const caller = { scopes: [], claims: {}, baseUrl: 'http://model' };
    this.#waits.set(claim, new StoredWaits(claim, { caller, maxChildren: 100, admit }));
  }

  heartbeat(claim: Claim) {
    const { attempts } = this.scripts;
    return this.#fenced(claim, attempts.heartbeat([claim.fence]), (task, stops) => {
      const state = stops[claim.fence.token];
      equal(typeof state === 'string' ? state : undefined, task.outcome);
    });
  }

  async progress(claim: Claim) {
    // An ended task takes no progress, so that does not renew its lock either.
    if (this.#task(claim.task.id).outcome)
      return claim.progress({ done: 1 }).then(() => this.#unchanged());
    await this.#fenced(claim, claim.progress({ done: 1 }), (_, stop) => equal(stop, undefined));
  }

  remember(claim: Claim) {
    return this.#fenced(claim, claim.remember('memo:step', 1), (task, stop) => {
      equal(stop, task.outcome);
      task.work.step = true;
      if (!task.outcome) task.deaths = 0;
    });
  }

  openWaits({ waits }: Expected): WaitKey[] {
    return [...waits].flatMap(([key, { order }]) => (order ? [] : key));
  }

  /** Begins a wait, for the first time or again, and checks the results that the attempt is given. */
  async begin(claim: Claim, key: WaitKey, childKind: Kind) {
    const [task, stored, wanted] = [this.#task(claim.task.id), this.#waits.get(claim)!, WAITS[key]];
    const { now } = this.scripts;
    this.#childKind = { ...childKind, owner: task.owner, keepFailed: undefined };
    stored.markStale();
    const updates = await stored.sync([wanted]);
    if (task.lock?.claim !== claim || task.outcome) {
      equal(updates, task.lock?.claim === claim ? task.outcome : 'lock_lost');
      return this.#unchanged();
    }
    ok(typeof updates !== 'string');

    const due = 'delay' in wanted ? now + wanted.delay : undefined;
    const tooLate = key === 'sleep' && !task.waits.has(key) && due! >= task.deadline;
    equal(updates[0]!.refused, tooLate ? 'past_deadline' : undefined);
    if (task.waits.has(key) || tooLate) await this.#unchanged();
    else {
      const wait = { due, kind: this.#childKind, items: [] };
      task.waits.set(key, wait);
      Object.assign(task, { deaths: 0 }).lock!.until = now + LOCK;
      if (key === 'map') this.#advance(task, wait);
    }
    task.lock.seen = task.resolved;

    const { order, posted, items = [] } = task.waits.get(key) ?? {};
    const result: any = updates.findLast(({ waitId }) => waitId === wanted.waitId);
    equal(result.order, order);
    if (order && key === 'callback') equal(result.value.ok, Boolean(posted));
    if (order && key === 'map') {
      const heard = result.value.map(({ error }: any) => error?.kind ?? 'succeeded');
      deepStrictEqual(
        heard,
        items.map(({ outcome }) => outcome),
      );
    }
  }

  async finish(claim: Claim, ending: Ending, leaving: boolean) {
    if (this.#finished.has(claim)) {
      // As after a lost reply. It may report the ending again, since the first report was lost.
      const reported = [...this.scripts.ended];
      await claim.finish(ending, { leaving });
      const again = this.scripts.ended.lastIndexOf(claim.task.id);
      if (again >= reported.length) this.scripts.ended.splice(again, 1);
      return;
    }
    this.#finished.add(claim);
    const { seen } = this.#waits.get(claim)!;
    return this.#fenced(claim, claim.finish(ending, { leaving, seen }), (task, finished) => {
      if (this.scripts.now >= task.deadline) this.#conclude(task, 'timed_out');
      if (ending.final) this.#conclude(task, ending.kind);
      if (!task.outcome && ending.kind === 'postponed') task.deaths = 0;
      const blocked = this.openWaits(task).length > 0 && task.lock!.seen === task.resolved;
      if (!task.outcome)
        this.#unlock(task, ending.kind === 'parked' && blocked ? 'parked' : 'waiting');
      else if (leaving || !task.cleanup) this.#windUp(task);
      deepStrictEqual(
        [finished.outcome, finished.cleanUp],
        [task.outcome, task.state === 'running'],
      );
    });
  }

  release(claim: Claim) {
    return this.#fenced(claim, claim.release(), (task) => {
      if (task.outcome) return this.#windUp(task);
      task.attempt--;
      this.#unlock(task, 'waiting');
    });
  }

  async cleaned(claim: Claim, ending: 'succeeded' | 'failed' | 'handed_off') {
    const cleaning = claim.cleaned(ending, 1000);
    // As after a failover that has lost the ending.
    if (!this.#task(claim.task.id).outcome) return cleaning.then(() => this.#unchanged());
    await this.#fenced(claim, cleaning, (task) => {
      const givenUp = ending === 'failed' && ++task.failedCleanups >= MAX_CLEANUP_ATTEMPTS;
      this.#unlock(task, ending === 'succeeded' || givenUp ? 'done' : 'waiting');
    });
  }

  async answer(task: Expected, owner: string, key: WaitKey) {
    const answers = new Map([[WAITS[key].waitId, { result: {}, fingerprint: '' }]]);
    await this.scripts.tasks.answer(owner, task.id, answers);
    if (owner !== task.owner || task.outcome || !this.openWaits(task).includes(key))
      return this.#unchanged();
    this.#resolve(task, task.waits.get(key)!);
  }

  async post(task: Expected) {
    const reply = await this.scripts.tasks.resolveCallback(
      task as never,
      WAITS.callback.waitId,
      {},
    );
    const open = !task.outcome && this.openWaits(task).includes('callback');
    equal(reply?.taken ?? false, open);
    if (!open) return this.#unchanged();
    this.#resolve(task, Object.assign(task.waits.get('callback')!, { posted: true }));
  }

  async cancel(task: Expected, owner: string) {
    await this.scripts.tasks.cancel(owner, task.id);
    if (owner !== task.owner || task.outcome) return this.#unchanged();
    this.#stop(task, 'cancelled');
  }

  follow({ id, owner }: Expected, session: string) {
    return this.scripts.tasks.follow({ owner, taskId: id, session });
  }

  async wakeNeeding() {
    for (const need of (this.#keyspace[`${PREFIX}needs`]?.value ?? []) as string[])
      await this.scripts.maintenance.wakeNeeding(need);
  }

  async reconcile() {
    const { maintenance, now } = this.scripts;
    const { unseen, unreadable } = await maintenance.reconcile(Number.MAX_SAFE_INTEGER);
    deepStrictEqual(unreadable, []);
    await maintenance.confirm(unseen);
    await maintenance.sweep();
    // Which of a parent and its child goes first is not laid down, so the model follows the scripts.
    const timers = Object.entries(this.#keyspace[`${PREFIX}task-timers`]?.value ?? {})
      .toSorted(([, a], [, b]) => Number(a) - Number(b))
      .map(([id]) => id);
    for (const task of this.tasks.toSorted((a, b) => timers.indexOf(a.id) - timers.indexOf(b.id))) {
      if (!task.outcome && now >= task.deadline) this.#stop(task, 'timed_out');
      else if (task.lock && now >= task.lock.until) this.#bury(task);
    }
    for (const task of this.tasks.filter(({ outcome }) => !outcome)) {
      const due = [...task.waits.values()].filter((wait) => !wait.order && wait.due! <= now);
      for (const wait of due.toSorted((a, b) => a.due! - b.due!)) this.#resolve(task, wait);
    }
    for (const task of this.tasks)
      if (!task.outcome && this.#isOrphan(task)) this.#stop(task, 'cancelled');

    const records = [...recordsOf(await this.scripts.read()).values()];
    for (const record of records) {
      if (record.delay) ok(record.delay.until > now, 'what is due has been queued');
      if (record.heldBy?.startsWith('rate '))
        ok(this.#mayWaitForRate(record, records), 'no room stands unused under its rate limit');
    }
  }

  /** Compares everything in Redis with the model, and with what it was one operation ago. */
  async check() {
    const before = this.#records;
    this.#keyspace = await this.scripts.read();
    this.#records = recordsOf(this.#keyspace);
    checkIndexes(this.#keyspace);

    for (const task of this.tasks) {
      equal(
        this.scripts.children.get(task.id)?.length ?? 0,
        task.children.length,
        'no child is made twice',
      );
      const record = this.#records.get(task.id);
      if (!record && task.state === 'done') continue;
      const { state, outcome, attempt, lock } = record;
      deepStrictEqual(
        [
          ['queued', 'held', 'delayed'].includes(state) ? 'waiting' : state,
          outcome,
          attempt,
          lock?.token,
        ],
        [task.state, task.outcome, task.attempt, task.lock?.claim.fence.token],
      );
      if (state === 'queued')
        ok(
          this.dueJobs.some(({ taskId }) => taskId === task.id),
          'it has a job',
        );
      if (record.heldBy) this.reasons.add(record.heldBy.split(' ')[0]);
      if (record.delay?.until === task.startAt) this.reasons.add('start');
      if (state === 'held' && !record.heldBy.startsWith('rate '))
        ok(this.#mayStayHeld(task, record.heldBy), 'no place stands free for it');
      if (before.has(task.id)) this.#checkMove(before.get(task.id), record);
    }

    const ended = this.tasks.filter(({ outcome }) => outcome);
    deepStrictEqual(this.scripts.ended.toSorted(), ended.map(({ id }) => id).toSorted());
    const counters = Object.entries(this.#keyspace[`${PREFIX}counters`]?.value ?? {});
    const counted = counters.flatMap(([name, n]) =>
      name.startsWith('finished ') ? Array<string>(Number(n)).fill(name) : [],
    );
    deepStrictEqual(
      counted.toSorted(),
      ended.map(({ tool, outcome }) => `finished ${tool} ${outcome}`).toSorted(),
    );
    checkUsage(this.#keyspace, ended);
  }

  #checkMove(was: any, is: any) {
    if (was.state !== is.state) {
      ok(
        Object.values(TRANSITIONS[was.state as State]).includes(is.state),
        `${was.state} to ${is.state}`,
      );
      this.moves.add(`${was.state} ${is.state}`);
    }
    ok(is.generation >= was.generation && is.version >= was.version && is.revision >= was.revision);
    const seen = ({ outcome, endedAt, version, updatedAt, attempt, reason }: any) => [
      outcome,
      endedAt,
      version,
      updatedAt,
      attempt,
      reason,
    ];
    if (was.outcome) deepStrictEqual(seen(is), seen(was));
  }

  /** A write under a lock that has been lost must change nothing at all. */
  async #fenced<Reply>(
    claim: Claim,
    write: Promise<Reply>,
    apply: (task: Expected, reply: Reply) => void,
  ) {
    const reply = await write;
    const task = this.#task(claim.task.id);
    if (task.lock?.claim !== claim) return this.#unchanged();
    task.lock.until = this.scripts.now + LOCK;
    apply(task, reply);
  }

  async #unchanged() {
    deepStrictEqual(await this.scripts.read(), this.#keyspace);
  }

  #task(id: string) {
    return this.tasks.find((task) => task.id === id)!;
  }

  #isDue({ taskId, generation }: Job) {
    const record = this.#records.get(taskId);
    return record?.state === 'queued' && record.generation === generation;
  }

  #running(alike: (other: Expected) => boolean) {
    return this.tasks.filter((other) => other.lock?.capped && alike(other)).length;
  }

  #freePlaces({ owner, pool, tool }: Expected) {
    return {
      owner:
        RUNNING_PER_OWNER - this.#running((other) => other.owner === owner && other.pool === pool),
      tool: isCapped(tool) ? 1 - this.#running((other) => other.tool === tool) : Infinity,
    };
  }

  #isCapped(task: Expected) {
    return Object.values(this.#freePlaces(task)).some((free) => free <= 0);
  }

  #room(tool: string) {
    const since = this.scripts.now - RATE.per;
    const recent = this.#starts.filter((start) => start.tool === tool && start.at >= since);
    return isPaced(tool) ? RATE.max - recent.length : Infinity;
  }

  #hasRival(task: Expected) {
    const { tool, pool } = task;
    // A lane or a wake-up outlasts a cancelled task until the next look at them.
    const alike = (other: Expected) => other !== task && other.tool === tool && other.pool === pool;
    return isPaced(tool) && this.tasks.some(alike);
  }

  /** The room has gone to tasks that are queued, or an earlier task waits for one of its caps. */
  #mayWaitForRate({ tool, pool, owner, turn }: any, records: any[]) {
    const queued = records.filter(
      (other) => other.tool === tool && other.pool === pool && other.state === 'queued',
    );
    const caps = [`owner ${pool} ${owner}`, `tool ${tool}`];
    const ahead = records.some((other) => caps.includes(other.heldBy) && other.turn <= turn);
    return queued.length >= this.#room(tool) || ahead;
  }

  /** Each free place under its cap must have woken some other task already. */
  #mayStayHeld(task: Expected, cap: string) {
    const woken = [...this.#records.values()].filter(({ wokenBy }) => wokenBy === cap);
    return woken.length >= this.#freePlaces(task)[cap.startsWith('tool') ? 'tool' : 'owner'];
  }

  #write({ timeout, ...kind }: Kind, { startAt, ...links }: Partial<TaskRecord>) {
    return this.scripts.tasks.create({
      task: { ...kind, ...links, path: 'tasks_2026' },
      timeout,
      startAt,
      input: INPUT,
      maxTasks: 100,
      maxTasksPerOwner: MAX_LIVE_PER_OWNER,
    });
  }

  #admit(kind: Kind, creation: Creation, startAt?: number) {
    const live = this.tasks.filter(
      ({ owner, outcome, parent }) => owner === kind.owner && !outcome && !parent,
    );
    equal(creation.refused, live.length < MAX_LIVE_PER_OWNER ? undefined : 'max_tasks_per_owner');
    return creation.refused ? undefined : this.#add(kind, creation.task.id, undefined, startAt);
  }

  #add(kind: Kind, id: string, parent?: Expected['parent'], asked = 0) {
    const startAt = Math.max(asked, this.scripts.now);
    const task: Expected = {
      ...kind,
      attempt: 0,
      deaths: 0,
      failedCleanups: 0,
      resolved: 0,
      id,
      parent,
      startAt,
      deadline: Math.min(startAt + kind.timeout, parent?.task.deadline ?? Infinity),
      state: 'waiting',
      waits: new Map(),
      children: [],
      work: { step: false, items: new Set() },
    };
    this.tasks.push(task);
    return task;
  }

  #resolve(task: Expected, wait: ExpectedWait) {
    wait.order = ++task.resolved;
    if (task.state === 'parked') task.state = 'waiting';
  }

  /** A map keeps as many children live as it may, and is resolved when all have ended. */
  #advance(task: Expected, wait: ExpectedWait) {
    const { inputs, concurrency } = WAITS.map;
    const live = () => wait.items.filter(({ outcome }) => !outcome).length;
    while (wait.items.length < inputs.length && live() < concurrency) {
      const index = wait.items.length;
      if (task.work.items.has(index)) {
        wait.items.push({ outcome: 'succeeded' });
        this.takenOver.add('child');
        continue;
      }
      const id = this.scripts.children.get(task.id)?.[task.children.length];
      ok(id, 'the next child has been made');
      const child = this.#add(wait.kind!, id, { task, wait, index });
      task.children.push(child);
      wait.items.push(child);
    }
    if (live() === 0) this.#resolve(task, wait);
  }

  #isOrphan({ parent }: Expected): boolean {
    return parent !== undefined && (Boolean(parent.task.outcome) || this.#isOrphan(parent.task));
  }

  #conclude(task: Expected, outcome: Outcome) {
    if (task.outcome) return;
    Object.assign(task, { outcome, deaths: 0 });
    const { parent } = task;
    if (!parent || parent.task.outcome) return;
    if (outcome === 'succeeded') parent.task.work.items.add(parent.index);
    this.#advance(parent.task, parent.wait);
  }

  #stop(task: Expected, outcome: Outcome) {
    this.#conclude(task, outcome);
    if (task.lock) task.lock.until = this.scripts.now + LOCK;
    else this.#windUp(task);
  }

  #bury(task: Expected) {
    const spent = ++task.deaths >= MAX_DEATHS;
    if (task.outcome && spent) return this.#unlock(task, 'done');
    if (!task.outcome && task.resumable && !spent) return this.#unlock(task, 'waiting');
    this.#conclude(task, 'interrupted');
    this.#windUp(task);
  }

  #windUp(task: Expected) {
    this.#unlock(task, task.cleanup && task.attempt > 0 ? 'waiting' : 'done');
  }

  #unlock(task: Expected, state: Expected['state']) {
    Object.assign(task, { state, lock: undefined });
  }
}

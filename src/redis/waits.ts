import { newId } from '../base/id.js';
import type { Sealed } from '../base/secret/keyring.js';
import type { Stop } from '../task/attempt.js';
import { type Diagnostics, errorResult } from '../task/result.js';
import type { Wait, WaitRefusal, WaitUpdate } from '../task/wait.js';
import type { Claim } from './claim.js';
import { childResult, keptItems } from './items.js';
import { listOf, type LuaList } from './namespace.js';
import { pagesOf } from './paged-reader.js';
import type { TaskCaller, TaskInput } from './sealing.js';
import type { NewTask } from './tasks.js';

/** How the worker admits the children of a task. */
export interface ChildAdmission {
  caller: TaskCaller;
  maxChildren: number;
  admit(tool: string, input: unknown): Promise<AdmittedChild | { error: Diagnostics }>;
}

export interface AdmittedChild extends Pick<NewTask, 'task' | 'timeout'> {
  input: TaskInput;
}

/** The fields of `wait:<waitId>` that a worker reads. */
interface StoredWait {
  sealed: Sealed;
  added?: number;
  tooLarge?: true;
  overQuota?: true;
}

type ChildrenWait = Extract<Wait, { kind: 'children' }>;

/** What every script for waits returns. */
interface Reply {
  stopped?: Stop;
  /** How many of the task's waits have been resolved. */
  resolved?: number;
}

const PAGE_BYTES = 256 * 1024;
const PAGE_ITEMS = 200;
/** Questions are shown together up to this many bytes. */
const OPEN_BYTES = 1024 * 1024;

class Stopped extends Error {
  constructor(readonly stop: Stop) {
    super(stop);
  }
}

/** One attempt's waits, as Redis has them. lua/shared/waits.lua and children.lua say where. */
export class StoredWaits {
  /** How many of the task's resolved waits are in `#order`. */
  seen = 0;
  /** The order in which each resolved wait was. */
  readonly #order = new Map<string, number>();
  /** What the attempt has asked for, and has not been given the result of. */
  readonly #open = new Map<string, Wait>();
  #stale = false;
  #distrusted = false;

  /** The claim must have been loaded. */
  constructor(
    private readonly claim: Claim,
    private readonly children: ChildAdmission,
  ) {
    this.#startFromClaim();
  }

  /** A wait may have been resolved, so the next `sync` must ask Redis. */
  markStale(): void {
    this.#stale = true;
  }

  /** A failover may have lost what was written since the claim, so the next `sync` repeats it. */
  distrust(): void {
    this.#distrusted = true;
  }

  /** `Journal.sync`. A replay of waits that were resolved earlier needs no script. */
  async sync(begun: Wait[]): Promise<Stop | WaitUpdate[]> {
    const waits = this.#distrusted ? [...this.#open.values(), ...begun] : begun;
    if (this.#distrusted) {
      [this.#distrusted, this.#stale] = [false, true];
      this.#startFromClaim();
    }
    try {
      const updates = await this.#begin(waits);
      const resolved = [...waits.map(({ waitId }) => waitId), ...(await this.#readResolved())];
      for (const waitId of resolved) {
        const [wait, order] = [this.#open.get(waitId), this.#order.get(waitId)];
        if (!wait || order === undefined) continue;
        this.#open.delete(waitId);
        updates.push({ waitId, order, ...(await this.#resultOf(wait)) });
      }
      return updates;
    } catch (error) {
      if (error instanceof Stopped) return error.stop;
      throw error;
    }
  }

  #startFromClaim(): void {
    const { task, fields } = this.claim;
    this.seen = task.resolved ?? 0;
    this.#order.clear();
    for (let order = 1; order <= this.seen; order++) {
      this.#order.set(fields.get(`resolved:${order}`)!, order);
    }
  }

  /** Opens the waits that no earlier attempt has, and adds the children that none has. */
  async #begin(waits: Wait[]): Promise<WaitUpdate[]> {
    const updates = new Map(waits.map((wait) => [wait.waitId, this.#recall(wait)]));
    const fresh = waits.flatMap((wait) => {
      if (updates.get(wait.waitId)) return [];
      const { update, stored } = this.#encode(wait);
      updates.set(wait.waitId, update);
      return stored ? { waitId: wait.waitId, wait: stored } : [];
    });
    const sizeOf = ({ wait }: (typeof fresh)[number]): number =>
      Math.max(wait.sealed.length, OPEN_BYTES / PAGE_ITEMS);
    for (const page of pagesOf(fresh, OPEN_BYTES, sizeOf)) {
      const { refused } = await this.#run<{ refused: Record<string, WaitRefusal> }>('open-waits', {
        waits: page,
      });
      for (const { waitId } of page) {
        if (refused[waitId]) updates.set(waitId, { waitId, refused: refused[waitId] });
        else this.claim.advanced();
      }
    }

    for (const wait of waits) {
      const update = updates.get(wait.waitId)!;
      const same = (update.fingerprint ?? wait.fingerprint) === wait.fingerprint;
      if (same && !update.refused && wait.kind === 'children')
        update.refused = await this.#addItems(wait);
      if (same && !update.refused) this.#open.set(wait.waitId, wait);
    }
    return [...updates.values()] as WaitUpdate[];
  }

  /** `undefined` unless an earlier attempt opened the wait. */
  #recall({ kind, waitId }: Wait): WaitUpdate | undefined {
    const { task, fields, seal } = this.claim;
    if (kind === 'question')
      return task.questions?.[waitId] || fields.has(waitId) ? { waitId } : undefined;
    const stored = parseWait(fields.get(`wait:${waitId}`));
    if (!stored) return undefined;
    const { fingerprint, url } = seal.open('wait', stored.sealed, waitId);
    return { waitId, fingerprint, url };
  }

  /** A new wait as open-waits.lua takes it, and what the attempt is to be told if that succeeds. */
  #encode(wait: Wait): { update: WaitUpdate; stored?: StoredWait & Record<string, unknown> } {
    const { seal } = this.claim;
    const { kind, waitId, fingerprint } = wait;
    const update: WaitUpdate = { waitId };
    const sealed = (more?: object): Sealed => seal.seal('wait', { fingerprint, ...more }, waitId);
    switch (kind) {
      case 'question':
        return { update, stored: { kind, sealed: seal.seal('question', wait.question, waitId) } };
      case 'sleep':
        return { update, stored: { kind, sealed: sealed(), delay: wait.delay, due: wait.due } };
      case 'callback': {
        const { baseUrl } = this.children.caller;
        if (!baseUrl) return { update: { waitId, refused: 'no_http' } };
        const url = `${baseUrl}/callbacks/${seal.callbackToken(waitId)}`;
        const stored = { kind, sealed: sealed({ url, schema: wait.schema }), delay: wait.delay };
        return { update: { waitId, url }, stored };
      }
      case 'children': {
        const caller = seal.seal('caller', this.children.caller);
        const { concurrency, inputs } = wait;
        return {
          update,
          stored: { kind, sealed: sealed(), caller, concurrency, total: inputs.length },
        };
      }
    }
  }

  /** Admits and stores a page of inputs at a time, from where an earlier attempt stopped. */
  async #addItems(wait: ChildrenWait): Promise<WaitRefusal | undefined> {
    const { waitId, tool, inputs } = wait;
    const admission = this.children;
    const { maxChildren } = admission;
    let from = parseWait(this.claim.fields.get(`wait:${waitId}`))?.added ?? 0;
    while (from < inputs.length) {
      const items: object[] = [];
      const kept = await keptItems(this.claim, wait, from, PAGE_ITEMS);
      let last: AdmittedChild | undefined;
      for (
        let bytes = 0;
        from + items.length < inputs.length && items.length < PAGE_ITEMS && bytes < PAGE_BYTES;
      ) {
        if (kept[items.length]) {
          items.push(kept[items.length]!);
          continue;
        }
        const id = newId();
        const seal = this.claim.seal.of(id);
        const child = await admission.admit(tool, inputs[from + items.length]);
        const sealed =
          'error' in child
            ? seal.seal('result', errorResult(child.error))
            : seal.seal('input', child.input);
        items.push(
          'error' in child
            ? { id, result: sealed, resultBytes: JSON.stringify(child.error).length }
            : { id, input: sealed },
        );
        if (!('error' in child)) last = child;
        bytes += sealed.length;
      }
      const page = { waitId, from, items, task: last?.task, timeout: last?.timeout, maxChildren };
      const reply = await this.#run<{ added: number; refused?: WaitRefusal }>('add-items', page);
      if (reply.refused) return reply.refused;
      this.claim.advanced();
      from = reply.added;
    }
    return undefined;
  }

  /** Returns the ids of the waits that have been resolved since the last call. */
  async #readResolved(): Promise<string[]> {
    const waitIds: string[] = [];
    while (this.#stale) {
      this.#stale = false;
      const page = await this.claim.run<Reply & { waitIds: LuaList<string> }>('read-waits', {
        seen: this.seen,
        batch: PAGE_ITEMS,
      });
      for (const waitId of listOf(page.waitIds)) this.#order.set(waitId, ++this.seen);
      waitIds.push(...listOf(page.waitIds));
      this.#note(page);
    }
    return waitIds;
  }

  async #resultOf(wait: Wait): Promise<Partial<WaitUpdate>> {
    const { seal, fields } = this.claim;
    const { kind, waitId } = wait;
    if (kind === 'sleep') return {};
    if (kind === 'children') return this.#resultsOf(wait);
    const sealed = fields.get(waitId) ?? (await this.claim.read('task', [waitId]))[0];
    if (kind === 'callback') {
      return {
        value: sealed ? { ok: true, ...seal.open('callback', sealed, waitId) } : { ok: false },
      };
    }
    const answer = seal.open('answer', sealed ?? '', waitId);
    return { value: answer, fingerprint: answer.fingerprint };
  }

  async #resultsOf({ waitId, inputs }: ChildrenWait): Promise<Partial<WaitUpdate>> {
    const [stored] = await this.claim.read('task', [`wait:${waitId}`]);
    const { tooLarge, overQuota } = parseWait(stored) ?? {};
    if (tooLarge ?? overQuota) return { refused: tooLarge ? 'results_too_large' : 'over_quota' };
    const items = await this.claim.read(
      'items',
      inputs.map((_input, index) => `${waitId}:${index}`),
    );
    // They are erased only once this worker has lost the task.
    if (items.includes(null)) throw new Stopped('lock_lost');
    return { value: items.map((item) => childResult(this.claim.seal, item!)) };
  }

  async #run<Rest>(script: string, args: object): Promise<Rest> {
    const reply = await this.claim.run<Reply & Rest>(script, args);
    this.#note(reply);
    return reply;
  }

  #note({ stopped, resolved = 0 }: Reply): void {
    if (stopped) throw new Stopped(stopped);
    if (resolved > this.seen) this.#stale = true;
  }
}

function parseWait(json: string | null | undefined): StoredWait | undefined {
  return json ? (JSON.parse(json) as StoredWait) : undefined;
}

import { ignore } from '../../../base/errors.js';
import { newId } from '../../../base/id.js';
import { notification } from '../../../base/net/json-rpc.js';
import type { Session } from '../../../redis/sessions.js';
import { ASK_AGAIN_AFTER } from '../../../task/question.js';
import { MAX_TIMER } from '../../../task/timing.js';
import type { FrontEndApi } from '../../tasks/api.js';
import { type OpenQuestion, shouldAsk, type TaskSnapshot } from '../../tasks/snapshot.js';
import type { Exchange } from '../exchange.js';
import { questionRequest, relatedTo } from './messages.js';
import { outboundId, topics } from './outbound-id.js';

/** How often a stream checks whether the one that asked a question has died. */
const RECHECK_INTERVAL = 500;
/** A client that answers wrongly this often on one stream is not asked on it again. */
const MAX_SENDS = 3;

interface PendingQuestion {
  task: TaskSnapshot;
  question: OpenQuestion;
  /** The id of the request that is out, if this stream has sent one. */
  requestId?: string;
  /** The client's own task for the question, once its result has been requested. */
  hostedTaskId?: string;
  sends: number;
  leased: boolean;
  /** A request for the lease has gone out. One that timed out may still have been granted. */
  leaseRequested?: boolean;
}

/**
 * Sends tasks' questions to a 2025 client on one stream. A session may have several streams, on
 * different front ends: a lease lets one of them ask, and another take over if that one dies.
 */
export class QuestionSender {
  readonly #id = newId();
  /** By task, then by wait id. */
  readonly #pending = new Map<string, Map<string, PendingQuestion>>();
  #unsubscribe?: Promise<(() => void) | void>;
  #timer?: NodeJS.Timeout;
  #closed = false;

  /** `asTasks` is false where the client holds a plain call, and knows of no task. */
  constructor(
    private readonly api: FrontEndApi,
    private readonly exchange: Exchange,
    private readonly session: Session,
    private readonly asTasks: boolean,
  ) {}

  async update(task: TaskSnapshot): Promise<void> {
    const before = this.#pending.get(task.id);
    if (!before && task.questions.length === 0) return;
    const pendingByWaitId = new Map<string, PendingQuestion>();
    for (const question of task.questions.filter((q) => shouldAsk(this.session.askable, q))) {
      const pending = before?.get(question.waitId) ?? { question, sends: 0, leased: false };
      pendingByWaitId.set(question.waitId, Object.assign(pending, { task }));
    }
    if (pendingByWaitId.size > 0) this.#pending.set(task.id, pendingByWaitId);
    else this.#pending.delete(task.id);

    for (const [waitId, pending] of before ?? []) {
      if (!pendingByWaitId.has(waitId)) await this.#withdraw(pending, task);
    }
    for (const pending of pendingByWaitId.values()) await this.#ask(pending);
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    void this.#unsubscribe?.then((unsubscribe) => unsubscribe?.());
    for (const pending of this.#all()) this.#release(pending);
  }

  /**
   * Closes, but keeps the leases on the questions that the client is still showing, so that its next
   * wait does not send them again. An invalid answer gives its lease back.
   */
  closeLater(): void {
    const all = this.#all();
    if (!all.some(({ requestId }) => requestId)) return this.close();
    this.#closed = true;
    clearTimeout(this.#timer);
    for (const pending of all) if (!pending.requestId) this.#release(pending);
    this.#timer = setTimeout(() => this.close(), ASK_AGAIN_AFTER).unref();
  }

  async #ask(pending: PendingQuestion): Promise<void> {
    if (!pending.leased && !(await this.#lease(pending))) return this.#recheckSoon();
    if (this.#closed || !this.#isOpen(pending)) return this.#release(pending);

    const { task, question } = pending;
    const about = { taskId: task.id, waitId: question.waitId };
    const hosted = this.#hostedTaskId(task, question.waitId);
    // A question asked again gets a new task from the client; the old one's result was refused.
    if (hosted && hosted !== pending.hostedTaskId) {
      pending.hostedTaskId = hosted;
      pending.requestId = outboundId({ for: 'result', ...about });
      return this.#request(pending.requestId, 'tasks/result', hosted);
    }
    if (pending.requestId || pending.sends >= MAX_SENDS) return;
    pending.sends++;
    pending.requestId = outboundId({ for: 'question', ...about });
    const ttl = Math.min(task.ttl, MAX_TIMER);
    await this.exchange.send(
      questionRequest(pending.requestId, question, this.session, {
        _meta: this.asTasks ? relatedTo(task.id) : undefined,
        task: this.session.hosts.includes(question.kind) ? { ttl } : undefined,
      }),
    );
  }

  /** The question is closed. If that is because our task has ended, the client is told to stop. */
  async #withdraw(pending: PendingQuestion, task: TaskSnapshot): Promise<void> {
    this.#release(pending);
    if (!pending.requestId || !task.record.outcome) return;
    const hosted = this.#hostedTaskId(task, pending.question.waitId);
    if (hosted) return this.#request(newId(), 'tasks/cancel', hosted);
    // An answered question is gone from the record by now, but a slow stream may have skipped
    // that state; cancelling a request that has been answered is harmless.
    const params = { requestId: pending.requestId, reason: task.statusMessage };
    const _meta = this.asTasks ? relatedTo(task.id) : undefined;
    await this.exchange.send(notification('notifications/cancelled', { ...params, _meta }));
  }

  #request(id: string, method: string, taskId: string): Promise<void> {
    return this.exchange.send({ jsonrpc: '2.0', id, method, params: { taskId } });
  }

  #hostedTaskId({ record, seal }: TaskSnapshot, waitId: string): string | undefined {
    const sealed = record.questions?.[waitId]?.hosted?.[this.session.id];
    return sealed && seal.open('hostedTaskId', sealed, waitId);
  }

  async #lease(pending: PendingQuestion): Promise<boolean> {
    const { api, session } = this;
    this.#unsubscribe ??= api.pubSub
      .subscribe(session.owner, [topics.rejected(session.id)], {
        message: (body) => this.#askAgain(body),
      })
      .catch(() => (this.#unsubscribe = undefined));
    if (!(await this.#unsubscribe) || this.#closed) return false;
    pending.leaseRequested = true;
    const until = pending.task.record.deadline;
    const taken = await api.leases
      .take(this.#leaseName(pending), this.#id, until)
      .catch(() => false);
    return (pending.leased ||= taken);
  }

  #release(pending: PendingQuestion): void {
    if (pending.leased || pending.leaseRequested)
      this.api.leases.release(this.#leaseName(pending), this.#id).catch(ignore);
    pending.leased = pending.leaseRequested = false;
  }

  #leaseName({ task, question }: PendingQuestion): string {
    return `ask:${this.session.id}:${task.id}:${question.waitId}`;
  }

  #askAgain(body: unknown): void {
    const { taskId, waitId } = body as { taskId: string; waitId: string };
    const pending = this.#pending.get(taskId)?.get(waitId);
    if (!pending?.leased) return;
    pending.requestId = undefined;
    void this.#ask(pending);
  }

  #recheckSoon(): void {
    if (this.#closed) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const pending of this.#all()) if (!pending.leased) void this.#ask(pending);
    }, RECHECK_INTERVAL);
  }

  #isOpen(pending: PendingQuestion): boolean {
    return this.#pending.get(pending.task.id)?.get(pending.question.waitId) === pending;
  }

  #all(): PendingQuestion[] {
    return [...this.#pending.values()].flatMap((pendingByWaitId) => [...pendingByWaitId.values()]);
  }
}

/*
 * What is done for VS Code alone. As of 1.114, its MCP client:
 *
 * - marks the server dead when one POST fails, and its chat then hangs. So it must not poll while
 *   the front end restarts.
 * - keeps a task's first `pollInterval`, and starts that timer again at each status notification.
 * - drops a notification that overtakes the reply which names its task.
 * - opens the session's stream again if it cannot connect, but never after an HTTP error.
 * - takes its tasks along to a new session, but does not ask about them until its next poll.
 */
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../../base/errors.js';
import { newId } from '../../../base/id.js';
import { objectAt, type RpcRequest } from '../../../base/net/json-rpc.js';
import type { Session } from '../../../redis/sessions.js';
import type { TaskRecord } from '../../../task/record.js';
import type { FrontEndApi } from '../../tasks/api.js';
import type { Caller } from '../../tasks/caller.js';
import type { TaskSnapshot } from '../../tasks/snapshot.js';
import type { Exchange } from '../exchange.js';
import { statusNotification } from './messages.js';

const POLL_INTERVAL = 30_000;
/** VS Code's last try to reconnect within a poll interval comes after 27 s, so this must be short. */
const REPEAT_INTERVAL = 1000;
/** An ending is repeated until the task is this old, by when VS Code has the task's id. */
const REPLY_TIME = 10_000;
const LISTENING_LEASE = 60_000;

const PRODUCT = /^(Visual Studio Code|Code - OSS|code-server|VSCodium)\b/;

/** Each fork has a name of its own, but all declare the same capabilities. */
export function isVsCode({ params }: RpcRequest): boolean {
  const declares = (...path: string[]): boolean => !!objectAt(params, 'capabilities', ...path);
  const name = objectAt(params, 'clientInfo')?.name;
  return (
    (typeof name === 'string' && PRODUCT.test(name)) ||
    (objectAt(params, 'capabilities', 'roots')?.listChanged === true &&
      declares('tasks', 'list') &&
      declares('tasks', 'cancel') &&
      declares('tasks', 'requests', 'elicitation', 'create') &&
      declares('extensions', 'io.modelcontextprotocol/ui'))
  );
}

/**
 * The `pollInterval` for a new task, if it is not the usual one. A VS Code that has given up its
 * stream learns of an ending only by polling, and so gets the usual one.
 */
export async function firstPollInterval(
  api: FrontEndApi,
  session: string,
): Promise<number | undefined> {
  const free = await api.leases.take(listeningLease(session), 'probe', api.now()).catch(() => true);
  return free ? undefined : POLL_INTERVAL;
}

/**
 * Whether to answer a refused request for the stream with 204, after which VS Code asks again. It
 * asks with no session (405) if a reconnect made it send `tasks/get` ahead of `initialize`.
 */
export function shouldAskAgain({ method, headers }: IncomingMessage, status: number): boolean {
  return (
    method === 'GET' &&
    [405, 429, 503].includes(status) &&
    PRODUCT.test(headers['user-agent'] ?? '')
  );
}

/**
 * Tells a session how the task stands that a plain call names. A card that calls during a restart
 * makes VS Code start a new session, and the card's next call is the first sign of which tasks it has.
 */
export async function catchUp(
  { tasks }: FrontEndApi,
  exchange: Exchange,
  session: string,
  { params }: RpcRequest,
): Promise<void> {
  const taskId = objectAt(params, 'arguments')?.taskId;
  const task = taskId !== undefined && (await tasks.get(exchange.caller, taskId).catch(ignore));
  if (!task) return;
  await tasks.follow(exchange.caller, task, session);
  if (task.record.outcome) await exchange.send(statusNotification(task));
}

/** Repeats the status of a session's tasks for as long as its stream is open. */
export class StatusRepeater {
  readonly #records = new Map<string, TaskRecord>();
  readonly #closed = new AbortController();

  constructor(
    private readonly api: FrontEndApi,
    private readonly caller: Caller,
    session: Session,
    private readonly send: (task: TaskSnapshot) => Promise<void>,
  ) {
    this.#repeat().catch(ignore);
    this.#forgetLost().catch(ignore);
    this.#holdLease(listeningLease(session.id), newId()).catch(ignore);
  }

  update({ id, record }: TaskSnapshot): void {
    this.#records.set(id, record);
  }

  close(): void {
    this.#closed.abort();
  }

  async #repeat(): Promise<void> {
    const { api } = this;
    for (;;) {
      await this.#sleep(REPEAT_INTERVAL);
      for (const [id, record] of this.#records) {
        if (record.outcome && api.now() > record.createdAt + REPLY_TIME) this.#records.delete(id);
        else await this.send(api.tasks.open(record));
      }
    }
  }

  /** A task that Redis has lost sends no ending, and VS Code finds that out only if it may poll. */
  async #forgetLost(): Promise<void> {
    for (;;) {
      await this.#sleep(POLL_INTERVAL);
      const ids = [...this.#records].flatMap(([id, { outcome }]) => (outcome ? [] : id));
      const found = await this.api.tasks.findAll(this.caller, ids).catch(ignore);
      if (!found) continue;
      const live = new Set(found.filter(({ outcome }) => !outcome).map(({ id }) => id));
      for (const id of ids) if (!live.has(id)) this.#records.delete(id);
    }
  }

  /** The stream that this one replaces may hold the lease for a moment longer. */
  async #holdLease(name: string, holder: string): Promise<void> {
    const { leases } = this.api;
    try {
      for (;;) {
        const held = await leases
          .take(name, holder, this.api.now() + LISTENING_LEASE)
          .catch(() => false);
        await this.#sleep(held ? LISTENING_LEASE / 2 : REPEAT_INTERVAL);
      }
    } finally {
      await leases.release(name, holder);
    }
  }

  #sleep(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.#closed.signal, ref: false });
  }
}

function listeningLease(session: string): string {
  return `listening:${session}`;
}

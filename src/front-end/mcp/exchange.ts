import type { Refusal } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import { CODES, type RequestId, RpcError, type RpcMessage } from '../../base/net/json-rpc.js';
import type { FrontEndApi } from '../tasks/api.js';
import type { Caller } from '../tasks/caller.js';
import type { TaskSnapshot } from '../tasks/snapshot.js';
import type { OnChange } from '../tasks/watch.js';

/**
 * Why a request should stop waiting: its connection is `gone`, the front end is `closing`, the
 * client `cancelled` it, its time has `elapsed`, or its owner has too many waits.
 */
export type Interruption = 'gone' | 'closing' | 'cancelled' | 'elapsed' | Refusal;

/** One request or stream, as a transport hands it to the protocol. */
export abstract class Exchange {
  /** The first interruption, if there has been one. */
  interruption?: Interruption;
  /** Set where the connection that carries the request can also carry its cancellation. */
  readonly requestId?: RequestId;
  #controller?: AbortController;

  constructor(readonly caller: Caller) {}

  /** Whether anything but the response can reach the client. */
  abstract readonly streams: boolean;

  /** W3C trace context that came beside the message. */
  readonly trace?: Record<string, unknown>;

  /** Made on first use: most requests never wait. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.interruption) this.#controller.abort(this.interruption);
    return this.#controller.signal;
  }

  get abandoned(): boolean {
    return this.interruption === 'gone' || this.interruption === 'cancelled';
  }

  /** Resolves when the response has left this process, or at once where the transport cannot tell. */
  delivered(): Promise<void> {
    return Promise.resolve();
  }

  interrupt(why: Interruption): void {
    this.interruption ??= why;
    this.#controller?.abort(this.interruption);
  }

  /**
   * Starts the stream. A client that loses it can hand `eventId` back to go on. The id comes in an
   * event with empty data, unless `withData` is false.
   */
  abstract open(eventId?: string, withData?: boolean): void;

  /** Resolves when the client has room for more, or is gone. Never rejects. */
  abstract send(message: RpcMessage, eventId?: string): Promise<void>;
}

/** An exchange on a connection that stays open. Without `requestId`, the session's own stream. */
export class ConnectionExchange extends Exchange {
  readonly streams = true;

  constructor(
    caller: Caller,
    readonly send: (message: RpcMessage) => Promise<void>,
    override readonly requestId?: RequestId,
  ) {
    super(caller);
  }

  open(): void {}
}

export function requireStream({ streams }: Exchange): void {
  if (streams) return;
  throw new RpcError(CODES.refused, 'Listening needs "Accept: text/event-stream".', {
    status: 406,
  });
}

/** The `_meta` that says which request's stream a message belongs to. */
export function subscriptionTag(id: RequestId): JsonObject {
  return { 'io.modelcontextprotocol/subscriptionId': id };
}

/**
 * Holds a request until its task ends, `onChange` says so, the time is up or the exchange is
 * interrupted. Returns the latest state, with the result if there is one.
 */
export async function waitOn(
  api: FrontEndApi,
  exchange: Exchange,
  task: TaskSnapshot,
  { ms, onChange }: { ms?: number; onChange: OnChange },
): Promise<TaskSnapshot> {
  const { caller } = exchange;
  let latest = task;
  if (!task.record.outcome) {
    const timer =
      ms === undefined ? undefined : setTimeout(() => exchange.interrupt('elapsed'), ms);
    const stopMetering = api.streams.meter(caller.owner, (refusal) => exchange.interrupt(refusal));
    try {
      await api.watches.task(caller, task.id, exchange.signal, async (change) => {
        latest = change;
        return (await onChange(change)) || change.record.outcome !== undefined;
      });
      // A short wait can be over before its first read, and must still ask an open question.
      if (latest === task && exchange.interruption === 'elapsed') await onChange(task);
    } finally {
      clearTimeout(timer);
      stopMetering();
    }
  }
  // Opened again, since a task can stall without any change.
  return latest.record.outcome
    ? api.tasks.withResult(caller, latest)
    : api.tasks.open(latest.record);
}

/** Cancels the task of a call that its client has called off, and whose id it will never get. */
export async function cancelIfAbandoned(
  api: FrontEndApi,
  { caller, interruption }: Exchange,
  taskId: string,
  disconnectCancels: boolean,
): Promise<void> {
  if (interruption === 'cancelled' || (interruption === 'gone' && disconnectCancels)) {
    await api.tasks.cancel(caller, taskId);
  }
}

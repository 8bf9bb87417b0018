import { Refusal, Unavailable } from '../../../base/errors.js';
import { newId } from '../../../base/id.js';
import type { JsonObject } from '../../../base/json.js';
import { CODES, type RequestId, RpcError } from '../../../base/net/json-rpc.js';
import type { Session } from '../../../redis/sessions.js';
import type { FrontEndApi } from '../../tasks/api.js';
import type { CardRequest } from '../../tasks/call-signature.js';
import { type Exchange, waitOn } from '../exchange.js';
import { errorOfTask } from '../failure.js';
import type { Wait } from '../handles/handle-tools.js';
import type { Handles } from '../handles/handles.js';
import { encodeEventId, type EventId } from './event-id.js';
import { type Client, VERSION_2025 } from './handshake.js';
import { relatedTo } from './messages.js';
import { topics } from './outbound-id.js';
import { QuestionSender } from './question-sender.js';

/** One request of a 2025 client that may have to wait. */
export interface RequestContext {
  api: FrontEndApi;
  exchange: Exchange;
  client: Client;
  requestId: RequestId;
  /** Set if the client shows cards. */
  card?: CardRequest;
  /** Set where this resumes a request whose stream was lost. */
  resumed?: true;
}

/** The front end is closing, and the client can resume the request at another: send no reply. */
export class ResumeElsewhere extends Unavailable {
  constructor() {
    super('The front end is shutting down. The task goes on; ask for its result again.');
  }
}

/** The session, if the client has one and this exchange can carry requests to it. */
export function reachableSession({ client, exchange }: RequestContext): Session | undefined {
  return client.id !== undefined && exchange.streams ? (client as Session) : undefined;
}

/**
 * Runs `work` so that a `notifications/cancelled`, at any front end, interrupts the exchange. So
 * does resuming the request: a stream that its client has lost may look alive from here for many
 * minutes, and would keep the leases on the task's questions.
 */
export async function cancellable<T>(context: RequestContext, work: () => Promise<T>): Promise<T> {
  const { api, exchange, client, requestId } = context;
  if (client.id === undefined) return work();
  const topic = topics.cancelled(client.id, requestId);
  const { owner } = exchange.caller;
  const id = context.resumed && newId();
  const unsubscribe = await api.pubSub.subscribe(owner, [topic], {
    message: (successor) => {
      if (successor !== id) exchange.interrupt(successor === null ? 'cancelled' : 'closing');
    },
  });
  const working = id ? api.pubSub.publish(owner, topic, id).then(work) : work();
  const outcome = await working.finally(unsubscribe);
  if (exchange.interruption !== 'cancelled') return outcome;
  throw new RpcError(CODES.requestCancelled, 'The request was cancelled.');
}

/** `tasks/result`: blocks until the task ends, and sends its questions meanwhile. */
export async function awaitResult(
  context: RequestContext,
  handles: Handles,
  taskId: unknown,
): Promise<JsonObject> {
  const { api, exchange, requestId } = context;
  let task = await api.tasks.get(exchange.caller, taskId);
  if (!task.record.outcome) {
    const session = reachableSession(context);
    const questions = session && new QuestionSender(api, exchange, session, true);
    const live = task;
    task = await cancellable(context, () => {
      makeResumable(context, { of: 'result', requestId, taskId: live.id });
      return waitOn(api, exchange, live, { onChange: (change) => questions?.update(change) });
    }).finally(() => questions?.close());
  }
  const result = task.result && context.card ? handles.forCard(task.result, task) : task.result;
  if (result) return { ...result, _meta: { ...result._meta, ...relatedTo(task.id) } };
  if (task.record.outcome) throw errorOfTask(task);
  throw exchange.interruption instanceof Refusal ? exchange.interruption : new ResumeElsewhere();
}

/** Waits for a plain call's task, and sends its questions meanwhile. */
export async function awaitPlainCall(
  context: RequestContext,
  handles: Handles,
  wait: Wait,
  progressToken?: string | number,
  progressSince?: number,
): Promise<object> {
  const { api, exchange, requestId } = context;
  const { task, first } = wait;
  const session = reachableSession(context);
  const questions = session && new QuestionSender(api, exchange, session, false);
  if (!task.record.outcome) {
    makeResumable(context, { of: 'call', requestId, taskId: task.id, first, progressToken });
  }
  try {
    return await handles.wait(exchange, wait, {
      askable: session?.askable ?? [],
      card: context.card,
      progressToken,
      progressSince,
      // A 2025 client that disconnects may resume the stream, or find the task later.
      disconnectCancels: false,
      onChange: (change) => questions?.update(change),
    });
  } finally {
    if (exchange.interruption === 'elapsed') questions?.closeLater();
    else questions?.close();
  }
}

function makeResumable(context: RequestContext, eventId: EventId): void {
  const session = reachableSession(context);
  if (!session) return;
  // A client of an earlier version may parse even empty data as a message.
  const withData = session.protocolVersion === VERSION_2025;
  context.exchange.open(encodeEventId(eventId), withData);
}

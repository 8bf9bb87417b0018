import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../../base/errors.js';
import { newId } from '../../../base/id.js';
import { notification } from '../../../base/net/json-rpc.js';
import type { Session } from '../../../redis/sessions.js';
import type { FrontEndApi } from '../../tasks/api.js';
import type { TaskSnapshot } from '../../tasks/snapshot.js';
import type { Exchange } from '../exchange.js';
import { ProgressFeed } from '../projection.js';
import type { ToolList } from '../tool-list.js';
import { encodeEventId } from './event-id.js';
import { VERSION_2025 } from './handshake.js';
import { relatedTo, statusNotification } from './messages.js';
import { topics } from './outbound-id.js';
import { QuestionSender } from './question-sender.js';
import { StatusRepeater } from './vscode.js';

/**
 * The reply that creates a task is written before its job is added, but travels on another
 * connection. Notifications wait until a task is this old, so that the reply arrives first.
 */
const MIN_TASK_AGE = 15;

/**
 * A session's own stream: status, progress and questions of the tasks that it follows, from
 * `since` on. A session has one such stream, so a new one ends the last.
 */
export async function streamSession(
  { api, toolList }: { api: FrontEndApi; toolList: ToolList },
  exchange: Exchange,
  session: Session,
  since?: number,
): Promise<void> {
  const { pubSub } = api;
  const questions = new QuestionSender(api, exchange, session, true);
  const progress = new ProgressFeed(since ?? api.now());
  const versions = new Map<string, number>();
  let reached = since ?? 0;
  const eventId = (): string => encodeEventId({ of: 'session', since: reached });
  const sendStatus = (task: TaskSnapshot): Promise<void> =>
    exchange.send(statusNotification(task), eventId());
  let repeater: StatusRepeater | undefined;

  async function notify(task: TaskSnapshot): Promise<void> {
    const { record } = task;
    const wait = record.createdAt + MIN_TASK_AGE - api.now();
    if (wait > 0) await sleep(Math.min(wait, MIN_TASK_AGE));

    repeater?.update(task);
    if (versions.get(task.id) !== record.version || task.progress?.stalledMs) {
      const origin = record.progressToken && task.seal.open('progressToken', record.progressToken);
      const update = origin && origin.session === session.id && progress.next(task, origin.token);
      reached = Math.max(reached, record.updatedAt);
      if (update) {
        const params = { ...update.params, _meta: relatedTo(task.id) };
        await exchange.send({ ...update, params }, eventId());
      }
      await sendStatus(task);
    }
    if (record.outcome) versions.delete(task.id);
    else versions.set(task.id, record.version);
    await questions.update(task);
  }

  const id = newId();
  const topic = topics.listening(session.id);
  // Every front end gets messages in the same order, so of two streams opened at once, one stays.
  let announced = false;
  const unsubscribe = await pubSub.subscribe(session.owner, [topic], {
    message: (newest) => {
      if (newest === id) announced = true;
      else if (announced || newest === null) exchange.interrupt('cancelled');
    },
    gap: () => (announced = true),
  });
  let unwatch: (() => void) | undefined;
  try {
    await pubSub.publish(session.owner, topic, id);
    await api.streams.hold(session.owner, () => {
      exchange.open(session.protocolVersion === VERSION_2025 ? eventId() : undefined);
      unwatch = toolList.watch(
        () =>
          void exchange.send(notification('notifications/tools/list_changed', {})).catch(ignore),
      );
      if (session.vscode) repeater = new StatusRepeater(api, exchange.caller, session, sendStatus);
      // A repeater needs every live task, and not only those that have changed.
      const from = { session: session.id, since: repeater ? 0 : reached };
      return api.watches.session(exchange.caller, from, exchange.signal, notify);
    });
  } finally {
    repeater?.close();
    unwatch?.();
    unsubscribe();
    questions.close();
  }
}

import { z } from 'zod';
import { notification } from '../../../base/net/json-rpc.js';
import { retry } from '../../../base/retry.js';
import type { EventPage, Replay } from '../../../redis/event-log.js';
import { RedisUnavailable } from '../../../redis/namespace.js';
import { occurrenceOf } from '../../../task/event.js';
import type { FrontEndApi } from '../../tasks/api.js';
import { type Exchange, requireStream, subscriptionTag } from '../exchange.js';
import { Backlog } from './backlog.js';
import { readParams, type SubscriptionRequest, unlessProblem } from './params.js';

const PAGE_SIZE = 100;
const MIN_HEARTBEAT = 1000;

const StreamParams = z.object({ heartbeatMs: z.int().positive().optional() });

/** `events/stream`: reads the log to its end, and then follows its owner's feed until either side leaves. */
export async function streamEvents(
  api: FrontEndApi,
  { request, filter, replay }: SubscriptionRequest,
  exchange: Exchange,
): Promise<object> {
  const { keepAlive } = api.settings;
  const suggested = readParams(StreamParams, request).heartbeatMs ?? keepAlive;
  const heartbeatMs = Math.max(MIN_HEARTBEAT, Math.min(suggested, keepAlive));
  requireStream(exchange);
  const _meta = subscriptionTag(request.id);
  const { signal } = exchange;

  let sentAt = 0;
  const send = (kind: string, params: object): Promise<void> => {
    sentAt = performance.now();
    return exchange.send(notification(`notifications/events/${kind}`, { ...params, _meta }));
  };
  const backlog = new Backlog(filter);
  const read = async (from: Replay): Promise<EventPage> => {
    const page = unlessProblem(await api.eventLog.read(filter, from, PAGE_SIZE));
    backlog.join(page);
    return page;
  };
  const when = (error: unknown): boolean => error instanceof RedisUnavailable && !signal.aborted;

  let unread = false;
  let resume: (() => void) | undefined;
  const wake = (): void => {
    unread = true;
    resume?.();
  };
  const untilWoken = async (ms: number): Promise<void> => {
    const timer = setTimeout(wake, ms);
    await new Promise<void>((resolve) => (resume = resolve));
    clearTimeout(timer);
  };

  const follow = async (): Promise<void> => {
    let page = await read(replay);
    for (let first = true; !signal.aborted; first = false) {
      const { start, truncated, events, cursor, more } = page;
      if (first || truncated) await send('active', { cursor: start, truncated, heartbeatMs });
      for (const { event, after } of events) {
        await send('event', { ...occurrenceOf(event), cursor: after });
      }
      if (performance.now() >= sentAt + heartbeatMs) await send('heartbeat', { cursor });
      if (!more && !unread) await untilWoken(Math.ceil(sentAt + heartbeatMs - performance.now()));
      if (signal.aborted) return;
      unread = false;
      page = backlog.take(cursor) ?? (await retry(() => read({ cursor }), { when }));
    }
  };

  signal.addEventListener('abort', wake);
  await api.streams.hold(filter.owner, () =>
    api.eventFeeds.during(filter.owner, (page) => backlog.add(page) && wake(), follow),
  );
  return { _meta };
}

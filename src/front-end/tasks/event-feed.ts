import { retry } from '../../base/retry.js';
import type { EventLog, EventPage } from '../../redis/event-log.js';
import { RedisUnavailable } from '../../redis/namespace.js';
import { ownerGroup } from '../../task/owner.js';
import { EVENTS_TOPIC, type PubSub } from './pub-sub.js';

const PAGE_SIZE = 100;

/** Is given each page of an owner's log, or nothing if the feed has missed some of it. */
export type FeedListener = (page?: EventPage) => void;

/** Reads each owner's new events once, for all of that owner's streams in this process. */
export class EventFeeds {
  readonly #feeds = new Map<string, Feed>();

  /** A quiet log is read every `interval`, so that its streams' cursors move on with the clock. */
  constructor(
    private readonly log: EventLog,
    private readonly pubSub: PubSub,
    private readonly interval: number,
  ) {}

  /** While `work` runs, `listener` is given every event that comes after its start. */
  async during(owner: string, listener: FeedListener, work: () => Promise<void>): Promise<void> {
    const group = ownerGroup(owner);
    const feed = this.#feeds.get(group) ?? new Feed(owner, this.log, this.pubSub, this.interval);
    this.#feeds.set(group, feed);
    feed.listeners.add(listener);
    try {
      await feed.opened;
      await work();
    } finally {
      feed.listeners.delete(listener);
      if (feed.listeners.size === 0) {
        this.#feeds.delete(group);
        feed.close();
      }
    }
  }
}

class Feed {
  readonly listeners = new Set<FeedListener>();
  readonly opened: Promise<void>;
  #cursor?: string;
  #unread = false;
  #reading = false;
  #timer?: NodeJS.Timeout;
  #unsubscribe?: () => void;

  constructor(
    private readonly owner: string,
    private readonly log: EventLog,
    pubSub: PubSub,
    interval: number,
  ) {
    this.opened = this.#open(pubSub, interval);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#unsubscribe?.();
  }

  async #open(pubSub: PubSub, interval: number): Promise<void> {
    const wake = (): void => {
      this.#unread = true;
      if (this.#cursor && !this.#reading) void this.#read();
    };
    this.#unsubscribe = await pubSub.subscribe(this.owner, [EVENTS_TOPIC], {
      record: wake,
      gap: wake,
    });
    this.#cursor = (await this.log.readAll(this.owner, undefined, 0)).cursor;
    this.#timer = setInterval(wake, interval);
    if (this.#unread) wake();
  }

  async #read(): Promise<void> {
    const when = (error: unknown): boolean =>
      error instanceof RedisUnavailable && this.listeners.size > 0;
    this.#reading = true;
    while (this.#unread && this.listeners.size > 0) {
      this.#unread = false;
      // After a fault each stream reads for itself, and so fails with an error of its own.
      const page = await retry(() => this.log.readAll(this.owner, this.#cursor, PAGE_SIZE), {
        when,
      }).catch(() => undefined);
      this.#cursor = page?.cursor ?? this.#cursor;
      if (page?.more) this.#unread = true;
      for (const listener of this.listeners) listener(page?.truncated ? undefined : page);
    }
    this.#reading = false;
  }
}

import type { EventFilter, TaskEvent } from '../task/event.js';
import { listOf, type Namespace } from './namespace.js';

/** Why a subscription that names a task cannot begin. */
export interface FilterProblem {
  problem: 'missing' | 'unreadable' | 'child' | 'other_tool';
}

/** Where a subscription is to go on from. Without a cursor, that is now. */
export interface Replay {
  cursor?: string;
  maxAgeMs?: number;
}

export interface EventPage {
  /** The cursor at which the page begins, and whether events before that were skipped. */
  start: string;
  truncated: boolean;
  events: { event: TaskEvent; after: string }[];
  cursor: string;
  more: boolean;
}

/** Reads owners' logs of events. The scripts that change a task append to them. */
export class EventLog {
  constructor(private readonly namespace: Namespace) {}

  /** Every event of the owner's, whatever its name. */
  readAll(owner: string, cursor: string | undefined, limit: number): Promise<EventPage> {
    return this.read({ owner }, { cursor }, limit) as Promise<EventPage>;
  }

  async read(
    filter: EventFilter | { owner: string },
    replay: Replay,
    limit: number,
  ): Promise<EventPage | FilterProblem> {
    const args = { filter, ...replay, limit };
    const page = await this.namespace.run<EventPage | FilterProblem>('read-events', args);
    return 'problem' in page ? page : { ...page, events: listOf(page.events) };
  }
}

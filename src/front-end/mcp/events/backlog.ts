import type { EventPage } from '../../../redis/event-log.js';
import { type EventFilter, nameOf } from '../../../task/event.js';

/** A stream that is further behind than this reads the log for itself, at its client's pace. */
const MAX_EVENTS = 1000;

interface Cursor {
  ms: number;
  seq: number;
  seen: number;
}

/**
 * What a stream has yet to send of its owner's feed. It chooses events and moves its cursor as
 * `read_events` does, in lua/shared/event-log.lua.
 */
export class Backlog {
  #events: EventPage['events'] = [];
  /** Unset while the stream is behind the feed. */
  #cursor?: Cursor;
  /** How far the feed has read, if it has brought a page since it last missed one. */
  #fed?: Cursor;

  constructor(private readonly filter: EventFilter) {}

  /** The stream has read the log for itself, up to the end of this page. */
  join({ cursor, more }: EventPage): void {
    const end = parse(cursor);
    if (!more && !(this.#fed && isBefore(end, this.#fed))) this.#cursor = end;
  }

  /** Takes a page of the feed. Returns whether the stream now has something to do. */
  add(page?: EventPage): boolean {
    const cursor = this.#cursor;
    this.#fed = page && parse(page.cursor);
    if (!page || !cursor || this.#events.length > MAX_EVENTS) {
      this.#cursor = undefined;
      this.#events = [];
      return true;
    }
    const { name, tool, taskId } = this.filter;
    for (const { event, after } of page.events) {
      if (nameOf(event) !== name || event.tool !== (tool ?? event.tool)) continue;
      if (taskId && (event.taskId !== taskId || event.ordinal <= cursor.seen)) continue;
      if (!skipTo(cursor, parse(after))) continue;
      if (taskId) cursor.seen = event.ordinal;
      this.#events.push({ event, after: format(cursor) });
    }
    skipTo(cursor, this.#fed!);
    return this.#events.length > 0;
  }

  /** The page that follows `start`, unless the stream must read it for itself. */
  take(start: string): EventPage | undefined {
    if (!this.#cursor) return undefined;
    const events = this.#events.splice(0);
    return { start, truncated: false, events, cursor: format(this.#cursor), more: false };
  }
}

function parse(text: string): Cursor {
  const [ms = 0, seq = 0, seen = 0] = text.split('-').map(Number);
  return { ms, seq, seen };
}

function format({ ms, seq, seen }: Cursor): string {
  return `${ms}-${seq}-${seen}`;
}

function isBefore(a: Cursor, b: Cursor): boolean {
  return a.ms < b.ms || (a.ms === b.ms && a.seq < b.seq);
}

/** Returns whether that moved the cursor. */
function skipTo(cursor: Cursor, place: Cursor): boolean {
  if (!isBefore(cursor, place)) return false;
  cursor.ms = place.ms;
  cursor.seq = place.seq;
  return true;
}

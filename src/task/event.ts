import type { EventOccurrence } from '@modelcontextprotocol/server/ext/events';
import { digest } from '../base/id.js';
import { type Outcome, STATUS_OF } from './states.js';

export const EVENT_NAMES = ['task.ended', 'task.input_required'] as const;
export type EventName = (typeof EVENT_NAMES)[number];

/** An owner's log keeps at least this many events, until it has had no new one for this long. */
export const MAX_EVENTS = 10_000;
export const EVENT_RETENTION = 86_400_000;

/** The events that a subscription is for. */
export interface EventFilter {
  owner: string;
  name: EventName;
  taskId?: string;
  tool?: string;
}

/** A place in an owner's log: see lua/shared/event-log.lua. */
export const CURSOR = /^\d{1,14}-\d{1,9}-\d{1,9}$/;

/** An event, as scripts give it. */
export interface TaskEvent {
  taskId: string;
  tool: string;
  /** Set if the task has ended. Otherwise it has asked for input. */
  outcome?: Outcome;
  /** How many questions the task had asked by then, or 1 for its ending. */
  ordinal: number;
  time: number;
}

export function nameOf({ outcome }: Pick<TaskEvent, 'outcome'>): EventName {
  return outcome ? 'task.ended' : 'task.input_required';
}

/** The event as clients get it. Its id is the same whether it came from the log or the record. */
export function occurrenceOf({ taskId, tool, outcome, ordinal, time }: TaskEvent): EventOccurrence {
  return {
    eventId: `evt_${digest(taskId, outcome ?? String(ordinal))}`,
    name: nameOf({ outcome }),
    timestamp: new Date(time).toISOString(),
    data: { taskId, tool, status: outcome ? STATUS_OF[outcome] : 'input_required', outcome },
  };
}

import { newId } from '../../../base/id.js';
import { isJsonObject } from '../../../base/json.js';

/**
 * What a request to the client is for. Its id says so, because the reply may come to any front
 * end: a `question` of a task, the `result` of the client's own task for one, or a question from
 * a `prepare`, which only the front end that runs it can use.
 */
export type Purpose =
  | { for: 'question' | 'result'; taskId: string; waitId: string }
  | { for: 'prepare'; ticket: string };

const ABOUT_TASK = /^(question|result)\.([0-9a-f]{32})\.([0-9a-f]{32})\.[0-9a-f]+$/;
const ABOUT_PREPARE = /^prepare\.([0-9a-f]{32})$/;

/** Never the same twice, as JSON-RPC asks, even for a question that is asked again. */
export function outboundId(purpose: Purpose): string {
  if (purpose.for === 'prepare') return `prepare.${purpose.ticket}`;
  return `${purpose.for}.${purpose.taskId}.${purpose.waitId}.${newId().slice(0, 12)}`;
}

export function purposeOf(id: unknown): Purpose | undefined {
  const [, kind, taskId, waitId] = ABOUT_TASK.exec(String(id)) ?? [];
  if (taskId && waitId) return { for: kind as 'question' | 'result', taskId, waitId };
  const [, ticket] = ABOUT_PREPARE.exec(String(id)) ?? [];
  return ticket ? { for: 'prepare', ticket } : undefined;
}

/** Whether an unchecked message is a client's reply to a question of a task. */
export function answersTask(message: unknown): boolean {
  if (!isJsonObject(message) || 'method' in message || typeof message.id !== 'string') return false;
  const purpose = purposeOf(message.id);
  return purpose !== undefined && purpose.for !== 'prepare';
}

/** The topics of the messages that front ends send each other about a session. */
export const topics = {
  /** The client has cancelled this request or, if the message names a stream, resumed it on that. */
  cancelled: (session: string, id: unknown): string => `cancelled ${session} ${JSON.stringify(id)}`,
  /** The client has replied to a question from `prepare`. */
  prepared: (session: string, ticket: string): string => `prepared ${session} ${ticket}`,
  /** The client's answer to the question named in the message was not valid. */
  rejected: (session: string): string => `rejected ${session}`,
  /** The stream named in the message is the session's only one now. */
  listening: (session: string): string => `listening ${session}`,
};

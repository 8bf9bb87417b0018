import type { Connection } from '../../client/connection.js';
import { CommandError } from './client.js';

export const MATCHES_SHOWN = 5;

/** The id of the caller's task that `given` is, or begins. Other text is left for the server to refuse. */
export async function wholeId(connection: Connection, given: string): Promise<string> {
  const id = given.trim().toLowerCase();
  if (!/^[\da-f]{1,31}$/.test(id)) return id;
  const ids: string[] = [];
  for await (const { taskId } of connection.list({ idPrefix: id })) ids.push(taskId);
  return onlyMatch(id, ids);
}

export function onlyMatch(prefix: string, ids: string[]): string {
  const [first, second] = ids;
  if (first && !second) return first;
  const shown = ids.slice(0, MATCHES_SHOWN).join(', ');
  throw new CommandError(
    first
      ? `Several task ids begin with ${prefix}: ${shown}. Type more of the id.`
      : `No task id begins with ${prefix}. The task may have expired. A running child task needs its whole id.`,
  );
}

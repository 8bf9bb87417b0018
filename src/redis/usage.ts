import { isAnonymous } from '../task/owner.js';
import { DAY } from '../task/timing.js';
import { USAGE_DAYS, type UsageRow } from '../task/usage.js';
import type { Namespace } from './namespace.js';
import { PagedReader } from './paged-reader.js';

/** Each day that is kept, from the one in which `since` falls to today: see lua/shared/usage.lua. */
export async function* readUsage(
  namespace: Namespace,
  since: number,
  now: number,
): AsyncGenerator<{ day: string; rows: UsageRow[] }> {
  const reader = new PagedReader(namespace);
  const first = Math.floor(Math.max(since / DAY, now / DAY - USAGE_DAYS));
  for (let number = first; number <= now / DAY; number++) {
    const day = new Date(number * DAY).toISOString().slice(0, 10);
    const fields = await reader.readAll(namespace.key('usage', String(number)));
    yield { day, rows: [...fields].map(([field, figures]) => rowOf(day, field, figures)) };
  }
}

function rowOf(day: string, field: string, figures: string): UsageRow {
  const space = field.indexOf(' ');
  const group = field.slice(space + 1) || '(others)';
  const owner = isAnonymous(group) ? '(anonymous)' : group;
  const [tasks = 0, failed = 0, ms = 0, bytes = 0] = figures.split(' ').map(Number);
  return { day, owner, tool: field.slice(0, space), tasks, failed, seconds: ms / 1000, bytes };
}

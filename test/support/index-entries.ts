import { stageOf } from '../../src/task/filter.js';

/** What the index should hold for a record or a tombstone: see src/redis/lua/shared/index.lua. */
export function indexEntriesOf(task: any): string[] {
  const { id, tool, owner, parent, outcome, position, endedAt } = task;
  const place = outcome ? `${endedAt}.${position}` : position;
  const stage = stageOf(task) + (task.recovered ? '+recovered' : '');
  const listed = (scope: string) => `${scope} ${stage} ${tool} ${place} ${id}`;
  const own = `${Buffer.byteLength(owner)}:${owner}`;
  if (!parent) return [listed('*'), listed(own), `=${id}`, `@${own} - - ${position} ${id}`];
  if (outcome === 'succeeded') return [];
  return outcome ? [listed(parent), `=${id}`] : [listed(parent)];
}

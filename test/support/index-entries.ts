import { stageOf } from '../../src/task/filter.js';

/** What the index should hold for a record or a tombstone: see src/redis/lua/shared/index.lua. */
export function indexEntriesOf(task: any): string[] {
  const { id, tool, owner, parent, outcome, createdAt, endedAt = createdAt } = task;
  const position = (time: number) => `${time}.${String(task.sequence % 10_000).padStart(4, '0')}`;
  const stage = stageOf(task) + (task.recovered ? '+recovered' : '');
  const listed = (scope: string) => `${scope} ${stage} ${tool} ${position(endedAt)} ${id}`;
  const own = `${Buffer.byteLength(owner)}:${owner}`;
  if (!parent)
    return [listed('*'), listed(own), `=${id}`, `@${own} - - ${position(createdAt)} ${id}`];
  if (outcome === 'succeeded') return [];
  return outcome ? [listed(parent), `=${id}`] : [listed(parent)];
}

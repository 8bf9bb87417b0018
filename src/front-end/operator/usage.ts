import { z } from 'zod';
import { formatDuration, formatSize } from '../../base/quantity.js';
import type { Namespace } from '../../redis/namespace.js';
import type { Processes } from '../../redis/processes.js';
import { readUsage } from '../../redis/usage.js';
import { DAY } from '../../task/timing.js';
import { NO_USAGE, USAGE_DAYS, type UsageRow, UsageSums } from '../../task/usage.js';

export const USAGE_QUERY = z.object({
  days: z.coerce.number().int().min(0).max(USAGE_DAYS).default(7),
  /** What the rows are sorted by, the largest first. */
  figure: z.enum(['tasks', 'failed', 'seconds', 'bytes']).default('tasks'),
});

const ROWS_SHOWN = 100;

/** What owners have used, as `longhaul usage --since <days>d` counts it. */
export class OperatorUsage {
  constructor(private readonly deps: { namespace: Namespace; processes: Processes }) {}

  async read({ days, figure }: z.infer<typeof USAGE_QUERY>): Promise<object> {
    const now = this.deps.processes.now();
    const [byDay, byUse] = [new UsageSums(['day']), new UsageSums(['owner', 'tool'])];
    for await (const { day, rows } of readUsage(this.deps.namespace, now - days * DAY, now)) {
      byDay.add([{ day, ...NO_USAGE }, ...rows]);
      byUse.add(rows);
    }
    const rows = byUse.rows.toSorted((a, b) => b[figure] - a[figure]);
    return {
      days: byDay.rows.map(withWords),
      rows: rows.slice(0, ROWS_SHOWN).map(withWords),
      more: Math.max(0, rows.length - ROWS_SHOWN),
    };
  }
}

function withWords(row: UsageRow): object {
  const words = { seconds: formatDuration(row.seconds * 1000), bytes: formatSize(row.bytes) };
  return { ...row, words };
}

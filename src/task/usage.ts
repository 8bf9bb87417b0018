/** How long a day's usage is kept after that day. */
export const USAGE_DAYS = 90;

export const USAGE_KEYS = ['day', 'owner', 'tool'] as const;
export type UsageKey = (typeof USAGE_KEYS)[number];

export interface Usage {
  tasks: number;
  failed: number;
  /** For how long its attempts held a worker's slot. */
  seconds: number;
  /** What its transfers moved. */
  bytes: number;
}

/** `day` is a date in UTC, such as `2030-01-31`. */
export type UsageRow = Partial<Record<UsageKey, string>> & Usage;

export const NO_USAGE: Usage = { tasks: 0, failed: 0, seconds: 0, bytes: 0 };

/** Adds up the rows that agree in the keys `by`. */
export class UsageSums {
  readonly #sums = new Map<string, UsageRow>();

  constructor(private readonly by: readonly UsageKey[]) {}

  add(rows: UsageRow[]): void {
    for (const row of rows) {
      const keys = this.by.map((key) => [key, row[key]] as const);
      const name = JSON.stringify(keys);
      const sum = this.#sums.get(name) ?? { ...Object.fromEntries(keys), ...NO_USAGE };
      sum.tasks += row.tasks;
      sum.failed += row.failed;
      sum.seconds = Math.round((sum.seconds + row.seconds) * 1000) / 1000;
      sum.bytes += row.bytes;
      this.#sums.set(name, sum);
    }
  }

  /** In the order of their keys. */
  get rows(): UsageRow[] {
    return [...this.#sums].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, sum]) => sum);
  }
}

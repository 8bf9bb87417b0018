import { deepStrictEqual } from 'node:assert';
import type { Keyspace } from '../../support/keyspace.js';
import { PREFIX } from './scripts.js';

/** Usage counts each ending once, for its owner and tool. */
export function checkUsage(
  keyspace: Keyspace,
  ended: { owner: string; tool: string; outcome?: string }[],
) {
  const counted = Object.entries(keyspace)
    .filter(([key]) => key.startsWith(`${PREFIX}usage:`))
    .flatMap(([, { value }]) => Object.entries<string>(value as never))
    .flatMap(([row, figures]) => {
      const [tasks, failed] = figures.split(' ').map(Number);
      return Array.from({ length: tasks! }, (_, nth) => `${row} ${nth < failed!}`);
    });
  const expected = ended.map(
    ({ owner, tool, outcome }) => `${tool} ${owner} ${!/^(succeeded|cancelled)$/.test(outcome!)}`,
  );
  deepStrictEqual(counted.toSorted(), expected.toSorted());
}

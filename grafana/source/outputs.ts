import { fileURLToPath } from 'node:url';
import { overview } from './overview.js';
import { pools } from './pools.js';
import { transfers } from './transfers.js';

/** Each dashboard's file, with the text that it should have. */
export function outputs(): [path: string, text: string][] {
  return Object.entries({ overview, pools, transfers }).map(([name, dashboard]) => [
    fileURLToPath(new URL(`../dashboards/${name}.json`, import.meta.url)),
    `${JSON.stringify(dashboard, null, 2)}\n`,
  ]);
}

// Writes the dashboards, and the table in docs/metrics.md, from the catalogue: npm run grafana
import { writeFile } from 'node:fs/promises';
import { outputs } from './source/outputs.js';

for (const [path, text] of await outputs()) {
  await writeFile(path, text);
  console.log(path);
}

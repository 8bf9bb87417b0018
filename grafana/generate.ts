// Writes the dashboards from their source: npm run grafana
import { writeFile } from 'node:fs/promises';
import { outputs } from './source/outputs.js';

for (const [path, text] of outputs()) {
  await writeFile(path, text);
  console.log(path);
}

// Writes the tables of docs/reference.md, and commands.schema.json, from the code: npm run docs
import { readFileSync, writeFileSync } from 'node:fs';
import { editorSchema } from '../../workers/commands/schema.js';
import { withTables } from './reference.js';

const page = new URL('../../docs/reference.md', import.meta.url);
writeFileSync(page, withTables(readFileSync(page, 'utf8')));
writeFileSync(
  new URL('../../commands.schema.json', import.meta.url),
  JSON.stringify(editorSchema()),
);

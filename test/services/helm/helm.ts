import { writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { Process, temporaryDirectory } from '../../support/process.js';
import { program, ROOT } from '../../support/programs.js';

export const CHART = join(ROOT, 'helm');
export const REQUIRED = { image: 'longhaul:1', store: 's3://files/kept', existingSecret: 'keys' };

if (Object.keys(networkInterfaces()).join() !== 'lo')
  throw new Error('These tests need a network with only loopback. Run "npm run test:helm".');

/** Starts a program with a fresh home, and no other variables than these. */
export function isolated(command: string[], env: Record<string, string> = {}) {
  const HOME = temporaryDirectory();
  const variables = Object.entries({ HOME, ...env }).map((pair) => pair.join('='));
  return new Process('env', ['-i', ...variables, ...command], { cwd: HOME });
}

/** Returns what it prints, or throws its error. */
export async function run(command: string[]) {
  const child = isolated(command);
  if (await child.closed) throw new Error(child.stderr + child.stdout);
  return child.stdout;
}

export function jsonFile(content: object) {
  const path = join(temporaryDirectory(), 'file.json');
  writeFileSync(path, JSON.stringify(content));
  return path;
}

export function helm(args: string[], values: object = {}) {
  return run([program('helm'), ...args, '-f', jsonFile({ ...REQUIRED, ...values })]);
}

/** The objects of the release `lh` in the namespace `team`, by `kind/name`. */
export async function render(values: object = {}, chart = CHART): Promise<Record<string, any>> {
  const text = await helm(['template', 'lh', chart, '-n', 'team'], values);
  const objects = parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
  return Object.fromEntries(objects.map((made) => [`${made.kind}/${made.metadata.name}`, made]));
}

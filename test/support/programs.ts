import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');

const FOR_BENCHMARKS = new Set(['aria2c', 's5cmd']);

/** The path of a program that `.ci/setup` installs. A missing one fails the test; it never skips. */
export function program(name: string): string {
  const tools = join(ROOT, '.cache/tools');
  const installed = existsSync(tools)
    ? readdirSync(tools).map((env) => join(tools, env, 'bin'))
    : [];
  const found = [...installed, ...(process.env.PATH ?? '').split(delimiter), '/usr/sbin']
    .map((directory) => join(directory, name))
    .find((path) => existsSync(path));
  const setup = FOR_BENCHMARKS.has(name) ? '.ci/setup --bench' : '.ci/setup';
  if (!found) throw new Error(`${name} is not installed. Run ${setup}, or put it on the PATH.`);
  return found;
}

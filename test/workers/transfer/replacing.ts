import { expect } from 'vitest';
import type { Tree } from './sets.js';

/** What becomes of each kind of file at the destination, as docs/files.md has it. */
export const FATES = {
  own: { equal: 'skipped', own: 'replaced', edited: 'conflict', users: 'conflict' },
  changed: { equal: 'skipped', own: 'replaced', edited: 'replaced', users: 'replaced' },
  always: { equal: 'replaced', own: 'replaced', edited: 'replaced', users: 'replaced' },
  never: { equal: 'skipped', own: 'skipped', edited: 'skipped', users: 'skipped' },
};

/** One source, one destination, and a tool that goes between them. */
export interface Route {
  writeSource(tree: Tree): unknown;
  writeDestination(tree: Tree): unknown;
  /** By path, what the tool says of each of these files. */
  transfer(paths: string[], overwrite?: string): Promise<Record<string, any>>;
  holds(tree: Tree): Promise<unknown>;
}

/** Of a tool's result, or a line of a report. */
export function fateOf({ diagnostics, kind, replaced, skipped, status }: any): string {
  if (replaced) return 'replaced';
  return diagnostics?.kind ?? kind ?? status ?? (skipped ? 'skipped' : 'copied');
}

/** All contents have one size, so that only their bytes can tell them apart. */
export async function expectFates(route: Route, overwrite: keyof typeof FATES) {
  await route.writeSource({ own: 'old', edited: 'old' });
  await route.transfer(['own', 'edited']);
  const source: Tree = { equal: 'new', own: 'new', edited: 'old', users: 'new' };
  await route.writeSource({ equal: 'new', own: 'new', users: 'new' });
  await route.writeDestination({ equal: 'new', edited: 'OLD', users: 'NEW' });
  const expected: Tree = { equal: 'new', own: 'old', edited: 'OLD', users: 'NEW' };
  for (const [path, fate] of Object.entries(FATES[overwrite]))
    if (fate === 'replaced') expected[path] = source[path]!;

  const said = await route.transfer(
    Object.keys(source),
    overwrite === 'own' ? undefined : overwrite,
  );
  const fates = Object.entries(said).map(([path, result]) => [path, fateOf(result)]);
  expect(Object.fromEntries(fates)).toEqual(FATES[overwrite]);
  await route.holds(expected);
}

export async function byPath(paths: string[], run: (path: string) => Promise<any>) {
  const entries = paths.map(async (path) => [path, (await run(path)).result.structuredContent]);
  return Object.fromEntries(await Promise.all(entries));
}

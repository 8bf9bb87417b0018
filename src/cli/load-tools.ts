import { existsSync } from 'node:fs';
import { transferTools } from '../../workers/transfers.js';
import * as longhaul from '../index.js';
import { SETTINGS } from '../settings/settings.js';
import { messageOf, SetupError } from '../task/faults.js';
import { isJsonObject } from '../task/json.js';
import { isTool, type Tool } from '../tool/define-tool.js';
import { createRegistry, type Registry } from '../tool/registry.js';
import type { CliSettings } from './settings.js';

/** The built-in tools, and those that the modules in `--tools` export. */
export async function loadTools(settings: CliSettings): Promise<Registry> {
  const shared = Object.entries(settings).filter(([name]) => name in SETTINGS.shape);
  const tools: Tool[] = transferTools(Object.fromEntries(shared));
  for (const path of settings.tools ?? []) tools.push(...(await toolsIn(path)));
  return createRegistry(tools);
}

/** The tools that one module exports, singly or in arrays. */
export async function toolsIn(path: string): Promise<Tool[]> {
  if (!existsSync(path))
    throw new SetupError(`There is no tools module at ${path}. Correct --tools.`);
  const exported = await importModule(path).catch((error: unknown) => {
    const why = messageOf(error)
      .replace(/\s+/g, ' ')
      .replace(/ Require stack:.*/, '')
      .trim();
    throw new SetupError(`The tools module ${path} cannot be loaded. Correct this in it: ${why}`);
  });
  const values = Object.values(exported).flatMap((value) =>
    isJsonObject(value) && !isTool(value) ? Object.values(value) : value,
  );
  const tools = values.flat().filter(isTool);
  if (tools.length > 0) return tools;
  throw new SetupError(`${path} exports no tool. Write: export const myTool = defineTool({ … }).`);
}

async function importModule(path: string): Promise<object> {
  const [{ createJiti }, zod] = await Promise.all([import('jiti'), import('zod')]);
  // A lone file, in no project, can use the two packages that every tool needs.
  const lent = Object.entries({ longhaul, zod }).filter(
    ([name]) => name === 'longhaul' || !createJiti(path).esmResolve(name, { try: true }),
  );
  const virtualModules = Object.fromEntries(lent);
  return createJiti(import.meta.url, { interopDefault: false, virtualModules }).import(path);
}

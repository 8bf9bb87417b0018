import { existsSync } from 'node:fs';
import { type Command, parseCommands } from '../../workers/commands/config.js';
import { missingPrograms } from '../../workers/commands/installed.js';
import { commandTool } from '../../workers/commands/tool.js';
import { requireRclone, requireRemoteVariables } from '../../workers/transfer/places/remotes.js';
import { transferTools } from '../../workers/transfers.js';
import { SetupError } from '../base/errors.js';
import type { Log } from '../base/log/logger.js';
import { readTextFile } from '../base/text-file.js';
import { SETTINGS } from '../settings/settings.js';
import type { Tool } from '../tool/define-tool.js';
import { createRegistry, type Registry } from '../tool/registry.js';
import { toolsExportedBy } from '../tools-module.js';
import type { CliSettings } from './settings.js';

/** The built-in tools, and those of `--tools`, `--commands` and `--wrap`. */
export async function loadTools(
  settings: CliSettings,
  log: Log,
  commands: Command[] = readCommands(settings),
): Promise<Registry> {
  const shared = Object.entries(settings).filter(([name]) => name in SETTINGS.shape);
  const tools: Tool[] = transferTools(Object.fromEntries(shared));
  for (const path of settings.tools ?? []) tools.push(...(await toolsIn(path)));
  tools.push(...commands.map(commandTool));
  const registry = createRegistry(tools);
  if (!settings.wrap) return registry;
  // Loaded here, so that only those who wrap a server pay for an MCP client.
  const { readServers, withWrappedTools } = await import('./wrapped-tools.js');
  return withWrappedTools(registry, readServers(settings.wrap, settings), log);
}

/** The same, for a worker. Unlike a front end, it needs the variables and programs that files name. */
export function loadWorkerTools(settings: CliSettings, log: Log): Promise<Registry> {
  requireRemoteVariables(settings);
  const commands = readCommands(settings);
  const served = commands.filter(
    ({ options }) => settings.pool?.includes(options.pool ?? 'default') ?? true,
  );
  for (const { unset } of served) if (unset) throw unset;
  for (const problem of missingPrograms(served, process.env.PATH)) log.warn(problem);
  const transfers = settings.pool?.includes('transfers') ?? true;
  const checked = transfers ? requireRclone(settings) : Promise.resolve();
  return checked.then(() => loadTools(settings, log, commands));
}

export function readCommands({ commands: path }: CliSettings): Command[] {
  return path ? parseCommands(readTextFile(path, '--commands'), path, process.env) : [];
}

/** The tools that one module exports. Throws if there are none. */
async function toolsIn(path: string): Promise<Tool[]> {
  if (!existsSync(path))
    throw new SetupError(`There is no tools module at ${path}.`, 'Correct --tools.');
  const tools = await toolsExportedBy(path);
  if (tools.length > 0) return tools;
  throw new SetupError(
    `${path} exports no tool.`,
    'Write: export const myTool = defineTool({ … }).',
  );
}

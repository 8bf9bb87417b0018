import { readFileSync } from 'node:fs';
import { parseConfig, type ServerEntry } from '../../workers/wrap/config.js';
import type { Log } from '../base/log/logger.js';
import { exceptLoopback, type ProxySettings } from '../base/net/proxy.js';
import { readTextFile } from '../base/text-file.js';
import { GrowingRegistry, type Registry } from '../tool/registry.js';
import { parseEnvFile } from './env-file.js';

/** The tools that handles need, which no other may replace. A worker knows them by name alone. */
export const HANDLE_TOOLS: readonly string[] = [
  'wait_task',
  'list_tasks',
  'cancel_task',
  'answer_task',
];

export function readServers(path: string, settings?: ProxySettings): ServerEntry[] {
  return parseConfig(readTextFile(path, '--wrap'), {
    path,
    env: process.env,
    proxies: settings && exceptLoopback(settings),
    readEnvFile: (envFile) => parseEnvFile(readFileSync(envFile)),
  });
}

/** `others`, and the tools of the servers in an `mcp.json`. */
export async function withWrappedTools(
  others: Registry,
  servers: ServerEntry[],
  log: Log,
  signal?: AbortSignal,
): Promise<Registry> {
  const registry = new GrowingRegistry(others);
  await addWrappedTools(registry, servers, log, signal);
  return registry;
}

/** Resolves when each server has listed its tools, or has been left to come up later. */
export async function addWrappedTools(
  registry: GrowingRegistry,
  servers: ServerEntry[],
  log: Log,
  signal?: AbortSignal,
): Promise<void> {
  const { wrapServers } = await import('../../workers/wrap/wrap.js');
  await wrapServers(servers, { registry, reserved: HANDLE_TOOLS, log, signal });
}

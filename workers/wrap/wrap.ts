import { messageOf, SetupError } from '../../src/base/errors.js';
import type { Log } from '../../src/base/log/logger.js';
import { retry } from '../../src/base/retry.js';
import { withTimeout } from '../../src/base/timeout.js';
import { isReplaceable, type Tool } from '../../src/tool/define-tool.js';
import type { GrowingRegistry } from '../../src/tool/registry.js';
import type { ServerEntry } from './config.js';
import { Connection } from './connection.js';
import { asName, toolsOf } from './tools.js';

export interface WrapDeps {
  registry: GrowingRegistry;
  /** Names that no tool may take, though they are not in the registry. */
  reserved: readonly string[];
  log: Log;
  /** Ends the attempts to reach servers that are down. */
  signal?: AbortSignal;
}

type Listed = Connection['tools'];

/** How long the start waits for a server. A host gives Longhaul itself about 30 s. */
const START_TIMEOUT = 10_000;
const MAX_RETRY_DELAY = 30_000;

/** Adds the servers' tools to the registry as durable ones: now, or when a server comes up. */
export async function wrapServers(entries: ServerEntry[], deps: WrapDeps): Promise<void> {
  const { registry, reserved, log, signal } = deps;
  const taken = [...registry.values()].flatMap((tool) => (isReplaceable(tool) ? [] : tool.name));
  const holders = new Map([...reserved, ...taken].map((name) => [name, 'Longhaul']));

  function add(entry: ServerEntry, tools: Tool[]): void {
    const server = `the server ${JSON.stringify(entry.name)}`;
    const clash = tools.find(({ name }) => holders.has(name))?.name;
    if (clash) {
      throw new SetupError(
        `Both ${holders.get(clash)} and ${server} have a tool named "${clash}".`,
        `Add "longhaul": { "prefix": "${asName(entry.name)}_" } to that server's entry.`,
      );
    }
    for (const { name } of tools) holders.set(name, server);
    registry.add(tools);
  }

  async function addWhenUp(entry: ServerEntry, first: Promise<Listed | Error>): Promise<void> {
    const server = `The server ${JSON.stringify(entry.name)}`;
    let reported: string | undefined;
    const attempt = async (): Promise<Listed> => {
      const outcome = await (reported === undefined ? first : list(entry, signal));
      if (!(outcome instanceof Error)) return outcome;
      if (outcome.message !== reported) {
        log.warn(
          `${server} cannot be reached (${outcome.message}). Its tools will appear when it is up. Correct its entry, or add "longhaul": false to leave it out.`,
        );
      }
      reported = outcome.message;
      throw outcome;
    };
    try {
      const delay = (failures: number): number => Math.min(250 * 2 ** failures, MAX_RETRY_DELAY);
      const listed = await retry(attempt, { when: () => true, delay, signal, ref: false });
      add(entry, toolsOf(entry, listed));
      log.info(`${server} is up, and its tools are offered`);
    } catch (error) {
      if (!signal?.aborted) log.error(`${server} is up, but is left out. ${messageOf(error)}`);
    }
  }

  const attempts = entries.map((entry) => list(entry, signal));
  const outcomes = await Promise.all(attempts.map((first) => withTimeout(START_TIMEOUT, first)));
  // In the file's order, so that every process lists the same tools in the same order.
  for (const [at, entry] of entries.entries()) {
    const outcome = outcomes[at];
    if (outcome instanceof Map) add(entry, toolsOf(entry, outcome));
  }
  for (const [at, entry] of entries.entries()) {
    if (outcomes[at] instanceof Map) continue;
    if (!outcomes[at]) {
      log.warn(
        `The server ${JSON.stringify(entry.name)} has not answered yet. Its tools will appear when it does.`,
      );
    }
    registry.expect(entry.options.pool ?? 'default');
    void addWhenUp(entry, attempts[at]!);
  }
}

/** Keeps no connection, so a front end that has listed the tools holds none. */
async function list({ address }: ServerEntry, signal?: AbortSignal): Promise<Listed | Error> {
  try {
    const connection = await Connection.open(address, signal);
    await connection.close();
    return connection.tools;
  } catch (error) {
    return error as Error;
  }
}

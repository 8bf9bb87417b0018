import { z } from 'zod';
import { messageOf, SetupError } from '../../src/base/errors.js';
import { isJsonObject, type JsonObject } from '../../src/base/json.js';
import { objectAt } from '../../src/base/net/json-rpc.js';
import { POOL, RATE_LIMIT } from '../../src/tool/define-tool.js';
import { checkNow } from '../../src/tool/schema.js';
import { ADDRESS, type Address, addressOf, type ConfigDeps } from './address.js';
import { parseJsonText } from './json-text.js';

/** One server of an `mcp.json`. */
export interface ServerEntry {
  name: string;
  address: Address;
  options: z.output<typeof OPTIONS>;
  /** The host's own choice of tools: those on every list of `only`, and not in `never`. */
  hostFilter: { only: string[][]; never: string[] };
}

const YES = /^"?(true|yes|1)"?$/i;
const NO = /^"?(false|no|0)"?$/i;

const duration = z.union([z.string(), z.number()]).optional();

/** Longhaul's options for a server, under the key `longhaul`, which hosts ignore. */
const OPTIONS = z.strictObject({
  prefix: z
    .string()
    .regex(/^[\w.-]*$/, 'use letters, digits, "_", "-" or "."')
    .default(''),
  tools: z.array(z.string()).optional(),
  repeatable: z.union([z.boolean(), z.array(z.string())]).default(false),
  pool: POOL.optional(),
  timeout: duration,
  retention: duration,
  rateLimit: RATE_LIMIT.optional(),
});

const names = z
  .union([z.array(z.string()), z.string().transform((text) => text.trim().split(/[\s,]+/))])
  .nullish();

/** Hosts add keys of their own, which are ignored. */
const ENTRY = ADDRESS.extend({
  disabledTools: names,
  disabled_tools: names,
  excludeTools: names,
  enabledTools: names,
  enabled_tools: names,
  includeTools: names,
  // Some hosts keep descriptions of the tools under this key.
  tools: names.catch(undefined),
  longhaul: OPTIONS.prefault({}),
});
type Entry = z.output<typeof ENTRY>;

/** The servers to wrap. Throws a `SetupError` that says where the file is wrong. */
export function parseConfig(text: string, deps: ConfigDeps): ServerEntry[] {
  let where = '';
  try {
    const root = parseJsonText(text);
    const file = isJsonObject(root) ? root : {};
    const wanted = serversIn(file).filter(([name, entry]) => !isLeftOut(name, entry, file));
    if (wanted.length === 0)
      throw new RangeError('it enables no server under "mcpServers" or "servers"');
    return wanted.map(([name, given]) => {
      where = `, at the server ${JSON.stringify(name)}`;
      const entry = checkNow(ENTRY, given);
      if (!entry.ok) throw new RangeError(entry.problems);
      if (JSON.stringify(entry.value).includes('\uFFFD'))
        throw new RangeError('a character in it cannot be read; save the file as UTF-8');
      return {
        name,
        address: addressOf(entry.value, deps),
        options: entry.value.longhaul,
        hostFilter: hostFilterOf(entry.value, file),
      };
    });
  } catch (error) {
    throw new SetupError(`Correct ${deps.path}${where}: ${messageOf(error)}.`);
  }
}

function serversIn(file: JsonObject): [name: string, entry: unknown][] {
  // The last is how VS Code's settings.json holds them.
  const lists = [file.mcpServers, file.servers, isJsonObject(file.mcp) && file.mcp.servers];
  const servers = lists.filter(isJsonObject).flatMap((list: JsonObject) => Object.entries(list));
  const [twice] = servers.find(([name], at) => servers.findIndex(([n]) => n === name) < at) ?? [];
  if (twice === undefined) return servers;
  throw new RangeError(`two servers are named ${JSON.stringify(twice)}`);
}

function isLeftOut(name: string, entry: unknown, file: JsonObject): boolean {
  if (!isJsonObject(entry)) return false;
  const { disabled, enabled, longhaul, command, args, env } = entry;
  // A host's file may well have the entry that launches Longhaul with this very file.
  const wraps =
    [command, args]
      .flat()
      .some((text) => /(^|\s)--wrap([=\s]|$)/.test(typeof text === 'string' ? text : '')) ||
    (isJsonObject(env) && Boolean(env.LONGHAUL_WRAP));
  const { allowed, excluded } = objectAt(file, 'mcp') ?? {};
  const unlisted =
    (Array.isArray(allowed) && !allowed.includes(name)) ||
    (Array.isArray(excluded) && excluded.includes(name));
  const says = (value: unknown, word: RegExp): boolean => word.test(JSON.stringify(value) ?? '');
  return says(disabled, YES) || says(enabled, NO) || longhaul === false || wraps || unlisted;
}

function hostFilterOf(entry: Entry, file: JsonObject): ServerEntry['hostFilter'] {
  const { enabledTools, enabled_tools, includeTools, tools } = entry;
  const { disabledTools, disabled_tools, excludeTools } = entry;
  // Under `tools`, some hosts write an empty list for a server that they have not yet asked.
  const only = [enabledTools, enabled_tools, includeTools, tools?.length ? tools : undefined];
  const never = [disabledTools, disabled_tools, excludeTools, file.excludeTools];
  return {
    only: only.flatMap((list) => (list && !list.includes('*') ? [list] : [])),
    never: never.flat().filter((name) => typeof name === 'string'),
  };
}

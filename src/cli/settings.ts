import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import type { z } from 'zod';
import { didYouMean } from '../base/suggestion.js';
import {
  integer,
  list,
  optionalSetting,
  parsed,
  setting,
  type SettingInfo,
  settingInfo,
  text,
} from '../settings/kinds.js';
import { parseSettings, SETTINGS } from '../settings/settings.js';

/** The library's settings, and those that only make sense with a command line. */
const CLI_SETTINGS = SETTINGS.extend({
  tools: optionalSetting(
    list((path) => resolve(path)),
    {
      value: 'list',
      otherwise: 'none',
      help: 'modules (`.ts`, `.js`, `.mjs`) whose exported tools join the built-in ones',
    },
  ),
  commands: optionalSetting(
    parsed(text, (path) => resolve(path)),
    { value: 'path', otherwise: 'none', help: 'a JSON file of programs to offer as tools' },
  ),
  wrap: optionalSetting(
    parsed(text, (path) => resolve(path)),
    {
      value: 'path',
      otherwise: 'none',
      help: "an `mcp.json` whose servers' tools become durable",
    },
  ),
  workers: setting(integer(0, 256), {
    role: 'supervisor',
    value: 'n',
    default: '2',
    help: 'how many worker processes `start` and `stdio` run',
  }),
});

export type CliSettings = z.output<typeof CLI_SETTINGS>;
export type Flags = Record<string, unknown>;
export type Environment = Record<string, string | undefined>;

export interface Setting extends SettingInfo {
  key: string;
  flag: string;
  variable: string;
}

export const ALL_SETTINGS: Setting[] = Object.entries(CLI_SETTINGS.shape).map(([key, schema]) => {
  const words = key.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
  const variable = `LONGHAUL_${words.replaceAll('-', '_').toUpperCase()}`;
  return { key, flag: `--${words}`, variable, ...settingInfo.get(schema)! };
});

/** Read by the commands that are clients. */
const CLIENT_VARIABLES = ['LONGHAUL_URL', 'LONGHAUL_TOKEN'];

/** Whether Kubernetes has set a variable, as it does several for each Service, after its name. */
function isServiceLink(name: string, value = ''): boolean {
  if (/_(SERVICE_(HOST|PORT)|PORT_\d+_(TCP|UDP|SCTP))(_|$)/.test(name)) return true;
  return name.endsWith('_PORT') && /^(tcp|udp|sctp):\/\//.test(value);
}

/** A Service named `longhaul` or `longhaul-admin` puts its address in a variable of ours. */
export function dropServiceLinks(env: Environment = process.env): void {
  for (const { variable } of ALL_SETTINGS) {
    if (isServiceLink(variable, env[variable])) delete env[variable];
  }
}

/** Gives a command a flag for every setting. Its help shows those that matter to these roles. */
export function addSettings(command: Command, ...roles: SettingInfo['role'][]): Command {
  for (const { flag, value, help, variable, role, ...rest } of ALL_SETTINGS) {
    const fallback = `${variable}; default: ${rest.default ?? rest.otherwise}`;
    const option = new Option(
      `${flag} ${value ? `<${value}>` : '[yes|no]'}`,
      `${help} (${fallback})`.replaceAll('`', ''),
    );
    // Commander would take `--no-auth` for the opposite of an `--auth`.
    option.negate = false;
    if (value === 'list')
      option.argParser((item, items?: string) => (items ? `${items},${item}` : item));
    command.addOption(option.hideHelp(role !== undefined && !roles.includes(role)));
  }
  return command;
}

/** Flags win over variables. `asVariables` hands the same settings to a child process. */
export function readSettings(
  flags: Flags,
  env: Environment = process.env,
): { settings: CliSettings; asVariables: Record<string, string> } {
  const given: Record<string, string> = {};
  const asVariables: Record<string, string> = {};
  const names = new Map<string, string>();
  for (const { key, flag, variable } of ALL_SETTINGS) {
    // Proxy variables are as often written in lower case.
    const inherited =
      env[variable] ?? (variable.endsWith('_PROXY') ? env[variable.toLowerCase()] : undefined);
    const value = (flags[key] as string | boolean | undefined) ?? inherited;
    if (value === undefined) continue;
    given[key] = asVariables[variable] = unquote(String(value));
    names.set(key, flags[key] === undefined ? variable : flag);
  }
  return {
    settings: parseSettings(CLI_SETTINGS, given, (key) => names.get(key) ?? key),
    asVariables,
  };
}

/** What is wrong with each variable that is nearly a setting. Others may be a tool's or a platform's own. */
export function mistypedVariables(env: Environment = process.env): string[] {
  const known = [...ALL_SETTINGS.map(({ variable }) => variable), ...CLIENT_VARIABLES];
  return Object.keys(env)
    .filter((name) => /^LONGHAUL_/i.test(name) && !known.includes(name))
    .filter((name) => !isServiceLink(name, env[name]))
    .flatMap((name) => {
      const suggestion =
        name === 'LONGHAUL_REDIS_URL' ? ' Did you mean "REDIS_URL"?' : didYouMean(name, known, 2);
      return suggestion ? `${name} is not a setting.${suggestion}` : [];
    });
}

/** Docker's env files and Windows shells leave quotes in a value. */
function unquote(value: string): string {
  return value.trim().replace(/^(["'])(.*)\1$/s, '$2');
}

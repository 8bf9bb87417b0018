import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, resolve, sep } from 'node:path';
import { z } from 'zod';
import type { ProxySettings } from '../../src/base/net/proxy.js';
import { childEnv } from '../../src/worker/child-env.js';
import { isScript, splitWords, type Word } from './command-line.js';

export type Address =
  | { type: 'stdio'; command: string; args: string[]; env: Record<string, string>; cwd: string }
  | { type: 'http' | 'sse'; url: string; headers: Record<string, string>; proxies?: ProxySettings };

/** What the file is read with. */
export interface ConfigDeps {
  path: string;
  env: Environment;
  proxies?: ProxySettings;
  readEnvFile(path: string): Environment;
}

const scalar = z
  .union([z.string(), z.number(), z.boolean()], 'expected a string')
  .transform(String);
const dictionary = z.record(z.string(), scalar.nullable()).nullish();

/** The keys of an entry that say how to launch or reach its server. */
export const ADDRESS = z.object({
  type: z.string().nullish(),
  command: z.string().trim().min(1).nullish(),
  args: z.union([z.array(scalar), z.string()], 'expected a list of strings').nullish(),
  env: dictionary,
  envFile: z.string().nullish(),
  cwd: z.string().nullish(),
  url: z.string().nullish(),
  serverUrl: z.string().nullish(),
  httpUrl: z.string().nullish(),
  headers: dictionary,
});
type Entry = z.output<typeof ADDRESS>;

/** What `${workspaceFolder}` is in the file at `path`. */
export function workspaceOf(path: string): string {
  const folder = dirname(path);
  return /^\.(vscode|cursor|gemini|roo)$/.test(basename(folder)) ? dirname(folder) : folder;
}

/** Throws a `RangeError` that says what is wrong with the entry. */
export function addressOf(entry: Entry, deps: ConfigDeps): Address {
  const workspace = workspaceOf(deps.path);
  const fill = (text: string): string => expand(text, deps.env, workspace);
  const fillAll = (values: Entry['env']): Record<string, string> =>
    Object.fromEntries(
      Object.entries(values ?? {}).flatMap(([key, text]) =>
        text === null ? [] : [[key, fill(text)]],
      ),
    );

  const url = entry.url ?? entry.serverUrl ?? entry.httpUrl;
  const type = typeOf(entry, url);
  if (type !== 'stdio')
    return {
      type,
      url: checkUrl(fill(url ?? '')),
      headers: checkHeaders(fillAll(entry.headers)),
      proxies: deps.proxies,
    };
  if (!entry.command) throw new RangeError('give it a "command" or a "url"');
  const cwd = resolve(workspace, fill(entry.cwd ?? '.'));
  const inFile = entry.envFile ? deps.readEnvFile(resolve(workspace, fill(entry.envFile))) : {};
  // It is often the very .env that holds Longhaul's secrets.
  const inherited = Object.entries(inFile).filter(([name]) => !name.startsWith('LONGHAUL_'));
  const env = {
    ...(Object.fromEntries(inherited) as Record<string, string>),
    ...fillAll(entry.env),
  };

  const known = { ...env, ...deps.env };
  const isFile = (text: string): boolean =>
    existsSync(resolve(cwd, expand(text, known, workspace, !text.startsWith('~'))));
  const words = wordsOf(entry.command, entry.args ?? [], isFile);
  const typed = words.map((word) => word.map(({ text }) => text).join(''));
  const filled = words.map((word, at) => {
    const script = isScript(typed, at);
    const fillPart = (text: string): string =>
      expand(text, script ? deps.env : known, workspace, script);
    return word.map(({ text, literal }) => (literal ? text : fillPart(text))).join('');
  });
  while (filled.length > 1 && /^[A-Za-z_]\w*=/.test(filled[0]!)) {
    const [name, ...value] = filled.shift()!.split('=');
    env[name!] = value.join('=');
  }
  const [command = '', ...args] = filled;
  return { type, command, args, env: childEnv(env, deps.env), cwd };
}

/** `command` may be a whole command line, and `args` the rest of one. */
function wordsOf(
  command: string,
  args: string[] | string,
  isFile: (text: string) => boolean,
): Word[] {
  const whole = (text: string): Word => [{ text, literal: false }];
  const [line, listed] = typeof args === 'string' ? [args, []] : ['', args];
  const program =
    /[\s"']/.test(command) && !isFile(command) ? splitWords(command) : [whole(command)];
  const rest = splitWords(line);
  if (program && rest) return [...program, ...rest, ...listed.map(whole)];
  return ['/bin/sh', '-c', `${command} ${line} "$@"`, 'sh', ...listed].map(whole);
}

function typeOf({ type, command }: Entry, url: string | null | undefined): Address['type'] {
  const word = type?.toLowerCase().replace(/[^a-z]/g, '');
  if (word === 'stdio' || word === 'http' || word === 'sse') return word;
  if (word === 'streamablehttp') return 'http';
  if (word) throw new RangeError(`the type ${JSON.stringify(type)} is none of stdio, http and sse`);
  if (command && url) throw new RangeError('give it a "command" or a "url", not both');
  if (!url) return 'stdio';
  return /\/sse\/?(\?|$)/.test(url) ? 'sse' : 'http';
}

/** The URL itself stays out of the error, since it may hold a key. */
function checkUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol))
    throw new RangeError('its "url" must begin with http:// or https://');
  if (url.username || url.password)
    throw new RangeError('move the credentials in its "url" to "headers"');
  return url.href;
}

/** `fetch` would send a pasted no-break space as it is, and quote a secret in refusing a line break. */
function checkHeaders(headers: Record<string, string>): Record<string, string> {
  const trimmed = Object.entries(headers).map(([name, value]) => [name, value.trim()] as const);
  const [odd] = trimmed.find(([, value]) => /[^\t -~]/.test(value)) ?? [];
  if (odd === undefined) return Object.fromEntries(trimmed);
  throw new RangeError(
    `the header ${JSON.stringify(odd)} may hold only printable ASCII; type it again`,
  );
}

export type Environment = Record<string, string | undefined>;

export class UnsetVariable extends RangeError {}

/**
 * `${…}`; or, where a word or a path begins, `$NAME` or `~`. Elsewhere those two are more likely
 * part of a password.
 */
const REFERENCE = /\$\{([^{}]*)\}|(?<=^|[\s=:/])\$([A-Z_][A-Z\d_]*)\b|(?<=^|=)~(?=[\\/]|$)/g;
const VARIABLE = /^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$/s;

/**
 * Fills in variables, `~` and the names that editors define. A value is never expanded in its
 * turn. Throws `UnsetVariable` for a `${VAR}` that is not set. In a `script`, what a shell can
 * expand by itself is left to it.
 */
export function expand(text: string, env: Environment, workspace: string, script = false): string {
  const predefined = new Map([
    ['workspaceFolder', workspace],
    ['userHome', homedir()],
    ['pathSeparator', sep],
    ['/', sep],
  ]);
  return text.replace(REFERENCE, (whole, reference?: string, bare?: string) => {
    if (reference === undefined) return script ? whole : bare ? (env[bare] ?? whole) : homedir();
    // An editor prompts for `${input:api-key}`. With no one to ask, API_KEY stands in for it.
    const input = /^input:(.+)$/.exec(reference)?.[1]?.replace(/\W/g, '_').toUpperCase();
    const [, name = input, fallback] = VARIABLE.exec(reference) ?? [];
    const set = name !== undefined && Object.hasOwn(env, name) ? env[name] : undefined;
    if (script && set === undefined && /^\w+(:-|$)/.test(reference))
      return predefined.get(reference) ?? whole;
    const value = predefined.get(reference) ?? (fallback === undefined ? set : set || fallback);
    if (value !== undefined || name === undefined) return value ?? whole;
    throw new UnsetVariable(`${whole} has no value. Set ${name} in the environment or in .env`);
  });
}

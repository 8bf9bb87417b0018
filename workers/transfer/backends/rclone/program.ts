// The rclone program: whether it is installed, and the environment that tells it about a remote.
import { execFile } from 'node:child_process';
import { codeOf, ignore, SetupError } from '../../../../src/base/errors.js';
import { childEnv } from '../../../../src/worker/child-env.js';

const OLDEST = '1.73';
const INSTALL = `Install rclone ${OLDEST} or later on every worker, on the PATH: https://rclone.org/install/`;

/** The name of a remote that gives its own keys. */
const INLINE = 'longhaul_keys';
/** All that rclone is ever asked about is under one of these, which are the remote's `path`. */
export const ROOT = 'longhaul_root:';
export const ROOT_TO_LIST = 'longhaul_list:';

/** By itself rclone takes any host's key, and runs shell commands there to learn what it can do. */
const SFTP_DEFAULTS = {
  known_hosts_file: '~/.ssh/known_hosts',
  shell_type: 'none',
  disable_hashcheck: 'true',
};

type Section = Record<string, string>;

export interface RcloneRemote {
  name: string;
  /** A section of rclone's configuration, or its keys. */
  rclone: string | Section;
  path?: string;
  write: boolean;
}

export interface Configuration {
  env: Record<string, string>;
  /** rclone's name for the kind of storage. */
  type: string;
  /** What no message may show. */
  secrets: string[];
}

interface Provider {
  Name: string;
  Prefix: string;
  Options: { Name: string; IsPassword: boolean }[];
}

/** Its errors have none of rclone's output, which may quote a secret. */
function run(args: string[], env: Record<string, string>, input = ''): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { env: childEnv(env), maxBuffer: 2 ** 26, timeout: 60_000 };
    const child = execFile('rclone', args, options, (error, stdout) => {
      if (!error) return resolve(stdout);
      reject(
        typeof codeOf(error) === 'string'
          ? new SetupError('rclone is not installed, or may not be run.', INSTALL)
          : new SetupError(
              `"rclone ${args.join(' ')}" failed.`,
              "Run it as the worker's user to see why. An encrypted configuration needs RCLONE_CONFIG_PASS.",
            ),
      );
    });
    child.stdin?.on('error', ignore).end(input);
  });
}

/** Throws a `SetupError` unless this is what a recent rclone says to `rclone version`. */
export function checkVersion(output: string): void {
  const [, version] = /^rclone v(\d{1,4}\.\d{1,4})/.exec(output) ?? [];
  if (!version) throw new SetupError('The program named rclone did not give its version.', INSTALL);
  if (version.localeCompare(OLDEST, 'en', { numeric: true }) < 0)
    throw new SetupError(`rclone ${version} is too old.`, INSTALL);
}

export async function checkInstalled(): Promise<void> {
  checkVersion(await run(['version'], { RCLONE_CONFIG: '/dev/null' }));
}

/** It reaches no server. Throws a `SetupError` if rclone cannot serve this remote. */
export async function configure(remote: RcloneRemote): Promise<Configuration> {
  const { name, rclone, path = '' } = remote;
  const named = typeof rclone === 'string';
  const { env, sections } = await (named ? fromFile(name, rclone) : fromKeys(name, rclone));
  const own = named ? rclone : INLINE;
  const type = sections[own]!.type ?? '';

  const hosts = Object.entries(sections).filter(([, keys]) => keys.type === 'sftp');
  for (const [key, value] of Object.entries(SFTP_DEFAULTS)) {
    // This also reaches a host that has no section, as under a crypt, but it outranks every section.
    if (!hosts.some(([, keys]) => keys[key])) env[`RCLONE_SFTP_${key.toUpperCase()}`] = value;
    for (const [section, keys] of hosts) env[variable(section, key)] = keys[key] || value;
  }
  // In a web server's index, rclone silently leaves out a file whose HEAD request fails.
  const toList = type === 'http' ? `${own},no_head=true` : own;
  for (const [alias, target] of Object.entries({ [ROOT]: own, [ROOT_TO_LIST]: toList })) {
    env[variable(alias.slice(0, -1), 'type')] = 'alias';
    env[variable(alias.slice(0, -1), 'remote')] = `${target}:${path}`;
  }
  const secrets = [...Object.values(sections), named ? {} : rclone]
    .flatMap((keys) => Object.values({ ...keys, type: '' }))
    .filter((value) => !/^(|true|false)$/.test(value));
  return { env, type, secrets };
}

interface Sections {
  env: Record<string, string>;
  sections: Record<string, Section>;
}

async function fromFile(name: string, section: string): Promise<Sections> {
  // oxlint-disable-next-line node/no-process-env -- They are rclone's own, and no settings.
  const { RCLONE_CONFIG, RCLONE_CONFIG_PASS } = process.env;
  const env = {
    ...(RCLONE_CONFIG && { RCLONE_CONFIG }),
    ...(RCLONE_CONFIG_PASS && { RCLONE_CONFIG_PASS }),
    RCLONE_ASK_PASSWORD: 'false',
  };
  const sections = JSON.parse(await run(['config', 'dump'], env)) as Sections['sections'];
  if (Object.hasOwn(sections, section)) return { env, sections };
  throw new SetupError(
    `The remote "${name}" names a section that rclone's configuration lacks.`,
    'Add it with "rclone config" as the worker\'s user, or name the file in RCLONE_CONFIG.',
  );
}

/** rclone would ignore a mistyped key, and takes a password only if it is obscured. */
async function fromKeys(name: string, given: Section): Promise<Sections> {
  const env: Record<string, string> = { RCLONE_CONFIG: '/dev/null' };
  const providers = JSON.parse(await run(['config', 'providers'], env)) as Provider[];
  const provider = providers.find(({ Name, Prefix }) => [Name, Prefix].includes(given.type!));
  if (!provider)
    throw new SetupError(
      `The remote "${name}" has a "type" that rclone does not know.`,
      '"rclone help backends" lists them.',
    );
  const keys = { ...given };
  for (const [key, value] of Object.entries(given)) {
    const option = provider.Options.find(({ Name }) => Name === key);
    if (!option && key !== 'type')
      throw new SetupError(
        `The remote "${name}" has the key "${key}", which rclone does not know.`,
        `"rclone help backend ${provider.Prefix}" lists the keys.`,
      );
    if (option?.IsPassword && value)
      keys[key] = (await run(['obscure', '-'], { RCLONE_CONFIG: '/dev/null' }, value)).trim();
    env[variable(INLINE, key)] = keys[key]!;
  }
  return { env, sections: { [INLINE]: keys } };
}

function variable(section: string, key: string): string {
  return `RCLONE_CONFIG_${section}_${key}`.toUpperCase();
}

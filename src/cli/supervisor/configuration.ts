import { statSync } from 'node:fs';
import { digest } from '../../base/id.js';
import { VERSION } from '../../base/version.js';
import { poolsOf, type Registry, withPoolsRenamed } from '../../tool/registry.js';
import { ENTRY } from '../paths.js';
import { ALL_SETTINGS, type CliSettings, type Environment } from '../settings.js';

// Every `stdio` on a data directory shares one namespace, so a host finds its tasks however its
// configuration has changed. But each configuration has pools of its own, which only its workers
// serve. Its id is two digests: of the project, and of all else that a tool could observe.

const DIGEST_LENGTH = 8;
const SUFFIX = new RegExp(`--([0-9a-f]{${2 * DIGEST_LENGTH}})$`);

const anyOf = (names: string): RegExp =>
  new RegExp(`^(${names.trim().replaceAll('*', '.*').split(/\s+/).join('|')})$`);

/** These name a terminal or a session. Hosts that differ in nothing else share workers. */
const SESSION = anyOf(`
  _ PWD OLDPWD SHLVL COLUMNS LINES TERM TERM_* COLORTERM *TTY STY TMUX TMUX_PANE WINDOWID
  *SESSION_ID *SESSIONID *THREAD_ID *_PID`);

/** A tool may depend on these, but they change with a login or a host's update, in any project. */
const LOGIN = anyOf(`
  PATH MANPATH TMPDIR *DISPLAY XAUTHORITY *_SOCK *_SOCKET *_SESSION SESSION_MANAGER INVOCATION_ID
  JOURNAL_STREAM MANAGERPID *_STARTUP_ID SSH_* DBUS_* XDG_SESSION_* XDG_VTNR XDG_ACTIVATION_*
  GNOME_* GIO_* KONSOLE_* KITTY_* ALACRITTY_* WEZTERM_* ITERM_* ZELLIJ* WT_* WSL_* XPC_* __CF*
  LaunchInstanceID npm_* NVM_* FNM_* VSCODE_* CURSOR_* CLAUDECODE CLAUDE_* CODEX_* GEMINI_CLI*`);

const CREDENTIAL = /(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PAT)$/i;

/** The id of what a `stdio` was launched with. `env` includes the settings that flags gave. */
export function configurationId(settings: CliSettings, cwd: string, env: Environment): string {
  const variables = Object.entries(env)
    .filter(([name]) => !SESSION.test(name) && !name.startsWith('LONGHAUL_'))
    .toSorted(([a], [b]) => (a < b ? -1 : 1));

  const { tools = [], wrap, allowHosts, allowBuckets, uploadRoot, store, s3Endpoint } = settings;
  const { downloadRoot, remotes, commands } = settings;
  const project = [
    [cwd, tools, wrap, allowHosts, allowBuckets, uploadRoot, store, s3Endpoint],
    variables
      .filter(([name]) => !LOGIN.test(name))
      .map(([name, value = '']) => [name, CREDENTIAL.test(name) || withoutPassword(value)]),
    // Only if set: stored tasks have this digest in their pool's name, and are adopted by it.
    ...(downloadRoot || remotes ? [downloadRoot, remotes] : []),
    ...(commands ? [{ commands }] : []),
  ];
  const rest = [
    [process.execPath, ENTRY, VERSION],
    variables,
    ALL_SETTINGS.filter(({ role }) => role !== 'front end').map(
      ({ key }) => settings[key as keyof CliSettings],
    ),
    // Workers load these once, so an edit needs new workers.
    tools
      .concat(wrap ?? [], remotes ?? [], commands ?? [])
      .map((path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs),
  ];
  return [project, rest]
    .map((part) => digest(JSON.stringify(part)).slice(0, DIGEST_LENGTH))
    .join('');
}

/** Whether two configurations differ at most as one project's do over time, as by a new key. */
export function sameProject(one: string, other: string): boolean {
  return one.slice(0, DIGEST_LENGTH) === other.slice(0, DIGEST_LENGTH);
}

/** The configuration that a pool belongs to, if it belongs to one. */
export function configurationOf(pool: string): string | undefined {
  return SUFFIX.exec(pool)?.[1];
}

/** The pool of the same name in another configuration. A shared pool stays as it is. */
export function poolIn(configuration: string, pool: string): string {
  return pool.replace(SUFFIX, `--${configuration}`);
}

/** Moves tools into a configuration's own pools, but for those that `--pool` leaves to others. */
export function inOwnPools(
  configuration: string | undefined,
  settings: CliSettings,
  tools: Registry,
): [CliSettings, Registry] {
  if (!configuration) return [settings, tools];
  const own = (pool: string): string =>
    (settings.pool?.includes(pool) ?? true) ? `${pool}--${configuration}` : pool;
  const known = poolsOf(tools);
  const chosen = settings.pool?.map((pool) => (known.includes(pool) ? own(pool) : pool));
  return [
    // `default` may be chosen though no tool is in it, and would then be the shared pool.
    { ...settings, pool: chosen?.filter((pool) => pool !== 'default') },
    withPoolsRenamed(tools, own),
  ];
}

function withoutPassword(value: string): string {
  const url = URL.parse(value);
  if (!url) return value;
  url.password = '';
  return url.href;
}

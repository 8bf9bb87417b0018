import type { Command } from 'commander';
import { Connection } from '../../client/connection.js';
import { type HttpOptions, httpTransport, parseMcpUrl } from '../../client/transport.js';
import { isLoopback } from '../../front-end/auth/address.js';
import { SOCKET_ORIGIN } from '../../front-end/tasks/caller.js';
import { sharedToken, tokenOfSettings } from '../local-token.js';
import { forShell } from '../paths.js';
import { readSettings } from '../settings.js';
import { fetchOver, isListening, runningSockets } from './stdio-socket.js';

export interface ClientFlags {
  url?: string;
  token?: string;
  json?: boolean;
}

const FIXES = {
  unreachable: 'Run "longhaul start", or correct --url.',
  unauthorized: 'Pass it with --token.',
  url: 'Correct --url.',
  token: 'Correct --token.',
};
const START_HOST = 'Start the host again, and take the command from its next answer.';

/** A command could not do what it was asked. The message is one line that says what to do. */
export class CommandError extends Error {
  override readonly name = 'CommandError';
}

export function addClientFlags(command: Command): Command {
  return command
    .option('--url <url>', 'the MCP URL of a front end (LONGHAUL_URL; default: the local one)')
    .option(
      '--token <token>',
      'a bearer token (LONGHAUL_TOKEN; default: the local token, on loopback)',
    )
    .option('--json', 'print JSON');
}

/** It sends each request once, so that a wrong --url is reported at once. */
export function connect(flags: ClientFlags): Connection {
  const { socket, ...address } = addressOf(flags);
  const way = socket
    ? { fetch: fetchOver(socket), name: socket, fixes: { ...FIXES, unreachable: START_HOST } }
    : { fixes: FIXES, ...(!address.token && localAccess(address.url)) };
  return new Connection(httpTransport({ ...address, ...way }));
}

/** The local token, which must not leave this machine. */
function localAccess({ hostname, port }: URL): Pick<HttpOptions, 'token' | 'fetch'> {
  if (!isLoopback(hostname)) return {};
  const { LONGHAUL_SECRET, LONGHAUL_DATA_DIR, HTTP_PROXY, http_proxy } = process.env;
  const token =
    sharedToken(port) ??
    tokenOfSettings(readSettings({}, { LONGHAUL_SECRET, LONGHAUL_DATA_DIR }).settings);
  // Node can be told to send its own `fetch` through the proxy, even to loopback.
  return { token, fetch: token && (HTTP_PROXY || http_proxy) ? fetchOver() : undefined };
}

export function addressOf(flags: ClientFlags): { url: URL; socket?: string; token?: string } {
  const { LONGHAUL_URL, LONGHAUL_TOKEN, LONGHAUL_PORT } = process.env;
  const local = `127.0.0.1:${LONGHAUL_PORT?.trim() || 8420}`;
  const given = (flags.url ?? (LONGHAUL_URL || local)).trim();
  const socket = /^unix:\/\/(.+)/.exec(given)?.[1];
  if (socket) return { url: new URL('/mcp', SOCKET_ORIGIN), socket };
  const url = parseMcpUrl(given);
  if (url) return { url, token: flags.token ?? LONGHAUL_TOKEN };
  throw new CommandError(
    '--url is not a plain http or https URL. Write one like http://127.0.0.1:8420/mcp.',
  );
}

/**
 * A hook that fills in `--url` where only a host's `stdio` is running. `call` goes without it: a
 * task must not run under a host's directory and credentials unasked.
 */
export async function defaultToStdio(_group: Command, command: Command): Promise<void> {
  const takesUrl = command.options.some(({ long }) => long === '--url');
  if (!takesUrl || command.opts<ClientFlags>().url !== undefined || process.env.LONGHAUL_URL)
    return;
  const urls = (await runningSockets()).map((path) => `unix://${path}`);
  const port = Number(addressOf({}).url.port || 80);
  if (urls.length === 0 || (await isListening({ host: '127.0.0.1', port }))) return;
  const choices = urls.map((url) => `--url ${forShell(url)}`).join(' or ');
  if (urls.length > 1) throw new CommandError(`Several hosts are running Longhaul. Add ${choices}`);
  console.error(`Nothing is on port ${port}, so this is a host's Longhaul (${choices}).`);
  command.setOptionValue('url', urls[0]);
}

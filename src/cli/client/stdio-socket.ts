// How a command reaches the front end of a `stdio`, which has a Unix socket and no port.
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createConnection, type NetConnectOpts } from 'node:net';
import { dirname, join } from 'node:path';
import type { Agent } from 'undici';
import type { HttpOptions } from '../../client/transport.js';
import { commandSocketName, socketPath, stdioDataDirectory } from '../paths.js';

/** A `fetch` that uses no proxy, and the socket if one is given. */
export function fetchOver(path?: string): HttpOptions['fetch'] {
  let dispatcher: Agent | undefined;
  return async (url, init) => {
    const { Agent, fetch } = await import('undici');
    dispatcher ??= new Agent({ connect: { socketPath: path }, headersTimeout: 0, bodyTimeout: 0 });
    return fetch(url, { ...init, dispatcher }) as Promise<Response>;
  };
}

/** The sockets of the configurations that are running on the default data directory of `stdio`. */
export async function runningSockets(): Promise<string[]> {
  const dataDir = stdioDataDirectory();
  if (!existsSync(join(dataDir, 'run'))) return [];
  // A name's length decides where its socket is, and every configuration's id is this long.
  const directory = dirname(socketPath(dataDir, commandSocketName('0'.repeat(16))));
  const paths = readdirSync(directory)
    .filter((name) => name.endsWith(`${commandSocketName('')}.sock`))
    .map((name) => join(directory, name));
  const alive = await Promise.all(paths.map((path) => isListening({ path })));
  return paths.filter((_, at) => alive[at]);
}

export function isListening(address: NetConnectOpts): Promise<boolean> {
  const socket = createConnection(address);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

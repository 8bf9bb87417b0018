// How the command line finds the local token of a server that this user runs.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Keyring } from '../base/secret/keyring.js';
import { localToken } from '../base/secret/local-token.js';
import { userDirectory } from './paths.js';
import type { CliSettings } from './settings.js';

/** `undefined` if there is no secret: one that was made here would not be the server's. */
export function tokenOfSettings({
  secret,
  dataDir,
}: Pick<CliSettings, 'secret' | 'dataDir'>): string | undefined {
  const current =
    secret?.[0] ?? orNothing(() => readFileSync(join(dataDir, 'secret'), 'utf8').trim());
  return current ? localToken(new Keyring([current])) : undefined;
}

/**
 * Leaves a front end's token where this user's commands find it from any directory, whatever flags
 * it was started with. Returns the function that takes it away.
 */
export function shareToken(url: string, token: string): () => void {
  const path = pathFor(new URL(url).port);
  // Without a writable home, commands still have the secret to go by.
  orNothing(() => {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, JSON.stringify({ pid: process.pid, token }), { mode: 0o600 });
  });
  return () => orNothing(() => rmSync(path));
}

/** The token of this user's front end on a port. */
export function sharedToken(port: string): string | undefined {
  return orNothing(() => {
    const shared = JSON.parse(readFileSync(pathFor(port), 'utf8')) as {
      pid: number;
      token: string;
    };
    // Throws if the front end was killed, and so the port may be someone else's.
    process.kill(shared.pid, 0);
    return shared.token;
  });
}

function pathFor(port: string): string {
  return join(userDirectory('state'), 'tokens', port || '80');
}

function orNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

import type { Keyring } from './keyring.js';

const CONTEXT = 'local token';
/** So that a token is recognised, and never begins with a flag's dash. */
const PREFIX = 'lh_';

/** The token of a server with no authentication set up. Whoever can read the secret can make it. */
export function localToken(keyring: Keyring): string {
  return PREFIX + keyring.sign('', CONTEXT);
}

/** The token of any of the secrets will do, so that hosts stay connected during a rotation. */
export function isLocalToken(keyring: Keyring, token = ''): boolean {
  return token.startsWith(PREFIX) && keyring.verify('', CONTEXT, token.slice(PREFIX.length));
}

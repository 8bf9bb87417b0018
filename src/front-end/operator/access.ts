import type { IncomingMessage } from 'node:http';
import type { Keyring } from '../../base/secret/keyring.js';
import { isLocalToken } from '../../base/secret/local-token.js';
import type { Settings } from '../../settings/settings.js';
import { isLoopback } from '../auth/address.js';
import { staticTokens } from '../auth/identity.js';

/** A request that the page's API turns away. The message is shown to the operator. */
export class OperatorError extends Error {
  constructor(
    readonly status: 400 | 401 | 403 | 404 | 405,
    message: string,
  ) {
    super(message);
  }
}

/** Throws `OperatorError` unless the request is an operator's. */
export type Authorize = (request: IncomingMessage) => Promise<void>;

const FORWARDING = ['forwarded', 'x-forwarded-for', 'x-forwarded-host', 'x-real-ip'];

/**
 * An admin token, once set, is needed from everywhere: behind a proxy on the same machine, every
 * caller is on loopback. Without one, the local token is, however MCP's callers authenticate.
 * Either travels in a header and never in a cookie, so no other site can make a browser send it.
 */
export function operatorAccess(
  { adminToken, noAuth }: Pick<Settings, 'adminToken' | 'noAuth'>,
  keyring: Keyring,
): Authorize {
  const verify = adminToken && staticTokens([{ owner: 'operator', token: adminToken }]);
  return async (request) => {
    const { authorization = '', 'sec-fetch-site': site = 'none' } = request.headers;
    if (site !== 'same-origin' && site !== 'none') throw fromAnotherSite();
    const token = authorization.replace(/^Bearer +/i, '');
    if (!verify) {
      requireLocal(request);
      if (noAuth || isLocalToken(keyring, token)) return;
      throw new OperatorError(401, 'This page needs the token that "longhaul token" prints.');
    }
    if (await verify(token)) return;
    const message = authorization ? 'That is not the admin token.' : 'The admin token is needed.';
    throw new OperatorError(401, message);
  };
}

function requireLocal({ headers, socket }: IncomingMessage): void {
  const { host = '', origin } = headers;
  // The Host header is checked too: a site can point a name of its own at 127.0.0.1.
  const local =
    isLoopback(host.replace(/:\d+$/, '')) &&
    isLoopback(socket.remoteAddress ?? '') &&
    !FORWARDING.some((header) => header in headers);
  if (!local) {
    throw new OperatorError(
      403,
      'Beyond loopback, or through a proxy, this page needs a token. Set LONGHAUL_ADMIN_TOKEN on the front ends.',
    );
  }
  if (origin !== undefined && origin.replace(/^https?:\/\//, '') !== host) throw fromAnotherSite();
}

function fromAnotherSite(): OperatorError {
  return new OperatorError(
    403,
    'This request came from another site. Use the operator page itself.',
  );
}

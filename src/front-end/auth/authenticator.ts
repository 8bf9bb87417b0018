import type { IncomingMessage } from 'node:http';
import { SetupError, Unavailable } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import type { Log } from '../../base/log/logger.js';
import { CODES, RpcError } from '../../base/net/json-rpc.js';
import type { Keyring } from '../../base/secret/keyring.js';
import { isLocalToken } from '../../base/secret/local-token.js';
import type { Settings } from '../../settings/settings.js';
import { anonymousOwner, LOCAL_OWNER } from '../../task/owner.js';
import type { Caller } from '../tasks/caller.js';
import { clientAddress, isLoopback } from './address.js';
import { forbidden, type Site } from './host-check.js';
import {
  type Authenticate,
  copyClaims,
  type Identity,
  isOwnerName,
  staticTokens,
  type Verifier,
} from './identity.js';
import { Issuer } from './issuer.js';
import { oauthTokens } from './oauth.js';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';
const BEARER = /^Bearer +(\S+) *$/i;
const WAYS_TO_OPEN = 'Set LONGHAUL_TOKENS or --oauth-issuer, or pass --allow-anonymous.';
const NEEDS_LOCAL_TOKEN =
  'Send the bearer token that "longhaul token" prints (server.token() in a program), or start the server with --no-auth (noAuth).';

/** Decides who a request is from. */
export class Authenticator {
  readonly #verifiers: Verifier[] = [];
  readonly #issuer?: Issuer;

  constructor(
    private readonly settings: Settings,
    private readonly keyring: Keyring,
    private readonly hook: Authenticate | undefined,
    log: Log,
  ) {
    const { tokens, oauthIssuer, oauthJwksUrl, oauthAudience, oauthScopes, publicUrl } = settings;
    const misnamed = tokens?.some(({ owner }) => !isOwnerName(owner));
    if (misnamed)
      throw new SetupError('LONGHAUL_TOKENS: an owner is 1 to 256 printable characters.');
    if (!oauthIssuer && (oauthJwksUrl ?? oauthAudience ?? oauthScopes)) {
      throw new SetupError(
        '--oauth-jwks-url, --oauth-audience and --oauth-scopes do nothing alone.',
        'Set --oauth-issuer.',
      );
    }
    if (tokens) this.#verifiers.push(staticTokens(tokens));
    if (oauthIssuer) {
      this.#issuer = new Issuer(oauthIssuer, settings);
      this.#verifiers.push(oauthTokens(this.#issuer, log));
    }
    if (oauthIssuer && !oauthAudience && !publicUrl && !isLoopback(settings.host)) {
      throw new SetupError('OAuth needs an audience.', 'Set --public-url or --oauth-audience.');
    }
  }

  get hasIssuer(): boolean {
    return this.#issuer !== undefined;
  }

  /** Whether callers need the local token, since nothing else says who may call. */
  get needsLocalToken(): boolean {
    return this.#unconfigured && !this.settings.allowAnonymous && !this.settings.noAuth;
  }

  get #unconfigured(): boolean {
    return this.#verifiers.length === 0 && !this.hook;
  }

  /** Refuses to listen beyond loopback without authentication, or without a URL for links. */
  checkExposure(): void {
    const { host, publicUrl, allowAnonymous } = this.settings;
    if (isLoopback(host)) return;
    if (this.#unconfigured && !allowAnonymous) {
      throw new SetupError(`Refusing to listen on ${host} with no authentication.`, WAYS_TO_OPEN);
    }
    if (!publicUrl) {
      throw new SetupError(
        `To listen on ${host}, set --public-url to the address that clients use.`,
      );
    }
  }

  async authenticate(request: IncomingMessage, site: Site): Promise<Caller> {
    const { baseUrl } = site;
    const token = BEARER.exec(request.headers.authorization ?? '')?.[1];
    if (this.#unconfigured) return { ...this.#defaultCaller(request, site, token), baseUrl };

    const identity = (await this.hook?.(request)) ?? (token && (await this.#verify(token, site)));
    if (!identity) throw this.#unauthorized(site, token);
    if (!isOwnerName(identity.owner)) throw new TypeError('authenticate returned no usable owner.');
    return {
      owner: identity.owner,
      scopes: identity.scopes ?? [],
      claims: copyClaims(identity),
      baseUrl,
    };
  }

  /** A `WWW-Authenticate` value. The fields must need no escaping. */
  challenge(
    site: Site,
    { error, required = [] }: { error?: string; required?: readonly string[] },
  ): string {
    const { oauthScopes: advertised = [] } = this.settings;
    // Entra's tokens say `read` for the scope that a host must ask for as `api://app/read`.
    const others = required.filter(
      (name) => !advertised.some((full) => full === name || full.endsWith(`/${name}`)),
    );
    const scope = [...advertised, ...others].join(' ');
    const metadata = this.settings.oauthIssuer && `${site.baseUrl}${METADATA_PATH}/mcp`;
    const all = Object.entries({ realm: 'longhaul', error, scope, resource_metadata: metadata });
    return `Bearer ${all.flatMap(([name, value]) => (value ? `${name}="${value}"` : [])).join(', ')}`;
  }

  /** RFC 9728's document. There must be an issuer to send clients to. Never rejects. */
  async metadata(site: Site, toolScopes: string[]): Promise<JsonObject> {
    const issuer = this.#issuer!;
    // A host compares this with the issuer's own metadata, trailing slash and all.
    const { name } = await issuer.discover().catch(() => ({ name: issuer.url }));
    const scopes = this.settings.oauthScopes ?? toolScopes;
    return {
      resource: `${site.baseUrl}/mcp`,
      authorization_servers: [name],
      bearer_methods_supported: ['header'],
      scopes_supported: scopes.length > 0 ? scopes : undefined,
    };
  }

  #defaultCaller(request: IncomingMessage, site: Site, token?: string): Omit<Caller, 'baseUrl'> {
    const { allowAnonymous, trustedProxies = [] } = this.settings;
    if (allowAnonymous) {
      return { owner: anonymousOwner(clientAddress(request, trustedProxies)), scopes: [] };
    }
    if (!site.local) throw forbidden(`This server serves loopback only. ${WAYS_TO_OPEN}`);
    if (this.needsLocalToken && !isLocalToken(this.keyring, token))
      throw this.#unauthorized(site, token, NEEDS_LOCAL_TOKEN);
    return { owner: LOCAL_OWNER };
  }

  #unauthorized(site: Site, token?: string, nextStep?: string): RpcError {
    const error = token ? { error: 'invalid_token' } : {};
    const message = `Unauthorized${nextStep ? `. ${nextStep}` : ': send a valid bearer token.'}`;
    return new RpcError(CODES.refused, message, {
      status: 401,
      headers: { 'www-authenticate': this.challenge(site, error) },
      ...(nextStep && { data: { nextStep } }),
    });
  }

  async #verify(token: string, site: Site): Promise<Identity | undefined> {
    const { oauthAudience, publicUrl } = this.settings;
    // Without a public URL the base comes from the Host header, which is trusted only locally.
    const name = oauthAudience ?? (publicUrl || site.local ? `${site.baseUrl}/mcp` : '-');
    const audience = { name, mayBeClient: oauthAudience !== undefined };
    try {
      for (const verify of this.#verifiers) {
        const identity = await verify(token, audience);
        if (identity) return identity;
      }
      return undefined;
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      throw new RpcError(CODES.internalError, error.message, { status: 503 });
    }
  }
}

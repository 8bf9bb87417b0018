import { createRemoteJWKSet, customFetch, type RemoteJWKSet } from 'jose';
import { messageOf, SetupError } from '../../base/errors.js';
import { isJsonObject } from '../../base/json.js';
import type { ProxyDispatcher } from '../../base/net/dispatcher.js';
import { exceptLoopback, proxyFor, type ProxySettings } from '../../base/net/proxy.js';

const FETCH_TIMEOUT = 5000;
const MAX_REDIRECTS = 5;
/** After a failed look-up, requests do not ask the issuer again for this long. */
const RETRY_DISCOVERY = 1000;

interface Discovery {
  /** As the issuer itself writes it. */
  name: string;
  keys: RemoteJWKSet;
}

/** An OAuth issuer: its exact name and its signing keys, looked up when first needed. */
export class Issuer {
  /** With and without a trailing slash, which some issuers have and people leave off. */
  readonly spellings: string[];
  #discovery?: Promise<Discovery>;
  #dispatcher?: ProxyDispatcher;

  constructor(
    readonly url: string,
    private readonly settings: ProxySettings & { oauthJwksUrl?: string },
  ) {
    const bare = url.replace(/\/$/, '');
    this.spellings = [bare, `${bare}/`];
  }

  discover(): Promise<Discovery> {
    return (this.#discovery ??= this.#lookUp().catch((error: unknown) => {
      setTimeout(() => (this.#discovery = undefined), RETRY_DISCOVERY).unref();
      throw error;
    }));
  }

  async #lookUp(): Promise<Discovery> {
    const { oauthJwksUrl } = this.settings;
    const [name, jwksUrl] = oauthJwksUrl ? [this.url, oauthJwksUrl] : await this.#readMetadata();
    const keys = createRemoteJWKSet(new URL(jwksUrl), {
      timeoutDuration: FETCH_TIMEOUT,
      cooldownDuration: 5000,
      [customFetch]: (url, { headers, signal }) => this.#get(new URL(url), signal, headers),
    });
    return { name, keys };
  }

  /** Tries the places of RFC 8414 and of OpenID Connect, in the order that MCP gives. */
  async #readMetadata(): Promise<[name: string, jwksUrl: string]> {
    const { origin, pathname } = new URL(this.url);
    const path = pathname.replace(/\/$/, '');
    let other: string | undefined;
    for (const url of new Set([
      `${origin}/.well-known/oauth-authorization-server${path}`,
      `${origin}/.well-known/openid-configuration${path}`,
      `${origin}${path}/.well-known/openid-configuration`,
    ])) {
      const metadata = await this.#readJson(new URL(url));
      if (!isJsonObject(metadata) || typeof metadata.issuer !== 'string') continue;
      const { issuer, jwks_uri: jwksUrl } = metadata;
      if (!this.spellings.includes(issuer)) other = issuer;
      else if (typeof jwksUrl === 'string') return [issuer, jwksUrl];
    }
    if (other) {
      throw new SetupError(
        `The metadata of ${this.url} names another issuer, ${JSON.stringify(other)}.`,
        'Set --oauth-issuer to the "iss" of its tokens.',
      );
    }
    throw new SetupError(
      `${this.url} has no metadata with a jwks_uri.`,
      'Correct --oauth-issuer, or set --oauth-jwks-url.',
    );
  }

  async #readJson(url: URL, redirects = 0): Promise<unknown> {
    const response = await this.#get(url, AbortSignal.timeout(FETCH_TIMEOUT));
    const body: unknown = await response.json().catch(() => undefined);
    if (response.ok) return body;
    const location = response.status < 400 && response.headers.get('location');
    if (!location || redirects === MAX_REDIRECTS) return undefined;
    return this.#readJson(new URL(location, url), redirects + 1);
  }

  /** Follows no redirect. */
  async #get(url: URL, signal: AbortSignal, headers?: Headers): Promise<Response> {
    const settings = exceptLoopback(this.settings);
    const proxy = proxyFor(url, settings);
    const { ProxyDispatcher } = await import('../../base/net/dispatcher.js');
    this.#dispatcher ??= new ProxyDispatcher(settings, FETCH_TIMEOUT);
    try {
      return await this.#dispatcher.fetch(url, { signal, headers, redirect: 'manual' });
    } catch (error) {
      const why = messageOf((error instanceof Error && error.cause) || error);
      throw new SetupError(
        `Cannot reach ${url.origin}${proxy ? ` through the proxy ${proxy.host}` : ''} (${why}).`,
        'Correct --oauth-issuer, or HTTPS_PROXY and NO_PROXY.',
      );
    }
  }
}

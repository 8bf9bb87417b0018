import { SetupError } from '../errors.js';
import { type AddressGuard, BlockedAddress } from './address-guard.js';
import { bareHost, parseHostPattern } from './host-pattern.js';
import { basicCredentials } from './url-text.js';

export interface ProxySettings {
  httpProxy?: string;
  httpsProxy?: string;
  noProxy?: string[];
}

/** The proxy would not open a tunnel. */
export class TunnelRefused extends Error {
  constructor(readonly status: number) {
    super(`The proxy answered CONNECT with status ${status}.`);
  }
}

/** The variables are shared with other programs, so they may name a proxy such as a SOCKS one. */
export class UnusableProxy extends SetupError {
  constructor(url: URL) {
    const variable = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
    super(
      `${url.host} is to be reached through ${variable}, which is not an http or https proxy.`,
      `Set ${variable} to one such as http://proxy.example.com:3128, or add the host to NO_PROXY.`,
    );
  }
}

/** Throws an `UnusableProxy` only if this URL would go through it. */
export function proxyFor(url: URL, settings: ProxySettings): URL | undefined {
  const proxy = url.protocol === 'https:' ? settings.httpsProxy : settings.httpProxy;
  const exempt = settings.noProxy
    ?.flatMap((entry) => entry.split(/\s+/))
    .some((entry) => exempts(entry, url));
  if (!proxy || exempt) return undefined;
  if (!/^https?:/i.test(proxy) || !URL.canParse(proxy)) throw new UnusableProxy(url);
  return new URL(proxy);
}

/** `*`, an address, a range, or a domain with its subdomains; any but a range may have a port. */
function exempts(entry: string, url: URL): boolean {
  if (entry === '*') return true;
  const [, host = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (url.port || (url.protocol === 'https:' ? '443' : '80'))) return false;
  const domain = host.replace(/^\*?\./, '');
  try {
    return (
      parseHostPattern(domain)(url.hostname) ||
      bareHost(url.hostname).endsWith(`.${bareHost(domain)}`)
    );
  } catch {
    // The variable is shared with other programs, whose entries may be in any form.
    return false;
  }
}

/** `proxyFor`, with the checks that the guard's `lookup` cannot make. Throws a `BlockedAddress`. */
export async function guardedProxyFor(
  url: URL,
  settings: ProxySettings,
  guard?: AddressGuard,
): Promise<URL | undefined> {
  guard?.checkLiteral(url.hostname);
  const proxy = proxyFor(url, settings);
  if (!proxy) return undefined;
  // Behind a proxy, outside names often do not resolve. What is known to be private is refused.
  await guard?.resolve(bareHost(url.hostname)).catch((error: unknown) => {
    if (error instanceof BlockedAddress) throw error;
  });
  return proxy;
}

/** To a proxy, loopback is its own machine. */
export function exceptLoopback({
  httpProxy,
  httpsProxy,
  noProxy = [],
}: ProxySettings): ProxySettings {
  return { httpProxy, httpsProxy, noProxy: [...noProxy, 'localhost 127.0.0.0/8 ::1'] };
}

export function proxyHeaders(proxy: URL): Record<string, string> {
  const credentials = basicCredentials(proxy);
  return credentials ? { 'proxy-authorization': credentials } : {};
}

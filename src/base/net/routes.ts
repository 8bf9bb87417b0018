import type http from 'node:http';
import { type AddressGuard, BlockedAddress } from './address-guard.js';
import { bareHost } from './host-pattern.js';
import { proxyFor, type ProxySettings, TunnelAgent, viaProxy } from './proxy.js';

/** How requests reach URLs: directly or through the proxy, and past the guard. */
export class Routes {
  #tunnel: TunnelAgent | undefined;

  constructor(
    private readonly settings: ProxySettings,
    private readonly agents: { plain: http.Agent; secure: http.Agent },
    private readonly tunnelTimeoutMs: number,
  ) {}

  /** The options for a request. A `BlockedAddress` is thrown here, or fails the request. */
  async to(url: URL, path: string, guard?: AddressGuard): Promise<http.RequestOptions> {
    const { plain, secure } = this.agents;
    guard?.checkLiteral(url.hostname);
    const tls = url.protocol === 'https:';
    const hostname = bareHost(url.hostname);
    const direct = { protocol: url.protocol, hostname, port: url.port, path };
    const proxy = proxyFor(url, this.settings);
    if (!proxy) return { agent: tls ? secure : plain, lookup: guard?.lookup, ...direct };

    // Behind a proxy, outside names often do not resolve. What is known to be private is refused.
    await guard?.resolve(hostname).catch((error: unknown) => {
      if (error instanceof BlockedAddress) throw error;
    });
    if (tls)
      return { ...direct, agent: (this.#tunnel ??= new TunnelAgent(proxy, this.tunnelTimeoutMs)) };
    const { to, headers } = viaProxy(proxy);
    const agent = proxy.protocol === 'https:' ? secure : plain;
    return { ...to, headers, agent, path: url.origin + path };
  }

  close(): void {
    for (const agent of [this.agents.plain, this.agents.secure, this.#tunnel]) agent?.destroy();
  }
}

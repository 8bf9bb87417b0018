// Import this file only when it is needed: undici takes about 0.1 s and 17 MB to load.
import https from 'node:https';
import type { Duplex } from 'node:stream';
import { connect, type ConnectionOptions } from 'node:tls';
import { Agent, buildConnector, Dispatcher, fetch, Pool, ProxyAgent } from 'undici';
import { ignore } from '../errors.js';
import type { AddressGuard } from './address-guard.js';
import { proxyFor, proxyHeaders, type ProxySettings, TunnelRefused } from './proxy.js';
import { timeoutOptions } from './timeout-options.js';

/**
 * Sends each request directly or through the proxy. The timeout is only for connecting, so a caller
 * sets its own deadline. With a `guard`, the caller awaits `guardedProxyFor` before each request.
 */
export class ProxyDispatcher extends Dispatcher {
  readonly #direct: Agent;
  #plain?: Pool;
  #tunnels?: ProxyAgent;

  constructor(
    private readonly settings: ProxySettings,
    private readonly timeoutMs: number,
    guard?: AddressGuard,
  ) {
    super();
    const connect = { lookup: guard?.lookup, ...timeoutOptions(timeoutMs) };
    this.#direct = new Agent({ connect, keepAliveMaxTimeout: timeoutMs });
  }

  override dispatch(
    given: Dispatcher.DispatchOptions,
    handler: Dispatcher.DispatchHandler,
  ): boolean {
    const request = { ...given, headersTimeout: 0, bodyTimeout: 0 };
    const url = new URL(request.origin!);
    const proxy = proxyFor(url, this.settings);
    if (!proxy) return this.#direct.dispatch(request, handler);
    if (url.protocol === 'https:') {
      this.#tunnels ??= new ProxyAgent({
        uri: proxy.origin,
        headers: proxyHeaders(proxy),
        clientFactory: () => poolTo(proxy, this.timeoutMs),
      });
      return this.#tunnels.dispatch(request, handler);
    }
    // ProxyAgent may ask for a tunnel here too, which many proxies allow only to port 443.
    const headers = { ...(request.headers as object), ...proxyHeaders(proxy), host: url.host };
    this.#plain ??= poolTo(proxy, this.timeoutMs);
    return this.#plain.dispatch({ ...request, headers, path: url.origin + request.path }, handler);
  }

  fetch(url: string | URL, init?: RequestInit): Promise<Response> {
    return fetch(url, { ...(init as object), dispatcher: this }) as Promise<Response>;
  }

  disconnect(): void {
    for (const each of [this.#direct, this.#plain, this.#tunnels]) void each?.destroy();
  }
}

/** For `node:https`: makes each connection through a proxy's CONNECT. */
export class TunnelAgent extends https.Agent {
  readonly #pool: Pool;

  constructor(
    private readonly proxy: URL,
    timeoutMs: number,
  ) {
    super({ keepAlive: true });
    this.#pool = poolTo(proxy, timeoutMs);
  }

  override createConnection(
    options: ConnectionOptions & https.RequestOptions,
    done: (error: Error | null, socket?: Duplex) => void,
  ): undefined {
    const path = `${options.host?.includes(':') ? `[${options.host}]` : options.host}:${options.port}`;
    const headers = { ...proxyHeaders(this.proxy), host: path };
    this.#pool.connect({ path, headers }).then(({ statusCode, socket }) => {
      if (statusCode === 200) return done(null, connect({ ...options, socket }));
      socket.on('error', ignore).destroy();
      done(new TunnelRefused(statusCode));
    }, done);
  }

  override destroy(): void {
    void this.#pool.destroy();
    super.destroy();
  }
}

function poolTo(proxy: URL, timeoutMs: number): Pool {
  const connector = buildConnector(timeoutOptions(timeoutMs));
  return new Pool(proxy.origin, {
    headersTimeout: timeoutMs,
    // undici would otherwise check the proxy's certificate against the Host header.
    connect: (options, done) => connector({ ...options, servername: undefined }, done),
  });
}

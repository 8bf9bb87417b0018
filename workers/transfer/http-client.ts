import http, { type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { bareHost } from '../../src/files/host-pattern.js';
import { ToolError } from '../../src/index.js';
import type { AddressGuard } from './address-guard.js';
import { networkFailure, Setback } from './failures.js';
import { proxyFor, type ProxySettings, TunnelAgent, viaProxy } from './proxy.js';
import type { Target } from './target.js';

export interface ClientSettings extends ProxySettings {
  stallTimeout: number;
}

export interface Request {
  method: string;
  headers: Record<string, string>;
  signal: AbortSignal;
  /** Each chunk has been handed to the system before the next is asked for. */
  body?: AsyncIterable<Uint8Array>;
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  host: string;
  /** The bytes as sent, never decoded. Throws a `Setback` if they stall or are cut short. */
  body(): AsyncGenerator<Buffer>;
  /** Lets go of the body, read or not. */
  close(): void;
}

/** The connections of one transfer. Without a `guard`, it is for addresses that the operator gave. */
export class HttpClient {
  readonly #plain = new http.Agent({ keepAlive: true });
  readonly #secure = new https.Agent({ keepAlive: true });
  #tunnel: TunnelAgent | undefined;

  constructor(
    private readonly settings: ClientSettings,
    private readonly guard?: AddressGuard,
  ) {}

  /** Resolves with the head of the reply. It follows no redirect. */
  async send(target: Target, { method, headers, signal, body }: Request): Promise<Reply> {
    const { host } = target.url;
    const route = await this.#route(target);
    signal.throwIfAborted();
    const request = (route.protocol === 'https:' ? https : http).request({
      ...route,
      method,
      headers: { 'user-agent': 'longhaul', ...headers, ...(route.headers as object), host },
      timeout: this.settings.stallTimeout,
      signal,
    });
    request.on('timeout', () => request.destroy(this.#stalled(host)));
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request.on('response', resolve).on('error', (error) => reject(networkFailure(error, host)));
      request.on('close', () =>
        reject(new Setback('connection_lost', `${host} closed the connection.`)),
      );
      sendBody(request, body).catch((error: unknown) => {
        reject(error);
        request.destroy();
      });
    });
    request.setTimeout(0);
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      host,
      body: () => this.#watched(response, host),
      // A reply that has all arrived leaves its connection fit for the next request.
      close: () =>
        void (response.complete && request.writableEnded ? response.resume() : request.destroy()),
    };
  }

  close(): void {
    for (const agent of [this.#plain, this.#secure, this.#tunnel]) agent?.destroy();
  }

  async #route({ url, path }: Target): Promise<http.RequestOptions> {
    this.guard?.checkLiteral(url.hostname);
    const secure = url.protocol === 'https:';
    const hostname = bareHost(url.hostname);
    const direct = { protocol: url.protocol, hostname, port: url.port, path };
    const proxy = proxyFor(url, this.settings);
    if (!proxy)
      return { ...direct, agent: secure ? this.#secure : this.#plain, lookup: this.guard?.lookup };

    // Behind a proxy, outside names often do not resolve. What is known to be private is refused.
    await this.guard?.resolve(hostname).catch((error: unknown) => {
      if (error instanceof ToolError) throw error;
    });
    if (secure)
      return {
        ...direct,
        agent: (this.#tunnel ??= new TunnelAgent(proxy, this.settings.stallTimeout)),
      };
    const { to, headers } = viaProxy(proxy);
    const agent = proxy.protocol === 'https:' ? this.#secure : this.#plain;
    return { ...to, headers, agent, path: url.origin + path };
  }

  /** The watchdog counts only time spent waiting for the other side, not for a slow disk. */
  async *#watched(response: IncomingMessage, host: string): AsyncGenerator<Buffer> {
    let waiting = true;
    const watchdog = setTimeout(() => {
      if (waiting) response.destroy(this.#stalled(host));
    }, this.settings.stallTimeout);
    try {
      for await (const chunk of response) {
        waiting = false;
        yield chunk as Buffer;
        waiting = true;
        watchdog.refresh();
      }
    } catch (error) {
      throw networkFailure(error, host);
    } finally {
      clearTimeout(watchdog);
    }
  }

  #stalled(host: string): Setback {
    return new Setback('stalled', `${host} was silent for ${this.settings.stallTimeout / 1000} s.`);
  }
}

async function sendBody(request: http.ClientRequest, body: Request['body']): Promise<void> {
  let wake = (): void => {};
  request.on('close', () => wake());
  for await (const chunk of body ?? []) {
    if (request.destroyed) return;
    await new Promise<void>((resolve) => {
      wake = resolve;
      request.write(chunk, () => resolve());
    });
    if (request.destroyed) return;
  }
  request.end();
}

import http, { type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { codeOf } from '../errors.js';
import type { AddressGuard } from './address-guard.js';
import { bareHost } from './host-pattern.js';
import { guardedProxyFor, proxyFor, proxyHeaders, type ProxySettings } from './proxy.js';
import { type Blocks, type Pace, sendBlocks } from './send-blocks.js';
import { timeoutOptions } from './timeout-options.js';
import { enableWideReads, free, withWideReads } from './wide-reads.js';

/** As curl's limit. */
const MAX_HEADER_SIZE = 300 * 1024;
/** Under the 5 s after which many servers close an idle connection. */
const AGENT = { keepAlive: true, timeout: 4000 };

export interface ClientSettings extends ProxySettings {
  /** Origins that are served on a Unix socket, and the path of each. */
  sockets?: Record<string, string>;
  stallTimeout: number;
}

/** Where a request goes. */
export interface Target {
  url: URL;
  /** The path and the query, the query as it was given: `URL` re-encodes it, which breaks signatures. */
  path: string;
}

export interface Request {
  method: string;
  headers: Record<string, string>;
  signal?: AbortSignal;
  /** Each block has been handed to the system before the next is asked for. */
  body?: Blocks;
  pace?: Pace;
  /** Takes a reply with a malformed head, if the length of its body is not in doubt. */
  lenient?: boolean;
}

export interface ReplyHead {
  status: number;
  headers: IncomingHttpHeaders;
  host: string;
}

export interface Reply extends ReplyHead {
  /** The bytes as sent, never decoded. A chunk is good only until the next is asked for. */
  body(): AsyncGenerator<Buffer>;
  /** In place of `body`: all of it, for the caller to keep, if it has come already. */
  arrived(this: void): Buffer | undefined;
  /** Discards whatever of the body has not been read. */
  close(): void;
}

/** A connection could not be made, or has failed. `code` is Node's, or `ESTALLED`. */
export class NetworkError extends Error {
  override readonly name = 'NetworkError';
  readonly code: string;

  constructor(
    readonly host: string,
    cause: unknown,
    readonly proxied = false,
  ) {
    const code = String((codeOf(cause) as string | number | undefined) ?? (cause as Error).name);
    super(`The connection to ${host} failed (${code}).`, { cause });
    this.code = code;
  }
}

function errorWithCode(code: string): Error {
  return Object.assign(new Error(code), { code });
}

/** Exactly one header says where a file's body ends. The body of any other reply is never read. */
function hasClearLength({ statusCode, rawHeaders }: IncomingMessage): boolean {
  if (statusCode !== 200 && statusCode !== 206) return true;
  const framing = rawHeaders.flatMap((name, at) =>
    at % 2 === 0 && /^(content-length|transfer-encoding)$/i.test(name.trim())
      ? [`${name}:${rawHeaders[at + 1]}`]
      : [],
  );
  return /^(content-length:\d+|transfer-encoding:chunked)$/i.test(framing.join());
}

/** Cookies and validators are sent back, and Node refuses to send a control character. */
function sanitised(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const clean = (value: string): string => value.replace(/[^\t -~\u0080-\u00ff]/g, ' ');
  return Object.fromEntries(
    Object.entries(headers).map(([name, value = '']) => [
      name,
      Array.isArray(value) ? value.map(clean) : clean(value),
    ]),
  );
}

/** A pool of connections for moving files. Without a `guard`, it is for addresses that the operator gave. */
export class HttpClient {
  readonly #plain = withWideReads(new http.Agent(AGENT));
  readonly #secure = withWideReads(new https.Agent(AGENT));
  #tunnels?: https.Agent;

  constructor(
    private readonly settings: ClientSettings,
    private readonly guard?: AddressGuard,
  ) {}

  /** Resolves with the head of the reply. It follows no redirect. */
  async send(target: Target, given: Request): Promise<Reply> {
    const { method, headers, signal, body, pace, lenient } = given;
    const { url, path } = target;
    const { host } = url;
    const failed = (error: unknown): unknown =>
      signal?.aborted
        ? signal.reason
        : new NetworkError(host, error, !!proxyFor(url, this.settings));
    await enableWideReads();
    const socketPath = this.settings.sockets?.[url.origin];
    const route = socketPath ? { agent: this.#plain, socketPath, path } : await this.#route(target);
    signal?.throwIfAborted();
    // On Node 20, an object that begins with a spread and then grows has a new shape every time,
    // which slows all code that reads it. So on a path that each file takes, spreads come last.
    const request = (route.protocol === 'https:' ? https : http).request({
      method,
      maxHeaderSize: MAX_HEADER_SIZE,
      insecureHTTPParser: lenient === true,
      ...timeoutOptions(this.settings.stallTimeout),
      ...route,
      headers: { 'user-agent': 'longhaul', ...headers, ...(route.headers as object), host },
    });
    const abort = (): void => void request.destroy(errorWithCode('ABORT_ERR'));
    signal?.addEventListener('abort', abort);
    request.on('timeout', () => request.destroy(errorWithCode('ESTALLED')));

    let answered = false;
    const response = await new Promise<IncomingMessage | undefined>((resolve, reject) => {
      request.on('error', (error) => {
        // The server may have closed an idle connection just as it was used again.
        if (request.reusedSocket && !body && codeOf(error) === 'ECONNRESET') resolve(undefined);
        else reject(failed(error));
      });
      request.on('close', () => {
        signal?.removeEventListener('abort', abort);
        if (!answered) reject(failed(errorWithCode('ECONNRESET')));
      });
      request.on('response', (head) => ((answered = true), resolve(head)));
      if (!body) return void request.end();
      sendBlocks(body, request, pace).catch((error: unknown) => {
        reject(error);
        request.destroy();
      });
    });
    if (!response) return this.send(target, given);
    request.setTimeout(0);
    if (lenient && !hasClearLength(response)) {
      request.destroy();
      throw failed(errorWithCode('HPE_UNCLEAR_LENGTH'));
    }
    return {
      status: response.statusCode ?? 0,
      headers: lenient ? sanitised(response.headers) : response.headers,
      host,
      body: () => this.#body(response, failed),
      arrived: () => (response.complete && (response.read() as Buffer | null)) || undefined,
      // If the whole reply has arrived, the connection can be reused.
      close: () =>
        void (response.complete && request.writableEnded ? response.resume() : request.destroy()),
    };
  }

  close(): void {
    for (const agent of [this.#plain, this.#secure, this.#tunnels]) agent?.destroy();
  }

  /** A `BlockedAddress` is thrown here, or fails the request. */
  async #route({ url, path }: Target): Promise<https.RequestOptions> {
    const proxy = await guardedProxyFor(url, this.settings, this.guard);
    const { protocol, hostname: host, port } = url.protocol === 'http:' && proxy ? proxy : url;
    const hostname = bareHost(host);
    const agent = protocol === 'https:' ? this.#secure : this.#plain;
    const to = { protocol, hostname, port };
    if (!proxy) return { agent, path, lookup: this.guard?.lookup, ...to };
    if (url.protocol === 'https:') {
      const { TunnelAgent } = await import('./dispatcher.js');
      this.#tunnels ??= new TunnelAgent(proxy, this.settings.stallTimeout);
      return { agent: this.#tunnels, path, ...to };
    }
    // Node would otherwise check the proxy's certificate against the Host header.
    const servername = isIP(hostname) ? '' : hostname;
    return { agent, path: url.origin + path, headers: proxyHeaders(proxy), servername, ...to };
  }

  /** Time that the reader spends is no stall. */
  async *#body(
    response: IncomingMessage,
    failed: (error: unknown) => unknown,
  ): AsyncGenerator<Buffer> {
    let waiting = true;
    const stalled = (): void => void (waiting && response.destroy(errorWithCode('ESTALLED')));
    const watchdog = setTimeout(stalled, this.settings.stallTimeout);
    try {
      for await (const chunk of response as AsyncIterable<Buffer>) {
        waiting = false;
        yield chunk;
        free(chunk);
        waiting = true;
        watchdog.refresh();
      }
    } catch (error) {
      // Node's iterator skips the bytes that were still buffered when the connection dropped.
      const unread = response.read() as Buffer | null;
      if (unread) yield unread;
      throw failed(error);
    } finally {
      clearTimeout(watchdog);
    }
  }
}

/** A reply's body as text, or `undefined` if it has more than `limit` bytes. */
export async function textOf(reply: Reply, limit: number): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of reply.body()) {
    if ((size += chunk.length) > limit) return undefined;
    chunks.push(Buffer.from(chunk));
  }
  return Buffer.concat(chunks).toString();
}

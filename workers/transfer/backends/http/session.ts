import {
  type HttpClient,
  NetworkError,
  type Reply,
  type Request,
  type Target,
} from '../../../../src/base/net/http-client.js';
import { basicCredentials } from '../../../../src/base/net/url-text.js';
import { failure } from '../../failures.js';
import { Cookies } from './cookies.js';
import { parseTarget } from './target.js';

const MAX_REDIRECTS = 10;

/** How a transfer may reach the web. */
export interface Access {
  clientFor(origin: string): HttpClient;
  /** The caller's or the remote's. They go only to the origin that they were given for. */
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** The requests about one URL, in one attempt: their headers, cookies and redirects. */
export class Session {
  readonly first: Target;
  /** Where the redirects last led. */
  last: Target;
  readonly headers: Record<string, string> = {};
  readonly #cookies = new Cookies();
  /** The lenient parser also lets faults in a body pass, so it is only for origins that need it. */
  #lenientOrigin?: string;

  constructor(
    private readonly access: Access,
    url: string,
  ) {
    this.last = this.first = parseTarget(url);
    for (const [name, value] of Object.entries(access.headers ?? {}))
      this.headers[name.toLowerCase()] = value.trim();
  }

  /** One request. It has the attempt's signal, unless it names another or none. */
  async send(target: Target, request: Request): Promise<Reply> {
    const { url } = target;
    const home = url.origin === this.first.url.origin;
    const authorization = basicCredentials(url) ?? (home && basicCredentials(this.first.url));
    const cookie = await this.#cookies.header(url, home ? this.headers.cookie : undefined);
    const headers = {
      accept: '*/*',
      ...(authorization && { authorization }),
      ...(home && this.headers),
      ...(cookie && { cookie }),
      ...request.headers,
    };
    const lenient = this.#lenientOrigin === url.origin;
    const { signal } = this.access;
    try {
      const client = this.access.clientFor(url.origin);
      const reply = await client.send(target, { signal, ...request, headers, lenient });
      await this.#cookies.keep(url, reply.headers['set-cookie']);
      return reply;
    } catch (error) {
      const malformed = error instanceof NetworkError && error.code.startsWith('HPE_');
      if (lenient || !malformed || request.method !== 'GET') throw error;
      this.#lenientOrigin = url.origin;
      return this.send(target, request);
    }
  }

  /** Where the reply sends the request, if it does. Only a GET may be turned into another method. */
  redirect(reply: Reply, from: Target, method: string, hops: number): Target | undefined {
    const statuses = method === 'GET' ? [301, 302, 303, 307, 308] : [307, 308];
    if (!statuses.includes(reply.status) || !reply.headers.location) return undefined;
    reply.close();
    if (hops < MAX_REDIRECTS) return parseTarget(reply.headers.location, from);
    throw failure(
      'too_many_redirects',
      `${this.first.url.host} redirected more than ${MAX_REDIRECTS} times.`,
      'It may want a sign-in. Find a direct link.',
    );
  }

  /** For a request with no body. */
  async follow(from: Target, request: Request): Promise<Reply> {
    for (let target = from, hops = 0; ; hops++) {
      const reply = await this.send(target, request);
      const next = this.redirect(reply, target, request.method, hops);
      if (!next && reply.status < 300) this.last = target;
      if (!next) return reply;
      target = next;
    }
  }

  /** Asks where the redirects last led, and then from the start, since such addresses expire. */
  async get(headers: Record<string, string>, signal = this.access.signal): Promise<Reply> {
    const request = {
      method: 'GET',
      headers: { 'accept-encoding': 'identity', ...headers },
      signal,
    };
    const from = this.last;
    const reply = await this.follow(from, request);
    if (from === this.first || reply.status < 400 || reply.status > 410) return reply;
    reply.close();
    return this.follow(this.first, request);
  }
}

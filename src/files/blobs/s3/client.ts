import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import aws4 from 'aws4';
import { ignore } from '../../../base/errors.js';
import { HttpClient, type Reply, textOf } from '../../../base/net/http-client.js';
import { proxyFor, type ProxySettings } from '../../../base/net/proxy.js';
import type { Blocks, Pace } from '../../../base/net/send-blocks.js';
import { encoded } from '../../../base/net/url-text.js';
import { retry } from '../../../base/retry.js';
import { configuredService, type Keys, type Service, WorkerKeys } from './account.js';
import { isExpiredToken, isTransient, S3Error } from './protocol.js';
import { type Element, parseXml } from './xml.js';

const MAX_DOCUMENT = 16 * 1024 * 1024;
const MAX_BACKOFF = 10_000;
const MAX_SIGNATURE_LIFETIME = 7 * 86_400_000;

export interface S3Connection extends ProxySettings {
  s3Endpoint?: string;
  region?: string;
  /** By default the worker's own, or none if it has none. `null` for none. */
  keys?: Keys | null;
  requesterPays?: boolean;
  stallTimeout: number;
}

/** A request's body. It is read once for its MD5 and again for each try, so it is never buffered. */
export interface Body {
  size: number;
  blocks(): Blocks;
  /** In base64, if it is known. `null` if the body can be read only once, and so goes without. */
  md5?: string | null;
  pace?: Pace;
}

export interface S3Request {
  method: string;
  key?: string;
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
  body?: Body;
  signal?: AbortSignal;
  /** The minimum number of tries when it fails with a transient error. Default 1. */
  tries?: number;
}

export function bodyOf(bytes: Uint8Array, pace?: Pace): Body {
  const md5 = createHash('md5').update(bytes).digest('base64');
  return { size: bytes.length, blocks: () => [bytes], md5, pace };
}

export function encodeKey(key: string): string {
  return encoded(key).replaceAll('%2F', '/');
}

/** Signs and sends requests to one bucket, and remembers its region and clock offset. */
export class S3Client {
  readonly #http: HttpClient;
  readonly #workerKeys = new WorkerKeys();
  readonly #closed = new AbortController();
  #url!: URL;
  #clockOffset = 0;

  /** After a transient error, a request is retried for `retryFor` milliseconds. */
  private constructor(
    readonly bucket: string,
    private readonly connection: S3Connection,
    private readonly service: Service,
    private readonly retryFor: number,
  ) {
    const { httpsProxy, noProxy, stallTimeout } = connection;
    this.#http = new HttpClient({ httpsProxy, noProxy, stallTimeout });
    setMaxListeners(0, this.#closed.signal);
    this.#moveTo(service.region);
    // Throws now if the proxy setting is unusable.
    proxyFor(this.#url, { httpsProxy, noProxy });
  }

  static async open(bucket: string, connection: S3Connection, retryFor = 0): Promise<S3Client> {
    const service = await configuredService();
    service.region = connection.region ?? service.region;
    service.endpoint = connection.s3Endpoint ?? service.endpoint;
    return new S3Client(bucket, connection, service, retryFor);
  }

  get host(): string {
    return this.#url.host;
  }

  get region(): string {
    return this.service.region;
  }

  /** The same for all the buckets of one service. */
  get endpoint(): string {
    return this.service.endpoint ?? 'aws';
  }

  /** Throws an `S3Error` unless the status is 2xx or 304. The caller reads or closes the reply. */
  send(request: S3Request): Promise<Reply> {
    return this.repeating(() => this.#send(request), request);
  }

  /** The reply's document, whose root must have this name. */
  document(request: S3Request, root: string): Promise<Element> {
    return this.repeating(async () => {
      const reply = await this.#send(request);
      const document = parseXml((await textOf(reply, MAX_DOCUMENT)) ?? '');
      if (document?.name === root) return document;
      // S3 sends 200 before a long copy or completion is over, and reports a failure in the body.
      throw this.error(document?.get('Code') ?? 'MalformedReply', document ? 400 : 502);
    }, request);
  }

  /** Runs `work` again after a transient error. */
  repeating<T>(work: () => Promise<T>, request: Pick<S3Request, 'signal' | 'tries'>): Promise<T> {
    const { signal = this.#closed.signal, tries = 1 } = request;
    let deadline: number | undefined;
    return retry(work, {
      when: (error, failures) => {
        deadline ??= performance.now() + this.retryFor;
        const mayGoOn = failures < tries || performance.now() < deadline;
        return mayGoOn && !this.#closed.signal.aborted && isTransient(error);
      },
      delay: (failures) => (Math.min(100 * 2 ** failures, MAX_BACKOFF) * (1 + Math.random())) / 2,
      signal,
    });
  }

  /** A link by which anyone can GET the object. */
  async presign(key: string, lifetime: number, disposition: string): Promise<string> {
    const seconds = Math.ceil(Math.min(Math.max(lifetime, 1), MAX_SIGNATURE_LIFETIME) / 1000);
    const query = { 'X-Amz-Expires': `${seconds}`, 'response-content-disposition': disposition };
    const [path, keys] = [this.#pathOf({ key, query }), await this.#keys()];
    const request = { service: 's3', region: this.service.region, host: this.host, path };
    return this.#url.origin + (keys ? aws4.sign({ ...request, signQuery: true }, keys).path : path);
  }

  error(code: string, status: number, more: Partial<S3Error['by']> = {}): S3Error {
    const name = /^[a-z][a-z\d. ]{0,63}$/i.test(code) ? code : `status ${status}`;
    return new S3Error(name, status, {
      bucket: this.bucket,
      host: this.host,
      signed: true,
      ...more,
    });
  }

  close(): void {
    this.#closed.abort();
    this.#http.close();
  }

  async #send(request: S3Request, corrections = 0): Promise<Reply> {
    const { method, body, signal } = request;
    const [url, path, { region }] = [this.#url, this.#pathOf(request), this.service];
    const keys = await this.#keys();
    const headers: Record<string, string> = Object.assign(
      {},
      request.headers,
      body && (await headersFor(body)),
    );
    if (this.connection.requesterPays) headers['x-amz-request-payer'] = 'requester';
    if (keys) Object.assign(headers, this.#signature(url, method, path, headers, keys, region));
    const sent = { method, headers, signal, body: body?.blocks(), pace: body?.pace };
    const reply = await this.#http.send({ url, path }, sent);
    if (reply.status < 300 || reply.status === 304) return reply;

    const { status } = reply;
    const document = parseXml((await textOf(reply, MAX_DOCUMENT).catch(ignore)) ?? '');
    reply.close();
    const code = document?.get('Code') ?? `status ${status}`;
    const home = String(reply.headers['x-amz-bucket-region'] ?? document?.get('Region') ?? region);
    const misdirected = home !== region && status <= 400 && /^[a-z\d-]{1,63}$/i.test(home);
    const expired = isExpiredToken(code);
    const skew = code === 'RequestTimeTooSkewed' && Date.parse(reply.headers.date ?? '');
    if (misdirected) this.#moveTo(home);
    else if (expired) this.#workerKeys.renew();
    else if (skew) this.#clockOffset = skew - Date.now();
    if ((misdirected || expired || skew) && corrections < 2 && body?.md5 !== null)
      return this.#send(request, corrections + 1);
    throw this.error(code, status, { signed: !!keys, retryAfter: reply.headers['retry-after'] });
  }

  #keys(): Promise<Keys | undefined> | Keys | null {
    const { keys } = this.connection;
    return keys === undefined ? this.#workerKeys.get() : keys;
  }

  #signature(
    { host }: URL,
    method: string,
    path: string,
    given: Record<string, string>,
    keys: Keys,
    region: string,
  ): Record<string, string> {
    const added: Record<string, string> = {
      'x-amz-date': new Date(Date.now() + this.#clockOffset)
        .toISOString()
        .replace(/[-:]|\.\d+/g, ''),
      // Content-MD5 guards the body, and every service takes that.
      'x-amz-content-sha256': 'UNSIGNED-PAYLOAD',
      ...(keys.sessionToken && { 'x-amz-security-token': keys.sessionToken }),
    };
    const headers = Object.assign({}, added);
    // Node sends a header's text as Latin-1, and the signer hashes it as UTF-8.
    for (const [name, value] of Object.entries(given))
      headers[name] = /[^ -~]/.test(value) ? Buffer.from(value, 'latin1').toString() : value;
    const signed = aws4.sign({ service: 's3', region, host, method, path, headers }, keys);
    return { authorization: signed.headers!.Authorization as string, ...added };
  }

  #pathOf({ key = '', query = {} }: Pick<S3Request, 'key' | 'query'>): string {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encoded(value)}`,
    );
    return this.#url.pathname + encodeKey(key) + (pairs.length > 0 ? `?${pairs.join('&')}` : '');
  }

  #moveTo(region: string): void {
    const { bucket, service } = this;
    const aws = `${service.label}.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
    service.region = region;
    // AWS's certificate covers no bucket whose name has a dot.
    this.#url =
      !service.endpoint && /^[a-z\d-]+$/.test(bucket)
        ? new URL(`https://${bucket}.${aws}/`)
        : new URL(`${service.endpoint?.replace(/\/$/, '') ?? `https://${aws}`}/${bucket}/`);
  }
}

async function headersFor(body: Body): Promise<Record<string, string>> {
  if (body.md5 === undefined) {
    const md5 = createHash('md5');
    for await (const block of body.blocks()) md5.update(block);
    body.md5 = md5.digest('base64');
  }
  return { 'content-length': `${body.size}`, ...(body.md5 && { 'content-md5': body.md5 }) };
}

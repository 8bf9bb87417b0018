import { createHmac } from 'node:crypto';
import { codeOf } from '../../base/errors.js';
import { AddressGuard } from '../../base/net/address-guard.js';
import type { ProxyDispatcher } from '../../base/net/dispatcher.js';
import { guardedProxyFor } from '../../base/net/proxy.js';
import { retryAfterOf } from '../../base/net/retry-after.js';
import { isCertificateError, isNotTls } from '../../base/net/tls-errors.js';
import { withTimeout } from '../../base/timeout.js';
import type { DeliveryError } from '../../redis/webhooks.js';
import type { Settings } from '../../settings/settings.js';

export const SEND_TIMEOUT = 5000;
export const SECRET_PREFIX = 'whsec_';
/** Only the answer to a challenge is of any use. */
const MAX_REPLY_BYTES = 4096;

export interface WebhookMessage {
  url: string;
  /** Each of them signs. */
  secrets: string[];
  webhookId: string;
  id: string;
  body: object;
}

/** The endpoint's reply, or why there was none. `cause` never holds the URL's path or query. */
export type Sent =
  { status: number; body: string; retryAfter?: number } | { error: DeliveryError; cause?: unknown };

/** POSTs messages as Standard Webhooks has them signed. It follows no redirect. */
export class WebhookSender {
  readonly guard: AddressGuard;
  #dispatcher?: ProxyDispatcher;

  constructor(private readonly settings: Settings) {
    this.guard = new AddressGuard(settings.allowWebhookHosts);
  }

  /** Never rejects. */
  async send(message: WebhookMessage): Promise<Sent> {
    const over = new AbortController();
    const sent = await withTimeout(SEND_TIMEOUT, this.#post(message, over.signal).catch(failureOf));
    if (!sent) over.abort();
    return sent ?? { error: 'timeout' };
  }

  close(): void {
    this.#dispatcher?.disconnect();
  }

  async #post(message: WebhookMessage, signal: AbortSignal): Promise<Sent> {
    const url = new URL(message.url);
    const { ProxyDispatcher } = await import('../../base/net/dispatcher.js');
    this.#dispatcher ??= new ProxyDispatcher(this.settings, SEND_TIMEOUT, this.guard);
    await guardedProxyFor(url, this.settings, this.guard);
    const body = JSON.stringify(message.body);
    const timestamp = Math.floor(Date.now() / 1000);
    const signed = `${message.id}.${timestamp}.${body}`;
    const headers = {
      'user-agent': 'longhaul',
      'content-type': 'application/json',
      'webhook-id': message.id,
      'webhook-timestamp': String(timestamp),
      'webhook-signature': message.secrets.map((secret) => sign(secret, signed)).join(' '),
      'x-mcp-subscription-id': message.webhookId,
    };
    const to = { origin: url.origin, path: url.pathname + url.search };
    const response = await this.#dispatcher.request({
      ...to,
      method: 'POST',
      headers,
      body,
      signal,
    });
    let reply = '';
    for await (const text of response.body.setEncoding('utf8')) {
      reply += text as string;
      if (reply.length > MAX_REPLY_BYTES) break;
    }
    return { status: response.statusCode, body: reply, retryAfter: retryAfterOf(response.headers) };
  }
}

export function succeeded(status: number): boolean {
  return status >= 200 && status < 300;
}

function sign(secret: string, text: string): string {
  const key = Buffer.from(secret.slice(SECRET_PREFIX.length), 'base64');
  return `v1,${createHmac('sha256', key).update(text).digest('base64')}`;
}

function failureOf(cause: unknown): Sent {
  const code = String(codeOf(cause));
  if (isCertificateError(code) || isNotTls(code)) return { error: 'tls_error', cause };
  return { error: /TIMED?OUT$/.test(code) ? 'timeout' : 'connection_refused', cause };
}

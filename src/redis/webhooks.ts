import type { DeliveryErrorCategory } from '@modelcontextprotocol/server/ext/events';
import { digest, newId } from '../base/id.js';
import type { Keyring, Sealed } from '../base/secret/keyring.js';
import type { EventFilter, TaskEvent } from '../task/event.js';
import type { FilterProblem, Replay } from './event-log.js';
import { listOf, type Namespace } from './namespace.js';

/** How an attempt at a delivery ended. The endpoint has `rejected` it for good, by 410 or 413. */
export const DELIVERY_OUTCOMES = ['delivered', 'retried', 'rejected', 'abandoned'] as const;
export const DELIVERY_ERRORS = [
  'connection_refused',
  'timeout',
  'tls_error',
  'http_4xx',
  'http_5xx',
] as const satisfies DeliveryErrorCategory[];
export type DeliveryError = (typeof DELIVERY_ERRORS)[number];

/** The sealed part of a webhook. */
export interface WebhookTarget {
  url: string;
  secret: string;
  /** The secret before the last change, which signs too until then. */
  previous?: { secret: string; until: number };
  /** Its client follows the draft that came before the extension. */
  draft: boolean;
}

export interface Subscribed {
  expiresAt: number;
  cursor: string;
  truncated: boolean;
  deliveredAt?: number;
  lastError?: DeliveryError;
  failedSince?: number;
}

export interface SubscribeOptions extends Replay {
  ttl: number;
  maxWebhooks: number;
  /** In a minute, for one owner. */
  maxChallenges: number;
  /** The URL has just answered a challenge. */
  verified?: boolean;
}

export type SubscribeReply =
  | { subscribed: Subscribed }
  | FilterProblem
  | { full: true }
  | { unverified: true }
  | { retryAfterMs: number };

/** One message to a webhook's URL, which a front end has leased. */
export interface Delivery {
  webhookId: string;
  owner: string;
  /** A digest of the owner and the URL's origin. */
  origin: string;
  sealed: Sealed;
  /** The same in every attempt. */
  id: string;
  /** Absent if the message is that events were skipped. */
  event?: TaskEvent;
  failures: number;
  /** The cursor that the client may keep once it has this message. */
  cursor: string;
}

export interface LeaseOptions {
  /** In milliseconds. */
  lease: number;
  /** How many deliveries the caller is sending to each origin, and for each owner. */
  sending: Record<'origins' | 'owners', Record<string, number>>;
  maxSending: number;
  maxPerOrigin: number;
}

interface Leased {
  leased: Delivery[];
  /** How long until a webhook is next due, if there is any. */
  nextIn?: number;
  /** A webhook that could not be read, and has been put off. */
  failure?: { webhookId: string; reason: string };
}

export interface DeliveryReport {
  outcome: (typeof DELIVERY_OUTCOMES)[number];
  error?: DeliveryError;
  /** Until the next attempt, if it is `retried`. */
  delay?: number;
  /** How long the endpoint has asked to be sent nothing. */
  pause?: number;
}

const BATCH = 20;

export function webhookIdOf({ owner, name, taskId, tool }: EventFilter, url: string): string {
  return `sub_${digest(owner, url, name, taskId ?? '', tool ?? '')}`;
}

/** Webhooks and their deliveries: see lua/shared/webhook.lua. */
export class WebhookRecords {
  /** A script publishes here when a webhook has something new to deliver. */
  readonly channel: string;

  constructor(
    private readonly namespace: Namespace,
    private readonly keyring: Keyring,
  ) {
    this.channel = namespace.key('webhooks-due');
  }

  async targetOf(id: string): Promise<WebhookTarget | undefined> {
    const key = this.namespace.key('webhook', id);
    const json = await this.namespace.command((redis) => redis.hget(key, 'json'));
    return json ? this.open(id, (JSON.parse(json) as { sealed: Sealed }).sealed) : undefined;
  }

  open(id: string, sealed: Sealed): WebhookTarget {
    return this.keyring.open(sealed, `webhook ${id}`);
  }

  /** Each refresh seals the target anew, so a webhook keeps no old key in use for long. */
  subscribe(
    filter: EventFilter,
    target: WebhookTarget,
    options: SubscribeOptions,
  ): Promise<SubscribeReply> {
    const id = webhookIdOf(filter, target.url);
    const webhook = {
      id,
      filter,
      origin: digest(filter.owner, new URL(target.url).origin),
      sealed: this.keyring.seal(target, `webhook ${id}`),
      keyId: this.keyring.currentId,
    };
    const urlDigest = digest(filter.owner, target.url);
    return this.namespace.run('webhook-subscribe', {
      ...options,
      webhook,
      urlDigest,
      nonce: newId(),
    });
  }

  /** Returns whether there was such a webhook. */
  unsubscribe(id: string): Promise<boolean> {
    return this.namespace.run('webhook-unsubscribe', { id });
  }

  async lease(options: LeaseOptions): Promise<Leased> {
    const reply = await this.namespace.run<Leased>('webhook-lease', { ...options, batch: BATCH });
    return { ...reply, leased: listOf(reply.leased) };
  }

  /** Returns how long until the webhook is next due, unless the report came too late to count. */
  report(
    { webhookId, id, failures }: Delivery,
    report: DeliveryReport,
  ): Promise<number | undefined> {
    return this.namespace.run('webhook-report', { webhookId, id, failures, ...report });
  }
}

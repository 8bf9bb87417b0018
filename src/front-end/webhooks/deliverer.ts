import { messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log/logger.js';
import { withTimeout } from '../../base/timeout.js';
import type { Periodic } from '../../process/periodic.js';
import type { Process } from '../../process/process.js';
import { RedisFault } from '../../redis/fault.js';
import { RedisUnavailable } from '../../redis/namespace.js';
import type {
  Delivery,
  DeliveryReport,
  WebhookRecords,
  WebhookTarget,
} from '../../redis/webhooks.js';
import { occurrenceOf } from '../../task/event.js';
import { SEND_TIMEOUT, type Sent, succeeded, type WebhookSender } from './sender.js';

/** The waits between the attempts at one delivery. The last is repeated. */
const RETRY_DELAYS = [1000, 10_000, 120_000, 600_000];
/** About an hour's worth. Then a gap takes the event's place, and is tried while the webhook lasts. */
const MAX_ATTEMPTS = 10;
const MAX_PAUSE = 86_400_000;
const LEASE = 2 * SEND_TIMEOUT;
/** Requests at once from this process, which owners share: see `has_room` in webhook-lease.lua. */
const MAX_SENDING = 1024;
const MAX_PER_ORIGIN = 64;
/** Only a fallback: a pass is asked for whenever a delivery is due. */
const PASS_INTERVAL = 3_600_000;
const CLOSE_TIMEOUT = 1000;

/** Leases the deliveries that are due, sends them, and records how that went. */
export class Deliverer {
  readonly #sending = new Map<Promise<void>, Delivery>();
  #passes?: Periodic;
  #closed = false;

  constructor(
    private readonly process: Process,
    private readonly records: WebhookRecords,
    private readonly sender: WebhookSender,
  ) {}

  async listen(): Promise<void> {
    const wake = (): void => this.wake();
    await this.process.subscriber.listen(this.records.channel, { message: wake, gap: wake });
  }

  start(): void {
    this.#passes = this.process.every(PASS_INTERVAL, 'delivery of webhooks', () => this.#pass());
    this.process.beforeClose(() => this.#close());
  }

  wake(): void {
    this.#passes?.runIn(0);
  }

  /** What has not been answered shortly is left to another front end, when its lease ends. */
  async #close(): Promise<void> {
    const drained = async (): Promise<void> => {
      await this.#passes?.stop();
      await Promise.all(this.#sending.keys());
    };
    await withTimeout(CLOSE_TIMEOUT, drained());
    this.#closed = true;
    this.sender.close();
  }

  async #pass(): Promise<void> {
    const sending = { origins: this.#countBy('origin'), owners: this.#countBy('owner') };
    const options = {
      lease: LEASE,
      sending,
      maxSending: MAX_SENDING,
      maxPerOrigin: MAX_PER_ORIGIN,
    };
    const { leased, nextIn, failure } = await this.records.lease(options);
    if (failure)
      this.process.log.error(failure, 'A webhook could not be read, and will be tried again later');
    for (const delivery of leased) {
      const attempt: Promise<void> = this.#attempt(delivery)
        .catch((error: unknown) => this.#leaveToLease(delivery, error))
        .finally(() => this.#sending.delete(attempt));
      this.#sending.set(attempt, delivery);
    }
    if (nextIn !== undefined) this.#passes?.runIn(nextIn);
  }

  #countBy(field: 'origin' | 'owner'): Record<string, number> {
    const counts = new Map<string, number>();
    for (const { [field]: name } of this.#sending.values())
      counts.set(name, (counts.get(name) ?? 0) + 1);
    return Object.fromEntries(counts);
  }

  /** The delivery is attempted again when its lease ends, perhaps by a front end that can. */
  #leaveToLease({ webhookId }: Delivery, err: unknown): void {
    const { faults, log } = this.process;
    if (err instanceof RedisUnavailable || err instanceof RedisFault)
      faults.report(err, 'delivery');
    else log.error({ err, webhookId }, 'A delivery to a webhook could not be made here');
  }

  async #attempt(delivery: Delivery): Promise<void> {
    const { webhookId, sealed } = delivery;
    const target = this.records.open(webhookId, sealed);
    const { url, secret, previous } = target;
    const rotating = previous && previous.until > this.process.processes.now();
    const secrets = rotating ? [secret, previous.secret] : [secret];
    const id = `msg_${delivery.id}`;
    const body = bodyOf(delivery, target, id);
    const sent = await this.sender.send({ url, secrets, webhookId, id, body });
    if (this.#closed) return;
    const report = reportOf(sent, delivery);
    if (report.error) logFailure(this.process.log, delivery, url, sent, report);
    const nextIn = await this.records.report(delivery, report);
    if (nextIn !== undefined) this.#passes?.runIn(nextIn);
  }
}

function bodyOf({ event, cursor }: Delivery, { draft }: WebhookTarget, id: string): object {
  if (!event) return { type: 'gap', cursor };
  // In the draft, a message's id and its event's are one.
  return { ...occurrenceOf(event), ...(draft && { eventId: id }), cursor };
}

function reportOf(sent: Sent, { event, failures }: Delivery): DeliveryReport {
  if ('status' in sent && succeeded(sent.status)) return { outcome: 'delivered' };
  const error = 'error' in sent ? sent.error : sent.status >= 500 ? 'http_5xx' : 'http_4xx';
  if ('status' in sent && [410, 413].includes(sent.status)) return { outcome: 'rejected', error };
  const pause =
    'status' in sent && sent.retryAfter ? Math.min(sent.retryAfter, MAX_PAUSE) : undefined;
  if (event && failures + 1 >= MAX_ATTEMPTS) return { outcome: 'abandoned', error, pause };
  return { outcome: 'retried', error, pause, delay: RETRY_DELAYS[failures] ?? RETRY_DELAYS.at(-1) };
}

/** A URL's path and query may be a credential, so only its host is logged. */
function logFailure(
  log: Log,
  { webhookId, owner, event }: Delivery,
  url: string,
  sent: Sent,
  { outcome, error }: DeliveryReport,
): void {
  const detail = 'status' in sent ? `status ${sent.status}` : messageOf(sent.cause ?? error);
  const fields = { webhookId, owner, taskId: event?.taskId, host: new URL(url).host };
  log[outcome === 'abandoned' ? 'warn' : 'info'](
    { ...fields, outcome, reason: error, detail },
    'A delivery to a webhook failed',
  );
}

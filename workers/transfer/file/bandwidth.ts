import { channel } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pace } from '../../../src/base/net/send-blocks.js';
import type { TransferSettings } from '../settings.js';

type Bandwidth = Pick<TransferSettings, 'maxBandwidth'>;

const transfers = channel('longhaul:transfer');

/** The size of the token bucket, in milliseconds of bandwidth. It makes up for late timers. */
const BURST = 250;
/** When the bucket will be full again. All transfers of the process take from it, in turn. */
let fullAt = 0;

/** Takes `bytes` from the worker's bandwidth. Returns a promise if the caller is to wait. */
export function limitBandwidth(
  bytes: number,
  { maxBandwidth }: Bandwidth,
  signal: AbortSignal,
): Promise<void> | undefined {
  if (!maxBandwidth) return undefined;
  const now = performance.now();
  const cost = (bytes / maxBandwidth) * 1000;
  fullAt = Math.max(fullAt, now) + cost;
  const wait = fullAt - BURST - now;
  if (wait <= 0) return undefined;
  return sleep(wait, undefined, { signal }).catch(() => {
    // Later transfers must not wait for bytes that a stopped one never moved.
    fullAt -= cost;
    signal.throwIfAborted();
  });
}

/** The limit for a request's body. Without one, blocks are sent whole. */
export function paceOf(settings: Bandwidth, signal: AbortSignal): Pace | undefined {
  return settings.maxBandwidth ? (bytes) => limitBandwidth(bytes, settings, signal) : undefined;
}

/** Publishes a count of bytes sent or received, for the worker's metrics. */
export function countBytes(direction: 'download' | 'upload', bytes: number): void {
  if (transfers.hasSubscribers) transfers.publish({ direction, bytes });
}

import { channel } from 'node:diagnostics_channel';

const transfers = channel('longhaul:transfer');

/** Tells whoever listens, such as the worker's metrics, of bytes that have crossed the network. */
export function countBytes(direction: 'download' | 'upload', bytes: number): void {
  if (transfers.hasSubscribers) transfers.publish({ direction, bytes });
}

// S3's part sizes and errors. Kept apart from the client, so that using them loads no library.
import { NetworkError } from '../../../base/net/http-client.js';
import type { ByteRange } from '../../../tool/files.js';

const MiB = 1024 * 1024;
const MIN_PART_SIZE = 8 * MiB;
const MAX_PARTS = 10_000;

/** How many parts one transfer sends at once. */
export const PARTS_AT_ONCE = 4;

/** The smallest that fits the file into the 10,000 parts that S3 allows. */
export function partSizeFor(size: number): number {
  return Math.max(MIN_PART_SIZE, Math.ceil(size / MAX_PARTS / MiB) * MiB);
}

/** Parts are numbered from 1. */
export function rangeOfPart(number: number, partSize: number, size = Infinity): ByteRange {
  return { start: (number - 1) * partSize, end: Math.min(number * partSize, size) };
}

/** A refusal, named by S3's code. Its text is left out, since that can quote the request. */
export class S3Error extends Error {
  constructor(
    override readonly name: string,
    readonly status: number,
    readonly by: { bucket: string; host: string; signed: boolean; retryAfter?: string },
  ) {
    super(`S3 refused a request to the bucket ${by.bucket} (${name}).`);
  }
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof S3Error ? error.status : undefined;
}

/** S3's error codes that are worth a retry whatever their status, which for some is 400. */
export function isTransientCode(code: string): boolean {
  return /^(RequestTimeout|SlowDown|InternalError|BadDigest|IncompleteBody)$/.test(code);
}

export function isExpiredToken(code: string): boolean {
  return /^(ExpiredToken(Exception)?|TokenRefreshRequired)$/.test(code);
}

/** Whether the same request may work later. S3 can report a failure in a reply of status 200. */
export function isTransient(error: unknown): boolean {
  if (error instanceof NetworkError)
    return /^E(CONN|PIPE|STALLED|TIMEDOUT|HOSTUNREACH|NETUNREACH|AI_AGAIN)/.test(error.code);
  if (!(error instanceof S3Error)) return false;
  const { name, status } = error;
  if (isTransientCode(name) || isExpiredToken(name)) return true;
  return status === 408 || status === 429 || (status >= 500 && status !== 501 && status !== 507);
}

export async function unlessAbsent<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (statusOf(error) === 404 && (error as Error).name !== 'NoSuchBucket') return undefined;
    throw error;
  }
}

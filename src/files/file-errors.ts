import { codeOf } from '../base/errors.js';
import { formatSize } from '../base/quantity.js';
import { AbortReason, overRedisQuota, ToolError } from '../tool/errors.js';
import { statusOf } from './blobs/s3/protocol.js';
import { isRefused, type Refused } from './file-catalog.js';

const MAKE_ROOM = 'Remove files that are no longer needed with delete_file, then try again.';

export function refusalError(reply: Refused): Error {
  switch (reply.refused) {
    case 'lock_lost':
      return new AbortReason('lock_lost');
    case 'not_found':
      return new ToolError('There is no such file. It may have expired, or not be finished.', {
        kind: 'not_found',
        nextStep: 'Use the "file" id from a result or from list_files, or fetch the file again.',
      });
    case 'in_use':
      return new ToolError('A task that has not ended is using this file.', {
        kind: 'in_use',
        nextStep: 'Wait for that task or cancel it, then try again.',
      });
    case 'too_large':
      return new ToolError(`The file is larger than the limit of ${formatSize(reply.limit)}.`, {
        kind: 'too_large',
        nextStep: 'Use a smaller file, or ask the operator to raise --max-file-size.',
      });
    case 'quota_bytes':
      return new ToolError(
        `This would take your files past their quota of ${formatSize(reply.limit)} (--max-file-bytes-per-owner).`,
        { kind: 'quota_exceeded', nextStep: MAKE_ROOM },
      );
    case 'quota_redis':
      return overRedisQuota();
    case 'quota_files':
      return new ToolError(`You already have ${reply.limit} files (--max-files-per-owner).`, {
        kind: 'quota_exceeded',
        nextStep: MAKE_ROOM,
      });
  }
}

export function granted<Reply extends object>(reply: Reply | Refused): Reply {
  if (isRefused(reply)) throw refusalError(reply);
  return reply;
}

export function wrongHash(expected: string, actual: string): ToolError {
  return new ToolError(`The SHA-256 is ${actual}, not ${expected}. The file was not kept.`, {
    kind: 'checksum_mismatch',
    nextStep: 'Check that the hash belongs to this file and this version of it.',
  });
}

export function wrongSize(expected: number, actual: number | 'more'): ToolError {
  return new ToolError(`${expected} bytes were declared, but ${actual} were received.`, {
    kind: 'size_mismatch',
    nextStep: 'Declare the correct size, or leave it out.',
  });
}

export function diskFull(cause?: unknown): ToolError {
  return new ToolError('The file store has no room for this file. Nothing of it was kept.', {
    kind: 'disk_full',
    nextStep: 'Remove files with delete_file, or ask the operator for more space, then try again.',
    cause,
  });
}

export function isDiskFull(error: unknown): boolean {
  const code = codeOf(error);
  return code === 'ENOSPC' || code === 'EDQUOT' || code === 'EFBIG' || statusOf(error) === 507;
}

export function bytesMissing(): ToolError {
  return new ToolError('The file is on record, but its bytes are not in the file store.', {
    kind: 'store_mismatch',
    nextStep: 'Fetch it again. If this recurs, the operator must give every process one --store.',
  });
}

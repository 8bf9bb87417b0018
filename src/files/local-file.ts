import { type FileHandle, open } from 'node:fs/promises';
import { codeOf } from '../task/faults.js';
import type { ByteRange } from '../tool/files.js';

const BLOCK = 1024 * 1024;

export async function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export async function withFile<T>(
  path: string,
  flags: string | number,
  use: (handle: FileHandle) => Promise<T>,
): Promise<T> {
  const handle = await open(path, flags, 0o600);
  try {
    return await use(handle);
  } finally {
    await handle.close();
  }
}

/** A write that meets a full disk comes back short with no error; the next one says why. */
export async function writeFully(
  handle: Pick<FileHandle, 'writev'>,
  chunks: Uint8Array[],
  at: number,
): Promise<void> {
  const { bytesWritten } = await handle.writev(chunks, at);
  if (bytesWritten === chunks.reduce((sum, chunk) => sum + chunk.length, 0)) return;
  if (bytesWritten === 0)
    throw Object.assign(new Error('Nothing was written.'), { code: 'ENOSPC' });
  return writeFully(handle, [Buffer.concat(chunks).subarray(bytesWritten)], at + bytesWritten);
}

/**
 * Reads a range, one block ahead of the caller. Two buffers take turns, so a block is good only
 * until the next is asked for.
 */
export async function* blocksOf(handle: FileHandle, range: ByteRange): AsyncGenerator<Buffer> {
  const size = Math.min(BLOCK, range.end - range.start);
  const buffers = [Buffer.allocUnsafeSlow(size), Buffer.allocUnsafeSlow(size)];
  const read = (at: number): Promise<Buffer> | undefined => {
    if (at >= range.end) return undefined;
    const buffer = buffers.reverse()[0]!;
    const block = handle
      .read(buffer, 0, Math.min(size, range.end - at), at)
      .then(({ bytesRead }) => {
        if (bytesRead === 0) throw new Error('A file is shorter than what was written to it.');
        return buffer.subarray(0, bytesRead);
      });
    block.catch(() => {});
    return block;
  };
  for (let at = range.start, next = read(at); next;) {
    const block: Buffer = await next;
    at += block.length;
    next = read(at);
    yield block;
  }
}

/**
 * Hands `write` whatever has come while it was last busy, so that a fast source makes few large
 * writes and a slow one waits for nothing. If the source throws, what it gave is written first.
 */
export async function writeBehind(
  chunks: AsyncIterable<Uint8Array>,
  at: number,
  write: (batch: Uint8Array[], range: ByteRange) => Promise<void>,
): Promise<void> {
  let batch: Uint8Array[] = [];
  let [start, end] = [at, at];
  let writing: Promise<void> | undefined;
  let failure: { error: unknown } | undefined;

  const flush = (): void => {
    writing = undefined;
    if (start === end) return;
    writing = write(batch, { start, end }).then(flush, (error: unknown) => {
      failure = { error };
      writing = undefined;
    });
    [batch, start] = [[], end];
  };

  try {
    for await (const chunk of chunks) {
      if (failure) break;
      batch.push(chunk);
      end += chunk.length;
      if (!writing) flush();
      else if (end - start >= BLOCK) await writing;
    }
  } finally {
    for (let last = writing; last; last = writing) await last;
  }
  if (failure) throw failure.error;
}

import { bytesIn, gapsIn, type Ranges, unionOf } from '../../../src/files/blobs/ranges.js';
import type { ByteRange } from '../../../src/index.js';
import { type Content, StartOver, type Writer } from '../backends/backend.js';
import { classified, kindOf, TransientError } from '../failures.js';

const MiB = 1024 * 1024;
/** Also S3's smallest part, so that one connection fills a whole part. */
const MIN_PIECE = 8 * MiB;
const MAX_PIECE = 32 * MiB;
/** A connection that brings less than this before it drops is not made again at once. */
const MIN_PROGRESS = 16 * 1024;
const PAUSE = 10_000;

export interface Fetch {
  read(range: ByteRange, signal: AbortSignal): Promise<Content>;
  writer: Writer;
  /** Its `size` is filled in once that is known. */
  file: { size?: number };
  /** Whether bytes from different replies may be joined. */
  resumable: boolean;
  connections: number;
  /** The reply that began the file, unread. */
  first?: Content;
  /** The fetch waits if this returns a promise. */
  received(bytes: number): Promise<void> | undefined;
}

interface Piece extends ByteRange {
  stop: AbortController;
  /** Whether no other piece has been fetched at the same time. */
  alone: boolean;
}

/**
 * The next range to ask for. Pieces are in order, so that the file fills from the front and the
 * hash can follow it. They shrink towards the end, since the last is hashed only after its last byte.
 */
export function nextPiece(
  gaps: Ranges,
  connections: number,
  window?: Writer['window'],
): ByteRange | undefined {
  const [gap] = gaps;
  if (!gap || (connections === 1 && !window)) return gap;
  const share = Math.ceil(bytesIn(gaps) / 2 / connections / MIN_PIECE) * MIN_PIECE;
  const unit = window?.size ?? MIN_PIECE;
  const end = gap.start - (gap.start % unit) + (window?.size ?? Math.min(MAX_PIECE, share));
  return { start: gap.start, end: Math.min(gap.end, end) };
}

/** Fetches what the writer lacks, over as many connections as the source accepts. */
export async function fetchRanges(fetch: Fetch, signal: AbortSignal): Promise<void> {
  const { writer, file, resumable } = fetch;
  const maxConnections = resumable && file.size !== undefined ? fetch.connections : 1;
  const running = new Map<Piece, Promise<void>>();
  let { first } = fetch;
  let limit = { connections: maxConnections, until: 0 };
  /** Whether a second request has worked. Until then the first reply is read on: a link may work only once. */
  let repeatable = false;
  let fatal: { error: unknown } | undefined;

  const gaps = (taken: Iterable<ByteRange> = []): Ranges =>
    gapsIn(unionOf([...writer.written, ...taken]), { start: 0, end: file.size ?? Infinity });

  /** Extends a piece over the next one, and stops any request for that. */
  function extend(piece: Piece, end: number): void {
    const other = [...running.keys()].find(
      ({ start, stop }) => start === piece.end && !stop.signal.aborted,
    );
    other?.stop.abort();
    piece.end = Math.min(
      end,
      other?.end ?? nextPiece(gaps(running.keys()), maxConnections, writer.window)?.end ?? end,
    );
  }

  async function* bytesOf(content: Content, piece: Piece, readOn: boolean): AsyncGenerator<Buffer> {
    let at = piece.start;
    for await (const chunk of content.chunks) {
      if (chunk.length > content.end - at) throw new StartOver('bad_ranges');
      while (readOn && !repeatable && at + chunk.length >= piece.end && piece.end < content.end)
        extend(piece, content.end);
      const bytes = chunk.subarray(0, Math.min(chunk.length, piece.end - at));
      yield bytes;
      at += bytes.length;
      const pause = fetch.received(bytes.length);
      if (pause) await pause;
      if (at === piece.end && at < content.end) return;
    }
    if (content.end === Infinity) file.size = at;
    else if (at < content.end)
      throw new TransientError('connection_lost', 'The source sent less than it announced.');
  }

  async function fetchPiece(piece: Piece, given: Content | undefined): Promise<void> {
    const stop = piece.stop.signal;
    const content = given ?? (await fetch.read({ start: piece.start, end: piece.end }, stop));
    stop.addEventListener('abort', () => content.close());
    try {
      stop.throwIfAborted();
      repeatable ||= !given;
      file.size ??= content.entry.size;
      if (piece.start < content.end)
        await writer.write(bytesOf(content, piece, !!given), piece.start);
    } finally {
      content.close();
    }
  }

  /** If a connection fails without progress, one fewer is used for a while: the source may limit them. */
  async function tryPiece(piece: Piece, given: Content | undefined): Promise<void> {
    const missing = (): number =>
      bytesIn(
        gapsIn(writer.written, {
          start: piece.start,
          end: Math.min(piece.end, Number.MAX_SAFE_INTEGER),
        }),
      );
    try {
      await fetchPiece(piece, given);
      if (!resumable && gaps().length > 0) throw new StartOver('bad_ranges');
    } catch (thrown) {
      if (piece.stop.signal.aborted) return;
      const error = classified(thrown);
      const changed = error instanceof StartOver && error.why === 'changed';
      const optional = !given && !repeatable && !piece.alone && !changed;
      // Some origins turn extra connections away with 403.
      const transient = error instanceof TransientError || kindOf(error) === 'forbidden';
      if (!resumable || !(transient || optional)) throw error;
      if (Math.min(piece.end, Number.MAX_SAFE_INTEGER) - piece.start - missing() >= MIN_PROGRESS)
        return;
      const wait = (error instanceof TransientError && error.retryAfter) || 0;
      if (piece.alone || (wait > 0 && running.size === 1)) throw error;
      limit = {
        connections: Math.max(1, running.size - 1),
        until: performance.now() + Math.max(PAUSE, wait),
      };
    }
  }

  function startPieces(): void {
    const { window } = writer;
    while (running.size < (performance.now() < limit.until ? limit.connections : maxConnections)) {
      const range = resumable
        ? nextPiece(gaps(running.keys()), maxConnections, maxConnections > 1 ? window : undefined)
        : gaps()[0];
      if (
        !range ||
        (window &&
          running.size > 0 &&
          range.start >= (gaps()[0]?.start ?? 0) + (window.pieces - 0.5) * window.size)
      )
        return;
      const piece = { ...range, stop: new AbortController(), alone: running.size === 0 };
      for (const other of running.keys()) other.alone = false;
      const given = first;
      first = undefined;
      const done = tryPiece(piece, given).catch((error: unknown) => fail(error));
      running.set(
        piece,
        done.finally(() => running.delete(piece)),
      );
    }
  }

  function fail(error: unknown): void {
    fatal ??= { error };
    for (const { stop } of running.keys()) stop.abort(error);
  }

  const abort = (): void => fail(signal.reason);
  signal.throwIfAborted();
  signal.addEventListener('abort', abort);
  for (startPieces(); running.size > 0;) {
    await Promise.race(running.values());
    if (!fatal) startPieces();
  }
  signal.removeEventListener('abort', abort);
  if (fatal) throw fatal.error;
}

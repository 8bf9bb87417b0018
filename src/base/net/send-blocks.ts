import type { ClientRequest } from 'node:http';
import type { Socket } from 'node:net';
import { codeOf } from '../errors.js';

/** Returns a promise if the sender is to wait before it sends this many bytes. */
export type Pace = (bytes: number) => Promise<void> | undefined;

export type Blocks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Small, so that a server hears from each of many slow connections before it gives up on one. */
const PACED_BLOCK = 16 * 1024;
/** Half of the shortest stall timeout. */
const REFRESH_INTERVAL = 50;

/**
 * Writes the blocks and ends the request, unless that closes first. Each block has been handed to
 * the system before the next is asked for, so the source may use one buffer again and again. None
 * is asked for until there is a connection, so a source that was not read knows that nothing was sent.
 */
export async function sendBlocks(
  blocks: Blocks,
  request: ClientRequest,
  pace?: Pace,
): Promise<void> {
  if (request.socket) readOnAfterReset(request.socket);
  else request.once('socket', readOnAfterReset);
  let wake = (): void => {};
  request.on('close', () => wake());
  if (!request.reusedSocket) {
    const connected = request.protocol === 'https:' ? 'secureConnect' : 'connect';
    request.once('socket', (socket) => socket.once(connected, () => wake()));
    await new Promise<void>((resolve) => (wake = resolve));
    if (request.destroyed) return;
  }
  for await (const block of pace ? inPace(blocks, request, pace) : blocks) {
    if (request.destroyed) return;
    await new Promise<void>((resolve) => {
      wake = resolve;
      request.write(block, () => resolve());
    });
    if (request.destroyed) return;
  }
  request.end();
}

async function* inPace(
  blocks: Blocks,
  request: ClientRequest,
  pace: Pace,
): AsyncGenerator<Uint8Array> {
  for await (const block of blocks) {
    for (let at = 0; at < block.length; at += PACED_BLOCK) {
      const piece = block.subarray(at, at + PACED_BLOCK);
      const wait = pace(piece.length);
      if (wait) await withoutStalling(request, wait);
      yield piece;
    }
  }
}

/** The socket's timeout cannot just be turned off: the socket, or its timeout, may come later. */
async function withoutStalling(request: ClientRequest, wait: Promise<void>): Promise<void> {
  const refresh = (): void => void request.socket?.setTimeout(request.socket.timeout ?? 0);
  const timer = setInterval(refresh, REFRESH_INTERVAL);
  await wait.finally(() => clearInterval(timer));
  refresh();
}

const readingOn = new WeakSet<Socket>();

/**
 * A server that refuses a request early answers and closes, so the next write fails. Node would
 * then destroy the socket with the answer unread. So that write's error is held back until
 * all that the server sent has been read. This saves no CPU time, but without it about 99 of 100
 * early refusals over loopback look like lost connections.
 */
function readOnAfterReset(socket: Socket): void {
  if (readingOn.has(socket)) return;
  readingOn.add(socket);
  type Done = (error?: Error | null) => void;
  const heldBack =
    (done: Done): Done =>
    (error) => {
      const code = error && codeOf(error);
      if ((code === 'EPIPE' || code === 'ECONNRESET') && socket.readable)
        socket.once('end', () => done(error));
      else done(error);
    };
  const [write, writev] = [socket._write.bind(socket), socket._writev?.bind(socket)];
  socket._write = (chunk, encoding, done) => write(chunk, encoding, heldBack(done));
  if (writev) socket._writev = (chunks, done) => writev(chunks, heldBack(done));
}

import { createHash, randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { listenOnLoopback } from '../../test/support/ports.js';

// A prime length, so that bytes written at a wrong offset would change the hash.
const BLOCK = randomBytes(1_048_573);
/** The least that a whole transfer takes, in milliseconds, so that there is time to watch it. */
const DURATION = 3000;

export interface Origin {
  url: string;
  sha256: string;
  /** Bytes handed to connections so far, and how many are open now. */
  traffic: { sent: number; open: number };
  close(): void;
}

function* blocks(start: number, end: number): Generator<Buffer> {
  for (let at = start; at < end;) {
    const offset = at % BLOCK.length;
    const block = BLOCK.subarray(offset, offset + end - at);
    at += block.length;
    yield block;
  }
}

/** Serves a file that exists nowhere, with ranges and a validator, on loopback. */
export async function startOrigin(size: number): Promise<Origin> {
  const traffic = { sent: 0, open: 0 };
  async function* paced(start: number, end: number): AsyncGenerator<Buffer> {
    for (const block of blocks(start, end)) {
      traffic.sent += block.length;
      yield block;
      await sleep((DURATION * block.length * traffic.open) / size);
    }
  }
  const server = createServer((request, response) => {
    const [, first, last] = /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? '') ?? [];
    const [start, end] = [Number(first ?? 0), Math.min(last ? Number(last) + 1 : size, size)];
    response.writeHead(first ? 206 : 200, {
      etag: '"demo"',
      'accept-ranges': 'bytes',
      'content-length': end - start,
      ...(first && { 'content-range': `bytes ${start}-${end - 1}/${size}` }),
    });
    traffic.open++;
    void pipeline(Readable.from(paced(start, end), { highWaterMark: 1 }), response)
      .catch(() => {})
      .finally(() => traffic.open--);
  });
  const hash = createHash('sha256');
  for (const block of blocks(0, size)) hash.update(block);
  return {
    url: `http://127.0.0.1:${await listenOnLoopback(server)}/dataset.bin`,
    sha256: hash.digest('hex'),
    traffic,
    close: () => server.close().closeAllConnections(),
  };
}

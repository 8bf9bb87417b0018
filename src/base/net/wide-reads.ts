// Two speed-ups that rely on Node's internals. Where those differ, each falls back to plain reads.
// Together they save 20% of the CPU time, and 33 MiB, in fetching and hashing 1 GiB over loopback.
import { once } from 'node:events';
import { type Agent, type IncomingMessage, request } from 'node:http';
import type { OnReadOpts } from 'node:net';
import { Duplex } from 'node:stream';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { ignore } from '../errors.js';

/** The buffer that every socket reads into. Unset until it is known to be safe to share one. */
let shared: Buffer | undefined;
let probed: Promise<void> | undefined;

/** Turns wide reads on if this Node supports them. Await it before connecting. */
export function enableWideReads(): Promise<void> {
  return (probed ??= parserCopies().then((copies) => {
    if (copies) shared = Buffer.allocUnsafeSlow(256 * 1024);
  }, ignore));
}

/**
 * Whether the HTTP client parses a socket's `data` event at once, and copies the body out of it.
 * Otherwise the next read into a shared buffer would corrupt a file. The socket here is in memory.
 */
async function parserCopies(): Promise<boolean> {
  const socket = new Duplex({ read: ignore, write: (_chunk, _encoding, done) => done() });
  let response: IncomingMessage | undefined;
  try {
    const sent = request({ createConnection: () => socket }, (head) => (response = head));
    await once(sent.on('error', ignore).end(), 'finish');
    const bytes = Buffer.from('HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nbody');
    socket.emit('data', bytes);
    bytes.fill(0);
    return String(response?.read()) === 'body';
  } finally {
    socket.destroy();
  }
}

/**
 * Makes an agent's sockets read up to 256 KiB at a time into one buffer. Left alone, Node allocates
 * a buffer for each 64 KiB, and collecting those costs more than hashing the file does.
 */
export function withWideReads<A extends Agent>(agent: A): A {
  const connect = agent.createConnection.bind(agent);
  agent.createConnection = (options, done) => {
    const buffer = shared;
    if (!buffer) return connect(options, done);
    const onread: OnReadOpts = {
      buffer,
      callback(length) {
        socket?.emit('data', buffer.subarray(0, length));
        return true;
      },
    };
    const socket = connect({ ...options, onread } as typeof options, done);
    return socket;
  };
  return agent;
}

/** A buffer that is transferred to a closed port is freed at once. Node 20 has no plainer way. */
let closedPort: MessagePort | undefined;

/** Frees a chunk of a body that has been used, rather than leave it to V8. */
export function free(chunk: Buffer): void {
  // Where the parser does not copy, a chunk's memory may still be the socket's.
  if (!shared || chunk.length === 0 || chunk.length !== chunk.buffer.byteLength) return;
  if (!closedPort) (closedPort = new MessageChannel().port1).close();
  try {
    closedPort.postMessage(null, [chunk.buffer as ArrayBuffer]);
  } catch {
    // Node has marked the buffer as untransferable, so it is left to the garbage collector.
  }
}

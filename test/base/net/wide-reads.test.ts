import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Duplex } from 'node:stream';
import { MessagePort } from 'node:worker_threads';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { parseTarget } from '../../../workers/transfer/backends/http/target.js';

const WIDE = 256 * 1024;
const CONTENT = randomBytes(4 * WIDE);
const SHA256 = createHash('sha256').update(CONTENT).digest('hex');

afterEach(() => void vi.restoreAllMocks());

/** Notes each `data` event of a socket: the latest bytes, and the size of every buffer read into. */
function watchReads() {
  const reads = { latest: Buffer.alloc(0) as Buffer, bufferSizes: new Set<number>() };
  const emit: Function = Reflect.get(Duplex.prototype, 'emit');
  vi.spyOn(Duplex.prototype, 'emit').mockImplementation(function (this: Duplex, ...args) {
    if (args[0] === 'data') {
      reads.latest = args[1] as Buffer;
      reads.bufferSizes.add(reads.latest.buffer.byteLength);
    }
    return emit.apply(this, args);
  });
  return reads;
}

/** Fetches the content with a fresh copy of the client, which probes Node again. Returns its hash. */
async function download() {
  const server = createServer((_request, response) => response.end(CONTENT));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  vi.resetModules();
  const { HttpClient } = await import('../../../src/base/net/http-client.ts');
  const client = new HttpClient({ stallTimeout: 60_000 });
  onTestFinished(() => {
    client.close();
    server.close();
  });
  const target = parseTarget(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
  const { signal } = new AbortController();
  const reply = await client.send(target, { method: 'GET', headers: {}, signal });
  const hash = createHash('sha256');
  for await (const chunk of reply.body()) hash.update(chunk);
  return hash.digest('hex');
}

test('this Node gets wide reads', async () => {
  const reads = watchReads();
  expect(await download()).toBe(SHA256);
  expect(reads.bufferSizes).toContain(WIDE);
});

test('a Node whose HTTP parser does not copy the body gets plain reads', async () => {
  const reads = watchReads();
  const push: Function = Reflect.get(IncomingMessage.prototype, 'push');
  vi.spyOn(IncomingMessage.prototype, 'push').mockImplementation(function (
    this: IncomingMessage,
    chunk: Buffer | null,
  ) {
    return push.call(this, chunk && reads.latest.subarray(-chunk.length));
  });
  expect(await download()).toBe(SHA256);
  expect(reads.bufferSizes).not.toContain(WIDE);
});

test('a Node that refuses to transfer a chunk still delivers the body', async () => {
  const transfer = vi.spyOn(MessagePort.prototype, 'postMessage').mockImplementation(() => {
    throw new DOMException('Cannot transfer object of unsupported type.', 'DataCloneError');
  });
  expect(await download()).toBe(SHA256);
  expect(transfer).toHaveBeenCalled();
});

import type { IncomingMessage } from 'node:http';
import { CODES, RpcError } from '../protocol/json-rpc.js';
import { checkParsed, parseMessage, tooLarge } from '../protocol/parse.js';

const JSON_TYPE = /^\s*application\/json\s*(;|$)/i;

/** The request's JSON. One that is over `limit` is refused without being kept. */
export async function readBody(
  request: IncomingMessage & { body?: unknown },
  limit: number,
): Promise<unknown> {
  // Insisting on the type also means that a page on another site cannot post without asking.
  if (!JSON_TYPE.test(request.headers['content-type'] ?? '')) {
    throw new RpcError(CODES.refused, 'Send "Content-Type: application/json".', { status: 415 });
  }
  if (Number(request.headers['content-length']) > limit) throw tooLarge(limit);
  if (!request.readableEnded) return parseMessage(await readBytes(request, limit));

  // An application's own middleware has read it.
  const { body } = request;
  const raw = typeof body === 'string' ? Buffer.from(body) : body;
  return Buffer.isBuffer(raw) ? parseMessage(raw) : checkParsed(raw);
}

function readBytes(request: IncomingMessage, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) return void chunks.push(chunk);
      chunks.length = 0;
      reject(tooLarge(limit));
    });
    request.on('end', () => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks)));
    request.on('error', () => reject(new RpcError(CODES.parseError, 'The body was cut short.')));
  });
}

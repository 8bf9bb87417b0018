import { request, type RequestOptions } from 'node:http';

export const PING = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' });

/** For what `fetch` will not do: set `Host`, choose the local address, or stream without end. */
export function rawHttp(
  url: string,
  options: RequestOptions,
  body: string | Iterable<Buffer> = PING,
) {
  return new Promise<{ status: number; headers: any; text: string }>((resolve, reject) => {
    const headers = { 'content-type': 'application/json', ...(options.headers as object) };
    const outgoing = request(
      url,
      { method: 'POST', agent: false, ...options, headers },
      async (response) => {
        const text = Buffer.concat(await response.toArray()).toString();
        resolve({ status: response.statusCode!, headers: response.headers, text });
        outgoing.destroy();
      },
    ).on('error', reject);
    if (typeof body === 'string') return void outgoing.end(body);
    const chunks = body[Symbol.iterator]();
    const pump = () => {
      for (let next = chunks.next(); !next.done; next = chunks.next())
        if (!outgoing.write(next.value)) return;
      outgoing.end();
    };
    outgoing.on('drain', pump);
    pump();
  });
}

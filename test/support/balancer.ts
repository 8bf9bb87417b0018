import { createServer, request } from 'node:http';
import { listenOnLoopback } from './ports.js';

/**
 * Round robin for each request, with no stickiness. Like nginx, it tries the next front end if
 * one refuses the connection, and cuts the client off if one dies in mid-reply.
 */
export async function startBalancer(targets: () => string[]) {
  let turn = 0;
  const server = createServer(async (incoming, outgoing) => {
    const body = Buffer.concat(await incoming.toArray().catch(() => []));
    const urls = targets();
    const first = turn++;
    const forward = (tries: number) => {
      if (tries === urls.length) return void outgoing.writeHead(502).end();
      const { hostname, port } = new URL(urls[(first + tries) % urls.length]!);
      const { method, url: path, headers } = incoming;
      const upstream = request({ hostname, port, method, path, headers, agent: false }, (reply) => {
        outgoing.writeHead(reply.statusCode!, reply.headers).flushHeaders();
        reply.on('error', () => outgoing.destroy()).pipe(outgoing);
      });
      upstream.on('error', (error: NodeJS.ErrnoException) =>
        error.code === 'ECONNREFUSED' ? forward(tries + 1) : outgoing.destroy(),
      );
      outgoing.on('close', () => upstream.destroy());
      upstream.end(body);
    };
    forward(0);
  });
  server.keepAliveTimeout = 120_000;
  const port = await listenOnLoopback(server);
  return {
    url: `http://127.0.0.1:${port}/mcp`,
    close() {
      server.close().closeAllConnections();
    },
  };
}

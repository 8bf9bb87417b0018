import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Server } from 'node:net';

/** Listens on a free port of loopback, and returns it. */
export async function listenOnLoopback(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/**
 * For programs that cannot take port 0. It is below the range that the system hands out, so that
 * no outgoing connection takes it in the meantime. This process holds the same UDP port until it
 * exits, so that no test is given it again before its program has bound it, or while that restarts.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(10_000, 22_000);
    const [claim, server] = [createSocket('udp4').unref(), createServer()];
    try {
      await once(claim.bind(port, '127.0.0.1'), 'listening');
      await once(server.listen(port, '127.0.0.1'), 'listening');
    } catch {
      claim.close();
      continue;
    }
    await once(server.close(), 'close');
    return port;
  }
}

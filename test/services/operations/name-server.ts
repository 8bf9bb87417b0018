import { createSocket } from 'node:dgram';
import { once } from 'node:events';

const HEADER = 12;

/** Answers a service's name with the addresses of its replicas, as Docker's DNS does. */
export async function startNameServer(addressesOf: (name: string) => string[]) {
  const socket = createSocket('udp4').on('message', (query, peer) => {
    const name = query.toString('latin1', HEADER + 1, HEADER + 1 + query[HEADER]!);
    const question = query.subarray(HEADER, query.indexOf(0, HEADER) + 5);
    // Each points back at the question's name: type A, class IN, 600 s to live, four bytes.
    const answers = addressesOf(name).map((address) =>
      Buffer.from([0xc0, HEADER, 0, 1, 0, 1, 0, 0, 2, 88, 0, 4, ...address.split('.').map(Number)]),
    );
    const header = Buffer.from([
      query[0]!,
      query[1]!,
      0x81,
      0x80,
      0,
      1,
      0,
      answers.length,
      0,
      0,
      0,
      0,
    ]);
    socket.send(Buffer.concat([header, question, ...answers]), peer.port, peer.address);
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  return socket;
}

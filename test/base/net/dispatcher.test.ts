import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Duplex } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { AddressGuard, BlockedAddress } from '../../../src/base/net/address-guard.js';
import { ProxyDispatcher } from '../../../src/base/net/dispatcher.js';
import { HttpClient } from '../../../src/base/net/http-client.js';
import { exceptLoopback, proxyFor } from '../../../src/base/net/proxy.js';
import { startOrigin } from '../../support/origin.js';

test('a connection goes only to an address that the guard has resolved and passed', async () => {
  const origin = await startOrigin((hit) => hit.reply(200));
  const guard = new AddressGuard(['allowed.test'], async () => [
    { address: '127.0.0.1', family: 4 },
  ]);
  const dispatcher = new ProxyDispatcher({}, 5000, guard);
  const get = (host: string) =>
    dispatcher.request({ origin: `http://${host}:${origin.port}`, path: '/', method: 'GET' });
  await expect(get('other.test')).rejects.toBeInstanceOf(BlockedAddress);
  expect(origin.hits).toEqual([]);
  expect((await get('allowed.test')).statusCode).toBe(200);
});

test("undici's five-minute timeouts are off, with and without a proxy", async () => {
  const origin = await startOrigin((hit) => hit.reply(200));
  const timeouts: unknown[] = [];
  const note = ({ request }: any) => timeouts.push(request.headersTimeout, request.bodyTimeout);
  subscribe('undici:request:create', note);
  onTestFinished(() => void unsubscribe('undici:request:create', note));
  await new ProxyDispatcher({}, 5000).fetch(origin.url);
  await new ProxyDispatcher({ httpProxy: origin.url }, 5000).fetch(origin.url);
  expect(origin.hits.map(({ request }) => request.url)).toEqual(['/', `${origin.url}/`]);
  expect(timeouts).toEqual([0, 0, 0, 0]);
});

test.each<[string, (socket: Duplex) => void]>([
  ['is silent', () => {}],
  ['hangs up', (socket) => socket.end()],
  ['refuses', (socket) => socket.end('HTTP/1.1 403 Forbidden\r\ncontent-length: 2\r\n\r\nno')],
])('a request fails after one CONNECT if the proxy %s', async (_what, answer) => {
  const proxy = await startOrigin(() => {});
  let asked = 0;
  proxy.server.on('connect', (_request, socket) => (asked++, answer(socket.on('error', () => {}))));
  const settings = { httpsProxy: proxy.url, stallTimeout: 1000 };
  const url = new URL(`https://127.0.0.1:${proxy.port}`);
  await expect(new ProxyDispatcher(settings, 1000).fetch(url)).rejects.toThrow('fetch failed');
  const sent = new HttpClient(settings).send({ url, path: '/' }, { method: 'GET', headers: {} });
  await expect(sent).rejects.toMatchObject({ name: 'NetworkError', proxied: true });
  expect(asked).toBe(2);
});

test.each([
  ['localhost', false],
  ['127.0.0.2:8080', false],
  ['[::1]', false],
  ['listed.test', false],
  ['localhost.test', true],
])('with loopback excepted, whether %s goes through the proxy is %s', (host, proxied) => {
  const settings = exceptLoopback({ httpProxy: 'http://proxy.test', noProxy: ['listed.test'] });
  expect(proxyFor(new URL(`http://${host}`), settings) !== undefined).toBe(proxied);
});

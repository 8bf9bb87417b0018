// A back end that starts a task, and hears by webhook that it has ended.
//   longhaul start --tools examples/export-orders.ts --allow-webhook-hosts 127.0.0.1
//   LONGHAUL_TOKEN=$(longhaul token) npx jiti examples/webhook/main.ts
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { EventsClientExtension } from '@modelcontextprotocol/client/ext/events';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createClient } from 'longhaul/client';
import { exportOrders } from '../export-orders.js';

const { LONGHAUL_URL: url = 'http://127.0.0.1:8420/mcp', LONGHAUL_TOKEN: token } = process.env;

// In production this is a route of your own server, at an https URL.
const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const webhook = { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/hooks` };

// The SDK makes the secret, answers the challenge, refuses a bad signature, drops repeats, and
// refreshes the subscription before it expires.
const events = new EventsClientExtension({ webhook });
server.on('request', toNodeHandler({ fetch: events.createWebhookHandler() }));

const mcp = new Client(
  { name: 'shop', version: '1.0.0' },
  { versionNegotiation: { mode: 'auto' }, extensions: [events] },
);
const authProvider = { token: async () => token };
await mcp.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));

// One subscription serves every export. To miss none across a restart, store `endings.cursor` and
// pass it here as `cursor`.
const endings = await events.subscribe<{ taskId: string; outcome: string }>({
  name: 'task.ended',
  arguments: { tool: exportOrders.name },
});

const client = createClient({ url, token });
const started = await client.start(exportOrders, { month: '2026-01' });

for await (const { data } of endings) {
  console.log(`Heard by ${endings.deliveryMode}: ${data.taskId} ${data.outcome}`);
  // An event never holds the result.
  if (data.outcome === 'succeeded') {
    const { rows } = await client.task(data.taskId, exportOrders).result();
    console.log(`${rows} rows`);
  }
  if (data.taskId === started.id) break;
}

await mcp.close();
server.close();

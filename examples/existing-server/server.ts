// An existing Express and MCP SDK 1.x server that gains one durable tool. The additions are marked.
//   REDIS_URL=redis://127.0.0.1:6379 API_KEYS=key1=team1 npx jiti examples/existing-server/server.ts
import { randomUUID } from 'node:crypto';
import type { AddressInfo } from 'node:net';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import express from 'express';
import { createServer, createWorker } from 'longhaul';
import { exportOrders } from '../export-orders.js';

const { REDIS_URL = '', API_KEYS = '', PORT = '3000' } = process.env;
const teams = new Map(API_KEYS.split(',').map((pair) => pair.split('=') as [string, string]));
const sessions = new Map<string, { team: string; transport: StreamableHTTPServerTransport }>();

const app = express();
const listener = app.listen(Number(PORT), '127.0.0.1');
await new Promise((resolve) => listener.once('listening', resolve));
const origin = `http://127.0.0.1:${(listener.address() as AddressInfo).port}`;

// Added: a front end and a worker. The worker could as well be a process of its own.
const options = { tools: [exportOrders], redisUrl: REDIS_URL, publicUrl: `${origin}/longhaul` };
const longhaul = await createServer({ ...options, authenticate: () => undefined });
const worker = await createWorker(options);
// Added: serves the links to files, which are signed. `authenticate` above shuts its own /mcp.
app.use('/longhaul', longhaul.handler);

async function openSession(team: string): Promise<StreamableHTTPServerTransport> {
  const server = new McpServer({ name: 'shop', version: '1.0.0' });
  server.registerTool('whoami', { description: 'Say which team you are in.' }, () => ({
    content: [{ type: 'text', text: team }],
  }));
  // Added: the durable tool, with this session's tasks bound to its team.
  longhaul.registerOn(server, { owner: team });

  const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => void sessions.set(id, { team, transport }),
    onsessionclosed: (id) => void sessions.delete(id),
  });
  await server.connect(transport);
  return transport;
}

app.all('/mcp', express.json(), async (request, response) => {
  const team = teams.get(request.get('authorization')?.replace(/^Bearer /, '') ?? '');
  if (!team) return void response.sendStatus(401);
  const id = request.get('mcp-session-id');
  const session = sessions.get(id ?? '');
  // A session acts as its owner, so no one else may use it.
  if (id && session?.team !== team) return void response.sendStatus(404);
  const transport = session?.transport ?? (await openSession(team));
  await transport.handleRequest(request, response, request.body);
});

// Added: hands running exports on, so that a deploy loses none.
process.once('SIGTERM', async () => {
  await Promise.all([worker.close(), longhaul.close()]);
  listener.close().closeAllConnections();
});

console.log(`Listening at ${origin}/mcp`);

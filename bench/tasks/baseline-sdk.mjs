// The baseline for HTTP: Express and the 1.x SDK, with tasks in this process's memory.
import { randomUUID } from 'node:crypto';
import { InMemoryTaskStore } from '@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import express from 'express';

const taskStore = new InMemoryTaskStore();
const transports = new Map();

async function openSession() {
  const capabilities = { tasks: { requests: { tools: { call: {} } } } };
  const server = new McpServer({ name: 'baseline', version: '0' }, { capabilities, taskStore });
  server.experimental.tasks.registerToolTask(
    'noop',
    { inputSchema: {}, execution: { taskSupport: 'optional' } },
    {
      async createTask(_input, { taskStore: store }) {
        const task = await store.createTask({ ttl: 600_000, pollInterval: 10 });
        const result = { content: [{ type: 'text', text: 'ok' }] };
        setImmediate(() => void store.storeTaskResult(task.taskId, 'completed', result));
        return { task };
      },
      getTask: (_input, { taskId, taskStore: store }) => store.getTask(taskId),
      getTaskResult: (_input, { taskId, taskStore: store }) => store.getTaskResult(taskId),
    },
  );
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    enableJsonResponse: true,
    onsessioninitialized: (id) => transports.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

const listener = express()
  .post('/mcp', express.json(), async (request, response) => {
    const transport = transports.get(request.headers['mcp-session-id']) ?? (await openSession());
    await transport.handleRequest(request, response, request.body);
  })
  .listen(0, '127.0.0.1', () => {
    console.error(
      JSON.stringify({ msg: 'ready', url: `http://127.0.0.1:${listener.address().port}/mcp` }),
    );
  });
// Its clients sit idle while the other side is measured.
listener.keepAliveTimeout = 600_000;

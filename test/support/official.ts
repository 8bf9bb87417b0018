import {
  Client as ClientV2,
  StreamableHTTPClientTransport as HttpV2,
} from '@modelcontextprotocol/client';
import { StdioClientTransport as StdioV2 } from '@modelcontextprotocol/client/stdio';
import { createTaskSessionFromClient } from '@modelcontextprotocol/ext-tasks/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { cleanEnv, CLI, type Env } from './process.js';
import { TASKS } from './wire.js';

/** An MCP URL, perhaps with a token, or the environment in which to launch `longhaul stdio`. */
export type Target = Address | { env: Env };
type Address = string | { url: string; token: string };

const INFO = { name: 'test', version: '0' };

const isAddress = (target: Target) => typeof target === 'string' || 'url' in target;

function reaching(address: Address): [URL, { requestInit?: RequestInit }] {
  if (typeof address === 'string') return [new URL(address), {}];
  const headers = { authorization: `Bearer ${address.token}` };
  return [new URL(address.url), { requestInit: { headers } }];
}

function launching({ env }: { env: Env }) {
  const defined = Object.entries(cleanEnv(env)).filter(([, value]) => value !== undefined);
  const environment = Object.fromEntries(defined) as Record<string, string>;
  return {
    command: process.execPath,
    args: [CLI, 'stdio'],
    env: environment,
    stderr: 'ignore' as const,
  };
}

/** The `@modelcontextprotocol/sdk` 1.x client, having listed the tools as hosts do. */
export async function sdkClient(
  target: Target,
  capabilities = {},
  prepare?: (client: Client) => void,
) {
  const client = new Client(INFO, { capabilities });
  prepare?.(client);
  await client.connect(
    isAddress(target)
      ? new StreamableHTTPClientTransport(...reaching(target))
      : new StdioClientTransport(launching(target)),
  );
  await client.listTools();
  return Object.assign(client, { [Symbol.asyncDispose]: () => client.close() });
}

/** The `@modelcontextprotocol/client` 2.x client, speaking one generation. */
export async function clientV2(
  target: Target,
  generation: 2025 | 2026,
  capabilities = {},
  prepare?: (client: ClientV2) => void,
) {
  const mode = generation === 2026 ? { pin: '2026-07-28' } : ('legacy' as const);
  const client = new ClientV2(INFO, { capabilities, versionNegotiation: { mode } });
  prepare?.(client);
  const transport = isAddress(target)
    ? new HttpV2(...reaching(target))
    : new StdioV2(launching(target));
  await client.connect(transport);
  return Object.assign(client, { [Symbol.asyncDispose]: () => client.close() });
}

/** A session of the `@modelcontextprotocol/ext-tasks` client. `answer` is given each question. */
export async function extTasksSession(
  target: Target,
  generation: 2025 | 2026,
  answer?: (request: any) => any,
) {
  const asks = { elicitation: { form: {} } };
  const clientCapabilities = generation === 2026 ? { ...asks, extensions: { [TASKS]: {} } } : asks;
  const client = await clientV2(target, generation, clientCapabilities);
  const framing = { protocolVersion: '2026-07-28', clientInfo: INFO, clientCapabilities };
  const session = createTaskSessionFromClient(client, {
    endpointId: 'test',
    onInputRequest: async (request: any) => answer?.(request),
    ...(generation === 2026 && { rawDispatch: dispatcher(client), v2RequestFraming: framing }),
  } as never);
  const close = () => session.close().finally(() => client.close());
  return Object.assign(session, { [Symbol.asyncDispose]: close }) as typeof session &
    AsyncDisposable;
}

/** The raw request path that the library asks a 2026 host for, on the client's own transport. */
function dispatcher(client: ClientV2) {
  const transport = client.transport!;
  const pending = new Map<unknown, (reply: unknown) => void>();
  const deliver = transport.onmessage!;
  transport.onmessage = (message: any, extra) => {
    const resolve = pending.get(message.id);
    if (!resolve) return deliver(message, extra);
    pending.delete(message.id);
    resolve(
      message.error
        ? { kind: 'error', error: message.error }
        : { kind: 'result', result: message.result },
    );
  };
  let sent = 0;
  return (request: any) =>
    new Promise((resolve, reject) => {
      const id = `raw-${sent++}`;
      pending.set(id, resolve);
      transport.send({ ...request, jsonrpc: '2.0', id }).catch(reject);
    });
}

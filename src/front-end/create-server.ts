import { localToken } from '../base/secret/local-token.js';
import type { Client, ClientOptions } from '../client/client.js';
import type { Handler } from '../process/listener.js';
import type { Options } from '../process/options.js';
import type { Authenticate, Identity } from './auth/identity.js';
import type { McpServerLike, RegisterOptions } from './embed/options.js';

export interface ServerOptions extends Options {
  /** Says who a request is from. Tokens and OAuth, if set, are tried when it returns nothing. */
  authenticate?: Authenticate;
}

/** A front end. It holds no state of its own, so run as many as you like. */
export interface Server {
  /** Serves `/mcp` and `/files`: a listener for `node:http`, or middleware under any path. */
  readonly handler: Handler;
  /** Serves what the admin port does. Keep it from the public. */
  readonly adminHandler: Handler;
  /**
   * Adds the tools, and tasks, to an `McpServer` of your own that is not yet connected. All that
   * its client does is done as `owner`, so make one `McpServer` for each session or request.
   */
  registerOn(mcpServer: McpServerLike, options: RegisterOptions): void;
  /** A client that acts as `owner`, with no token and no network. Quotas and the audit log apply. */
  clientFor(options: Identity & Pick<ClientOptions, 'retryFor'>): Client;
  /** The local token: `/mcp` needs it unless authentication is set up, and the operator page unless `adminToken` is. */
  token(): string;
  /** Listens on `port` and `adminPort`, for a program with no HTTP server of its own. */
  listen(): Promise<{ url: string; adminUrl: string }>;
  /** Ends waits and streams, and disconnects. Tasks go on. */
  close(): Promise<void>;
}

/** Resolves once it is connected to Redis and can take calls. */
export async function createServer(options: ServerOptions): Promise<Server> {
  // Loaded here, so that a module which only defines tools does not load a front end.
  const [{ FrontEnd }, { readOptions }, { Registrar }, { LocalTransport }, { clientOn }] =
    await Promise.all([
      import('./front-end.js'),
      import('../process/options.js'),
      import('./embed/registrar.js'),
      import('./embed/local-transport.js'),
      import('../client/client.js'),
    ]);
  const frontEnd = await FrontEnd.open(...readOptions(options, 'front end'), options.authenticate);
  await frontEnd.start();
  const registrar = new Registrar(frontEnd.endpoint);
  const local = new LocalTransport(frontEnd.endpoint);
  return {
    handler: frontEnd.handler,
    adminHandler: frontEnd.adminHandler,
    registerOn: (mcpServer, identity) => registrar.register(mcpServer, identity),
    clientFor: (identity) => clientOn(local.for(identity), identity),
    token: () => localToken(frontEnd.process.keyring),
    listen: () => frontEnd.listen(),
    close: () => Promise.all([registrar.close(), local.close()]).then(() => frontEnd.close()),
  };
}

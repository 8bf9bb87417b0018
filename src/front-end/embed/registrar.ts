import { SetupError } from '../../base/errors.js';
import { didYouMean } from '../../base/suggestion.js';
import { withTimeout } from '../../base/timeout.js';
import { copyClaims, isOwnerName } from '../auth/identity.js';
import type { Endpoint } from '../mcp/dispatcher.js';
import type { Transport } from './interceptor.js';
import type { McpServerLike, RegisterOptions } from './options.js';
import { CLOSE_TIMEOUT, SharedConnection } from './shared-connection.js';

/** Their links lead to a front end, and only `publicUrl` can say where that is. */
const FILE_TOOLS = ['create_upload', 'list_files', 'preview_file', 'delete_file'];

/** Puts a front end's tools on applications' own `McpServer`s. */
export class Registrar {
  readonly #registered = new WeakSet<object>();
  readonly #connections = new Set<SharedConnection>();
  readonly #names: string[];

  constructor(private readonly endpoint: Endpoint) {
    const listed = endpoint.toolList.list({ owner: '' }, false, true);
    this.#names = listed.map(({ name }) => String(name));
  }

  register(mcpServer: McpServerLike, options: RegisterOptions): void {
    const { endpoint } = this;
    const server = this.#check(mcpServer, options);
    const { owner, scopes = [], except = [] } = options;
    const baseUrl = endpoint.api.settings.publicUrl;
    const fileTools = FILE_TOOLS.filter((name) => !endpoint.toolList.durable(name));
    const unwanted = [...except, ...(baseUrl ? [] : fileTools)];
    const deps = {
      endpoint,
      caller: { owner, scopes, claims: copyClaims(options), baseUrl, except },
      offered: new Set(this.#names.filter((name) => !unwanted.includes(name))),
      connections: this.#connections,
    };
    const connect = server.connect.bind(server);
    server.connect = (transport) => {
      // A server that is connected already refuses the transport, which must then be left as it is.
      if (!server.transport) new SharedConnection(transport as Transport, deps);
      return connect(transport);
    };
    this.#registered.add(server);
  }

  async close(): Promise<void> {
    const closing = [...this.#connections].map((connection) => connection.close('closing'));
    await withTimeout(CLOSE_TIMEOUT, Promise.all(closing));
  }

  #check(mcpServer?: McpServerLike, options?: RegisterOptions): McpServerLike['server'] {
    const server = mcpServer?.server;
    if (typeof server?.connect !== 'function') {
      throw new SetupError('registerOn needs an McpServer of the official TypeScript SDK.');
    }
    if (server.transport) {
      throw new SetupError(
        'This McpServer is connected already.',
        'Call registerOn before connect.',
      );
    }
    if (this.#registered.has(server)) {
      throw new SetupError(
        'This McpServer has an owner already.',
        'Make a new one for each session or request.',
      );
    }
    if (!isOwnerName(options?.owner)) {
      throw new SetupError(
        'registerOn needs an owner of 1 to 256 printable characters.',
        'For one user, pass { owner: "local" }.',
      );
    }
    const unknown = options.except?.find((name) => !this.#names.includes(name));
    if (unknown === undefined) return server;
    throw new SetupError(`"except" names no tool "${unknown}".${didYouMean(unknown, this.#names)}`);
  }
}

import type { Log } from '../base/log/logger.js';
import { localToken } from '../base/secret/local-token.js';
import { createAdminHandler } from '../process/admin.js';
import { type Handler, listen, type Listener, listenOnSocket } from '../process/listener.js';
import { frontEndMetrics } from '../process/metrics/metrics.js';
import { Process } from '../process/process.js';
import { TaskIndex } from '../redis/task-index.js';
import { TaskRecords } from '../redis/tasks.js';
import type { Settings } from '../settings/settings.js';
import type { Registry } from '../tool/registry.js';
import { Authenticator } from './auth/authenticator.js';
import { HostCheck } from './auth/host-check.js';
import type { Authenticate } from './auth/identity.js';
import { openEndpoint, startEndpoint } from './endpoint.js';
import { fileRoutes } from './files/routes.js';
import { callbackRoutes } from './http/callbacks.js';
import { createHandler } from './http/handler.js';
import { McpRoute } from './http/mcp-route.js';
import { type Endpoint, METHODS } from './mcp/dispatcher.js';
import { operatorAccess } from './operator/access.js';
import { Actions } from './operator/actions.js';
import { Overview } from './operator/overview.js';
import { operatorRoutes } from './operator/routes.js';
import { OperatorSchedules } from './operator/schedules.js';
import { OperatorUsage } from './operator/usage.js';

const DEFAULT_ADMIN_PORT = 9420;

/** One front end, wired together. It can listen, and say that it is not ready, before `start`. */
export class FrontEnd {
  readonly endpoint: Endpoint;
  readonly handler: Handler;
  readonly adminHandler: Handler;
  readonly #authenticator: Authenticator;
  readonly #mcp: McpRoute;
  readonly #listeners: Listener[] = [];
  #closing?: Promise<void>;

  static async open(
    settings: Settings,
    tools: Registry,
    log: Log,
    hook?: Authenticate,
  ): Promise<FrontEnd> {
    const process = await Process.open('front end', settings, tools, log);
    return process.guard(() => new FrontEnd(process, hook));
  }

  private constructor(
    readonly process: Process,
    authenticate: Authenticate | undefined,
  ) {
    const { settings, tools, files, log } = process;
    this.endpoint = openEndpoint(process);
    const records = new TaskRecords(process.namespace, process.keyring);
    this.#authenticator = new Authenticator(settings, process.keyring, authenticate, log);
    this.#mcp = new McpRoute(this.endpoint, this.#authenticator);
    this.handler = createHandler({
      hostCheck: new HostCheck(settings),
      authenticator: this.#authenticator,
      mcp: this.#mcp,
      files: fileRoutes(files, log),
      callbacks: callbackRoutes(records, process.keyring, log),
      scopes: [...new Set([...tools.values()].flatMap(({ scopes }) => scopes))],
    });
    const { namespace, processes, pauses } = process;
    const deps = { namespace, processes, pauses, records, index: new TaskIndex(namespace) };
    const operator = {
      overview: new Overview({ ...deps, keepFailed: settings.keepFailed }),
      actions: new Actions({ ...deps, tasks: this.endpoint.api.tasks, log }),
      schedules: new OperatorSchedules(this.endpoint.api.schedules, records, log),
      usage: new OperatorUsage(deps),
    };
    this.adminHandler = createAdminHandler({
      metrics: frontEndMetrics(process, METHODS),
      more: operatorRoutes(operator, operatorAccess(settings, process.keyring), log),
      unready: () => (this.#closing ? 'shutting down' : process.unready()),
    });
  }

  /** The token that callers need, if no other authentication is set up. */
  get localToken(): string | undefined {
    return this.#authenticator.needsLocalToken ? localToken(this.process.keyring) : undefined;
  }

  start(): Promise<void> {
    return startEndpoint(this.process, this.endpoint);
  }

  async listen(): Promise<{ url: string; adminUrl: string }> {
    const { host, port, adminHost, adminPort = DEFAULT_ADMIN_PORT } = this.process.settings;
    this.#authenticator.checkExposure();
    const main = await listen(this.handler, host, port, '--');
    const admin = await listen(this.adminHandler, adminHost, adminPort, '--admin-').catch(
      async (error: unknown) => {
        await main.close();
        throw error;
      },
    );
    this.#listeners.push(main, admin);
    this.process.advertise(admin.url);
    return { url: `${main.url}/mcp`, adminUrl: admin.url };
  }

  /** For the command line of a `stdio` configuration. There is no admin port. */
  async listenOnSocket(path: string): Promise<{ url: string }> {
    const listener = await listenOnSocket(this.handler, path);
    this.#listeners.push(listener);
    return { url: listener.url };
  }

  close(): Promise<void> {
    this.#closing ??= (async (): Promise<void> => {
      const answered = this.#mcp.close();
      await Promise.all([answered, ...this.#listeners.map((listener) => listener.close())]);
      await this.process.close();
    })();
    return this.#closing;
  }
}

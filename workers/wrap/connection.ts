import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { z } from 'zod';
import { codeOf, ignore, messageOf } from '../../src/base/errors.js';
import { isJsonObject, type JsonObject } from '../../src/base/json.js';
import { CODES } from '../../src/base/net/json-rpc.js';
import { withTimeout } from '../../src/base/timeout.js';
import { VERSION } from '../../src/base/version.js';
import { LIMITS } from '../../src/task/limits.js';
import type { Address } from './address.js';
import { HttpRefusal, httpTransport } from './http.js';
import { stdioTransport } from './stdio.js';

/** The one call that a connection serves at a time, and so the one that its questions are for. */
export interface ActiveCall {
  elicit(params: JsonObject): Promise<JsonObject>;
  sample(params: JsonObject): Promise<JsonObject>;
  /** The server's own task for the call has a new status. */
  status(task: JsonObject): void;
  /** The server has printed something that is no message. */
  output(text: string): void;
  throttled(ms: number): void;
}

export interface RequestOptions {
  signal?: AbortSignal;
  timeout?: number;
  onprogress?(update: { progress: number; total?: number; message?: string }): void;
}

/** Long enough for `npx` or `uvx` to install a server. */
const CONNECT_TIMEOUT = 120_000;
/** A server that declares no tools may have some, or may never answer the question. */
const UNDECLARED_TIMEOUT = 3000;
const MAX_PAGES = 100;
const TERMINATE_TIMEOUT = 1000;
const MAX_ERROR_DETAIL = 400;
const ANY_RESULT = z.looseObject({});

/** One session with an upstream server; over stdio, one process of it. */
export class Connection {
  activeCall?: ActiveCall;
  /** What the server listed when the session began, by name. */
  readonly tools: Map<string, JsonObject> = new Map();
  readonly #closing = new AbortController();
  readonly #client: Client;
  #outputTail = '';

  /** Throws an error whose message says why not, for the operator. */
  static async open(address: Address, signal?: AbortSignal): Promise<Connection> {
    // The older handshake first: most servers speak it, and probing starts a second process.
    return new Connection(false).#connect(address, signal).catch((error: Error) => {
      if (!isUnsupportedVersion(error.cause)) throw error;
      return new Connection(true).#connect(address, signal);
    });
  }

  private constructor(modern: boolean) {
    const client = new Client(
      { name: 'longhaul', version: VERSION },
      {
        capabilities: { elicitation: { form: {}, url: {} }, sampling: {} },
        versionNegotiation: { mode: modern ? 'auto' : 'legacy' },
        inputRequired: { maxRounds: LIMITS.questionsPerTask },
      },
    );
    const activeCall = (): ActiveCall => {
      if (this.activeCall) return this.activeCall;
      throw new Error('No call is under way, so there is no one to ask.');
    };
    client.setRequestHandler(
      'elicitation/create',
      ({ params }) => activeCall().elicit(params) as never,
    );
    client.setRequestHandler(
      'sampling/createMessage',
      ({ params }) => activeCall().sample(params) as never,
    );
    client.fallbackNotificationHandler = async ({ method, params = {} }) => {
      if (method === 'notifications/tasks/status') this.activeCall?.status(params);
    };
    client.onclose = () => this.#closing.abort();
    this.#client = client;
  }

  get closed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** The result as it came: the SDK's own schemas would drop what they do not know. */
  request(method: string, params: JsonObject, options?: RequestOptions): Promise<JsonObject> {
    return this.#client.request({ method, params }, ANY_RESULT, options);
  }

  /** Never rejects. A process that does not exit when its input ends is killed. */
  async close(): Promise<void> {
    const { transport } = this.#client;
    this.#closing.abort();
    if (transport instanceof StreamableHTTPClientTransport) {
      await withTimeout(TERMINATE_TIMEOUT, transport.terminateSession().catch(ignore));
    }
    await this.#client.close().catch(ignore);
  }

  async #connect(address: Address, signal?: AbortSignal): Promise<Connection> {
    try {
      const onOutput = (text: string): void => {
        this.#outputTail = (this.#outputTail + text).slice(-4 * MAX_ERROR_DETAIL);
        this.activeCall?.output(text);
      };
      const transport =
        address.type === 'stdio'
          ? stdioTransport(address, onOutput)
          : await httpTransport(address, {
              lost: () => void this.close(),
              throttled: (ms) => this.activeCall?.throttled(ms),
              closing: this.#closing.signal,
            });
      await this.#client.connect(transport, { signal, timeout: CONNECT_TIMEOUT });
      await this.#listTools(signal);
      return this;
    } catch (cause) {
      void this.close();
      throw new Error(this.#explain(address, cause), { cause });
    }
  }

  /**
   * Done in every session, as hosts do it. It also lets a server's complaint about the handshake
   * arrive before there is a call that it could be taken for.
   */
  async #listTools(signal?: AbortSignal): Promise<void> {
    const declared = this.#client.getServerCapabilities()?.tools !== undefined;
    const options = { signal, timeout: declared ? CONNECT_TIMEOUT : UNDECLARED_TIMEOUT };
    const cursors = new Set<unknown>();
    // Some servers give their last cursor again, in place of none.
    for (let cursor: unknown; !cursors.has(cursor);) {
      if (cursors.add(cursor).size > MAX_PAGES)
        throw new Error(`it lists over ${MAX_PAGES} pages of tools`);
      const page = await this.request('tools/list', cursor ? { cursor } : {}, options).catch(
        (error: unknown): JsonObject => {
          if (declared || this.closed || signal?.aborted) throw error;
          return {};
        },
      );
      for (const tool of [page.tools].flat().filter(isJsonObject)) {
        if (typeof tool.name === 'string' && tool.name) this.tools.set(tool.name, tool);
      }
      cursor = page.nextCursor || undefined;
    }
  }

  #explain(address: Address, error: unknown): string {
    if (address.type !== 'stdio') {
      const { status, cause } = error as { status?: number; cause?: unknown };
      const why = status ? `HTTP ${status}` : messageOf(cause ?? error).slice(0, MAX_ERROR_DETAIL);
      return `${new URL(address.url).origin}: ${why}`;
    }
    if (codeOf(error) === 'ENOENT') return `there is no command ${JSON.stringify(address.command)}`;
    const output = this.#outputTail
      .replace(/^\s+at .*$/gm, '')
      .replace(/\s+/g, ' ')
      .trim();
    return messageOf(error) + (output && `; it last wrote: ${output.slice(-MAX_ERROR_DETAIL)}`);
  }
}

/** Over HTTP the refusal comes as the body of a 400. */
function isUnsupportedVersion(error: unknown): boolean {
  if (error instanceof HttpRefusal) return error.body.includes(`${CODES.unsupportedVersion}`);
  return codeOf(error) === CODES.unsupportedVersion;
}

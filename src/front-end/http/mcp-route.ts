import type { IncomingMessage, ServerResponse } from 'node:http';
import { Refusal, Unavailable } from '../../base/errors.js';
import { isId } from '../../base/id.js';
import { CODES, idOf, isRequest, RpcError, type RpcMessage } from '../../base/net/json-rpc.js';
import type { Session } from '../../redis/sessions.js';
import { LIMITS } from '../../task/limits.js';
import { MissingScopes } from '../../tool/admit.js';
import type { Authenticator } from '../auth/authenticator.js';
import type { Site } from '../auth/host-check.js';
import { type Answered, classify, Dispatcher, type Endpoint } from '../mcp/dispatcher.js';
import type { Exchange } from '../mcp/exchange.js';
import { decodeEventId } from '../mcp/v2025/event-id.js';
import {
  type Client,
  VERSION_WITH_BATCHES,
  VERSIONS,
  withoutSession,
} from '../mcp/v2025/handshake.js';
import { answersTask } from '../mcp/v2025/outbound-id.js';
import { streamSession } from '../mcp/v2025/session-stream.js';
import { shouldAskAgain } from '../mcp/v2025/vscode.js';
import { ResumeElsewhere } from '../mcp/v2025/waits.js';
import type { Caller } from '../tasks/caller.js';
import { readBody } from './body.js';
import {
  beginJson,
  dropIfUnread,
  eventIdIn,
  HttpExchange,
  sendAnswer,
  sendJson,
  type StreamOptions,
  writeAll,
} from './http-exchange.js';

const CLOSE_TIMEOUT = 3000;

interface HttpRequest {
  request: IncomingMessage;
  response: ServerResponse;
  site: Site;
  caller: Caller;
}

/** MCP's Streamable HTTP transport, for both MCP versions, with nothing held between requests. */
export class McpRoute {
  readonly #dispatcher: Dispatcher;
  readonly #options: StreamOptions;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly authenticator: Authenticator,
  ) {
    const { settings, telemetry } = endpoint.api;
    this.#dispatcher = new Dispatcher(endpoint);
    this.#options = {
      keepAlive: settings.keepAlive,
      onDropped: () => telemetry.emit('dropped', { count: 1 }),
    };
  }

  /** Never rejects. */
  async handle(request: IncomingMessage, response: ServerResponse, site: Site): Promise<void> {
    const { settings } = this.endpoint.api;
    let body: unknown;
    try {
      const http = {
        request,
        response,
        site,
        caller: await this.authenticator.authenticate(request, site),
      };
      if (request.method === 'POST') body = await readBody(request, settings.maxBodySize);
      const serve = (): Promise<void> => this.#serve(http, body);
      await (answersTask(body)
        ? this.#dispatcher.retryReply(serve, () => response.destroyed)
        : serve());
    } catch (error) {
      this.#refuse(request, response, body, error);
    }
  }

  close(): Promise<void> {
    return this.#dispatcher.close(CLOSE_TIMEOUT);
  }

  async #serve(http: HttpRequest, body: unknown): Promise<void> {
    const { method } = http.request;
    await this.endpoint.api.rate.take(http.caller.owner);
    if (method === 'POST') await this.#post(http, body);
    else if (method === 'GET') await this.#get(http);
    else if (method === 'DELETE') await this.#delete(http);
    else throw notAllowed();
  }

  async #post(http: HttpRequest, body: unknown): Promise<void> {
    const dispatcher = this.#dispatcher;
    const { request, response, caller } = http;
    const version = classify(body, request.headers);
    if (Array.isArray(body)) return this.#postBatch(http, body as RpcMessage[]);

    const message = body as RpcMessage;
    if (version === 2025 && isRequest(message) && message.method === 'initialize') {
      const answered = await dispatcher.initialize(message, caller);
      if (answered.session) response.setHeader('mcp-session-id', answered.session.id);
      return sendAnswer(response, answered);
    }
    const client = version === 2025 ? await this.#client(http) : undefined;
    if (!isRequest(message)) {
      if (client) await this.endpoint.v2025.accept(message, caller, client);
      return void response.writeHead(202).end();
    }
    return this.#exchange(http, (exchange) =>
      dispatcher.answer(message, () =>
        dispatcher.route(message, exchange, client, request.headers),
      ),
    );
  }

  async #postBatch(http: HttpRequest, messages: RpcMessage[]): Promise<void> {
    const { endpoint } = this;
    const { request, response, caller } = http;
    const client = await this.#client(http);
    if (
      client.protocolVersion > VERSION_WITH_BATCHES ||
      messages.length > LIMITS.messagesPerBatch
    ) {
      const message = `Batches are for ${VERSION_WITH_BATCHES} only, and hold up to ${LIMITS.messagesPerBatch} messages.`;
      throw new RpcError(CODES.invalidRequest, message, { status: 400 });
    }
    response.setMaxListeners(0);
    const answers = messages.map(async (message, index) => {
      if (!isRequest(message)) return endpoint.v2025.accept(message, caller, client).then(() => []);
      const exchange = new HttpExchange(caller, request, response, this.#options, false);
      const answered = await this.#dispatcher.track(exchange, () =>
        this.#dispatcher.answer(message, async () => {
          if (index > 0) await endpoint.api.rate.take(caller.owner);
          return this.#dispatcher.route(message, exchange, client);
        }),
      );
      return [answered.response];
    });
    const responses = (await Promise.all(answers)).flat();
    if (responses.length === 0) return void response.writeHead(202).end();
    sendJson(response, 200, responses);
    dropIfUnread(response, this.#options);
  }

  async #get(http: HttpRequest): Promise<void> {
    const { endpoint } = this;
    const session = await this.#requireSession(http);
    const from = decodeEventId(eventIdIn(String(http.request.headers['last-event-id'] ?? '')));
    return this.#exchange(http, async (exchange) => {
      if (!exchange.streams) {
        throw new RpcError(CODES.refused, 'Send "Accept: text/event-stream".', { status: 406 });
      }
      if (!from || from.of === 'session') {
        await streamSession(endpoint, exchange, session, from?.since);
        return undefined;
      }
      exchange.open();
      const method = from.of === 'result' ? 'tasks/result' : 'tools/call';
      return this.#dispatcher.answer({ id: from.requestId, method }, () =>
        endpoint.v2025.resume(exchange, session, from),
      );
    });
  }

  async #delete(http: HttpRequest): Promise<void> {
    await this.endpoint.v2025.endSession(await this.#requireSession(http));
    http.response.writeHead(200).end();
  }

  async #exchange(
    { request, response, caller, site }: HttpRequest,
    work: (exchange: Exchange) => Promise<Answered | undefined>,
  ): Promise<void> {
    const exchange = new HttpExchange(caller, request, response, this.#options);
    const answered = await this.#dispatcher.track(exchange, () => work(exchange));
    const cause = answered?.cause;
    if (!answered || (cause instanceof ResumeElsewhere && exchange.eventId)) {
      if (exchange.interruption === 'closing' && this.endpoint.api.hasPeers()) {
        exchange.hastenReconnect();
      }
      return exchange.finish();
    }
    if (!(cause instanceof MissingScopes)) return exchange.finish(answered);
    const fields = { error: 'insufficient_scope', required: cause.required };
    exchange.finish(answered, { 'www-authenticate': this.authenticator.challenge(site, fields) });
  }

  async #client({ request: { headers }, caller }: HttpRequest): Promise<Client> {
    const version = String(headers['mcp-protocol-version'] ?? VERSION_WITH_BATCHES);
    if (!VERSIONS.includes(version)) {
      const message = `Unsupported MCP-Protocol-Version. Use one of ${VERSIONS.join(', ')}.`;
      throw new RpcError(CODES.refused, message, { status: 400 });
    }
    const id = headers['mcp-session-id'];
    if (id === undefined) return withoutSession(version);
    const session = isId(id) && (await this.endpoint.api.sessions.read(caller.owner, id));
    if (session) return session;
    throw new RpcError(CODES.refused, 'Session not found. Initialize again.', { status: 404 });
  }

  async #requireSession(http: HttpRequest): Promise<Session> {
    if (http.request.headers['mcp-session-id'] === undefined) throw notAllowed();
    return (await this.#client(http)) as Session;
  }

  #refuse(request: IncomingMessage, response: ServerResponse, body: unknown, error: unknown): void {
    const id = idOf(body);
    const { response: reply, failure } = this.#dispatcher.refuse(id, error);
    if (response.headersSent) return void response.end();
    // Where there is no request to answer, only the status can say that something went wrong.
    const status = failure?.detail.status ?? (id === undefined ? statusOf(error, failure) : 200);
    if (shouldAskAgain(request, status)) return void response.writeHead(204).end();
    const headers = failure?.detail.headers;
    if (request.complete) return sendJson(response, status, reply, headers);
    writeAll(response, beginJson(response, status, reply, headers));
    closeAfterBody(request, response);
  }
}

function statusOf(error: unknown, failure?: RpcError): number {
  if (error instanceof Unavailable) return 503;
  if (error instanceof Refusal) return 429;
  return failure?.code === CODES.internalError ? 500 : 400;
}

function notAllowed(): RpcError {
  const message = 'POST MCP messages here. GET and DELETE need an Mcp-Session-Id.';
  return new RpcError(CODES.refused, message, { status: 405, headers: { allow: 'POST' } });
}

/**
 * Lets a client that is still sending read its refusal, which an instant reset would destroy. The
 * response is ended only then, since ending it closes a connection that is not kept alive.
 */
function closeAfterBody(request: IncomingMessage, response: ServerResponse): void {
  const timer = setTimeout(() => request.socket.destroy(), 2000).unref();
  request.resume().once('end', () => {
    clearTimeout(timer);
    response.end();
  });
}

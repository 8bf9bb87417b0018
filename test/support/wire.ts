import { until } from './until.js';

export const TASKS = 'io.modelcontextprotocol/tasks';
export const EVENTS = 'io.modelcontextprotocol/events';
const ENDED = ['completed', 'failed', 'cancelled'];
let nextId = 1;

/** A JSON-RPC error, as a rejected request. */
export class WireError extends Error {
  code: number;
  data: any;

  constructor(
    error: any,
    readonly status: number,
    readonly headers: Headers,
  ) {
    super(error?.message);
    this.code = error?.code;
    this.data = error?.data;
  }
}

/** An HTTP reply, JSON or event stream, whose messages are collected as they come. */
export class Reply {
  readonly messages: any[] = [];
  lastEventId?: string;
  /** The delay before a reconnect that the stream named last. */
  retry?: number;
  comments = 0;
  /** Events whose data is empty. */
  blanks = 0;
  over = false;
  readonly ended: Promise<void>;

  constructor(
    readonly http: Response,
    readonly abort: () => void,
  ) {
    this.ended = this.#read()
      .catch(() => {})
      .finally(() => (this.over = true));
  }

  of(method: string): any[] {
    return this.messages.filter((message) => message.method === method);
  }

  /** Waits for a message of this method whose params pass the test. */
  next(method: string, test: (params: any) => unknown = () => true): Promise<any> {
    return until(
      () => this.of(method).find(({ params }) => test(params)),
      `${method} ${String(test)}`,
    );
  }

  /** The result of the request that this replies to; throws a `WireError` for an error. */
  async result(): Promise<any> {
    await this.ended;
    const response = this.messages.find((message) => !('method' in message));
    if (response && 'result' in response) return response.result;
    throw new WireError(
      response?.error ?? { message: 'No response' },
      this.http.status,
      this.http.headers,
    );
  }

  async #read() {
    if (!this.http.headers.get('content-type')?.includes('event-stream')) {
      return void this.messages.push(await this.http.json());
    }
    let rest = '';
    for await (const text of this.http.body!.pipeThrough(new TextDecoderStream())) {
      const events = (rest + text).split('\n\n');
      rest = events.pop()!;
      for (const event of events) {
        if (event.startsWith(':')) this.comments++;
        if (/^data: $/m.test(event)) this.blanks++;
        this.lastEventId = /^id: (.*)$/m.exec(event)?.[1] ?? this.lastEventId;
        if (/^retry: /m.test(event)) this.retry = Number(/^retry: (.*)$/m.exec(event)![1]);
        const data = /^data: (.+)$/m.exec(event)?.[1];
        if (data) this.messages.push(JSON.parse(data));
      }
    }
  }
}

export interface WireOptions {
  token?: string;
  capabilities?: object;
  headers?: Record<string, string>;
}

/** What clients that speak MCP by hand have in common. Tests use these to see the wire itself. */
abstract class WireClient {
  constructor(
    readonly url: string,
    readonly options: WireOptions = {},
  ) {}

  abstract start(method: string, params?: object, id?: number | string): Promise<Reply>;

  async http(method: string, body: unknown, headers: Record<string, string> = {}): Promise<Reply> {
    const controller = new AbortController();
    const { token } = this.options;
    const response = await fetch(this.url, {
      method,
      signal: controller.signal,
      ...(body !== undefined && { body: typeof body === 'string' ? body : JSON.stringify(body) }),
      headers: {
        'content-type': 'application/json',
        accept: 'application/json, text/event-stream',
        ...(token && { authorization: `Bearer ${token}` }),
        ...headers,
        ...this.options.headers,
      },
    });
    return new Reply(response, () => controller.abort());
  }

  async request(method: string, params: object = {}): Promise<any> {
    return (await this.start(method, params)).result();
  }

  call(name: string, args: object = {}, more: object = {}): Promise<any> {
    return this.request('tools/call', { name, arguments: args, ...more });
  }

  get(taskId: string): Promise<any> {
    return this.request('tasks/get', { taskId });
  }

  cancel(taskId: string): Promise<any> {
    return this.request('tasks/cancel', { taskId });
  }

  /** Polls until the task passes the test. */
  until(taskId: string, test: (task: any) => unknown): Promise<any> {
    return until(
      async () => {
        const task = await this.get(taskId);
        if (test(task)) return task;
        throw new Error(`The task is ${JSON.stringify(task)}`);
      },
      `${taskId} to satisfy ${String(test)}`,
    );
  }

  ended(taskId: string): Promise<any> {
    return this.until(taskId, ({ status }) => ENDED.includes(status));
  }

  asking(taskId: string): Promise<any> {
    return this.until(taskId, ({ status }) => status === 'input_required');
  }
}

/** A 2026 client. By default it declares Tasks and every kind of question. */
export class Wire2026 extends WireClient {
  start(method: string, params: any = {}, id: number | string = nextId++) {
    const {
      capabilities = {
        elicitation: { form: {}, url: {} },
        sampling: {},
        extensions: { [TASKS]: {}, [EVENTS]: {} },
      },
    } = this.options;
    const _meta = {
      'io.modelcontextprotocol/protocolVersion': '2026-07-28',
      'io.modelcontextprotocol/clientInfo': { name: 'test', version: '0' },
      'io.modelcontextprotocol/clientCapabilities': capabilities,
      ...params._meta,
    };
    const name = params.name ?? params.taskId ?? params.uri;
    return this.http(
      'POST',
      { jsonrpc: '2.0', id, method, params: { ...params, _meta } },
      {
        'mcp-protocol-version': '2026-07-28',
        'mcp-method': method,
        ...(name && { 'mcp-name': name }),
      },
    );
  }

  /** Creates a task, and returns its id. */
  async create(name: string, args: object = {}, more: object = {}): Promise<string> {
    const reply = await this.call(name, args, more);
    if (reply.resultType !== 'task') throw new Error(`No task was made: ${JSON.stringify(reply)}`);
    return reply.taskId;
  }

  /** Creates a task, and returns it once it has ended. */
  async run(name: string, args: object = {}): Promise<any> {
    return this.ended(await this.create(name, args));
  }

  /** Accepts each question with this content. */
  answer(taskId: string, contents: Record<string, object>) {
    const responses = Object.entries(contents).map(([key, content]) => [
      key,
      { action: 'accept', content },
    ]);
    return this.request('tasks/update', { taskId, inputResponses: Object.fromEntries(responses) });
  }

  listen(...taskIds: string[]) {
    return this.start('subscriptions/listen', { notifications: { taskIds } });
  }
}

/** A 2025 client with a session. By default it declares every kind of question. */
export class Wire2025 extends WireClient {
  session?: string;
  version = '2025-11-25';
  welcome: any;

  static async connect(url: string, options: WireOptions & { version?: string } = {}) {
    const client = new Wire2025(url, options);
    client.version = options.version ?? client.version;
    const reply = await client.start('initialize', {
      protocolVersion: client.version,
      capabilities: options.capabilities ?? { elicitation: { form: {}, url: {} }, sampling: {} },
      clientInfo: { name: 'test', version: '0' },
    });
    client.welcome = await reply.result();
    client.session = reply.http.headers.get('mcp-session-id')!;
    await client.notify('notifications/initialized');
    return client;
  }

  /** The same session, at another front end or with other options. */
  at(url: string, options: WireOptions = {}) {
    const { session, version } = this;
    return Object.assign(new Wire2025(url, { ...this.options, ...options }), { session, version });
  }

  override http(method: string, body: unknown, headers: Record<string, string> = {}) {
    const session = this.session && { 'mcp-session-id': this.session };
    return super.http(method, body, {
      'mcp-protocol-version': this.version,
      ...session,
      ...headers,
    });
  }

  start(method: string, params: object = {}, id: number | string = nextId++) {
    return this.http('POST', { jsonrpc: '2.0', id, method, params });
  }

  notify(method: string, params: object = {}) {
    return this.http('POST', { jsonrpc: '2.0', method, params });
  }

  /** Replies to a request from the server. */
  respond(request: { id: string }, result: object) {
    return this.http('POST', { jsonrpc: '2.0', id: request.id, result });
  }

  /** Creates a task, and returns its id. */
  async create(name: string, args: object = {}, more: object = {}): Promise<string> {
    return (await this.call(name, args, { task: {}, ...more })).task.taskId;
  }

  /** Opens the session's GET stream, or resumes any stream. */
  stream(lastEventId?: string) {
    return this.http('GET', undefined, lastEventId ? { 'last-event-id': lastEventId } : {});
  }
}

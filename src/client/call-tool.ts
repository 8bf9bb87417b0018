import { newId } from '../base/id.js';
import { type JsonObject, toJson } from '../base/json.js';
import { objectAt } from '../base/net/json-rpc.js';
import type { ToolResult } from '../task/result.js';
import {
  AS_TASK,
  IDEMPOTENCY_KEY,
  type InputRequests,
  START_AT,
  type WireTask,
} from '../task/wire.js';
import { type Connection, isoTime } from './connection.js';
import { ClientError } from './errors.js';
import { type Answer, type Question, questionsIn } from './questions.js';

export interface ToolCall {
  name: string;
  arguments: JsonObject;
  /** As the front end lists it, if that is known. */
  inputSchema?: unknown;
  idempotencyKey?: string;
  startAt?: Date | string;
  /** Answers a question of the tool's `prepare`. */
  ask(question: Question): Promise<Answer>;
}

/** A result comes from a built-in tool that makes no task, or for a call that was turned down. */
export type CallReply =
  ({ resultType: 'task' } & WireTask) | ({ resultType: 'complete' } & ToolResult);

type InputRequired = {
  resultType: 'input_required';
  inputRequests: InputRequests;
  requestState: string;
};

export type Named = string | { name: string };

/** The input is copied, so that a repeated request is the same whatever the caller does to its object. */
export function nameAndArguments(
  tool: Named,
  input: object = {},
): Pick<ToolCall, 'name' | 'arguments'> {
  const name = typeof tool === 'string' ? tool : tool?.name;
  if (typeof name !== 'string') throw new TypeError('Give a tool as its definition or its name.');
  return { name, arguments: JSON.parse(toJson(input, { spellNumbers: true })!) as JsonObject };
}

/** Calls a tool. Every request of one call has the same key, so together they make one task. */
export async function callTool(connection: Connection, call: ToolCall): Promise<CallReply> {
  const { name, arguments: args, idempotencyKey = newId() } = call;
  const _meta = {
    [IDEMPOTENCY_KEY]: idempotencyKey,
    [START_AT]: isoTime('startAt', call.startAt),
    [AS_TASK]: true,
  };
  let { inputSchema } = call;

  async function send(answers: JsonObject): Promise<CallReply | InputRequired> {
    const params = { name, arguments: args, _meta, ...answers };
    try {
      return await connection.request('tools/call', params, mirroredArguments(inputSchema, args));
    } catch (error) {
      // Few tools have arguments that headers repeat, so the schema is read only on this refusal.
      if (inputSchema || !(error instanceof ClientError && error.kind === 'header_mismatch'))
        throw error;
      inputSchema = (await inputSchemas(connection)).get(name) ?? {};
      return send(answers);
    }
  }

  let reply = await send({});
  while (reply.resultType === 'input_required') {
    const answers: [string, Answer][] = [];
    for (const question of questionsIn(reply))
      answers.push([question.key, await call.ask(question)]);
    const { requestState } = reply;
    reply = await send({ inputResponses: Object.fromEntries(answers), requestState });
  }
  return reply;
}

/** The input schema of each tool that the caller may use, by its name. */
export async function inputSchemas(connection: Connection): Promise<Map<string, unknown>> {
  const { tools } = await connection.request<{ tools: { name: string; inputSchema: unknown }[] }>(
    'tools/list',
  );
  return new Map(tools.map(({ name, inputSchema }) => [name, inputSchema]));
}

function mirroredArguments(schema: unknown, args: unknown): Record<string, string> {
  const mirrored: Record<string, string> = {};
  for (const [key, value] of Object.entries(objectAt(args) ?? {})) {
    const field = objectAt(schema, 'properties', key);
    const header = field?.['x-mcp-header'];
    if (!field || value === null || value === undefined) continue;
    if (typeof header !== 'string') Object.assign(mirrored, mirroredArguments(field, value));
    else mirrored[header] = typeof value === 'string' ? value : JSON.stringify(value);
  }
  return mirrored;
}

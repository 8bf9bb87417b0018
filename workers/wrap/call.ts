import { ProtocolError } from '@modelcontextprotocol/client';
import { codeOf, ignore } from '../../src/base/errors.js';
import { digest } from '../../src/base/id.js';
import { inexactNumbers, isJsonObject, type JsonObject } from '../../src/base/json.js';
import { CODES, type RpcErrorBody } from '../../src/base/net/json-rpc.js';
import { formatDuration } from '../../src/base/quantity.js';
import {
  asMessage,
  DEFAULT_NEXT_STEP,
  errorResult,
  type ToolResult,
} from '../../src/task/result.js';
import { MAX_TIMER } from '../../src/task/timing.js';
import type { FormQuestion, SampleRequest, ToolContext } from '../../src/tool/context.js';
import { RetryLater, ToolError, WorkLost } from '../../src/tool/errors.js';
import type { ActiveCall, Connection, RequestOptions } from './connection.js';
import { HttpRefusal } from './http.js';
import { readMessage, withoutNulls } from './messages.js';
import type { Upstream } from './upstream.js';

/** A tool of an upstream server. */
export interface Target {
  upstream: Upstream;
  /** Its name there. */
  name: string;
  repeatable: boolean;
  /** The server runs it only as a 2025 task of its own. */
  asTask: boolean;
}

const CANCEL_TIMEOUT = 1000;
const RECONNECT_DELAY = '5s';
const MAX_PATHS_SHOWN = 5;
/** Failures of `fetch` that come before anything is sent. */
const NOT_CONNECTED = new Set<unknown>([
  'ECONNREFUSED',
  'ENOTFOUND',
  'EAI_AGAIN',
  'UND_ERR_CONNECT_TIMEOUT',
]);
/** They describe the exchange with the upstream server, of which our client knows nothing. */
const PRIVATE_META = ['io.modelcontextprotocol/related-task', 'io.modelcontextprotocol/serverInfo'];

/** Makes one call of a wrapped tool, from a worker. */
export async function callUpstream(
  target: Target,
  args: unknown,
  ctx: ToolContext<unknown>,
): Promise<ToolResult> {
  const { upstream } = target;
  const server = `the server ${JSON.stringify(upstream.entry.name)}`;
  const { connection, reused } = await upstream
    .acquire(ctx.owner, ctx.signal)
    .catch((err: Error) => {
      ctx.signal.throwIfAborted();
      ctx.log.error({ err }, `Cannot connect to ${server}`);
      throw notMade(server, target.repeatable, err.cause);
    });

  connection.activeCall = relayTo(ctx, target.repeatable);
  let usable = true;
  try {
    return withRoundingNote(asResult(await call(connection, target, args, ctx)));
  } catch (cause) {
    const refusal = cause instanceof HttpRefusal ? cause : undefined;
    const error = cause instanceof ProtocolError ? cause : refusal && invalidParamsIn(refusal);
    const unsent = cause instanceof TypeError && NOT_CONNECTED.has(codeOf(cause.cause));
    // The specification says 404 for a session that has expired, and many servers say 400.
    const expired = !error && (refusal?.status === 404 || refusal?.status === 400);
    usable = !ctx.signal.aborted && !expired && Boolean(error ?? refusal);
    ctx.signal.throwIfAborted();
    if (error) return withRoundingNote(failedWith(error, server));
    if (!refusal && !unsent) throw new WorkLost(`${server} was lost during the call.`, { cause });
    if (!(expired && reused)) {
      ctx.log.warn({ err: cause }, `The call did not reach ${server}, or was refused`);
      throw notMade(server, target.repeatable, cause);
    }
  } finally {
    connection.activeCall = undefined;
    // After a cancel the server may still be at work. Ending its session, or its process, stops it.
    if (usable) upstream.release(connection);
    else await connection.close();
  }
  // The session had expired while it lay idle.
  return callUpstream(target, args, ctx);
}

/** What to throw for a call that the server has certainly not acted on. */
function notMade(server: string, repeatable: boolean, cause: unknown): Error {
  const { status, retryAfterMs } = cause instanceof HttpRefusal ? cause : ({} as HttpRefusal);
  const why = status
    ? `Longhaul was refused by ${server} (HTTP ${status})`
    : `Longhaul cannot connect to ${server}`;
  const message = `${why}, so the call was not made.`;
  if (status && retryAfterMs === undefined) {
    const nextStep = [401, 403].includes(status)
      ? 'Ask the operator to correct the credentials in the "headers" of that server.'
      : "The worker's log has the server's answer.";
    return new ToolError(message, { kind: 'upstream_refused', nextStep });
  }
  if (repeatable) return new RetryLater(retryAfterMs ?? RECONNECT_DELAY, message);
  const nextStep = retryAfterMs
    ? `Try again in ${formatDuration(retryAfterMs)}.`
    : "Try again later. The worker's log has the cause.";
  return new ToolError(message, { kind: 'upstream_unavailable', nextStep });
}

/** Some servers refuse a call's arguments with a status as well as a JSON-RPC error. */
function invalidParamsIn({ body }: HttpRefusal): RpcErrorBody | undefined {
  const message = readMessage(body, 0);
  const error = message && 'error' in message ? message.error : undefined;
  return error?.code === CODES.invalidParams ? error : undefined;
}

/** A JSON-RPC error, whole, as a tool error. Its data is in the text too, for the model. */
function failedWith({ code, message, data }: RpcErrorBody, server: string): ToolResult {
  const result = errorResult({
    kind: 'upstream_error',
    outcome: code === CODES.invalidParams || code === CODES.methodNotFound ? 'failed' : 'unknown',
    message: `The call failed in ${server}: ${message} (${code})`,
    nextStep: DEFAULT_NEXT_STEP,
  });
  if (data !== undefined) result.content.push({ type: 'text', text: JSON.stringify(data) });
  result.structuredContent!.error = { code, message, data };
  return result;
}

function withRoundingNote(result: ToolResult): ToolResult {
  const paths = inexactNumbers(result);
  if (paths.length === 0) return result;
  const shown = asMessage(paths.slice(0, MAX_PATHS_SHOWN).join(', '));
  const more = paths.length > MAX_PATHS_SHOWN ? ` and ${paths.length - MAX_PATHS_SHOWN} more` : '';
  const text = `Numbers beyond 2^53 may have been rounded: ${shown}${more}. Do not use them as ids.`;
  return { ...result, content: [...result.content, { type: 'text', text }] };
}

async function call(
  connection: Connection,
  { name, asTask }: Target,
  args: unknown,
  ctx: ToolContext<unknown>,
): Promise<JsonObject> {
  // The task's timeout is what ends a call.
  const waiting: RequestOptions = { signal: ctx.signal, timeout: MAX_TIMER };
  const reply = await connection.request(
    'tools/call',
    { name, arguments: args, ...(asTask && { task: {} }) },
    {
      ...waiting,
      onprogress: ({ progress, total, message }) => ctx.progress(progress, total, message),
    },
  );
  if (!asTask || !isJsonObject(reply.task)) return reply;
  const { taskId } = reply.task;
  try {
    return await connection.request('tasks/result', { taskId }, waiting);
  } catch (cause) {
    // The work has begun, so a refusal of this request must not pass for one of the call.
    throw cause instanceof ProtocolError ? cause : new Error('Its result is lost.', { cause });
  } finally {
    if (ctx.signal.aborted) {
      await connection
        .request('tasks/cancel', { taskId }, { timeout: CANCEL_TIMEOUT })
        .catch(ignore);
    }
  }
}

/** Passes what an upstream server asks and reports during a call on to the call's task. */
function relayTo(ctx: ToolContext<unknown>, repeatable: boolean): ActiveCall {
  let asked = 0;
  // A repeated call finds the answer that was given before, but only to the very same question.
  const keyOf = (question: object): string =>
    `question-${++asked}${repeatable ? `-${digest(JSON.stringify(question)).slice(0, 8)}` : ''}`;

  return {
    elicit({ mode, message, url, requestedSchema }) {
      const about = { message: String(message) };
      if (mode === 'url') {
        const question = { ...about, url: String(url), human: true };
        return ctx.ask(keyOf(question), question);
      }
      const question = { ...about, schema: requestedSchema as FormQuestion<JsonObject>['schema'] };
      return ctx.ask(keyOf(question), question);
    },
    async sample({ _meta, ...request }) {
      return { ...(await ctx.sample(keyOf(request), request as SampleRequest)) };
    },
    status({ statusMessage }) {
      if (typeof statusMessage === 'string') ctx.progress(0, undefined, statusMessage);
    },
    output: (text) => ctx.log.debug({ text }, 'The wrapped server printed something'),
    throttled: (ms) =>
      ctx.progress(0, undefined, `The server is busy; trying again in ${formatDuration(ms)}`),
  };
}

function asResult({ resultType: _complete, _meta, content = [], ...rest }: JsonObject): ToolResult {
  const kept = Object.entries(_meta ?? {}).filter(([key]) => !PRIVATE_META.includes(key));
  return {
    ...rest,
    content: [content].flat().map(asBlock),
    ...(kept.length > 0 && { _meta: Object.fromEntries(kept) }),
  } as ToolResult;
}

/** The work is done, so a result in the wrong form is worth more as text than as a failure. */
function asBlock(block: unknown): unknown {
  if (isJsonObject(block) && typeof block.type === 'string') return withoutNulls(block);
  return { type: 'text', text: typeof block === 'string' ? block : JSON.stringify(block) };
}

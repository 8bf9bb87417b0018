import { z } from 'zod';
import { InvalidRequest } from '../../base/errors.js';
import { isJsonObject, type JsonObject } from '../../base/json.js';
import { metaOf, objectAt, type RpcRequest } from '../../base/net/json-rpc.js';
import { didYouMean } from '../../base/suggestion.js';
import { LIMITS } from '../../task/limits.js';
import type { Ability, Question } from '../../task/question.js';
import { MAX_SPAN } from '../../task/timing.js';
import { IDEMPOTENCY_KEY, REQUEST_META_KEYS, START_AT } from '../../task/wire.js';
import type { Exchange } from './exchange.js';

const ISO_TIME = z.iso.datetime({ offset: true });
const MAX_TRACE_FIELD = 512;

/** The parameters of a `tools/call` that both MCP versions have. */
export interface CallParams {
  name: string;
  arguments: JsonObject;
  progressToken?: string | number;
  idempotencyKey?: string;
  startAt?: number;
  trace?: Record<string, string>;
}

export function readCallParams(request: RpcRequest, exchange: Exchange): CallParams {
  const { name, arguments: args } = request.params ?? {};
  const meta = metaOf(request);
  const { progressToken, [IDEMPOTENCY_KEY]: idempotencyKey } = meta;
  if (typeof name !== 'string') throw new InvalidRequest('tools/call needs the "name" of a tool.');
  if (args !== undefined && args !== null && !isJsonObject(args)) {
    throw new InvalidRequest('The "arguments" of tools/call must be an object.');
  }
  if (idempotencyKey !== undefined && !isKey(idempotencyKey)) {
    throw new InvalidRequest(`${IDEMPOTENCY_KEY} must be 1 to ${LIMITS.keyLength} characters.`);
  }
  const stray = Object.keys(meta)
    .find((key) => /^longhaul\//i.test(key) && !REQUEST_META_KEYS.includes(key))
    ?.slice(0, 128);
  if (stray) {
    const hint = didYouMean(stray, REQUEST_META_KEYS) || ' Leave it out.';
    throw new InvalidRequest(`Unknown key ${JSON.stringify(stray)} in _meta.${hint}`);
  }
  return {
    name,
    arguments: args ?? {},
    progressToken:
      typeof progressToken === 'number' || isKey(progressToken) ? progressToken : undefined,
    idempotencyKey,
    startAt: readStartAt(meta[START_AT]),
    trace: readTrace(meta) ?? readTrace(exchange.trace ?? {}),
  };
}

function isKey(value: unknown): value is string {
  return typeof value === 'string' && value !== '' && value.length <= LIMITS.keyLength;
}

function readStartAt(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  const time = ISO_TIME.safeParse(value).data;
  if (time === undefined) {
    throw new InvalidRequest(
      `${START_AT} must be an ISO 8601 time with seconds and a zone, such as 2030-01-31T09:00:00Z.`,
    );
  }
  const startAt = Date.parse(time);
  if (startAt > Date.now() + MAX_SPAN)
    throw new InvalidRequest(`${START_AT} may be at most 365 days ahead.`);
  return startAt;
}

function readTrace({ traceparent, tracestate }: JsonObject): Record<string, string> | undefined {
  const fits = (field: unknown): field is string =>
    typeof field === 'string' && field.length <= MAX_TRACE_FIELD;
  if (!fits(traceparent)) return undefined;
  return fits(tracestate) ? { traceparent, tracestate } : { traceparent };
}

/** What a client's capabilities allow it to be asked. */
export function askableBy(capabilities: unknown): Ability[] {
  const elicitation = objectAt(capabilities, 'elicitation');
  const url = objectAt(elicitation, 'url');
  // Clients from before there were modes declare an empty object, and mean forms.
  const form = objectAt(elicitation, 'form') ?? (url ? undefined : elicitation);
  const sampling = objectAt(capabilities, 'sampling');
  const declared = { form, url, sampling, sampling_with_tools: objectAt(sampling, 'tools') };
  return (Object.keys(declared) as Ability[]).filter((ability) => declared[ability]);
}

/** A question as the request that asks it. */
export function requestFor({ kind, params }: Question): { method: string; params: JsonObject } {
  return { method: kind === 'sampling' ? 'sampling/createMessage' : 'elicitation/create', params };
}

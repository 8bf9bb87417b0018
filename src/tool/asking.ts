import { z } from 'zod';
import { ignore, messageOf } from '../base/errors.js';
import { isJsonObject, type JsonObject } from '../base/json.js';
import { formatSize } from '../base/quantity.js';
import { LIMITS } from '../task/limits.js';
import { type Ability, abilityFor, type Question, type Reply } from '../task/question.js';
import type { Ask, FormQuestion, SampleResult, ToolContext, UrlQuestion } from './context.js';
import { ToolContractError, ToolError, wrongCall } from './errors.js';
import { check, isSchema, toJsonSchema } from './schema.js';

/** Gets a question to the client by whatever means the caller has, and gives `read` of its reply. */
export type Put = <T>(question: Question, read: (reply: Reply) => T | Promise<T>) => Promise<T>;

const FLAT_TYPES = new Set<unknown>(['string', 'number', 'integer', 'boolean', 'array']);

const FEATURES: Record<Ability, string> = {
  form: 'form elicitation',
  url: 'url elicitation',
  sampling: 'sampling',
  sampling_with_tools: 'sampling with tools',
};

/** `ctx.ask`, for a tool and for `prepare`. */
export function askThrough(put: Put): Ask {
  const ask = (key: string, asked: FormQuestion<unknown> | UrlQuestion): Promise<unknown> =>
    put(checked(toQuestion(key, asked)), async (reply) => {
      // A client that answers with an error has dismissed the question without a choice.
      if ('refusal' in reply) return { action: 'cancel' };
      const { action, content = {} } = reply.result;
      if (action !== 'accept' || 'url' in asked) return { action };
      if (!isSchema(asked.schema)) return { action, content };
      // The front end has checked all that JSON Schema can say; refinements are left.
      const answer = await check(asked.schema, content);
      if (answer.ok) return { action, content: answer.value };
      throw new ToolError(`The answer to "${key}" is not valid: ${answer.problems}.`, {
        kind: 'invalid_answer',
      });
    });
  return rejecting(ask) as Ask;
}

/** `ctx.sample`. */
export function sampleThrough(put: Put): ToolContext['sample'] {
  return rejecting((key, request) => {
    if (!isJsonObject(request)) throw wrongCall('ctx.sample needs a key and a request.');
    return put(checked({ key, kind: 'sampling', params: request }), (reply) => {
      if ('result' in reply) return reply.result as unknown as SampleResult;
      throw new ToolError(`The client refused the sampling request: ${reply.refusal}`, {
        kind: 'refused',
      });
    });
  });
}

/**
 * Turns what `method` throws into a rejection, as `async` would, but returns the same promise. No
 * rejection counts as unhandled: of several waits, a tool may await one and be stopped before the rest.
 */
export function rejecting<Args extends unknown[], T>(
  method: (...args: Args) => Promise<T>,
): (...args: Args) => Promise<T> {
  return (...args) => {
    let promise: Promise<T>;
    try {
      promise = method(...args);
    } catch (error) {
      promise = Promise.reject(error as Error);
    }
    // Not the promise's own `then`, which would count as awaiting it.
    void Promise.prototype.then.call(promise, undefined, ignore);
    return promise;
  };
}

export function cannotAsk(question: Question): ToolError {
  const feature = FEATURES[abilityFor(question)];
  return new ToolError(`The tool needs to ask something, and this client has no ${feature}.`, {
    kind: 'cannot_ask',
    nextStep: `Call the tool from a client that supports ${feature}.`,
  });
}

function toQuestion(key: string, asked: FormQuestion<unknown> | UrlQuestion): Question {
  if (!isJsonObject(asked as unknown)) throw wrongCall('ctx.ask needs a key and a question.');
  const { message, keepOpen } = asked;
  const human = asked.human !== false;
  if (typeof message !== 'string')
    throw new ToolContractError(`The question "${key}" needs a message.`);
  if (!('url' in asked)) {
    const requestedSchema = formSchema(key, asked.schema);
    return {
      key,
      human,
      keepOpen,
      kind: 'form',
      params: { mode: 'form', message, requestedSchema },
    };
  }
  if (!URL.canParse(asked.url))
    throw new ToolContractError(`The question "${key}" needs an absolute URL.`);
  return { key, human, keepOpen, kind: 'url', params: { mode: 'url', message, url: asked.url } };
}

function formSchema(key: string, schema: FormQuestion<unknown>['schema']): JsonObject {
  try {
    const { type, properties, required } = isSchema(schema)
      ? toJsonSchema(schema, 'input')
      : schema;
    if (type !== 'object' || !isJsonObject(properties)) throw new Error('it is not an object');
    for (const [name, field] of Object.entries(properties)) {
      const flat = isJsonObject(field) && FLAT_TYPES.has(field.type);
      if (!flat) throw new Error(`"${name}" is not a string, number, boolean or choice`);
    }
    const form = { type, properties, required };
    z.fromJSONSchema(form as never); // What the front end will check answers with.
    return form;
  } catch (error) {
    throw new ToolContractError(
      `The schema of the question "${key}" is not a valid MCP form: ${messageOf(error)}.`,
    );
  }
}

function checked(question: Question): Question {
  const { key } = question;
  if (typeof key !== 'string' || key === '' || key.length > LIMITS.keyLength) {
    throw new ToolContractError(`A question needs a key of 1 to ${LIMITS.keyLength} characters.`);
  }
  if (Buffer.byteLength(JSON.stringify(question.params)) > LIMITS.questionBytes) {
    const limit = `A question is over the limit of ${formatSize(LIMITS.questionBytes)}.`;
    throw new ToolContractError(`${limit} Its key is "${key}".`, limit);
  }
  return question;
}

import { z } from 'zod';
import { messageOf } from '../../base/errors.js';
import { digest } from '../../base/id.js';
import { canonicalJson, type JsonObject, toJson } from '../../base/json.js';
import { type Duration, formatSize, parseDuration } from '../../base/quantity.js';
import { LIMITS } from '../../task/limits.js';
import {
  type Ability,
  type Answer,
  canAsk,
  fingerprint,
  questionWaitId,
} from '../../task/question.js';
import type { ClientPath } from '../../task/states.js';
import {
  type CallbackReply,
  type ChildResult,
  waitIdOf,
  type WaitTarget,
} from '../../task/wait.js';
import { askThrough, cannotAsk, type Put, rejecting, sampleThrough } from '../../tool/asking.js';
import type { Callback, MapResult, ResumableContext } from '../../tool/context.js';
import { isTool, type Tool } from '../../tool/define-tool.js';
import { ToolContractError, ToolError, toolErrorOf, wrongCall } from '../../tool/errors.js';
import { check, isSchema, type Schema, toJsonSchema } from '../../tool/schema.js';
import type { Control } from './control.js';
import { isKey } from './memos.js';
import type { Begun, Waits } from './waits.js';

type WaitMethods = Pick<ResumableContext, 'ask' | 'sample' | 'call' | 'map' | 'sleep' | 'callback'>;

const DEFAULT_CONCURRENCY = 100;

/** The methods of `ctx` that wait. Each checks its arguments, begins a wait, and reads its result. */
export function waitMethods(
  waits: Waits,
  task: {
    resumable: boolean;
    path: ClientPath;
    askable: Ability[];
    depth: number;
    lenient?: boolean;
  },
  { control, onChildTool }: { control: Control; onChildTool?: (tool: Tool) => void },
): WaitMethods {
  const asked = new Set<string>();
  const mistake = (text: string): Error => control.recordMisuse(wrongCall(text));
  const overLimit = (text: string): Error =>
    control.recordMisuse(new ToolContractError(text, text));

  const put: Put = (question, read) => {
    // Only on the handle path can a model call answer_task for a client that cannot be asked.
    const byTool = task.path === 'handle' && question.kind !== 'sampling';
    if (!byTool && !canAsk(task.askable, question)) throw cannotAsk(question);
    const { key } = question;
    if (asked.add(key).size > LIMITS.questionsPerTask) {
      throw overLimit(
        `The tool asked more than the limit of ${LIMITS.questionsPerTask} questions.`,
      );
    }
    const waitId = questionWaitId(key);
    const begun = waits.begin({
      kind: 'question',
      key,
      waitId,
      fingerprint: fingerprint(question),
      question,
    });
    return begun.result((answer) => read(answer as Answer));
  };

  /** `identity` is what must be the same on replay. */
  function begin(method: string, key: string, target: WaitTarget, ...identity: string[]): Begun {
    if (!task.resumable) throw mistake(`ctx.${method} needs "resumable: true".`);
    if (!isKey(key) || typeof key === 'object') throw mistake(`ctx.${method} needs a key first.`);
    return waits.begin({
      ...target,
      key,
      waitId: waitIdOf(key),
      fingerprint: digest(method, ...identity),
    });
  }

  function beginChildren(
    method: string,
    key: string,
    tool: Tool | string,
    given: unknown,
    concurrency: number,
  ): Begun {
    if (!isTool(tool) && typeof tool !== 'string') {
      throw mistake(`ctx.${method} needs a key, and then a tool or its name.`);
    }
    if (!Array.isArray(given)) throw mistake('ctx.map needs an array of inputs.');
    if (!Number.isSafeInteger(concurrency) || concurrency < 1)
      throw mistake('The concurrency of ctx.map must be 1 or more.');
    if (task.depth >= LIMITS.childDepth)
      throw overLimit(`Child tasks are limited to a depth of ${LIMITS.childDepth}.`);
    if (given.length > LIMITS.mapInputs)
      throw overLimit(`A map is limited to ${LIMITS.mapInputs} inputs.`);
    const json = encode(method, given);
    if (Buffer.byteLength(json) > LIMITS.mapBytes) {
      throw overLimit(
        `The inputs of a map are limited to ${formatSize(LIMITS.mapBytes)}. Pass large data as files.`,
      );
    }
    if (isTool(tool)) onChildTool?.(tool);
    const name = isTool(tool) ? tool.name : tool;
    const inputs = JSON.parse(json) as unknown[];
    return begin(
      method,
      key,
      { kind: 'children', tool: name, inputs, concurrency },
      name,
      canonicalJson(inputs),
    );
  }

  function encode(method: string, inputs: unknown[]): string {
    try {
      return toJson(inputs, { whole: !task.lenient })!;
    } catch (error) {
      throw mistake(`An input of ctx.${method} is not JSON: ${messageOf(error)}.`);
    }
  }

  function milliseconds(duration: Duration, needs: string): number {
    try {
      return parseDuration(duration);
    } catch {
      throw mistake(needs);
    }
  }

  function bodySchema(schema: Schema): JsonObject {
    try {
      const json = toJsonSchema(schema, 'input');
      z.fromJSONSchema(json); // What the front end will check bodies with.
      return json;
    } catch (error) {
      throw mistake(`The schema of ctx.callback has no JSON Schema: ${messageOf(error)}.`);
    }
  }

  function call(key: string, tool: Tool | string, input: unknown = {}): Promise<unknown> {
    return beginChildren('call', key, tool, [input], 1).result((results) => {
      const [result] = results as [ChildResult];
      if (result.ok) return result.value;
      throw toolErrorOf(result.error);
    });
  }

  function map(
    key: string,
    tool: Tool | string,
    inputs: unknown,
    options?: { concurrency?: number },
  ): Promise<MapResult<unknown>[]> {
    const concurrency = options?.concurrency ?? DEFAULT_CONCURRENCY;
    return beginChildren('map', key, tool, inputs, concurrency).result((results) =>
      (results as ChildResult[]).map((result) => {
        if (result.ok) return result;
        const { nextStep: _nextStep, ...error } = result.error;
        return { ok: false, error };
      }),
    );
  }

  function sleep(key: string, until: Duration | Date): Promise<void> {
    const needs = 'ctx.sleep needs a key, and then a duration such as "10m" or a valid Date.';
    const time =
      until instanceof Date
        ? { due: milliseconds(until.getTime(), needs) }
        : { delay: milliseconds(until, needs) };
    return begin('sleep', key, { kind: 'sleep', ...time }).result(() => undefined);
  }

  function callback(
    key: string,
    { schema, timeout }: { schema?: Schema; timeout?: Duration } = {},
  ): Promise<Callback<unknown>> {
    if (schema !== undefined && !isSchema(schema))
      throw mistake('The schema of ctx.callback must be a zod 4 schema.');
    const delay =
      timeout === undefined
        ? undefined
        : milliseconds(timeout, 'The timeout of ctx.callback must be a duration, such as "2h".');
    const begun = begin('callback', key, {
      kind: 'callback',
      delay,
      schema: schema && bodySchema(schema),
    });
    const read = async (value: unknown): Promise<CallbackReply> => {
      const reply = value as CallbackReply;
      if (!reply.ok || !schema) return reply;
      // The front end has checked all that JSON Schema can say; refinements are left.
      const body = await check(schema, reply.value);
      if (body.ok) return body;
      throw new ToolError(`The body of the callback "${key}" is not valid: ${body.problems}.`, {
        kind: 'invalid_callback',
      });
    };
    return begun.opened(({ url }) => ({ url: url!, wait: rejecting(() => begun.result(read)) }));
  }

  return {
    ask: askThrough(put),
    sample: sampleThrough(put),
    call: rejecting(call) as WaitMethods['call'],
    map: rejecting(map) as WaitMethods['map'],
    sleep: rejecting(sleep),
    callback: rejecting(callback) as WaitMethods['callback'],
  };
}

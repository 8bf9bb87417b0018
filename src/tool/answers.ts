import { z } from 'zod';
import { InvalidRequest } from '../base/errors.js';
import { isJsonObject, type JsonObject } from '../base/json.js';
import { formatSize } from '../base/quantity.js';
import { LIMITS } from '../task/limits.js';
import { type Answer, fingerprint, type Question, type Reply } from '../task/question.js';
import { asMessage } from '../task/result.js';
import { readAsMeant } from './as-meant.js';
import { type Checked, checkNow, inexactIn, summarise, validate } from './schema.js';

/** What a client sent for a question, not yet checked. */
export type RawAnswer = { result: unknown } | { refusal: string };

const ELICITED = z.looseObject({
  action: z.enum(['accept', 'decline', 'cancel']),
  content: z.record(z.string(), z.unknown()).nullish(),
});

const BLOCK = z.looseObject({ type: z.string() });
const SAMPLED = z.looseObject({
  role: z.enum(['user', 'assistant']),
  content: z.union([BLOCK, z.array(BLOCK)]),
  model: z.string(),
});

/** Throws `InvalidRequest` if the reply does not answer the question. Extra fields are allowed. */
export function checkAnswer(question: Question, raw: RawAnswer): Answer {
  const tie = { fingerprint: fingerprint(question) };
  if ('refusal' in raw) return { refusal: asMessage(raw.refusal), ...tie };

  const what = `The answer to "${question.key}"`;
  if (Buffer.byteLength(JSON.stringify(raw.result ?? null)) > LIMITS.questionBytes) {
    const limit = formatSize(LIMITS.questionBytes);
    throw new InvalidRequest(`${what} is over the limit of ${limit}.`);
  }
  if (question.kind === 'sampling')
    return { result: valid(what, checkNow(SAMPLED, raw.result)), ...tie };

  const { action, content } = valid(what, checkNow(ELICITED, raw.result));
  const form = question.params.requestedSchema;
  if (action !== 'accept' || !isJsonObject(form)) return { result: { action }, ...tie };
  const fields: JsonObject = content ?? {};
  checkJson(what, form, fields);
  return { result: { action, content: fields }, ...tie };
}

/** Whether the reply only dismisses a question that waits for a choice. An error counts as `cancel`. */
export function leavesOpen({ keepOpen }: Question, reply: Reply): boolean {
  return keepOpen === true && ('refusal' in reply || reply.result.action === 'cancel');
}

/** As `checkCallback`. A form has only text, so its fields are read as the schema's types. */
export async function checkForm(json: JsonObject | undefined, form: unknown): Promise<unknown> {
  if (!json || !isJsonObject(form)) return checkCallback(json, form);
  const schema = z.fromJSONSchema(json);
  const { meant, validation } = await readAsMeant(form, {
    validate: (value) => validate(schema, value),
    json,
    bytes: Buffer.byteLength(JSON.stringify(form)),
    form: true,
  });
  valid('The body', summarise(validation));
  return meant;
}

/** Returns the body. Throws `InvalidRequest` if it does not fit the callback's JSON Schema. */
export function checkCallback(schema: JsonObject | undefined, body: unknown): unknown {
  checkJson('The body', schema, body);
  return body;
}

function checkJson(what: string, schema: JsonObject | undefined, value: unknown): void {
  const issues = inexactIn(value);
  if (issues.length > 0) valid(what, summarise({ issues }));
  if (schema) valid(what, checkNow(z.fromJSONSchema(schema), value));
}

function valid<T>(what: string, checked: Checked<T>): T {
  if (checked.ok) return checked.value;
  throw new InvalidRequest(`${what} is not valid: ${checked.problems}.`);
}

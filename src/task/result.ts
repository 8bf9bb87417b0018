import { isJsonObject, type JsonObject } from '../base/json.js';
import { countsOf, type FailureCounts } from './error-label.js';
import { LIMITS } from './limits.js';

/** An MCP `CallToolResult`. */
export interface ToolResult {
  content: { type: string; [field: string]: unknown }[];
  structuredContent?: JsonObject;
  isError?: boolean;
  _meta?: JsonObject;
}

/** What a tool error tells a model. */
export interface Diagnostics {
  /** A stable word for the kind of failure, such as `not_found`. */
  kind: string;
  /** `unknown` if the effect may have happened all the same. */
  outcome: 'failed' | 'unknown';
  message: string;
  nextStep: string;
  counts?: FailureCounts;
}

/** How a tool failed, as its caller learns it. */
export interface Failure extends Diagnostics {
  /** The tool's `structuredContent`, if that has more than `diagnostics`. */
  result?: JsonObject;
}

export const DEFAULT_NEXT_STEP = 'Deal with the cause before calling the tool again.';

export const TOOL_ERROR = 'The tool reported an error.';
const JSON_START = /^\s*(\{\s*["}]|\[\s*["{[\]])/;

export function structuredResult(value: JsonObject, text = JSON.stringify(value)): ToolResult {
  return { content: [{ type: 'text', text }], structuredContent: value };
}

/** Every listed output schema admits any `fields` beside `diagnostics`: see `describeTool`. */
export function errorResult(diagnostics: Diagnostics, fields?: JsonObject): ToolResult {
  const text = `${diagnostics.message}\n${diagnostics.nextStep}`;
  return { ...structuredResult({ ...fields, diagnostics }, text), isError: true };
}

/** A tool error's text, as one short line. */
export function reasonOf(result: ToolResult): string {
  const text = result.content.flatMap((block) => (block.type === 'text' ? [block.text] : []));
  return asMessage(text.join(' '));
}

/** A tool error as a status message. Text that is JSON keeps its words, and loses its syntax. */
export function describeToolError(result: ToolResult): string {
  const { message, nextStep } = diagnosticsIn(result);
  if (!JSON_START.test(message)) return withNextStep(message, nextStep);
  const words = asMessage(message)
    .replace(/\\[nrt]/g, ' ')
    .replace(/"\s*:\s*/g, ': ')
    .replace(/,\s*(?=["{[])/g, ', ')
    .replace(/[{}[\]"\\]/g, '');
  return withNextStep(`${TOOL_ERROR} ${words.trim()}`, nextStep);
}

/** A cause and what to do about it, as one message. If that is too long, the cause is cut first. */
export function withNextStep(cause: string, nextStep: string): string {
  const line = asMessage(cause.trim()) || TOOL_ERROR;
  const sentence = /[.!?…]["')]?$/.test(line) ? line : `${line}.`;
  const step = cut(
    asMessage(nextStep.trim()),
    LIMITS.messageLength - Math.min(sentence.length, 200) - 1,
  );
  return `${cut(sentence, LIMITS.messageLength - step.length - 1)} ${step}`.trim();
}

function cut(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text;
}

/** One line, of a length that hosts can show. */
export function asMessage(text: string): string {
  return text
    .slice(0, LIMITS.messageLength)
    .replace(/\s*\n\s*/g, ' ')
    .toWellFormed();
}

/** A tool error's own diagnostics, or else some that are made from its text. */
export function diagnosticsIn(result: ToolResult): Diagnostics {
  const given = result.structuredContent?.diagnostics;
  const fields: JsonObject = isJsonObject(given) ? given : {};
  const { kind, outcome, message, nextStep } = fields;
  const counts = countsOf(fields.counts);
  return {
    kind: typeof kind === 'string' ? kind : 'tool_error',
    outcome: outcome === 'unknown' ? outcome : 'failed',
    message: typeof message === 'string' ? message : reasonOf(result),
    nextStep: typeof nextStep === 'string' ? nextStep : DEFAULT_NEXT_STEP,
    ...(counts && { counts }),
  };
}

export function failureIn(failed: ToolResult): Failure {
  const result = failed.structuredContent;
  const hasMore =
    isJsonObject(result) && Object.keys(result).some((name) => name !== 'diagnostics');
  return { ...diagnosticsIn(failed), ...(hasMore && { result }) };
}

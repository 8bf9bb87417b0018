import { messageOf } from '../../base/errors.js';
import { isJsonObject, type JsonObject, toJson } from '../../base/json.js';
import { structuredResult, type ToolResult } from '../../task/result.js';
import type { ToolLog } from '../../tool/context.js';
import type { Tool } from '../../tool/define-tool.js';
import { isContractError, throwIfError, ToolContractError } from '../../tool/errors.js';
import { unwrapRawResult } from '../../tool/raw-result.js';
import { check, toJsonSchema } from '../../tool/schema.js';

const RESULT_FIELDS = new Set(['content', 'structuredContent', 'isError', '_meta', 'resultType']);

/**
 * What `run` returned, as an MCP result. An error that it returned is thrown. Whatever else goes
 * wrong is a `ToolContractError`, so that neither a retry nor a model does the work again.
 */
export async function toResult(
  tool: Tool,
  returned: unknown,
  log: ToolLog,
  lenient: boolean = false,
): Promise<ToolResult> {
  throwIfError(returned);
  try {
    const raw = unwrapRawResult(returned);
    if (raw) return await fromRaw(tool, raw, lenient);
    if (resemblesResult(returned)) {
      if (returned.isError === true && !outputHasField(tool, 'isError'))
        return asFailure(returned, lenient);
      if (!outputHasField(tool, 'content')) {
        log.warn('The tool returned what looks like an MCP result. Without rawResult() it is data');
      }
    }
    return fromData(await conform(tool, returned), lenient);
  } catch (error) {
    throw isContractError(error) ? error : unusable('cannot be read', messageOf(error), error);
  }
}

async function fromRaw(tool: Tool, raw: ToolResult, lenient: boolean): Promise<ToolResult> {
  const result: unknown = JSON.parse(encode(raw, lenient) ?? 'null');
  if (!isResult(result)) {
    throw unusable('is not an MCP result', 'rawResult() needs an object with a content array');
  }
  if (!result.isError) await conform(tool, result.structuredContent);
  return result;
}

function fromData(value: unknown, lenient: boolean): ToolResult {
  const json = encode(value, lenient);
  if (json === undefined) return { content: [] };
  const plain: unknown = JSON.parse(json);
  if (isJsonObject(plain)) return structuredResult(plain, json);
  return { content: [{ type: 'text', text: typeof plain === 'string' ? plain : json }] };
}

/** The tool may be passing on untrusted JSON, so images, links and `_meta` are not kept as such. */
function asFailure(returned: ToolResult, lenient: boolean): ToolResult {
  const { content, structuredContent } = JSON.parse(encode(returned, lenient)!) as ToolResult;
  return {
    content: content.map((block) => ({
      type: 'text',
      text: block.type === 'text' && typeof block.text === 'string' ? block.text : toJson(block),
    })),
    ...(isJsonObject(structuredContent) && { structuredContent }),
    isError: true,
  };
}

async function conform(tool: Tool, value: unknown): Promise<unknown> {
  if (!tool.outputSchema) return value;
  const checked = await check(tool.outputSchema, value);
  if (checked.ok) return checked.value;
  throw unusable("does not match the tool's outputSchema", checked.problems);
}

function encode(value: unknown, lenient: boolean): string | undefined {
  try {
    const json = toJson(value, { spellNumbers: true, whole: !lenient });
    return lenient && json === '{}' ? toJson(value, { whole: true }) : json;
  } catch (error) {
    throw unusable('is not JSON', messageOf(error));
  }
}

/** `detail` may quote the result, so it goes only to the log. */
function unusable(problem: string, detail: string, cause?: unknown): ToolContractError {
  return new ToolContractError(
    `The result ${problem}: ${detail}.`,
    `The tool ran to its end, but its result ${problem}, and was not kept. Calling it again would repeat its effects.`,
    { cause },
  );
}

function isResult(value: unknown): value is ToolResult & JsonObject {
  if (!isJsonObject(value) || !Array.isArray(value.content)) return false;
  return value.content.every((block) => isJsonObject(block) && typeof block.type === 'string');
}

function resemblesResult(value: unknown): value is ToolResult {
  return isResult(value) && Object.keys(value).every((field) => RESULT_FIELDS.has(field));
}

function outputHasField({ outputSchema }: Tool, field: string): boolean {
  const fields = outputSchema && toJsonSchema(outputSchema, 'output').properties;
  return isJsonObject(fields) && field in fields;
}

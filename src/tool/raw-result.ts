import type { ToolResult } from '../task/result.js';

/** A whole MCP tool result, as `rawResult` wraps it. */
export interface RawResult {
  readonly 'longhaul.rawResult': ToolResult;
}

/** Return this from `run` to have a `CallToolResult` passed on intact: images, links, `_meta`. */
export function rawResult(result: ToolResult): RawResult {
  // Not enumerable, so that parsed JSON which a tool passes along cannot pose as one.
  return Object.defineProperty({}, 'longhaul.rawResult', { value: result }) as RawResult;
}

export function unwrapRawResult(value: unknown): ToolResult | undefined {
  if (typeof value !== 'object' || value === null) return undefined;
  const mark = Object.getOwnPropertyDescriptor(value, 'longhaul.rawResult');
  return mark?.enumerable === false ? (mark.value as ToolResult) : undefined;
}

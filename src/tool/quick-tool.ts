import type { JsonObject } from '../base/json.js';
import type { ToolResult } from '../task/result.js';
import type { Schema } from './schema.js';

/** A built-in tool that the front end answers at once, with no task. */
export interface QuickTool<Input = unknown> {
  name: string;
  description: string;
  inputSchema: Schema<unknown, Input>;
  outputSchema: Schema;
  annotations?: JsonObject;
  /** It lists an owner's things, so anonymous callers are not offered it. */
  lists?: boolean;
  /** Throw a `ToolError` for what the model should be told. `baseUrl` is absent over stdio. */
  call(input: Input, caller: { owner: string; baseUrl?: string }): Promise<ToolResult>;
}

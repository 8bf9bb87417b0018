// Adds Longhaul's part to an application's replies.
import type { JsonObject } from '../../base/json.js';
import { CODES, objectAt, RpcError } from '../../base/net/json-rpc.js';
import { INSTRUCTIONS } from '../mcp/tool-list.js';
import { VERSION_2025 } from '../mcp/v2025/handshake.js';
import { EXTENSIONS } from '../mcp/v2026/envelope.js';

/** The application's reply to `initialize` or `server/discover`, with what Longhaul adds to it. */
export function withCapabilities(result: JsonObject): JsonObject {
  const own = (...path: string[]): JsonObject | undefined =>
    objectAt(result, 'capabilities', ...path);
  const capabilities: JsonObject = {
    events: {},
    resources: {},
    ...own(),
    tools: own('tools') ?? {},
  };
  if (result.protocolVersion === VERSION_2025) {
    const requests = { ...own('tasks', 'requests'), tools: { call: {} } };
    capabilities.tasks = { ...own('tasks'), list: {}, cancel: {}, requests };
  } else if (result.protocolVersion === undefined) {
    capabilities.extensions = { ...EXTENSIONS, ...own('extensions') };
  }
  const instructions = [result.instructions, INSTRUCTIONS].filter(Boolean).join('\n\n');
  return { ...result, capabilities, instructions };
}

/** A page of the application's tools. Ours go on the last one. */
export function withTools(page: JsonObject, ours: JsonObject[]): JsonObject {
  const theirs = (page.tools ?? []) as JsonObject[];
  const clash = theirs.find(({ name }) => ours.some((tool) => tool.name === name));
  if (clash) {
    const name = JSON.stringify(clash.name);
    throw new RpcError(
      CODES.internalError,
      `This server and Longhaul both have a tool named ${name}. Rename one, or pass { except: [${name}] } to registerOn.`,
    );
  }
  return page.nextCursor ? page : { ...page, tools: [...theirs, ...ours] };
}

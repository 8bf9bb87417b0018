import { InvalidRequest } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import { CODES, RpcError, type RpcRequest } from '../../base/net/json-rpc.js';
import { FILE_URI_PREFIX } from '../../files/resource-link.js';
import { CARD_URI, cardResource } from '../card/page.js';
import type { FrontEndApi } from '../tasks/api.js';
import type { Exchange } from './exchange.js';

/** A host may put all that is listed before its model, so a resource is reached only by its link. */
export const RESOURCE_LISTS: ReadonlyMap<string, JsonObject> = new Map<string, JsonObject>([
  ['resources/list', { resources: [] }],
  ['resources/templates/list', { resourceTemplates: [] }],
]);

export const RESOURCE_METHODS: readonly string[] = ['resources/read', ...RESOURCE_LISTS.keys()];

const NOT_FOUND = { 2025: CODES.resourceNotFound, 2026: CODES.invalidParams };
/** A file may be deleted at any time, and the link to a large one expires. */
const CACHING = { 2025: {}, 2026: { ttlMs: 0, cacheScope: 'private' } };

/** Whether a URI is Longhaul's, on a server that has an application's resources too. */
export function isOwnResource(uri: unknown): boolean {
  return typeof uri === 'string' && (uri.startsWith(FILE_URI_PREFIX) || uri === CARD_URI);
}

/** Answers any of `RESOURCE_METHODS`. Only reading a file needs Redis. */
export async function serveResources(
  api: FrontEndApi,
  { method, params }: RpcRequest,
  exchange: Exchange,
  version: 2025 | 2026,
): Promise<JsonObject> {
  const list = RESOURCE_LISTS.get(method);
  if (list) return { ...list, ...CACHING[version] };

  const uri = params?.uri;
  if (typeof uri !== 'string') throw new InvalidRequest('resources/read needs "uri".');
  const contents = await (uri === CARD_URI ? cardResource() : api.fileContents.read(uri, exchange));
  // VS Code takes contents under any other URI than the one it asked for as a folder's.
  if (contents) return { contents: [{ uri, ...contents }], ...CACHING[version] };
  throw new RpcError(NOT_FOUND[version], 'Resource not found. It may have expired.', {
    data: { uri },
  });
}

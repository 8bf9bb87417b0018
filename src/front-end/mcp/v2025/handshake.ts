import { InvalidRequest } from '../../../base/errors.js';
import type { JsonObject } from '../../../base/json.js';
import { objectAt, type RpcRequest, SERVER_INFO } from '../../../base/net/json-rpc.js';
import type { Session } from '../../../redis/sessions.js';
import { isAnonymous } from '../../../task/owner.js';
import { askableBy } from '../call-params.js';
import { draftCapability } from '../events/methods.js';
import { showsApps } from '../handles/card-tools.js';
import { INSTRUCTIONS } from '../tool-list.js';

/** The first version with tasks, and with streams that open on an event without data. */
export const VERSION_2025 = '2025-11-25';
/** The first version with `resource_link`. */
export const VERSION_WITH_LINKS = '2025-06-18';
/** What a request without a version header is taken to be; the last version with batches. */
export const VERSION_WITH_BATCHES = '2025-03-26';
export const VERSIONS = [VERSION_2025, VERSION_WITH_LINKS, VERSION_WITH_BATCHES, '2024-11-05'];

/** The client of a request. Without a session it can poll and wait, but gets no questions or notifications. */
export type Client = Omit<Session, 'id' | 'owner'> & { id?: string };

export function withoutSession(protocolVersion: string): Client {
  return { protocolVersion, askable: [], hosts: [] };
}

export function readClient({ params }: RpcRequest): Client {
  const requested = params?.protocolVersion;
  if (typeof requested !== 'string')
    throw new InvalidRequest('initialize needs "protocolVersion".');
  const protocolVersion = VERSIONS.includes(requested) ? requested : VERSION_2025;
  const askable = askableBy(params?.capabilities);
  const hosted = objectAt(params, 'capabilities', 'tasks', 'requests');
  const hosts = (['form', 'url', 'sampling'] as const).filter((kind) =>
    kind === 'sampling'
      ? objectAt(hosted, 'sampling', 'createMessage')
      : objectAt(hosted, 'elicitation', 'create'),
  );
  const apps = showsApps(params?.capabilities) || undefined;
  return { protocolVersion, askable, hosts: protocolVersion === VERSION_2025 ? hosts : [], apps };
}

export function initializeResult(
  { protocolVersion, owner }: Pick<Session, 'protocolVersion' | 'owner'>,
  toolsChange: boolean,
): JsonObject {
  const tools = toolsChange ? { listChanged: true } : {};
  const list = isAnonymous(owner) ? undefined : {};
  const tasks = { list, cancel: {}, requests: { tools: { call: {} } } };
  return {
    protocolVersion,
    capabilities: {
      tools,
      resources: {},
      tasks: protocolVersion === VERSION_2025 ? tasks : undefined,
      ...draftCapability(owner),
    },
    serverInfo: SERVER_INFO,
    instructions: INSTRUCTIONS,
  };
}

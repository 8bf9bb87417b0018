import { canonicalJson, type JsonObject } from '../../base/json.js';
import type { RequestId } from '../../base/net/json-rpc.js';
import type { Keyring } from '../../base/secret/keyring.js';
import type { TaskRecord } from '../../task/record.js';

/** A request of a client that shows cards. 2026 has no sessions. */
export interface CardRequest {
  session?: string;
  requestId: RequestId;
}

/** What a task keeps of its call, for its card to find it by. Signatures are small, and show nothing of the arguments. */
export function signCall(
  keyring: Keyring,
  { session, requestId }: CardRequest,
  args: JsonObject,
): NonNullable<TaskRecord['card']> {
  const call = keyring.sign(canonicalJson([session ?? '', args]), 'card');
  return { call, request: keyring.sign(String(requestId), 'card') };
}

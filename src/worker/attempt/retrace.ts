import { digest } from '../../base/id.js';
import { canonicalJson } from '../../base/json.js';
import type { Journal } from '../../task/attempt.js';
import type { ChildResult, Wait, WaitUpdate } from '../../task/wait.js';
import type { Memos } from './memos.js';

/**
 * Keeps a retry from using steps that were worked out from something that is no longer so, such as
 * one that handed out the old URL of a callback, or summed a map whose failures are now mended.
 *
 * A task that may be retried notes a digest of what each wait gives it. When a wait gives a retry
 * something else, the retry has left the earlier task's path. It keeps the memos that it has reached,
 * and those that were stored before any result that it has not been given again. It drops the rest.
 */
export async function retrace(
  memos: Memos,
  journal: Pick<Journal, 'forget'>,
  wait: Wait,
  { url, value }: WaitUpdate,
): Promise<void> {
  // A callback's URL differs in every retry, so its body need not be compared.
  if (wait.kind === 'callback' && !url) return;
  const given = digest(canonicalJson([url ?? comparable(wait, value) ?? null]));
  if (!memos.holds('given', wait.waitId, given)) await memos.dropUnreached(journal);
  await memos.store('given', wait.waitId, given);
}

/** The message of a child's failure may name the child, which is a new one each time. */
function comparable({ kind }: Wait, value: unknown): unknown {
  if (kind !== 'children') return value;
  return (value as ChildResult[]).map((result) => (result.ok ? result : result.error.kind));
}

import type { Sealed } from '../base/secret/keyring.js';
import { failureIn, type ToolResult } from '../task/result.js';
import type { Outcome } from '../task/states.js';
import { diagnosticsOf, type EndedTask } from '../task/status-message.js';
import { callDigest, type ChildResult, type Wait } from '../task/wait.js';
import type { Claim } from './claim.js';
import type { TaskSeal } from './sealing.js';

/** How an item of a map ended. One that did not succeed has the rest of `EndedTask` too. */
type ChildEnding = EndedTask & { outcome: Outcome; reason?: Sealed; bytes?: number };

/** Reads an item that has ended, as lua/shared/children.lua stores it. */
function openItem(seal: TaskSeal, item: string): { ending: ChildEnding; result?: ToolResult } {
  const split = item.indexOf('\n');
  const ending = JSON.parse(item.slice(0, split)) as ChildEnding;
  if (ending.outcome !== 'succeeded' && ending.outcome !== 'tool_error') return { ending };
  return { ending, result: seal.of(ending.id).open('result', item.slice(split + 1)) };
}

export function childResult(seal: TaskSeal, item: string): ChildResult {
  const { ending, result } = openItem(seal, item);
  if (!result) {
    const reason = seal.of(ending.id).message(ending.reason);
    return { ok: false, error: diagnosticsOf(ending, ending.outcome, reason) };
  }
  return result.isError
    ? { ok: false, error: failureIn(result) }
    : { ok: true, value: result.structuredContent?.value };
}

/**
 * For `count` inputs from the index `from`: the item, as add-items.lua takes it, if the task is a
 * retry and a child of an earlier task has succeeded there, with the same tool and input.
 */
export async function keptItems(
  claim: Claim,
  { waitId, tool, inputs }: Extract<Wait, { kind: 'children' }>,
  from: number,
  count: number,
): Promise<({ resultBytes?: number } | undefined)[]> {
  if (!claim.task.retryOf) return [];
  const page = inputs.slice(from, from + count);
  const fields = page.map((_input, at) => `${waitId}:${from + at}`);
  return (await claim.read('items', fields)).map((item, at) => {
    if (!item) return undefined;
    const { ending, result } = openItem(claim.seal, item);
    const same = result?.structuredContent?.call === callDigest(tool, page[at] ?? {});
    return same && ending.outcome === 'succeeded' ? { resultBytes: ending.bytes } : undefined;
  });
}

// A host may hold back a call's result, and with it the task's id, until the task has ended. Its
// card then finds the task by what it knows of the call.
import { z } from 'zod';
import { isAnonymous } from '../../task/owner.js';
import type { FrontEndApi } from '../tasks/api.js';
import { type CardRequest, signCall } from '../tasks/call-signature.js';
import type { Caller } from '../tasks/caller.js';

export const CALL = z.object({
  tool: z.string(),
  arguments: z.record(z.string(), z.unknown()),
  requestId: z.union([z.string(), z.number()]).optional(),
  age: z.number().min(0).describe('Milliseconds since the card was drawn.'),
  not: z.array(z.string()).max(100).default([]).describe("Other cards' tasks."),
});

/** How long a host may take to draw a call's card. An older task is an earlier call's. */
const DRAWN_WITHIN = 30_000;

/** The id of the one task that the call can have made, or `undefined` if there is any doubt. */
export async function findTask(
  api: FrontEndApi,
  caller: Caller,
  { session }: CardRequest,
  call: z.output<typeof CALL>,
  tools: string[],
): Promise<string | undefined> {
  // An anonymous caller's task is open to whoever has its id.
  if (!session && isAnonymous(caller.owner)) return undefined;
  const name = withoutPrefix(call.tool, tools);
  if (!name) return undefined;
  const { requestId, age, not } = call;
  const drawnAt = api.now() - age;
  const signed = signCall(api.keyring, { session, requestId: requestId ?? '' }, call.arguments);
  const recent = await api.tasks.createdSince(caller, drawnAt - DRAWN_WITHIN);
  const fitting = recent?.filter(
    ({ id, tool, card, endedAt = Infinity }) =>
      tool === name &&
      card?.call === signed.call &&
      (requestId === undefined || card.request === signed.request) &&
      !not.includes(id) &&
      endedAt >= drawnAt,
  );
  return fitting?.length === 1 ? fitting[0]!.id : undefined;
}

/** A host may put its name for the server first, as in `mcp_<server>_<tool>`, and write a dot as `_`. */
function withoutPrefix(name: string, tools: string[]): string | undefined {
  if (tools.includes(name)) return name;
  const fitting = tools.filter((tool) => name.endsWith(`_${tool.replaceAll('.', '_')}`));
  return fitting.toSorted((a, b) => b.length - a.length)[0];
}

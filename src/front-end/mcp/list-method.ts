import { z } from 'zod';
import { InvalidRequest } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import { isAnonymous } from '../../task/owner.js';
import { OUTCOMES, STATUSES } from '../../task/states.js';
import { describeFailures, itemOf } from '../../task/status-message.js';
import { checkNow } from '../../tool/schema.js';
import type { FrontEndApi } from '../tasks/api.js';
import type { Caller } from '../tasks/caller.js';
import type { TaskSnapshot } from '../tasks/snapshot.js';
import { handleOf } from './handles/handle.js';

/** Strict, since a misspelt filter that was passed over would list everything. */
const PARAMS = z.strictObject({
  status: z.enum(STATUSES).optional(),
  tool: z.string().optional(),
  outcome: z.enum(OUTCOMES).optional(),
  since: z.iso
    .datetime({ offset: true, error: 'use an ISO time with a zone, such as 2026-11-30T18:00:00Z' })
    .transform((time) => Math.max(0, Date.parse(time)))
    .optional(),
  parent: z.string().optional(),
  // Four characters keep the search short, however many tasks other owners have.
  idPrefix: z
    .string()
    .regex(/^[\da-f]{4,32}$/, "give at least the first 4 characters of a task's id")
    .optional(),
  cursor: z.string().optional(),
  _meta: z.unknown().optional(),
});

/** `longhaul/tasks/list`. */
export async function listMethod(
  api: FrontEndApi,
  caller: Caller,
  params: JsonObject,
): Promise<object> {
  // Strangers may share an address, and to them a task's id is its credential.
  if (isAnonymous(caller.owner))
    throw new InvalidRequest('Anonymous callers cannot list tasks. Keep each id, or use a token.');
  const checked = checkNow(PARAMS, params);
  if (!checked.ok) throw new InvalidRequest(`Invalid filter: ${checked.problems}`);
  const { cursor, _meta, ...filter } = checked.value;
  const page = await api.tasks.list(caller, cursor, filter);
  return { ...page, tasks: page.tasks.map(entryOf) };
}

function entryOf(task: TaskSnapshot): JsonObject {
  const { outcome, endedAt, retryOf } = task.record;
  return {
    ...handleOf(task),
    outcome,
    endedAt: endedAt && new Date(endedAt).toISOString(),
    retryOf,
    failures: describeFailures(task.record),
    item: itemOf(task.record),
  };
}

import { InvalidRequest } from '../../base/errors.js';
import type { JsonObject } from '../../base/json.js';
import type { FrontEndApi } from '../tasks/api.js';
import type { Caller } from '../tasks/caller.js';
import { listMethod } from './list-method.js';
import { SCHEDULE_METHODS } from './schedule-methods.js';

type Method = (api: FrontEndApi, caller: Caller, params: JsonObject) => Promise<object>;

/**
 * Longhaul's own methods, which are the same in both MCP versions and on every transport. They are
 * not tools, so a model's list stays short.
 */
export const LONGHAUL_METHODS: ReadonlyMap<string, Method> = new Map<string, Method>([
  ['longhaul/tasks/list', listMethod],
  ['longhaul/tasks/retry', retry],
  ['longhaul/tasks/logs', logs],
  ['longhaul/tasks/output', output],
  ...SCHEDULE_METHODS,
]);

async function retry(
  api: FrontEndApi,
  caller: Caller,
  { taskId, force = false }: JsonObject,
): Promise<object> {
  if (typeof force !== 'boolean') throw new InvalidRequest('"force" must be true or false.');
  return { taskId: (await api.tasks.retry(caller, taskId, force)).taskId };
}

function output(
  api: FrontEndApi,
  caller: Caller,
  { taskId, cursor = 0 }: JsonObject,
): Promise<object> {
  if (typeof cursor !== 'number' || !Number.isSafeInteger(cursor) || cursor < 0)
    throw new InvalidRequest('"cursor" must be the number that an earlier reply gave.');
  return api.tasks.output(caller, taskId, cursor);
}

async function logs(api: FrontEndApi, caller: Caller, { taskId }: JsonObject): Promise<object> {
  const lines = await api.tasks.logs(caller, taskId);
  return { lines: lines.map((line) => ({ ...line, time: new Date(line.time).toISOString() })) };
}

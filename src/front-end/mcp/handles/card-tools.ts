import { z } from 'zod';
import type { JsonObject } from '../../../base/json.js';
import { objectAt } from '../../../base/net/json-rpc.js';
import { questionWaitId } from '../../../task/question.js';
import { structuredResult } from '../../../task/result.js';
import type { Registry } from '../../../tool/registry.js';
import { CALL, findTask } from '../../card/find-task.js';
import { APP_TYPE, CARD_URI } from '../../card/page.js';
import { viewOf } from '../../card/view.js';
import type { FrontEndApi } from '../../tasks/api.js';
import { type BuiltInTool, tool } from './handle-tools.js';

const READ = 'longhaul_card_read';
const ANSWER = 'longhaul_card_answer';
export const CARD_TOOLS = [READ, ANSWER];

/** The `_meta` of a tool that gets a card, and of a tool that a host keeps from its model. */
export const WITH_CARD: JsonObject = { ui: { resourceUri: CARD_URI } };
export const APP_ONLY: JsonObject = { ui: { visibility: ['app'] } };

/** Whether a client's capabilities say that it shows MCP Apps. */
export function showsApps(capabilities: unknown): boolean {
  const types = objectAt(capabilities, 'extensions', 'io.modelcontextprotocol/ui')?.mimeTypes;
  return Array.isArray(types) && types.includes(APP_TYPE);
}

/** What the task card calls, beside `cancel_task`. */
export function cardTools(api: FrontEndApi, tools: Registry): BuiltInTool[] {
  const { tasks } = api;
  return [
    tool({
      name: READ,
      description: "For the task card: a task's status, or the task that a call created.",
      inputSchema: z.object({
        taskId: z.string().optional(),
        cursor: z.number().int().min(0).optional(),
        call: CALL.optional(),
      }),
      annotations: { readOnlyHint: true },
      forCard: true,
      async serve({ taskId, cursor, call }, caller, { card }) {
        if (call) {
          const found = await findTask(api, caller, card!, call, [...tools.keys()]);
          return structuredResult({ taskId: found });
        }
        const task = await tasks.get(caller, taskId);
        const { output } = await tasks.withOutput({ ...task, result: undefined }, cursor);
        const view = viewOf(task, tools.get(task.record.tool)?.title);
        return structuredResult({ ...view, output }, task.statusMessage);
      },
    }),
    tool({
      name: ANSWER,
      description: "For the task card: the user's answer to a question.",
      inputSchema: z.object({ taskId: z.string(), key: z.string(), answer: z.looseObject({}) }),
      forCard: true,
      async serve({ taskId, key, answer }, caller) {
        await tasks.answer(caller, taskId, [questionWaitId(key)], ({ kind }) =>
          kind === 'sampling' ? undefined : { result: answer },
        );
        return structuredResult({});
      },
    }),
  ];
}

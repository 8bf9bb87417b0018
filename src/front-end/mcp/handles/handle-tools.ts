import { z } from 'zod';
import { isJsonObject } from '../../../base/json.js';
import { objectAt } from '../../../base/net/json-rpc.js';
import { questionWaitId } from '../../../task/question.js';
import { structuredResult, type ToolResult } from '../../../task/result.js';
import { STATUSES } from '../../../task/states.js';
import type { RawAnswer } from '../../../tool/answers.js';
import { HANDLE } from '../../../tool/describe.js';
import { ToolError } from '../../../tool/errors.js';
import type { QuickTool } from '../../../tool/quick-tool.js';
import type { Schema } from '../../../tool/schema.js';
import type { Caller } from '../../tasks/caller.js';
import { type OpenQuestion, shouldAsk, type TaskSnapshot } from '../../tasks/snapshot.js';
import type { TaskService } from '../../tasks/task-service.js';
import { handleOf, handleResult, type Host, isForModel } from './handle.js';

/** A task that a plain call is to wait for, for up to `ms`. */
export interface Wait {
  task: TaskSnapshot;
  ms: number;
  /** Whether this call created the task, so that the client does not have its id yet. */
  first: boolean;
  /** The wait ids of the questions that a person is to answer elsewhere. They do not end the wait. */
  awaited?: string[];
  /** How much of the task's output the client has seen. */
  cursor?: number;
  /** Report a task that expires during the wait as a tool error, not a protocol error. */
  errorsForModel?: true;
}

/** A tool that the front end answers itself. */
export interface BuiltInTool<Input = unknown> extends Omit<
  QuickTool<Input>,
  'call' | 'outputSchema'
> {
  outputSchema?: Schema;
  /** Only a client that shows cards is offered it, and keeps it from its model. */
  forCard?: true;
  serve(input: Input, caller: Caller, host: Host): Promise<ToolResult | Wait>;
}

/** Under the shortest request timeout that hosts are known to have. */
export const DEFAULT_WAIT_SECONDS = 20;
/** Hosts cut a call after as little as 60 s. Programs, which know their own limit, may ask for more. */
const OFFERED_WAIT_SECONDS = 50;
const MAX_WAIT_SECONDS = 3600;

const taskId = z.string().trim().describe('The taskId that a tool returned.');

export const tool = <Input>(definition: BuiltInTool<Input>): BuiltInTool =>
  definition as BuiltInTool;

/** Tasks as four tools, for hosts that do not speak MCP tasks. */
export function handleTools(tasks: TaskService): BuiltInTool[] {
  return [
    tool({
      name: 'wait_task',
      description:
        "Wait for a task. Returns the tool's own result once the task has ended. If it is still running, returns its status: call wait_task again.",
      inputSchema: z.object({
        taskId,
        seconds: z
          .number()
          .min(0)
          .optional()
          .meta({
            maximum: OFFERED_WAIT_SECONDS,
            description: `The longest to wait. Default ${DEFAULT_WAIT_SECONDS}.`,
          }),
        elapsed: z.number().optional().describe('Copy it from the latest status.'),
        cursor: z
          .number()
          .int()
          .min(0)
          .optional()
          .describe('From the latest status, to skip old output.'),
      }),
      annotations: { readOnlyHint: true },
      async serve({ taskId, seconds = DEFAULT_WAIT_SECONDS, cursor }, caller, { askable }) {
        const task = await tasks.get(caller, taskId);
        const ms = Math.min(seconds, MAX_WAIT_SECONDS) * 1000;
        const awaited = task.questions
          .filter((question) => !shouldAsk(askable, question) && !isForModel(question, askable))
          .map(({ waitId }) => waitId);
        return { task, ms, awaited, cursor, first: false, errorsForModel: true };
      },
    }),
    tool({
      name: 'list_tasks',
      description: 'List your tasks, newest first. Use it to find a lost taskId for wait_task.',
      inputSchema: z.object({
        cursor: z.string().optional().describe("The previous page's nextCursor."),
        status: z.enum(STATUSES).optional(),
        parent: z.string().trim().optional().describe("A taskId, to list that task's children."),
      }),
      outputSchema: z.object({ tasks: z.array(HANDLE), nextCursor: z.string().optional() }),
      annotations: { readOnlyHint: true },
      lists: true,
      async serve({ cursor, status, parent }, caller) {
        const page = await tasks.list(caller, cursor || undefined, {
          status,
          parent: parent || undefined,
        });
        return structuredResult({ ...page, tasks: page.tasks.map(handleOf) });
      },
    }),
    tool({
      name: 'cancel_task',
      description: 'Stop a task. Work that it has done is not undone.',
      inputSchema: z.object({ taskId }),
      outputSchema: HANDLE,
      annotations: { destructiveHint: true, idempotentHint: true },
      async serve({ taskId }, caller, host) {
        const { task } = await tasks.cancel(caller, taskId);
        return handleResult(await tasks.withOutput(task), host);
      },
    }),
    tool({
      name: 'answer_task',
      description: 'Answer the "questions" of a task, so that it continues. Then call wait_task.',
      inputSchema: z.object({
        taskId,
        answers: z
          .record(z.string(), z.looseObject({}))
          .describe(
            'By question key: {"action":"accept","content":{…the fields of its schema}}, or {"action":"decline"}.',
          ),
      }),
      outputSchema: HANDLE,
      async serve({ taskId, answers }, caller, host) {
        const { askable } = host;
        await tasks.answer(caller, taskId, Object.keys(answers).map(questionWaitId), (question) => {
          if (isForModel(question, askable)) return toRawAnswer(question, answers[question.key]);
          throw new ToolError(
            `The question "${question.key}" is for the user, not for a model.${question.human ? ' A model may answer only if the tool asks with "human: false".' : ''}`,
            {
              kind: 'human_required',
              nextStep: shouldAsk(askable, question)
                ? 'Call wait_task, and the user will be asked.'
                : `Ask the user to ${host.card && question.kind !== 'sampling' ? "answer in the task's card, or to " : ''}run "${tasks.answerCommand(taskId)}".`,
            },
          );
        });
        return handleResult(await tasks.withOutput(await tasks.get(caller, taskId)), host);
      },
    }),
  ];
}

/** Models often send a form's fields bare, without the `action` and `content` around them. */
function toRawAnswer(question: OpenQuestion, answer: unknown): RawAnswer {
  const fields = objectAt(question.params, 'requestedSchema', 'properties') ?? {};
  const wrapped =
    isJsonObject(answer) && 'action' in answer && ('content' in answer || !('action' in fields));
  return { result: wrapped ? answer : { action: 'accept', content: answer } };
}

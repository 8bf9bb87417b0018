import type { JsonObject } from '../../../base/json.js';
import type { Ability } from '../../../task/question.js';
import { statusOf } from '../../../task/record.js';
import { errorResult, structuredResult, type ToolResult } from '../../../task/result.js';
import { diagnosticsOf } from '../../../task/status-message.js';
import type { CardRequest } from '../../tasks/call-signature.js';
import { type OpenQuestion, shouldAsk, type TaskSnapshot } from '../../tasks/snapshot.js';

/** What a client can put before its user: kinds of question, and a card. */
export interface Host {
  askable: Ability[];
  card?: CardRequest;
}

/** What a client without Tasks holds in place of a task. */
export function handleOf(task: TaskSnapshot): JsonObject {
  const { record, questions, output } = task;
  return {
    taskId: task.id,
    status: statusOf(record),
    statusMessage: task.statusMessage,
    tool: record.tool,
    parent: record.parent,
    createdAt: new Date(record.createdAt).toISOString(),
    progress: task.progress,
    questions: questions.length > 0 ? questions.map(showQuestion) : undefined,
    outputDropped: output?.dropped || undefined,
    output: output?.text || undefined,
    cursor: output?.cursor,
  };
}

/** What a wait answers with. A bad ending is a tool error: hosts retry or hide a protocol error. */
export function resultOf(task: TaskSnapshot, host: Host): ToolResult {
  const { id: taskId, record, result, seal } = task;
  if (result) return result;
  if (!record.outcome || record.outcome === 'cancelled') return handleResult(task, host);
  const diagnostics = {
    ...diagnosticsOf(record, record.outcome, seal.message(record.reason)),
    taskId,
  };
  return errorResult(diagnostics);
}

/** A handle as a result. A host may show only its text or only its structure, so each says it all. */
export function handleResult(task: TaskSnapshot, host: Host): ToolResult {
  const handle = handleOf(task);
  const nextStep = advise(task, host);
  return structuredResult({ ...handle, nextStep }, `${nextStep}\n${JSON.stringify(handle)}`);
}

/** Whether `answer_task` may answer: not where a person can, or must, be asked instead. */
export function isForModel(question: OpenQuestion, askable: Ability[]): boolean {
  return !question.human && question.kind !== 'sampling' && !shouldAsk(askable, question);
}

function showQuestion({ key, kind, human, params }: OpenQuestion): JsonObject {
  return {
    key,
    kind,
    message: params.message,
    schema: params.requestedSchema,
    url: params.url,
    human,
  };
}

function advise(task: TaskSnapshot, { askable, card }: Host): string {
  const { outcome, tool, createdAt } = task.record;
  // Gemini CLI takes five equal calls in a row for a loop, so each wait's arguments differ.
  const elapsed = Math.round((Date.now() - createdAt) / 1000);
  const wait = `call wait_task with ${JSON.stringify({ taskId: task.id, elapsed, cursor: task.output?.cursor })}`;
  if (outcome === 'cancelled')
    return 'The task was cancelled. Do not start it again unless the user asks.';
  if (outcome) return `The task has ended. For what came of it, ${wait}.`;

  const inCard = card && task.record.card;
  const where = inCard ? ', and the user can watch or cancel it in its card' : '';
  const goesOn = `The work goes on in the background${where}. Do not call ${tool} again for it.`;
  if (task.questions.some((question) => isForModel(question, askable))) {
    return `${goesOn} It has "questions": call answer_task with the taskId and your answers by key, then ${wait}.`;
  }
  if (task.questions.some((question) => !shouldAsk(askable, question))) {
    const how =
      inCard && task.questions.every(({ kind }) => kind !== 'sampling')
        ? 'answer it in the card'
        : `run "${task.answerCommand}"`;
    return `${goesOn} It has a question that you may not answer. Ask the user to ${how}, then ${wait}.`;
  }
  if (task.questions.length > 0) {
    return `${goesOn} It has a question, which this host puts to the user. To wait for the answer, ${wait}.`;
  }
  return `${goesOn} To get the result, ${wait}.`;
}

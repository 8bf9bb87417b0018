import type { JsonObject } from '../../../base/json.js';
import { type Ability, canAsk, type Question } from '../../../task/question.js';
import {
  describeChildren,
  describeFailures,
  describeWaits,
  diagnosticsOf,
  itemOf,
} from '../../../task/status-message.js';
import {
  DIAGNOSTICS_META,
  OUTPUT_META,
  PROGRESS_META,
  TOOL_META,
  WORKFLOW_META,
} from '../../../task/wire.js';
import type { TaskSnapshot } from '../../tasks/snapshot.js';
import { requestFor } from '../call-params.js';
import { errorOfTask } from '../failure.js';
import { commonFields } from '../projection.js';

/** The extension's `Task`. */
export function wireTask(task: TaskSnapshot): JsonObject {
  const fields = { ...commonFields(task), ttlMs: task.ttl, pollIntervalMs: task.pollInterval };
  return task.record.outcome === 'tool_error' ? { ...fields, status: 'completed' } : fields;
}

/** The extension's `DetailedTask`: with its questions, its result or its error. */
export function detailedTask(task: TaskSnapshot, askable: Ability[]): JsonObject {
  const wire = wireTask(task);
  if (task.result) {
    wire.result = { ...task.result, resultType: 'complete' };
  } else if (wire.status === 'failed') {
    const { code, message, detail } = errorOfTask(task);
    wire.error = { code, message, data: detail.data };
  } else if (wire.status === 'input_required') {
    wire.inputRequests = inputRequests(task.questions, askable);
  } else if (task.progress) {
    wire._meta = { [PROGRESS_META]: task.progress };
  }
  const { record } = task;
  if (record.outcome && !task.result) {
    const diagnostics = diagnosticsOf(record, record.outcome, task.seal.message(record.reason));
    wire._meta = { [DIAGNOSTICS_META]: diagnostics };
  }
  if (record.output) {
    const inStatus = task.statusMessage === task.line || undefined;
    const output = { cursor: record.output.position, inStatus };
    wire._meta = { ...(wire._meta as JsonObject), [OUTPUT_META]: output };
  }
  const { parent, children, waits, retryOf, retriedAs } = record;
  const failures = describeFailures(record);
  if (parent || children || failures || waits || retryOf || retriedAs) {
    const workflow = {
      parent,
      item: itemOf(record),
      ...describeChildren(record),
      failures,
      waits: waits && describeWaits(record),
      retryOf,
      retriedAs,
    };
    wire._meta = { ...(wire._meta as JsonObject), [WORKFLOW_META]: workflow };
  }
  wire._meta = { ...(wire._meta as JsonObject), [TOOL_META]: record.tool };
  return wire;
}

/** Leaves out what the client has not declared that it can be asked. */
export function inputRequests(questions: Question[], askable: Ability[]): JsonObject {
  const allowed = questions.filter((question) => canAsk(askable, question));
  return Object.fromEntries(allowed.map((question) => [question.key, requestFor(question)]));
}

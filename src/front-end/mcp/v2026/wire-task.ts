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
  const { record } = task;
  const wire = wireTask(task);
  const _meta: JsonObject = {};
  if (task.result) {
    wire.result = { ...task.result, resultType: 'complete' };
  } else if (wire.status === 'failed') {
    const { code, message, detail } = errorOfTask(task);
    wire.error = { code, message, data: detail.data };
  } else if (wire.status === 'input_required') {
    wire.inputRequests = inputRequests(task.questions, askable);
  } else if (task.progress && !record.outcome) {
    _meta[PROGRESS_META] = task.progress;
  }
  if (record.outcome && !task.result) {
    const reason = task.seal.message(record.reason);
    _meta[DIAGNOSTICS_META] = diagnosticsOf(record, record.outcome, reason);
  }
  if (record.output) {
    const inStatus = task.statusMessage === task.line || undefined;
    _meta[OUTPUT_META] = { cursor: record.output.position, inStatus };
  }
  const { parent, children, waits, retryOf, retriedAs } = record;
  const failures = describeFailures(record);
  if (parent || children || failures || waits || retryOf || retriedAs) {
    _meta[WORKFLOW_META] = {
      parent,
      item: itemOf(record),
      ...describeChildren(record),
      failures,
      waits: waits && describeWaits(record),
      retryOf,
      retriedAs,
    };
  }
  _meta[TOOL_META] = record.tool;
  wire._meta = _meta;
  return wire;
}

/** Leaves out what the client has not declared that it can be asked. */
export function inputRequests(questions: Question[], askable: Ability[]): JsonObject {
  const allowed = questions.filter((question) => canAsk(askable, question));
  return Object.fromEntries(allowed.map((question) => [question.key, requestFor(question)]));
}

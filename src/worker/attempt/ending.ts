import { formatDuration, formatSize } from '../../base/quantity.js';
import type { Ending } from '../../task/attempt.js';
import { type ErrorLabel, labelOf } from '../../task/error-label.js';
import type { TaskRecord } from '../../task/record.js';
import {
  asMessage,
  describeToolError,
  diagnosticsIn,
  errorResult,
  type ToolResult,
} from '../../task/result.js';
import { backoff } from '../../task/timing.js';
import type { ToolLog } from '../../tool/context.js';
import type { Tool } from '../../tool/define-tool.js';
import {
  type AbortReason,
  isContractError,
  isRetryLater,
  isToolError,
  WorkLost,
} from '../../tool/errors.js';

type FinalEnding = Extract<Ending, { final: true }>;

/**
 * How a tool's `run` came to its end: with a result, or in a way that `classify` must judge. It is
 * plain data, apart from `error`, so that an isolated tool's process can send it to its worker.
 */
export type Exit =
  | FinalEnding
  | { kind: 'stopped'; reason: AbortReason['kind'] }
  | { kind: 'retry_later'; error: unknown; delay: number; message: string; label?: ErrorLabel }
  | {
      kind: 'threw' | 'broke_contract' | 'process_died';
      error: unknown;
      message?: string;
      label?: ErrorLabel;
    };

/** The exit of a `run` that threw. Once a tool has been told to stop, its errors say nothing new. */
export function exitOf(error: unknown, reason: AbortReason | undefined, maxBytes: number): Exit {
  const label = labelOf('class', error instanceof Error && error.constructor.name);
  if (isContractError(error)) return { kind: 'broke_contract', error, message: error.shown, label };
  if (reason) return { kind: 'stopped', reason: reason.kind };
  if (isToolError(error)) return endWith(errorResult(error.diagnostics, error.result), maxBytes);
  if (error instanceof WorkLost)
    return { kind: 'process_died', error, message: error.message, label };
  if (!isRetryLater(error)) return { kind: 'threw', error, label };
  const { delay, message, kind } = error;
  return {
    kind: 'retry_later',
    error,
    delay,
    message: asMessage(message),
    label: labelOf('kind', kind) ?? label,
  };
}

/** Decides what an exit means for the task: its outcome, or that it will run again. */
export function classify(
  exit: Exit,
  tool: Tool,
  task: Pick<TaskRecord, 'resumable' | 'failures'> & { timeLeft: number },
  log: ToolLog,
): Ending {
  if ('final' in exit) return exit;
  if (exit.kind === 'stopped') {
    if (exit.reason === 'parked') return { kind: 'parked', final: false };
    // After a cancel or a timeout the task has its outcome, and finish.lua disregards this one.
    return task.resumable
      ? { kind: 'handed_off', final: false }
      : { kind: 'interrupted', final: true };
  }

  const { kind, error: err, message, label } = exit;
  if (exit.kind === 'retry_later' && task.resumable) {
    if (exit.delay < task.timeLeft) {
      log.info({ error: label, retryInMs: exit.delay }, 'The tool asked to be run later');
      return { kind: 'postponed', final: false, delay: exit.delay, message, label };
    }
    const tooLate = `The tool asked to wait ${formatDuration(exit.delay)}, which is past the task's timeout.`;
    log.error({ err }, `${tooLate} Raise the tool's "timeout"`);
    return { kind: 'failed', final: true, message: tooLate, label };
  }
  const failures = (task.failures ?? 0) + 1;
  if (task.resumable && kind !== 'broke_contract' && failures < tool.retry.maxAttempts) {
    const delay = backoff(failures);
    log.warn({ err, error: label, retryInMs: delay }, 'The tool threw, and will be run again');
    return { kind: 'retried', final: false, delay, label };
  }
  if (kind === 'retry_later') {
    log.error({ err }, 'The tool failed: RetryLater needs "resumable: true"');
    return { kind: 'failed', final: true, label };
  }
  log.error({ err }, 'The tool failed');
  return { kind: kind === 'process_died' ? 'interrupted' : 'failed', final: true, message, label };
}

/** A result over `maxBytes` is replaced by a tool error that says so. */
export function endWith(result: ToolResult, maxBytes = Infinity): FinalEnding {
  const bytes = Buffer.byteLength(JSON.stringify(result));
  if (bytes > maxBytes) {
    const limit = `the limit of ${formatSize(maxBytes)} (--max-result-size)`;
    return resultRefused('result_too_large', `its result of ${formatSize(bytes)} is over ${limit}`);
  }
  if (!result.isError) return { kind: 'succeeded', final: true, result, bytes };
  const { kind, counts } = diagnosticsIn(result);
  const label = labelOf('kind', kind);
  return {
    kind: 'tool_error',
    final: true,
    result,
    bytes,
    message: describeToolError(result),
    label: counts ? { ...label, counts } : label,
  };
}

export function resultRefused(kind: string, because: string): FinalEnding {
  return endWith(
    errorResult({
      kind,
      outcome: 'unknown',
      message: `The tool ran to its end, but ${because}, and was not kept.`,
      nextStep: 'Have the tool write large output with ctx.files, and return the link.',
    }),
  );
}

import { InvalidRequest } from '../../base/errors.js';
import { isId } from '../../base/id.js';
import { traceCreation } from '../../process/tracing.js';
import { scopesOf, type TaskInput } from '../../redis/sealing.js';
import { mayUse } from '../../task/owner.js';
import type { TaskRecord } from '../../task/record.js';
import { type RetryObstacle, retryObstacle } from '../../task/retry.js';
import { admit, type Admitted } from '../../tool/admit.js';
import type { Tool } from '../../tool/define-tool.js';
import { isToolError } from '../../tool/errors.js';
import type { Registry } from '../../tool/registry.js';
import { baseUrlForTask, type Caller } from './caller.js';
import { argumentChecks, type CreateTaskDeps, writeTask } from './create-task.js';
import { TaskNotFound } from './snapshot.js';

export interface RetryTaskDeps extends CreateTaskDeps {
  tools: Registry;
}

export interface Retried {
  /** The new task's. */
  taskId: string;
  /** An earlier request has made it. */
  repeated: boolean;
}

type Reason = Exclude<RetryObstacle, 'retried'> | 'unknown_tool' | 'prepare_asks' | 'call_refused';

const EXPLANATIONS: Record<Reason, string> = {
  child: 'It is the child of another task. Retry the task at the top of its tree.',
  live: 'It has not ended. Wait for it to end, or cancel it.',
  succeeded: 'It succeeded. To do its work again, call the tool.',
  cleaning_up: 'Its tool is still stopping or cleaning up. Try again in a moment.',
  not_kept:
    'Its arguments were not kept. Call the tool again. A server that is started with --keep-failed keeps those of the tasks that it makes from then on.',
  outcome_unknown:
    'Its outcome is unknown: it may have done some or all of its work. Check what it did, and then retry it with "force" (--force).',
  unknown_tool: 'This server does not offer its tool.',
  prepare_asks:
    'Its tool asks a question before it starts, which a retry cannot do. Call the tool again.',
  call_refused: 'Its tool now refuses the call.',
};

export class NotRetryable extends InvalidRequest {
  constructor(
    readonly reason: Reason,
    detail = '',
  ) {
    super(`The task cannot be retried. ${EXPLANATIONS[reason]} ${detail}`.trim());
  }
}

/**
 * Makes a new task of one that did not succeed, once: a second request gets the same task. It is
 * admitted as a call is. An owner's retry has the caller's scopes and claims, and an operator's has
 * those that the task had.
 */
export async function retryTask(
  deps: RetryTaskDeps,
  by: Caller | 'operator',
  taskId: unknown,
  force: boolean,
): Promise<Retried> {
  const { records, tools, telemetry } = deps;
  const found = isId(taskId) ? await records.readWithInput(taskId) : undefined;
  if (!found || (by !== 'operator' && !mayUse(by.owner, found.task.owner)))
    throw new TaskNotFound();
  const old = found.task;
  const obstacle = retryObstacle(old);
  if (obstacle === 'retried') return { taskId: old.retriedAs!, repeated: true };
  if (obstacle && !(obstacle === 'outcome_unknown' && force)) throw new NotRetryable(obstacle);
  const tool = tools.get(old.tool);
  if (!tool || (by !== 'operator' && by.except?.includes(tool.name)))
    throw new NotRetryable('unknown_tool');

  const stored = records.sealOf(old.id).open('input', found.input!);
  const { owner } = by === 'operator' ? old : by;
  const input: TaskInput =
    by === 'operator'
      ? { ...stored, scopes: scopesOf(owner, stored) }
      : {
          ...stored,
          scopes: by.scopes ?? 'all',
          claims: by.claims,
          baseUrl: baseUrlForTask(by) ?? stored.baseUrl,
        };
  const keepsSteps = old.kept === 'steps' && tool.resumable;
  let repeated = false;
  const retry = await traceCreation({ tool }, async (trace) => {
    const { task, timeout, defaults, prepared } = await admitAgain(
      deps,
      tool,
      owner,
      input,
      keepsSteps,
    );
    const written = await writeTask(deps, {
      task: { ...task, ...linksTo(old, keepsSteps) },
      timeout,
      startAt: old.startAt,
      // The steps were worked out from what `prepare` gave the first time.
      input: { ...input, defaults, prepared: keepsSteps ? stored.prepared : prepared, trace },
    });
    repeated = written.repeated ?? false;
    return written.task;
  });
  if (!repeated) {
    const about = { taskId: old.id, owner: old.owner, tool: old.tool, retriedAs: retry.id };
    telemetry.emit('retried', { ...about, by: by === 'operator' ? by : 'owner' });
  }
  return { taskId: retry.id, repeated };
}

function linksTo(
  { id, path, retention, original = id }: TaskRecord,
  keepsSteps: boolean,
): Pick<TaskRecord, 'path' | 'retention' | 'retryOf' | 'original'> {
  return { path, retention, retryOf: id, original: keepsSteps ? original : undefined };
}

/** `prepare` runs even if its result is not needed, since it may check what the caller may do. */
async function admitAgain(
  deps: RetryTaskDeps,
  tool: Tool,
  owner: string,
  input: TaskInput,
  keepsSteps: boolean,
): Promise<Admitted> {
  try {
    return await admit(tool, input.arguments, {
      owner,
      scopes: scopesOf(owner, input),
      claims: input.claims ?? {},
      askable: input.askable,
      askClient: () => Promise.reject(new NotRetryable('prepare_asks')),
      log: deps.log,
      ...argumentChecks(deps),
      lenient: true,
      defaults: input.defaults,
    });
  } catch (error) {
    if (isToolError(error)) throw new NotRetryable('call_refused', error.diagnostics.message);
    if (!(error instanceof NotRetryable && keepsSteps)) throw error;
    return admitAgain(deps, { ...tool, prepare: undefined }, owner, input, keepsSteps);
  }
}

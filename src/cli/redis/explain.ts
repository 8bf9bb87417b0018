import { z } from 'zod';
import { isId } from '../../base/id.js';
import type { Keyring } from '../../base/secret/keyring.js';
import type { Namespace } from '../../redis/namespace.js';
import { TaskIndex } from '../../redis/task-index.js';
import { TaskRecords } from '../../redis/tasks.js';
import type { TaskRecord } from '../../task/record.js';
import { type Diagnostics, diagnosticsIn } from '../../task/result.js';
import { diagnosticsOf, itemOf } from '../../task/status-message.js';
import { CommandError } from '../client/client.js';
import { MATCHES_SHOWN, onlyMatch } from '../client/task-id.js';

const CHILDREN_SHOWN = 20;
const FAILURES = ['tool_error', 'failed', 'timed_out', 'interrupted'] as const;

/** What is shown of a copy's result. The rest of any result stays sealed. */
const OF_COPY = z.object({
  failures: z.array(z.object({ path: z.string(), kind: z.string(), message: z.string() })),
  report: z.object({ file: z.string(), url: z.string(), expiresAt: z.string() }),
});

type Failure = Partial<z.infer<typeof OF_COPY>> & { diagnostics: Diagnostics };

export interface Explanation
  extends
    Partial<Failure>,
    Pick<TaskRecord, 'owner' | 'tool' | 'parent' | 'state' | 'outcome' | 'retriedAs'> {
  taskId: string;
  failedChildren: ({ taskId: string; tool: string; item?: number } & Failure)[];
  moreFailedChildren: boolean;
  log: { time: string; level: string; message: string }[];
}

/** Decrypts why a task failed, whoever owns it. Nothing is returned unless the audit log will say so. */
export async function explain(
  namespace: Namespace,
  keyring: Keyring,
  id: string,
): Promise<Explanation> {
  const [records, index] = [new TaskRecords(namespace, keyring), new TaskIndex(namespace)];
  const task = await find(records, index, id.trim().toLowerCase());
  const { id: taskId, owner, tool, parent, state, outcome, retriedAs } = task;
  const failure = outcome && outcome !== 'succeeded' && (await failureOf(records, task));

  const page = await index.page({ parent: taskId, stages: FAILURES }, { size: CHILDREN_SHOWN });
  const failedChildren = await Promise.all(
    (await records.readMany(page.ids)).map(async (child) => ({
      taskId: child.id,
      tool: child.tool,
      item: itemOf(child),
      ...(await failureOf(records, child)),
    })),
  );
  const log = (await records.readLog(taskId)).map((line) => ({
    ...line,
    time: new Date(line.time).toISOString(),
  }));

  await namespace.run('inspected', { line: { taskId, owner, tool, parent, by: 'command' } });
  const about = { taskId, owner, tool, parent, state, outcome, retriedAs };
  return { ...about, ...failure, failedChildren, moreFailedChildren: !!page.next, log };
}

async function find(records: TaskRecords, index: TaskIndex, id: string): Promise<TaskRecord> {
  if (!/^[\da-f]{1,32}$/.test(id))
    throw new CommandError("That is not a task's id or its start, which has only 0-9 and a-f.");
  const taskId = isId(id) ? id : onlyMatch(id, await index.idsBeginning(id, MATCHES_SHOWN));
  const task = await records.read(taskId);
  if (task) return task;
  throw new CommandError(`No task has the id ${id}. It may have expired; or check --namespace.`);
}

async function failureOf(records: TaskRecords, task: TaskRecord): Promise<Failure> {
  const result = await records.readResult(task.id);
  if (result)
    return {
      diagnostics: diagnosticsIn(result),
      ...OF_COPY.safeParse(result.structuredContent).data,
    };
  const reason = task.reason && records.sealOf(task.id).open('message', task.reason);
  return { diagnostics: diagnosticsOf(task, task.outcome!, reason) };
}

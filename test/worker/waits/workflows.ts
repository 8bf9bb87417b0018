import { join } from 'node:path';
import { deploy, type Deployment, type DeployOptions } from '../../support/deployment.js';
import { until } from '../../support/until.js';

export const WORKFLOW_TOOLS = join(import.meta.dirname, 'tools.ts');

export function deployWorkflows(env = {}, options: DeployOptions = {}) {
  return deploy({ ...options, env: { LONGHAUL_TOOLS: WORKFLOW_TOOLS, ...env } });
}

/** The arguments of a scripted tool. */
export const script = (...steps: object[]) => ({ steps });

/** A step that calls a scripted tool, under the tool's name as its key. */
export const calling = (tool: string, ...steps: object[]) => ({ call: [tool, tool, { steps }] });

/** What a scripted tool returned, from its ended task. */
export function valueOf(task: any) {
  if (!task.result || task.result.isError) throw new Error(`No value: ${JSON.stringify(task)}`);
  const { text } = task.result.content[0];
  return /^[[{\d]/.test(text) ? JSON.parse(text) : text;
}

/** Waits until the task has this many children on record, and gives their ids, oldest first. */
export function childrenOf(longhaul: Deployment, taskId: string, count = 1) {
  return until(async () => {
    const { client } = longhaul.redis;
    const entries = await client.zrangebylex(longhaul.key('index'), `[${taskId} `, `(${taskId}~`);
    // An entry ends in the time of creation, the order within that millisecond, and the id.
    const ids = entries
      .map((entry) => /\d+\.\d+ \w+$/.exec(entry)![0])
      .toSorted()
      .map((end) => end.split(' ')[1]);
    return ids.length >= count && (ids as [string, ...string[]]);
  }, `${count} children of ${taskId}`);
}

export async function callbackOf(longhaul: Deployment, taskId: string) {
  return (await longhaul.effect(taskId, 'callback')).url as string;
}

export function post(url: string, body: unknown) {
  const headers = { 'content-type': 'application/json' };
  return fetch(url, { method: 'POST', headers, body: JSON.stringify(body) });
}

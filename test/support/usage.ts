import type { Usage } from '../../src/task/usage.js';
import { runCommand } from './command.js';
import type { Deployment } from './deployment.js';
import { until } from './until.js';

/** What `longhaul usage` says, by `<owner> <tool>`. */
export async function usageOf({ env }: Deployment): Promise<Record<string, Usage>> {
  const { rows } = JSON.parse((await runCommand(['usage', '--json'], { env })).stdout);
  return Object.fromEntries(
    rows.map(({ owner, tool, ...usage }: any) => [`${owner} ${tool}`, usage]),
  );
}

/** The audit line of a task's ending, from whichever process wrote it. */
export function endingOf({ frontEnds, workers }: Deployment, taskId: string): Promise<any> {
  return until(() =>
    [...frontEnds, ...workers]
      .flatMap(({ logs }) => logs)
      .find((line) => line.audit === 'ended' && line.taskId === taskId),
  );
}
